import itertools
import os
import sys
from pathlib import Path

import pytest

from memory_node import Config, Memory, kernels
from memory_node.encoders.encoders import Encoders

# Humble always checks the types of message fields; later releases do so on request.
os.environ['ROS_PYTHON_CHECK_FIELDS'] = '1'
os.environ['ROS_AUTOMATIC_DISCOVERY_RANGE'] = 'LOCALHOST'
if os.environ.get('ROS_DISTRO') == 'humble':  # It knows no discovery range.
    os.environ['ROS_LOCALHOST_ONLY'] = '1'
os.environ.pop('ROS_STATIC_PEERS', None)

sys.path.append(str(Path(__file__).resolve().parents[1]))  # Last, and only for `benchmarks`

# Parallel workers take turns, so that no two ever have the same domain.
_WORKERS = int(os.environ.get('PYTEST_XDIST_WORKER_COUNT', 1))
_WORKER = int(os.environ.get('PYTEST_XDIST_WORKER', 'gw0').removeprefix('gw'))
_turns = itertools.count(os.getpid() * 7)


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
    domain = 20 + next(_turns) % (70 // _WORKERS) * _WORKERS + _WORKER
    monkeypatch.setenv('ROS_DOMAIN_ID', str(domain))
    return domain


@pytest.fixture
def store(tmp_path):
    return tmp_path / 'robot.mem'


@pytest.fixture
def open_memory(store):
    """Opens the test's store, without models unless they are named, and closes it afterwards."""
    opened = []

    def make(*, path=store, read_only=False, clock=None, **settings):
        config = Config(**{'text_model': 'none', 'image_model': 'none', **settings})
        opened.append(Memory.open(path, config, read_only=read_only, clock=clock))
        return opened[-1]

    yield make
    for memory in opened:
        memory.close()


@pytest.fixture
def memory(open_memory):
    return open_memory()


@pytest.fixture(scope='session')
def has_models():
    encoders = Encoders(Config())
    return bool(encoders.text and encoders.image)


@pytest.fixture
def models(has_models):
    """The settings that turn the real models on."""
    if not has_models:
        pytest.skip('the models are absent; run memctl models')
    return {'text_model': 'minilm', 'image_model': 'siglip', 'model_timeout': 600.0}


class Clock:
    """A clock that a test sets."""

    def __init__(self):
        self.time = 1_750_000_000.0

    def __call__(self):
        return self.time


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture(params=['NumPy', 'baseline', 'AVX2', 'AVX-512'])
def each_kernel(request, monkeypatch):
    """Runs a test without the compiled loops, and with each of their sets of instructions."""
    if request.param == 'NumPy':
        monkeypatch.setattr(kernels, 'enabled', False)
        return
    if not kernels.enabled:
        pytest.skip('the kernels are not built')
    request.addfinalizer(lambda: kernels.compiled.limit_instructions(2))
    if kernels.compiled.limit_instructions(request.param_index - 1) < request.param_index - 1:
        pytest.skip(f'this processor lacks {request.param}')
