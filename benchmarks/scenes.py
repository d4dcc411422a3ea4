"""Where things are in two real recordings: a kitchen in RGB-D, and a park from a drone.

Each is written as a bag, ingested with default settings and no detector, and asked in English.
A thing is placed if the verdict is 'found' and the first hit's `target` is on it, seen from above.
"""

import argparse
import math
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from benchmarks import public_data
from memory_node import Answer, Config, Memory, Pose
from memory_node.bags.ingest import ingest
from memory_node.simulation import messages
from memory_node.transform import Transform

_SCENES = ('kitchen', 'park')
_TOLERANCE = {False: 0.5, True: 8.0}  # Metres beyond a thing's radius: indoors, and from the air
_OPTICAL = 'camera_optical_frame'
# From base_link to the optical frame, for a camera that looks ahead and for one that looks down
_MOUNTS = {False: (-0.5, 0.5, -0.5, 0.5), True: (math.sqrt(0.5), -math.sqrt(0.5), 0.0, 0.0)}


def write_bag(scene: dict[str, Any], folder: Path, path: Path) -> None:
    """Write a scene as a robot would have recorded it, with base_link at the camera."""
    mount = _MOUNTS[bool(scene.get('nadir'))]
    start = scene['frames'][0]['stamp']
    fixed = messages.transform(start, Pose(0, 0, frame='base_link', orientation=mount), _OPTICAL)
    with messages.BagWriter(path) as bag:
        bag.add('/tf_static', fixed.__msgtype__, start, fixed, latched=True)
        for frame in scene['frames']:
            for topic, message in _messages(scene, frame, folder, mount):
                bag.add(topic, message.__msgtype__, frame['stamp'], message)


def _messages(
    scene: dict[str, Any], frame: dict[str, Any], folder: Path, mount: tuple[float, ...]
) -> Iterator[tuple[str, Any]]:
    stamp, size = frame['stamp'], (scene['width'], scene['height'])
    header = messages.header(stamp, _OPTICAL)
    camera = Transform.from_floats([*frame['position'], *frame['orientation']])
    base = (camera @ Transform.from_floats([0, 0, 0, *mount]).inverse()).pose('odom')
    yield '/tf', messages.transform(stamp, Pose(0, 0), 'odom')
    yield '/tf', messages.transform(stamp, base, 'base_link')
    if 'geo' in frame:
        fix = messages.make('sensor_msgs/NavSatStatus', 0, 1), *frame['geo'], np.zeros(9), 0
        at = messages.header(stamp, 'base_link')
        yield '/gps/fix', messages.make('sensor_msgs/NavSatFix', at, *fix)
    info = _camera_info(header, scene['intrinsics'], *size)
    jpeg = np.fromfile(folder / frame['color'], np.uint8)
    yield '/camera/color/camera_info', info
    yield (
        '/camera/color/image_raw/compressed',
        messages.make('sensor_msgs/CompressedImage', header, 'jpeg', jpeg),
    )
    if 'depth' in frame:
        stored = cv2.imread(str(folder / frame['depth']), cv2.IMREAD_UNCHANGED)
        depth = cv2.resize(stored, size, interpolation=cv2.INTER_NEAREST).view(np.uint8).ravel()
        image = header, size[1], size[0], '16UC1', 0, 2 * size[0], depth
        yield '/camera/aligned_depth_to_color/camera_info', info
        yield '/camera/aligned_depth_to_color/image_raw', messages.make('sensor_msgs/Image', *image)


def _camera_info(header: Any, lens: dict[str, float], width: int, height: int) -> Any:
    projection = np.array(
        [[lens['fx'], 0, lens['cx'], 0], [0, lens['fy'], lens['cy'], 0], [0, 0, 1, 0]]
    )
    matrices = np.zeros(5), projection[:, :3].ravel(), np.eye(3).ravel(), projection.ravel()
    whole = messages.make('sensor_msgs/RegionOfInterest', 0, 0, 0, 0, False)
    return messages.make(
        'sensor_msgs/CameraInfo', header, height, width, 'plumb_bob', *matrices, 0, 0, whole
    )


def _mark(answer: Answer, things: list[dict[str, Any]], tolerance: float) -> str:
    if answer.verdict != 'found':
        return 'denied' if answer.verdict == 'none' else 'uncertain'
    at = answer.hits[0].episode.target
    on_it = at and any(
        math.dist((at.x, at.y), thing['centre'][:2]) <= thing['radius'] + tolerance
        for thing in things
    )
    return 'placed' if on_it else 'misplaced'


def measure(name: str, scratch: Path, *, verbose: bool, preset: str = 'default') -> None:
    """Print one scene's figures."""
    scene = public_data.read(f'scenes/{name}/scene.json')
    write_bag(scene, public_data.folder() / 'scenes' / name, scratch / 'bag')
    ingest(scratch / 'bag', scratch / 'store', Config(preset=preset))
    names = list(dict.fromkeys(thing['name'] for thing in scene['objects']))
    marks: Counter[str] = Counter()
    config = Config(preset=preset, use_sim_time=True, model_timeout=300)
    with Memory.open(scratch / 'store', config, read_only=True) as memory:
        for one in names:
            answer = memory.ask(f'Where is the {one}?')
            things = [thing for thing in scene['objects'] if thing['name'] == one]
            marks[mark := _mark(answer, things, _TOLERANCE[bool(scene.get('nadir'))])] += 1
            if verbose:
                print(f'  {one}: {mark}. {answer.summary}')
        absent = [memory.ask(f'Where is the {one}?').verdict == 'found' for one in scene['absent']]
        counts = [
            memory.ask(f'How many {one}s are there?').count == n
            for one, n in scene['counts'].items()
        ]
    shown = ', '.join(f'{marks[m]} {m}' for m in ('placed', 'misplaced', 'uncertain', 'denied'))
    print(f'{name}: of {len(names)} things, {shown}')
    print(f'  absent things found: {sum(absent)} of {len(absent)}')
    print(f'  counts right: {sum(counts)} of {len(counts)}')


def main() -> None:
    """Measure both scenes."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--answers', action='store_true', help="print each thing's answer")
    parser.add_argument('--preset', default='default')
    options = parser.parse_args()
    for name in _SCENES:
        with tempfile.TemporaryDirectory() as scratch:
            measure(name, Path(scratch), verbose=options.answers, preset=options.preset)


if __name__ == '__main__':
    main()
