"""How large a report is, and how fast it is written, loaded and filtered.

python -m benchmarks.report [--episodes N] [--photos DIR] [--out FILE]
"""

import argparse
import random
import shutil
import statistics
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np
from playwright.sync_api import sync_playwright

from memory_node import Config, Memory, Pose, images
from memory_node.query import Filters
from memory_node.report.contents import gather
from memory_node.report.document import render

_START = 1_750_000_000.0
_CONFIG = Config(text_model='none', image_model='none')
_THINGS = ('Pallet', 'Forklift', 'Person', 'Spill', 'Ladder', 'Cart')
_TYPE = """async (words) => {
  const started = performance.now();
  const input = document.getElementById('words');
  input.value = words;
  input.dispatchEvent(new Event('input', { bubbles: true }));
  await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
  return performance.now() - started;
}"""


def photos(folder):
    """Return JPEGs of 640 x 480: a folder's photos, or else blurred noise."""
    if folder:
        found = [cv2.imread(str(path)) for path in sorted(folder.rglob('*.jpg'))[:200]]
    else:
        found = np.random.default_rng(0).integers(0, 255, (50, 30, 40, 3), np.uint8)
    return [images.encode(cv2.resize(one, (640, 480))) for one in found]


def episodes(count, jpegs):
    """Yield a robot's days in eight aisles. Half are keyframes; one in 200 is an incident."""
    rng = random.Random(0)
    for n in range(count):
        aisle = rng.randrange(8)
        one = {
            'stamp': _START + 60 * n,
            'pose': Pose(rng.uniform(0, 80), rng.gauss(5 * aisle, 0.4)),
        }
        if n % 200 == 1:
            frames = {f'frame /camera {at / 2:+.2f}s': rng.choice(jpegs) for at in range(-6, 4)}
            one |= {'text': 'Impact', 'kind': 'event', 'importance': 0.9}
            one |= {'attachments': frames, 'image': rng.choice(jpegs)}
        elif n % 2 == 0:
            one['image'] = rng.choice(jpegs)
        elif n % 50 == 3:
            one |= {'subject': f'aisle {aisle}', 'state': rng.choice(('clear', 'blocked'))}
        elif n % 50 == 5:
            failed = rng.random() < (0.7 if aisle == 2 else 0.05)
            one |= {'subject': f'dock {aisle % 3}', 'outcome': 'failed' if failed else 'succeeded'}
            one['text'] = 'Docking failed: lost marker' if failed else 'Docked after backing up'
        else:
            one['text'] = f'{rng.choice(_THINGS)} in aisle {aisle}, bay {n}'
        yield one


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--episodes', type=int, default=10_000)
    parser.add_argument('--photos', type=Path, help='a folder of JPEGs for the keyframes')
    parser.add_argument('--out', type=Path, help='keep the report here')
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        store, out = Path(scratch, 'robot.mem'), args.out or Path(scratch, 'report.html')
        with Memory.open(store, _CONFIG, clock=lambda: _START) as memory:
            memory.remember_many(episodes(args.episodes, photos(args.photos)))
            memory.consolidate()
        started = time.perf_counter()
        with Memory.open(store, _CONFIG, read_only=True) as memory:
            contents = gather(memory, Filters())
        size = out.write_bytes(render(contents).encode())
        print(f'{len(contents["episodes"]):,} episodes; left out {contents["left_out"]}')
        print(f'{size / 2**20:.1f} MiB, written in {time.perf_counter() - started:.1f} s')
        with sync_playwright() as playwright:
            page = playwright.chromium.launch(executable_path=shutil.which('chromium')).new_page()
            started = time.perf_counter()
            page.goto(out.resolve().as_uri())
            page.evaluate('new Promise(requestAnimationFrame)')
            print(f'loaded in {time.perf_counter() - started:.2f} s')
            taken = [page.evaluate(_TYPE, words) for words in ('p', 'pallet', 'aisle 3', '') * 5]
        print(f'key to frame: median {statistics.median(taken):.0f} ms, most {max(taken):.0f} ms')


if __name__ == '__main__':
    main()
