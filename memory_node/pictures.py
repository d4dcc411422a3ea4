"""Pictures as BGR arrays and as JPEG or PNG bytes.

OpenCV is imported on first use, so that a memory of text alone never pays for it.
"""

import struct
from typing import Any

import numpy as np
from numpy.typing import NDArray

from memory_node import limits
from memory_node.errors import InvalidInputError, LimitError

Picture = NDArray[np.uint8]
JPEG = 'image/jpeg'
PNG = 'image/png'
_JPEG_QUALITY = 90
_JPEG_LONGEST_SIDE = 65_500
_JPEG_FRAME_MARKERS = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}


def check_size(width: int, height: int) -> None:
    """Refuse a picture that is empty or over the pixel limit."""
    if width <= 0 or height <= 0:
        raise InvalidInputError(f'image is empty ({width} x {height})')
    if width * height > limits.IMAGE_PIXELS or max(width, height) > _JPEG_LONGEST_SIDE:
        raise LimitError(
            f'image is {width} x {height}; the limit is {limits.IMAGE_PIXELS} pixels, '
            f'and {_JPEG_LONGEST_SIDE} a side'
        )


def inspect(data: bytes) -> tuple[str, int, int]:
    """Return the media type, width and height that a file declares, without decoding it.

    Raises:
        InvalidInputError: It is neither JPEG nor PNG, or declares a size over the limit.
    """
    if len(data) > limits.ATTACHMENT_BYTES:
        raise LimitError(f'image is {len(data)} bytes; the limit is {limits.ATTACHMENT_BYTES}')
    try:
        if data.startswith(b'\x89PNG\r\n\x1a\n'):
            media_type, (width, height) = PNG, struct.unpack_from('>II', data, 16)
        elif data.startswith(b'\xff\xd8'):
            media_type, (height, width) = JPEG, _jpeg_size(data)
        else:
            raise InvalidInputError('image cannot be decoded: it is neither JPEG nor PNG')
    except (struct.error, IndexError, ValueError) as error:
        if isinstance(error, InvalidInputError):
            raise
        raise InvalidInputError('image cannot be decoded: its header is cut short') from None
    check_size(width, height)
    return media_type, width, height


def decode(data: bytes, flags: int | None = None) -> NDArray[Any]:
    """Decode JPEG or PNG bytes: to 8-bit BGR, or as OpenCV's `IMREAD_*` `flags` say."""
    import cv2

    media_type, _, _ = inspect(data)
    try:
        picture = cv2.imdecode(
            np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR if flags is None else flags
        )
    except cv2.error:
        picture = None
    if picture is None:
        raise InvalidInputError(f'image cannot be decoded: the {media_type} data is broken')
    return picture


def encode(picture: Picture) -> bytes:
    """Compress a BGR array as JPEG."""
    import cv2

    return cv2.imencode('.jpg', picture, [cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY])[1].tobytes()


def as_file(image: Any) -> tuple[bytes, str]:
    """Return a caller's image, an array or the bytes of a file, as sound bytes and their type."""
    if isinstance(image, bytes | bytearray | memoryview):
        data = bytes(image)
        decode(data)
        return data, inspect(data)[0]
    if not isinstance(image, np.ndarray):
        raise InvalidInputError(
            f'image must be a BGR array or JPEG or PNG bytes, not {type(image).__name__}'
        )
    if image.dtype != np.uint8:
        raise InvalidInputError(f'image must hold uint8, not {image.dtype}')
    if image.ndim != 2 and not (image.ndim == 3 and image.shape[2] in (1, 3, 4)):
        raise InvalidInputError(f'image must be grey, BGR or BGRA, not of shape {image.shape}')
    check_size(image.shape[1], image.shape[0])
    return encode(np.ascontiguousarray(image[..., :3] if image.ndim == 3 else image)), JPEG


def _jpeg_size(data: bytes) -> tuple[int, ...]:
    at = 2
    while True:
        at = data.index(b'\xff', at)
        marker = data[at + 1]
        if marker in _JPEG_FRAME_MARKERS:
            return struct.unpack_from('>HH', data, at + 5)
        if marker in (0x00, 0x01, 0xFF) or 0xD0 <= marker <= 0xD9:  # These carry no length.
            at += 1
        else:
            at += 2 + struct.unpack_from('>H', data, at + 2)[0]
