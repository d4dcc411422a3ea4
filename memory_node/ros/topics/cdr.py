"""The fastest and longest topics' messages, read straight from their bytes.

rclpy builds and checks every nested object of a message. These readers give light objects with
the attributes that the built-in senses read, at a fraction of the cost.
"""

from collections import namedtuple
from collections.abc import Callable, Sequence
from functools import lru_cache
from struct import Struct
from struct import error as StructError
from typing import Any

import numpy as np

_LITTLE_ENDIAN = b'\x00\x01'
_START = 4  # Alignment counts from the end of the encapsulation header.
_HEAD, _COUNT = Struct('<iII'), Struct('<I')
_IMU, _POSE, _SCAN = Struct('<4d72x3d72x3d72x'), Struct('<7d'), Struct('<7fI')
_ODOMETRY = Struct('<7d36d6d288x')
_TWO_COUNTS = Struct('<II')

Time = namedtuple('Time', 'sec nanosec')
Header = namedtuple('Header', 'stamp frame_id')
Vector3 = namedtuple('Vector3', 'x y z')
Quaternion = namedtuple('Quaternion', 'x y z w')
Imu = namedtuple(
    'Imu', 'header orientation orientation_covariance angular_velocity linear_acceleration'
)
Transform = namedtuple('Transform', 'translation rotation')
TransformStamped = namedtuple('TransformStamped', 'header child_frame_id transform')
TFMessage = namedtuple('TFMessage', 'transforms')
Pose = namedtuple('Pose', 'position orientation')
Twist = namedtuple('Twist', 'linear angular')
PoseWithCovariance = namedtuple('PoseWithCovariance', 'pose covariance')
TwistWithCovariance = namedtuple('TwistWithCovariance', 'twist')
Odometry = namedtuple('Odometry', 'header child_frame_id pose twist')
LaserScan = namedtuple(
    'LaserScan',
    'header angle_min angle_max angle_increment time_increment scan_time range_min range_max '
    'ranges',
)
Image = namedtuple('Image', 'header height width encoding is_bigendian step data')
PoseStamped = namedtuple('PoseStamped', 'header pose')
Path = namedtuple('Path', 'header poses')
UUID = namedtuple('UUID', 'uuid')
GoalInfo = namedtuple('GoalInfo', 'goal_id stamp')
GoalStatus = namedtuple('GoalStatus', 'goal_info status')
GoalStatusArray = namedtuple('GoalStatusArray', 'status_list')
# A UUID is bytes, and follows the status before it at once. Its stamp is then padded.
_FIRST_STATUS, _STATUS = Struct('<16siIb'), Struct('<16s3xiIb')
_COVARIANCE = Struct('<9d')
_new: Any = tuple.__new__  # A namedtuple's own constructor is a Python function.


def read(type_name: str, data: bytes) -> Any:
    """Return a message of one of `READERS`, or None if its bytes are not laid out as usual."""
    if data[:2] != _LITTLE_ENDIAN:
        return None
    try:
        return READERS[type_name](data)
    except (StructError, ValueError, IndexError):
        return None


def _imu(data: bytes) -> Any:
    header, at = _header(data, _START)
    at += (_START - at) % 8
    v = _IMU.unpack_from(data, at)
    covariance = _COVARIANCE.unpack_from(data, at + 32)
    turning, felt = _new(Vector3, v[4:7]), _new(Vector3, v[7:])
    return _new(Imu, (header, _new(Quaternion, v[:4]), covariance, turning, felt))


def _transforms(data: bytes) -> TFMessage:
    transforms, at = [], _START + 4
    for _ in range(_COUNT.unpack_from(data, _START)[0]):
        header, at = _header(data, at)
        child, at = _string(data, at)
        at += (_START - at) % 8
        v = _POSE.unpack_from(data, at)
        at += _POSE.size
        transform = _new(Transform, (_new(Vector3, v[:3]), _new(Quaternion, v[3:])))
        transforms.append(_new(TransformStamped, (header, child, transform)))
    return TFMessage(transforms)


def _odometry(data: bytes) -> Odometry:
    header, at = _header(data, _START)
    child, at = _string(data, at)
    v = _ODOMETRY.unpack_from(data, at + (_START - at) % 8)
    pose = Pose(_new(Vector3, v[:3]), _new(Quaternion, v[3:7]))
    twist = Twist(_new(Vector3, v[43:46]), _new(Vector3, v[46:]))
    placed = _new(PoseWithCovariance, (pose, v[7:43]))
    return Odometry(header, child, placed, TwistWithCovariance(twist))


def _scan(data: bytes) -> LaserScan:
    header, at = _header(data, _START)
    at += -at % 4
    *figures, count = _SCAN.unpack_from(data, at)
    return LaserScan._make((header, *figures, np.frombuffer(data, '<f4', count, at + _SCAN.size)))


def _image(data: bytes) -> Image:
    header, at = _header(data, _START)
    at += -at % 4
    height, width = _TWO_COUNTS.unpack_from(data, at)
    encoding, at = _string(data, at + _TWO_COUNTS.size)
    is_bigendian, at = data[at], at + 1
    at += -at % 4
    step, size = _TWO_COUNTS.unpack_from(data, at)
    pixels = np.frombuffer(data, np.uint8, size, at + _TWO_COUNTS.size)
    return Image(header, height, width, encoding, is_bigendian, step, pixels)


def _statuses(data: bytes) -> GoalStatusArray:
    (count,) = _COUNT.unpack_from(data, _START)
    second, size = _START + 4 + _FIRST_STATUS.size, _STATUS.size
    listed = [_status(_FIRST_STATUS, data[_START + 4 : second])] if count else []
    starts = range(second, second + (count - 1) * size, size)
    return GoalStatusArray(listed + [_status(_STATUS, data[at : at + size]) for at in starts])


@lru_cache(maxsize=4096)  # A server may list hundreds of old goals in every message.
def _status(layout: Struct, data: bytes) -> GoalStatus:
    uuid, sec, nanosec, status = layout.unpack(data)
    return GoalStatus(GoalInfo(UUID(uuid), Time(sec, nanosec)), status)


class _Poses(Sequence[Any]):
    """A path's poses, each read when it is asked for. Of a plan only the last is."""

    def __init__(self, data: bytes, at: int) -> None:
        (count,) = _COUNT.unpack_from(data, at)
        self._data, self._first, self._count = data, at + 4, count
        self._second = self._read(self._first)[1] if count else 0
        self._stride = self._read(self._second)[1] - self._second if count > 1 else 0
        if count > 1:  # They are evenly spaced if their frame ids are equally long.
            if self._second + (count - 1) * self._stride > len(data):
                raise ValueError('too short')
            lengths: Any = np.ndarray(count - 1, '<u4', data, self._second + 8, (self._stride,))
            if (lengths != lengths[0]).any():
                raise ValueError('several frames')

    def __len__(self) -> int:
        return int(self._count)

    def __getitem__(self, index: Any) -> Any:
        at = range(self._count)[index]
        if isinstance(at, range):
            return [self[one] for one in at]
        return self._read(self._second + (at - 1) * self._stride if at else self._first)[0]

    def _read(self, at: int) -> tuple[PoseStamped, int]:
        header, at = _header(self._data, at)
        at += (_START - at) % 8
        v = _POSE.unpack_from(self._data, at)
        pose = Pose(_new(Vector3, v[:3]), _new(Quaternion, v[3:]))
        return PoseStamped(header, pose), at + _POSE.size


def _path(data: bytes) -> Path:
    header, at = _header(data, _START)
    return Path(header, _Poses(data, at + -at % 4))


def _header(data: bytes, at: int) -> tuple[Header, int]:
    sec, nanosec, length = _HEAD.unpack_from(data, at)
    at += _HEAD.size
    return _new(Header, (_new(Time, (sec, nanosec)), _text(data[at : at + length]))), at + length


def _string(data: bytes, at: int) -> tuple[str, int]:
    at += -at % 4 + 4
    (length,) = _COUNT.unpack_from(data, at - 4)
    return _text(data[at : at + length]), at + length


def _text(data: bytes) -> str:
    return data[:-1].decode()


READERS: dict[str, Callable[[bytes], Any]] = {
    'nav_msgs/msg/Odometry': _odometry,
    'sensor_msgs/msg/Image': _image,
    'sensor_msgs/msg/Imu': _imu,
    'sensor_msgs/msg/LaserScan': _scan,
    'tf2_msgs/msg/TFMessage': _transforms,
    'nav_msgs/msg/Path': _path,
    'action_msgs/msg/GoalStatusArray': _statuses,
}
