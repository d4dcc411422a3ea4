"""The node's CPU time and memory beside a busy robot, against a node with empty callbacks.

    python -m benchmarks.load [--seconds 120] [--no-models]

Both listen at once to a 30 Hz raw VGA camera, a 200 Hz IMU, 50 Hz tf and a 10 Hz scan. All of the
node's threads count, and the image model's child process does not. The exit status is 1 if the
node takes more than half of the plain node's time, or loses a planted event.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from memory_node.ros.client import MemoryClient
from memory_node.ros.process import NodeProcess, keep_traffic_local

_DOMAIN = 91
_TARGET = 0.5
_SAMPLES = 6
_PROFILE = Path(__file__).parent.parent / 'config' / 'large_images.xml'
LARGE_IMAGES = {f'{name}_DEFAULT_PROFILES_FILE': str(_PROFILE) for name in ('FASTRTPS', 'FASTDDS')}


def cpu_seconds(pid: int) -> float:
    """Return the user and system time of a process, without its children's."""
    fields = Path(f'/proc/{pid}/stat').read_text().rpartition(')')[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf('SC_CLK_TCK')


def private_mb(pid: int) -> float:
    """Return RssAnon, which leaves out the store's mapped pages and shared memory."""
    return int(re.findall(r'RssAnon:\s+(\d+)', Path(f'/proc/{pid}/status').read_text())[0]) / 1024


def start(stack: ExitStack, module: str, *arguments: str) -> 'subprocess.Popen[str]':
    """Run a benchmark's module until the stack is closed."""
    command, pipe = [sys.executable, '-m', f'benchmarks.{module}', *arguments], subprocess.PIPE
    process = stack.enter_context(
        subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, text=True)
    )
    stack.callback(process.terminate)
    return process


def reply(process: 'subprocess.Popen[str]') -> str:
    """Return the next line that a process prints."""
    assert process.stdout and process.stderr
    if not (line := process.stdout.readline()):
        raise SystemExit(f'the robot ended: {process.stderr.read()}')
    return str(line)


def main() -> int:
    """Run the benchmark and print its figures."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument('--seconds', type=float, default=120)
    parser.add_argument('--no-models', action='store_true')
    options = parser.parse_args()
    keep_traffic_local(_DOMAIN)
    os.environ.update(LARGE_IMAGES)
    models = {'text_model': 'none', 'image_model': 'none'} if options.no_models else {}
    with ExitStack() as stack:
        store = Path(stack.enter_context(tempfile.TemporaryDirectory()), 'robot.mem')
        node = stack.enter_context(NodeProcess({'store': str(store), **models}))
        plain, robot = (
            start(stack, 'load_plain'),
            start(stack, 'load_robot', f'{options.seconds}'),
        )
        node.wait_until_active()
        reply(robot)
        pids = node.process.pid, plain.pid
        before, sizes = [cpu_seconds(pid) for pid in pids], []
        print(f'memory_node is process {pids[0]}', flush=True)
        print(file=robot.stdin, flush=True)
        for _ in range(_SAMPLES):
            time.sleep(options.seconds / _SAMPLES)
            sizes.append(private_mb(pids[0]))
        planted = json.loads(reply(robot))
        ours, theirs = (cpu_seconds(pid) - was for pid, was in zip(pids, before, strict=True))
        with MemoryClient(timeout=600) as client:
            client.flush()
            found = {label: client.recall(kinds='event', labels=label).count for label in planted}
            keyframes = client.recall(kinds='observation').count
    for name, used in (('memory_node', ours), ('empty callbacks', theirs)):
        print(f'{name:16}{used:6.2f} CPU s, {used / options.seconds:.1%} of a core')
    print(f'{"ratio":16}{ours / theirs:6.2f} (target: at most {_TARGET})')
    print(f'RssAnon in MB, every {options.seconds / _SAMPLES:g} s:', *map(round, sizes))
    print(f'{keyframes} keyframes;', ', '.join(f'{found[e]} of {planted[e]} {e}s' for e in planted))
    return int(ours > _TARGET * theirs or found != planted)


if __name__ == '__main__':
    sys.exit(main())
