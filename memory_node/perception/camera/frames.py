"""One camera's frames into keyframe episodes, with the depth and the labels of each."""

from collections import deque
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from memory_node.perception.camera.decoding import as_jpeg, decode_image, is_depth
from memory_node.perception.camera.depth import DepthFrames
from memory_node.perception.camera.keyframes import THUMBNAIL_SIDE, KeyframeSelector
from memory_node.perception.clocks import STAMP_TOLERANCE, RecentBuffer
from memory_node.perception.pending import PendingEpisode
from memory_node.perception.sense import PerceptionContext, TopicReader
from memory_node.perception.topics import TopicInfo, UnusableError

Labels = tuple[str, ...]
_SAMPLE_PERIOD = 0.09
_DEPTH_SAMPLE_PERIOD = 0.24
_FRAMES_FOR_DETECTORS = 30
_LABELS_KEPT = 60
_MAX_RECENT_KEYFRAMES = 16
_LABEL_TOLERANCE = 0.2  # Seconds
_DETECTION_TOLERANCE = 1.0
_DEPTH_WAIT = 2.0


class ImageReader(TopicReader):
    """Reads images or depth. A message's encoding says which, whatever its topic is called.

    `standalone` is false for depth that belongs to other cameras, which are its `depth_users`.
    """

    def __init__(self, info: TopicInfo, context: PerceptionContext) -> None:
        super().__init__(info.topic, context)
        self.named = info.named
        self.camera = CameraRecorder(info.topic, context)
        self.depth = DepthFrames(info.topic)
        self.depth_users: list[CameraRecorder] = []
        self.standalone = True
        self.replaced = False

    def read(self, message: Any) -> str | None:
        """Hand a frame to this topic's camera, or depth to the cameras that use it."""
        if self.replaced:
            return 'a better stream of this camera appeared'
        time = self.time_of(message)
        if not is_depth(message):
            wanted = self.standalone or self.named
            return self.camera.add_frame(time, message) if wanted else 'not depth'
        self.depth.add(time, message)
        if self.standalone:
            self.camera.depth = self.depth
            return self.camera.add_frame(time, message, self.depth)
        for camera in self.depth_users:
            camera.complete()
        return None


@dataclass
class _Keyframe:
    episode: PendingEpisode
    has_depth: bool
    labelled_by: set[str]


class CameraRecorder:
    """Samples about ten frames a second as thumbnails, and emits the keyframes.

    Its frames are images, or depth if the camera has nothing else.
    """

    def __init__(self, topic: str, context: PerceptionContext) -> None:
        self.topic = topic
        self.frame_id = ''
        self.depth: DepthFrames | None = None
        self.frames: RecentBuffer[Any] = RecentBuffer(1)
        self._context = context
        self._selector = KeyframeSelector(context.config)
        self._sampled_at = float('inf')
        self._recent: deque[_Keyframe] = deque(maxlen=_MAX_RECENT_KEYFRAMES)
        self._labels: dict[str, RecentBuffer[Labels]] = {}
        self._requested: deque[tuple[float, Labels]] = deque(maxlen=_MAX_RECENT_KEYFRAMES)

    def expect_detections(self) -> None:
        """Buffer frames for as long as a detector may take over one."""
        self.frames.max_count = _FRAMES_FOR_DETECTORS

    def add_frame(self, time: float, message: Any, depth: DepthFrames | None = None) -> str | None:
        """Emit an image, or a frame of `depth`, if it is a keyframe. Else return why it is not."""
        context = self._context
        self.frame_id = message.header.frame_id.lstrip('/')
        self.frames.add(time, message, len(message.data))
        if self._requested and self._emit_requested(final=False):
            return None
        if not self._is_sample_due(time, depth):
            return 'between sampled frames'
        thumbnail = self._thumbnail(message)
        self._sampled_at = time
        for callback in () if depth else context.on_frame:
            callback(self.topic, time, message)
        pose = context.poses.pose(time)
        if reason := self._selector.why_skip(thumbnail, time, pose, context.backlog()):
            return reason
        self._emit_keyframe(time, message)
        return None

    def add_labels(
        self, detector: str, time: float, labels: Labels, *, force_keyframe: bool
    ) -> None:
        """Record what a detector saw in the frame at `time`."""
        if detector not in self._labels:
            self._labels[detector] = RecentBuffer(_LABELS_KEPT)
        self._labels[detector].add(time, labels)
        if force_keyframe:
            self._requested.append((time, labels))
            self._emit_requested(final=False)
        self.complete()

    def flush(self) -> None:
        """Complete the keyframes with the nearest frames, depth and labels that have arrived."""
        self._emit_requested(final=True)
        self.complete(final=True)

    def complete(self, *, final: bool = False) -> None:
        """Give the latest keyframes their depth and labels, once no nearer ones can arrive."""
        for keyframe in self._recent:
            episode = keyframe.episode
            if self.depth and not keyframe.has_depth:
                overdue = self._context.now - episode.arrival > _DEPTH_WAIT
                if final or overdue or self.depth.frames.has_reached(episode.stamp):
                    keyframe.has_depth = self._attach_depth(self.depth, episode) or overdue
            for detector, labels in self._labels.items():
                if detector not in keyframe.labelled_by:
                    reached = labels.has_reached(episode.stamp)
                    near = (reached or final) and labels.nearest(episode.stamp, _LABEL_TOLERANCE)
                    if near:
                        self._attach_labels(episode, near[1])
                        reached = True
                    if reached:
                        keyframe.labelled_by.add(detector)

    def _is_sample_due(self, time: float, depth: DepthFrames | None) -> bool:
        period = _DEPTH_SAMPLE_PERIOD if depth else _SAMPLE_PERIOD
        return abs(time - self._sampled_at) >= min(period, self._context.config.keyframe_interval)

    def _thumbnail(self, message: Any) -> Any:
        if self.depth and is_depth(message):
            return self.depth.thumbnail(message)
        return decode_image(message, THUMBNAIL_SIDE)

    def _emit_keyframe(self, time: float, message: Any, labels: Labels = ()) -> None:
        side = self._context.config.keyframe_max_side
        fields: dict[str, Any]
        if self.depth and is_depth(message):
            fields = {'attachments': self.depth.attachments(message, side)}
        else:
            fields = {'image': as_jpeg(message, side)}
        episode = self._context.emit(self.topic, time, kind='observation', labels=labels, **fields)
        self._recent.append(_Keyframe(episode, 'attachments' in fields, set()))
        self.complete()

    def _emit_requested(self, *, final: bool) -> bool:
        """Emit the frames that detectors asked for, once they have arrived. Tell if any was."""
        context, kept = self._context, False
        while self._requested and (final or self.frames.has_reached(self._requested[0][0])):
            requested, labels = self._requested.popleft()
            nearest = self.frames.nearest(requested, _DETECTION_TOLERANCE)
            time, message = nearest or (requested, None)
            same = [k for k in self._recent if abs(k.episode.stamp - time) < STAMP_TOLERANCE]
            if same:
                self._attach_labels(same[0].episode, labels)
            elif message is not None and context.backlog() < 2 * context.config.max_backlog:
                with suppress(UnusableError):  # A bad frame is not the detector's fault.
                    pose = context.poses.pose(time)
                    self._selector.mark_kept(self._thumbnail(message), time, pose)
                    self._emit_keyframe(time, message, labels)
                    kept = True
        return kept

    def _attach_depth(self, depth: DepthFrames, episode: PendingEpisode) -> bool:
        message = depth.frame_at(episode.stamp)
        if message is None or not (episode.waiting or episode.id):
            return False
        if attachments := depth.attachments(message, self._context.config.keyframe_max_side):
            if episode.waiting:
                episode.fields.setdefault('attachments', {}).update(attachments)
            else:
                self._context.pending.amend(episode, attachments=attachments)
        return True

    def _attach_labels(self, episode: PendingEpisode, labels: Labels) -> None:
        if episode.waiting:
            episode.fields['labels'] = tuple(dict.fromkeys((*episode.fields['labels'], *labels)))
        elif labels:
            self._context.pending.amend(episode, labels=labels)
