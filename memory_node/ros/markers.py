"""Markers for RViz and Foxglove. Nothing is drawn for a topic that nobody listens to."""

import math
import time
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from rclpy.node import Node
from visualization_msgs.msg import MarkerArray

from memory_node.memory import engine_of
from memory_node.ros import marker_arrays, shapes
from memory_node.ros.duty import LATCHED, Active, Duty
from memory_node.ros.services import Services

LAYERS = ('episodes', 'places', 'blocked', 'answer')
_REPEAT = 10.0  # RViz drops a namespace that is unticked, and needs it again once it is ticked.


@dataclass
class _Layer:
    publisher: Any
    listeners: int = 0
    shown: list[shapes.Shape] = field(default_factory=list)
    data: bytes = b''
    looked: float = -math.inf
    sent: float = -math.inf

    def show(self, now_shown: list[shapes.Shape]) -> None:
        changed = now_shown != self.shown or not self.data
        if changed:
            self.shown, self.data = now_shown, marker_arrays.serialised(now_shown)
        if changed or time.monotonic() - self.sent >= _REPEAT:
            self.publisher.publish(self.data)
            self.sent = time.monotonic()


class Markers(Duty):
    """A topic for each layer, so that a new answer does not send all the episodes again."""

    def __init__(self, node: Node, services: Services) -> None:
        super().__init__(node, services)
        self._layers = {
            name: _Layer(node.create_publisher(MarkerArray, f'~/markers/{name}', LATCHED))
            for name in LAYERS
        }

    def tick(self, active: Active) -> None:
        """Draw the one layer that is most overdue."""
        now, period = time.monotonic(), engine_of(active.memory).config.marker_period
        due = []
        for name, layer in self._layers.items():
            listeners = layer.publisher.get_subscription_count()
            if listeners > layer.listeners:  # A volatile newcomer gets nothing that is latched.
                layer.looked = layer.sent = -math.inf
            layer.listeners = listeners
            if not listeners and layer.shown:  # What stays latched must not go stale.
                layer.show([])
            elif listeners and now - layer.looked >= period:
                due.append(name)
        if due:
            name = min(due, key=lambda name: self._layers[name].looked)
            self._layers[name].looked = now
            self._layers[name].show(_shapes_of(name, active))

    def stop(self) -> None:
        """Delete all that is shown, since nothing will keep it true."""
        for layer in self._layers.values():
            layer.listeners = 0
            if layer.shown and self.node.context.ok():
                layer.show([])


def _shapes_of(layer: str, active: Active) -> list[shapes.Shape]:
    core = engine_of(active.memory)
    locate = partial(core.frames.for_asking, archive=core.archive())
    with core.ground() as ground:
        if layer == 'answer':
            return shapes.answer(ground, locate, active.handlers.last_answer)
        draw = {'episodes': shapes.episodes, 'places': shapes.places, 'blocked': shapes.blocked}
        return draw[layer](ground, locate)
