"""Jolts into impacts."""

import math

from memory_node.perception.scene import Scene
from memory_node.perception.sensors.chronicle import Chronicle
from memory_node.perception.sensors.events import SEVERE, trouble

_PEAK_WITHIN = 0.125
_RINGS_FOR = 0.45
_HARDER = 1.5
_SILENCE = 0.4


class Impacts:
    """One impact for each run of jolts, with its peak."""

    def __init__(self, scene: Scene, topic: str) -> None:
        self.closes = math.inf  # When the impact under way has had its peak
        self._scene = scene
        self._chronicle = Chronicle(scene, topic)
        self._peak = self._arrival = 0.0
        self._rings_until = -math.inf

    def jolt(self, time: float, size: float) -> None:
        """Take a sample that is over the threshold, in m/s²."""
        if self.closes != math.inf:
            self._peak = max(self._peak, size)
        elif time > self._rings_until or size > _HARDER * self._peak:
            self.closes, self._peak, self._arrival = time + _PEAK_WITHIN, size, self._scene.now
        self._rings_until = time + _RINGS_FOR

    def close(self) -> None:
        """Report the impact under way."""
        if self.closes != math.inf:
            text = f'Impact: {self._peak:.1f} m/s² jolt, a bump or collision'
            fields = trouble('impact', 'impact', text, SEVERE, acceleration=self._peak)
            self._chronicle.happen(self.closes - _PEAK_WITHIN, fields, self._peak)
            self.closes = math.inf

    def tick(self) -> None:
        """Report an impact that silenced the sensor."""
        if self._scene.now - self._arrival > _SILENCE:
            self.close()
        self._chronicle.tick()

    def settle(self) -> None:
        """Hand over what is held back."""
        self.close()
        self._chronicle.settle()
