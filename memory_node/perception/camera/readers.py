"""Reads one image or video topic. What it holds is known only from its messages."""

import math
from collections.abc import Callable
from typing import Any

from memory_node.perception.camera import video
from memory_node.perception.camera.calibration import CameraModels
from memory_node.perception.camera.decoding import (
    Content,
    Frame,
    content_of,
    is_depth,
    what_is_lost,
)
from memory_node.perception.camera.depth import DepthFrames
from memory_node.perception.camera.frames import CameraRecorder
from memory_node.perception.camera.streams import Stream, name_hint
from memory_node.perception.clocks import RecentBuffer, seconds
from memory_node.perception.sense import PerceptionContext, TopicReader
from memory_node.perception.topics import UnusableError

_SILENCE = 2.0  # Seconds after which a camera's other stream takes over
_MAX_HELD = 64
_SAME_FRAME = 0.1
_MIN_VIDEO_PERIOD, _VIDEO_JITTER = 1.0, 1.1
_VIDEO_WAIT = 15.0
_MAX_REORDERING = 1.0


class ImageReader(TopicReader):
    """Reads images, video or depth.

    A compressed stream and its raw one are each other's `twin`. One is in use, and the other
    `is_spare`: it takes over if the first falls silent, or proves to have lost what the raw has.

    Attributes:
        is_depth: By its name, until a message has come.
        standalone: False for depth that belongs to other cameras, which are its `depth_users`.
        replaced: A better stream of its camera has appeared.
    """

    def __init__(
        self,
        stream: Stream,
        context: PerceptionContext,
        models: CameraModels,
        on_change: Callable[[], None],
        *,
        named: bool,
    ) -> None:
        super().__init__(stream.topic, context)
        self.stream, self.named, self.is_depth = stream, named, stream.depth
        self.camera = CameraRecorder(stream.topic, context, models)
        self.depth = DepthFrames(stream.topic)
        self.depth_users: list[CameraRecorder] = []
        self.twin: ImageReader | None = None
        self.standalone, self.replaced, self.is_spare = True, False, False
        self.loss = ''  # Why the raw stream would be better than its last message
        self.heard: float | None = None  # When its last message came
        self.newest = -math.inf  # That message's time
        self._on_change = on_change
        self._began = context.now
        self._held: RecentBuffer[Any] = RecentBuffer(_MAX_HELD)
        self._held_since = math.inf
        self._content: tuple[str, Content] | None = None  # With the encoding that it is of
        self._video: video.VideoDecoder | None = None
        self._video_since = math.inf
        self._frame_id = ''
        self._stamp = 0.0

    @property
    def is_idle(self) -> bool:
        """Whether it can do without its topic's messages for now."""
        twin = self.twin
        if self.replaced or not (self.is_spare and twin):
            return self.replaced
        return not twin.loss and self.context.now - (twin.heard or self._began) < _SILENCE

    def read(self, message: Any) -> str | None:
        """Hand a frame to this topic's camera, or depth to the cameras that use it."""
        if self.replaced:
            return 'a better stream of this camera appeared'
        header, now, twin = getattr(message, 'header', None), self.context.now, self.twin
        time = self._time_at(seconds(header.stamp if header else message.timestamp))
        self._frame_id = (header or message).frame_id.lstrip('/')
        was_lossy, self.loss = self.loss, '' if hasattr(message, 'step') else what_is_lost(message)
        self.heard, self.newest = now, time
        if twin and self.loss and not (was_lossy or self.is_spare):
            twin.take_over()
        if twin and self.is_spare:
            if not twin.loss and now - self._held_since < _SILENCE:
                if time > twin.newest + _SAME_FRAME:
                    self._held.add(time, message, len(message.data))
                    self._held_since = min(self._held_since, now)
                return f'same camera as {twin.topic}'
            self.take_over()
        elif twin:
            twin.drop_held()
        return self._use(time, message)

    def flush(self) -> None:
        """Use what it holds back."""
        if self.is_spare and self.twin and self.twin.heard is None and self._held_since < math.inf:
            self.take_over()
        if self._video and not (self.is_spare or self.replaced):
            self._add_video(self._video.catch_up())
            if self._video.last_frame is None:
                self._warn_of_no_video()

    def take_over(self) -> None:
        """Become the stream in use, from the first frame that its twin has missed."""
        assert self.twin is not None
        self.twin.camera.flush()
        self.is_spare, self.twin.is_spare = False, True
        self._on_change()
        held = self._held.between(-math.inf, math.inf)
        self.drop_held()
        for time, message in held:
            try:
                self._use(time, message)
            except UnusableError as error:
                self.context.warn(f'{self.topic}: skipped a message: {error}')

    def drop_held(self) -> None:
        """Forget the frames that it kept in case its twin had none."""
        if self._held_since < math.inf:
            self._held, self._held_since = RecentBuffer(_MAX_HELD), math.inf

    def _time_at(self, stamp: float) -> float:
        """Map a stamp. Those of B-frames go back a little, which is no clock being set."""
        back = self._stamp - stamp
        if not (self._video and 0 < back < _MAX_REORDERING):
            self._stamp, back = stamp, 0.0
        return self.context.clocks.time(self.topic, self._stamp, self.context.now) - back

    def _use(self, time: float, message: Any) -> str | None:
        if (codec := video.codec_of(message)) is not None:
            return self._use_video(codec, time, message)
        frame = Frame(message, self._frame_id, self._content_of(message))
        if frame.content is not Content.DEPTH:
            if not (self.standalone or self.named):
                return 'not depth'
            reason = self.camera.add_frame(time, frame)
            if self.loss:
                self.context.warn(f'{self.topic}: {self.loss}. Record its raw topic instead')
            return reason
        self.depth.add(time, message)
        if not self.is_depth:
            self.is_depth = True
            self._on_change()
        if self.standalone:
            self.camera.depth = self.depth
            return self.camera.add_frame(time, frame)
        for camera in self.depth_users:
            camera.complete()
        return None

    def _content_of(self, message: Any) -> Content:
        """Decide once for each encoding, so that a stream does not change with its scene."""
        encoding = message.format if hasattr(message, 'format') else message.encoding
        if self._content is None or self._content[0] != encoding:
            hint = name_hint(self.topic.removesuffix('/compressedDepth'))
            by_frame = 'depth' if 'stereo' in self.topic else name_hint(self._frame_id)
            # An infrared camera's mono16 is often in the frame of its depth.
            if by_frame == 'thermal' or (by_frame == 'depth' and is_depth(message)):
                hint = hint or by_frame
            self._content = encoding, content_of(message, hint)
        return self._content[1]

    def _use_video(self, codec: str, time: float, message: Any) -> str | None:
        if not video.has_pyav():
            raise UnusableError(video.NEEDS_PYAV)
        if self.stream.depth:
            return 'not depth'
        period = _VIDEO_JITTER * max(self.context.config.keyframe_interval, _MIN_VIDEO_PERIOD)
        decoder = self._video = self._video or video.VideoDecoder(period)
        decoder.period = 0.0 if self.camera.has_detector else period
        self._video_since = min(self._video_since, time)
        frames = decoder.decode(codec, time, bytes(message.data))
        if time - (decoder.last_frame or self._video_since) > _VIDEO_WAIT and not frames:
            self._warn_of_no_video()
        return self._add_video(frames) if frames else 'between key frames of the video'

    def _add_video(self, frames: list[tuple[float, video.VideoFrame]]) -> str | None:
        add = self.camera.add_frame
        reasons = [add(time, Frame(frame, self._frame_id)) for time, frame in frames]
        return reasons[-1] if reasons and all(reasons) else None

    def _warn_of_no_video(self) -> None:
        self.context.warn(
            f'{self.topic}: the video has no key frame to decode from. Have its encoder send one '
            'every second or so, each with its parameter sets, or record the raw images'
        )
