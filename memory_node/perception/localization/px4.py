"""PX4's estimates, converted from NED and FRD into ROS's ENU and FLU (REP 103)."""

import math
import re
from typing import Any

from memory_node.perception.localization.resolver import lat_lon_alt
from memory_node.perception.localization.sense import is_named_exactly
from memory_node.perception.localization.transforms import Sample, checked_sample
from memory_node.perception.sense import PerceptionContext, Sense, TopicReader
from memory_node.perception.topics import TopicInfo, UnusableError

NORTH_FRAME = 'px4_odom'  # Its y axis points north.
_ODOMETRY = 'px4_msgs/msg/VehicleOdometry'
_LOCAL_POSITION = 'px4_msgs/msg/VehicleLocalPosition'
_GLOBAL_POSITION = 'px4_msgs/msg/VehicleGlobalPosition'
_ATTITUDE = 'px4_msgs/msg/VehicleAttitude'
_GPS = 'px4_msgs/msg/SensorGps'
_3D_FIXES = range(3, 7)
_NOT_AN_ESTIMATE = re.compile(r'/in(/|$)|setpoint|visual|vision|mocap|groundtruth|external|aux_')
_NED, _FRD = 1, 2
_REBOOT = 1.0
_ATTITUDE_AGE = 0.2
_HALF_ROOT = math.sqrt(0.5)

_Wxyz = tuple[float, float, float, float]


class Px4Localization(Sense):
    """Feeds `context.poses` from px4_msgs."""

    def __init__(self, context: PerceptionContext) -> None:
        super().__init__(context)
        self._attitudes: dict[str, tuple[float, _Wxyz]] = {}
        self._followed: str | None = None

    def readers(self, info: TopicInfo) -> list[TopicReader] | str:
        """Read the autopilot's estimates, but not its inputs or setpoints."""
        kind = _READERS.get(info.type_name)
        if kind is None:
            return []
        if not (is_output(info.topic) or is_named_exactly(info.topic, self.context.config)):
            return "not the autopilot's own estimate"
        if self._followed is None:
            self._followed = first_vehicle(info)
        if vehicle_of(info.topic) != self._followed and '/fmu/' in info.topic:
            followed = f'{self._followed}/fmu'
            self.context.warn(
                f'there are several PX4 vehicles, and {followed} is taken for this robot; for '
                "another, run the node in its namespace, or leave out the others' topics"
            )
            return f'the autopilot is followed through {followed}'
        if kind is _AttitudeReader and not info.named:
            for topic, type_name in info.others.items():
                same_vehicle = vehicle_of(topic) == vehicle_of(info.topic)
                if type_name == _ODOMETRY and same_vehicle and is_output(topic):
                    return f'{topic} has the attitude too'
        return [kind(info.topic, self.context, self._attitudes)]


class _Px4Reader(TopicReader):
    def __init__(
        self, topic: str, context: PerceptionContext, attitudes: dict[str, tuple[float, _Wxyz]]
    ) -> None:
        super().__init__(topic, context)
        self._attitudes = attitudes
        self._vehicle = vehicle_of(topic)
        self._frame = f'{self._vehicle}/{NORTH_FRAME}'.lstrip('/')
        self._stamp = 0.0
        self._resets = 0

    def time_of(self, message: Any) -> float:
        return self.context.clocks.time(self.topic, message.timestamp * 1e-6, self.context.now)

    def _add(
        self, message: Any, frame: str, sample: Sample, resets: int, *, fallback: bool
    ) -> None:
        stamp = message.timestamp * 1e-6
        # With its clock set from ours, only the estimator's count of resets shows a new boot.
        rebooted = 0 < stamp < self._stamp - _REBOOT or 0 < self._resets - resets < 128
        sample, time = checked_sample(sample), self.time_of(message)
        self._stamp, self._resets = stamp, resets
        self.context.poses.add(
            self.topic, frame, time, sample, restarted=rebooted, fallback=fallback
        )


class _OdometryReader(_Px4Reader):
    def read(self, message: Any) -> str | None:
        if hasattr(message, 'position'):
            (x, y, z), axes = map(float, message.position), message.pose_frame
        else:  # Before PX4 1.14
            x, y, z, axes = message.x, message.y, message.z, message.local_frame + 1
        attitude = _wxyz(message.q)
        if math.isnan(x + y + z) or attitude is None:
            return 'no valid position'
        if axes == _NED:
            frame, sample = self._frame, _from_ned(x, y, z, attitude)
        elif axes == _FRD:  # Its heading is arbitrary, so it is not the frame that points east.
            w, i, j, k = attitude
            frame, sample = f'{self._frame}_flu', (x, -y, -z, i, -j, -k, w)
        else:
            raise UnusableError('pose is in neither NED nor FRD')
        self._add(message, frame, sample, int(getattr(message, 'reset_counter', 0)), fallback=False)
        return None


class _LocalPositionReader(_Px4Reader):
    def read(self, message: Any) -> str | None:
        if not (message.xy_valid and message.z_valid):
            return 'no valid position'
        heard, attitude = self._attitudes.get(self._vehicle, (-math.inf, (1.0, 0.0, 0.0, 0.0)))
        if self.context.now - heard > _ATTITUDE_AGE:
            half = (message.heading if hasattr(message, 'heading') else message.yaw) / 2
            if math.isfinite(half):
                attitude = (math.cos(half), 0.0, 0.0, math.sin(half))
        sample = _from_ned(message.x, message.y, message.z, attitude)
        resets = int(getattr(message, 'xy_reset_counter', 0))
        self._add(message, self._frame, sample, resets, fallback=True)
        return None


class _AttitudeReader(_Px4Reader):
    def read(self, message: Any) -> str | None:
        attitude = _wxyz(message.q)
        if attitude is None:
            return 'no valid attitude'
        self._attitudes[self._vehicle] = self.context.now, attitude
        return None


class _GlobalPositionReader(_Px4Reader):
    def read(self, message: Any) -> str | None:
        has_height = getattr(message, 'alt_valid', True)
        height = getattr(message, 'alt_ellipsoid', math.nan) if has_height else math.nan
        valid = getattr(message, 'lat_lon_valid', True)
        where = lat_lon_alt(message.lat, message.lon, height) if valid else None
        self.context.poses.add_geo(self.topic, self.time_of(message), where)
        return None if where else 'no fix'


class _GpsReader(_Px4Reader):
    """The receiver's own fix, which serves while the estimator has no global position."""

    def read(self, message: Any) -> str | None:
        if hasattr(message, 'latitude_deg'):
            numbers = message.latitude_deg, message.longitude_deg, message.altitude_ellipsoid_m
        else:  # Before PX4 1.15
            height = getattr(message, 'alt_ellipsoid', math.nan)
            numbers = message.lat * 1e-7, message.lon * 1e-7, height * 1e-3
        where = lat_lon_alt(*numbers) if int(message.fix_type) in _3D_FIXES else None
        self.context.poses.add_geo(self.topic, self.time_of(message), where)
        return None if where else 'no fix'


_READERS: dict[str, type[_Px4Reader]] = {
    _GPS: _GpsReader,
    _ODOMETRY: _OdometryReader,
    _LOCAL_POSITION: _LocalPositionReader,
    _GLOBAL_POSITION: _GlobalPositionReader,
    _ATTITUDE: _AttitudeReader,
}


def is_output(topic: str) -> bool:
    """Tell whether a topic has what the autopilot knows, rather than what it is told."""
    return not _NOT_AN_ESTIMATE.search(topic.rpartition('/fmu')[2].lower())


def vehicle_of(topic: str) -> str:
    """Return the namespace of the vehicle that a PX4 topic is of."""
    return topic.rpartition('/fmu/')[0]


def first_vehicle(info: TopicInfo) -> str:
    """Return the namespace of the PX4 vehicle to follow: the first by name."""
    topics = (t for t, kind in info.others.items() if kind.startswith('px4_msgs/'))
    return min(
        (vehicle_of(topic) for topic in topics if '/fmu/out/' in topic),
        default=vehicle_of(info.topic),
    )


def _wxyz(q: Any) -> _Wxyz | None:
    w, x, y, z = map(float, q)
    return (w, x, y, z) if math.isfinite(w + x + y + z) else None


def _from_ned(north: float, east: float, down: float, attitude: _Wxyz) -> Sample:
    """Change the world's axes from NED to ENU, and the body's from FRD to FLU."""
    w, x, y, z = (part * _HALF_ROOT for part in attitude)
    return east, north, -down, x + y, x - y, w - z, w + z
