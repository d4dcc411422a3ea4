"""One camera's keyframes, with the depth and the labels that belong to each."""

from collections import deque
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from memory_node.perception import keyframes
from memory_node.perception.counts import UnusableError
from memory_node.perception.depth import DepthFrames
from memory_node.perception.frame_files import as_jpeg, codec_of
from memory_node.perception.outbox import Sighting
from memory_node.perception.recent import SAME_MOMENT, Recent
from memory_node.perception.scene import Scene

Labels = tuple[str, ...]
_LOOK_PERIOD = 0.09
_DEPTH_LOOK_PERIOD = 0.24
_FRAMES_FOR_DETECTORS = 30
_LABELS_KEPT = 60
_KEYFRAMES_OPEN = 16
_SAME_LABELS = 0.2  # Seconds
_SAME_THINGS = 1.0
_DEPTH_WAIT = 2.0


@dataclass
class _Keyframe:
    sighting: Sighting
    has_depth: bool
    labelled_by: set[str]


class Camera:
    """Looks at a small version of about ten frames a second, and stores the keyframes.

    Its frames are photos, or depth if it has nothing else.
    """

    def __init__(self, topic: str, scene: Scene) -> None:
        self.topic = topic
        self.frame_id = ''
        self.depth: DepthFrames | None = None
        self.frames: Recent[Any] = Recent(1)
        self._scene = scene
        self._keyframes = keyframes.Keyframes(scene.config)
        self._looked = float('inf')
        self._open: deque[_Keyframe] = deque(maxlen=_KEYFRAMES_OPEN)
        self._labels: dict[str, Recent[Labels]] = {}
        self._wanted: deque[tuple[float, Labels]] = deque(maxlen=_KEYFRAMES_OPEN)

    def expect_detections(self) -> None:
        """Hold on to frames for as long as a detector may take over one."""
        self.frames.most = _FRAMES_FOR_DETECTORS

    def see(self, time: float, message: Any, depth: DepthFrames | None = None) -> str | None:
        """Take in a photo, or a frame of `depth`. Returns why it is not a keyframe."""
        scene = self._scene
        self.frame_id = message.header.frame_id.lstrip('/')
        self.frames.add(time, message, len(message.data))
        if self._wanted and self._keep_wanted(ended=False):
            return None
        period = min(_DEPTH_LOOK_PERIOD if depth else _LOOK_PERIOD, scene.config.keyframe_interval)
        if abs(time - self._looked) < period:
            return 'between sampled frames'
        small = self._small(message)
        self._looked = time
        for tell in () if depth else scene.on_frame:
            tell(self.topic, time, message)
        pose = scene.whereabouts.pose(time)
        if reason := self._keyframes.passes_over(small, time, pose, scene.backlog()):
            return reason
        self._keep(time, message)
        return None

    def label(self, detector: str, time: float, labels: Labels, *, news: bool) -> None:
        """Take in what a detector saw in the frame of `time`. `news` makes that a keyframe."""
        if detector not in self._labels:
            self._labels[detector] = Recent(_LABELS_KEPT)
        self._labels[detector].add(time, labels)
        if news:
            self._wanted.append((time, labels))
            self._keep_wanted(ended=False)
        self.complete()

    def settle(self) -> None:
        """Make do with the nearest frames, depth and labels that have come."""
        self._keep_wanted(ended=True)
        self.complete(ended=True)

    def complete(self, *, ended: bool = False) -> None:
        """Give the latest keyframes their depth and labels, once nothing nearer can come."""
        for keyframe in self._open:
            sighting = keyframe.sighting
            if self.depth and not keyframe.has_depth:
                overdue = self._scene.now - sighting.arrival > _DEPTH_WAIT
                if ended or overdue or self.depth.frames.has_reached(sighting.stamp):
                    keyframe.has_depth = self._attach(self.depth, sighting) or overdue
            for detector, labels in self._labels.items():
                if detector not in keyframe.labelled_by:
                    reached = labels.has_reached(sighting.stamp)
                    if (reached or ended) and (
                        near := labels.nearest(sighting.stamp, _SAME_LABELS)
                    ):
                        self._add_labels(sighting, near[1])
                        reached = True
                    if reached:
                        keyframe.labelled_by.add(detector)

    def _small(self, message: Any) -> Any:
        codec = codec_of(message)
        if self.depth and codec.is_depth(message):
            return self.depth.shaded(message)
        return codec.picture(message, keyframes.LEAST_SIDE)

    def _keep(self, time: float, message: Any, labels: Labels = ()) -> None:
        side = self._scene.config.keyframe_max_side
        fields: dict[str, Any]
        if self.depth and codec_of(message).is_depth(message):
            fields = {'attachments': self.depth.attachments(message, side)}
        else:
            fields = {'image': as_jpeg(message, side)}
        sighting = self._scene.emit(self.topic, time, kind='observation', labels=labels, **fields)
        self._open.append(_Keyframe(sighting, 'attachments' in fields, set()))
        self.complete()

    def _keep_wanted(self, *, ended: bool) -> bool:
        scene, kept = self._scene, False
        while self._wanted and (ended or self.frames.has_reached(self._wanted[0][0])):
            wanted, labels = self._wanted.popleft()
            time, message = self.frames.nearest(wanted, _SAME_THINGS) or (wanted, None)
            same = [k.sighting for k in self._open if abs(k.sighting.stamp - time) < SAME_MOMENT]
            if same:
                self._add_labels(same[0], labels)
            elif message is not None and scene.backlog() < 2 * scene.config.max_backlog:
                with suppress(UnusableError):  # A bad frame is not the detector's fault.
                    self._keyframes.keep(self._small(message), time, scene.whereabouts.pose(time))
                    self._keep(time, message, labels)
                    kept = True
        return kept

    def _attach(self, depth: DepthFrames, sighting: Sighting) -> bool:
        message = depth.frame_at(sighting.stamp)
        if message is None or not (sighting.waiting or sighting.id):
            return False
        if attachments := depth.attachments(message, self._scene.config.keyframe_max_side):
            if sighting.waiting:
                sighting.fields.setdefault('attachments', {}).update(attachments)
            else:
                self._scene.outbox.amend(sighting, attachments=attachments)
        return True

    def _add_labels(self, sighting: Sighting, labels: Labels) -> None:
        if sighting.waiting:
            sighting.fields['labels'] = tuple(dict.fromkeys((*sighting.fields['labels'], *labels)))
        elif labels:
            self._scene.outbox.amend(sighting, labels=labels)
