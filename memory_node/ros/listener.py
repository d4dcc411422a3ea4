"""Finds topics as they appear, and feeds their messages to perception."""

import importlib
import time
from collections import deque
from typing import Any

from rclpy.node import Node

from memory_node.errors import MemoryNodeError
from memory_node.perception import Perception
from memory_node.ros.arrivals import Arrivals
from memory_node.ros.inbox import Inbox, matching_qos

_DISCOVERY_PERIOD = 0.25
_QOS_CHECK_PERIOD = 1.0
_IMAGE_DEPTH = 30
_DEPTH = 400
_MOST_HELD = 2000


class Listener:
    """The node's subscriptions. `tick` is called about ten times a second."""

    def __init__(self, node: Node, perception: Perception, arrivals: Arrivals) -> None:
        self.perception = perception
        self.arrivals = arrivals
        self.inboxes: dict[str, Inbox] = {}
        self.left_out: dict[str, str] = {}
        self._node = node
        self._types: dict[str, str] = {}
        self._chosen: dict[str, Any] = {}
        self._held: deque[tuple[float, str, Any]] = deque(maxlen=_MOST_HELD)
        self._next_discovery = self._next_qos_check = 0.0

    def tick(self) -> None:
        """Read what has come, and now and then look for new topics."""
        self._drain()
        now = time.monotonic()
        if now >= self._next_discovery:
            self._next_discovery = now + _DISCOVERY_PERIOD
            self._discover()
            everything = now >= self._next_qos_check
            self._next_qos_check = now + _QOS_CHECK_PERIOD if everything else self._next_qos_check
            for topic in self._chosen.keys() - (() if everything else self.inboxes.keys()):
                self._subscribe(topic)

    def settle(self) -> None:
        """Store all that has arrived."""
        self._drain()
        self.perception.finish()

    def close(self) -> None:
        """Store all that has arrived, and unsubscribe."""
        self.settle()
        for inbox in self.inboxes.values():
            inbox.close()

    def _drain(self) -> None:
        for topic in self.inboxes:
            self._collect(topic)
        if not self.arrivals.read_clock(has_messages=bool(self._held)):
            return
        batch = sorted(self._held, key=lambda delivery: delivery[0])
        self._held.clear()
        for received, topic, message in batch:
            try:
                self.perception.feed(topic, message, self.arrivals.of(received))
            except MemoryNodeError as error:
                self.perception.skip(topic, error)
        self.perception.tick(self.arrivals.now)

    def _collect(self, topic: str) -> None:
        try:
            batch = self.inboxes[topic].take()
        except Exception as error:  # Such as a string that is not UTF-8
            self.perception.skip(topic, error)
            return
        self.inboxes[topic].lost += max(0, len(self._held) + len(batch) - _MOST_HELD)
        self._held.extend((received, topic, message) for received, message in batch)

    def _discover(self) -> None:
        types = {topic: names[0] for topic, names in self._node.get_topic_names_and_types()}
        if types == self._types:
            return
        self._types = types
        self.left_out = {}
        for topic, reason in self.perception.choose(types).items():
            if reason:
                self.left_out[topic] = reason
            elif topic not in self._chosen:
                try:
                    self._chosen[topic] = _message_type(types[topic])
                except (ImportError, AttributeError):
                    self.left_out[topic] = f'{types[topic]} is not installed'

    def _subscribe(self, topic: str) -> None:
        """Subscribe once a topic has a publisher, and again if a new one offers less."""
        publishers = self._node.get_publishers_info_by_topic(topic)
        if not publishers:
            return
        message_type = self._chosen[topic]
        qos = matching_qos(publishers, _IMAGE_DEPTH if 'Image' in message_type.__name__ else _DEPTH)
        old = self.inboxes.get(topic)
        if old is None or (old.qos.reliability, old.qos.durability) != (
            qos.reliability,
            qos.durability,
        ):
            if old is not None:
                self._collect(topic)
                old.close()
            self.inboxes[topic] = Inbox(self._node, message_type, topic, qos)
            self.inboxes[topic].lost = old.lost if old else 0
            self._node.get_logger().info(f'listening to {topic} ({qos.reliability.short_key})')
        self.inboxes[topic].publishers = len(publishers)


def _message_type(name: str) -> Any:
    module, _, kind = name.rpartition('/')
    package = importlib.import_module(module.replace('/', '.'))
    if module.endswith('/action'):
        action, _, part = kind.rpartition('_')
        return getattr(getattr(package, action).Impl, part)
    return getattr(package, kind)
