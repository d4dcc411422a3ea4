"""How far the robot leans from its attitude at the start, however the sensor is mounted."""

import math
from typing import Any

from memory_node.perception.scene import Scene
from memory_node.perception.sensors.condition import NORMAL, Condition
from memory_node.perception.sensors.events import NOTABLE, SEVERE, relief, trouble

Vector = tuple[float, float, float]

_DANGEROUS_DEG = 60.0
_BANKING_DEG = 50.0
_ENDS_BELOW = 0.7
_HOLD = 0.45
_ENDS_AFTER = 0.95


class Tilt(Condition):
    """Judges by gravity and by the orientation, whichever there are."""

    def __init__(self, scene: Scene, topic: str) -> None:
        super().__init__(scene, topic)
        self._threshold = scene.config.tilt_threshold_deg
        self._rest: dict[str, Vector] = {}

    def take(self, time: float, gravity: Vector | None, up: Vector | None) -> None:
        """Take the way up in the sensor's frame, as felt and as the orientation has it."""
        if gravity is None and up is None:
            return
        felt = _degrees(gravity, self._rest.setdefault('gravity', gravity)) if gravity else 0.0
        turned = _degrees(up, self._level(up)) if up else 0.0
        # An aircraft that banks feels gravity through its floor, unlike a robot on a slope.
        banking = 'gravity' in self._rest and felt < turned / 2 and turned < _BANKING_DEG
        angle = felt if banking and self.name == NORMAL else max(felt, turned)
        name = self._name_of(angle)
        if self.stays(name):
            return
        if name == NORMAL:
            text = f'Level again: tilt of {angle:.0f}°'
            self.suggest(
                time, name, relief('tilt_ended', 'tilt', text, tilt_deg=angle), _ENDS_AFTER
            )
            return
        text, importance = f'Tilt: leaning {angle:.0f}° from level', NOTABLE
        if name == 'dangerous':
            text, importance = f'Dangerous tilt: tipped over {angle:.0f}° from level', SEVERE
        self.suggest(time, name, trouble('tilt', 'tilt', text, importance, tilt_deg=angle), _HOLD)

    def _level(self, up: Vector) -> Vector:
        if 'up' not in self._rest:  # Gravity is the better guide if the start is in a bank.
            felt = self._rest.get('gravity', up)
            self._rest['up'] = felt if _degrees(felt, up) < _BANKING_DEG else up
        return self._rest['up']

    def _name_of(self, angle: float) -> str:
        dangerous = max(_DANGEROUS_DEG, self._threshold)
        if angle > dangerous * (_ENDS_BELOW if self.name == 'dangerous' else 1):
            return 'dangerous'
        if angle > self._threshold * (1 if self.name == NORMAL else _ENDS_BELOW):
            return 'tilted'
        return NORMAL


def way_up(imu: Any) -> Vector | None:
    """Return the world's z axis in an Imu's frame, if the message has an orientation."""
    q = imu.orientation
    x, y, z, w = q.x, q.y, q.z, q.w
    if imu.orientation_covariance[0] == -1 or not 0.9 < x * x + y * y + z * z + w * w < 1.1:
        return None
    return 2 * (x * z - w * y), 2 * (y * z + w * x), w * w - x * x - y * y + z * z


def _degrees(a: Vector, b: Vector) -> float:
    cosine = (a[0] * b[0] + a[1] * b[1] + a[2] * b[2]) / (math.hypot(*a) * math.hypot(*b))
    return math.degrees(math.acos(max(-1.0, min(1.0, cosine))))
