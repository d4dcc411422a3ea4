"""Whether the robot is flying, which changes what its IMU's readings mean."""

import math

from memory_node.perception.localization.resolver import PoseResolver

_BOUNCES_FOR = 2.0
_SPINS_DOWN_FOR = 3.0
_MIN_DESCENT = 0.2  # Metres in the time of a bounce


class Aircraft:
    """What the autopilot says of its vehicle. The flight sense writes it, and sensors read it.

    Attributes:
        is_expected: The robot has an autopilot or the drone preset, and is no rover or boat.
    """

    def __init__(self) -> None:
        self.is_expected = False
        self._flew_until: float | None = None
        self._armed_until = math.inf

    def set_armed(self, time: float, *, armed: bool) -> None:
        """Take a heartbeat's word."""
        self._armed_until = math.inf if armed else min(self._armed_until, time)

    def set_airborne(self, time: float, *, airborne: bool) -> None:
        """Take the land detector's word, or what stands for it."""
        self._flew_until = math.inf if airborne else min(self._flew_until or -math.inf, time)

    @property
    def is_airborne(self) -> bool | None:
        """What was last reported; None if nothing was."""
        return None if self._flew_until is None else self._flew_until == math.inf

    def is_flying(self, time: float) -> bool:
        """Tell whether it is in the air, or was just now."""
        return self._flew_until is not None and time < self._flew_until + _BOUNCES_FOR

    def may_be_powered(self, time: float) -> bool:
        """Tell whether its rotors may be turning."""
        return self.is_expected and time < self._armed_until + _SPINS_DOWN_FOR

    def may_touch_down(self, time: float, poses: PoseResolver) -> bool:
        """Tell whether a push from below at this time could be a landing."""
        if self._flew_until is not None or not self.is_expected:
            return self.is_flying(time)
        before, now = (poses.pose(at) for at in (time - _BOUNCES_FOR, time))
        return bool(before and now and before.z - now.z > _MIN_DESCENT)
