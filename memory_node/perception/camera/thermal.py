"""Thermal images, whose values lie in a narrow band far from zero, into 8-bit grey."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

_SAMPLED_SIDE = 60
_QUANTILES = np.linspace(0.01, 0.99, 15)
_MAX_GREYS = 224.0  # The rest is for small things that are hotter or colder than all else.
_MIN_SPAN_IN_NOISE = 40.0  # An even wall must not become a picture of the sensor's noise.
_MIN_SPAN_COUNTS, _MIN_SPAN_DEGREES = 16.0, 1.0


def is_narrow_band(values: NDArray[Any], floor: int) -> bool:
    """Tell whether 16-bit values are all above `floor`, and differ by little beside their level."""
    sample = _sample(values)
    is_widened = not (sample % 256).any() or not (sample % 257).any()  # From 8 bits
    low, high = np.quantile(sample, (0.05, 0.95))
    return bool(not is_widened and sample.min() > floor and high - low < low / 4)


def as_grey(values: NDArray[Any]) -> NDArray[np.uint8]:
    """Spread a scene's temperatures over the grey levels, white for hot.

    A range of temperatures with few pixels in it gets fewer levels, so that a stove does not make a
    person as dark as the room.
    """
    sample = _sample(values).astype(np.float64)
    known = sample[np.isfinite(sample)]
    if not known.size:
        return np.zeros(values.shape, np.uint8)
    with np.errstate(invalid='ignore', over='ignore'):
        steps = np.abs(np.diff(known))
        noise = float(np.median(steps)) if steps.size else 0.0
        least = _MIN_SPAN_DEGREES if values.dtype.kind == 'f' else _MIN_SPAN_COUNTS
        span = max(_MIN_SPAN_IN_NOISE * noise, least)
        knots = np.unique(np.quantile(known, _QUANTILES, axis=0))
        widths = np.diff(knots)
        shares = np.sqrt(widths) / np.sqrt(widths).sum()
        greys = np.cumsum([0, *np.minimum(shares, widths / span) * _MAX_GREYS])
        greys += (255 - greys[-1]) / 2
        grey = np.interp(
            values, [knots[0] - span / 2, *knots, knots[-1] + span / 2], [0, *greys, 255]
        )
        return np.asarray(np.nan_to_num(grey).astype(np.uint8))


def _sample(values: NDArray[Any]) -> NDArray[Any]:
    stride = max(1, min(values.shape[:2]) // _SAMPLED_SIDE)
    return values[::stride, ::stride]
