import pytest


@pytest.fixture
def memory(open_memory, clock):
    return open_memory(clock=clock)
