"""One camera's frames into keyframe episodes, with the depth, calibration and labels of each."""

import math
from collections import deque
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from memory_node import images
from memory_node.objects.looks import Calibration, PinholeCamera
from memory_node.perception.camera.calibration import CameraModel, CameraModels
from memory_node.perception.camera.decoding import as_jpeg, decode_image, is_depth
from memory_node.perception.camera.depth import DepthFrames
from memory_node.perception.camera.keyframes import THUMBNAIL_SIDE, KeyframeSelector
from memory_node.perception.clocks import STAMP_TOLERANCE, RecentBuffer
from memory_node.perception.pending import PendingEpisode
from memory_node.perception.sense import PerceptionContext, TopicReader
from memory_node.perception.topics import TopicInfo, UnusableError, camera_namespace
from memory_node.transform import angle_between

Labels = tuple[str, ...]
_SAMPLE_PERIOD = 0.09
_DEPTH_SAMPLE_PERIOD = 0.24
_FRAMES_FOR_DETECTORS = 30
_LABELS_KEPT = 60
_MAX_RECENT_KEYFRAMES = 16
_LABEL_TOLERANCE = 0.2  # Seconds
_DETECTION_TOLERANCE = 1.0
_DEPTH_WAIT = 2.0
_CALIBRATION_WAIT = 10.0  # Discovery can take seconds to deliver CameraInfo and /tf_static.
_MOUNT_WAIT = 1.0  # A gimbal's transform may come after the frame.
_SAME_MOUNT = 0.005  # Metres, and radians


class ImageReader(TopicReader):
    """Reads images or depth. A message's encoding says which, whatever its topic is called.

    `standalone` is false for depth that belongs to other cameras, which are its `depth_users`.
    """

    def __init__(self, info: TopicInfo, context: PerceptionContext, models: CameraModels) -> None:
        super().__init__(info.topic, context)
        self.named = info.named
        self.camera = CameraRecorder(info.topic, context, models)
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
    is_calibrated: bool
    calibration: Calibration | None = None


class CameraRecorder:
    """Samples about ten frames a second as thumbnails, and emits the keyframes.

    Its frames are images, or depth if the camera has nothing else.
    """

    def __init__(self, topic: str, context: PerceptionContext, models: CameraModels) -> None:
        self.topic = topic
        self.frame_id = ''
        self.depth: DepthFrames | None = None
        self.frames: RecentBuffer[Any] = RecentBuffer(1)
        self._context = context
        self._models = models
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
        if self.frame_id != (frame := message.header.frame_id.lstrip('/')):
            self._models.image_frames.discard(self.frame_id)
            self._models.image_frames.add(frame)
            self.frame_id = frame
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

    def keyframe_at(self, time: float) -> PendingEpisode | None:
        """Return the recent keyframe that shows what a detector saw at a time."""
        near = (k.episode for k in self._recent if abs(k.episode.stamp - time) <= _LABEL_TOLERANCE)
        return min(near, key=lambda episode: abs(episode.stamp - time), default=None)

    def depth_pinhole(self) -> PinholeCamera | None:
        """Return the intrinsics of its depth, if a CameraInfo gives them."""
        depth = self.depth
        model = depth and self._models.find(depth.topic, depth.frame_id)
        return model.pinhole(depth.topic) if depth and model else None

    def flush(self) -> None:
        """Complete the keyframes with whatever has arrived."""
        self._emit_requested(final=True)
        self.complete(final=True)
        self.calibrate(final=True)

    def calibrate(self, *, final: bool = False) -> None:
        """Give the latest keyframes their calibration, or a better one, or say why not."""
        for keyframe in self._recent:
            if keyframe.is_calibrated:
                continue
            episode, model = keyframe.episode, self._models.find(self.topic, self.frame_id)
            camera, depth_camera = model and model.pinhole(self.topic), self.depth_pinhole()
            if (
                model
                and camera
                and (mount := self._models.mount(model, self.frame_id, episode.stamp))
            ):
                calibration = Calibration(camera, depth_camera or camera, mount)
                if _improves(calibration, keyframe.calibration):
                    keyframe.calibration = calibration
                    self._attach(
                        episode, {images.CAMERA: (calibration.to_bytes(), images.INTERNAL)}
                    )
            is_whole = keyframe.calibration and (depth_camera or not self.depth)
            wait = _MOUNT_WAIT if is_whole else _CALIBRATION_WAIT
            keyframe.is_calibrated = self._context.now - episode.arrival > wait
            # A fast camera's keyframe leaves the buffer before its wait is over.
            is_last_try = final or keyframe.is_calibrated or self._is_leaving(keyframe)
            if is_last_try and not keyframe.calibration:
                self._context.warn(f'{self.topic}: {self._why_uncalibrated(model)}')

    def complete(self, *, final: bool = False) -> None:
        """Give the latest keyframes their depth and labels, once no nearer ones can arrive."""
        for keyframe in self._recent:
            episode = keyframe.episode
            if self.depth and not keyframe.has_depth:
                overdue = self._context.now - episode.arrival > _DEPTH_WAIT
                if final or overdue or self.depth.frames.has_reached(episode.stamp):
                    found = self._attach_depth(self.depth, episode)
                    keyframe.has_depth = found or overdue
                    if not found and (final or overdue):
                        self._context.warn(
                            f'{self.topic}: a keyframe has no depth, so things in it may not be '
                            f'placed. Check that {self.depth.topic} keeps up with the images, with '
                            'stamps of the same clock'
                        )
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
        only_depth = 'attachments' in fields
        self._recent.append(_Keyframe(episode, only_depth, set(), is_calibrated=only_depth))
        self.complete()
        self.calibrate()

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
        if message is not None and (episode.waiting or episode.id):
            self._attach(
                episode, depth.attachments(message, self._context.config.keyframe_max_side)
            )
        return message is not None

    def _attach(self, episode: PendingEpisode, attachments: dict[str, tuple[bytes, str]]) -> None:
        if episode.waiting:
            episode.fields.setdefault('attachments', {}).update(attachments)
        elif attachments:
            self._context.pending.amend(episode, attachments=attachments)

    def _attach_labels(self, episode: PendingEpisode, labels: Labels) -> None:
        if episode.waiting:
            episode.fields['labels'] = tuple(dict.fromkeys((*episode.fields['labels'], *labels)))
        elif labels:
            self._context.pending.amend(episode, labels=labels)

    def _is_leaving(self, keyframe: _Keyframe) -> bool:
        return len(self._recent) == _MAX_RECENT_KEYFRAMES and keyframe is self._recent[0]

    def _why_uncalibrated(self, model: CameraModel | None) -> str:
        lost = 'so its keyframes are kept but things in them are not placed'
        if model is None:
            usual = f'{camera_namespace(self.topic)}/camera_info'
            return f'no CameraInfo, {lost}. Publish {usual}, and keep it in `topics`'
        if not model.raw:
            return f'the CameraInfo on {model.topic} is broken, {lost}. Calibrate the camera'
        if frame := model.frame or self.frame_id:
            return f'tf does not join {frame} to the robot, {lost}. Publish that transform'
        return f'no frame_id, {lost}. Set it to the optical frame of the camera in tf'


def _improves(new: Calibration, old: Calibration | None) -> bool:
    """Tell whether a calibration is worth a write. A later zoom says nothing of this frame."""
    if old is None or new.camera != old.camera:
        return old is None
    moved = math.dist(new.mount.position, old.mount.position)
    turned = angle_between(new.mount.rotation, old.mount.rotation)
    return new.depth_camera != old.depth_camera or max(moved, turned) > _SAME_MOUNT
