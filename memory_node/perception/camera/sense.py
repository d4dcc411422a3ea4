"""Chooses one image topic and one depth topic for each camera, by their names."""

import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from memory_node.perception.camera.calibration import CAMERA_INFO, CameraInfoReader, CameraModels
from memory_node.perception.camera.detections import DETECTION_TYPES, Detections
from memory_node.perception.camera.frames import CameraRecorder, ImageReader
from memory_node.perception.sense import PerceptionContext, Sense, TopicReader
from memory_node.perception.topics import TRANSPORTS, TopicInfo, camera_namespace, is_named

# The words in a topic's name that tell the streams of one camera apart
_GREY = {'mono', 'gray', 'grey'}
_INFRARED = {'infra', 'infra1', 'infra2', 'ir'}
_RECTIFIED = {'rect', 'rectified', 'undistorted'}
_ALIGNED = {'aligned', 'registered'}
_PLAIN = {'image', 'img', 'raw', 'color', 'colour', 'rgb', 'bgr', 'to', 'resized', 'throttled'}
_VARIANTS = _PLAIN | _GREY | _INFRARED | _RECTIFIED | _ALIGNED | TRANSPORTS | {'depth'}
_DEBUG_WORDS = {
    *('debug', 'dbg', 'annotated', 'annotations', 'overlay', 'viz', 'vis', 'visualization'),
    *('result', 'detections', 'detection', 'mask', 'segmentation', 'disparity', 'confidence'),
    *('colorized', 'colormap'),
}
_STEREO_SIDES = {'left', 'right'}

_IMAGES = ('sensor_msgs/msg/Image', 'sensor_msgs/msg/CompressedImage')


@dataclass(frozen=True)
class _ImageTopic:
    """What the name of an image topic says: its camera, and how good a stream of it this is.

    Attributes:
        camera: What is left of the name without the words for variants of one image.
        side: `left`, `right` or ''. It is not part of `camera`.
        is_debug: It is a program's annotated output, not a camera's image.
        drawbacks: What it lacks, compared with the camera's best stream. Less is better.
        cost: Its cost among streams with the same `drawbacks`. Less is better.
    """

    topic: str
    camera: tuple[str, ...]
    side: str
    depth: bool
    is_debug: bool
    drawbacks: tuple[bool, ...]
    cost: tuple[int, ...]


class Cameras(Sense):
    """Image and CompressedImage topics, their CameraInfo, and the detections made from them."""

    def __init__(self, context: PerceptionContext) -> None:
        super().__init__(context)
        self._known: dict[str, _ImageTopic] = {}
        self._readers: dict[str, ImageReader] = {}
        self._cameras: dict[str, CameraRecorder] = {}
        self._models = CameraModels(context)
        self._detections = Detections(context, self._cameras, self._models)

    def readers(self, info: TopicInfo) -> list[TopicReader] | str:
        """Read the best Image or CompressedImage of each camera, its CameraInfo, and detections."""
        if info.type_name == CAMERA_INFO:
            reader = CameraInfoReader(info.topic, self.context, self._models)
            return self._why_unneeded(info) or [reader]
        if info.type_name not in _IMAGES:
            readers = self._detections.readers(info)
        elif reason := self._why_declined(info):
            return reason
        else:
            self._readers[info.topic] = ImageReader(info, self.context, self._models)
            readers = [self._readers[info.topic]]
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

    def _why_unneeded(self, info: TopicInfo) -> str:
        """Decline a CameraInfo that nothing would use, since each comes at the frame rate."""
        kinds = {*info.others.values(), *self._detections.detectors.values()}
        if info.named or kinds & DETECTION_TYPES:
            return ''
        topics = {*self._readers, *(t for t, kind in info.others.items() if kind in _IMAGES)}
        streams = [_parse_topic(topic) for topic in topics]
        self._known |= {stream.topic: stream for stream in streams}
        namespace = camera_namespace(info.topic)
        beside = [stream for stream in streams if camera_namespace(stream.topic) == namespace]
        for stream in beside:
            rivals = [other for other in streams if self._competes(stream, other)]
            best = min([stream, *rivals], key=self._rank)
            named = is_named(stream.topic, self.context.config.topics)
            # The best stream may be a copy, in a namespace with no CameraInfo of its own.
            has_own = f'{camera_namespace(best.topic)}/camera_info' in info.others
            if named or stream.topic in self._readers or best in beside or not has_own:
                return ''
        return 'its images are not recorded' if beside or not streams else ''

    def _why_declined(self, info: TopicInfo) -> str:
        present = [_parse_topic(topic) for topic, kind in info.others.items() if kind in _IMAGES]
        self._known |= {stream.topic: stream for stream in present}
        stream = _parse_topic(info.topic)
        if stream.is_debug and not info.named:
            return 'a debug image, not a camera'
        active = {_parse_topic(t): r for t, r in self._readers.items() if not r.replaced}
        taken = {other: r for other, r in active.items() if self._competes(stream, other)}
        if not info.named:
            rivals = [other for other in present if self._competes(stream, other)]
            best = min([stream, *rivals], key=self._rank)
            # A subscription is never given up, so only a better image is worth a second one.
            held = [one for one, r in taken.items() if r.named or one.drawbacks <= best.drawbacks]
            if held or best != stream:
                return f'same camera as {(held[0] if held else best).topic}'
            is_transport_of_known = info.topic.rpartition('/')[0] in self._known
            if stream.depth and stream.drawbacks[0] and is_transport_of_known:
                return 'not a depth topic'
        for reader in taken.values():
            reader.replaced = not reader.named
        return ''

    def _competes(self, a: _ImageTopic, b: _ImageTopic) -> bool:
        return a.depth == b.depth and not b.is_debug and self._camera_of(a) == self._camera_of(b)

    def _rank(self, stream: _ImageTopic) -> tuple[Any, ...]:
        named = is_named(stream.topic, self.context.config.topics)
        return not named, stream.drawbacks, stream.cost, stream.topic

    def _camera_of(self, stream: _ImageTopic) -> tuple[str, ...]:
        """Name its camera. Beside a front or a rear one, left and right are no stereo pair."""
        around = any(
            other.camera[:-1] == stream.camera and re.match('front|back|rear', other.camera[-1])
            for other in self._known.values()
            if other.camera
        )
        return (*stream.camera, stream.side) if stream.side and around else stream.camera

    def _connect(self) -> None:
        """Give each camera its depth. Depth that no camera takes is a camera itself."""
        active = {_parse_topic(t): r for t, r in self._readers.items() if not r.replaced}
        streams = sorted(active, key=self._rank)
        for reader in active.values():
            reader.depth_users, reader.standalone = [], True
        for colour in (stream for stream in streams if not stream.depth):
            name = self._camera_of(colour)
            depths = [d for d in streams if d.depth and _is_same_device(name, self._camera_of(d))]
            depths.sort(key=lambda depth: self._camera_of(depth) != name)
            for depth in depths:
                active[depth].standalone = False
            if depths:
                active[colour].camera.depth = active[depths[0]].depth
                active[depths[0]].depth_users.append(active[colour].camera)
        self._cameras.clear()
        self._cameras |= {s.topic: active[s].camera for s in streams if active[s].standalone}
        for camera in self._cameras.values() if self._detections.detectors else ():
            camera.expect_detections()


@lru_cache(maxsize=1024)
def _parse_topic(topic: str) -> _ImageTopic:
    """Tell from a topic's name which camera it is of, and which variant of its image."""
    parts = [re.split('[_-]', part) for part in topic.lower().strip('/').split('/')]
    transport = parts.pop()[0] if len(parts) > 1 and '_'.join(parts[-1]) in TRANSPORTS else ''
    camera, variants = [], set()
    for part in parts:
        if set(part) <= _VARIANTS | _STEREO_SIDES:
            variants |= set(part)
        elif part is parts[-1] or 'image' in part:
            variants |= set(part) & _VARIANTS
            camera.append('_'.join(word for word in part if word not in _VARIANTS))
        else:
            camera.append('_'.join(part))
    side = min(variants & _STEREO_SIDES, default='')
    depth = 'depth' in variants or transport == 'compresseddepth'
    is_debug = any(word in _DEBUG_WORDS for part in parts for word in part)
    drawbacks: tuple[bool, ...]
    if depth:
        # image_transport offers compressedDepth of every image too, and never sends any.
        drawbacks = ('depth' not in variants, not variants & _ALIGNED, bool(variants & _INFRARED))
        route = ('', 'compresseddepth', transport).index(transport)
    else:
        drawbacks = (bool(variants & _INFRARED), side == 'right', bool(variants & _GREY))
        route = ('compressed', '', transport).index(transport)
    cost = (route, bool(variants & _RECTIFIED), len(topic))
    return _ImageTopic(topic, tuple(camera), side, depth, is_debug, drawbacks, cost)


def _is_same_device(a: tuple[str, ...], b: tuple[str, ...]) -> bool:
    """Tell whether two cameras differ as /spot/camera/front does from /spot/depth/front."""
    filler = ('camera', 'cameras', 'stereo')
    return [part for part in a if part not in filler] == [part for part in b if part not in filler]
