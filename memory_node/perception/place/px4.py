"""PX4's estimates, turned from NED and FRD into ROS's ENU and FLU (REP 103)."""

import math
import re
from typing import Any

from memory_node.perception.counts import UnusableError
from memory_node.perception.place.fixes import position
from memory_node.perception.place.readers import is_vouched_for
from memory_node.perception.scene import Offer, Reader, Scene, Sense
from memory_node.perception.trail import Sample, finite

_ODOMETRY = 'px4_msgs/msg/VehicleOdometry'
_LOCAL_POSITION = 'px4_msgs/msg/VehicleLocalPosition'
_GLOBAL_POSITION = 'px4_msgs/msg/VehicleGlobalPosition'
_ATTITUDE = 'px4_msgs/msg/VehicleAttitude'
_NOT_AN_ESTIMATE = re.compile(r'/in(/|$)|setpoint|visual|vision|mocap|groundtruth|external|aux_')
_NED, _FRD = 1, 2
_REBOOT = 1.0
_ATTITUDE_AGE = 0.2
_HALF_ROOT = math.sqrt(0.5)

Wxyz = tuple[float, float, float, float]


class Px4(Sense):
    """Where a PX4 vehicle is."""

    def __init__(self, scene: Scene) -> None:
        super().__init__(scene)
        self._attitudes: dict[str, tuple[float, Wxyz]] = {}

    def readers(self, offer: Offer) -> list[Reader] | str:
        """Take what the autopilot has estimated, not what it is told."""
        kind = _READERS.get(offer.type_name)
        if kind is None:
            return []
        if not (_is_estimate(offer.topic) or is_vouched_for(offer.topic, self.scene.config)):
            return "not the autopilot's own estimate"
        if kind is _AttitudeReader and not offer.named:
            for topic, type_name in offer.others.items():
                same_vehicle = _vehicle(topic) == _vehicle(offer.topic)
                if type_name == _ODOMETRY and same_vehicle and _is_estimate(topic):
                    return f'{topic} has the attitude too'
        return [kind(offer.topic, self.scene, self._attitudes)]


class _Px4Reader(Reader):
    def __init__(self, topic: str, scene: Scene, attitudes: dict[str, tuple[float, Wxyz]]) -> None:
        super().__init__(topic, scene)
        self._attitudes = attitudes
        self._vehicle = _vehicle(topic)
        self._frame = f'{self._vehicle}/px4_odom'.lstrip('/')
        self._stamp = 0.0
        self._resets = 0

    def time_of(self, message: Any) -> float:
        return self.scene.clocks.time(self.topic, message.timestamp * 1e-6, self.scene.now)

    def _add(self, message: Any, frame: str, sample: Sample, resets: int, *, spare: bool) -> None:
        stamp = message.timestamp * 1e-6
        # With its clock set from ours, only the estimator's count of resets shows a new boot.
        rebooted = 0 < stamp < self._stamp - _REBOOT or 0 < self._resets - resets < 128
        sample, time = finite(sample), self.time_of(message)
        self._stamp, self._resets = stamp, resets
        self.scene.whereabouts.add(self.topic, frame, time, sample, restarted=rebooted, spare=spare)


class _OdometryReader(_Px4Reader):
    def read(self, message: Any) -> str | None:
        if hasattr(message, 'position'):
            (x, y, z), axes = map(float, message.position), message.pose_frame
        else:  # Before PX4 1.14
            x, y, z, axes = message.x, message.y, message.z, message.local_frame + 1
        turn = _wxyz(message.q)
        if math.isnan(x + y + z) or turn is None:
            return 'no valid position'
        if axes == _NED:
            frame, sample = self._frame, _from_ned(x, y, z, turn)
        elif axes == _FRD:  # Its heading is arbitrary, so it is not the frame that points east.
            w, i, j, k = turn
            frame, sample = f'{self._frame}_flu', (x, -y, -z, i, -j, -k, w)
        else:
            raise UnusableError('pose is in neither NED nor FRD')
        self._add(message, frame, sample, int(getattr(message, 'reset_counter', 0)), spare=False)
        return None


class _LocalPositionReader(_Px4Reader):
    def read(self, message: Any) -> str | None:
        if not (message.xy_valid and message.z_valid):
            return 'no valid position'
        heard, turn = self._attitudes.get(self._vehicle, (-math.inf, (1.0, 0.0, 0.0, 0.0)))
        if self.scene.now - heard > _ATTITUDE_AGE:
            half = (message.heading if hasattr(message, 'heading') else message.yaw) / 2
            turn = (math.cos(half), 0.0, 0.0, math.sin(half)) if math.isfinite(half) else turn
        sample = _from_ned(message.x, message.y, message.z, turn)
        resets = int(getattr(message, 'xy_reset_counter', 0))
        self._add(message, self._frame, sample, resets, spare=True)
        return None


class _AttitudeReader(_Px4Reader):
    def read(self, message: Any) -> str | None:
        turn = _wxyz(message.q)
        if turn is None:
            return 'no valid attitude'
        self._attitudes[self._vehicle] = self.scene.now, turn
        return None


class _GlobalPositionReader(_Px4Reader):
    def read(self, message: Any) -> str | None:
        has_height = getattr(message, 'alt_valid', True)
        height = getattr(message, 'alt_ellipsoid', math.nan) if has_height else math.nan
        valid = getattr(message, 'lat_lon_valid', True)
        where = position(message.lat, message.lon, height) if valid else None
        self.scene.whereabouts.add_geo(self.topic, self.time_of(message), where)
        return None if where else 'no fix'


_READERS: dict[str, type[_Px4Reader]] = {
    _ODOMETRY: _OdometryReader,
    _LOCAL_POSITION: _LocalPositionReader,
    _GLOBAL_POSITION: _GlobalPositionReader,
    _ATTITUDE: _AttitudeReader,
}


def _is_estimate(topic: str) -> bool:
    return not _NOT_AN_ESTIMATE.search(topic.rpartition('/fmu')[2].lower())


def _vehicle(topic: str) -> str:
    return topic.rpartition('/fmu/')[0]


def _wxyz(q: Any) -> Wxyz | None:
    w, x, y, z = map(float, q)
    return (w, x, y, z) if math.isfinite(w + x + y + z) else None


def _from_ned(north: float, east: float, down: float, turn: Wxyz) -> Sample:
    """Change the world's axes from NED to ENU, and the body's from FRD to FLU."""
    w, x, y, z = (part * _HALF_ROOT for part in turn)
    return east, north, -down, x + y, x - y, w - z, w + z
