"""Thumbnails, incidents' frames and sensor traces, within a budget of bytes."""

import base64
import json
import random
import re
from collections import defaultdict
from typing import Any

import numpy as np

from memory_node import images
from memory_node.engine.archive import Archive
from memory_node.episode import Episode
from memory_node.errors import MemoryNodeError
from memory_node.images import IMAGE, BgrImage
from memory_node.report.selection import is_incident

BUDGET_BYTES = 32 * 2**20
_LARGE, _SMALL = 400, 160
_MAX_LARGE = 1000
_FRAME = re.compile(r'frame (.*) ([-+]\d{1,9}\.\d+)s')
_WINDOW = 'window'
_MAX_TRACES = 12
_TRACE_STEPS = 60
_JPEG_QUALITY = 70


class Media:
    """Incidents have the first claim on half of the budget, the newest first.

    The other pictures follow by importance. Equals are taken at random, so that those that fit
    are spread over the whole time.
    """

    def __init__(self, archive: Archive, episodes: dict[int, Episode]) -> None:
        self._archive = archive
        self._shown: dict[int, dict[str, Any]] = defaultdict(dict)
        self._spent = 0
        for slot, episode in reversed(episodes.items()):
            if is_incident(episode) and self._spent < BUDGET_BYTES / 2:
                self._add_incident(slot, episode)
        pictured = [slot for slot, episode in episodes.items() if IMAGE in episode.attachments]
        side = _LARGE if len(pictured) <= _MAX_LARGE else _SMALL
        random.Random(0).shuffle(pictured)
        for slot in sorted(pictured, key=lambda slot: -episodes[slot].importance):
            if 'picture' not in self._shown[slot] and self._spent < BUDGET_BYTES:
                self._shown[slot]['picture'] = self._picture(slot, IMAGE, side)
        self.left_out = sum(not self._shown[slot].get('picture') for slot in pictured)

    def of(self, slot: int) -> dict[str, Any]:
        """Return those of an episode's `picture`, `frames` and `traces` that it has."""
        return {name: value for name, value in self._shown.get(slot, {}).items() if value}

    def _add_incident(self, slot: int, episode: Episode) -> None:
        shown = self._shown[slot]
        if IMAGE in episode.attachments:
            shown['picture'] = self._picture(slot, IMAGE, _LARGE)
        named = filter(None, map(_FRAME.fullmatch, episode.attachments))
        shown['frames'] = [
            {'camera': camera, 'offset': offset, 'picture': picture}
            for camera, offset, name in sorted((m[1], float(m[2]), m[0]) for m in named)
            if (picture := self._picture(slot, name, _LARGE))
        ]
        if _WINDOW in episode.attachments:
            shown['traces'] = self._traces(slot)
            self._spent += len(json.dumps(shown['traces']))

    def _picture(self, slot: int, name: str, side: int) -> str:
        try:
            picture = thumbnail(self._archive.attachment(slot, name), side)
        except MemoryNodeError:  # Damaged, no picture at all, or just dropped by the writer
            return ''
        text = base64.b64encode(encode_thumbnail(picture)).decode()
        self._spent += len(text)
        return text

    def _traces(self, slot: int) -> list[dict[str, Any]]:
        try:
            window = json.loads(self._archive.attachment(slot, _WINDOW))
            return [_trace(series) for series in window['series'][:_MAX_TRACES] if series['times']]
        except (MemoryNodeError, ValueError, LookupError, TypeError, ArithmeticError):
            return []  # Any caller may attach anything under this name.


def thumbnail(data: bytes, side: int) -> BgrImage:
    """Decode a JPEG or PNG so that neither side is longer than `side`.

    Raises:
        InvalidInputError: It cannot be decoded.
    """
    import cv2

    _, width, height = images.inspect(data)
    # A JPEG decodes several times faster at a fraction of its size.
    reductions = (
        (8, cv2.IMREAD_REDUCED_COLOR_8),
        (4, cv2.IMREAD_REDUCED_COLOR_4),
        (2, cv2.IMREAD_REDUCED_COLOR_2),
    )
    most = min(max(width, height) // side, width, height)
    image = images.decode(data, next((flag for by, flag in reductions if by <= most), None))
    scale = side / max(image.shape[:2])
    if scale < 1:
        size = [max(1, round(length * scale)) for length in image.shape[1::-1]]
        image = cv2.resize(image, (size[0], size[1]), interpolation=cv2.INTER_AREA)
    return image


def encode_thumbnail(image: BgrImage) -> bytes:
    """Compress a BGR array as a JPEG that is good enough to look at."""
    import cv2

    options = [cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY, cv2.IMWRITE_JPEG_OPTIMIZE, 1]
    return cv2.imencode('.jpg', image, options)[1].tobytes()


def _trace(series: dict[str, Any]) -> dict[str, Any]:
    """Thin a series, or its rows' lengths, keeping each step's extremes: a jolt is one sample."""
    times, values = np.array(series['times'], float), np.array(series['values'], float)
    values = np.linalg.norm(values, axis=1) if values.ndim == 2 else values
    if times.ndim != 1 or values.shape != times.shape or not np.isfinite([times, values]).all():
        raise ValueError('not a series')
    steps = np.array_split(np.arange(len(times)), min(_TRACE_STEPS, len(times)))
    kept = sorted({step[pick(values[step])] for step in steps for pick in (np.argmin, np.argmax)})
    return {
        'name': str(series['name']),
        'unit': str(series.get('unit', '')),
        'points': [(round(float(times[at]), 3), round(float(values[at]), 3)) for at in kept],
    }
