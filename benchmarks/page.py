"""How long the live page's requests take on a large store, and how much they send.

python -m benchmarks.page [--episodes N] [--folder DIR]
"""

import argparse
import gzip
import json
import tempfile
import time
from itertools import islice
from pathlib import Path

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
    started = time.process_time()
    reply = request(*arguments)
    sent = gzip.compress(json.dumps(reply).encode(), 3)
    print(f'{name}: {1000 * (time.process_time() - started):.0f} ms of CPU, {len(sent):,} bytes')
    return reply


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--episodes', type=int, default=1_000_000)
    parser.add_argument('--folder', type=Path, help='keep the store here')
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        store = Path(args.folder or scratch, f'page-{args.episodes}.mem')
        if not store.exists():
            build(store, args.episodes)
        with Memory.open(store, _CONFIG, read_only=True) as memory:
            timed('first window', contents.window, memory, Filters())
            shown = timed('window', contents.window, memory, Filters())
            timed('with words', contents.window, memory, Filters(words='pallets'))
            timed('older', contents.window, memory, Filters(until=shown['whole_since']))
            timed('an episode', replies.detail, memory, shown['episodes'][0]['id'])
            timed('any news', replies.revision, memory)
            print(f'{len(shown["episodes"]):,} of {shown["held"]["episodes"]:,} episodes a window')


if __name__ == '__main__':
    main()
