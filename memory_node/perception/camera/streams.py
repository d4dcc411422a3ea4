"""What the name of an image topic says: its camera, and how good a stream of that camera it is."""

import re
from dataclasses import dataclass
from functools import lru_cache

from memory_node.perception.topics import TRANSPORTS, camera_namespace

_TRANSPORTS = TRANSPORTS | {'foxglove', 'hevc'}
# The words in a topic's name that tell the streams of one camera apart
_COLOUR = {'color', 'colour', 'rgb', 'bgr'}
_GREY = {'mono', 'gray', 'grey'}
_INFRARED = {'infra', 'infra1', 'infra2', 'ir'}
_RECTIFIED = {'rect', 'rectified', 'undistorted'}
_ALIGNED = {'aligned', 'registered'}
_REDUCED = {'preview', 'passthrough', 'nn'}  # An OAK's small copies, for its neural network
_PLAIN = {'image', 'img', 'video', 'raw', 'to', 'resized', 'throttled', 'depth'}
_VARIANTS = _PLAIN | _COLOUR | _GREY | _INFRARED | _RECTIFIED | _ALIGNED | _REDUCED | _TRANSPORTS
_STEREO_SIDES = {'left', 'right'}
_DEBUG_WORDS = {
    *('debug', 'dbg', 'annotated', 'annotations', 'overlay', 'viz', 'vis', 'visualization'),
    *('result', 'detections', 'detection', 'mask', 'segmentation', 'disparity', 'confidence'),
    *('colorized', 'colormap'),
}
_HINTS = {
    'depth': r'depth|(?<![a-z])tof(?![a-z])',
    'thermal': r'therm|temperature|boson|lepton|optris|(?<![a-z])([lm]wir|tir|seek)(?![a-z])',
    'infrared': r'infra|amplitude|intensity|(?<![a-z])(n?ir|flir)(?![a-z])',
}


@dataclass(frozen=True)
class Stream:
    """An image or video topic.

    Attributes:
        camera: What is left of the name without the words for variants of one image.
        side: `left`, `right` or ''. It is not part of `camera`.
        depth: Its name says that it is depth.
        is_raw: It is neither compressed nor video.
        is_debug: It is a program's annotated output, not a camera's image.
        drawbacks: What it lacks, compared with the camera's best stream. Less is better.
        cost: Its cost among streams with the same `drawbacks`. Less is better.
    """

    topic: str
    camera: tuple[str, ...]
    side: str
    depth: bool
    is_raw: bool
    is_debug: bool
    drawbacks: tuple[bool, ...]
    cost: tuple[int, ...]


@lru_cache(maxsize=1024)
def parse_stream(topic: str, type_name: str) -> Stream:
    """Tell from a topic's name which camera it is of, and which variant of its image."""
    parts = [re.split('[_-]', part) for part in topic.lower().strip('/').split('/')]
    transport = parts.pop()[0] if len(parts) > 1 and '_'.join(parts[-1]) in _TRANSPORTS else ''
    camera, variants = _camera_and_variants(parts)
    side = min(variants & _STEREO_SIDES, default='')
    # A ZED's `stereo` is its two images side by side. An OAK's, with no word of colour, is depth.
    is_pair = not side and camera[-1:] in (['stereo'], ['stereo_raw'])
    if is_pair and variants & (_COLOUR | _GREY):
        camera.pop()
    is_warped = '_to_depth' in topic.lower()
    depth = ('depth' in variants and not is_warped) or transport == 'compresseddepth'
    is_raw = type_name.endswith('/Image')
    drawbacks: tuple[bool, ...]
    if depth:
        is_aligned = variants & _ALIGNED or 'to' in variants
        # image_transport offers compressedDepth of every image too, and never sends any.
        drawbacks = ('depth' not in variants, not is_aligned, bool(variants & _INFRARED))
        route = 0 if is_raw else 1 if transport == 'compresseddepth' else 2
    else:
        is_copy = is_pair or is_warped or bool(variants & _REDUCED)
        is_grey = bool(variants & _GREY)
        drawbacks = (bool(variants & _INFRARED), is_copy, side == 'right', is_grey, bool(side))
        is_jpeg = type_name.endswith('/CompressedImage') and transport in ('', 'compressed')
        has_16_bits = is_pair or name_hint(topic) in ('depth', 'thermal')
        route = 1 if is_raw else 3 if not is_jpeg else 2 if has_16_bits else 0
    # A driver that sets its unrectified images apart rectifies anyway, and fits its depth to those.
    is_apart = any('raw' in part for part in parts[:-1])
    cost = (is_apart, route, bool(variants & _RECTIFIED), len(topic))
    is_debug = any(word in _DEBUG_WORDS for part in parts for word in part)
    return Stream(topic, tuple(camera), side, depth, is_raw, is_debug, drawbacks, cost)


def name_hint(name: str) -> str:
    """Return `depth`, `thermal` or `infrared` if a topic's or a frame's name says so, else ''."""
    parts = reversed(name.lower().split('/'))
    return next((kind for p in parts for kind, words in _HINTS.items() if re.search(words, p)), '')


def info_namespace(topic: str) -> str:
    """Return the namespace in which image_transport puts the CameraInfo of a stream."""
    return camera_namespace(topic.removesuffix('/foxglove'))


def is_same_device(a: tuple[str, ...], b: tuple[str, ...]) -> bool:
    """Tell whether two cameras differ as /spot/camera/front does from /spot/depth/front."""
    filler = ('camera', 'cameras', 'stereo')
    return [part for part in a if part not in filler] == [part for part in b if part not in filler]


def _camera_and_variants(parts: list[list[str]]) -> tuple[list[str], set[str]]:
    camera, variants = [], set()
    for part in parts:
        if set(part) <= _VARIANTS | _STEREO_SIDES:
            variants |= set(part)
        elif part is parts[-1] or 'image' in part:
            variants |= set(part) & _VARIANTS
            camera.append('_'.join(word for word in part if word not in _VARIANTS))
        else:
            camera.append('_'.join(part))
    return camera, variants
