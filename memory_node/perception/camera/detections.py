"""vision_msgs detections into labels for keyframes, and looks for the object map."""

import math
from collections import Counter, deque
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from memory_node.geometry import Pose
from memory_node.objects.looks import Corners, Look, Sighting, pose_at
from memory_node.perception.camera.calibration import CameraModel, CameraModels
from memory_node.perception.camera.frames import CameraRecorder
from memory_node.perception.camera.visits import DetectedObject, ObjectVisits
from memory_node.perception.clocks import STAMP_TOLERANCE, seconds
from memory_node.perception.sense import CallbackReader, PerceptionContext, TopicReader
from memory_node.perception.topics import TopicInfo, common_depth
from memory_node.token_bucket import TokenBucket
from memory_node.transform import IDENTITY, Point, Transform

_DETECTIONS_2D = 'vision_msgs/msg/Detection2DArray'
_DETECTIONS_3D = 'vision_msgs/msg/Detection3DArray'
DETECTION_TYPES = {_DETECTIONS_2D, _DETECTIONS_3D}
_LOOK_PERIOD = 0.19
_SILENT_AFTER, _SILENT_PERIOD = 2.0, 0.4
_MAX_WAIT = 0.3  # For depth and the pose
_NEW_AGAIN_AFTER = 300.0
_MAX_LABELS = 1000
_UPDATE_PERIOD = 1.0

# Messages
_MAX_DETECTIONS = 128  # In a look, where one that is left out counts as absent
_MAX_LABELLED = 32
_MAX_LABEL_LENGTH = 60
_MAX_COORDINATE = 1e7

_Box = tuple[float, float, float, float]  # The centre's column and row, the width and the height


@dataclass(frozen=True)
class _Detection:
    """One object in one frame. `point` and `edges`, those of a 3D box, are in `frame`."""

    label: str
    score: float
    box: _Box | None
    point: Point | None
    edges: list[Point]
    frame: str


@dataclass(eq=False)
class _Batch:
    topic: str
    frame: str
    time: float
    arrival: float
    detections: list[_Detection]
    camera: CameraRecorder | None
    depth: Any = None
    is_silent: bool = False


class Detections:
    """What all detectors share: the cameras and their models, class names, and the visits."""

    def __init__(
        self, context: PerceptionContext, cameras: dict[str, CameraRecorder], models: CameraModels
    ) -> None:
        self.cameras = cameras
        self._models = models
        self.class_names: dict[str, dict[str, str]] = {}
        self.detectors: dict[str, str] = {}
        self._context = context
        self._visits = ObjectVisits(context)
        self._unplaced: deque[_Batch] = deque(maxlen=64)
        self._next_update = 0.0
        self._heard: dict[str, tuple[float, str]] = {}  # Each detector's last arrival and frame
        self._looked = False

    def readers(self, info: TopicInfo) -> list[TopicReader] | str:
        """Read detections and their class names."""
        if info.type_name in DETECTION_TYPES:
            self.detectors[info.topic] = info.type_name
            return [_DetectionArrayReader(info.topic, self._context, self)]
        if info.type_name == 'vision_msgs/msg/LabelInfo':
            return [CallbackReader(info.topic, self._context, self._read_class_names)]
        return []

    def camera_for(self, topic: str, frame: str, time: float) -> CameraRecorder | None:
        """Return the camera that a detector uses: by frame id, by stamp, then by topic name."""
        evidence = {
            camera: (
                bool(frame) and camera.frame_id == frame,
                bool(camera.frames.nearest(time, STAMP_TOLERANCE)),
                common_depth(camera.topic, topic),
            )
            for camera in self.cameras.values()
        }
        best = max(evidence, key=evidence.__getitem__, default=None)
        if best is None or evidence[best][0]:
            return best
        if self.detectors[topic] == _DETECTIONS_3D:  # It may be a lidar's.
            return best if evidence[best][1] else None
        return best if list(evidence.values()).count(evidence[best]) == 1 else None

    def add(self, batch: _Batch) -> None:
        """Give a message to the object map, as soon as its depth and the pose have arrived."""
        self._heard[batch.topic] = batch.arrival, batch.frame
        self._unplaced.append(batch)
        self.catch_up()

    def catch_up(self, *, final: bool = False) -> None:
        """Place the detections that were waiting, and store the counts of objects seen again."""
        context = self._context
        for batch in list(self._unplaced):
            ready = context.poses.has_caught_up(batch.time)
            if batch.camera and (depth := batch.camera.depth):
                batch.depth = depth.frame_at(batch.time) or batch.depth
                ready = ready and depth.frames.has_reached(batch.time)
            if ready or final or context.now - batch.arrival >= _MAX_WAIT:
                self._unplaced.remove(batch)
                self._observe(batch)
        if final or context.now >= self._next_update:
            self._next_update = context.now + _UPDATE_PERIOD
            self._visits.update(final=final)
        if final and self._looked:
            self._looked = False
            context.objects().save(final=True)

    def look_for_the_silent(self) -> None:
        """Let depth speak for a detector that publishes nothing while it sees nothing."""
        now = self._context.now
        for topic in self.detectors:
            heard, frame = self._heard.setdefault(topic, (now, ''))
            if now - heard >= _SILENT_AFTER:
                self._heard[topic] = now - _SILENT_AFTER + _SILENT_PERIOD, frame
                self._look_by_depth(topic, frame, now - _MAX_WAIT)

    def _look_by_depth(self, topic: str, frame: str, time: float) -> None:
        camera = self.camera_for(topic, frame, time)
        if camera and camera.depth and (found := camera.depth.frames.nearest(time, _MAX_WAIT)):
            time, depth = found
            self._observe(_Batch(topic, frame, time, time, [], camera, depth, is_silent=True))

    def _read_class_names(self, topic: str, message: Any) -> None:
        names = {str(one.class_id): one.class_name for one in message.class_map if one.class_name}
        self.class_names[topic] = names

    def _observe(self, batch: _Batch) -> None:
        context, time = self._context, batch.time
        frames = {one.frame for one in batch.detections if one.point}
        origins = {name: context.poses.frame_pose(name, time) if name else None for name in frames}
        look, model = self._look(batch)
        if batch.is_silent and look.depth is None:
            return
        look, self._looked = replace(look, is_silent=batch.is_silent), True
        sightings = [_sighting(one, origins.get(one.frame), model) for one in batch.detections]
        frame = look.pose or look.frame or next(filter(None, origins.values()), None)
        ids = [''] * len(sightings)
        # If tf does not reach some of its detections, the look would seem to show them absent.
        if frame and all(origins.values()):
            ids = context.objects().observe(
                look if look.pose else replace(look, frame=frame), sightings
            )
        found = [
            DetectedObject(one.name, one.score, _target(one, frame), object_id)
            for one, object_id in zip(sightings[:_MAX_LABELLED], ids, strict=False)
            if one.score >= context.config.detection_min_score
        ]
        if keyframe := batch.camera and batch.camera.keyframe_at(time):
            for one, sighting in zip(found, sightings, strict=False):
                self._visits.link(one.object_id, keyframe, sighting.box or (0.0, 0.0, 1.0, 1.0))
        # An object with no position is on its keyframe already, if there is a camera.
        found = [one for one in found if one.target or not batch.camera]
        self._visits.add(batch.topic, time, look.pose, found)

    def _look(self, batch: _Batch) -> tuple[Look, CameraModel | None]:
        """Return what is known of the sensor. With no camera model, it is the robot's body."""
        poses, camera, time = self._context.poses, batch.camera, batch.time
        pose = poses.pose(time)
        look = Look(
            batch.topic, time, pose, Transform.of(pose) if pose else None, geo=poses.geo(time)
        )
        topic, frame = (camera.topic, camera.frame_id) if camera else ('', batch.frame)
        model = self._models.find(topic, frame)
        if not (model and model.raw and (sensor := self._models.sensor(model, frame, time))):
            return look, None
        look = replace(look, sensor=Transform.of(sensor), camera=model.pinhole(topic))
        if camera and camera.depth and batch.depth is not None:
            depth = camera.depth.ranges(batch.depth)
            look = replace(look, depth=depth, depth_camera=camera.depth_pinhole())
        return look if pose else replace(look, frame=sensor), model


class _DetectionArrayReader(TopicReader):
    def __init__(self, topic: str, context: PerceptionContext, shared: Detections) -> None:
        super().__init__(topic, context)
        self._shared = shared
        self._seen: dict[tuple[CameraRecorder | None, str, int], float] = {}
        self._looked: dict[CameraRecorder | None, float] = {}
        self._frame = ''
        self._keyframes = TokenBucket(capacity=10, period=2.0)

    def read(self, message: Any) -> str | None:
        context, shared, header = self.context, self._shared, _header_of(message)
        time = context.clocks.time(self.topic, seconds(header.stamp), context.now)
        source = max(
            shared.class_names, key=lambda info: common_depth(info, self.topic), default=''
        )
        names = shared.class_names.get(source, {})
        min_score = context.config.detection_min_score
        # One that scores nearly enough is no sighting, but neither is it evidence of absence.
        detections = _detections_in(message, names, min_score / 2)
        counts = Counter(one.label for one in detections[:_MAX_LABELLED] if one.score >= min_score)
        self._frame = header.frame_id.lstrip('/') or self._frame  # An empty array may have none.
        camera = shared.camera_for(self.topic, self._frame, time)
        is_new = self._has_new_objects(camera, counts) and self._keyframes.take(context.now)
        if camera:
            camera.add_labels(self.topic, time, tuple(counts), force_keyframe=is_new)
        if is_new or abs(time - self._looked.get(camera, math.inf)) >= _LOOK_PERIOD:
            self._looked[camera] = time
            shared.add(_Batch(self.topic, self._frame, time, context.now, detections, camera))
        if not counts:
            return 'low scores' if message.detections else 'nothing detected'
        return None

    def _has_new_objects(self, camera: CameraRecorder | None, counts: Counter[str]) -> bool:
        """Tell whether a label is there more often than of late. One that flickers is not."""
        now, is_new = self.context.now, False
        for label, count in counts.items():
            for key in ((camera, label, nth) for nth in range(count)):
                is_new |= now - self._seen.pop(key, float('-inf')) > _NEW_AGAIN_AFTER
                self._seen[key] = now
        while len(self._seen) > _MAX_LABELS:
            del self._seen[next(iter(self._seen))]
        return is_new


def _sighting(one: _Detection, origin: Pose | None, model: CameraModel | None) -> Sighting:
    """Convert a detection. `origin` is the pose of its frame."""
    sighting = Sighting(one.label, one.score, one.box and model and _corners(one.box, model.size))
    if one.point and origin:
        sighting.position = np.array(Transform.of(origin).apply(one.point))
        turn = Transform(IDENTITY.position, origin.orientation)
        widest = max((math.hypot(*turn.apply(edge)[:2]) for edge in one.edges), default=0.0)
        sighting.radius = widest / 2 or None
    return sighting


def _corners(box: _Box, size: tuple[float, float]) -> Corners | None:
    """Return a box as fractions of the image, cut to it; None if it is outside."""
    x, y, width, height = (value / size[at % 2] for at, value in enumerate(box))
    x0, x1 = max(x - abs(width) / 2, 0.0), min(x + abs(width) / 2, 1.0)
    y0, y1 = max(y - abs(height) / 2, 0.0), min(y + abs(height) / 2, 1.0)
    return (x0, y0, x1, y1) if x0 <= x1 and y0 <= y1 else None


def _target(sighting: Sighting, frame: Pose | None) -> Pose | None:
    if sighting.position is None or frame is None:
        return None
    return pose_at(sighting.position - sighting.inward, frame)


def _header_of(message: Any) -> Any:
    """Return an array's header. Some detectors fill in only that of each detection."""
    header = message.header
    if message.detections and not (header.stamp.sec or header.stamp.nanosec or header.frame_id):
        return message.detections[0].header
    return header


def _detections_in(message: Any, names: Mapping[str, str], min_score: float) -> list[_Detection]:
    """Return the likeliest class of each detection, the highest score first.

    It reads the layouts of ROS 1 and of each ROS 2 release.
    """
    found = []
    for detection in message.detections:
        result = max(detection.results, key=_score, default=None)
        if result is None or (score := _score(result)) < min_score:
            continue
        if label := _label(getattr(result, 'hypothesis', result), names):
            frame = (detection.header.frame_id or message.header.frame_id).lstrip('/')
            point = _point(getattr(result.pose, 'pose', result.pose).position)
            if hasattr(detection.bbox, 'size_x'):
                box, edges = _box(detection.bbox), []
            else:
                box, edges = None, _edges(detection.bbox)
                point = _point(detection.bbox.center.position) or point
            found.append(_Detection(label, score, box, point, edges, frame))
    return sorted(found, key=lambda one: -one.score)[:_MAX_DETECTIONS]


def _score(result: Any) -> float:
    score = float(getattr(result, 'hypothesis', result).score)
    if not 0 <= score <= 100:
        return -1.0
    return score / 100 if score > 2 else min(score, 1.0)  # Some give a percentage.


def _label(hypothesis: Any, names: Mapping[str, str]) -> str:
    given = str(hypothesis.class_id if hasattr(hypothesis, 'class_id') else hypothesis.id).strip()
    number = given.removesuffix('.0')
    label = names.get(number, f'class {number}') if number.isdigit() else given
    return ' '.join(label.replace('_', ' ').lower().split())[:_MAX_LABEL_LENGTH]


def _point(position: Any) -> Point | None:
    """Return a position, unless it was left at zero."""
    point = (float(position.x), float(position.y), float(position.z))
    return point if 0 < math.hypot(*point) < _MAX_COORDINATE else None


def _edges(bbox: Any) -> list[Point]:
    """Return the three edges of a 3D box, or none if its size was left out."""
    size = getattr(bbox, 'size', None)
    lengths, q = size and _point(size), getattr(bbox.center, 'orientation', None)
    if not (lengths and q and math.isfinite(q.x + q.y + q.z + q.w)):
        return []
    turn, (x, y, z) = Transform.from_floats((0, 0, 0, q.x, q.y, q.z, q.w)), lengths
    return [turn.apply(edge) for edge in ((x, 0, 0), (0, y, 0), (0, 0, z))]


def _box(bbox: Any) -> _Box | None:
    centre = getattr(bbox.center, 'position', bbox.center)
    box = (float(centre.x), float(centre.y), float(bbox.size_x), float(bbox.size_y))
    return box if 0 < math.hypot(*box) < _MAX_COORDINATE else None
