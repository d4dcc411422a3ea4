"""One topic's messages, taken in batches.

Waking rclpy's executor costs far more than taking a message, so a subscription is kept off the
executor and emptied by a timer. That takes `handle.take_message`, which is not public. This file
alone calls it, and where it is missing an ordinary callback fills a queue instead.
"""

import time
from collections import deque
from typing import Any, NamedTuple

from rclpy.callback_groups import CallbackGroup
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy

try:
    from rclpy.event_handler import SubscriptionEventCallbacks
except ImportError:  # Humble
    from rclpy.qos_event import SubscriptionEventCallbacks


class Delivery(NamedTuple):
    """A message, and the system's time in seconds when it reached this computer."""

    received: float
    message: Any


class _Polled(CallbackGroup):
    """A group that the executor leaves alone, unless `polled` is turned off."""

    polled = True

    def can_execute(self, entity: Any) -> bool:
        return not self.polled

    def beginning_execution(self, entity: Any) -> bool:
        return not self.polled

    def ending_execution(self, entity: Any) -> None:
        pass


def matching_qos(publishers: list[Any], depth: int) -> QoSProfile:
    """Return the strongest QoS that every publisher of a topic offers."""
    offers = [publisher.qos_profile for publisher in publishers]
    reliable = all(qos.reliability == ReliabilityPolicy.RELIABLE for qos in offers)
    latched = all(qos.durability == DurabilityPolicy.TRANSIENT_LOCAL for qos in offers)
    return QoSProfile(
        depth=depth,
        reliability=ReliabilityPolicy.RELIABLE if reliable else ReliabilityPolicy.BEST_EFFORT,
        durability=DurabilityPolicy.TRANSIENT_LOCAL if latched else DurabilityPolicy.VOLATILE,
    )


class Inbox:
    """A subscription. `lost` counts the messages of a lone publisher that never reached `take`."""

    def __init__(self, node: Node, message_type: Any, topic: str, qos: QoSProfile) -> None:
        self.qos = qos
        self.lost = 0
        self.publishers = 1
        self._node = node
        self._queue: deque[Delivery] = deque(maxlen=qos.depth)
        self._group = _Polled()
        self._sequence: int | None = None
        self._subscription = node.create_subscription(
            message_type,
            topic,
            self._enqueue,
            qos,
            callback_group=self._group,
            event_callbacks=SubscriptionEventCallbacks(use_default_callbacks=False),
        )
        self._group.polled = hasattr(self._subscription.handle, 'take_message')

    def take(self) -> list[Delivery]:
        """Return what has come since the last call."""
        if not self._group.polled:
            return [self._queue.popleft() for _ in range(len(self._queue))]
        handle, message_type = self._subscription.handle, self._subscription.msg_type
        batch: list[Delivery] = []
        with handle:
            while len(batch) < self.qos.depth and (
                taken := handle.take_message(message_type, False)
            ):
                message, info = taken
                self._count_gap(info.get('publication_sequence_number'))
                batch.append(Delivery(info['received_timestamp'] * 1e-9 or time.time(), message))
        return batch

    def close(self) -> None:
        """Unsubscribe."""
        self._node.destroy_subscription(self._subscription)

    def _enqueue(self, message: Any) -> None:
        self.lost += len(self._queue) == self._queue.maxlen
        self._queue.append(Delivery(time.time(), message))

    def _count_gap(self, sequence: int | None) -> None:
        if sequence and self._sequence and self.publishers == 1:
            self.lost += max(0, sequence - self._sequence - 1)
        self._sequence = sequence
