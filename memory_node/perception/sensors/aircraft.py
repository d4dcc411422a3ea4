"""Whether the robot is flying, which changes what its IMU's readings mean."""

import math
from typing import Any

from memory_node.perception.sense import PerceptionContext, TopicReader
from memory_node.perception.topics import TopicInfo

_PX4_LANDED, _MAVROS_LANDED = 'px4_msgs/msg/VehicleLandDetected', 'mavros_msgs/msg/ExtendedState'
_UNDEFINED, _ON_GROUND = 0, 1  # MAV_LANDED_STATE. The others are in the air.
_BOUNCES_FOR = 2.0
_MIN_DESCENT = 0.2  # Metres in that time


class Aircraft:
    """What the autopilot's land detector says, or failing that the robot's height."""

    def __init__(self, context: PerceptionContext) -> None:
        self._context = context
        self._has_autopilot = 'drone' in context.config.preset
        self._flew_until: float | None = None

    def readers(self, info: TopicInfo) -> list[TopicReader]:
        """Read the land detectors, and note any other sign of an autopilot."""
        if info.type_name.startswith(('px4_msgs/', 'mavros_msgs/')) or '/mavros/' in info.topic:
            self._has_autopilot = True
        if info.type_name in (_PX4_LANDED, _MAVROS_LANDED):
            return [_LandDetectorReader(info.topic, self._context, self)]
        return []

    def set_landed(self, *, landed: bool) -> None:
        """Take the land detector's word."""
        if not landed:
            self._flew_until = math.inf
        else:
            self._flew_until = min(self._flew_until or -math.inf, self._context.now)

    def is_flying(self, time: float) -> bool:
        """Tell whether the land detector has the robot in the air, or had it just now."""
        return self._flew_until is not None and time < self._flew_until + _BOUNCES_FOR

    def may_touch_down(self, time: float) -> bool:
        """Tell whether a push from below at this time could be a landing."""
        if self._flew_until is not None or not self._has_autopilot:
            return self.is_flying(time)
        before, now = (self._context.poses.pose(at) for at in (time - _BOUNCES_FOR, time))
        return bool(before and now and before.z - now.z > _MIN_DESCENT)


class _LandDetectorReader(TopicReader):
    def __init__(self, topic: str, context: PerceptionContext, aircraft: Aircraft) -> None:
        super().__init__(topic, context)
        self._aircraft = aircraft

    def read(self, message: Any) -> None:
        if hasattr(message, 'landed'):
            self._aircraft.set_landed(landed=bool(message.landed))
        elif message.landed_state != _UNDEFINED:
            self._aircraft.set_landed(landed=message.landed_state == _ON_GROUND)
