"""Finds topics as they appear, and feeds their messages to `Perception` in order of arrival."""

import importlib
import time
from collections import deque
from collections.abc import Callable
from operator import itemgetter
from typing import Any

from diagnostic_msgs.msg import DiagnosticStatus
from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy
from rosgraph_msgs.msg import Clock

from memory_node.errors import MemoryNodeError
from memory_node.perception import Perception, seconds
from memory_node.perception.advice import NO_USE, advise
from memory_node.ros.component import diagnostic_status
from memory_node.ros.topics.action_results import ActionResultClient
from memory_node.ros.topics.subscription import (
    Delivery,
    PolledSubscription,
    TopicGraph,
    matching_qos,
)

_DISCOVERY_PERIOD = 0.25
_QOS_CHECK_PERIOD = 1.0
_IMAGE_DEPTH = 30
_DEPTH = 400
_MAX_HELD = 2000
_LOG = 'rcl_interfaces/msg/Log'
_DIAGNOSTICS = 'diagnostic_msgs/msg/DiagnosticArray'
_CLOCK_GRACE = 3.0
_MAX_LEFT_OUT_LISTED = 50
_NO_PUBLISHER = 'no publisher'
_SPARE = 'another stream of this camera is in use'
_NOT_INSTALLED = 'is not installed'
# Topics that are left out for these reasons are listed last.
_ROUTINE_REASONS = (_NO_PUBLISHER, NO_USE, 'not in topics', 'of another robot')


class ArrivalClock:
    """Gives a message's time of arrival by the node's clock, which may be a simulator's.

    It reads the clock once a batch, and interpolates between two readings.
    """

    def __init__(
        self, clock: Callable[[], float], *, simulated: bool, warn: Callable[[str], None]
    ) -> None:
        self.problem = ''
        self._clock = clock
        self.simulated = simulated
        self._warn = warn
        self._unclocked_since: float | None = None
        self._before = self._now = (time.time(), clock())

    @property
    def now(self) -> float:
        """The last reading."""
        return self._now[1]

    def set_sim_time(self, seconds: float) -> None:
        """Use this time from /clock until the next one arrives."""
        self._clock = lambda: seconds

    def read_clock(self, *, has_messages: bool) -> bool:
        """Take a reading. Returns False while messages should wait for a first /clock."""
        wall, reading = time.time(), self._clock()
        if self.simulated and not reading:
            if has_messages and self._unclocked_since is None:
                self._unclocked_since = wall
            if self._unclocked_since is None or wall - self._unclocked_since < _CLOCK_GRACE:
                return False
            if not self.problem:
                self.problem = (
                    'use_sim_time is set but nothing publishes /clock; using the system time. '
                    'Play the bag with --clock, or unset use_sim_time'
                )
                self._warn(self.problem)
            reading = wall
        else:
            self.problem = ''
        continuous = self._now[1] and 0 <= reading - self._now[1] < 60
        self._before, self._now = self._now if continuous else (wall, reading), (wall, reading)
        return True

    def of(self, received: float) -> float:
        """Convert a system time between the last two readings to the node's time."""
        (start, first), (end, last) = self._before, self._now
        if end <= start:
            return last
        return first + (last - first) * min(max((received - start) / (end - start), 0), 1)


class TopicListener:
    """The node's subscriptions. `tick` is called about ten times a second, by the executor."""

    def __init__(self, node: Node, perception: Perception, arrivals: ArrivalClock) -> None:
        self.perception = perception
        self.arrivals = arrivals
        self.graph = TopicGraph(node)
        self.subscriptions: dict[str, PolledSubscription] = {}
        self.left_out: dict[str, str] = {}
        self._node = node
        self._results = ActionResultClient(node, perception)
        self._advice: dict[str, str] = {}
        self._advised_on: dict[str, str] = {}
        self._logged: set[str] = set()
        self._offered: dict[str, str] = {}
        self._accepted: set[str] = set()  # By perception, even if the type is not installed
        self._chosen: dict[str, str] = {}
        self._reporters: dict[str, int] = {}  # How many publish each topic of diagnostics
        self._held: deque[Delivery] = deque(maxlen=_MAX_HELD)
        self._next_discovery = self._next_qos_check = 0.0
        # After a long callback rclpy's clock is older than the messages that wait, and in a fast
        # replay by so much that their stamps would seem to be of another clock.
        newest = QoSProfile(depth=1, reliability=ReliabilityPolicy.BEST_EFFORT)
        self._clock = (
            PolledSubscription(node, Clock, '/clock', newest) if arrivals.simulated else None
        )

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
            changed = self.graph.refresh(thoroughly=thoroughly)
            if is_new := bool(changed) and self.graph.types != self._offered:
                self._choose()
            for topic in list(self._chosen):
                if self.perception.is_idle(topic):
                    if idle := self.subscriptions.pop(topic, None):
                        idle.close()
                elif thoroughly or topic in changed or topic not in self.subscriptions:
                    self._subscribe(topic)
            if is_new or self.left_out != self._advised_on:
                self.perception.note_unread(self._offered, self.left_out)
            if self.left_out != self._advised_on:
                self._advise()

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

    def status(self) -> DiagnosticStatus:
        """Report what is subscribed to, what was dropped, what is left out, and what to do."""
        values = {f'advice: {about}': text for about, text in self._advice.items()}
        values['pose source'] = self.perception.pose_source()
        for topic, subscription in sorted(self.subscriptions.items()):
            counts = self.perception.counts[topic]
            skipped = ''.join(f', {reason}: {count}' for reason, count in counts.skipped.items())
            received = f'received {counts.received}, stored {counts.stored}'
            full = f', queue full: {subscription.overflows}' if subscription.overflows else ''
            values[topic] = f'{received}, dropped {subscription.lost}{full}{skipped}'
            if topic in self.graph.unpublished:
                values[topic] += ', no publisher now'
        unheard = self.graph.unpublished - self.subscriptions.keys()
        idle = dict.fromkeys(filter(self.perception.is_idle, self._chosen), _SPARE)
        left_out = sorted((dict.fromkeys(unheard, _NO_PUBLISHER) | idle | self.left_out).items())
        left_out.sort(key=lambda pair: pair[1].startswith(_ROUTINE_REASONS))
        for topic, reason in left_out[:_MAX_LEFT_OUT_LISTED]:
            values[f'left out: {topic}'] = reason
        if len(left_out) > _MAX_LEFT_OUT_LISTED:
            values['left out'] = f'{len(left_out) - _MAX_LEFT_OUT_LISTED} more'
        if problem := self.arrivals.problem:
            return diagnostic_status(self._node, 'topics', DiagnosticStatus.WARN, problem, values)
        message = f'listening to {len(self.subscriptions)} topics'
        return diagnostic_status(self._node, 'topics', DiagnosticStatus.OK, message, values)

    def _drain(self) -> None:
        for topic in self.subscriptions:
            self._collect(topic)
        if self._clock and (heard := self._clock.take(self.perception.skip)):
            self.arrivals.set_sim_time(seconds(heard[-1][2].clock))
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
        subscription = self.subscriptions[topic]
        batch = subscription.take(self.perception.skip)
        if self._chosen[topic] == _LOG:
            # Storing the node's own warnings could cause more of them.
            own = f'{self._node.get_logger().name}.'
            batch = [one for one in batch if not f'{one[2].name}.'.startswith(own)]
        # A robot that has just begun to publish must be known before its statuses are read.
        known = self._reporters.get(topic)
        if batch and known and known != self._node.count_publishers(topic):
            self._note_reporters(topic, self.graph.publishers(topic))
        subscription.lost += max(0, len(self._held) + len(batch) - _MAX_HELD)
        self._held.extend(batch)

    def _choose(self) -> None:
        types = self._offered = dict(self.graph.types)
        reasons = self.perception.choose(types, self._node.get_namespace())
        if any(reasons.get(topic) for topic in self._accepted):
            # Perception dropped another robot's topics and reset: resend it the latched ones.
            self._unsubscribe()
        self.left_out = {topic: reason for topic, reason in reasons.items() if reason}
        for topic in sorted(types.keys() - self.left_out.keys()):
            self._accepted.add(topic)
            if self._chosen.setdefault(topic, types[topic]) != types[topic]:
                self.left_out[topic] = f'was {self._chosen[topic]}; restart to read {types[topic]}'

    def _advise(self) -> None:
        self._advised_on, types = dict(self.left_out), self._offered
        unread = {
            t: '' if why.endswith(_NOT_INSTALLED) else why for t, why in self.left_out.items()
        }
        unread = {topic: why for topic, why in unread.items() if topic in types}
        self._advice = advise(unread, types, lambda topic: _blank(types[topic]), live=True)
        for about in sorted(self._advice.keys() - self._logged):
            self._logged.add(about)
            self._node.get_logger().warning(self._advice[about])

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
        old = self.subscriptions.get(topic)
        if old and (old.qos.reliability, old.qos.durability) == (qos.reliability, qos.durability):
            old.expect(len(publishers))
            return
        light = '' if self.perception.needs_every_field(topic) else type_name
        try:
            new = PolledSubscription(self._node, _message_type(type_name), topic, qos, light)
        except Exception as error:  # One topic must not keep the others from being recorded.
            absent = isinstance(error, ImportError | AttributeError)
            why = _NOT_INSTALLED if absent else f'cannot be subscribed to: {error}'
            self.left_out[topic] = f'{type_name} {why}'
            if not old:
                del self._chosen[topic]
            return
        if old:
            self._collect(topic)
            new.take_over(old)
            old.close()
        new.expect(len(publishers))
        self.subscriptions[topic] = new
        self._node.get_logger().info(f'listening to {topic} ({qos.reliability.short_key})')

    def _unsubscribe(self) -> None:
        self._accepted.clear()
        self._chosen.clear()
        while self.subscriptions:
            self.subscriptions.popitem()[1].close()


def _blank(type_name: str) -> Any:
    """Return a message of a type, or None if the type is not installed."""
    try:
        return _message_type(type_name)()
    except Exception:  # Importing runs the package's code, and DDS allows any name.
        return None


def _message_type(name: str) -> Any:
    module, _, kind = name.rpartition('/')
    package = importlib.import_module(module.replace('/', '.'))
    if module.endswith('/action'):
        action, _, part = kind.rpartition('_')
        return getattr(getattr(package, action).Impl, part)
    return getattr(package, kind)
