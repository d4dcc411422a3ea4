"""Keyframes that a later one of the same view makes needless, so that laps do not fill the disk."""

import math
from typing import Any, NamedTuple

import numpy as np

from memory_node import images
from memory_node.episode import INCIDENT_IMPORTANCE, Episode
from memory_node.errors import MemoryNodeError
from memory_node.objects.regions import Regions
from memory_node.objects.store import OWN_CHANGES
from memory_node.query import EVERYTHING
from memory_node.reader import Row, Snapshot
from memory_node.transform import angle_between

_METRES, _RADIANS = 0.25, math.radians(10)
_EARLIER = 20.0  # Seconds
_PERIOD = 30 * 86_400.0  # One image of each view is kept from each, to show a slow change.
_MAX_TRIED = 2
_SIZE, _CELLS = (160, 120), (40, 30)
_GREY_LEVELS = 14.0  # By which a cell must differ, as for a new keyframe
_MIN_SHARED = 0.8
_SMOOTH = 9.0  # Pixels over which the flow is averaged, so that it cannot warp a small thing away


class Earlier(NamedTuple):
    """An earlier keyframe from about the same pose."""

    row: Row
    image: bytes
    regions: Regions


def earlier_views(snapshot: Snapshot, episode: Episode) -> list[Earlier]:
    """Return the keyframes from the same camera and pose that nothing else has need of."""
    pose = episode.pose
    if pose is None or snapshot.config.eviction == 'none':
        return []
    filters = EVERYTHING.where(
        near=pose,
        radius=_METRES,
        since=episode.stamp // _PERIOD * _PERIOD,
        until=episode.stamp - _EARLIER,
        namespaces=(episode.ns,),
        has=('keyframe',),
        lacks=('pinned', 'text', 'target', 'helped'),
    )
    rows = snapshot.select(filters, 'newest', 32)
    turned = []
    for row, other in zip(rows, snapshot.read(rows), strict=False):
        angle = angle_between(other.pose.orientation, pose.orientation) if other.pose else math.pi
        is_routine = other.importance < INCIDENT_IMPORTANCE and other.id == row.id
        is_routine &= other.attachments.keys() <= {images.IMAGE, images.DEPTH}
        if other.source == episode.source and angle <= _RADIANS and is_routine:
            turned.append((angle + math.dist((row.x, row.y), (pose.x, pose.y)), row))
    found = (_read(snapshot, row) for _, row in sorted(turned)[:_MAX_TRIED])
    return [one for one in found if one]


def is_repeat(earlier: Earlier, image: bytes, regions: Regions, max_change: float) -> bool:
    """Tell whether two keyframes show the same things, and differ in at most a share of cells."""
    if not (earlier.regions.are_all_in(regions) and regions.are_all_in(earlier.regions)):
        return False
    return earlier.image == image or _changed(earlier.image, image) <= max_change


def _read(snapshot: Snapshot, row: Row) -> Earlier | None:
    if snapshot.linked(row) or snapshot.count(OWN_CHANGES.where(links_to=row.id)):
        return None
    try:
        snapshot.attachment(row.id, images.CAMERA)  # A caller's own image is never dropped.
        regions = Regions.from_bytes(snapshot.attachment(row.id, images.REGIONS))
        return regions and Earlier(row, snapshot.attachment(row.id, images.IMAGE), regions)
    except MemoryNodeError:
        return None


def _changed(before: bytes, after: bytes) -> float:
    """Return the share of cells that differ once one image is warped onto the other."""
    import cv2

    old, new = (
        cv2.resize(images.decode(data, images.reduction(2)), _SIZE, interpolation=cv2.INTER_AREA)
        for data in (before, after)
    )
    greys = [cv2.cvtColor(one, cv2.COLOR_BGR2GRAY) for one in (new, old)]
    finder: Any = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    flow = cv2.GaussianBlur(finder.calc(*greys, None), (0, 0), _SMOOTH)
    x, y = np.meshgrid(*(np.arange(side, dtype=np.float32) for side in _SIZE))
    x, y = x + flow[..., 0], y + flow[..., 1]
    warped = cv2.remap(old, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    inside = (x > -1) & (x < _SIZE[0]) & (y > -1) & (y < _SIZE[1])
    old, new, shared = (
        cv2.resize(one.astype(np.float32), _CELLS, interpolation=cv2.INTER_AREA)
        for one in (warped, new, inside)
    )
    gain = np.clip(np.median((new + 8) / (old + 8)), 0.75, 1.33)
    differs = np.abs((old + 8) * gain - (new + 8)).max(axis=2) > _GREY_LEVELS
    return float(differs[shared == 1].mean()) if (shared == 1).mean() >= _MIN_SHARED else 1.0
