"""Makes the common ROS 2 messages as `rosbags` objects, and writes bags. Stamps are seconds."""

import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from rosbags.interfaces import (
    Connection,
    Qos,
    QosDurability,
    QosHistory,
    QosLiveliness,
    QosReliability,
    QosTime,
)
from rosbags.rosbag2 import StoragePlugin, Writer, WriterError
from rosbags.typesys import Stores, get_typestore

from memory_node.errors import InvalidInputError
from memory_node.geometry import Pose

TYPES = get_typestore(Stores.ROS2_JAZZY)


def make(type_name: str, *fields: Any, **named: Any) -> Any:
    """Make any standard message, such as `std_msgs/Bool`, from all of its fields."""
    package, *_, name = type_name.split('/')
    return TYPES.types[f'{package}/msg/{name}'](*fields, **named)


def nanoseconds(stamp: float) -> int:
    """Round to the microsecond, as a float cannot hold a date more finely."""
    return round(stamp * 1e6) * 1000


def header(stamp: float, frame: str = '') -> Any:
    """Make a std_msgs/Header."""
    time = make('builtin_interfaces/Time', *divmod(nanoseconds(stamp), 10**9))
    return make('std_msgs/Header', time, frame)


def string(text: str) -> Any:
    """Make a std_msgs/String."""
    return make('std_msgs/String', text)


def image(stamp: float, bgr: NDArray[np.uint8], frame: str = 'camera') -> Any:
    """Make a sensor_msgs/Image in bgr8."""
    height, width = bgr.shape[:2]
    data = np.ascontiguousarray(bgr).reshape(-1)
    return make(
        'sensor_msgs/Image', header(stamp, frame), height, width, 'bgr8', 0, width * 3, data
    )


def depth_image(stamp: float, metres: NDArray[np.float32]) -> Any:
    """Make a sensor_msgs/Image in 16UC1, which is millimetres."""
    height, width = metres.shape
    data = np.ascontiguousarray(1000 * metres, '<u2').view(np.uint8).reshape(-1)
    return make(
        'sensor_msgs/Image', header(stamp, 'camera'), height, width, '16UC1', 0, width * 2, data
    )


def camera_info(stamp: float, width: int, height: int, focal_length: float) -> Any:
    """Make the sensor_msgs/CameraInfo of a camera without distortion."""
    k = np.array([[focal_length, 0, width / 2], [0, focal_length, height / 2], [0, 0, 1]])
    return make(
        'sensor_msgs/CameraInfo',
        *(header(stamp, 'camera'), height, width, 'plumb_bob', np.zeros(5)),
        *(k.ravel(), np.eye(3).ravel(), (k @ np.eye(3, 4)).ravel(), 0, 0),
        make('sensor_msgs/RegionOfInterest', 0, 0, 0, 0, do_rectify=False),
    )


def compressed_image(stamp: float, bgr: NDArray[np.uint8]) -> Any:
    """Make a sensor_msgs/CompressedImage that holds a JPEG."""
    data = cv2.imencode('.jpg', bgr, [cv2.IMWRITE_JPEG_QUALITY, 88])[1].ravel()
    return make('sensor_msgs/CompressedImage', header(stamp, 'camera'), 'jpeg', data)


def odometry(
    stamp: float, pose: Pose, speed: float = 0.0, turn_rate: float = 0.0, child: str = 'base_link'
) -> Any:
    """Make a nav_msgs/Odometry in the pose's frame."""
    twist = make(
        'geometry_msgs/Twist',
        make('geometry_msgs/Vector3', speed, 0.0, 0.0),
        make('geometry_msgs/Vector3', 0.0, 0.0, turn_rate),
    )
    position = make('geometry_msgs/Point', pose.x, pose.y, pose.z)
    orientation = make('geometry_msgs/Quaternion', *pose.orientation)
    placed = make('geometry_msgs/Pose', position, orientation)
    return make(
        'nav_msgs/Odometry',
        header(stamp, pose.frame),
        child,
        make('geometry_msgs/PoseWithCovariance', placed, np.zeros(36)),
        make('geometry_msgs/TwistWithCovariance', twist, np.zeros(36)),
    )


def transform(stamp: float, pose: Pose, child: str) -> Any:
    """Make a tf2_msgs/TFMessage that puts `child` at a pose in the pose's frame."""
    placed = make(
        'geometry_msgs/Transform',
        make('geometry_msgs/Vector3', pose.x, pose.y, pose.z),
        make('geometry_msgs/Quaternion', *pose.orientation),
    )
    stamped = make('geometry_msgs/TransformStamped', header(stamp, pose.frame), child, placed)
    return make('tf2_msgs/TFMessage', [stamped])


def imu(stamp: float, acceleration: Sequence[float], turn_rate: float = 0.0) -> Any:
    """Make a sensor_msgs/Imu that has no orientation."""
    return make(
        'sensor_msgs/Imu',
        header(stamp, 'base_link'),
        make('geometry_msgs/Quaternion', 0.0, 0.0, 0.0, 1.0),
        np.array([-1.0, *[0.0] * 8]),
        make('geometry_msgs/Vector3', 0.0, 0.0, turn_rate),
        np.zeros(9),
        make('geometry_msgs/Vector3', *acceleration),
        np.zeros(9),
    )


def laser_scan(stamp: float, ranges: NDArray[Any], frame: str = 'laser') -> Any:
    """Make a sensor_msgs/LaserScan of a full turn, which starts straight behind."""
    step = math.tau / len(ranges)
    return make(
        'sensor_msgs/LaserScan',
        header(stamp, frame),
        angle_min=-math.pi,
        angle_max=math.pi - step,
        angle_increment=step,
        time_increment=0.0,
        scan_time=0.0,
        range_min=0.05,
        range_max=25.0,
        ranges=ranges.astype(np.float32),
        intensities=np.empty(0, np.float32),
    )


def occupancy_grid(stamp: float, cells: NDArray[np.int8], resolution: float, corner: Pose) -> Any:
    """Make a nav_msgs/OccupancyGrid whose rows run along the x axis of its corner's frame."""
    head, (height, width) = header(stamp, corner.frame), cells.shape
    at = make('geometry_msgs/Point', corner.x, corner.y, corner.z)
    origin = make('geometry_msgs/Pose', at, make('geometry_msgs/Quaternion', 0.0, 0.0, 0.0, 1.0))
    info = make('nav_msgs/MapMetaData', head.stamp, resolution, width, height, origin)
    return make('nav_msgs/OccupancyGrid', head, info, cells.ravel())


class BagWriter:
    """Writes a new folder with an MCAP file and its metadata.yaml. Use it in a `with` block.

    Raises:
        InvalidInputError: The path exists, or cannot be created.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._connections: dict[str, Connection] = {}
        try:
            self._writer = Writer(Path(path), version=8, storage_plugin=StoragePlugin.MCAP)
            self._writer.open()
        except (WriterError, OSError) as error:
            raise InvalidInputError(f'cannot write the bag {path}: {error}') from error

    def __enter__(self) -> 'BagWriter':
        return self

    def __exit__(self, *_: object) -> None:
        self._writer.close()

    def add(
        self, topic: str, type_name: str, stamp: float, message: Any, *, latched: bool = False
    ) -> None:
        """Log a message of a standard type (`pkg/msg/Name`), or its CDR bytes, at `stamp`."""
        if topic not in self._connections:
            self._connections[topic] = self._writer.add_connection(
                topic, type_name, typestore=TYPES, offered_qos_profiles=[_profile(latched)]
            )
        data = message if isinstance(message, bytes) else TYPES.serialize_cdr(message, type_name)
        self._writer.write(self._connections[topic], nanoseconds(stamp), data)


def _profile(latched: bool) -> Qos:
    unset = QosTime(0, 0)
    return Qos(
        history=QosHistory.KEEP_LAST,
        depth=10,
        reliability=QosReliability.RELIABLE,
        durability=QosDurability.TRANSIENT_LOCAL if latched else QosDurability.VOLATILE,
        deadline=unset,
        lifespan=unset,
        liveliness=QosLiveliness.AUTOMATIC,
        liveliness_lease_duration=unset,
        avoid_ros_namespace_conventions=False,
    )
