"""Where something is: in a ROS frame, or on the Earth."""

import math
import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from memory_node import validation
from memory_node.errors import InvalidInputError

Quaternion = tuple[float, float, float, float]
EARTH_RADIUS = 6_371_008.8
RUN_PREFIX = 'run-'  # Of a map_id that names an odometry run
_RUN = re.compile(RUN_PREFIX + r'\d+-[0-9a-f]{8}')
_FARTHEST = 1e9


@dataclass(frozen=True, init=False, slots=True)
class Pose:
    """A position in metres and an orientation, in one frame of one map.

    Give the heading as `yaw` in radians, or the whole rotation as `orientation` (x, y, z, w).
    Poses are compared only when `frame` and `map_id` agree. An empty `map_id` means the current
    map or, in an `odom` frame, the current odometry run.
    """

    x: float
    y: float
    z: float
    frame: str
    map_id: str
    orientation: Quaternion

    def __init__(
        self,
        x: float,
        y: float,
        z: float = 0.0,
        yaw: float = 0.0,
        frame: str = 'map',
        *,
        map_id: str = '',
        orientation: Quaternion | None = None,
    ) -> None:
        half = validation.number('pose yaw', yaw) / 2
        if orientation is None:
            orientation = (0.0, 0.0, math.sin(half), math.cos(half))
        else:
            orientation = _unit_quaternion(orientation)
        put = object.__setattr__
        put(self, 'x', validation.number('pose x', x, -_FARTHEST, _FARTHEST))
        put(self, 'y', validation.number('pose y', y, -_FARTHEST, _FARTHEST))
        put(self, 'z', validation.number('pose z', z, -_FARTHEST, _FARTHEST))
        put(self, 'frame', validation.word('pose frame', frame).lstrip('/') or 'map')
        put(self, 'map_id', validation.word('pose map_id', map_id))
        put(self, 'orientation', orientation)

    @property
    def yaw(self) -> float:
        """The heading in radians, from -pi to pi."""
        x, y, z, w = self.orientation
        return math.atan2(2 * (w * z + x * y), 1 - 2 * (y * y + z * z))


@dataclass(frozen=True, slots=True)
class Geo:
    """A WGS 84 position: degrees, and metres above the ellipsoid where that is known."""

    latitude: float
    longitude: float
    altitude: float | None = None

    def __post_init__(self) -> None:
        put = object.__setattr__
        put(self, 'latitude', validation.number('latitude', self.latitude, -90, 90))
        put(self, 'longitude', validation.number('longitude', self.longitude, -180, 180))
        if self.altitude is not None:
            put(self, 'altitude', validation.number('altitude', self.altitude))


def known_pose(
    x: float, y: float, z: float, orientation: Quaternion, frame: str, map_id: str
) -> Pose:
    """Make a pose of values that were checked before, several times as fast as `Pose` does."""
    pose, put = object.__new__(Pose), object.__setattr__
    put(pose, 'x', x)
    put(pose, 'y', y)
    put(pose, 'z', z)
    put(pose, 'orientation', orientation)
    put(pose, 'frame', frame)
    put(pose, 'map_id', map_id)
    return pose


def on_map(pose: Pose, map_id: str) -> Pose:
    """Return the same pose with another `map_id`."""
    return known_pose(pose.x, pose.y, pose.z, pose.orientation, pose.frame, map_id)


def frame_key(pose: Pose) -> str:
    """Return what two poses share if they may be compared."""
    return f'{pose.frame}\0{pose.map_id}'


@lru_cache(maxsize=1024)  # It is asked for each transform of /tf.
def is_odometry(frame: str) -> bool:
    """Tell whether a frame's origin is wherever the robot happened to start (REP 105)."""
    return 'odom' in frame.lower().rpartition('/')[2]


def is_run(map_id: str) -> bool:
    """Tell whether a map_id names a run that perception found, in a frame of any name."""
    return bool(_RUN.match(map_id))


def distance(a: Pose | Geo, b: Pose | Geo) -> float | None:
    """Return the metres between two places, or None if they cannot be compared."""
    if isinstance(a, Geo) and isinstance(b, Geo):
        return float(over_ground(a.latitude, a.longitude, b))
    if isinstance(a, Geo) or isinstance(b, Geo) or (a.frame, a.map_id) != (b.frame, b.map_id):
        return None
    return math.dist((a.x, a.y, a.z), (b.x, b.y, b.z))


def over_ground(latitude: Any, longitude: Any, to: Geo) -> Any:
    """Return the metres along the Earth's surface from one place, or from arrays of them."""
    north, east = np.radians(latitude - to.latitude), np.radians(longitude - to.longitude)
    narrowing = np.cos(np.radians(latitude)) * math.cos(math.radians(to.latitude))
    haversine = np.sin(north / 2) ** 2 + narrowing * np.sin(east / 2) ** 2
    return 2 * EARTH_RADIUS * np.arcsin(np.sqrt(np.minimum(haversine, 1)))


def _unit_quaternion(value: Quaternion) -> Quaternion:
    parts = [
        validation.number('pose orientation', part)
        for part in validation.items('orientation', value)
    ]
    length = math.hypot(*parts)
    if len(parts) != 4 or length < 1e-6:
        raise InvalidInputError('pose orientation must be a quaternion (x, y, z, w), not all zero')
    if abs(length - 1) < 1e-9:  # Dividing again would change the last bit of a stored pose.
        length = 1.0
    return (parts[0] / length, parts[1] / length, parts[2] / length, parts[3] / length)
