"""A picture file to pixels to a vector."""

import cv2
import numpy as np
from numpy.typing import NDArray

from memory_node import images
from memory_node.encoders.manifest import ImageManifest
from memory_node.encoders.resize import resize
from memory_node.encoders.session import Session
from memory_node.errors import ModelError
from memory_node.validation import Vector

# Beyond this many times the model's size, a cheap box filter shrinks the picture first.
_LARGEST_BICUBIC_STEP = 4


class ImageTower:
    """An image graph with its preprocessing."""

    def __init__(self, manifest: ImageManifest, session: Session) -> None:
        self.session = session
        self._manifest = manifest
        if len(session.inputs) != 1:
            raise ModelError(
                f'{session.path} has the inputs {", ".join(session.inputs)}; '
                'an image model takes pixels alone'
            )
        cv2.setNumThreads(0)

    def embed(self, data: bytes) -> Vector:
        manifest = self._manifest
        feeds = dict.fromkeys(self.session.inputs, pixels(images.decode(data), manifest))
        return self.session.embed(feeds, manifest.pooling, manifest.dimension)


def pixels(picture: images.BgrImage, manifest: ImageManifest) -> NDArray[np.float32]:
    """Turn a BGR picture into the batch of one that the graph takes."""
    height, width = picture.shape[:2]
    if manifest.fit == 'crop':
        side = min(height, width)
        top, left = (height - side) // 2, (width - side) // 2
        picture, height, width = picture[top : top + side, left : left + side], side, side
    most = _LARGEST_BICUBIC_STEP * manifest.size
    if max(height, width) > most:
        smaller = (min(width, most), min(height, most))
        picture = np.asarray(cv2.resize(picture, smaller, interpolation=cv2.INTER_AREA))
    # Channels first, since NumPy is slow along an axis of three.
    planes = np.ascontiguousarray(resize(picture, manifest.size).transpose(2, 0, 1))
    planes = planes[::-1] if manifest.channels == 'rgb' else planes
    mean, std = np.array([manifest.mean, manifest.std], np.float32)[..., None, None]
    planes = (planes.clip(0, 255) / 255 - mean) / std
    batch = planes if manifest.layout == 'nchw' else planes.transpose(1, 2, 0)
    return np.ascontiguousarray(batch[None], np.float32)
