"""Camera topics."""

from types import ModuleType
from typing import Any

import cv2

from memory_node import pictures
from memory_node.perception import compressed_images, keyframes, raw_images
from memory_node.perception.scene import Offer, Reader, Scene, Sense

_LEAST_PERIOD = 0.09


def codec_of(message: Any) -> ModuleType:
    """Return the module that decodes an Image or a CompressedImage."""
    return compressed_images if hasattr(message, 'format') else raw_images


def as_jpeg(message: Any, longest_side: int) -> bytes:
    """Return a frame as it is stored."""
    codec = codec_of(message)
    if codec is compressed_images and (own := compressed_images.as_stored(message, longest_side)):
        return own
    picture = codec.picture(message)
    height, width = picture.shape[:2]
    if (scale := longest_side / max(height, width)) < 1:
        size = (max(1, round(width * scale)), max(1, round(height * scale)))
        picture = cv2.resize(picture, size, interpolation=cv2.INTER_AREA)
    return pictures.encode(picture)


class Cameras(Sense):
    """What the robot sees."""

    def readers(self, offer: Offer) -> list[Reader] | str:
        """Take Image and CompressedImage."""
        if offer.type_name not in ('sensor_msgs/msg/Image', 'sensor_msgs/msg/CompressedImage'):
            return []
        return [CameraReader(offer.topic, self.scene)]


class CameraReader(Reader):
    """Looks at a small version of about ten frames a second, and stores the keyframes."""

    def __init__(self, topic: str, scene: Scene) -> None:
        super().__init__(topic, scene)
        self._keyframes = keyframes.Keyframes(scene.config)
        self._looked: float | None = None

    def read(self, message: Any) -> str | None:
        """Store the frame if it is a keyframe."""
        scene, codec = self.scene, codec_of(message)
        if codec.is_depth(message):
            return 'depth is not a picture'
        time = self.time_of(message)
        period = min(_LEAST_PERIOD, scene.config.keyframe_interval)
        if self._looked is not None and abs(time - self._looked) < period:
            return 'between sampled frames'
        small = codec.picture(message, keyframes.LEAST_SIDE)
        self._looked = time
        for tell in scene.on_frame:
            tell(self.topic, time, message)
        pose = scene.whereabouts.pose(time)
        if reason := self._keyframes.passes_over(small, time, pose, scene.backlog()):
            return reason
        self.emit(time, kind='observation', image=as_jpeg(message, scene.config.keyframe_max_side))
        return None
