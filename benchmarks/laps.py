"""Laps of the real kitchen: what an unchanged scene costs, and whether a real change is seen.

Each lap is the recording again, in a run of its own. In every lap but the first, the robot's
position is off by a few centimetres. Then, for each of the two mugs, comes a lap in which it is
painted out of the images and the depth, and one in which it is back.
"""

import argparse
import copy
import math
import random
import tempfile
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from benchmarks import public_data, scenes
from memory_node import Config, Memory
from memory_node.bags.ingest import ingest
from memory_node.corrections import rotate
from memory_node.transform import Transform

_LAP_SECONDS = 300
_POSE_ERROR = 0.02  # Metres
_MARGIN = 0.09  # Around the mug, for the errors of its label and of the recording's poses


def without(mug: dict[str, Any], scene: dict[str, Any], folder: Path, out: Path) -> dict[str, Any]:
    """Write the frames without a mug that stands on the table, and return their scene."""
    scene, lens = copy.deepcopy(scene), scene['intrinsics']
    table = next(thing for thing in scene['objects'] if thing['name'] == 'dining table')['centre'][
        2
    ]
    size, reach = (scene['width'], scene['height']), mug['radius'] + _MARGIN
    u, v = np.meshgrid(*map(np.arange, size))
    rays = np.dstack(
        ((u - lens['cx']) / lens['fx'], (v - lens['cy']) / lens['fy'], np.ones(u.shape))
    )
    for number, frame in enumerate(scene['frames']):
        camera = Transform.from_floats([*frame['position'], *frame['orientation']])
        x, y, z = camera.inverse().apply(tuple(mug['centre']))
        mask = (np.hypot(rays[..., 0] - x / z, rays[..., 1] - y / z) < reach / z) & (z > 0)
        colour = cv2.imread(str(folder / frame['color']))
        depth = cv2.imread(str(folder / frame['depth']), cv2.IMREAD_UNCHANGED)
        depth = cv2.resize(depth, size, interpolation=cv2.INTER_NEAREST)
        falls = rotate(np.array(camera.rotation), rays[mask])[:, 2]
        depth[mask] = np.clip(1000 * (table - camera.position[2]) / falls, 0, 5000)
        frame['color'], frame['depth'] = str(out / f'{number}.jpg'), str(out / f'{number}.png')
        cv2.imwrite(
            frame['color'], cv2.inpaint(colour, mask.astype(np.uint8), 3, cv2.INPAINT_TELEA)
        )
        cv2.imwrite(frame['depth'], depth)
    return scene


def drive(scene: dict[str, Any], folder: Path, scratch: Path, lap: int) -> None:
    """Ingest one lap."""
    scene, chance = copy.deepcopy(scene), random.Random(lap)
    error = [chance.gauss(0, _POSE_ERROR * bool(lap)) for _ in 'xy']
    for frame in scene['frames']:
        frame['stamp'] += lap * _LAP_SECONDS
        frame['position'] = np.add(frame['position'], [*error, 0]).tolist()
    with tempfile.TemporaryDirectory(dir=scratch) as bag:
        scenes.write_bag(scene, folder, Path(bag) / 'bag')
        ingest(Path(bag) / 'bag', scratch / 'store')


def main() -> None:
    """Print a line for each lap."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--laps', type=int, default=10)
    laps = parser.parse_args().laps
    scene = public_data.read('scenes/kitchen/scene.json')
    folder = public_data.folder() / 'scenes' / 'kitchen'
    first: tuple[set[str], float, float] | None = None
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        runs = [(f'lap {lap + 1}', scene) for lap in range(laps)]
        for mug in (thing for thing in scene['objects'] if thing['name'] == 'mug'):
            (out := scratch / str(len(runs))).mkdir()
            runs += [('a mug taken', without(mug, scene, folder, out)), ('the mug back', scene)]
        for lap, (title, shown) in enumerate(runs):
            drive(shown, folder, scratch, lap)
            with Memory.open(
                scratch / 'store', Config(use_sim_time=True), read_only=True
            ) as memory:
                objects = memory.recall(kinds='object', k=1000, reinforce=False).hits
                ids = {hit.episode.id for hit in objects if hit.episode.state == 'present'}
                since = shown['frames'][0]['stamp'] + lap * _LAP_SECONDS
                changes = memory.recall(kinds='change', since=math.floor(since), order='earliest')
                used, mugs = memory.stats()['used_mb'], memory.locate('mug').count
            size = sum(file.stat().st_size for file in (scratch / 'store').iterdir()) / 2**20
            first = first or (ids, used, size)
            print(
                f'{title}: {len(ids)} objects ({len(ids - first[0])} new, {len(first[0] - ids)} '
                f'lost), {mugs} mugs; {used:.1f} MiB of data ({used / first[1]:.2f} x) in '
                f'{size:.1f} MiB of files ({size / first[2]:.2f} x); '
                f'changes: {[hit.episode.text for hit in changes.hits]}',
                flush=True,
            )


if __name__ == '__main__':
    main()
