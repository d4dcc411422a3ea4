"""vision_msgs detections, in the layouts of ROS 1 and of each ROS 2 release."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from memory_node.perception.lenses import Box, Point

_MOST_DETECTIONS = 32
_LONGEST_LABEL = 60
_FARTHEST = 1e7


@dataclass(frozen=True)
class Detection:
    """One thing in one frame. `point` is in `frame`."""

    label: str
    score: float
    box: Box | None
    point: Point | None
    frame: str


def header_of(message: Any) -> Any:
    """Return an array's header. Some detectors fill in only that of each detection."""
    header = message.header
    if message.detections and not (header.stamp.sec or header.stamp.nanosec or header.frame_id):
        return message.detections[0].header
    return header


def detections_in(message: Any, names: Mapping[str, str], least_score: float) -> list[Detection]:
    """Return the likeliest class of each detection, the surest first."""
    found = []
    for detection in message.detections:
        result = max(detection.results, key=_score, default=None)
        if result is None or (score := _score(result)) < least_score:
            continue
        if label := _label(getattr(result, 'hypothesis', result), names):
            frame = (detection.header.frame_id or message.header.frame_id).lstrip('/')
            point = _point(getattr(result.pose, 'pose', result.pose).position)
            if hasattr(detection.bbox, 'size_x'):
                box = _box(detection.bbox)
            else:
                box, point = None, _point(detection.bbox.center.position) or point
            found.append(Detection(label, score, box, point, frame))
    return sorted(found, key=lambda one: -one.score)[:_MOST_DETECTIONS]


def _score(result: Any) -> float:
    score = float(getattr(result, 'hypothesis', result).score)
    if not 0 <= score <= 100:
        return -1.0
    return score / 100 if score > 2 else min(score, 1.0)  # Some give a percentage.


def _label(hypothesis: Any, names: Mapping[str, str]) -> str:
    given = str(hypothesis.class_id if hasattr(hypothesis, 'class_id') else hypothesis.id).strip()
    number = given.removesuffix('.0')
    label = names.get(number, f'class {number}') if number.isdigit() else given
    return ' '.join(label.replace('_', ' ').lower().split())[:_LONGEST_LABEL]


def _point(position: Any) -> Point | None:
    """Return a position, unless it was left at zero."""
    point = (float(position.x), float(position.y), float(position.z))
    return point if 0 < math.hypot(*point) < _FARTHEST else None


def _box(bbox: Any) -> Box | None:
    centre = getattr(bbox.center, 'position', bbox.center)
    box = (float(centre.x), float(centre.y), float(bbox.size_x), float(bbox.size_y))
    return box if 0 < math.hypot(*box) < _FARTHEST else None
