"""How long `~/recall` takes at idle, and while the node records a busy robot and embeds frames."""

import argparse
import os
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from benchmarks import load, notes
from benchmarks.recall import history
from memory_node import Config, Memory
from memory_node.ros.client import MemoryClient
from memory_node.ros.process import NodeProcess, keep_traffic_local

_DOMAIN = 92
_RATE = 20
_ASKED = ('pallet', 'forklift', 'ladder', 'barrel', 'traffic cone', 'cardboard box', 'crate')


def _timed(client: MemoryClient, seconds: float) -> list[float]:
    times = []
    for at in range(int(seconds * _RATE)):
        start = time.perf_counter()
        client.recall(_ASKED[at % len(_ASKED)])
        times.append(time.perf_counter() - start)
        time.sleep(max(0, np.random.uniform(0.5, 1.5) / _RATE - times[-1]))
    return times


def main() -> int:
    """Print both, and fail if the busy p99 is over its bound."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--seconds', type=float, default=60, help='of each')
    seconds = parser.parse_args().seconds
    keep_traffic_local(_DOMAIN)
    os.environ.update(load.LARGE_IMAGES)
    with ExitStack() as stack:
        store = Path(stack.enter_context(tempfile.TemporaryDirectory()), 'robot.mem')
        with Memory.open(store, Config(image_model='none')) as memory:
            memory.remember_many(history(notes.warehouse(10_000, seed=2)))
            memory.remember(image=np.zeros((48, 64, 3), np.uint8))
        node = stack.enter_context(NodeProcess({'store': str(store)}))
        node.wait_until_active()
        client = stack.enter_context(MemoryClient(timeout=120))
        client.flush()
        _timed(client, 2)
        idle = _timed(client, seconds)
        robot = load.start(stack, 'load_robot', f'{seconds + 10}', '1')
        load.reply(robot)
        print(file=robot.stdin, flush=True)
        time.sleep(2)
        busy = _timed(client, seconds)
        frames = client.recall(kinds='observation', since=time.time() - seconds).count
    for name, times in (('idle', idle), (f'busy, {frames} keyframes', busy)):
        median, p99 = np.percentile(times, (50, 99)) * 1e3
        print(f'{name:24} median {median:5.1f} ms, p99 {p99:5.1f} ms')
    at_idle = np.percentile(idle, 99)
    bound = max(3 * at_idle, at_idle + sys.getswitchinterval())
    print(f'ratio {np.percentile(busy, 99) / at_idle:.2f}; the bound is {bound * 1e3:.1f} ms')
    return int(np.percentile(busy, 99) > bound)


if __name__ == '__main__':
    sys.exit(main())
