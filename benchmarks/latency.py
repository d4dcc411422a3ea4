"""How long `~/recall` takes beside an empty service, and while the node records a busy robot."""

import argparse
import os
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from benchmarks import empty_service, load, notes
from benchmarks.recall import history
from memory_node import Config, Memory, srv
from memory_node.ros.client import MemoryClient
from memory_node.ros.process import NodeProcess, keep_traffic_local

_DOMAIN = 92
_RATE = 20
_ASKED = ('pallet', 'forklift', 'ladder', 'barrel', 'traffic cone', 'cardboard box', 'crate')


def _timed(calls: Mapping[str, Callable[[str], object]], seconds: float) -> dict[str, list[float]]:
    """Make the calls in turn, each after the same pause. The texts' embeddings are soon cached."""
    times: dict[str, list[float]] = {name: [] for name in calls}
    for at in range(int(seconds * _RATE / len(calls))):
        for name, call in calls.items():
            start = time.perf_counter()
            call(_ASKED[at % len(_ASKED)])
            times[name].append(time.perf_counter() - start)
            time.sleep(max(0, np.random.uniform(0.5, 1.5) / _RATE - times[name][-1]))
    return times


def main() -> int:
    """Print the times, and fail if the busy p99 is over its bound."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--seconds', type=float, default=60, help='of each')
    parser.add_argument('--folder', type=Path, help='keep the store here, to build it only once')
    options = parser.parse_args()
    seconds = options.seconds
    keep_traffic_local(_DOMAIN)
    os.environ.update(load.LARGE_IMAGES)
    with ExitStack() as stack:
        store = Path(stack.enter_context(tempfile.TemporaryDirectory()), 'robot.mem')
        built = (options.folder or store.parent) / 'latency.mem'
        with Memory.open(built, Config(image_model='none')) as memory:
            if not len(memory):
                memory.remember_many(history(notes.warehouse(10_000, seed=2)))
                memory.remember(image=np.zeros((48, 64, 3), np.uint8))
        shutil.copytree(built, store)
        load.start(stack, 'empty_service')
        node = stack.enter_context(NodeProcess({'store': str(store)}))
        node.wait_until_active()
        client = stack.enter_context(MemoryClient(timeout=120))
        client.flush()
        empty = stack.enter_context(
            empty_service.bare_client(empty_service.TYPE, empty_service.NAME)
        )
        bare = stack.enter_context(empty_service.bare_client(srv.Recall, '/memory_node/recall'))
        calls = {
            'an empty service': lambda _: empty(empty_service.TYPE.Request()),
            'idle': client.recall,
            'idle, by a bare rclpy client': lambda text: bare(srv.Recall.Request(text=text)),
        }
        _timed(calls, 2)
        figures = _timed(calls, seconds)
        robot = load.start(stack, 'load_robot', f'{seconds + 10}', '1')
        load.reply(robot)
        print(file=robot.stdin, flush=True)
        time.sleep(2)
        busy = _timed({'busy': client.recall}, seconds)['busy']
        frames = client.recall(kinds='observation', since=time.time() - seconds).count
    for name, times in (*figures.items(), (f'busy, {frames} keyframes', busy)):
        median, p99 = np.percentile(times, (50, 99)) * 1e3
        ratio = np.median(times) / np.median(figures['an empty service'])
        print(f'{name:30} median {median:5.2f} ms, {ratio:4.1f} x, p99 {p99:5.1f} ms')
    at_idle = np.percentile(figures['idle'], 99)
    bound = max(3 * at_idle, at_idle + sys.getswitchinterval())
    print(f'p99 ratio {np.percentile(busy, 99) / at_idle:.2f}; the bound is {bound * 1e3:.1f} ms')
    return int(np.percentile(busy, 99) > bound)


if __name__ == '__main__':
    sys.exit(main())
