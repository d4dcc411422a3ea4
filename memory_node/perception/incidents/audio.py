"""Audio topics: a buffer of the last seconds, and an event for a sound that stands out."""

import math
import re
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from memory_node import signals
from memory_node.perception.clocks import RecentBuffer
from memory_node.perception.sense import CallbackReader, PerceptionContext, TopicReader
from memory_node.perception.topics import TopicInfo, UnusableError, common_depth
from memory_node.token_bucket import TokenBucket

_Samples = NDArray[np.float32]
_PLAIN, _STAMPED = 'audio_common_msgs/msg/AudioData', 'audio_common_msgs/msg/AudioDataStamped'
_SAMPLE_FORMAT = re.compile(r'(U8|S8|S16|S24|S32|F32|F64)(LE|BE)?')
_MP3_START = re.compile(rb'ID3[\x02-\x04]|\xff[\xe2\xe3\xf2\xf3\xfa\xfb][\x10-\xef]')
_MAX_BYTES = 16 * 2**20
_MAX_CHUNKS_A_SECOND = 500
_BLOCK = 0.05  # The seconds over which loudness is measured
_THRESHOLD_DB = 12.0
_FLOOR_DB = -60.0
_BACKGROUND_SECONDS = 3.0
_WARM_UP_BLOCKS = 10
_CLIP = (0.5, 1.5)  # Seconds before and after a sound begins


@dataclass(frozen=True)
class _Format:
    rate: int = 16_000
    channels: int = 1
    samples: str = 'S16LE'
    coding: str = 'wave'


class Microphones:
    """The audio topics, and the format that their AudioInfo gives."""

    def __init__(self, context: PerceptionContext, seconds_kept: float) -> None:
        self._context = context
        self._seconds = seconds_kept
        self._formats: dict[str, _Format] = {}
        self._microphones: dict[str, _Microphone] = {}

    def readers(self, candidate: TopicInfo) -> list[TopicReader] | str:
        """Read one stream of each microphone: the stamped one, if both are there."""
        if candidate.type_name == 'audio_common_msgs/msg/AudioInfo':
            return [CallbackReader(candidate.topic, self._context, self._read_format)]
        if candidate.type_name not in (_PLAIN, _STAMPED):
            return []
        plain = candidate.topic.removesuffix('_stamped')
        twin = plain if plain != candidate.topic else f'{plain}_stamped'
        superseded = candidate.others.get(twin) == _STAMPED and plain == candidate.topic
        if not candidate.named and (twin in self._microphones or superseded):
            return f'same microphone as {twin}'
        microphone = _Microphone(candidate.topic, self._context, self._formats, self._seconds)
        self._microphones[candidate.topic] = microphone
        return [microphone]

    def between(self, start: float, end: float) -> bytes | None:
        """Return a WAV file from the first microphone that heard that time."""
        clips = (one.between(start, end) for _, one in sorted(self._microphones.items()))
        return next(filter(None, clips), None)

    def _read_format(self, topic: str, message: Any) -> None:
        self._formats[topic] = _Format(
            int(message.sample_rate) or _Format.rate,
            int(message.channels) or _Format.channels,
            message.sample_format.strip().upper().replace('_', '') or _Format.samples,
            message.coding_format.strip().lower() or _Format.coding,
        )


class _Microphone(TopicReader):
    def __init__(
        self, topic: str, context: PerceptionContext, formats: dict[str, _Format], kept: float
    ) -> None:
        super().__init__(topic, context)
        self._formats = formats
        self._seconds = kept
        self._like_mp3 = True
        self._rate_limit = TokenBucket(capacity=5, period=20.0)
        self._longest = 0.0  # The seconds in one message
        self._sound: tuple[float, float] | None = None  # When, and by how many decibels
        self._set_format(_Format())

    def read(self, message: Any) -> str | None:
        data = bytes(getattr(message, 'audio', message).data)
        info = max(self._formats, key=lambda info: common_depth(info, self.topic), default='')
        if info and self._formats[info] != self._format:
            self._set_format(self._formats[info])
        # Plain samples start like an MP3 frame now and then, but not twice running.
        was_like_mp3, self._like_mp3 = self._like_mp3, not info and bool(_MP3_START.match(data))
        if was_like_mp3 and self._like_mp3:
            raise UnusableError('unsupported audio coding MP3', 'set the format to wave')
        samples = _decode(data, self._format)
        length = len(samples) / self._format.rate
        start = self.time_of(message) - (0 if hasattr(message, 'header') else length)
        self._chunks.add(start, samples, samples.nbytes)
        self._longest = max(self._longest, length)
        self._detect_sound(samples, start + length)
        if self._sound and start + length >= self._sound[0] + _CLIP[1]:
            self.flush()
        return None

    def flush(self) -> None:
        sound, self._sound = self._sound, None
        if sound and (clip := self.between(sound[0] - _CLIP[0], sound[0] + _CLIP[1])):
            self.emit(
                sound[0],
                kind='event',
                text=f'Heard a sound {sound[1]:.0f} dB above the background noise',
                labels=('sound',),
                attachments={signals.AUDIO: (clip, signals.WAV)},
            )

    def between(self, start: float, end: float) -> bytes | None:
        rate = self._format.rate
        chunks = self._chunks.between(start - self._longest, end)
        chunks = [chunk for chunk in chunks if chunk[0] + len(chunk[1]) / rate > start]
        if not chunks:
            return None
        skipped = max(0, round((start - chunks[0][0]) * rate))
        samples = np.concatenate([samples for _, samples in chunks])
        samples = samples[skipped : skipped + round((end - max(start, chunks[0][0])) * rate)]
        return signals.write_wav(signals.Wave(samples[:, None], rate)) if len(samples) else None

    def _set_format(self, form: _Format) -> None:
        self._format = form
        max_bytes = min(_MAX_BYTES, int(4 * form.rate * self._seconds))
        max_count = int(self._seconds * _MAX_CHUNKS_A_SECOND)
        self._chunks: RecentBuffer[_Samples] = RecentBuffer(max_count, max_bytes)
        self._unmeasured = np.zeros(0, np.float32)
        self._blocks = 0
        self._background = _FLOOR_DB
        self._loud = False

    def _detect_sound(self, samples: _Samples, end: float) -> None:
        rate = self._format.rate
        size = max(2, round(_BLOCK * rate))
        rest = np.concatenate([self._unmeasured, samples])
        while len(rest) >= size:
            level = max(10 * math.log10(float(rest[:size].var()) + 1e-12), _FLOOR_DB)
            above, time, rest = level - self._background, end - len(rest) / rate, rest[size:]
            self._blocks += 1
            self._background += above * max(1 / self._blocks, _BLOCK / _BACKGROUND_SECONDS)
            was_loud, self._loud = self._loud, above >= _THRESHOLD_DB / (2 if self._loud else 1)
            if self._sound:
                self._sound = (self._sound[0], max(self._sound[1], above))
            elif self._loud and not was_loud and self._blocks > _WARM_UP_BLOCKS:
                self._sound = (time, above) if self._rate_limit.take(self.context.now) else None
        self._unmeasured = rest


def _decode(data: bytes, form: _Format) -> _Samples:
    """Return one channel: the mean of all."""
    if form.coding not in ('wave', 'wav', 'pcm', 'raw'):
        raise UnusableError(
            f'unsupported audio coding {form.coding.upper()[:20]}', 'set the format to wave'
        )
    if not (match := _SAMPLE_FORMAT.fullmatch(form.samples)):
        raise UnusableError(f'unsupported sample format {form.samples[:20]}')
    if form.rate > signals.HIGHEST_RATE:
        raise UnusableError('impossible sample rate', f'{form.rate} Hz')
    if data.startswith(b'RIFF') and (at := data.find(b'data', 12, 200)) > 0:
        data = data[at + 8 :]
    width = int(match[1][1:]) // 8
    if len(data) < width * form.channels:
        raise UnusableError('no audio samples')
    if match[1] == 'S8':
        data = (np.frombuffer(data, np.uint8) ^ 0x80).tobytes()
    elif match[2] == 'BE':
        whole = np.frombuffer(data, np.uint8, len(data) - len(data) % width)
        data = whole.reshape(-1, width)[:, ::-1].tobytes()
    samples = signals.pcm_samples(data, width, form.channels, floats=match[1][0] == 'F')
    return samples[:, 0] if form.channels == 1 else np.asarray(samples.mean(axis=1))
