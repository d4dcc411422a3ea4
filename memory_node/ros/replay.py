"""Publishing a bag on ROS topics, with /clock."""

import importlib
import os
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from rclpy.context import Context
from rclpy.duration import Duration
from rclpy.exceptions import InvalidTopicNameException
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rclpy.serialization import deserialize_message
from rclpy.time import Time
from rosgraph_msgs.msg import Clock

from memory_node import validation
from memory_node.bags.contents import ROS_ENCODINGS, BagTopic, RawMessage
from memory_node.bags.decoder import DAMAGED, Decoder
from memory_node.bags.reader import Bag
from memory_node.bags.report import OTHER_TYPE, BagReport, OnProgress
from memory_node.errors import InvalidInputError, UnavailableError

_TICK = 0.02  # The seconds between messages on /clock.
_SETTLED = 1.5  # Longer than a node takes between two looks at the graph.
_ACKNOWLEDGED_WITHIN = 5.0
# Recorders do not keep the depth. This one lets a subscriber fall behind without losing messages.
_DEPTH = 100
_RELEASE = os.environ.get('ROS_DISTRO', 'jazzy')


def replay(
    bag_path: str | os.PathLike[str],
    *,
    rate: float = 1.0,
    loop: bool = False,
    topics: Sequence[str] = (),
    wait_for_subscribers: float = 10.0,
    on_progress: OnProgress | None = None,
    stop: threading.Event | None = None,
) -> BagReport:
    """Advertise a bag's topics, wait for subscribers, play, and wait until they have it all.

    `wait_for_subscribers` is the most seconds to wait. `on_progress` is called with a stage
    (`Waiting`, `Playing`), the messages done and the total. Setting `stop` ends the replay.

    Raises:
        InvalidInputError: The bag is refused, or none of its messages can be published.
        UnavailableError: ROS cannot be started.
    """
    rate = validation.number('rate', rate)
    if rate <= 0:
        raise InvalidInputError(f'rate must be above 0, not {rate:g}')
    max_wait = validation.number('the wait for subscribers', wait_for_subscribers, 0)
    bag = Bag(bag_path)
    chosen = bag.select(topics)
    tally = BagReport.of(bag)
    report = on_progress or (lambda stage, done, total: None)
    stop = stop or threading.Event()
    if total := bag.counts.total():
        with _node() as node:
            publishers = _Publishers(node, bag, chosen)
            clock = _BagClock(node, bag.start_ns, rate, stop)
            report('Waiting', 0, total)
            if max_wait and not _await_subscribers(publishers, clock, max_wait, stop):
                tally.warn('nothing had subscribed when the replay began')
            while not stop.is_set():
                _play(bag, publishers, clock, tally, report)
                if not loop or stop.wait(_TICK):
                    break
            if not stop.is_set() and not publishers.await_acknowledgements():
                tally.warn('a subscriber has not acknowledged the last messages')
    tally.warn(*bag.warnings)
    return tally


@contextmanager
def _node() -> Iterator[Node]:
    context = Context()
    try:
        try:
            context.init(args=[])
            name = f'memctl_replay_{os.getpid()}'
            node = Node(name, context=context, enable_rosout=False, start_parameter_services=False)
        except RuntimeError as error:
            raise UnavailableError(f'cannot start ROS: {str(error).splitlines()[0]}') from error
        try:
            yield node
        finally:
            node.destroy_node()
    finally:
        context.try_shutdown()


class _Publishers:
    """A publisher for each topic that can have one, and for each of the others the reason."""

    def __init__(self, node: Node, bag: Bag, chosen: set[str]) -> None:
        self._publishers: dict[str, Any] = {}
        self._decoder = Decoder()
        self._fits: dict[BagTopic, bool] = {}
        self._why_not = {
            name: self._advertise(node, bag.topics[name]) if name in chosen else 'not asked for'
            for name in +bag.counts
        }
        if not self._publishers:
            causes = '; '.join(sorted({self._why_not.get(name, 'no messages') for name in chosen}))
            raise InvalidInputError(f'none of the topics can be published: {causes}')

    def subscriptions(self) -> int:
        return sum(publisher.get_subscription_count() for publisher in self._publishers.values())

    def publish(self, raw: RawMessage) -> str:
        """Publish a message and return '', or return why it cannot be."""
        if raw.topic.name not in self._publishers:
            return self._why_not.get(raw.topic.name, DAMAGED)
        publisher = self._publishers[raw.topic.name]
        try:
            publisher.publish(self._bytes_for(raw, publisher.msg_type))
        except InvalidInputError as error:
            return str(error)
        except RuntimeError:
            return 'refused by the middleware'
        return ''

    def await_acknowledgements(self) -> bool:
        deadline = time.monotonic() + _ACKNOWLEDGED_WITHIN
        return all(
            publisher.wait_for_all_acked(Duration(seconds=max(deadline - time.monotonic(), 0)))
            for publisher in self._publishers.values()
        )

    def _advertise(self, node: Node, topic: BagTopic) -> str:
        if topic.name == '/clock':
            return "replaced by the replay's clock"
        if topic.encoding not in ROS_ENCODINGS:
            return self._decoder.why_not(topic) or 'not a ROS message'
        if (message_class := _find_class(topic.type_name)) is None:
            return 'type not installed'
        try:
            publisher = node.create_publisher(message_class, topic.name, _profile(topic))
        except (InvalidTopicNameException, ValueError):
            return 'not a valid ROS 2 topic name'
        except RuntimeError:
            return 'refused by the middleware'
        self._publishers[topic.name] = publisher
        return ''

    def _bytes_for(self, raw: RawMessage, message_class: type) -> bytes:
        if raw.topic.encoding == 'cdr':
            if self._fits.get(raw.topic):
                return raw.data
            # Until a message has loaded, the type may be that of another release.
            self._fits[raw.topic] = _loads(raw.data, message_class)
            if self._fits[raw.topic]:
                return raw.data
        data = self._decoder.to_cdr(raw, _RELEASE)
        if not _loads(data, message_class):
            raise InvalidInputError('differs from the installed type')
        return data


class _BagClock:
    """Log time, running at `rate` and published on /clock."""

    def __init__(self, node: Node, start_ns: int, rate: float, stop: threading.Event) -> None:
        self._publisher = node.create_publisher(Clock, '/clock', 10)
        self._start_ns, self._rate, self._stop = start_ns, rate, stop
        self.rewind()

    def rewind(self) -> None:
        self._began = time.monotonic()
        self._publish(self._start_ns)

    def run_to(self, log_time_ns: int) -> bool:
        """Return True when that time has come, or False if the replay is stopped first."""
        due = self._began + (log_time_ns - self._start_ns) / 1e9 / self._rate
        while (left := due - time.monotonic()) > 0:
            if self._stop.wait(min(left, _TICK)):
                return False
            if left > _TICK:
                elapsed_ns = round((time.monotonic() - self._began) * self._rate * 1e9)
                self._publish(min(self._start_ns + elapsed_ns, log_time_ns))
        # After a stall, carry on from here: a burst would overflow the subscribers' queues.
        self._began += max(-left - 5 * _TICK, 0)
        if log_time_ns - self._published_ns >= _TICK * 1e9:
            self._publish(log_time_ns)
        return not self._stop.is_set()

    def _publish(self, time_ns: int) -> None:
        self._published_ns = time_ns
        within_range = min(max(time_ns, 0), 2**31 * 10**9 - 1)
        self._publisher.publish(Clock(clock=Time(nanoseconds=within_range).to_msg()))


def _await_subscribers(
    publishers: _Publishers, clock: _BagClock, max_wait: float, stop: threading.Event
) -> bool:
    """Wait until there are subscriptions and no more appear. Not every topic need get one."""
    began = changed = time.monotonic()
    count = 0
    while not stop.wait(_TICK) and (now := time.monotonic()) - began < max_wait:
        clock.rewind()
        if (latest := publishers.subscriptions()) != count:
            count, changed = latest, now
        elif count and now - changed >= _SETTLED:
            break
    return count > 0


def _play(
    bag: Bag, publishers: _Publishers, clock: _BagClock, tally: BagReport, report: OnProgress
) -> None:
    total = bag.counts.total()
    clock.rewind()
    for done, raw in enumerate(bag.messages(), start=1):
        if not clock.run_to(raw.log_time_ns):
            return
        figures = tally.topics[raw.topic.name]
        figures.read += 1
        same_type = raw.topic.type_name == figures.type_name
        if why := publishers.publish(raw) if same_type else OTHER_TYPE:
            figures.skipped[why] += 1
        else:
            figures.used += 1
        report('Playing', done, total)


def _profile(topic: BagTopic) -> QoSProfile:
    # Their subscribers ask for these policies, whatever a converted bag says.
    fixed = topic.name.endswith(('/tf_static', '/_action/status'))
    reliable, latched = fixed or topic.qos.reliable, fixed or topic.qos.latched
    return QoSProfile(
        depth=_DEPTH,
        reliability=ReliabilityPolicy.RELIABLE if reliable else ReliabilityPolicy.BEST_EFFORT,
        durability=DurabilityPolicy.TRANSIENT_LOCAL if latched else DurabilityPolicy.VOLATILE,
    )


def _find_class(type_name: str) -> Any:
    try:
        package, kind, name = type_name.split('/')
        if kind not in ('msg', 'srv', 'action'):
            return None
        module = importlib.import_module(f'{package}.{kind}')
        if kind == 'msg':
            found = getattr(module, name)
        else:  # Such as Dock_FeedbackMessage and Trigger_Event, which their packages do not export.
            owner = getattr(module, name.partition('_')[0])
            found = getattr(importlib.import_module(owner.__module__), name)
        type(found).__import_type_support__()
    except Exception:  # Missing type support has an exception class of its own in each release.
        return None
    return found


def _loads(data: bytes, message_class: type) -> bool:
    try:
        deserialize_message(data, message_class)
    except (RuntimeError, ValueError, SystemError, MemoryError):
        return False
    return True
