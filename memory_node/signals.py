"""Sounds as WAV files, and sensor windows as JSON."""

import json
import struct
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from memory_node import validation
from memory_node.errors import InvalidInputError, LimitError

AUDIO = 'audio'
WINDOW = 'window'
WAV = 'audio/wav'
WINDOW_TYPE = 'application/vnd.memory-node.window+json'
ACCELERATION = 'acceleration'
HIGHEST_RATE = 1_000_000

_WINDOW_FORMAT = 1
_LEAST_MOTION_SAMPLES = 16
_LEAST_MOTION_RATE = 8.0
_PCM, _FLOAT, _EXTENSIBLE = 1, 3, 0xFFFE
_WIDTHS = {_PCM: (1, 2, 3, 4), _FLOAT: (4, 8)}
_COMPRESSED = {2: 'ADPCM', 6: 'A-law', 7: 'mu-law', 0x11: 'ADPCM', 0x55: 'MP3'}
_OTHER_FILES = {b'ID3': 'MP3', b'\xff\xfb': 'MP3', b'OggS': 'Ogg', b'fLaC': 'FLAC'}


@dataclass(frozen=True)
class Wave:
    """Evenly spaced samples, a column for each channel or axis. Sound runs from -1 to 1."""

    samples: NDArray[np.float32]
    rate: float


@dataclass(frozen=True)
class Series:
    """One quantity from one topic. `values` has a number, or a row of them, for each time."""

    name: str
    times: NDArray[np.float64]
    values: NDArray[np.float64]
    unit: str = ''
    topic: str = ''


def sound_among(attachments: Mapping[str, str]) -> str | None:
    """Return the name of the attachment that the sound model embeds: 'audio', or the first WAV."""
    clips = [name for name, media_type in attachments.items() if media_type == WAV]
    return AUDIO if AUDIO in clips else next(iter(clips), None)


def check_wav(data: bytes) -> None:
    """Raise `InvalidInputError` unless this is a WAV file that can be read."""
    read_wav(data)


def read_wav(data: bytes) -> Wave:
    """Read integer or float PCM. A size left unset by a recorder means the rest of the file."""
    data = _bounded('audio', data)
    if data[:4] not in (b'RIFF', b'RF64') or data[8:12] != b'WAVE':
        other = next((name for sign, name in _OTHER_FILES.items() if data.startswith(sign)), '')
        raise InvalidInputError('audio is not a WAV file' + (f' but {other}' if other else ''))
    at, form = 12, b''
    while at + 8 <= len(data):
        name, size = struct.unpack_from('<4sI', data, at)
        at += 8
        if name == b'data':
            return _wave(form, data[at : at + size] if size else data[at:])
        if name == b'fmt ':
            form = data[at : at + size]
        at += size + size % 2
    raise InvalidInputError('audio is cut short: the WAV file has no data chunk')


def write_wav(wave: Wave) -> bytes:
    """Write 16-bit PCM."""
    data = np.clip(np.rint(wave.samples * 32768), -32768, 32767).astype('<i2').tobytes()
    channels, rate = wave.samples.shape[1], round(wave.rate)
    form = struct.pack('<IHHIIHH', 16, _PCM, channels, rate, rate * channels * 2, channels * 2, 16)
    body = b'WAVEfmt ' + form + b'data' + struct.pack('<I', len(data)) + data
    return b'RIFF' + struct.pack('<I', len(body)) + body


def pcm_samples(data: bytes, width: int, channels: int, *, floats: bool) -> NDArray[np.float32]:
    """Read little-endian samples of `width` bytes. As in WAV, those of one byte are unsigned."""
    raw = np.frombuffer(data, np.uint8, len(data) - len(data) % (width * channels))
    values: Any
    if floats:
        values = np.clip(np.nan_to_num(raw.view(f'<f{width}'), posinf=0, neginf=0), -1e9, 1e9)
    elif width == 1:
        values = raw.astype(np.float32) / 128 - 1
    elif width == 3:
        wide = np.zeros((len(raw) // 3, 4), np.uint8)
        wide[:, 1:] = raw.reshape(-1, 3)
        values = wide.view('<i4').astype(np.float32) / 2.0**31
    else:
        values = raw.view(f'<i{width}').astype(np.float32) / 2.0 ** (8 * width - 1)
    return np.asarray(values, np.float32).reshape(-1, channels)


def read_window(data: bytes) -> list[Series]:
    """Read a sensor window. Its times are seconds from its moment."""
    data = _bounded('window', data)
    try:
        window = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise InvalidInputError(f'window is not valid JSON: {error}') from None
    if not isinstance(window, dict) or not isinstance(window.get('series'), list):
        raise InvalidInputError('window must be a JSON object with a list named series')
    if (version := validation.integer('window format', window.get('format', 1))) > _WINDOW_FORMAT:
        raise InvalidInputError(
            f'window format is {version}, and this release reads up to {_WINDOW_FORMAT}'
        )
    return [_series(given) for given in window['series']]


def write_window(moment: float, series: Iterable[Series]) -> bytes:
    """Write series whose times are on the clock of `moment`, without samples that hold NaN."""
    listed = []
    for one in series:
        sound = np.isfinite(np.column_stack([one.times, one.values])).all(axis=1)
        if sound.any():
            times = np.round(one.times[sound] - moment, 5).tolist()
            values = np.round(np.clip(one.values[sound], -1e12, 1e12), 4).tolist()
            about = {'name': one.name, 'topic': one.topic, 'unit': one.unit}
            listed.append({**about, 'times': times, 'values': values})
    window = {'format': _WINDOW_FORMAT, 'moment': moment, 'series': listed}
    return json.dumps(window, separators=(',', ':')).encode()


def has_motion(data: bytes) -> bool:
    """Tell whether these bytes are a window with enough of an IMU's samples to be embedded."""
    try:
        read_motion(data)
    except InvalidInputError:
        return False
    return True


def read_motion(data: bytes) -> Wave:
    """Return a window's longest series of acceleration, evenly spaced."""
    found = [series for series in read_window(data) if series.name == ACCELERATION]
    series = max(found, key=lambda one: len(one.times), default=None)
    if series is None or len(series.times) < _LEAST_MOTION_SAMPLES:
        raise InvalidInputError(
            f'window has no {ACCELERATION} series of {_LEAST_MOTION_SAMPLES} samples or more'
        )
    order = np.argsort(series.times, kind='stable')
    times, values = series.times[order], series.values[order].reshape(len(order), -1)
    step, usual = (times[-1] - times[0]) / (len(times) - 1), float(np.median(np.diff(times)))
    # Samples that were lost leave gaps to fill. Those stamped in batches were even all along.
    if 0.5 * step < usual < 0.995 * step:
        even, step = np.arange(times[0], times[-1], usual), usual
        values = np.column_stack([np.interp(even, times, axis) for axis in values.T])
    if not 1 / HIGHEST_RATE <= step <= 1 / _LEAST_MOTION_RATE:
        raise InvalidInputError(
            f'window needs {ACCELERATION} at {_LEAST_MOTION_RATE:g} Hz or more, with rising times'
        )
    return Wave(values.astype(np.float32), float(1 / step))


def _bounded(name: str, data: Any) -> bytes:
    if not isinstance(data, bytes | bytearray | memoryview):
        raise InvalidInputError(f'{name} must be the bytes of a file, not {type(data).__name__}')
    if len(data) > validation.MAX_ATTACHMENT_BYTES:
        raise LimitError(
            f'{name} is {len(data)} bytes; the limit is {validation.MAX_ATTACHMENT_BYTES}'
        )
    return bytes(data)


def _wave(form: bytes, data: bytes) -> Wave:
    if len(form) < 16:
        raise InvalidInputError('audio has no whole fmt chunk before its data')
    tag, channels, rate, _, block, bits = struct.unpack_from('<HHIIHH', form)
    if tag == _EXTENSIBLE and len(form) >= 26:
        (tag,) = struct.unpack_from('<H', form, 24)
    if tag not in _WIDTHS:
        name = _COMPRESSED.get(tag, f'format {tag:#x}')
        raise InvalidInputError(f'audio is compressed as {name}; use PCM or float WAV')
    if not channels or not 0 < rate <= HIGHEST_RATE:
        raise InvalidInputError(f'audio declares {channels} channels at {rate} Hz')
    width = max(block // channels, (bits + 7) // 8)
    if width not in _WIDTHS[tag]:
        raise InvalidInputError(f'audio has samples of {8 * width} bits, which cannot be read')
    if len(data) < width * channels:
        raise InvalidInputError('audio is empty: the WAV file has no samples')
    return Wave(pcm_samples(data, width, channels, floats=tag == _FLOAT), float(rate))


def _series(given: Any) -> Series:
    if not isinstance(given, dict) or not {'name', 'times', 'values'} <= given.keys():
        raise InvalidInputError('each series of a window needs a name, times and values')
    name, unit, topic = (
        validation.word(f'series {key}', given.get(key, '')) for key in ('name', 'unit', 'topic')
    )
    try:
        times, values = (np.array(given[key], np.float64) for key in ('times', 'values'))
    except (TypeError, ValueError, OverflowError):
        raise InvalidInputError(f'series {name!r} must hold numbers, in equal rows') from None
    if times.ndim != 1 or values.shape[:1] != times.shape or values.ndim > 2 or 0 in values.shape:
        raise InvalidInputError(f'series {name!r} needs one value, or one row, for each time')
    if not ((np.abs(times) <= 1e12).all() and (np.abs(values) <= 1e12).all()):
        raise InvalidInputError(f'series {name!r} holds NaN, or a number beyond 1e12')
    return Series(name, times, values, unit, topic)
