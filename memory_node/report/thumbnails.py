"""Small copies of stored pictures."""

from memory_node import images
from memory_node.images import BgrImage

_QUALITY = 70


def shrunk(data: bytes, side: int) -> BgrImage:
    """Decode a JPEG or PNG so that neither side is longer than `side`.

    Raises:
        InvalidInputError: It cannot be decoded.
    """
    import cv2

    _, width, height = images.inspect(data)
    # A JPEG decodes several times faster at a fraction of its size.
    reductions = (
        (8, cv2.IMREAD_REDUCED_COLOR_8),
        (4, cv2.IMREAD_REDUCED_COLOR_4),
        (2, cv2.IMREAD_REDUCED_COLOR_2),
    )
    most = min(max(width, height) // side, width, height)
    picture = images.decode(data, next((flag for by, flag in reductions if by <= most), None))
    scale = side / max(picture.shape[:2])
    if scale < 1:
        size = [max(1, round(length * scale)) for length in picture.shape[1::-1]]
        picture = cv2.resize(picture, (size[0], size[1]), interpolation=cv2.INTER_AREA)
    return picture


def encode(picture: BgrImage) -> bytes:
    """Compress a BGR array as a JPEG that is good enough to look at."""
    import cv2

    options = [cv2.IMWRITE_JPEG_QUALITY, _QUALITY, cv2.IMWRITE_JPEG_OPTIMIZE, 1]
    return cv2.imencode('.jpg', picture, options)[1].tobytes()
