import subprocess
import sys
from pathlib import Path


def test_kills_lose_nothing_acknowledged_and_leave_nothing_partial():
    # In a process of its own, since it forks and this one has threads.
    command = [sys.executable, '-m', 'benchmarks.kills', '--kills', '40']
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.startswith('40 kills') and ' 0 acknowledged' not in done.stdout
