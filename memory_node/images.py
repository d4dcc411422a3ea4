"""Images as BGR arrays and as JPEG or PNG bytes.

OpenCV is imported on first use, so that a memory of text alone never pays for it. A client of the
node may have no OpenCV at all: it can still send images, and the node decodes them.
"""

import importlib.util
import struct
import sys
import zlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from memory_node import validation
from memory_node.errors import InvalidInputError, LimitError, UnavailableError

BgrImage = NDArray[np.uint8]
IMAGE = 'image'  # The attachment that the image model embeds
DEPTH = 'depth'  # A 16-bit PNG in millimetres, with 0 for no reading
# Attachments of this media type are the node's own working data, which `Episode` does not list.
INTERNAL = 'application/x-memory-node'
CAMERA, REGIONS = '.camera', '.regions'
JPEG = 'image/jpeg'
PNG = 'image/png'
_PNG_MAGIC = b'\x89PNG\r\n\x1a\n'
_JPEG_QUALITY = 90
_JPEG_LONGEST_SIDE = 65_500
_JPEG_FRAME_MARKERS = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}


def check_size(width: int, height: int) -> None:
    """Refuse an image that is empty or over the pixel limit."""
    if width <= 0 or height <= 0:
        raise InvalidInputError(f'image is empty ({width} x {height})')
    if width * height > validation.MAX_IMAGE_PIXELS or max(width, height) > _JPEG_LONGEST_SIDE:
        raise LimitError(
            f'image is {width} x {height}; the limit is {validation.MAX_IMAGE_PIXELS} pixels, '
            f'and {_JPEG_LONGEST_SIDE} a side'
        )


def inspect(data: bytes) -> tuple[str, int, int]:
    """Return the media type, width and height that a file declares, without decoding it.

    Raises:
        InvalidInputError: It is neither JPEG nor PNG, or declares a size over the limit.
    """
    if len(data) > validation.MAX_ATTACHMENT_BYTES:
        raise LimitError(
            f'image is {len(data)} bytes; the limit is {validation.MAX_ATTACHMENT_BYTES}'
        )
    try:
        if data.startswith(_PNG_MAGIC):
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
    if not _has_opencv():
        raise UnavailableError('decoding an image needs OpenCV; `attachment` returns its bytes')
    import cv2

    media_type, _, _ = inspect(data)
    try:
        image = cv2.imdecode(
            np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR if flags is None else flags
        )
    except cv2.error:
        image = None
    if image is None:
        raise InvalidInputError(f'image cannot be decoded: the {media_type} data is broken')
    return image


def reduction(at_most: float) -> int:
    """Return the flags to decode smaller by up to a factor, which is much faster for a JPEG."""
    import cv2

    by = next((by for by in (8, 4, 2) if by <= at_most), None)
    return int(getattr(cv2, f'IMREAD_REDUCED_COLOR_{by}') if by else cv2.IMREAD_COLOR)


def scaled_down(values: Any, max_side: int, interpolation: int) -> Any:
    """Resize an array so that neither side is longer than `max_side`."""
    import cv2

    height, width = values.shape[:2]
    if (scale := max_side / max(height, width)) >= 1:
        return values
    size = (max(1, round(width * scale)), max(1, round(height * scale)))
    return cv2.resize(values, size, interpolation=interpolation)


def encode(image: BgrImage) -> bytes:
    """Compress a BGR array as JPEG."""
    import cv2

    return cv2.imencode('.jpg', image, [cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY])[1].tobytes()


def as_file(image: Any) -> tuple[bytes, str]:
    """Return a caller's image, an array or the bytes of a file, as sound bytes and their type."""
    if isinstance(image, bytes | bytearray | memoryview):
        data = bytes(image)
        media_type = inspect(data)[0]
        if _has_opencv():  # A JPEG that is decoded smaller is still read to its end.
            decode(data, reduction(8 if media_type == JPEG else 1))
        return data, media_type
    if not isinstance(image, np.ndarray):
        raise InvalidInputError(
            f'image must be a BGR array or JPEG or PNG bytes, not {type(image).__name__}'
        )
    if image.dtype != np.uint8:
        raise InvalidInputError(f'image must hold uint8, not {image.dtype}')
    if image.ndim != 2 and not (image.ndim == 3 and image.shape[2] in (1, 3, 4)):
        raise InvalidInputError(f'image must be grey, BGR or BGRA, not of shape {image.shape}')
    check_size(image.shape[1], image.shape[0])
    pixels = np.ascontiguousarray(image[..., :3] if image.ndim == 3 else image)
    return (encode(pixels), JPEG) if _has_opencv() else (_png(pixels), PNG)


def _has_opencv() -> bool:
    # While another thread imports it, it has no spec yet, and `find_spec` would raise.
    return bool(sys.modules.get('cv2') or importlib.util.find_spec('cv2'))


def _png(pixels: BgrImage) -> bytes:
    height, width, channels = np.atleast_3d(pixels).shape
    rows = np.pad(np.atleast_3d(pixels)[..., ::-1].reshape(height, -1), ((0, 0), (1, 0)))
    header = struct.pack('>IIBB3x', width, height, 8, 2 if channels == 3 else 0)
    chunks = b'IHDR' + header, b'IDAT' + zlib.compress(rows.tobytes(), 1), b'IEND'
    return _PNG_MAGIC + b''.join(
        struct.pack(f'>I{len(chunk)}sI', len(chunk) - 4, chunk, zlib.crc32(chunk))
        for chunk in chunks
    )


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
