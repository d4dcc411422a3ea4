"""Camera topics: one stream of photos and one of depth for each camera."""

from typing import Any

from memory_node.perception import selection
from memory_node.perception.camera import Camera
from memory_node.perception.camera_names import Stream, camera_of, is_same_device, stream_of
from memory_node.perception.depth import DepthFrames
from memory_node.perception.detections import Detections
from memory_node.perception.frame_files import codec_of
from memory_node.perception.scene import Offer, Reader, Scene, Sense

_IMAGES = ('sensor_msgs/msg/Image', 'sensor_msgs/msg/CompressedImage')


class Cameras(Sense):
    """What the robot sees."""

    def __init__(self, scene: Scene) -> None:
        super().__init__(scene)
        self._offered: dict[str, Stream] = {}
        self._taken: dict[str, _ImageReader] = {}
        self._cameras: dict[str, Camera] = {}
        self._detections = Detections(scene, self._cameras)

    def readers(self, offer: Offer) -> list[Reader] | str:
        """Take the best Image or CompressedImage of each camera, and what detectors say."""
        if offer.type_name not in _IMAGES:
            readers = self._detections.readers(offer)
        elif reason := self._why_not(offer):
            return reason
        else:
            reader = self._taken[offer.topic] = _ImageReader(offer, self.scene)
            readers = [reader]
        if readers and isinstance(readers, list):
            self._connect()
        return readers

    def tick(self) -> None:
        """Stop waiting for depth that is overdue."""
        if self._detections.detectors:
            self._detections.catch_up()
        for camera in self._cameras.values():
            if camera.depth:
                camera.complete()

    def settle(self) -> None:
        """Make do with what has come."""
        for camera in self._cameras.values():
            camera.settle()
        self._detections.catch_up(ended=True)

    def _why_not(self, offer: Offer) -> str:
        present = [stream_of(topic) for topic, kind in offer.others.items() if kind in _IMAGES]
        self._offered |= {stream.topic: stream for stream in present}
        stream = stream_of(offer.topic)
        if stream.drawn and not offer.named:
            return 'a drawing, not a camera'
        taken = [r for r in self._taken.values() if not r.replaced and self._vies(stream, r.stream)]
        if not offer.named:
            rivals = [other for other in present if self._vies(stream, other)]
            best = min([stream, *rivals], key=self._rank)
            # A subscription is never given up, so only a better picture is worth a second one.
            held = [
                reader.stream for reader in taken if reader.named or reader.stream.loss <= best.loss
            ]
            if held or best != stream:
                return f'same camera as {(held[0] if held else best).topic}'
            if stream.depth and stream.loss[0] and offer.topic.rpartition('/')[0] in self._offered:
                return 'not a depth topic'
        for reader in taken:
            reader.replaced = not reader.named
        return ''

    def _vies(self, a: Stream, b: Stream) -> bool:
        return a.depth == b.depth and not b.drawn and self._camera_of(a) == self._camera_of(b)

    def _rank(self, stream: Stream) -> tuple[Any, ...]:
        named = selection.is_named(stream.topic, self.scene.config.topics)
        return not named, stream.loss, stream.cost, stream.topic

    def _camera_of(self, stream: Stream) -> tuple[str, ...]:
        return camera_of(stream, self._offered.values())

    def _connect(self) -> None:
        """Give each camera its depth. Depth that no camera takes is a camera itself."""
        readers = [reader for reader in self._taken.values() if not reader.replaced]
        readers.sort(key=lambda reader: self._rank(reader.stream))
        photos = [reader for reader in readers if not reader.stream.depth]
        depths = [reader for reader in readers if reader.stream.depth]
        for reader in readers:
            reader.serves, reader.alone = [], True
        for photo in photos:
            name = self._camera_of(photo.stream)
            fitting = [d for d in depths if is_same_device(name, self._camera_of(d.stream))]
            fitting.sort(key=lambda depth: self._camera_of(depth.stream) != name)
            for depth in fitting:
                depth.alone = False
            if fitting:
                photo.camera.depth = fitting[0].depth
                fitting[0].serves.append(photo.camera)
        self._cameras.clear()
        self._cameras |= {reader.topic: reader.camera for reader in readers if reader.alone}
        for camera in self._cameras.values() if self._detections.detectors else ():
            camera.expect_detections()


class _ImageReader(Reader):
    """Reads photos or depth. A message's encoding says which, whatever its topic is called."""

    def __init__(self, offer: Offer, scene: Scene) -> None:
        super().__init__(offer.topic, scene)
        self.named = offer.named
        self.stream = stream_of(offer.topic)
        self.camera = Camera(offer.topic, scene)
        self.depth = DepthFrames(offer.topic)
        self.serves: list[Camera] = []
        self.alone = True
        self.replaced = False

    def read(self, message: Any) -> str | None:
        if self.replaced:
            return 'a better stream of this camera appeared'
        time = self.time_of(message)
        if not codec_of(message).is_depth(message):
            return self.camera.see(time, message) if self.alone or self.named else 'not depth'
        self.depth.add(time, message)
        if self.alone:
            self.camera.depth = self.depth
            return self.camera.see(time, message, self.depth)
        for camera in self.serves:
            camera.complete()
        return None
