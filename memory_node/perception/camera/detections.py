"""Detections into labels for keyframes, and looks for the object map."""

import math
from collections import Counter, deque
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from memory_node.geometry import Pose
from memory_node.objects.looks import Corners, Look, Sighting, pose_at
from memory_node.perception.camera.calibration import CameraModel, CameraModels
from memory_node.perception.camera.detection_messages import (
    DETECTION_TYPES,
    DETECTIONS_3D,
    YOLO_TYPES,
    Box,
    Detection,
    DetectionParser,
)
from memory_node.perception.camera.frames import CameraRecorder
from memory_node.perception.camera.upright import (
    turned_box,
    turned_camera,
    turned_frame,
    turned_pixels,
)
from memory_node.perception.camera.visits import DetectedObject, ObjectVisits
from memory_node.perception.clocks import STAMP_TOLERANCE, seconds
from memory_node.perception.sense import CallbackReader, PerceptionContext, TopicReader
from memory_node.perception.topics import TopicInfo, common_depth
from memory_node.token_bucket import TokenBucket
from memory_node.transform import IDENTITY, Transform

_LOOK_PERIOD = 0.19
_SILENT_AFTER, _SILENT_PERIOD = 2.0, 0.4
_MAX_WAIT = 0.3  # For depth and the pose
_NEW_AGAIN_AFTER = 300.0
_MAX_LABELS = 1000
_UPDATE_PERIOD = 1.0
_MAX_LABELLED = 32
_EXPLAIN_AFTER = 10.0  # Discovery can take seconds to deliver CameraInfo and /tf_static.
# yolo_ros sends the same things on each of these topics. The first that is heard is read.
_YOLO_STAGES = ('detections_3d', 'detections', 'tracking')


@dataclass(eq=False)
class _Batch:
    topic: str
    frame: str
    time: float
    arrival: float
    detections: list[Detection]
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
        self._placing: set[str] = set()  # The detectors that have had a thing placed
        self._unexplained: dict[
            str, tuple[float, float, str]
        ] = {}  # From when to when not, and why
        self._spoke: dict[str, float] = {}
        self._outranked: set[str] = set()

    def readers(self, info: TopicInfo) -> list[TopicReader] | str:
        """Read detections and their class names."""
        if info.type_name in DETECTION_TYPES:
            self.detectors[info.topic] = info.type_name
            return [_DetectionArrayReader(info, self._context, self)]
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
        if self.detectors[topic] == DETECTIONS_3D:  # It may be a lidar's.
            return best if evidence[best][1] else None
        return best if list(evidence.values()).count(evidence[best]) == 1 else None

    def better_stage(self, topic: str, first: float) -> str:
        """Note a message, and return the yolo_ros topic that makes it needless, or ''.

        `first` is when the topic's first message came.
        """
        now = self._spoke[topic] = self._context.now
        namespace, _, stage = topic.rpartition('/')
        is_staged = self.detectors[topic] in YOLO_TYPES and stage in _YOLO_STAGES
        for name in _YOLO_STAGES[: _YOLO_STAGES.index(stage)] if is_staged else ():
            other = f'{namespace}/{name}'
            if other in self.detectors and now - self._spoke.get(other, first) < _SILENT_AFTER:
                self._outranked.add(topic)
                return other
        self._outranked.discard(topic)
        return ''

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
            self._explain(final=final)
        if final and self._looked:
            self._looked = False
            context.objects().save(final=True)

    def look_for_the_silent(self) -> None:
        """Let depth speak for a detector that publishes nothing while it sees nothing."""
        now = self._context.now
        for topic in (one for one in self.detectors if one not in self._outranked):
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
        keyframe = batch.camera.keyframe_at(time) if batch.camera else None
        turns = keyframe.turns if keyframe else batch.camera.turns if batch.camera else 0
        look, model = self._look(batch, turns)
        if batch.is_silent and look.depth is None:
            return
        look, self._looked = replace(look, is_silent=batch.is_silent), True
        frames = {one.frame for one in batch.detections if one.point}
        origins = {name: self._origin(name, batch) for name in frames}
        boxes = [self._corners(one.box, batch, model) for one in batch.detections]
        sightings = [
            _sighting(one, origins.get(one.frame), box and turned_box(box, turns))
            for one, box in zip(batch.detections, boxes, strict=True)
        ]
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
        if any(one.target for one in found):
            self._unexplained.pop(batch.topic, None)
            self._placing.add(batch.topic)
        elif found:
            since = self._unexplained.get(batch.topic, (context.now,))[0]
            why = self._why_unplaced(batch, look, origins)
            self._unexplained[batch.topic] = since, context.now, why
        if keyframe:
            for one, sighting in zip(found, sightings, strict=False):
                box = sighting.box or (0.0, 0.0, 1.0, 1.0)
                self._visits.link(one.object_id, keyframe.episode, box)
        # An object with no position is on its keyframe already, if there is a camera.
        found = [one for one in found if one.target or not batch.camera]
        self._visits.add(batch.topic, time, look.pose, found)

    def _look(self, batch: _Batch, turns: int) -> tuple[Look, CameraModel | None]:
        """Return the sensor, turned upright. With no camera model, it is the robot's body."""
        poses, camera, time = self._context.poses, batch.camera, batch.time
        pose = poses.pose(time)
        look = Look(
            batch.topic, time, pose, Transform.of(pose) if pose else None, geo=poses.geo(time)
        )
        topic, frame = (camera.topic, camera.frame_id) if camera else ('', batch.frame)
        model = camera.model() if camera else self._models.find(topic, frame)
        pinhole = model and model.pinhole(topic)
        if not (pinhole and (sensor := self._models.sensor(model, topic, frame, time))):
            return look, None
        optical = turned_frame(Transform.of(sensor), turns)
        look = replace(look, sensor=optical, camera=turned_camera(pinhole, turns))
        if camera and camera.depth and batch.depth is not None:
            depth, own = camera.depth.ranges(batch.depth), camera.depth_pinhole()
            own = own or (model and model.pinhole_of_depth(topic, camera.depth.topic))
            depth = None if depth is None else turned_pixels(depth, turns)
            look = replace(look, depth=depth, depth_camera=own and turned_camera(own, turns))
        return look if pose else replace(look, frame=sensor), model

    def _origin(self, frame: str, batch: _Batch) -> Pose | None:
        """Return the pose of the frame that some points are in."""
        pose = self._context.poses.frame_pose(frame, batch.time) if frame else None
        if pose is None and 'optical' in frame:  # It may be on the gimbal.
            return self._models.sensor(None, '', frame, batch.time)
        return pose

    def _corners(self, box: Box | None, batch: _Batch, model: CameraModel | None) -> Corners | None:
        """Return a box as fractions of the camera's image, cut to it; None if it is outside."""
        if not (box and model and (seen := self._input_of(batch, model))):
            return None
        x, y, width, height = (value / seen.size[at % 2] for at, value in enumerate(box))
        if seen is not model and seen.raw and model.raw:
            across, down = model.raw.fx / seen.raw.fx, model.raw.fy / seen.raw.fy
            x, y = (
                (x - seen.raw.cx) * across + model.raw.cx,
                (y - seen.raw.cy) * down + model.raw.cy,
            )
            width, height = width * across, height * down
        x0, x1 = max(x - abs(width) / 2, 0.0), min(x + abs(width) / 2, 1.0)
        y0, y1 = max(y - abs(height) / 2, 0.0), min(y + abs(height) / 2, 1.0)
        return (x0, y0, x1, y1) if x0 <= x1 and y0 <= y1 else None

    def _input_of(self, batch: _Batch, model: CameraModel) -> CameraModel | None:
        """Return the model of the image that a detector saw. An OAK's network sees a small crop."""
        if not batch.topic.endswith('/nn/detections'):
            return model
        own = batch.topic.removesuffix('detections') + 'passthrough/camera_info'
        seen = self._models.by_topic.get(own)
        return seen if seen and seen.raw else None

    def _why_unplaced(self, batch: _Batch, look: Look, origins: dict[str, Pose | None]) -> str:
        """Return why no detection of a message has a position; '' if its camera will say so."""
        camera, lost = batch.camera, f'{batch.topic}: its detections are not placed, since'
        if look.pose is None and not any(origins.values()) and look.frame is None:
            return f"{lost} the robot's pose is not known. Publish tf or odometry"
        if (frame := next((name for name, pose in origins.items() if not pose), None)) == '':
            return f'{lost} they have no frame_id'
        if frame:
            return (
                f'{lost} tf does not join {frame} to the robot. Publish that transform. '
                'Of a split recording, only the first file has /tf_static'
            )
        if not any(one.box for one in batch.detections):
            return f'{lost} they have no position. The detector may have found no depth'
        if camera is None:
            return f'{lost} no camera is known for them. Record its images, depth and CameraInfo'
        if (model := camera.model()) and not self._input_of(batch, model):
            return (
                f"{lost} the size of the network's input is not known. Set nn.i_enable_passthrough "
                'in the driver, or use its spatial detections'
            )
        if look.camera is None:
            return ''
        if camera.depth is None:
            return camera.no_depth_warning()
        return f'{lost} {camera.depth.topic} has no readings for them'

    def _explain(self, *, final: bool) -> None:
        """Say why a detector's things have not been placed for a while, or never were."""
        for topic, (since, until, why) in self._unexplained.items():
            is_lasting = until - since >= _EXPLAIN_AFTER
            if why and (is_lasting or (final and topic not in self._placing)):
                self._context.warn(why)


class _DetectionArrayReader(TopicReader):
    def __init__(self, info: TopicInfo, context: PerceptionContext, shared: Detections) -> None:
        super().__init__(info.topic, context)
        self._parser = DetectionParser(info.type_name)
        self._first = math.inf
        self._shared = shared
        self._seen: dict[tuple[CameraRecorder | None, str, int], float] = {}
        self._looked: dict[CameraRecorder | None, float] = {}
        self._frame = ''
        self._keyframes = TokenBucket(capacity=10, period=2.0)

    def read(self, message: Any) -> str | None:
        context, shared, header = self.context, self._shared, self._parser.header(message)
        self._first = min(self._first, context.now)
        if better := shared.better_stage(self.topic, self._first):
            return f'same detector as {better}'
        time = context.clocks.time(self.topic, seconds(header.stamp), context.now)
        source = max(
            shared.class_names, key=lambda info: common_depth(info, self.topic), default=''
        )
        names = shared.class_names.get(source, {})
        min_score = context.config.detection_min_score
        # One that scores nearly enough is no sighting, but neither is it evidence of absence.
        detections = self._parser.parse(message, names, min_score / 2)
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
            return 'low scores' if self._parser.items(message) else 'nothing detected'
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


def _sighting(one: Detection, origin: Pose | None, box: Corners | None) -> Sighting:
    """Convert a detection. `origin` is the pose of its frame."""
    sighting = Sighting(one.label, one.score, box)
    if one.point and origin:
        sighting.position = np.array(Transform.of(origin).apply(one.point))
        turn = Transform(IDENTITY.position, origin.orientation)
        widest = max((math.hypot(*turn.apply(edge)[:2]) for edge in one.edges), default=0.0)
        sighting.radius = widest / 2 or None
    return sighting


def _target(sighting: Sighting, frame: Pose | None) -> Pose | None:
    if sighting.position is None or frame is None:
        return None
    return pose_at(sighting.position - sighting.inward, frame)
