"""The systemd unit, the commands of a colcon install, and robot-venv."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from install import unattended

ROOT = Path(__file__).parents[2]
UNIT = ROOT / 'packaging/memory_node@.service'


def command(path, prefix, module):
    """Fill in the template, as CMake does."""
    text = (ROOT / 'packaging/command.in').read_text()
    names = {'Python3_EXECUTABLE': sys.executable, 'CMAKE_INSTALL_PREFIX': prefix, 'module': module}
    for name, value in names.items():
        text = text.replace(f'@{name}@', str(value))
    path.write_text(text)
    path.chmod(0o755)
    return path


@pytest.mark.skipif(not shutil.which('systemd-analyze'), reason='systemd is not installed')
def test_systemd_accepts_the_unit():
    result = subprocess.run(['systemd-analyze', 'verify', UNIT], capture_output=True, text=True)
    assert result.returncode == 0 and 'memory_node' not in result.stdout + result.stderr


def test_stopping_the_service_loses_no_message(ros_domain, store, tmp_path):
    (tmp_path / 'setup.bash').write_text(f'export PYTHONPATH={ROOT}')
    node = command(tmp_path / 'node', tmp_path, 'memory_node.ros.main')
    with unattended.service(UNIT, node, store):
        unattended.publish('Last note')
    assert unattended.texts(store) == {'Last note'}


@pytest.mark.parametrize('layout', ['my install', 'my install/memory_node'])
def test_a_command_sources_its_workspace_unless_that_was_done(tmp_path, layout):
    prefix = tmp_path / layout
    index = prefix / 'share/ament_index/resource_index/packages'
    index.mkdir(parents=True)
    (index / 'memory_node').touch()
    (prefix / 'echo.py').write_text('import sys\ndef main(): print(sys.argv[1:], input())')
    setup = f'echo noise $# >&1; read -r _; export PYTHONPATH="{prefix}"'
    (tmp_path / 'my install/setup.bash').write_text(setup)
    words = [command(tmp_path / 'memctl', prefix, 'echo'), 'a $b', '--c']
    sourced = {'AMENT_PREFIX_PATH': str(prefix), 'PYTHONPATH': str(prefix)}
    for env, noise in (({}, 'noise 0\n'), (sourced, '')):
        result = subprocess.run(words, env=env, input='request', capture_output=True, text=True)
        assert (result.stdout, result.stderr) == ("['a $b', '--c'] request\n", noise)


def robot_venv(tmp_path, *extras, **modules):
    """Run it on a system that has these modules, and a pip that only shows its arguments."""
    modules |= {'onnx': '', 'pip': 'import sys; print("pip", *sys.argv[1:])'}
    for name, source in modules.items():
        (tmp_path / f'{name}.py').write_text(source)
    (tmp_path / 'venv/bin').mkdir(parents=True)
    (tmp_path / 'venv/bin/python').symlink_to(os.path.realpath(sys.executable))
    env = {'PATH': os.defpath, 'PYTHON': 'true', 'PYTHONPATH': str(tmp_path)}
    words = [ROOT / 'scripts/robot-venv', tmp_path / 'venv', *extras]
    return subprocess.run(words, env=env, capture_output=True, text=True)


@pytest.mark.parametrize('broken', ['onnxruntime', 'cv2'])
def test_robot_venv_stops_at_a_library_that_numpy_2_broke(tmp_path, broken):
    modules = dict.fromkeys(('numpy', 'cv2', 'onnxruntime'), '__version__ = "2.1.0"')
    result = robot_venv(tmp_path, **modules | {broken: 'raise ImportError("_ARRAY_API not found")'})
    assert result.returncode == 1 and 'pip' not in result.stdout
    for words in (f'{broken} is installed', '_ARRAY_API not found', "pip install 'numpy<2'"):
        assert words in result.stderr


def test_robot_venv_keeps_what_works_and_adds_extras(tmp_path):
    modules = dict.fromkeys(('numpy', 'cv2', 'onnxruntime'), '__version__ = "1.24.0"')
    result = robot_venv(tmp_path, 'video', **modules)
    (install,) = (line for line in result.stdout.splitlines() if line.startswith('pip'))
    assert result.returncode == 0 and install.endswith('/video.txt numpy==1.24.0')
