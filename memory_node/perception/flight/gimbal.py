"""A gimbal's attitude, from MAVLink's conventions into tf."""

import math
from typing import Any

from memory_node.geometry import Quaternion
from memory_node.perception.localization.px4 import NORTH_FRAME
from memory_node.perception.sense import TopicReader
from memory_node.transform import Transform

GIMBAL_FRAME = 'autopilot_gimbal'  # In tf, under the base frame: x is where the gimbal points.
_YAW_LOCK, _YAW_IN_VEHICLE_FRAME, _YAW_IN_EARTH_FRAME = 16, 32, 64  # GIMBAL_DEVICE_FLAGS
_ORIGIN = (0.0, 0.0, 0.0)


class _GimbalReader(TopicReader):
    """Roll and pitch are relative to the horizon, and yaw to north or to the vehicle's heading."""

    def _add(self, time: float, frd: Quaternion, flags: int, north_frame: str = '') -> str | None:
        x, y, z, w = map(float, frd)
        if not 0.9 < math.hypot(x, y, z, w) < 1.1:
            return 'no valid attitude'
        poses = self.context.poses
        body = poses.uncorrected(time)
        if body is None:
            return "the vehicle's attitude is not known"
        from_north = flags & (_YAW_IN_EARTH_FRAME | _YAW_LOCK) and not flags & _YAW_IN_VEHICLE_FRAME
        if from_north and not body.frame.endswith(north_frame):
            return "the vehicle's heading from north is not known"
        half = (math.pi / 2 if from_north else body.yaw) / 2
        level = Transform(_ORIGIN, (0.0, 0.0, math.sin(half), math.cos(half)))
        flu = Transform.from_floats((*_ORIGIN, x, -y, -z, w))
        in_body = Transform(_ORIGIN, body.orientation).inverse() @ level @ flu
        base = poses.body(time)
        poses.add_transform(base, GIMBAL_FRAME, time, (*_ORIGIN, *in_body.rotation))
        return None


class _Px4GimbalReader(_GimbalReader):
    def read(self, message: Any) -> str | None:
        time = self.context.clocks.time(self.topic, message.timestamp * 1e-6, self.context.now)
        w, x, y, z = message.q
        return self._add(time, (x, y, z, w), int(message.device_flags), NORTH_FRAME)


class _MavrosGimbalReader(_GimbalReader):
    """MAVROS passes the quaternion on in MAVLink's axes."""

    def read(self, message: Any) -> str | None:
        q = message.q
        return self._add(self.time_of(message), (q.x, q.y, q.z, q.w), int(message.flags))


class MountReader(_GimbalReader):
    """The bare quaternion of MAVROS's mount_control plugin."""

    def read(self, message: Any) -> str | None:
        frd = message.x, message.y, message.z, message.w
        return self._add(self.context.now, frd, _YAW_IN_VEHICLE_FRAME)


READERS: dict[str, type[TopicReader]] = {
    'px4_msgs/msg/GimbalDeviceAttitudeStatus': _Px4GimbalReader,
    'mavros_msgs/msg/GimbalDeviceAttitudeStatus': _MavrosGimbalReader,
}
