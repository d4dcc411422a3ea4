import os
import subprocess
import sys
from pathlib import Path


def test_kills_lose_nothing_acknowledged_and_leave_nothing_partial():
    # In a process of its own, since it forks and this one has threads.
    command = [sys.executable, '-m', 'benchmarks.kills', '--kills', '40']
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.startswith('40 kills') and ' 0 acknowledged' not in done.stdout


def test_kills_while_sealing_merging_or_migrating_lose_nothing(tmp_path):
    stride = '1' if os.environ.get('MEMORY_NODE_ROUNDS') else '3'
    here = Path(__file__)
    command = [sys.executable, here.with_name('killed_while_sealing.py'), tmp_path, stride]
    environment = os.environ | {'PYTHONPATH': os.pathsep.join([str(here.parents[2]), *sys.path])}
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert int(done.stdout) > 15
