"""The encoders of sound and vibration. They run on the caller's thread, and are thread safe.

Without a model, a clip is embedded as its spectral signature. That describes what stands out from
the clip's own background, or else the whole clip. The vector has four parts, so that different
kinds of signal do not match: the pitches of a tone, the spectral envelope ("colour") of a noise,
that of a knock, and silence.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from memory_node import validation
from memory_node.encoders.cache import LazyModel
from memory_node.encoders.manifest import AudioManifest, WaveManifest
from memory_node.encoders.spaces import wave_space
from memory_node.errors import ModelError
from memory_node.signals import Wave
from memory_node.validation import Vector

if TYPE_CHECKING:
    from memory_node.encoders.session import OnnxSession

_MAX_SECONDS = 30.0
_AXES = 3
_Array = NDArray[Any]
_OCTAVES = 8
_PITCHES, _COLOURS = 16 * _OCTAVES, 4 * _OCTAVES
_DIMENSION = _PITCHES + 2 * _COLOURS + 1
_PITCH_BLUR, _COLOUR_BLUR = 0.06, 0.25  # Octaves. Pitches 3% apart match, and 6% apart do not.
_HOPS = 4  # For each window
_MAX_FRAMES = 480
_MIN_FRAMES = 4
_MAX_CHANNELS = 3
_STANDS_OUT = 20.0  # Times a bin's median. Noise reaches it once in a million frames.
_FLOOR_BINS = 7  # On each side


@dataclass(frozen=True)
class SpectrumScale:
    """How one kind of signal is analysed.

    Attributes:
        frame: The length of one FFT window, in seconds.
        lowest: The lowest frequency that is used, in Hz.
        common: The highest frequency that even a slow sensor has. Colour fades above it.
    """

    frame: float
    lowest: float
    common: float


SOUND = SpectrumScale(frame=0.064, lowest=40.0, common=3000.0)
VIBRATION = SpectrumScale(frame=0.5, lowest=3.0, common=35.0)


class SignatureEncoder:
    """Embeds a file as its spectral signature, which needs no model."""

    dimension = _DIMENSION
    match_cosine = 0.8

    def __init__(self, kind: str, read: Callable[[bytes], Wave], scale: SpectrumScale) -> None:
        self.space = f'{kind}-spectrum-1'  # The number rises with any change to the signature.
        self._read = read
        self._scale = scale

    def embed(self, data: bytes) -> Vector:
        """Embed a file, or raise `InvalidInputError` if it holds nothing to embed."""
        return _signature(self._read(data), self._scale)

    def warnings(self) -> list[str]:
        return []

    def close(self) -> None:
        """There is nothing to free."""


class WaveModelEncoder:
    """Embeds a file with an ONNX model of waveforms, on the CPU. It loads on first use."""

    def __init__(self, manifest: WaveManifest, read: Callable[[bytes], Wave], threads: int) -> None:
        self.dimension = manifest.dimension
        self.match_cosine = manifest.match_cosine
        self._kind = 'audio' if isinstance(manifest, AudioManifest) else 'vibration'
        self._manifest = manifest
        self._read = read
        self._threads = threads
        self._session = LazyModel(self._open)

    @cached_property
    def space(self) -> str:
        """The name of the embedding space. The first use reads the model's files."""
        return wave_space(self._manifest, self._kind)

    def embed(self, data: bytes) -> Vector:
        """Embed a file. Raises `InvalidInputError` for the file, and `ModelError` for the model."""
        manifest, wave = self._manifest, self._read(data)
        seconds = manifest.seconds or _MAX_SECONDS
        samples = _around_loudest(wave.samples, max(1, round(seconds * wave.rate)))
        if self._kind == 'audio':
            rows = samples.mean(axis=1)[None]
        else:
            rows = np.pad((samples - samples.mean(axis=0)).T, ((0, _AXES), (0, 0)))[:_AXES]
        count = max(1, round(len(samples) * manifest.sample_rate / wave.rate))
        rows = np.fft.irfft(np.fft.rfft(rows), max(2, count)) * (count / len(samples))
        if manifest.seconds:
            length = max(1, round(seconds * manifest.sample_rate))
            rows = np.pad(rows, ((0, 0), (0, length)))[:, :length]
        session = self._session.get()
        ((name, node),) = session.inputs.items()
        if len(node.shape) > 2:
            rows = rows[None]
        elif len(node.shape) == 1:
            rows = rows[0]
        return session.embed({name: rows}, manifest.pooling, manifest.dimension)

    def warnings(self) -> list[str]:
        failure = self._session.failure
        return [f'the {self._kind} model does not load: {failure}'] if failure else []

    def close(self) -> None:
        """Free the model's memory."""
        self._session.unload()

    def _open(self) -> 'OnnxSession':
        from memory_node.encoders.session import OnnxSession

        manifest = self._manifest
        session = OnnxSession(manifest.model, output=manifest.output, threads=self._threads)
        if len(session.inputs) != 1:
            raise ModelError(f'{manifest.model} must take one input, not {list(session.inputs)}')
        return session


WaveEncoder = SignatureEncoder | WaveModelEncoder


def _signature(wave: Wave, scale: SpectrumScale) -> Vector:
    """Return a vector that does not depend on level, length, sample rate or the axes' order."""
    power, hertz = _spectra(wave, scale)
    spectrum, frames, brief = _foreground(power)
    if not spectrum.any():
        return validation.unit_vector(np.arange(_DIMENSION) == _DIMENSION - 1)
    pitches, tonal_share = _pitches(spectrum, hertz, frames, scale)
    tonal = _ramp(tonal_share, 0.03, 0.15)
    fading = np.minimum(1, scale.common / hertz) ** 4
    colour = _unit((_spread(hertz, _COLOURS, _COLOUR_BLUR, scale) @ (spectrum * fading)) ** 0.75)
    lasting = 1 - brief
    parts = [lasting * tonal * pitches, lasting * (1 - tonal) * colour, brief * colour]
    return validation.unit_vector(np.append(np.concatenate(parts), 1e-6))


def _around_loudest(samples: _Array, length: int) -> _Array:
    """Cut a long signal down to `length` samples around its peak."""
    if len(samples) <= length:
        return samples
    loudest = int(np.abs(samples - samples.mean(axis=0)).argmax()) // samples.shape[1]
    start = min(max(0, loudest - length // 2), len(samples) - length)
    return samples[start : start + length]


def _spectra(wave: Wave, scale: SpectrumScale) -> tuple[_Array, _Array]:
    """Return the power in each frame and bin, summed over the axes, and each bin's frequency."""
    size = max(_HOPS, round(scale.frame * wave.rate))
    samples = _around_loudest(wave.samples, _MAX_FRAMES * size)
    samples = samples[:, np.argsort(np.ptp(samples, axis=0))[-_MAX_CHANNELS:]].astype(np.float64)
    samples -= np.median(samples, axis=0)
    # Padding keeps a knock at the very edge, and gives a very short clip a background.
    missing = max(0, _MIN_FRAMES * size - len(samples))
    samples = np.pad(samples, ((size // 4, size // 4 + 2 * missing), (0, 0)))
    hertz = np.fft.rfftfreq(size, 1 / wave.rate)
    used = (hertz >= scale.lowest / 2) & (hertz <= scale.lowest * 2**_OCTAVES)
    power: Any = 0
    for axis in samples.T:
        frames = sliding_window_view(axis, size)[:: size // _HOPS]
        frames = (frames - frames.mean(axis=1, keepdims=True)) * np.hanning(size)
        power = power + np.abs(np.fft.rfft(frames)[:, used]) ** 2
    return power, hertz[used]


def _foreground(power: _Array) -> tuple[_Array, int, float]:
    """Return the spectrum to describe, the frames behind it, and how like a knock it is."""
    background = np.median(power, axis=0)
    standing_out = np.where(power > _STANDS_OUT * background, power, 0).sum(axis=1)
    if standing_out.max() <= background.sum():
        return power.mean(axis=0), len(power), 0.0
    excess = np.where(power > 5 * background, power - background, 0)
    level, peak = excess.sum(axis=1), int(standing_out.argmax())
    active = level > 0.2 * level[peak]
    gaps = np.flatnonzero(~np.pad(active, 1)) - 1
    run = gaps[gaps > peak].min() - gaps[gaps < peak].max() - 1
    return excess[active].mean(axis=0), int(active.sum()), 1 - _ramp(run / _HOPS, 1.5, 2.5)


def _pitches(
    spectrum: _Array, hertz: _Array, frames: int, scale: SpectrumScale
) -> tuple[_Array, float]:
    """Return the narrow peaks on a scale of pitch, and their share of the power."""
    around = sliding_window_view(np.pad(spectrum, _FLOOR_BINS, 'reflect'), 2 * _FLOOR_BINS + 1)
    floor = np.median(around, axis=1)
    above = np.pad(np.maximum(spectrum - floor, 0), 1)
    left, middle, right = above[:-2], above[1:-1], above[2:]
    # The fewer frames are averaged, the higher the peaks that chance makes.
    peaks = (middle > left) & (middle >= right) & (middle > floor * (1.5 + 12 / frames**0.5))
    peaks &= hertz >= scale.lowest
    power = (left + middle + right)[peaks]
    centres = hertz[peaks] + (right - left)[peaks] / power / scale.frame
    pitches = _spread(centres, _PITCHES, _PITCH_BLUR, scale) @ np.sqrt(power)
    return _unit(pitches), float(power.sum() / spectrum.sum())


def _spread(hertz: _Array, bands: int, blur: float, scale: SpectrumScale) -> _Array:
    """Return how much each frequency adds to each band."""
    octaves = np.log2(np.maximum(hertz / scale.lowest, 0.5))
    apart = np.linspace(0, _OCTAVES, bands)[:, None] - octaves
    return np.asarray(np.exp(-0.5 * (apart / blur) ** 2))


def _ramp(value: float, low: float, high: float) -> float:
    return float(min(max((value - low) / (high - low), 0), 1))


def _unit(values: _Array) -> _Array:
    return np.asarray(values / (np.linalg.norm(values) or 1))
