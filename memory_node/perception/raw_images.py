"""sensor_msgs/Image into a BGR picture or a depth map."""

import re
from functools import lru_cache
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from memory_node import images, validation
from memory_node.errors import InvalidInputError
from memory_node.images import BgrImage
from memory_node.perception.counts import UnusableError

Depth = NDArray[np.float32]  # Metres; NaN where there is no reading

# Each encoding's bytes in a value, values in a pixel, and OpenCV's conversion to BGR.
_COLOUR: dict[str, tuple[int, int, int | None]] = {
    'bgr8': (1, 3, None),
    '8uc3': (1, 3, None),
    'rgb8': (1, 3, cv2.COLOR_RGB2BGR),
    'bgra8': (1, 4, cv2.COLOR_BGRA2BGR),
    '8uc4': (1, 4, cv2.COLOR_BGRA2BGR),
    'rgba8': (1, 4, cv2.COLOR_RGBA2BGR),
    'mono8': (1, 1, cv2.COLOR_GRAY2BGR),
    '8uc1': (1, 1, cv2.COLOR_GRAY2BGR),
    'mono16': (2, 1, cv2.COLOR_GRAY2BGR),
    'bgr16': (2, 3, None),
    '16uc3': (2, 3, None),
    'rgb16': (2, 3, cv2.COLOR_RGB2BGR),
    'bgra16': (2, 4, cv2.COLOR_BGRA2BGR),
    'rgba16': (2, 4, cv2.COLOR_RGBA2BGR),
    'yuv422': (1, 2, cv2.COLOR_YUV2BGR_UYVY),
    'uyvy': (1, 2, cv2.COLOR_YUV2BGR_UYVY),
    'yuv422_yuy2': (1, 2, cv2.COLOR_YUV2BGR_YUY2),
    'yuyv': (1, 2, cv2.COLOR_YUV2BGR_YUY2),
    'yuy2': (1, 2, cv2.COLOR_YUV2BGR_YUY2),
}
# OpenCV names a Bayer pattern by its second row, starting from the second column.
BAYER = {
    'rggb': cv2.COLOR_BayerBG2BGR,
    'bggr': cv2.COLOR_BayerRG2BGR,
    'gbrg': cv2.COLOR_BayerGR2BGR,
    'grbg': cv2.COLOR_BayerGB2BGR,
}
_COLOUR |= {f'bayer_{p}{8 * size}': (size, 1, code) for p, code in BAYER.items() for size in (1, 2)}
_PLANAR = {'nv12': cv2.COLOR_YUV2BGR_NV12, 'nv21': cv2.COLOR_YUV2BGR_NV21}
_DEPTH = {'16uc1': ('u2', 0.001), '32fc1': ('f4', 1.0), '64fc1': ('f8', 1.0)}


def is_depth(message: Any) -> bool:
    """Tell whether an Image holds distances."""
    return _encoding(message) in _DEPTH


def picture(message: Any, least_side: int | None = None) -> BgrImage:
    """Decode a picture. With `least_side`, pixels may be skipped down to about that size."""
    encoding = _encoding(message)
    if encoding in _PLANAR:
        return _planar(message, _PLANAR[encoding], _stride(message, least_side))
    if encoding not in _COLOUR:
        raise UnusableError(f'unsupported encoding {validation.shown(message.encoding)}')
    size, channels, conversion = _COLOUR[encoding]
    values = _values(message, f'u{size}', channels, message.height)
    if channels == 2 and message.width % 2:
        raise UnusableError('YUV 4:2:2 image has an odd width')
    mosaic = encoding.startswith('bayer')
    if mosaic and min(message.width, message.height) < 3:
        raise UnusableError('Bayer image is too small')
    if (stride := _stride(message, least_side)) > 1:
        if mosaic:  # An odd stride keeps the pattern.
            values = values[:: (stride - 1) | 1, :: (stride - 1) | 1]
        elif channels == 2:  # Two pixels share their colour, so they stay together.
            pairs = _thinned(values.reshape(len(values), -1, 4), stride)
            values = pairs.reshape(len(pairs), -1, 2)
        else:
            values = _thinned(values, stride)
    if size == 2:
        values = eight_bit(values)
    bgr: Any = values if conversion is None else cv2.cvtColor(values, conversion)
    return np.ascontiguousarray(bgr)


def check_depth(message: Any) -> None:
    """Refuse a depth image whose size is wrong, without decoding it."""
    _values(message, _DEPTH[_encoding(message)][0], 1, message.height)


def depth(message: Any, least_side: int | None = None) -> Depth:
    """Decode a depth image. With `least_side`, pixels may be skipped down to about that size."""
    kind, metres = _DEPTH[_encoding(message)]
    stride = _stride(message, least_side)
    return in_metres(_values(message, kind, 1, message.height)[::stride, ::stride, 0], metres)


def in_metres(values: NDArray[Any], scale: float) -> Depth:
    """Scale depth values, and mark those that are no reading."""
    with np.errstate(invalid='ignore', over='ignore'):
        metres = values.astype(np.float32) * np.float32(scale)
        metres[~(np.isfinite(metres) & (metres > 0))] = np.nan
    return metres


def eight_bit(values: NDArray[Any]) -> BgrImage:
    """Reduce 16-bit values. Many cameras fill only the low 10, 12 or 14 bits."""
    highest = int(values.max())
    bits = next(bits for bits in (8, 10, 12, 14, 16) if highest < 2**bits)
    reduced: BgrImage = (values >> (bits - 8)).astype(np.uint8)
    return reduced


def _encoding(message: Any) -> str:
    return _plainly(message.encoding)


@lru_cache(maxsize=64)
def _plainly(encoding: str) -> str:
    return re.sub(r'^(8u|16u|32f|64f)$', r'\1c1', encoding.strip().lower())


def _stride(message: Any, least_side: int | None) -> int:
    return max(1, int(min(message.width, message.height)) // least_side) if least_side else 1


def _thinned(values: NDArray[Any], stride: int) -> NDArray[Any]:
    """Keep one pixel in `stride`, each way. OpenCV copies them many times faster than NumPy."""
    if values.dtype != np.uint8:
        return values[::stride, ::stride]
    size = (max(1, values.shape[1] // stride), max(1, values.shape[0] // stride))
    return cv2.resize(values, size, interpolation=cv2.INTER_NEAREST)


def _values(message: Any, kind: str, channels: int, rows: int) -> NDArray[Any]:
    """Return a view of the pixels as rows, columns and channels, without the rows' padding."""
    width, dtype = int(message.width), np.dtype(('>' if message.is_bigendian else '<') + kind)
    try:
        images.check_size(width, int(message.height))
    except InvalidInputError as error:
        empty = not width or not message.height
        raise UnusableError('empty frame' if empty else 'frame too large', str(error)) from None
    data = np.frombuffer(message.data, np.uint8)
    row = width * channels * dtype.itemsize
    step = int(message.step)
    if step < row:  # Unset, or given in pixels
        padded = len(data) % rows == 0 and row < len(data) // rows < row + 256
        step = len(data) // rows if padded else row
    if len(data) < rows * step:
        raise UnusableError(
            'fewer bytes than height * step', f'{len(data)} bytes for {rows} rows of {step}'
        )
    strides = (step, channels * dtype.itemsize, dtype.itemsize)
    return np.ndarray((rows, width, channels), dtype, data, strides=strides)


def _planar(message: Any, conversion: int, stride: int) -> BgrImage:
    if not (message.width and message.height):
        raise UnusableError('empty frame')
    if message.width % 2 or message.height % 2:
        raise UnusableError('YUV 4:2:0 image has an odd size')
    rows = max(1, message.height * 3 // 2)
    if message.step * rows > len(message.data) >= message.width * rows:
        # Some drivers count the colour plane into `step`, so that height * step is the whole size.
        planes = np.frombuffer(message.data, np.uint8)[: message.width * rows].reshape(rows, -1)
    else:
        planes = _values(message, 'u1', 1, rows)[..., 0]
    if stride > 1:
        height, width = (side // stride // 2 * 2 for side in (message.height, message.width))
        colour: Any = planes[message.height :].reshape(message.height // 2, -1, 2)
        light = cv2.resize(
            planes[: message.height], (width, height), interpolation=cv2.INTER_NEAREST
        )
        colour = cv2.resize(colour, (width // 2, height // 2), interpolation=cv2.INTER_NEAREST)
        planes = np.vstack([light, colour.reshape(-1, width)]).astype(np.uint8)
    bgr: Any = cv2.cvtColor(np.ascontiguousarray(planes), conversion)
    return np.asarray(bgr)
