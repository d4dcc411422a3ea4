"""What the name of an image topic says: its camera, and how good a stream of it this is."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

_TRANSPORTS = {'compressed', 'compresseddepth', 'theora', 'ffmpeg', 'zstd', 'h264', 'h265'}
_GREY = {'mono', 'gray', 'grey'}
_INFRARED = {'infra', 'infra1', 'infra2', 'ir'}
_RECTIFIED = {'rect', 'rectified', 'undistorted'}
_ALIGNED = {'aligned', 'registered'}
_PLAIN = {'image', 'img', 'raw', 'color', 'colour', 'rgb', 'bgr', 'to', 'resized', 'throttled'}
_VARIANTS = _PLAIN | _GREY | _INFRARED | _RECTIFIED | _ALIGNED | _TRANSPORTS | {'depth'}
_DRAWN = {
    *('debug', 'dbg', 'annotated', 'annotations', 'overlay', 'viz', 'vis', 'visualization'),
    *('result', 'detections', 'detection', 'mask', 'segmentation', 'disparity', 'confidence'),
    *('colorized', 'colormap'),
}
_EYES = {'left', 'right'}


@dataclass(frozen=True)
class Stream:
    """An image topic.

    Attributes:
        camera: What is left of the name without the words for variants of one picture.
        eye: `left`, `right` or ''. It is not part of `camera`.
        drawn: It is a program's drawing, not a camera's picture.
        loss: What it lacks beside the camera's best picture. Less is better.
        cost: What it costs beside streams of the same `loss`. Less is better.
    """

    topic: str
    camera: tuple[str, ...]
    eye: str
    depth: bool
    drawn: bool
    loss: tuple[bool, ...]
    cost: tuple[int, ...]


@lru_cache(maxsize=1024)
def stream_of(topic: str) -> Stream:
    """Read a topic's name."""
    parts = [re.split('[_-]', part) for part in topic.lower().strip('/').split('/')]
    transport = parts.pop()[0] if len(parts) > 1 and '_'.join(parts[-1]) in _TRANSPORTS else ''
    camera, variants = [], set()
    for part in parts:
        if set(part) <= _VARIANTS | _EYES:
            variants |= set(part)
        elif part is parts[-1] or 'image' in part:
            variants |= set(part) & _VARIANTS
            camera.append('_'.join(word for word in part if word not in _VARIANTS))
        else:
            camera.append('_'.join(part))
    eye = min(variants & _EYES, default='')
    depth = 'depth' in variants or transport == 'compresseddepth'
    drawn = any(word in _DRAWN for part in parts for word in part)
    loss: tuple[bool, ...]
    if depth:
        # image_transport offers compressedDepth of every photo too, and never sends any.
        loss = ('depth' not in variants, not variants & _ALIGNED, bool(variants & _INFRARED))
        route = ('', 'compresseddepth', transport).index(transport)
    else:
        loss = (bool(variants & _INFRARED), eye == 'right', bool(variants & _GREY))
        route = ('compressed', '', transport).index(transport)
    cost = (route, bool(variants & _RECTIFIED), len(topic))
    return Stream(topic, tuple(camera), eye, depth, drawn, loss, cost)


def camera_of(stream: Stream, streams: Iterable[Stream]) -> tuple[str, ...]:
    """Name a stream's camera. Beside a front or a rear one, left and right are no stereo pair."""
    around = any(
        other.camera[:-1] == stream.camera and re.match('front|back|rear', other.camera[-1])
        for other in streams
        if other.camera
    )
    return (*stream.camera, stream.eye) if stream.eye and around else stream.camera


def is_same_device(a: tuple[str, ...], b: tuple[str, ...]) -> bool:
    """Tell whether two cameras differ as /spot/camera/front does from /spot/depth/front."""
    filler = ('camera', 'cameras', 'stereo')
    return [part for part in a if part not in filler] == [part for part in b if part not in filler]


def namespace(topic: str) -> str:
    """Return the namespace of an image topic, which is where its CameraInfo is."""
    parent, _, last = topic.rpartition('/')
    return parent.rpartition('/')[0] if last.lower() in _TRANSPORTS else parent


def kinship(a: str, b: str) -> int:
    """Count the leading parts that two topics share."""
    pairs = list(zip(a.strip('/').split('/'), b.strip('/').split('/'), strict=False))
    return next((at for at, (one, other) in enumerate(pairs) if one != other), len(pairs))
