"""Sync between robots over ROS topics: hellos on one, and an inbox beneath it for each run.

The executor only moves bytes. A thread of its own reads them and does the merging.
"""

import queue
import re
import threading
import time
import traceback
from collections import deque
from collections.abc import Sequence
from functools import partial
from typing import Any

from diagnostic_msgs.msg import DiagnosticStatus
from rclpy.exceptions import InvalidTopicNameException
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rclpy.serialization import deserialize_message

from memory_node import msg, validation
from memory_node.engine import Engine
from memory_node.errors import InvalidInputError
from memory_node.fleet import pacing, wire
from memory_node.fleet.replica import MAX_PEERS, Replica
from memory_node.memory import engine_of
from memory_node.ros.component import ActiveNode, NodeComponent, diagnostic_status
from memory_node.ros.conversions import messages
from memory_node.ros.services.handlers import CallHandlers
from memory_node.ros.services.server import ServiceServer

# Hellos repeat, so a lost one is not worth resending.
HELLOS = QoSProfile(depth=MAX_PEERS, reliability=ReliabilityPolicy.BEST_EFFORT)
# The first message to a peer is sent before discovery has found its inbox.
LETTERS = QoSProfile(
    depth=2, reliability=ReliabilityPolicy.RELIABLE, durability=DurabilityPolicy.TRANSIENT_LOCAL
)
_INBOX = QoSProfile(depth=MAX_PEERS, reliability=LETTERS.reliability, durability=LETTERS.durability)
_RUN = re.compile('[0-3][0-9a-f]{15}')
_MAX_WAITING_BYTES = 16 * 2**20
_MAX_WAITING = 1024
_STEP = 0.1
_FETCH_WITHIN = 10.0
_WARN_FOR = 60.0
_UNUSED_FOR = 300.0


def inbox_of(topic: str, origin: int) -> str:
    """Return the topic on which a run gets what is meant for it alone."""
    return f'{topic}/run_{origin:016x}'


class FleetSync(NodeComponent):
    """Does nothing unless `sync_topic` is set."""

    def __init__(self, node: Node, services: ServiceServer) -> None:
        super().__init__(node, services)
        self._topic = ''
        self._worker: _Worker | None = None
        self._subscriptions: list[Any] = []
        self._publishers: dict[int | None, tuple[Any, float]] = {}  # Longest unused first
        self._wake: Any = None

    def start(self, active: ActiveNode) -> None:
        """Join the fleet."""
        engine = engine_of(active.memory)
        self._topic = engine.config.sync_topic
        if not self._topic:
            return
        self._wake = self._wake or self.node.create_guard_condition(self._publish)
        worker = _Worker(engine, active.handlers, self._wake.trigger, self.node.get_logger())
        try:
            for topic, qos in (
                (self._topic, HELLOS),
                (inbox_of(self._topic, worker.origin), _INBOX),
            ):
                # Raw, since a message that rclpy cannot read would end the executor.
                self._subscriptions.append(
                    self.node.create_subscription(msg.Sync, topic, worker.put, qos, raw=True)
                )
        except InvalidTopicNameException:
            self.stop()
            raise InvalidInputError(
                'sync_topic must be a ROS topic such as /fleet, '
                f'not {validation.shown(self._topic)}'
            ) from None
        self._worker = worker
        worker.start()

    def tick(self, active: ActiveNode) -> None:
        """Destroy the publisher to a peer that has long been silent."""
        for receiver, (publisher, used) in self._publishers.items():
            if time.monotonic() - used > _UNUSED_FOR or len(self._publishers) > MAX_PEERS + 1:
                self.node.destroy_publisher(publisher)
                del self._publishers[receiver]
            break

    def stop(self) -> None:
        """Leave the fleet."""
        worker, self._worker = self._worker, None
        if worker:
            worker.stop()
        while self._subscriptions:
            self.node.destroy_subscription(self._subscriptions.pop())
        while self._publishers:
            self.node.destroy_publisher(self._publishers.popitem()[1][0])

    def status(self) -> DiagnosticStatus | None:
        """Report the peers, what came, and what was refused."""
        worker, status = self._worker, partial(diagnostic_status, self.node, 'sync')
        if worker and worker.error:
            return status(DiagnosticStatus.ERROR, worker.error, {})
        if worker is None or worker.replica is None:
            return None
        values = worker.figures | {'dropped': worker.dropped}
        if time.monotonic() - worker.replica.problem_at < _WARN_FOR:
            return status(DiagnosticStatus.WARN, worker.replica.problem, values)
        message = f'{values.get("peers", 0)} peers on {self._topic}'
        return status(DiagnosticStatus.OK, message, values)

    def _publish(self) -> None:
        worker = self._worker
        try:
            while worker and worker.outgoing:
                receiver, data = worker.outgoing.popleft()
                named = '' if receiver is None else f'{receiver:016x}'
                message = msg.Sync(
                    sender=f'{worker.origin:016x}', receiver=named, data=messages.octets(data)
                )
                self._publisher(receiver).publish(message)
        except Exception:  # An exception here would end the executor.
            if self.node.context.ok():
                self.node.get_logger().error(traceback.format_exc(), throttle_duration_sec=10)

    def _publisher(self, receiver: int | None) -> Any:
        publisher, _ = self._publishers.pop(receiver, (None, 0))
        if publisher is None:
            topic = self._topic if receiver is None else inbox_of(self._topic, receiver)
            qos = HELLOS if receiver is None else LETTERS
            publisher = self.node.create_publisher(msg.Sync, topic, qos)
        self._publishers[receiver] = publisher, time.monotonic()
        return publisher


class _Worker(threading.Thread):
    """Runs the replica. `wake` tells the executor that `outgoing` has something."""

    def __init__(self, engine: Engine, handlers: CallHandlers, wake: Any, logger: Any) -> None:
        super().__init__(name='memory-sync', daemon=True)
        self.origin = engine.reader.records.origin
        self.outgoing: deque[tuple[int | None, bytes]] = deque(maxlen=_MAX_WAITING)
        self.replica: Replica | None = None
        self.figures: dict[str, int] = {}
        self.dropped = 0
        self.error = ''
        self._engine, self._handlers = engine, handlers
        self._wake, self._logger = wake, logger
        self._incoming: queue.Queue[bytes | int | None] = queue.Queue()
        self._put_bytes = self._taken_bytes = 0  # Each has one thread that writes it.
        self._ending = threading.Event()

    def put(self, serialised: bytes) -> None:
        """Queue a message; of one that is too large, only its size."""
        size = len(serialised)
        oversized = size > wire.MAX_BYTES
        waiting = self._put_bytes - self._taken_bytes
        if self._incoming.qsize() >= _MAX_WAITING or waiting > _MAX_WAITING_BYTES:
            self.dropped += 1
        else:
            self._put_bytes += 0 if oversized else size
            self._incoming.put(size if oversized else serialised)

    def stop(self) -> None:
        """End the thread."""
        self._ending.set()
        self._incoming.put(None)
        self.join()

    def run(self) -> None:
        pacing.enable(until=self._ending)
        try:
            replica = self.replica = Replica(self._engine, self._send)
        except Exception as error:
            self.error = f'sync cannot start: {error}'
            self._logger.error(traceback.format_exc())
            return
        self._handlers.fetch, figured = self._fetch, 0.0
        while not self._ending.is_set():
            try:
                self._take(replica)
                replica.step()
                if time.monotonic() - figured > _STEP:
                    self.figures, figured = replica.stats(), time.monotonic()
            except Exception:  # One fault must not end sync for the rest of the run.
                self._logger.error(traceback.format_exc(), throttle_duration_sec=10)
                self._ending.wait(_STEP)
        self._handlers.fetch = None
        replica.close()

    def _take(self, replica: Replica) -> None:
        try:
            taken = self._incoming.get(timeout=_STEP)
        except queue.Empty:
            return
        try:
            if isinstance(taken, int):
                wire.check_size(taken)
            elif taken is not None:
                self._taken_bytes += len(taken)
                message = _read(taken)
                if message.receiver in ('', f'{self.origin:016x}'):
                    replica.receive(int(message.sender, 16), bytes(message.data))
        except InvalidInputError as error:
            replica.refuse(error)

    def _send(self, receiver: int | None, data: bytes) -> None:
        self.outgoing.append((receiver, data))
        self._wake()

    def _fetch(self, episode_id: str, names: Sequence[str]) -> None:
        order = self.replica.download(episode_id, names) if self.replica else None
        if order and not order.done.is_set():
            self._incoming.put(None)
            order.done.wait(_FETCH_WITHIN)


def _read(serialised: bytes) -> Any:
    try:
        message = deserialize_message(serialised, msg.Sync)
    except Exception:  # rclpy raises several types, by what is wrong.
        raise InvalidInputError('the message is not a memory_node/msg/Sync') from None
    if not _RUN.fullmatch(message.sender):
        raise InvalidInputError(
            f'the sender {validation.shown(message.sender)} is not the name of a run'
        )
    return message
