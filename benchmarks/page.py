"""How long the live page's requests take on a large store or archive, and how much they send.

python -m benchmarks.page [--episodes N] [--folder DIR]
python -m benchmarks.page --archive DSN
"""

import argparse
import gzip
import json
import tempfile
import time
from itertools import islice
from pathlib import Path
from statistics import median

from benchmarks.report import episodes
from memory_node import Config, Memory
from memory_node.query import Filters
from memory_node.report import contents, replies

_CONFIG = Config(text_model='none', image_model='none', region_model='none', disk_budget_mb=8000)
_BATCH = 1000


def build(store, count):
    """Store the report benchmark's episodes, with a label in place of each image."""
    made = (
        {name: value for name, value in one.items() if name not in ('image', 'attachments')}
        | ({'kind': 'observation', 'labels': ['shelf']} if 'image' in one else {})
        for one in episodes(count, [b''])
    )
    with Memory.open(store, _CONFIG) as memory:
        while batch := list(islice(made, _BATCH)):
            memory.remember_many(batch, durable=False)


def timed(name, request, *arguments):
    """Give the median of three. An archive's server spends time that is not in our CPU's."""
    walls, cpus = [], []
    for _ in range(3):
        wall, cpu = time.perf_counter(), time.process_time()
        reply = request(*arguments)
        sent = gzip.compress(json.dumps(reply).encode(), 3)
        walls.append(time.perf_counter() - wall)
        cpus.append(time.process_time() - cpu)
    print(f'{name}: {median(walls):.2f} s, {median(cpus):.2f} s of CPU, {len(sent):,} bytes')
    return reply


def measure(memory):
    shown = timed('window', contents.window, memory, Filters())
    timed('with a word', contents.window, memory, Filters(words='pallets'))
    if shown['robots']:
        timed('of a robot', contents.window, memory, Filters(robots=shown['robots'][:1]))
    timed('older', contents.window, memory, Filters(until=shown['whole_since']))
    timed('an episode', replies.detail, memory, shown['episodes'][0]['id'])
    timed('any news', replies.revision, memory)
    print(f'{len(shown["episodes"]):,} of {shown["held"]["episodes"]:,} episodes a window')


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--episodes', type=int, default=1_000_000)
    parser.add_argument('--folder', type=Path, help='keep the store here')
    parser.add_argument('--archive', metavar='DSN', help='read this in place of a new store')
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        store = Path(args.folder or scratch, f'page-{args.episodes}.mem')
        if args.archive:
            opened = Memory.open_archive(args.archive, _CONFIG)
        else:
            if not store.exists():
                build(store, args.episodes)
            opened = Memory.open(store, _CONFIG, read_only=True)
        with opened as memory:
            measure(memory)


if __name__ == '__main__':
    main()
