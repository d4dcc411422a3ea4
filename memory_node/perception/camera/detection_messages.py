"""The messages of vision_msgs, yolo_ros, depthai-ros and the ZED wrapper, as one `Detection`."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from memory_node.transform import Point, Transform

DETECTIONS_3D = 'vision_msgs/msg/Detection3DArray'
YOLO_TYPES = {f'{package}/msg/DetectionArray' for package in ('yolo_msgs', 'yolov8_msgs')}
_ZED_TYPES = {f'{package}/msg/ObjectsStamped' for package in ('zed_msgs', 'zed_interfaces')}
_OAK_TYPES = {
    f'depthai_ros_msgs/msg/{name}Array' for name in ('SpatialDetection', 'TrackDetection2D')
}
DETECTION_TYPES = {
    'vision_msgs/msg/Detection2DArray',
    DETECTIONS_3D,
    *YOLO_TYPES,
    *_ZED_TYPES,
    *_OAK_TYPES,
}

_MAX_DETECTIONS = 128  # In a look, where one that is left out counts as absent
_MAX_LABEL_LENGTH = 60
_MAX_COORDINATE = 1e7
_OAK_THICKNESS = 0.01  # What depthai-ros gives as the third side of a box of pixels
_MIN_ROWS_APART = 20
_ZED_UNSEEN = (2, 3)  # The tracker is searching for it, or has given up.

Box = tuple[float, float, float, float]  # The centre's column and row, the width and the height


@dataclass(frozen=True)
class Detection:
    """One object in one frame. `point` and `edges`, those of a 3D box, are in `frame`."""

    label: str
    score: float
    frame: str
    box: Box | None = None
    point: Point | None = None
    edges: list[Point] = field(default_factory=list)


class DetectionParser:
    """Reads one topic's messages, in the layouts of ROS 1 and of each ROS 2 release."""

    def __init__(self, type_name: str) -> None:
        self._type_name = type_name
        self._first: tuple[float, float] | None = None  # An OAK's first row, and its y over z
        self._y_down_votes = 0

    def items(self, message: Any) -> Any:
        """Return a message's detections as they are."""
        return message.objects if self._type_name in _ZED_TYPES else message.detections

    def header(self, message: Any) -> Any:
        """Return an array's header. Some detectors fill in only that of each detection."""
        header, items = message.header, self.items(message)
        if items and not (header.stamp.sec or header.stamp.nanosec or header.frame_id):
            return getattr(items[0], 'header', header)
        return header

    def parse(self, message: Any, names: Mapping[str, str], min_score: float) -> list[Detection]:
        """Return the likeliest class of each detection, the highest score first."""
        kind, frame = self._type_name, message.header.frame_id.lstrip('/')
        read = _yolo if kind in YOLO_TYPES else _zed if kind in _ZED_TYPES else self._vision
        found = (read(item, frame, names) for item in self.items(message))
        kept = [one for one in found if one and one.label and one.score >= min_score]
        return sorted(kept, key=lambda one: -one.score)[:_MAX_DETECTIONS]

    def _vision(self, item: Any, frame: str, names: Mapping[str, str]) -> Detection | None:
        result = max(item.results, key=lambda one: _score(_hypothesis(one).score), default=None)
        if result is None:
            return None
        best, bbox = _hypothesis(result), item.bbox
        label = _label(best.class_id if hasattr(best, 'class_id') else best.id, names)
        frame = (item.header.frame_id.lstrip('/') if hasattr(item, 'header') else '') or frame
        holder = item if hasattr(item, 'position') else getattr(result.pose, 'pose', result.pose)
        one = Detection(label, _score(best.score), frame, point=_point(holder.position))
        centre = getattr(bbox.center, 'position', bbox.center)
        is_flat = hasattr(bbox, 'size_x')
        if self._type_name in _OAK_TYPES or (not is_flat and _is_in_pixels(bbox, frame)):
            # The pixels are of the network's input, whose size and crop are not told.
            return replace(one, point=one.point and self._oak_point(one.point, centre.y))
        if is_flat:
            return replace(one, box=_box(bbox.center, bbox.size_x, bbox.size_y))
        return replace(one, point=_point(centre) or one.point, edges=_edges(bbox))

    def _oak_point(self, point: Point, row: float) -> Point:
        """Mend an OAK's y, which is up in an optical frame, unless the boxes show it to be down."""
        x, y, z = point
        if z > 0:
            first_row, first_slope = self._first = self._first or (row, y / z)
            if abs(row - first_row) > _MIN_ROWS_APART:
                self._y_down_votes += 1 if (row - first_row) * (y / z - first_slope) > 0 else -1
        return x, y if self._y_down_votes > 0 else -y, z


def _yolo(item: Any, frame: str, names: Mapping[str, str]) -> Detection:
    label, bbox, solid = _label(item.class_name or item.class_id, names), item.bbox, item.bbox3d
    one = Detection(label, _score(item.score), frame, _box(bbox.center, bbox.size.x, bbox.size.y))
    if point := _point(solid.center.position):
        frame = solid.frame_id.lstrip('/') or frame
        return replace(one, frame=frame, point=point, edges=_edges(solid))
    return one


def _zed(item: Any, frame: str, names: Mapping[str, str]) -> Detection | None:
    if getattr(item, 'tracking_state', 0) in _ZED_UNSEEN:
        return None
    finer = getattr(item, 'sublabel', '')  # With a custom model it is the class's number.
    label = _label(finer if finer and not finer.isdigit() else item.label or finer, names)
    width, _, length = _vector(*item.dimensions_3d) or (0.0, 0.0, 0.0)
    edges = [(length, 0.0, 0.0), (0.0, width, 0.0)]
    return Detection(
        label, _score(item.confidence / 100), frame, None, _vector(*item.position), edges
    )


def _is_in_pixels(bbox: Any, frame: str) -> bool:
    """Tell whether a 3D box is a 2D one. A real box is never in a camera's own plane."""
    size = getattr(bbox, 'size', None)
    if size is None or bbox.center.position.z or size.z > 2 * _OAK_THICKNESS:
        return False
    is_oak = math.isclose(size.z, _OAK_THICKNESS, rel_tol=1e-3) and min(size.x, size.y) > 3
    return bool(is_oak or ('optical' in frame and size.x and size.y))


def _hypothesis(result: Any) -> Any:
    return getattr(result, 'hypothesis', result)


def _score(given: float) -> float:
    score = float(given)
    if not 0 <= score <= 100:
        return -1.0
    return score / 100 if score > 2 else min(score, 1.0)  # Some give a percentage.


def _label(class_id: Any, names: Mapping[str, str]) -> str:
    given = str(class_id).strip()
    number = given.removesuffix('.0')
    label = names.get(number, f'class {number}') if number.isdigit() else given
    return ' '.join(label.replace('_', ' ').lower().split())[:_MAX_LABEL_LENGTH]


def _point(position: Any) -> Point | None:
    return _vector(position.x, position.y, position.z)


def _vector(x: float, y: float, z: float) -> Point | None:
    """Return three numbers, unless they were left at zero or are not finite."""
    return (float(x), float(y), float(z)) if 0 < math.hypot(x, y, z) < _MAX_COORDINATE else None


def _edges(bbox: Any) -> list[Point]:
    """Return the three edges of a 3D box, or none if its size was left out."""
    size = getattr(bbox, 'size', None)
    lengths, q = size and _point(size), getattr(bbox.center, 'orientation', None)
    if not (lengths and q and math.isfinite(q.x + q.y + q.z + q.w)):
        return []
    turn, (x, y, z) = Transform.from_floats((0, 0, 0, q.x, q.y, q.z, q.w)), lengths
    return [turn.apply(edge) for edge in ((x, 0, 0), (0, y, 0), (0, 0, z))]


def _box(center: Any, width: float, height: float) -> Box | None:
    """Return the upright box around one that may be turned."""
    centre, theta = getattr(center, 'position', center), getattr(center, 'theta', 0.0)
    cos, sin = (abs(math.cos(theta)), abs(math.sin(theta))) if math.isfinite(theta) else (1, 0)
    size = float(width * cos + height * sin), float(width * sin + height * cos)
    box = (float(centre.x), float(centre.y), *size)
    return box if 0 < math.hypot(*box) < _MAX_COORDINATE else None
