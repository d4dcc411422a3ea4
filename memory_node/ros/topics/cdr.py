"""The fastest topics' messages, read straight from their bytes.

rclpy builds and checks every nested object of a message. These readers give light objects with
the attributes that the built-in senses read, at a fraction of the cost.
"""

from collections import namedtuple
from collections.abc import Callable
from struct import Struct
from struct import error as StructError
from typing import Any

import numpy as np

_LITTLE_ENDIAN = b'\x00\x01'
_START = 4  # Alignment counts from the end of the encapsulation header.
_HEAD, _COUNT = Struct('<iII'), Struct('<I')
_IMU, _POSE, _SCAN = Struct('<4d72x3d72x3d72x'), Struct('<7d'), Struct('<7fI')
_ODOMETRY = Struct('<7d36d6d288x')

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
    'sensor_msgs/msg/Imu': _imu,
    'sensor_msgs/msg/LaserScan': _scan,
    'tf2_msgs/msg/TFMessage': _transforms,
}
