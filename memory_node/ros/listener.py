"""Finds topics as they appear, and feeds their messages to perception."""

import importlib
import time
from collections import deque
from operator import itemgetter
from typing import Any

from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy
from rosgraph_msgs.msg import Clock

from memory_node.errors import MemoryNodeError
from memory_node.perception import Perception, seconds
from memory_node.ros.arrivals import Arrivals
from memory_node.ros.graph import Graph
from memory_node.ros.inbox import Delivery, Inbox, matching_qos
from memory_node.ros.results import Results

_DISCOVERY_PERIOD = 0.25
_QOS_CHECK_PERIOD = 1.0
_IMAGE_DEPTH = 30
_DEPTH = 400
_MOST_HELD = 2000
_LOG = 'rcl_interfaces/msg/Log'
_DIAGNOSTICS = 'diagnostic_msgs/msg/DiagnosticArray'


class Listener:
    """The node's subscriptions. `tick` is called about ten times a second, by the executor."""

    def __init__(self, node: Node, perception: Perception, arrivals: Arrivals) -> None:
        self.perception = perception
        self.arrivals = arrivals
        self.graph = Graph(node)
        self.inboxes: dict[str, Inbox] = {}
        self.left_out: dict[str, str] = {}
        self._node = node
        self._results = Results(node, perception)
        self._offered: dict[str, str] = {}
        self._accepted: set[str] = set()  # By perception, even if the type is not installed
        self._chosen: dict[str, str] = {}
        self._reporters: dict[str, int] = {}  # How many publish each topic of diagnostics
        self._held: deque[Delivery] = deque(maxlen=_MOST_HELD)
        self._next_discovery = self._next_qos_check = 0.0
        # After a long callback rclpy's clock is older than the messages that wait, and in a fast
        # replay by so much that their stamps would seem to be of another clock.
        newest = QoSProfile(depth=1, reliability=ReliabilityPolicy.BEST_EFFORT)
        self._clock = Inbox(node, Clock, '/clock', newest) if arrivals.simulated else None

    def tick(self) -> None:
        """Read what has come, and now and then look for new topics."""
        self._drain()
        self._results.tick(self.graph.types)
        now = time.monotonic()
        if now >= self._next_discovery:
            self._next_discovery = now + _DISCOVERY_PERIOD
            thoroughly = now >= self._next_qos_check
            if thoroughly:
                self._next_qos_check = now + _QOS_CHECK_PERIOD
            changed = self.graph.look(thoroughly=thoroughly)
            if changed and self.graph.types != self._offered:
                self._choose()
            for topic in list(self._chosen):
                if thoroughly or topic in changed or topic not in self.inboxes:
                    self._subscribe(topic)

    def settle(self) -> None:
        """Store all that has arrived."""
        self._drain()
        self._results.tick(self.graph.types)
        self.perception.finish()

    def close(self) -> None:
        """Store all that has arrived, and unsubscribe."""
        try:
            self.settle()
        finally:
            self._results.close()
            if self._clock:
                self._clock.close()
            self._unsubscribe()

    def _drain(self) -> None:
        for topic in self.inboxes:
            self._collect(topic)
        if self._clock and (heard := self._clock.take(self.perception.skip)):
            self.arrivals.hear(seconds(heard[-1][2].clock))
        if not self.arrivals.read_clock(has_messages=bool(self._held)):
            return
        batch = sorted(self._held, key=itemgetter(0))
        self._held.clear()
        feed, arrival_of = self.perception.feed, self.arrivals.of
        for received, topic, message, identity in batch:
            try:
                feed(topic, message, arrival_of(received), identity)
            except MemoryNodeError as error:
                self.perception.skip(topic, error)
        self.perception.tick(self.arrivals.now)

    def _collect(self, topic: str) -> None:
        inbox = self.inboxes[topic]
        batch = inbox.take(self.perception.skip)
        if self._chosen[topic] == _LOG:
            # What the node logs of its own trouble must not be stored, and cause more.
            own = f'{self._node.get_logger().name}.'
            batch = [one for one in batch if not f'{one[2].name}.'.startswith(own)]
        # A robot that has just begun to publish must be known before its statuses are read.
        known = self._reporters.get(topic)
        if batch and known and known != self._node.count_publishers(topic):
            self._note_reporters(topic, self.graph.publishers(topic))
        inbox.lost += max(0, len(self._held) + len(batch) - _MOST_HELD)
        self._held.extend(batch)

    def _choose(self) -> None:
        types = self._offered = dict(self.graph.types)
        reasons = self.perception.choose(types, self._node.get_namespace())
        if any(reasons.get(topic) for topic in self._accepted):
            # Perception has begun anew without another robot, and needs the latched topics again.
            self._unsubscribe()
        self.left_out = {topic: reason for topic, reason in reasons.items() if reason}
        for topic in sorted(types.keys() - self.left_out.keys()):
            self._accepted.add(topic)
            if self._chosen.setdefault(topic, types[topic]) != types[topic]:
                self.left_out[topic] = f'was {self._chosen[topic]}; restart to read {types[topic]}'

    def _note_reporters(self, topic: str, publishers: list[Any]) -> None:
        self._reporters[topic] = len(publishers)
        nodes = ((publisher.node_namespace, publisher.node_name) for publisher in publishers)
        self.perception.neighbours.hear_from(topic, nodes)

    def _subscribe(self, topic: str) -> None:
        """Subscribe, and again whenever the publishers offer another QoS."""
        publishers, type_name = self.graph.publishers(topic), self._chosen[topic]
        if not publishers:
            return
        if type_name == _DIAGNOSTICS:
            self._note_reporters(topic, publishers)
        qos = matching_qos(publishers, _IMAGE_DEPTH if 'Image' in type_name else _DEPTH)
        old = self.inboxes.get(topic)
        if old and (old.qos.reliability, old.qos.durability) == (qos.reliability, qos.durability):
            old.expect(len(publishers))
            return
        light = '' if self.perception.needs_every_field(topic) else type_name
        try:
            new = Inbox(self._node, _message_type(type_name), topic, qos, light)
        except Exception as error:  # One topic must not keep the others from being heard.
            absent = isinstance(error, ImportError | AttributeError)
            why = 'is not installed' if absent else f'cannot be subscribed to: {error}'
            self.left_out[topic] = f'{type_name} {why}'
            if not old:
                del self._chosen[topic]
            return
        if old:
            self._collect(topic)
            new.succeed(old)
            old.close()
        new.expect(len(publishers))
        self.inboxes[topic] = new
        self._node.get_logger().info(f'listening to {topic} ({qos.reliability.short_key})')

    def _unsubscribe(self) -> None:
        self._accepted.clear()
        self._chosen.clear()
        while self.inboxes:
            self.inboxes.popitem()[1].close()


def _message_type(name: str) -> Any:
    module, _, kind = name.rpartition('/')
    package = importlib.import_module(module.replace('/', '.'))
    if module.endswith('/action'):
        action, _, part = kind.rpartition('_')
        return getattr(getattr(package, action).Impl, part)
    return getattr(package, kind)
