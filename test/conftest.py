import itertools
import os
from pathlib import Path

import pytest

# Humble always checks the types of message fields; later releases do so on request.
os.environ['ROS_PYTHON_CHECK_FIELDS'] = '1'
os.environ['ROS_AUTOMATIC_DISCOVERY_RANGE'] = 'LOCALHOST'
os.environ['ROS_LOCALHOST_ONLY'] = '1' if os.environ.get('ROS_DISTRO') == 'humble' else '0'
os.environ.pop('ROS_STATIC_PEERS', None)

_domains = itertools.count(os.getpid() * 7)


@pytest.fixture(scope='session')
def shared_data():
    """The folder of public photos, bags and questions, which is not part of the project."""
    beside = Path(__file__).resolve().parents[2] / 'shared' / 'data'
    folder = Path(os.environ.get('MEMORY_NODE_DATA', beside))
    if not folder.is_dir():
        pytest.skip('the public test data is absent; set MEMORY_NODE_DATA to its folder')
    return folder


@pytest.fixture
def ros_domain(monkeypatch):
    """A ROS domain for this test alone."""
    domain = 20 + next(_domains) % 70
    monkeypatch.setenv('ROS_DOMAIN_ID', str(domain))
    return domain
