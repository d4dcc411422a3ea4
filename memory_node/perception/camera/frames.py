"""One camera's frames into keyframe episodes, with the depth, calibration and labels of each."""

import math
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from memory_node import images
from memory_node.errors import InvalidInputError
from memory_node.objects.lens import PinholeCamera
from memory_node.objects.looks import Calibration, Look, Sighting
from memory_node.perception.camera.calibration import CameraModel, CameraModels
from memory_node.perception.camera.decoding import Content, Frame, as_jpeg
from memory_node.perception.camera.depth import DepthFrames
from memory_node.perception.camera.keyframes import THUMBNAIL_SIDE, KeyframeSelector
from memory_node.perception.camera.streams import info_namespace
from memory_node.perception.camera.upright import turned_calibration, turned_file
from memory_node.perception.clocks import STAMP_TOLERANCE, RecentBuffer
from memory_node.perception.pending import PendingEpisode
from memory_node.perception.sense import PerceptionContext
from memory_node.perception.topics import UnusableError
from memory_node.transform import Transform, angle_between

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
_MIDDLE = (0.4, 0.4, 0.6, 0.6)
_MEDIA_TYPES = {images.IMAGE: images.JPEG, images.DEPTH: images.PNG, images.CAMERA: images.INTERNAL}


@dataclass
class Keyframe:
    """A recent keyframe, and what it still lacks.

    Attributes:
        turns: The quarter turns that its image and depth are stored with.
        files: Those two, kept until tf has had time to say which way is up.
        calibration: Of the image as it came.
    """

    episode: PendingEpisode
    turns: int
    files: dict[str, bytes]
    has_depth: bool
    labelled_by: set[str] = field(default_factory=set)
    is_calibrated: bool = False
    is_oriented: bool = False
    calibration: Calibration | None = None
    next_try: float = 0.0


class CameraRecorder:
    """Samples about ten frames a second as thumbnails, and emits the keyframes.

    Its frames are images, or depth if the camera has nothing else.

    Attributes:
        turns: The quarter turns that made its last keyframe upright.
    """

    def __init__(self, topic: str, context: PerceptionContext, models: CameraModels) -> None:
        self.topic = topic
        self.frame_id = ''
        self.depth: DepthFrames | None = None
        self.frames: RecentBuffer[Frame] = RecentBuffer(1)
        self.turns = 0
        self._size: tuple[int, int] | None = None
        self._context = context
        self._models = models
        self._selector = KeyframeSelector(context.config)
        self._sampled_at = float('inf')
        self._recent: deque[Keyframe] = deque(maxlen=_MAX_RECENT_KEYFRAMES)
        self._labels: dict[str, RecentBuffer[Labels]] = {}
        self._requested: deque[tuple[float, Labels]] = deque(maxlen=_MAX_RECENT_KEYFRAMES)

    @property
    def has_detector(self) -> bool:
        """Whether a detector may ask for any of its frames."""
        return bool(self._labels)

    def expect_detections(self) -> None:
        """Buffer frames for as long as a detector may take over one."""
        self.frames.max_count = _FRAMES_FOR_DETECTORS

    def add_frame(self, time: float, frame: Frame) -> str | None:
        """Emit a frame if it is a keyframe. Else return why it is not."""
        context, is_depth = self._context, frame.content is Content.DEPTH
        if self.frame_id != frame.frame_id:
            self._models.image_frames.discard(self.frame_id)
            self._models.image_frames.add(frame.frame_id)
            self.frame_id = frame.frame_id
        self.frames.add(time, frame, len(frame.data))
        if self._requested and self._emit_requested(final=False):
            return None
        if not self._is_sample_due(time, is_depth=is_depth):
            return 'between sampled frames'
        thumbnail = self._thumbnail(frame)
        self._sampled_at = time
        if not self._recent:
            self._turns_at(time)
        for callback in () if is_depth else context.on_frame:
            callback(self.topic, time, frame._replace(turns=self.turns))
        pose = context.poses.pose(time)
        if reason := self._selector.why_skip(thumbnail, time, pose, context.backlog):
            return reason
        self._emit_keyframe(time, frame)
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

    def keyframe_at(self, time: float) -> Keyframe | None:
        """Return the recent keyframe that shows what a detector saw at a time."""
        near = (k for k in self._recent if abs(k.episode.stamp - time) <= _LABEL_TOLERANCE)
        return min(near, key=lambda keyframe: abs(keyframe.episode.stamp - time), default=None)

    def model(self) -> CameraModel | None:
        """Return what a CameraInfo says of it, if one fits its images."""
        model = self._models.find(self.topic, self.frame_id)
        return model and model.fitted(self._size)

    def depth_pinhole(self) -> PinholeCamera | None:
        """Return the intrinsics of its depth, if a CameraInfo gives them."""
        depth = self.depth
        model = depth and self._models.find(depth.topic, depth.frame_id)
        model = model and depth and (model.fitted(depth.size) or model)
        return model.pinhole(depth.topic) if depth and model else None

    def no_depth_warning(self) -> str:
        """Return what to tell the user of placing things without depth."""
        return (
            f'{self.topic}: this camera has no depth, so a thing is placed only roughly, once the '
            'robot has seen it from three places some way apart. Until then it has no position. '
            'Publish a depth image beside it, or detections in 3-D'
        )

    def flush(self) -> None:
        """Complete the keyframes with whatever has arrived."""
        self._emit_requested(final=True)
        self.complete(final=True)
        self.calibrate(final=True)

    def calibrate(self, *, final: bool = False) -> None:
        """Give the latest keyframes their calibration, or a better one, or say why not."""
        for keyframe in self._recent:
            episode, now = keyframe.episode, self._context.now
            is_due = final or now >= keyframe.next_try or self._is_leaving(keyframe)
            if keyframe.is_calibrated or not is_due:
                continue
            # What is late by seconds is looked for once a second.
            keyframe.next_try = now + _MOUNT_WAIT * (now - episode.arrival > _MOUNT_WAIT)
            self._orient(keyframe)
            has_image = images.IMAGE in keyframe.files
            is_whole = self._attach_calibration(keyframe) if has_image else keyframe.is_oriented
            wait = _MOUNT_WAIT if is_whole else _CALIBRATION_WAIT
            keyframe.is_calibrated = now - episode.arrival > wait
            # A fast camera's keyframe leaves the buffer before its wait is over.
            if has_image and (final or keyframe.is_calibrated or self._is_leaving(keyframe)):
                self._explain(keyframe)
            if keyframe.is_calibrated:
                keyframe.files = {}

    def complete(self, *, final: bool = False) -> None:
        """Give the latest keyframes their depth and labels, once no nearer ones can arrive."""
        for keyframe in self._recent:
            episode = keyframe.episode
            if self.depth and not keyframe.has_depth:
                overdue = self._context.now - episode.arrival > _DEPTH_WAIT
                if final or overdue or self.depth.frames.has_reached(episode.stamp):
                    found = self._attach_depth(self.depth, keyframe)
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

    def _is_sample_due(self, time: float, *, is_depth: bool) -> bool:
        period = _DEPTH_SAMPLE_PERIOD if is_depth else _SAMPLE_PERIOD
        return abs(time - self._sampled_at) >= min(period, self._context.config.keyframe_interval)

    def _thumbnail(self, frame: Frame) -> Any:
        if self.depth and frame.content is Content.DEPTH:
            return self.depth.thumbnail(frame.message)
        return frame.image(THUMBNAIL_SIDE)

    def _emit_keyframe(self, time: float, frame: Frame, labels: Labels = ()) -> None:
        side, turns = self._context.config.keyframe_max_side, self._turns_at(time)
        fields: dict[str, Any]
        if self.depth and frame.content is Content.DEPTH:
            png = self.depth.png(frame.message, side, self.turns)
            files = {images.DEPTH: png} if png else {}
            fields = {'attachments': dict.fromkeys(files, (png, images.PNG))}
        else:
            files = {images.IMAGE: as_jpeg(frame._replace(turns=self.turns), side)}
            fields, self._size = {'image': files[images.IMAGE]}, frame.size()
        episode = self._context.emit(self.topic, time, kind='observation', labels=labels, **fields)
        only_depth = 'attachments' in fields
        self._recent.append(
            Keyframe(episode, self.turns, files, only_depth, is_oriented=turns is not None)
        )
        self.complete()
        self.calibrate()

    def _turns_at(self, time: float) -> int | None:
        turns = self._models.turns(self.topic, self.frame_id, time)
        self.turns = self.turns if turns is None else turns
        return turns

    def _orient(self, keyframe: Keyframe) -> None:
        """Turn a keyframe that came before the transform to its camera."""
        episode = keyframe.episode
        if keyframe.is_oriented or (turns := self._turns_at(episode.stamp)) is None:
            return
        more, keyframe.turns, keyframe.is_oriented = turns - keyframe.turns, turns, True
        for name, data in keyframe.files.items() if more else ():
            with suppress(InvalidInputError):  # A driver's own JPEG may be damaged.
                self._attach(episode, name, turned_file(data, more))

    def _attach_calibration(self, keyframe: Keyframe) -> bool:
        """Attach what is known of the camera, and tell whether that is all."""
        episode, model = keyframe.episode, self.model()
        camera, depth_camera = model and model.pinhole(self.topic), self.depth_pinhole()
        if camera and (
            mount := self._models.mount(model, self.topic, self.frame_id, episode.stamp)
        ):
            assumed = model and self.depth and model.pinhole_of_depth(self.topic, self.depth.topic)
            calibration = Calibration(camera, depth_camera or assumed or camera, mount)
            if _improves(calibration, keyframe.calibration):
                keyframe.calibration = calibration
                upright = turned_calibration(calibration, keyframe.turns)
                self._attach(episode, images.CAMERA, upright.to_bytes())
        return bool(keyframe.calibration and (depth_camera or not self.depth))

    def _emit_requested(self, *, final: bool) -> bool:
        """Emit the frames that detectors asked for, once they have arrived. Tell if any was."""
        context, kept = self._context, False
        while self._requested and (final or self.frames.has_reached(self._requested[0][0])):
            requested, labels = self._requested.popleft()
            nearest = self.frames.nearest(requested, _DETECTION_TOLERANCE)
            time, frame = nearest or (requested, None)
            same = [k for k in self._recent if abs(k.episode.stamp - time) < STAMP_TOLERANCE]
            if same:
                self._attach_labels(same[0].episode, labels)
            elif frame is not None and context.backlog() < 2 * context.config.max_backlog:
                with suppress(UnusableError):  # A bad frame is not the detector's fault.
                    pose = context.poses.pose(time)
                    self._selector.mark_kept(self._thumbnail(frame), time, pose)
                    self._emit_keyframe(time, frame, labels)
                    kept = True
        return kept

    def _attach_depth(self, depth: DepthFrames, keyframe: Keyframe) -> bool:
        episode, side = keyframe.episode, self._context.config.keyframe_max_side
        message = depth.frame_at(episode.stamp)
        is_kept = message is not None and (episode.waiting or episode.id)
        if is_kept and (png := depth.png(message, side, keyframe.turns)):
            self._attach(episode, images.DEPTH, png)
            if not (keyframe.is_oriented or keyframe.is_calibrated):
                keyframe.files[images.DEPTH] = png
        return message is not None

    def _attach(self, episode: PendingEpisode, name: str, data: bytes) -> None:
        attachments = {name: (data, _MEDIA_TYPES[name])}
        if not episode.waiting:
            self._context.pending.amend(episode, attachments=attachments)
        elif name == images.IMAGE:
            episode.fields['image'] = data
        else:
            episode.fields.setdefault('attachments', {}).update(attachments)

    def _attach_labels(self, episode: PendingEpisode, labels: Labels) -> None:
        if episode.waiting:
            episode.fields['labels'] = tuple(dict.fromkeys((*episode.fields['labels'], *labels)))
        elif labels:
            self._context.pending.amend(episode, labels=labels)

    def _is_leaving(self, keyframe: Keyframe) -> bool:
        return len(self._recent) == _MAX_RECENT_KEYFRAMES and keyframe is self._recent[0]

    def _explain(self, keyframe: Keyframe) -> None:
        """Say why the things in a keyframe are not placed, or only roughly."""
        context, calibration, time = self._context, keyframe.calibration, keyframe.episode.stamp
        finds_things = 'none' not in (context.config.image_model, context.config.region_model)
        if calibration is None:
            context.warn(f'{self.topic}: {self._why_uncalibrated()}')
        elif finds_things and not self.depth and (pose := context.poses.pose(time)):
            sensor = Transform.of(pose) @ calibration.mount
            look, middle = Look('', time, pose, sensor, calibration.camera), Sighting(box=_MIDDLE)
            look.place(middle)
            if middle.position is None:  # It does not look down on the ground.
                context.warn(self.no_depth_warning())

    def _why_uncalibrated(self) -> str:
        lost = 'so its keyframes are kept but things in them are not placed'
        model = self._models.find(self.topic, self.frame_id)
        if model is None:
            usual = f'{info_namespace(self.topic)}/camera_info'
            return f'no CameraInfo, {lost}. Publish {usual}, and keep it in `topics`'
        if not model.raw:
            return f'the CameraInfo on {model.topic} is broken, {lost}. Calibrate the camera'
        if self._size and not self.model():
            sizes = (f'{width:.0f} x {height:.0f}' for width, height in (model.size, self._size))
            return (
                f'{model.topic} is for images of {", not ".join(sizes)}, {lost}. '
                'Calibrate the camera at this resolution'
            )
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
