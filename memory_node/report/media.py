"""Thumbnails, incidents' frames and sensor traces, within a budget of bytes."""

import base64
import json
import random
import re
from collections import defaultdict
from typing import Any
from urllib.parse import urlencode

import numpy as np

from memory_node import images, places
from memory_node.episode import CONCLUSIONS, CONSEQUENCE, INCIDENT_IMPORTANCE, Episode
from memory_node.errors import MemoryNodeError
from memory_node.images import IMAGE, BgrImage
from memory_node.reader import Snapshot

BUDGET_BYTES = 32 * 2**20
_LARGE, _SMALL = 400, 160
_MAX_LARGE = 1000
_FRAME = re.compile(r'frame (.*) ([-+]\d{1,9}\.\d+)s')
_WINDOW = 'window'
_MAX_TRACES = 12
_TRACE_BINS = 60
_JPEG_QUALITY = 70


def is_incident(episode: Episode) -> bool:
    """Tell whether an episode is a failure, or something severe that happened."""
    severe = episode.importance >= INCIDENT_IMPORTANCE and episode.kind not in (
        *CONCLUSIONS,
        places.KIND,
    )
    return severe or (episode.outcome == 'failed' and CONSEQUENCE not in episode.labels)


class Media:
    """The media that fit a report. Incidents have priority for half the budget, newest first.

    Then come the `best_frames` of objects, up to three quarters of it. Other images follow by
    importance. Ties are shuffled, so that the images that fit are spread over the whole time range.
    """

    def __init__(self, snapshot: Snapshot, episodes: list[Episode], best_frames: list[str]) -> None:
        self._snapshot = snapshot
        self._shown: dict[str, dict[str, Any]] = defaultdict(dict)
        self._spent = 0
        for episode in reversed(episodes):
            if is_incident(episode) and self._spent < BUDGET_BYTES / 2:
                self._add_incident(episode.id, episode)
        with_image = [episode for episode in episodes if IMAGE in episode.attachments]
        ids = {episode.id for episode in with_image}
        for id in filter(ids.__contains__, best_frames):
            if 'image' not in self._shown[id] and self._spent < BUDGET_BYTES * 3 / 4:
                self._shown[id]['image'] = self._encoded(id, IMAGE, _LARGE)
        side = _LARGE if len(with_image) <= _MAX_LARGE else _SMALL
        random.Random(0).shuffle(with_image)
        for id in (one.id for one in sorted(with_image, key=lambda one: -one.importance)):
            if 'image' not in self._shown[id] and self._spent < BUDGET_BYTES:
                self._shown[id]['image'] = self._encoded(id, IMAGE, side)
        self.left_out = sum(not self._shown[one.id].get('image') for one in with_image)

    def of(self, episode: Episode) -> dict[str, Any]:
        """Return an episode's `image`, `frames` and `traces`, omitting any that it lacks."""
        return {name: value for name, value in self._shown.get(episode.id, {}).items() if value}

    def _add_incident(self, id: str, episode: Episode) -> None:
        shown = self._shown[id]
        if IMAGE in episode.attachments:
            shown['image'] = self._encoded(id, IMAGE, _LARGE)
        shown['frames'] = [
            {'camera': camera, 'offset': offset, 'image': image}
            for camera, offset, name in _frames(episode)
            if (image := self._encoded(id, name, _LARGE))
        ]
        if _WINDOW in episode.attachments:
            shown['traces'] = traces(self._snapshot, episode)
            self._spent += len(json.dumps(shown['traces']))

    def _encoded(self, id: str, name: str, side: int) -> str:
        try:
            image = thumbnail(self._snapshot.attachment(id, name), side)
        except MemoryNodeError:  # Damaged, not an image, or just dropped by the writer
            return ''
        text = base64.b64encode(encode_thumbnail(image)).decode()
        self._spent += len(text)
        return text


def media_links(episode: Episode) -> dict[str, Any]:
    """Return an episode's `image` and `frames` as `Media.of` does, but as the server's URLs."""

    def url(name: str) -> str:
        return f'api/image?{urlencode({"id": episode.id, "name": name})}'

    frames = [{'camera': c, 'offset': at, 'image': url(name)} for c, at, name in _frames(episode)]
    found = {'image': IMAGE in episode.attachments and url(IMAGE), 'frames': frames}
    return {name: value for name, value in found.items() if value}


def traces(snapshot: Snapshot, episode: Episode) -> list[dict[str, Any]]:
    """Return what the sensors measured around an incident."""
    if _WINDOW not in episode.attachments:
        return []
    try:
        window = json.loads(snapshot.attachment(episode.id, _WINDOW))
        return [_trace(series) for series in window['series'][:_MAX_TRACES] if series['times']]
    except (MemoryNodeError, ValueError, LookupError, TypeError, ArithmeticError):
        return []  # Any caller may attach anything under this name.


def _frames(episode: Episode) -> list[tuple[str, float, str]]:
    """Return the camera, the offset and the attachment's name of each frame around an incident."""
    named = filter(None, map(_FRAME.fullmatch, episode.attachments))
    return sorted((found[1], float(found[2]), found[0]) for found in named)


def thumbnail(data: bytes, side: int) -> BgrImage:
    """Decode a JPEG or PNG so that neither side is longer than `side`.

    Raises:
        InvalidInputError: It cannot be decoded.
    """
    import cv2

    _, width, height = images.inspect(data)
    flags = images.reduction(min(max(width, height) // side, width, height))
    small: BgrImage = images.scaled_down(images.decode(data, flags), side, cv2.INTER_AREA)
    return small


def encode_thumbnail(image: BgrImage) -> bytes:
    """Encode a BGR array as a small JPEG."""
    import cv2

    options = [cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY, cv2.IMWRITE_JPEG_OPTIMIZE, 1]
    return cv2.imencode('.jpg', image, options)[1].tobytes()


def _trace(series: dict[str, Any]) -> dict[str, Any]:
    """Downsample a series or its norms. Each bin keeps its extremes, as a jolt is one sample."""
    times, values = np.array(series['times'], float), np.array(series['values'], float)
    values = np.linalg.norm(values, axis=1) if values.ndim == 2 else values
    if times.ndim != 1 or values.shape != times.shape or not np.isfinite([times, values]).all():
        raise ValueError('not a series')
    bins = np.array_split(np.arange(len(times)), min(_TRACE_BINS, len(times)))
    kept = sorted({step[pick(values[step])] for step in bins for pick in (np.argmin, np.argmax)})
    return {
        'name': str(series['name']),
        'unit': str(series.get('unit', '')),
        'points': [(round(float(times[at]), 3), round(float(values[at]), 3)) for at in kept],
    }
