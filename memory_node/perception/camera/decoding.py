"""Image and CompressedImage messages into BGR arrays, depth maps, and the files that are stored."""

import re
import struct
from enum import Enum
from functools import lru_cache
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from memory_node import images, validation
from memory_node.errors import InvalidInputError, LimitError
from memory_node.images import BgrImage
from memory_node.perception.camera import thermal
from memory_node.perception.camera.upright import turned_pixels
from memory_node.perception.camera.video import VideoFrame, codec_of
from memory_node.perception.topics import UnusableError

Depth = NDArray[np.float32]  # Metres; NaN where there is no reading

# Each encoding's bytes in a value, values in a pixel, and OpenCV's conversion to BGR.
_COLOUR_ENCODINGS: dict[str, tuple[int, int, int | None]] = {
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
_BAYER = {
    'rggb': cv2.COLOR_BayerBG2BGR,
    'bggr': cv2.COLOR_BayerRG2BGR,
    'gbrg': cv2.COLOR_BayerGR2BGR,
    'grbg': cv2.COLOR_BayerGB2BGR,
}
_COLOUR_ENCODINGS |= {
    f'bayer_{p}{8 * size}': (size, 1, code) for p, code in _BAYER.items() for size in (1, 2)
}
_PLANAR_ENCODINGS = {'nv12': cv2.COLOR_YUV2BGR_NV12, 'nv21': cv2.COLOR_YUV2BGR_NV21}
# One number in a pixel: its type, and its metres if it is depth
_SCALAR_ENCODINGS = {
    'mono16': ('u2', 0.001),
    '16uc1': ('u2', 0.001),
    '32fc1': ('f4', 1.0),
    '64fc1': ('f8', 1.0),
}
_MIN_THERMAL_COUNTS = 5000  # As millimetres: a view with no hole in it and nothing within 5 m

_UNSUPPORTED_CODECS = re.compile(r'rvl|theora|zstd|tiff|webp')
# compressed_image_transport's `format` is the raw encoding, the codec, and what that was given.
_COLOUR_LOST = re.compile(r'(bayer|yuv|uyvy|yuy|nv\d\d).*(compressed\s+mono|jpeg compressed\s*$)')
_RANGE_LOST = re.compile(r'(mono16|16uc1|32fc1|64fc1)\s*;\s*jpe?g')
_DEPTH_HEADER = struct.Struct('<iff')  # The method, then the two terms of inverse depth
_JPEG_HEADERS = 2048


class Content(Enum):
    """What an image's values are."""

    LIGHT = 'light'
    HEAT = 'heat'
    DEPTH = 'depth'


class Frame(NamedTuple):
    """An image message or a frame of video, with what its reader knows of it.

    Attributes:
        turns: The quarter turns that make it upright.
    """

    message: Any
    frame_id: str
    content: Content = Content.LIGHT
    turns: int = 0

    @property
    def data(self) -> Any:
        """Its bytes, as they came."""
        return self.message.data

    def size(self) -> tuple[int, int]:
        """Return its width and height, before it is turned."""
        message = self.message
        return (
            _image_file(message, 0)[2:]
            if _is_compressed(message)
            else (message.width, message.height)
        )

    def image(self, min_side: int | None) -> BgrImage:
        """Decode it, without turning it. It may be subsampled down to about `min_side`."""
        if isinstance(self.message, VideoFrame):
            return self.message.bgr(_stride(self.message, min_side))
        if self.content is Content.HEAT:
            grey = thermal.as_grey(_scalars(self.message, min_side))
            return np.asarray(cv2.cvtColor(grey, cv2.COLOR_GRAY2BGR))
        return decode_image(self.message, min_side)


def is_depth(message: Any) -> bool:
    """Tell whether a message's encoding is one that means depth, unless more is known."""
    if not _is_compressed(message):
        return _encoding(message) in _SCALAR_ENCODINGS.keys() - {'mono16'}
    form = message.format.lower()
    return 'compresseddepth' in form or form.startswith(('16uc1', '32fc1'))


def content_of(message: Any, hint: str) -> Content:
    """Tell what a message holds, given the `name_hint` of its topic.

    Drivers use both mono16 and 16UC1 for depth, for heat and for light.
    """
    if _is_compressed(message):
        start = bytes(message.data[:26])
        is_scalar = start[:4] == b'\x89PNG' and start[24:] == b'\x10\0'
        is_scalar |= '16uc1; compresseddepth' in message.format.lower()
    else:
        is_scalar = _encoding(message) in _SCALAR_ENCODINGS
    says_depth = is_depth(message)
    if not is_scalar:
        is_lost_depth = hint == 'depth' and _is_compressed(message) and _lacks_range(message)
        is_image = hint in ('thermal', 'infrared') or not (says_depth or is_lost_depth)
        return Content.LIGHT if is_image else Content.DEPTH
    if hint == 'depth':
        return Content.DEPTH
    if hint == 'thermal' or (hint and says_depth):
        return Content.HEAT
    values = _scalars(message, None)
    floor = _MIN_THERMAL_COUNTS if says_depth else 0
    if values.dtype.kind == 'u' and thermal.is_narrow_band(values, floor):
        return Content.HEAT
    return Content.DEPTH if says_depth else Content.LIGHT


def what_is_lost(message: Any) -> str:
    """Return why a compressed message is worse than the raw one, or '' if it is as good."""
    if codec_of(message) is not None:
        return 'it is video'
    form = message.format.lower()
    if _COLOUR_LOST.search(form):
        return 'the compressed transport has spoilt the colours of this camera'
    if _lacks_range(message):
        return 'the compressed transport has cut its values to 8 bits'
    is_known = bytes(message.data[:4]).startswith((b'\xff\xd8', b'\x89PNG'))
    return '' if is_known or 'compresseddepth' in form else 'it is neither JPEG nor PNG'


def decode_image(message: Any, min_side: int | None = None) -> BgrImage:
    """Decode an image. With `min_side`, it may be subsampled down to about that size."""
    return (_compressed_image if _is_compressed(message) else _raw_image)(message, min_side)


def decode_depth(message: Any, min_side: int | None = None) -> Depth:
    """Decode a depth image. With `min_side`, it may be subsampled down to about that size."""
    return (_compressed_depth if _is_compressed(message) else _raw_depth)(message, min_side)


def check_depth(message: Any) -> None:
    """Raise UnusableError for a depth image of the wrong size or format, without decoding it."""
    if _is_compressed(message):
        _depth_file(message)
    else:
        _scalars(message, None)


def as_jpeg(frame: Frame, max_side: int, *, fast: bool = False) -> bytes:
    """Return an image as it is stored. If `fast`, a large one is subsampled before scaling."""
    compressed = _is_compressed(frame.message)
    is_plain = compressed and frame.content is Content.LIGHT and not frame.turns
    if is_plain and (own := _own_jpeg(frame.message, max_side)):
        return own
    image = frame.image(max_side if fast or compressed else None)
    image = images.scaled_down(image, max_side, cv2.INTER_AREA)
    return images.encode(turned_pixels(image, frame.turns))


def as_depth_png(message: Any, max_side: int, turns: int) -> bytes:
    """Return depth as a 16-bit PNG in millimetres, with 0 for no reading or one out of range."""
    metres = images.scaled_down(decode_depth(message), max_side, cv2.INTER_NEAREST)
    millimetres = np.rint(np.where(metres < 65.535, metres, 0) * 1000).astype(np.uint16)
    return cv2.imencode('.png', turned_pixels(millimetres, turns))[1].tobytes()


def _is_compressed(message: Any) -> bool:
    return hasattr(message, 'format')


def _lacks_range(message: Any) -> bool:
    return bool(_RANGE_LOST.match(message.format.lower()))


def _raw_image(message: Any, min_side: int | None) -> BgrImage:
    encoding = _encoding(message)
    if encoding in _PLANAR_ENCODINGS:
        return _planar(message, _PLANAR_ENCODINGS[encoding], _stride(message, min_side))
    if encoding not in _COLOUR_ENCODINGS:
        raise UnusableError(f'unsupported encoding {validation.shown(message.encoding)}')
    size, channels, conversion = _COLOUR_ENCODINGS[encoding]
    values = _values(message, f'u{size}', channels, message.height)
    if channels == 2 and message.width % 2:
        raise UnusableError('YUV 4:2:2 image has an odd width')
    mosaic = encoding.startswith('bayer')
    if mosaic and min(message.width, message.height) < 3:
        raise UnusableError('Bayer image is too small')
    if (stride := _stride(message, min_side)) > 1:
        if mosaic:  # An odd stride keeps the pattern.
            values = values[:: (stride - 1) | 1, :: (stride - 1) | 1]
        elif channels == 2:  # Two pixels share their colour, so they stay together.
            pairs = _subsampled(values.reshape(len(values), -1, 4), stride)
            values = pairs.reshape(len(pairs), -1, 2)
        else:
            values = _subsampled(values, stride)
    if size == 2:
        values = _eight_bit(values)
    bgr: Any = values if conversion is None else cv2.cvtColor(values, conversion)
    return np.ascontiguousarray(bgr)


def _raw_depth(message: Any, min_side: int | None) -> Depth:
    return _in_metres(_scalars(message, min_side), _SCALAR_ENCODINGS[_encoding(message)][1])


def _scalars(message: Any, min_side: int | None) -> NDArray[Any]:
    """Return the numbers of an image that has one in each pixel."""
    if _is_compressed(message):
        values = _decode(_depth_file(message), cv2.IMREAD_ANYDEPTH)
    else:
        kind = _SCALAR_ENCODINGS[_encoding(message)][0]
        values = _values(message, kind, 1, message.height)[..., 0]
    stride = max(1, min(values.shape) // min_side) if min_side else 1
    return np.asarray(values[::stride, ::stride])


def _in_metres(values: NDArray[Any], scale: float) -> Depth:
    """Scale depth values to metres, with NaN where there is no reading."""
    with np.errstate(invalid='ignore', over='ignore'):
        metres = values.astype(np.float32) * np.float32(scale)
        metres[~(np.isfinite(metres) & (metres > 0))] = np.nan
    return metres


def _eight_bit(values: NDArray[Any]) -> BgrImage:
    """Reduce 16-bit values. Many cameras fill only the low 10, 12 or 14 bits."""
    highest = int(values.max())
    bits = next(bits for bits in (8, 10, 12, 14, 16) if highest < 2**bits)
    reduced: BgrImage = (values >> (bits - 8)).astype(np.uint8)
    return reduced


def _encoding(message: Any) -> str:
    return _normalised(message.encoding)


@lru_cache(maxsize=64)
def _normalised(encoding: str) -> str:
    return re.sub(r'^(8u|16u|32f|64f)$', r'\1c1', encoding.strip().lower())


def _stride(message: Any, min_side: int | None) -> int:
    return max(1, int(min(message.width, message.height)) // min_side) if min_side else 1


def _subsampled(values: NDArray[Any], stride: int) -> NDArray[Any]:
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


def _compressed_image(message: Any, min_side: int | None) -> BgrImage:
    data, media_type, width, height = _image_file(message, 0)
    form = message.format.lower()
    mosaic = re.match(r'\s*bayer_(rggb|bggr|gbrg|grbg)(?!.*compressed\s+(mono|bgr|rgb))', form)
    if mosaic or media_type == images.PNG:
        values = _decode(data, cv2.IMREAD_UNCHANGED)
        values = _eight_bit(values) if values.dtype == np.uint16 else values
        if values.ndim == 2:
            conversion = _BAYER[mosaic[1]] if mosaic else cv2.COLOR_GRAY2BGR
            values = cv2.cvtColor(values, conversion)
    else:
        smallest = min(width, height) / min_side if min_side else 1
        values = _decode(data, images.reduction(smallest))
    # What follows 'compressed' is the order that the codec was given, and so gives back.
    swapped = re.search(r'compressed\s+rgb', form)
    return np.ascontiguousarray(values[..., 2::-1] if swapped else values[..., :3])


def _own_jpeg(message: Any, max_side: int) -> bytes | None:
    """Return the message's own JPEG if it can be kept as it is."""
    data, media_type, width, height = _image_file(message, 0)
    plain = not re.search(r'bayer|compressed\s+rgb', message.format.lower())
    fits = media_type == images.JPEG and max(width, height) <= max_side
    lean = len(data) <= width * height + _JPEG_HEADERS  # Some drivers send their whole buffer.
    return data if plain and fits and lean else None


def _compressed_depth(message: Any, min_side: int | None) -> Depth:
    """Decode the PNG of compressed_depth_image_transport."""
    values = _scalars(message, min_side)
    if not (_has_depth_header(message) and message.format.lower().lstrip().startswith('32f')):
        return _in_metres(values, 0.001)
    _, scale, shift = _DEPTH_HEADER.unpack(bytes(message.data[: _DEPTH_HEADER.size]))
    with np.errstate(all='ignore'):
        return _in_metres(np.where(values > 0, scale / (values - shift), 0), 1)


def _has_depth_header(message: Any) -> bool:
    return not bytes(message.data[:4]).startswith((b'\x89PNG', b'\xff\xd8'))


def _depth_file(message: Any) -> bytes:
    """Return the 16-bit PNG in a message."""
    data, media_type, _, _ = _image_file(message, _DEPTH_HEADER.size * _has_depth_header(message))
    if media_type != images.PNG or data[24:26] != b'\x10\0':  # The bit depth, and greyscale
        raise UnusableError(
            'compressed depth is not a 16-bit PNG', 'record its raw topic, or compressedDepth'
        )
    if data.rfind(b'IEND') < 0:
        raise UnusableError('broken image', 'the PNG is cut short')
    return data


def _image_file(message: Any, skip: int) -> tuple[bytes, str, int, int]:
    """Return the file, its media type and its size, by its signature and not by `format`."""
    data = bytes(message.data)[skip:]
    if not data:
        raise UnusableError('empty frame')
    try:
        return data, *images.inspect(data)
    except LimitError as error:
        raise UnusableError('frame too large', str(error)) from None
    except InvalidInputError as error:
        if codec := _UNSUPPORTED_CODECS.search(message.format.lower()):
            name = codec[0].upper()
            raise UnusableError(f'unsupported compression {name}', message.format) from None
        raise UnusableError('broken image', str(error)) from None


def _decode(data: bytes, flags: int) -> Any:
    try:
        return images.decode(data, flags)
    except InvalidInputError as error:
        raise UnusableError('broken image', str(error)) from None
