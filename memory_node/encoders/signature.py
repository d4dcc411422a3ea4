"""The spectral signature of a sound or a vibration.

What stands out from the clip's own background is described, or else the clip as a whole. The
description goes into one of four parts of the vector, so that kinds of signal do not match each
other: the pitches of a tone, the colour of a noise, the colour of a knock, and silence.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from memory_node import validation
from memory_node.signals import Wave
from memory_node.validation import Vector

_Array = NDArray[Any]
_OCTAVES = 8
_PITCHES, _COLOURS = 16 * _OCTAVES, 4 * _OCTAVES
DIMENSION = _PITCHES + 2 * _COLOURS + 1
_PITCH_BLUR, _COLOUR_BLUR = 0.06, 0.25  # Octaves. Pitches 3% apart match, and 6% apart do not.
_HOPS = 4  # To a frame
_MOST_FRAMES = 480
_LEAST_FRAMES = 4
_MOST_CHANNELS = 3
_STANDS_OUT = 20.0  # Times a bin's median. Noise gets there once in a million.
_FLOOR_BINS = 7  # To each side


@dataclass(frozen=True)
class Scale:
    """Where a family of signals lives.

    Attributes:
        frame: The seconds of one spectrum.
        lowest: The lowest frequency that counts.
        common: The highest frequency that even a slow sensor has. Colour fades above it.
    """

    frame: float
    lowest: float
    common: float


SOUND = Scale(frame=0.064, lowest=40.0, common=3000.0)
VIBRATION = Scale(frame=0.5, lowest=3.0, common=35.0)


def signature(wave: Wave, scale: Scale) -> Vector:
    """Describe a signal whatever its level, length and sample rate, and however its axes lie."""
    power, hertz = _spectra(wave, scale)
    spectrum, frames, brief = _foreground(power)
    if not spectrum.any():
        return validation.unit_vector(np.arange(DIMENSION) == DIMENSION - 1)
    pitches, tonal_share = _pitches(spectrum, hertz, frames, scale)
    tonal = _ramp(tonal_share, 0.03, 0.15)
    fading = np.minimum(1, scale.common / hertz) ** 4
    colour = _unit((_spread(hertz, _COLOURS, _COLOUR_BLUR, scale) @ (spectrum * fading)) ** 0.75)
    lasting = 1 - brief
    parts = [lasting * tonal * pitches, lasting * (1 - tonal) * colour, brief * colour]
    return validation.unit_vector(np.append(np.concatenate(parts), 1e-6))


def around_loudest(samples: _Array, length: int) -> _Array:
    """Cut a long signal down to `length` samples."""
    if len(samples) <= length:
        return samples
    loudest = int(np.abs(samples - samples.mean(axis=0)).argmax()) // samples.shape[1]
    start = min(max(0, loudest - length // 2), len(samples) - length)
    return samples[start : start + length]


def _spectra(wave: Wave, scale: Scale) -> tuple[_Array, _Array]:
    """Return the power in each frame and bin, summed over the axes, and each bin's frequency."""
    size = max(_HOPS, round(scale.frame * wave.rate))
    samples = around_loudest(wave.samples, _MOST_FRAMES * size)
    samples = samples[:, np.argsort(np.ptp(samples, axis=0))[-_MOST_CHANNELS:]].astype(np.float64)
    samples -= np.median(samples, axis=0)
    # The margins let a knock at the very edge be heard; a clip that is all knock gets silence.
    missing = max(0, _LEAST_FRAMES * size - len(samples))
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


def _pitches(spectrum: _Array, hertz: _Array, frames: int, scale: Scale) -> tuple[_Array, float]:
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


def _spread(hertz: _Array, bands: int, blur: float, scale: Scale) -> _Array:
    """Return how much each frequency adds to each band."""
    octaves = np.log2(np.maximum(hertz / scale.lowest, 0.5))
    apart = np.linspace(0, _OCTAVES, bands)[:, None] - octaves
    return np.asarray(np.exp(-0.5 * (apart / blur) ** 2))


def _ramp(value: float, low: float, high: float) -> float:
    return float(min(max((value - low) / (high - low), 0), 1))


def _unit(values: _Array) -> _Array:
    return np.asarray(values / (np.linalg.norm(values) or 1))
