"""Video packets into frames, through PyAV. No more of them is decoded than keyframes need."""

import importlib.util
import math
import re
import statistics
from collections import deque
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from memory_node import validation
from memory_node.images import BgrImage
from memory_node.perception.topics import UnusableError

VIDEO_TYPES = {'foxglove_msgs/msg/CompressedVideo', 'ffmpeg_image_transport_msgs/msg/FFMPEGPacket'}
NEEDS_PYAV = "video needs PyAV: pip install 'memory_node[video]', or record the raw images"

# What a message may call its codec or its encoder, and FFmpeg's decoder for that
_CODECS = {
    r'[hx]\.?264|avc': 'h264',
    r'[hx]\.?265|hevc': 'hevc',
    r'av1': 'libdav1d',
    r'vp9': 'vp9',
    r'vp8|vpx': 'vp8',
}
_NAL_UNIT = re.compile(b'\0\0\1(..)', re.DOTALL)
_MAX_GAP = 1.6  # In frame periods. A longer one is a lost packet.
_MAX_WAIT = 10.0  # For a key frame, from an encoder that may send only one
_MAX_PACKETS = 256


class VideoFrame:
    """A decoded frame. It is converted to BGR only when it is looked at."""

    def __init__(self, frame: Any) -> None:
        self.width, self.height = int(frame.width), int(frame.height)
        self.data = memoryview(frame.planes[0])
        self._frame = frame

    def bgr(self, stride: int) -> BgrImage:
        """Return it, smaller by a factor."""
        size = max(1, self.width // stride), max(1, self.height // stride)
        return np.ascontiguousarray(self._frame.reformat(*size, 'bgr24').to_ndarray())


class _Packet(NamedTuple):
    number: int
    time: float
    data: bytes


class _FrameRate:
    """Notices a missing frame by the stamps, since a decoder hides the loss with a smear."""

    def __init__(self) -> None:
        self._gaps: deque[float] = deque(maxlen=15)
        self.last: float | None = None

    def has_skipped(self, time: float) -> bool:
        gap, self.last, gaps = 0.0 if self.last is None else time - self.last, time, self._gaps
        if not gap:
            return False
        gaps.append(gap)
        # With B-frames, stamps are in order either before decoding or after it.
        return min(gaps) > 0 and gap > _MAX_GAP * statistics.median_low(gaps)


class VideoDecoder:
    """Decodes one topic. It gives no frame that rests on a packet which it did not get.

    While the stream's key frames come within `period`, the packets between them are set aside, and
    are decoded only if the next key frame is overdue.

    Attributes:
        period: The seconds that may pass between two frames; 0 to have every frame.
        last_frame: The time of the latest frame that it gave.
    """

    def __init__(self, period: float) -> None:
        self.period = period
        self.last_frame: float | None = None
        self._name = ''
        self._codec: Any = None
        self._count = 0
        self._times: dict[int, float] = {}
        self._aside: list[_Packet] = []
        self._sent, self._shown = _FrameRate(), _FrameRate()
        self._keys: deque[float] = deque([-math.inf], maxlen=2)  # The times of the last two
        self._awaited: int | None = 0  # Frames are withheld until a key frame from this packet on.
        self._lost_at = math.inf

    def decode(self, codec: str, time: float, data: bytes) -> list[tuple[float, VideoFrame]]:
        """Take a packet, and return the frames that it completes, with their times."""
        self._open(codec, data)
        self._count += 1
        packet, is_key = _Packet(self._count, time, data), _is_key(self._name, data)
        if is_key is None:  # Parameter sets, in a message of their own
            return self._decode(packet, is_picture=False)
        if self._sent.has_skipped(time):
            self._lose(packet.number, time)
        if is_key:
            self._keys.append(time)
            if self._aside:
                self._aside.clear()
                self._codec.flush_buffers()
                self._shown.last = None
            self._awaited = packet.number if self._is_frequent(time) else self._awaited
        elif self._may_set_aside(time):
            self._aside.append(packet)
            return []
        return self.catch_up() + self._decode(packet)

    def catch_up(self) -> list[tuple[float, VideoFrame]]:
        """Decode the packets that were set aside."""
        packets, self._aside = self._aside, []
        return [frame for packet in packets for frame in self._decode(packet)]

    def _may_set_aside(self, time: float) -> bool:
        # A decoder may need a few more packets before it gives up the key frame.
        has_key_frame = bool(self._aside) or self._awaited is None
        return has_key_frame and self._is_frequent(time) and len(self._aside) < _MAX_PACKETS

    def _is_frequent(self, time: float) -> bool:
        return max(self._keys[-1] - self._keys[0], time - self._keys[-1]) < self.period

    def _open(self, codec: str, data: bytes) -> None:
        import av

        name = _codec_by_content(data) or self._name or codec
        if not (name and data):
            raise UnusableError('unsupported video codec' if data else 'empty frame')
        if name != self._name:
            try:
                self._codec = av.CodecContext.create(name, 'r')
            except ValueError:
                raise UnusableError('unsupported video codec', f'PyAV has no {name}') from None
            self._name, self._codec.thread_count = name, 1
            self._codec.options = {'max_pixels': str(validation.MAX_IMAGE_PIXELS)}

    def _decode(self, one: _Packet, *, is_picture: bool = True) -> list[tuple[float, VideoFrame]]:
        import av

        packet = av.Packet(one.data)
        packet.pts, self._times[one.number] = one.number, one.time
        if len(self._times) > _MAX_PACKETS:
            del self._times[next(iter(self._times))]
        try:
            decoded = self._codec.decode(packet)
        except av.FFmpegError:
            if is_picture:
                self._lose(one.number + 1, one.time)
            return []
        frames = [(self._times.pop(frame.pts, one.time), frame) for frame in decoded]
        return [(time, VideoFrame(frame)) for time, frame in frames if self._is_whole(time, frame)]

    def _is_whole(self, time: float, frame: Any) -> bool:
        number = frame.pts or self._count
        if self._shown.has_skipped(time) or frame.is_corrupt:
            self._lose(number + frame.is_corrupt, time)
        if self._awaited is not None:
            has_recovered = frame.key_frame and number >= self._awaited
            # Such an encoder refreshes the image bit by bit.
            has_no_keys = self._keys[0] == -math.inf and time - self._lost_at > _MAX_WAIT
            if frame.is_corrupt or not (has_recovered or has_no_keys):
                self._lost_at = min(self._lost_at, time)
                return False
        self._awaited, self._lost_at, self.last_frame = None, math.inf, time
        return True

    def _lose(self, number: int, time: float) -> None:
        self._awaited = max(number, self._awaited or 0)
        self._lost_at = min(self._lost_at, time)


@cache
def has_pyav() -> bool:
    """Tell whether the extra `video` is installed, without importing it."""
    return importlib.util.find_spec('av') is not None


def codec_of(message: Any) -> str | None:
    """Return the decoder that a message names, '' for unknown video, or None for a still image."""
    if hasattr(message, 'step'):
        return None
    named = message.format if hasattr(message, 'format') else message.encoding.partition(';')[0]
    codec = next((name for words, name in _CODECS.items() if re.search(words, named.lower())), '')
    if hasattr(message, 'format') and hasattr(message, 'header'):  # CompressedImage
        start = bytes(message.data[:8])
        if start.startswith((b'\xff\xd8', b'\x89PNG')) or 'depth' in named.lower():
            return None
        return codec or _codec_by_content(start) or None
    return codec


def _codec_by_content(data: bytes) -> str:
    """Know a stream by its parameter sets. An OAK says libx264, whichever codec it is set to."""
    if data.startswith(b'\xff\xd8'):
        return 'mjpeg'
    for unit in _NAL_UNIT.finditer(data[:64]) if data.startswith(b'\0\0') else ():
        if unit[1] == b'\x40\x01':
            return 'hevc'
        if unit[1][0] & 0x9F == 7:
            return 'h264'
    return ''


def _is_key(codec: str, data: bytes) -> bool | None:
    """Tell whether a packet is sure to decode by itself. Return None if it holds no picture."""
    if codec not in ('h264', 'hevc'):
        return codec == 'mjpeg'
    for unit in _NAL_UNIT.finditer(data):
        if codec == 'h264' and 1 <= (kind := unit[1][0] & 0x1F) <= 5:
            return kind == 5
        if codec == 'hevc' and (kind := unit[1][0] >> 1 & 0x3F) < 32:
            return 16 <= kind <= 21
    return None
