"""Each camera's intrinsics, from CameraInfo, and its optical frame, from tf."""

import math
import re
from typing import Any, NamedTuple

from memory_node.geometry import Pose
from memory_node.objects.lens import Distortion, PinholeCamera
from memory_node.perception.camera.streams import info_namespace
from memory_node.perception.camera.upright import turns_of
from memory_node.perception.flight.sense import GIMBAL_FRAME
from memory_node.perception.sense import PerceptionContext, TopicReader
from memory_node.perception.topics import UnusableError, camera_namespace
from memory_node.transform import IDENTITY, Point, Transform

CAMERA_INFO = 'sensor_msgs/msg/CameraInfo'
_NOT_CALIBRATED = 'camera is not calibrated'
_RECTIFIED = re.compile(r'(?<![a-z])(rect|rectified|undistorted|aligned|registered)(?![a-z])')
# An optical frame (z ahead, y down) in a body frame (x ahead, z up), as REP 103 has them
_OPTICAL_IN_BODY = Transform(IDENTITY.position, (-0.5, 0.5, -0.5, 0.5))
_LEVEL = math.sin(math.radians(20))
_SAME_SHAPE = 0.05
_FISHEYES = ('equidistant', 'fisheye')
_POLYNOMIALS = ('plumb_bob', 'rational_polynomial', 'radtan', '')
_NO_DISTORTION = 1e-4  # Simulators give 1e-8.
_MAX_BASELINE = 2.0  # Metres. A larger one is in other units.


class CameraModel(NamedTuple):
    """What a CameraInfo says. It has no `raw` or `rectified` if the camera is not calibrated.

    Attributes:
        size: The width and height of its images, after cropping and binning.
        binned_from: The width and height in the message, if it has binning.
        offset: Where a rectified image is seen from, in `frame`: a stereo pair's baseline.
    """

    topic: str
    frame: str
    size: tuple[float, float] = (0.0, 0.0)
    raw: PinholeCamera | None = None
    rectified: PinholeCamera | None = None
    binned_from: tuple[int, int] | None = None
    offset: Point = IDENTITY.position

    def pinhole(self, image_topic: str) -> PinholeCamera | None:
        """Return the intrinsics of one of its streams, whose name tells if it is rectified."""
        is_of_raw = self.raw and self.rectified and self.raw[:4] == self.rectified[:4]
        if is_of_raw and 'aligned' in image_topic.lower():  # To the colour image, pixel for pixel
            return self.rectified if 'rect' in image_topic.lower() else self.raw
        return self.rectified if _is_rectified(image_topic) else self.raw

    def pinhole_of_depth(self, image_topic: str, depth_topic: str) -> PinholeCamera | None:
        """Return the intrinsics of a stream's depth, which has no CameraInfo of its own."""
        return self.pinhole(depth_topic if _is_rectified(depth_topic) else image_topic)

    def fitted(self, size: tuple[int, int] | None) -> 'CameraModel | None':
        """Return it for images of a size, or None if they have another shape than it describes."""
        if not (size and self.raw and self.rectified) or size == self.size:
            return self
        across, down = size[0] / self.size[0], size[1] / self.size[1]
        if size == self.binned_from:
            # The driver gave the size after binning. image_geometry goes by the pixels alone.
            raw, rectified = (
                PinholeCamera(fx / across, fy / down, cx / across, cy / down, lens)
                for fx, fy, cx, cy, lens in (self.raw, self.rectified)
            )
            return self._replace(size=size, raw=raw, rectified=rectified)
        return self if abs(across / down - 1) < _SAME_SHAPE else None


class CameraModels:
    """The latest CameraInfo of each topic, and where the cameras' optical frames are.

    Attributes:
        image_frames: The frame ids that images have come with.
    """

    def __init__(self, context: PerceptionContext) -> None:
        self.by_topic: dict[str, CameraModel] = {}
        self.image_frames: set[str] = set()
        self._context = context
        self._turns: dict[str, Transform] = {GIMBAL_FRAME: _OPTICAL_IN_BODY}

    def find(self, image_topic: str, frame: str) -> CameraModel | None:
        """Return the model of an image stream: by frame id, then by namespace."""
        homes = (info_namespace(image_topic), image_topic.rpartition('/')[0]) if image_topic else ()
        evidence = {
            model: (bool(frame) and model.frame == frame, camera_namespace(topic) in homes)
            for topic, model in self.by_topic.items()
            if model.frame == frame or not frame or model.frame not in self.image_frames
        }
        fitting = [model for model in evidence if any(evidence[model])]
        return max(fitting, key=lambda model: (bool(model.raw), evidence[model]), default=None)

    def mount(
        self, model: CameraModel | None, topic: str, frame: str, time: float
    ) -> Transform | None:
        """Return a stream's optical frame in the robot's body. `frame` is that of its images."""
        for name in _frames(model, frame):
            if mount := self._context.poses.mount(name, time):
                return mount @ self._turn(name, mount, time) @ _shift(model, topic)
        return None

    def sensor(self, model: CameraModel | None, topic: str, frame: str, time: float) -> Pose | None:
        """Return a stream's optical frame in the frame of the robot's pose."""
        for name in _frames(model, frame):
            if pose := self._context.poses.frame_pose(name, time):
                optical = Transform.of(pose) @ self._turn(name, Transform.of(pose), time)
                return (optical @ _shift(model, topic)).pose(pose.frame, pose.map_id)
        return None

    def turns(self, topic: str, frame: str, time: float) -> int | None:
        """Return the quarter turns that make a stream's image upright; None if tf cannot tell."""
        model = self.find(topic, frame)
        if (mount := self.mount(model, topic, frame, time)) is None:
            return None
        turns = turns_of(mount) or 0
        # If the image is upright in the world, it is the body's frame that has z down.
        sensor = self.sensor(model, topic, frame, time) if turns else None
        return 0 if sensor and turns_of(Transform.of(sensor)) == 0 else turns

    def _turn(self, frame: str, fallback: Transform, time: float) -> Transform:
        """Return the optical frame in a camera's frame. Decided once, since a gimbal moves."""
        if frame not in self._turns:
            pose = self._context.poses.frame_pose(frame, time)
            is_body = _is_body_frame(frame, Transform.of(pose) if pose else fallback)
            self._turns[frame] = _OPTICAL_IN_BODY if is_body else IDENTITY
        return self._turns[frame]


class CameraInfoReader(TopicReader):
    """Keeps a topic's latest model. A broken message does not replace a sound one."""

    def __init__(self, topic: str, context: PerceptionContext, models: CameraModels) -> None:
        super().__init__(topic, context)
        self._models = models.by_topic

    def read(self, message: Any) -> str | None:
        """Read a CameraInfo. A camera that was never calibrated is reported with its keyframes."""
        model, known = _model_of(self.topic, message), self._models.get(self.topic)
        if known and known.raw and not model.raw:
            raise UnusableError(_NOT_CALIBRATED, 'its last sound CameraInfo is used')
        self._models[self.topic] = model
        return None if model.raw else _NOT_CALIBRATED


def _frames(model: CameraModel | None, frame: str) -> list[str]:
    """Return the tf frames that may be a camera's. One that tf lacks is on the gimbal, if any."""
    return list(dict.fromkeys(filter(None, (model and model.frame, frame, GIMBAL_FRAME))))


def _shift(model: CameraModel | None, topic: str) -> Transform:
    offset = model.offset if model and _is_rectified(topic) else IDENTITY.position
    return Transform(offset, IDENTITY.rotation)


def _model_of(topic: str, info: Any) -> CameraModel:
    """Read a CameraInfo of ROS 1 or 2. Its matrices are of the whole sensor, without binning."""
    frame, roi = info.header.frame_id.lstrip('/'), getattr(info, 'roi', None)
    window = (0, 0, int(info.width), int(info.height))
    if roi and roi.width and roi.height:
        window = (int(roi.x_offset), int(roi.y_offset), int(roi.width), int(roi.height))
    raw, rectified = _pinhole(info, 'k', 3, window), _pinhole(info, 'p', 4, window)
    across, down = (int(getattr(info, name, 0)) or 1 for name in ('binning_x', 'binning_y'))
    size = window[2] / across, window[3] / down
    binned_from = (int(info.width), int(info.height)) if across * down > 1 else None
    # Some drivers give the baseline though the right camera has a frame of its own.
    offset = _offset(info) if rectified and 'right' not in frame else IDENTITY.position
    rectified = rectified or raw
    if raw and (distortion := _distortion(info)):
        raw = raw._replace(distortion=distortion)
    return CameraModel(topic, frame, size, raw or rectified, rectified, binned_from, offset)


def _distortion(info: Any) -> Distortion | None:
    """Read the models that image_geometry knows. A driver may leave the name out."""
    model = getattr(info, 'distortion_model', '').lower()
    values: list[Any] = [
        float(one) for one in getattr(info, 'd' if hasattr(info, 'd') else 'D', ())
    ]
    if not math.isfinite(sum(values)):
        return None
    if model in _FISHEYES:
        k1, k2, k3, k4, *_ = *values, 0.0, 0.0, 0.0, 0.0
        return Distortion(k1, k2, k3=k3, k4=k4, is_fisheye=True)
    bends = model in _POLYNOMIALS and max(map(abs, values), default=0) > _NO_DISTORTION
    return Distortion(*values[:8]) if bends else None


def _offset(info: Any) -> Point:
    p = info.p if hasattr(info, 'p') else info.P
    x, y = -float(p[3] / p[0]), -float(p[7] / p[5])
    return (x, y, 0.0) if math.hypot(x, y) < _MAX_BASELINE else IDENTITY.position


def _is_rectified(image_topic: str) -> bool:
    return bool(_RECTIFIED.search(image_topic.lower()))


def _pinhole(info: Any, name: str, columns: int, window: tuple[int, ...]) -> PinholeCamera | None:
    matrix = getattr(info, name if hasattr(info, name) else name.upper(), ())
    if len(matrix) != 3 * columns:
        return None
    fx, cx, fy, cy = (float(matrix[at]) for at in (0, 2, columns + 1, columns + 2))
    left, top, width, height = window
    if not (math.isfinite(fx + fy + cx + cy) and min(fx, fy, width, height) > 0):
        return None
    camera = PinholeCamera(fx / width, fy / height, (cx - left) / width, (cy - top) / height)
    # A placeholder such as the identity matrix would see over 170 degrees.
    return camera if min(camera.fx, camera.fy) > 0.04 else None


def _is_body_frame(name: str, upright: Transform) -> bool:
    """Tell whether a camera looks along x of its frame, as a simulator's often does.

    A body frame's y is level and its z is up. Taken as optical, it would be a camera that looks at
    the ceiling. One that is pitched to look down can be told only with the help of its name.
    """
    if 'optical' in name.lower():
        return False
    _, y, z = Transform(IDENTITY.position, upright.rotation).inverse().apply((0.0, 0.0, 1.0))
    return abs(y) < _LEVEL and z > (-_LEVEL if name.endswith('link') else 0.5)
