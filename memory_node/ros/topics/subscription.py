"""The topics that other nodes publish, and a subscription whose messages are taken in batches.

Waking rclpy's executor costs far more than taking a message, so a subscription is kept off the
executor and emptied by a timer. That takes `handle.take_message`, which is not public. This file
alone calls it, and where it is missing an ordinary callback fills a queue instead.
"""

import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from rclpy.callback_groups import CallbackGroup
from rclpy.exceptions import InvalidTopicNameException
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rclpy.serialization import deserialize_message

from memory_node.ros.topics import cdr

try:
    from rclpy.event_handler import SubscriptionEventCallbacks
except ImportError:  # Humble
    from rclpy.qos_event import SubscriptionEventCallbacks


# The system's time in seconds when a message reached this computer, or when it was sent if the
# middleware does not say (Cyclone DDS); its topic; the message; and for a latched one, a key that
# identifies it, else ''.
Delivery = tuple[float, str, Any, str]


class TopicGraph:
    """The topics that another node publishes, hidden ones included.

    Attributes:
        types: Each such topic's type.
        unpublished: The topics that only have subscribers.
    """

    def __init__(self, node: Node) -> None:
        self.types: dict[str, str] = {}
        self.unpublished: set[str] = set()
        self._node = node
        self._name = node.get_name(), node.get_namespace()
        self._listed: dict[str, list[str]] = {}
        self._counts: dict[str, int] = {}

    def refresh(self, *, thoroughly: bool) -> set[str]:
        """Return the topics whose publishers have changed.

        Unless `thoroughly`, a topic that had a publisher is taken to have it still.
        """
        before, self._listed = self._listed, dict(self._node.get_topic_names_and_types())
        changed = before.keys() - self._listed.keys()
        for topic in changed:
            self._counts.pop(topic, None)
            self.types.pop(topic, None)
        for topic, names in self._listed.items():
            retyped = names != before.get(topic)
            if thoroughly or retyped or topic not in self.types:
                count = self._count(topic)
                if retyped or count != self._counts[topic]:
                    self._counts[topic] = count
                    self._identify(topic)
                    changed.add(topic)
        if changed:
            self.unpublished = {topic for topic, count in self._counts.items() if not count}
        return changed

    def publishers(self, topic: str) -> list[Any]:
        """Return the endpoints that publish a topic."""
        return list(self._node.get_publishers_info_by_topic(topic))

    def _count(self, topic: str) -> int:
        with suppress(InvalidTopicNameException):  # A bare DDS program may use any name.
            return int(self._node.count_publishers(topic))
        return 0

    def _identify(self, topic: str) -> None:
        """Use a publisher's type, since a subscriber may expect another."""
        publishers = self.publishers(topic) if self._counts[topic] else []
        kinds = {p.topic_type for p in publishers if (p.node_name, p.node_namespace) != self._name}
        if not kinds:
            self.types.pop(topic, None)
        elif self.types.get(topic) not in kinds:
            self.types[topic] = min(kinds)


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


class PolledSubscription:
    """A subscription. `lost` counts the messages of a lone publisher that never reached `take`.

    That takes sequence numbers, which Humble and Cyclone DDS lack. Where it cannot be counted,
    `overflows` counts the times that the queue was found full, and so may have lost messages.

    `light` names the type if `cdr` may read its messages, which is faster but omits some fields.
    """

    def __init__(
        self, node: Node, message_type: Any, topic: str, qos: QoSProfile, light: str = ''
    ) -> None:
        self.qos = qos
        self.lost = self.overflows = 0
        self._node = node
        self._topic = topic
        self._light = light if light in cdr.READERS else ''
        self._latched = qos.durability == DurabilityPolicy.TRANSIENT_LOCAL
        self._publishers = 1
        self._queue: deque[Delivery] = deque(maxlen=qos.depth)
        self._group = _Polled()
        self._sequence: int | None = None
        # When the last messages were sent. A stream of volatile ones must not oust the latched.
        self._sent: dict[bool, deque[int]] = {k: deque(maxlen=qos.depth) for k in (False, True)}
        self._had: frozenset[int] = frozenset()
        self._subscription = node.create_subscription(
            message_type,
            topic,
            self._enqueue,
            qos,
            callback_group=self._group,
            event_callbacks=SubscriptionEventCallbacks(use_default_callbacks=False),
        )
        self._group.polled = hasattr(self._subscription.handle, 'take_message')

    def take_over(self, old: 'PolledSubscription') -> None:
        """Replace another subscription, without repeating the messages that it delivered."""
        self.lost, self.overflows, self._sent = old.lost, old.overflows, old._sent  # noqa: SLF001
        self._had = frozenset(sent for kept in self._sent.values() for sent in kept if sent)

    def expect(self, publishers: int) -> None:
        """Take note of the number of publishers. Each counts its own messages."""
        if publishers != self._publishers:
            self._publishers, self._sequence = publishers, None

    def take(self, skip: Callable[[str, Exception], None]) -> list[Delivery]:
        """Return what has come since the last call. `skip` is told of what cannot be read."""
        if not self._group.polled:
            return [self._queue.popleft() for _ in range(len(self._queue))]
        handle, message_type = self._subscription.handle, self._subscription.msg_type
        topic, light, note_sent = self._topic, self._light, self._sent[self._latched].append
        batch: list[Delivery] = []
        with handle:
            for _ in range(self.qos.depth):
                try:
                    if not (taken := handle.take_message(message_type, bool(light))):
                        break
                    message, info = taken
                    if light:
                        data = message
                        message = cdr.read(light, data) or deserialize_message(data, message_type)
                except Exception as error:  # Such as a string that is not UTF-8
                    skip(topic, error)
                    self._sequence = None
                    continue
                sequence, sent = info.get('publication_sequence_number'), info['source_timestamp']
                if sequence and self._sequence and self._publishers == 1:
                    self.lost += max(0, sequence - self._sequence - 1)
                self._sequence = sequence
                if sent not in self._had:
                    note_sent(sent)
                    received = (info['received_timestamp'] or sent) * 1e-9 or time.time()
                    identity = str(sent) if self._latched and sent else ''
                    batch.append((received, topic, message, identity))
            else:
                self.overflows += not (self._sequence and self._publishers == 1)
        return batch

    def close(self) -> None:
        """Unsubscribe."""
        self._node.destroy_subscription(self._subscription)

    def _enqueue(self, message: Any) -> None:
        self.lost += len(self._queue) == self._queue.maxlen
        self._queue.append((time.time(), self._topic, message, ''))
