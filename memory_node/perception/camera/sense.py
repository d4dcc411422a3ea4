"""Chooses one image topic and one depth topic for each camera, and joins the two."""

import re
from collections.abc import Mapping
from typing import Any

from memory_node.perception.camera.calibration import CAMERA_INFO, CameraInfoReader, CameraModels
from memory_node.perception.camera.detection_messages import DETECTION_TYPES
from memory_node.perception.camera.detections import Detections
from memory_node.perception.camera.frames import CameraRecorder
from memory_node.perception.camera.readers import ImageReader
from memory_node.perception.camera.streams import (
    Stream,
    info_namespace,
    is_same_device,
    parse_stream,
)
from memory_node.perception.camera.video import NEEDS_PYAV, VIDEO_TYPES, has_pyav
from memory_node.perception.sense import PerceptionContext, Sense, TopicReader
from memory_node.perception.topics import TopicInfo, camera_namespace, is_named

_IMAGES = {'sensor_msgs/msg/Image', 'sensor_msgs/msg/CompressedImage'}


class Cameras(Sense):
    """Image and video topics, their CameraInfo, and the detections made from them."""

    def __init__(self, context: PerceptionContext) -> None:
        super().__init__(context)
        self._known: dict[str, Stream] = {}
        self._readers: dict[str, ImageReader] = {}
        self._spares: dict[str, ImageReader] = {}  # By the topic that each may stand in for
        self._cameras: dict[str, CameraRecorder] = {}
        self._models = CameraModels(context)
        self._detections = Detections(context, self._cameras, self._models)

    def readers(self, info: TopicInfo) -> list[TopicReader] | str:
        """Read the best stream of each camera, its CameraInfo, and detections."""
        if info.type_name == CAMERA_INFO:
            reader = CameraInfoReader(info.topic, self.context, self._models)
            return self._why_unneeded(info) or [reader]
        is_stream = info.type_name in _IMAGES or info.type_name in VIDEO_TYPES
        readers = self._add_stream(info) if is_stream else self._detections.readers(info)
        if readers and isinstance(readers, list):
            self._connect()
        return readers

    def tick(self) -> None:
        """Give keyframes what has come late, and stop waiting for what is overdue."""
        if self._detections.detectors:
            self._detections.catch_up()
            self._detections.look_for_the_silent()
        for camera in self._cameras.values():
            camera.calibrate()
            if camera.depth:
                camera.complete()

    def flush(self) -> None:
        """Complete the keyframes and detections with what has arrived so far."""
        for camera in self._cameras.values():
            camera.flush()
        self._detections.catch_up(final=True)

    def _streams(self, types: Mapping[str, str]) -> list[Stream]:
        """Return the streams that can be read, and remember their names."""
        readable = _IMAGES | VIDEO_TYPES if has_pyav() else _IMAGES
        streams = [parse_stream(topic, kind) for topic, kind in types.items() if kind in readable]
        self._known |= {stream.topic: stream for stream in streams}
        return streams

    def _why_unneeded(self, info: TopicInfo) -> str:
        """Decline a CameraInfo that nothing would use, since each comes at the frame rate."""
        kinds = {*info.others.values(), *self._detections.detectors.values()}
        if info.named or kinds & DETECTION_TYPES:
            return ''
        streams = {*self._streams(info.others), *(one.stream for one in self._readers.values())}
        namespace = camera_namespace(info.topic)
        beside = [stream for stream in streams if info_namespace(stream.topic) == namespace]
        for stream in beside:
            rivals = [other for other in streams if self._competes(stream, other)]
            best = min([stream, *rivals], key=self._rank)
            named = is_named(stream.topic, self.context.config.topics)
            # The best stream may be a copy, in a namespace with no CameraInfo of its own.
            has_own = f'{info_namespace(best.topic)}/camera_info' in info.others
            if named or stream.topic in self._readers or best in beside or not has_own:
                return ''
        return 'its images are not recorded' if beside or not streams else ''

    def _add_stream(self, info: TopicInfo) -> list[TopicReader] | str:
        present, stream = self._streams(info.others), parse_stream(info.topic, info.type_name)
        if stream.is_debug and not info.named:
            return 'a debug image, not a camera'
        rivals = [other for other in present if self._competes(stream, other)]
        if info.type_name in VIDEO_TYPES and not has_pyav():
            if info.named or not rivals:
                self.context.warn(f'{info.topic}: {NEEDS_PYAV}')
            return NEEDS_PYAV
        taken = [r for r in self._readers.values() if not r.replaced]
        taken = [r for r in taken if self._competes(stream, r.stream)]
        chosen = stream if info.named else self._choose([stream, *rivals], taken)
        if chosen != stream and not self._is_spare(stream, chosen, rivals):
            return f'same camera as {chosen.topic}'
        is_transport_of_known = info.topic.rpartition('/')[0] in self._known
        if stream.depth and stream.drawbacks[0] and is_transport_of_known and not info.named:
            return 'not a depth topic'
        reader = ImageReader(stream, self.context, self._models, self._connect, named=info.named)
        self._readers[info.topic] = reader
        if chosen != stream:
            self._spares[chosen.topic], reader.is_spare = reader, True
        for other in taken if chosen == stream else ():
            other.replaced = not other.named and other is not self._spares.get(info.topic)
        if (spare := self._spares.get(chosen.topic)) and chosen.topic in self._readers:
            spare.twin = self._readers[chosen.topic]
            spare.twin.twin = spare
        return [reader]

    def _choose(self, streams: list[Stream], taken: list[ImageReader]) -> Stream:
        """Return a camera's best stream. One in use gives way only to a better image."""
        best = min(streams, key=self._rank)
        in_use = (r for r in taken if not r.is_spare)
        held = (r.stream for r in in_use if r.named or r.stream.drawbacks <= best.drawbacks)
        return next(held, best)

    def _is_spare(self, stream: Stream, chosen: Stream, rivals: list[Stream]) -> bool:
        """Tell whether a stream is the raw one to fall back on, should the chosen one fail."""
        if chosen.is_raw or chosen.depth or chosen.topic in self._spares:
            return False
        raws = [
            one for one in (stream, *rivals) if one.is_raw and one.drawbacks == chosen.drawbacks
        ]
        is_best = stream == min(raws, key=self._rank, default=None)
        return is_best and not is_named(chosen.topic, self.context.config.topics)

    def _competes(self, a: Stream, b: Stream) -> bool:
        return a.depth == b.depth and not b.is_debug and self._camera_of(a) == self._camera_of(b)

    def _rank(self, stream: Stream) -> tuple[Any, ...]:
        named = is_named(stream.topic, self.context.config.topics)
        return not named, stream.drawbacks, stream.cost, stream.topic

    def _camera_of(self, stream: Stream) -> tuple[str, ...]:
        """Name its camera. Beside a front or a rear one, left and right are no stereo pair."""
        around = any(
            other.camera[:-1] == stream.camera and re.match('front|back|rear', other.camera[-1])
            for other in self._known.values()
            if other.camera
        )
        return (*stream.camera, stream.side) if stream.side and around else stream.camera

    def _connect(self) -> None:
        """Give each camera its depth. Depth that no camera takes is a camera itself."""
        active = [r for r in self._readers.values() if not (r.replaced or r.is_spare)]
        active.sort(key=lambda reader: self._rank(reader.stream))
        names = {reader: self._camera_of(reader.stream) for reader in active}
        for reader in active:
            reader.depth_users, reader.standalone = [], True
        for colour in (reader for reader in active if not reader.is_depth):
            name = names[colour]
            depths = [d for d in active if d.is_depth and is_same_device(name, names[d])]
            depths.sort(key=lambda depth: names[depth] != name)
            for depth in depths:
                depth.standalone = False
            if depths:
                colour.camera.depth = depths[0].depth
                depths[0].depth_users.append(colour.camera)
        self._cameras.clear()
        self._cameras |= {reader.topic: reader.camera for reader in active if reader.standalone}
        for camera in self._cameras.values() if self._detections.detectors else ():
            camera.expect_detections()
