"""sensor_msgs/CompressedImage into a BGR picture or a depth map."""

import re
import struct
from typing import Any

import cv2
import numpy as np

from memory_node import images
from memory_node.errors import InvalidInputError, LimitError
from memory_node.images import BgrImage
from memory_node.perception import raw_images
from memory_node.perception.counts import UnusableError
from memory_node.perception.raw_images import Depth

_REFUSED = re.compile(r'rvl|h\.?26[45]|hevc|av1|vp[89]|theora|zstd|tiff|webp')
_DEPTH_HEADER = struct.Struct('<iff')  # The method, then the two terms of inverse depth
_JPEG_HEADERS = 2048
_REDUCED = {
    8: cv2.IMREAD_REDUCED_COLOR_8,
    4: cv2.IMREAD_REDUCED_COLOR_4,
    2: cv2.IMREAD_REDUCED_COLOR_2,
}


def is_depth(message: Any) -> bool:
    """Tell whether a CompressedImage holds distances."""
    form = message.format.lower()
    return 'compresseddepth' in form or (form.startswith('16uc1') and 'png' in form)


def picture(message: Any, least_side: int | None = None) -> BgrImage:
    """Decode a picture. With `least_side`, a JPEG may be decoded at a fraction of its size."""
    data, media_type, width, height = _file(message, 0)
    form = message.format.lower()
    mosaic = re.match(r'\s*bayer_(rggb|bggr|gbrg|grbg)', form)
    if mosaic or media_type == images.PNG:
        values = _decode(data, cv2.IMREAD_UNCHANGED)
        values = raw_images.eight_bit(values) if values.dtype == np.uint16 else values
        if values.ndim == 2:
            conversion = raw_images.BAYER[mosaic[1]] if mosaic else cv2.COLOR_GRAY2BGR
            values = cv2.cvtColor(values, conversion)
    else:
        smallest = min(width, height) / least_side if least_side else 1
        flags = next((flag for by, flag in _REDUCED.items() if by <= smallest), cv2.IMREAD_COLOR)
        values = _decode(data, flags)
    # What follows 'compressed' is the order that the codec was given, and so gives back.
    swapped = re.search(r'compressed\s+rgb', form)
    return np.ascontiguousarray(values[..., 2::-1] if swapped else values[..., :3])


def as_stored(message: Any, longest_side: int) -> bytes | None:
    """Return the message's own JPEG if it can be kept as it is."""
    data, media_type, width, height = _file(message, 0)
    plain = not re.search(r'bayer|compressed\s+rgb', message.format.lower())
    fits = media_type == images.JPEG and max(width, height) <= longest_side
    lean = len(data) <= width * height + _JPEG_HEADERS  # Some drivers send their whole buffer.
    return data if plain and fits and lean else None


def check_depth(message: Any) -> None:
    """Refuse depth that is not a whole 16-bit PNG, without decoding it."""
    _depth_file(message)


def depth(message: Any, least_side: int | None = None) -> Depth:
    """Decode the PNG of compressed_depth_image_transport, thinned to about `least_side`."""
    data, has_header = _depth_file(message)
    values = _decode(data, cv2.IMREAD_ANYDEPTH)
    stride = max(1, min(values.shape) // least_side) if least_side else 1
    values = values[::stride, ::stride]
    if not (has_header and message.format.lower().lstrip().startswith('32f')):
        return raw_images.in_metres(values, 0.001)
    _, scale, shift = _DEPTH_HEADER.unpack(bytes(message.data[: _DEPTH_HEADER.size]))
    with np.errstate(all='ignore'):
        return raw_images.in_metres(np.where(values > 0, scale / (values - shift), 0), 1)


def _depth_file(message: Any) -> tuple[bytes, bool]:
    """Return the PNG, and whether a header comes before it."""
    has_header = bytes(message.data[:4]) != b'\x89PNG'
    data, media_type, _, _ = _file(message, _DEPTH_HEADER.size * has_header)
    if media_type != images.PNG or data[24:26] != b'\x10\0':  # Its bits, and that it is grey
        raise UnusableError('compressed depth is not a 16-bit PNG')
    if data.rfind(b'IEND') < 0:
        raise UnusableError('broken image', 'the PNG is cut short')
    return data, has_header


def _file(message: Any, skip: int) -> tuple[bytes, str, int, int]:
    """Return the file and what it declares. Its own signature counts, not `format`'s spelling."""
    data = bytes(message.data)[skip:]
    if not data:
        raise UnusableError('empty frame')
    try:
        return data, *images.inspect(data)
    except LimitError as error:
        raise UnusableError('frame too large', str(error)) from None
    except InvalidInputError as error:
        if codec := _REFUSED.search(message.format.lower()):
            name = re.sub(r'^H\.?', 'H.', codec[0].upper()) if codec[0][-1] in '45' else codec[0]
            raise UnusableError(f'unsupported compression {name.upper()}', message.format) from None
        raise UnusableError('broken image', str(error)) from None


def _decode(data: bytes, flags: int) -> Any:
    try:
        return images.decode(data, flags)
    except InvalidInputError as error:
        raise UnusableError('broken image', str(error)) from None
