"""vision_msgs detections into labels for keyframes, and objects with their positions."""

import math
from collections import Counter, deque
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from memory_node.geometry import Pose, distance
from memory_node.objects.looks import Look, Sighting
from memory_node.perception.camera.calibration import CameraModels
from memory_node.perception.camera.frames import CameraRecorder
from memory_node.perception.clocks import STAMP_TOLERANCE, seconds
from memory_node.perception.pending import PendingEpisode
from memory_node.perception.sense import CallbackReader, PerceptionContext, TopicReader
from memory_node.perception.topics import TopicInfo, common_depth
from memory_node.token_bucket import TokenBucket
from memory_node.transform import Point

_DETECTIONS_2D = 'vision_msgs/msg/Detection2DArray'
_DETECTIONS_3D = 'vision_msgs/msg/Detection3DArray'
DETECTION_TYPES = {_DETECTIONS_2D, _DETECTIONS_3D}
Box = tuple[float, float, float, float]  # The centre's column and row, the width and the height
_PLACING_PERIOD = 0.19
_MAX_WAIT = 0.3  # For depth and the pose
_NEW_AGAIN_AFTER = 300.0
_MAX_LABELS = 1000
_UPDATE_PERIOD = 1.0

# Tracking
_SAME_PLACE = 0.5  # Metres
_RANGE_ERROR = 0.08  # Metres of error for each metre of range
_SAME_VIEWPOINT = 3.0
_FORGOTTEN_AFTER = 300.0
_MAX_EPISODE_DURATION = 3600.0  # Each update adds to the record.
_AMEND_PERIODS = (2.0, 60.0)
_MAX_OBJECTS = 500

# Messages
_MAX_DETECTIONS = 32
_MAX_LABEL_LENGTH = 60
_MAX_COORDINATE = 1e7


@dataclass(frozen=True)
class _Detection:
    """One object in one frame. `point` is in `frame`."""

    label: str
    score: float
    box: Box | None
    point: Point | None
    frame: str


@dataclass(eq=False)
class _Batch:
    topic: str
    time: float
    arrival: float
    detections: list[_Detection]
    camera: CameraRecorder | None
    depth: Any = None


class Detections:
    """What all detectors share: the cameras and their models, class names, and the tracker."""

    def __init__(
        self, context: PerceptionContext, cameras: dict[str, CameraRecorder], models: CameraModels
    ) -> None:
        self.cameras = cameras
        self._models = models
        self.class_names: dict[str, dict[str, str]] = {}
        self.detectors: dict[str, str] = {}
        self._context = context
        self._tracker = ObjectTracker(context)
        self._unplaced: deque[_Batch] = deque(maxlen=64)
        self._next_update = 0.0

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
        """Place the objects of one frame, as soon as their depth and the pose have arrived."""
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
                found = zip(batch.detections, self._targets(batch), strict=True)
                # An object with no position is on its keyframe already, if there is a camera.
                placed = [(one, target) for one, target in found if target or not batch.camera]
                self._tracker.observe(batch.topic, batch.time, placed)
        if final or context.now >= self._next_update:
            self._next_update = context.now + _UPDATE_PERIOD
            self._tracker.update(final=final)

    def _read_class_names(self, topic: str, message: Any) -> None:
        names = {str(one.class_id): one.class_name for one in message.class_map if one.class_name}
        self.class_names[topic] = names

    def _targets(self, batch: _Batch) -> list[Pose | None]:
        poses, camera, time = self._context.poses, batch.camera, batch.time
        targets = [
            one.point and poses.locate(one.frame, one.point, time) for one in batch.detections
        ]
        model = camera and self._models.find(camera.topic, camera.frame_id)
        if not (camera and camera.depth and batch.depth is not None and model and model.raw):
            return targets
        frame = poses.frame_pose(model.frame or camera.frame_id, time)
        sensor = self._models.sensor(model, camera.frame_id, time)
        ranges = None if all(targets) else camera.depth.ranges(batch.depth)
        pinhole = model.pinhole(camera.topic)
        look = Look(batch.topic, time, None, sensor, pinhole, ranges, camera.depth_pinhole())
        for at, one in enumerate(batch.detections):
            if frame and one.box and not one.point:
                x, y, w, h = (value / model.size[n % 2] for n, value in enumerate(one.box))
                look.place(seen := Sighting(box=(x - w / 2, y - h / 2, x + w / 2, y + h / 2)))
                if seen.position is not None:
                    x, y, z = seen.position.tolist()
                    targets[at] = Pose(x, y, z, frame=frame.frame, map_id=frame.map_id)
        return targets


class _DetectionArrayReader(TopicReader):
    def __init__(self, topic: str, context: PerceptionContext, shared: Detections) -> None:
        super().__init__(topic, context)
        self._shared = shared
        self._seen: dict[tuple[CameraRecorder | None, str, int], float] = {}
        self._placed: dict[CameraRecorder | None, float] = {}
        self._keyframes = TokenBucket(capacity=10, period=2.0)

    def read(self, message: Any) -> str | None:
        context, shared, header = self.context, self._shared, _header_of(message)
        time = context.clocks.time(self.topic, seconds(header.stamp), context.now)
        source = max(
            shared.class_names, key=lambda info: common_depth(info, self.topic), default=''
        )
        names = shared.class_names.get(source, {})
        detections = _detections_in(message, names, context.config.detection_min_score)
        counts = Counter(one.label for one in detections)
        camera = shared.camera_for(self.topic, header.frame_id.lstrip('/'), time)
        is_new = self._has_new_objects(camera, counts) and self._keyframes.take(context.now)
        if camera:
            camera.add_labels(self.topic, time, tuple(counts), force_keyframe=is_new)
        if not detections:
            return 'low scores' if message.detections else 'nothing detected'
        if is_new or abs(time - self._placed.get(camera, float('inf'))) >= _PLACING_PERIOD:
            self._placed[camera] = time
            shared.add(_Batch(self.topic, time, context.now, detections, camera))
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


@dataclass(eq=False)
class _TrackedObject:
    label: str
    has_target: bool
    place: Pose | None  # Its own, or else the robot's
    episode: PendingEpisode
    last_seen: float
    updated: float
    count: int = 1
    stored_count: int = 1


class ObjectTracker:
    """Keeps one episode for an object while it is seen in one place, and counts sightings."""

    def __init__(self, context: PerceptionContext) -> None:
        self._context = context
        self._objects: list[_TrackedObject] = []
        self._rate_limit = TokenBucket(capacity=40, period=1.0)

    def observe(self, topic: str, time: float, found: list[tuple[_Detection, Pose | None]]) -> None:
        """Match the detections of one frame with tracked objects, no two with the same one."""
        here = self._context.poses.pose(time)
        taken: set[_TrackedObject] = set()
        for number, (detection, target) in enumerate(found):
            if tracked := self._match(detection.label, target, here, taken):
                tracked.last_seen, tracked.count = max(time, tracked.last_seen), tracked.count + 1
            elif self._rate_limit.take(self._context.now):
                episode = self._context.emit(
                    topic,
                    time,
                    kind='observation',
                    text=f'Saw {detection.label}',
                    labels=(detection.label,),
                    target=target,
                    confidence=detection.score,
                    key=f'{topic} {time:.6f} {number} {detection.label}',
                )
                tracked = _TrackedObject(
                    detection.label, bool(target), target or here, episode, time, time
                )
                self._objects.append(tracked)
            if tracked and target:  # Without a position, two of a kind cannot be told apart.
                taken.add(tracked)

    def update(self, *, final: bool = False) -> None:
        """Store the new counts, more rarely as an object gets older."""
        now, kept = self._context.now, []
        for number, tracked in enumerate(self._objects):
            age = now - tracked.episode.stamp
            over = now - tracked.last_seen > _FORGOTTEN_AFTER or age > _MAX_EPISODE_DURATION
            over = over or number < len(self._objects) - _MAX_OBJECTS
            due = now - tracked.updated >= min(max(age / 4, _AMEND_PERIODS[0]), _AMEND_PERIODS[1])
            if tracked.count > tracked.stored_count and (due or over or final):
                tracked.updated, tracked.stored_count = now, tracked.count
                self._context.pending.amend(
                    tracked.episode, last_seen=tracked.last_seen, seen_count=tracked.count
                )
            if not over:
                kept.append(tracked)
        self._objects = kept

    def _match(
        self, label: str, target: Pose | None, here: Pose | None, taken: set[_TrackedObject]
    ) -> _TrackedObject | None:
        reach = _SAME_VIEWPOINT
        if target:
            reach = _SAME_PLACE + _RANGE_ERROR * ((distance(here, target) if here else 0) or 0)
        gaps = {
            tracked: _gap(tracked.place, target or here)
            for tracked in self._objects
            if tracked.label == label
            and tracked.has_target == bool(target)
            and tracked not in taken
        }
        nearest = min(gaps, key=gaps.__getitem__, default=None)
        return nearest if nearest and gaps[nearest] <= reach else None


def _gap(a: Pose | None, b: Pose | None) -> float:
    if a is None or b is None:
        return 0.0 if a is b else math.inf
    metres = distance(a, b)
    return math.inf if metres is None else metres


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
                box = _box(detection.bbox)
            else:
                box, point = None, _point(detection.bbox.center.position) or point
            found.append(_Detection(label, score, box, point, frame))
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


def _box(bbox: Any) -> Box | None:
    centre = getattr(bbox.center, 'position', bbox.center)
    box = (float(centre.x), float(centre.y), float(bbox.size_x), float(bbox.size_y))
    return box if 0 < math.hypot(*box) < _MAX_COORDINATE else None
