import pytest
from robot import Robot


@pytest.fixture
def robot(memory):
    return Robot(memory)
