"""Detection topics: labels for keyframes, and things with their positions."""

from collections import Counter, deque
from dataclasses import dataclass
from typing import Any

from memory_node.geometry import Pose
from memory_node.perception.camera import Camera
from memory_node.perception.camera_names import kinship, namespace
from memory_node.perception.clocks import seconds
from memory_node.perception.detection_messages import Detection, detections_in, header_of
from memory_node.perception.lenses import Lens, lens_of, point_in
from memory_node.perception.ration import Ration
from memory_node.perception.recent import SAME_MOMENT
from memory_node.perception.scene import Offer, Reader, Scene
from memory_node.perception.things import Things

_FLAT = 'vision_msgs/msg/Detection2DArray'
_SOLID = 'vision_msgs/msg/Detection3DArray'
_PLACING_PERIOD = 0.19
_LONGEST_WAIT = 0.3  # For depth and the pose
_NEWS_AGAIN_AFTER = 300.0
_MOST_LABELS = 1000
_UPDATE_PERIOD = 1.0


@dataclass(eq=False)
class _Batch:
    topic: str
    time: float
    arrival: float
    detections: list[Detection]
    camera: Camera | None
    depth: Any = None


class Detections:
    """What all detectors share: the cameras and their lenses, class names, and the things."""

    def __init__(self, scene: Scene, cameras: dict[str, Camera]) -> None:
        self.cameras = cameras
        self.lenses: dict[str, Lens] = {}
        self.class_names: dict[str, dict[str, str]] = {}
        self.detectors: dict[str, str] = {}
        self._scene = scene
        self._things = Things(scene)
        self._unplaced: deque[_Batch] = deque(maxlen=64)
        self._next_update = 0.0

    def readers(self, offer: Offer) -> list[Reader] | str:
        """Take detections, their class names, and CameraInfo if there are boxes to place."""
        if offer.type_name in (_FLAT, _SOLID):
            self.detectors[offer.topic] = offer.type_name
            return [_DetectionReader(offer.topic, self._scene, self)]
        if offer.type_name == 'vision_msgs/msg/LabelInfo':
            return [_ClassNameReader(offer.topic, self._scene, self)]
        if offer.type_name != 'sensor_msgs/msg/CameraInfo':
            return []
        if offer.named or _FLAT in (*offer.others.values(), *self.detectors.values()):
            return [_LensReader(offer.topic, self._scene, self)]
        return 'no detections to place'

    def camera_for(self, topic: str, frame: str, time: float) -> Camera | None:
        """Return the camera that a detector looks through: by frame, by stamp, then by name."""
        clues = {
            camera: (
                bool(frame) and camera.frame_id == frame,
                bool(camera.frames.nearest(time, SAME_MOMENT)),
                kinship(camera.topic, topic),
            )
            for camera in self.cameras.values()
        }
        best = max(clues, key=clues.__getitem__, default=None)
        if best is None or clues[best][0]:
            return best
        if self.detectors[topic] == _SOLID:  # It may be a lidar's.
            return best if clues[best][1] else None
        return best if list(clues.values()).count(clues[best]) == 1 else None

    def add(self, batch: _Batch) -> None:
        """Place the things of one frame, as soon as their depth and the pose have come."""
        self._unplaced.append(batch)
        self.catch_up()

    def catch_up(self, *, ended: bool = False) -> None:
        """Place what has waited, and store the counts of things seen again."""
        scene = self._scene
        for batch in list(self._unplaced):
            ready = scene.whereabouts.is_settled(batch.time)
            if batch.camera and (depth := batch.camera.depth):
                batch.depth = depth.frame_at(batch.time) or batch.depth
                ready = ready and depth.frames.has_reached(batch.time)
            if ready or ended or scene.now - batch.arrival >= _LONGEST_WAIT:
                self._unplaced.remove(batch)
                found = zip(batch.detections, self._targets(batch), strict=True)
                # A thing with no position is on its keyframe already, if there is a camera.
                placed = [(one, target) for one, target in found if target or not batch.camera]
                self._things.see(batch.topic, batch.time, placed)
        if ended or scene.now >= self._next_update:
            self._next_update = scene.now + _UPDATE_PERIOD
            self._things.update(ended=ended)

    def _targets(self, batch: _Batch) -> list[Pose | None]:
        camera, lens, ranges = batch.camera, None, None
        if camera and camera.depth and batch.depth is not None:
            lens = self._lens(camera.topic, camera.frame_id)
            if lens and not all(one.point for one in batch.detections):
                ranges = camera.depth.ranges(batch.depth)
                depth_lens = self._lens(camera.depth.topic, batch.depth.header.frame_id) or lens
        targets = []
        for one in batch.detections:
            frame, point = one.frame, one.point
            if not point and one.box and lens and ranges is not None:
                frame, point = lens.frame or frame, point_in(one.box, lens, ranges, depth_lens)
            locate = self._scene.whereabouts.locate
            targets.append(locate(frame, point, batch.time) if point and frame else None)
        return targets

    def _lens(self, topic: str, frame: str) -> Lens | None:
        clues = {
            info: (lens.frame == frame.lstrip('/'), namespace(info) == namespace(topic))
            for info, lens in self.lenses.items()
        }
        best = max(clues, key=clues.__getitem__, default=None)
        return self.lenses[best] if best and any(clues[best]) else None


class _SharingReader(Reader):
    def __init__(self, topic: str, scene: Scene, shared: Detections) -> None:
        super().__init__(topic, scene)
        self._shared = shared


class _LensReader(_SharingReader):
    def read(self, message: Any) -> str | None:
        self._shared.lenses[self.topic] = lens_of(message)
        return None


class _ClassNameReader(_SharingReader):
    def read(self, message: Any) -> str | None:
        names = {str(one.class_id): one.class_name for one in message.class_map if one.class_name}
        self._shared.class_names[self.topic] = names
        return None


class _DetectionReader(_SharingReader):
    def __init__(self, topic: str, scene: Scene, shared: Detections) -> None:
        super().__init__(topic, scene, shared)
        self._seen: dict[tuple[Camera | None, str, int], float] = {}
        self._placed: dict[Camera | None, float] = {}
        self._keyframes = Ration(burst=10, period=2.0)

    def read(self, message: Any) -> str | None:
        scene, shared, header = self.scene, self._shared, header_of(message)
        time = scene.clocks.time(self.topic, seconds(header.stamp), scene.now)
        source = max(shared.class_names, key=lambda info: kinship(info, self.topic), default='')
        names = shared.class_names.get(source, {})
        detections = detections_in(message, names, scene.config.detection_min_score)
        counts = Counter(one.label for one in detections)
        camera = shared.camera_for(self.topic, header.frame_id.lstrip('/'), time)
        news = self._has_news(camera, counts) and self._keyframes.take(scene.now)
        if camera:
            camera.label(self.topic, time, tuple(counts), news=news)
        if not detections:
            return 'low scores' if message.detections else 'nothing detected'
        if news or abs(time - self._placed.get(camera, float('inf'))) >= _PLACING_PERIOD:
            self._placed[camera] = time
            shared.add(_Batch(self.topic, time, scene.now, detections, camera))
        return None

    def _has_news(self, camera: Camera | None, counts: Counter[str]) -> bool:
        """Tell whether there is more of something than of late. A flicker is no news."""
        now, news = self.scene.now, False
        for label, count in counts.items():
            for key in ((camera, label, nth) for nth in range(count)):
                news |= now - self._seen.pop(key, float('-inf')) > _NEWS_AGAIN_AFTER
                self._seen[key] = now
        while len(self._seen) > _MOST_LABELS:
            del self._seen[next(iter(self._seen))]
        return news
