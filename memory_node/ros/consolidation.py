"""Sleep cycles that the node starts by itself, while the robot is idle or charging."""

import threading
import time
from concurrent.futures import Future
from functools import partial

from diagnostic_msgs.msg import DiagnosticStatus
from rclpy.node import Node

from memory_node import consolidation
from memory_node.errors import UnavailableError
from memory_node.geometry import Geo, Pose
from memory_node.memory import Memory, engine_of
from memory_node.perception import Actions
from memory_node.query import Filters
from memory_node.ros.component import ActiveNode, NodeComponent, diagnostic_status
from memory_node.ros.publishers.reminders import has_moved
from memory_node.ros.services.server import ServiceServer

_PERIOD = 0.5
_MOVED = 0.5
_ON_CHARGE = ('battery_charging', 'battery_full')
_RECENT_EVENTS = 50
_REST_RATIO = 20  # Sleep takes at most a twentieth of the time.


class IdleConsolidator(NodeComponent):
    """Idle means no goal and no motion. Either one interrupts a cycle."""

    def __init__(self, node: Node, services: ServiceServer) -> None:
        super().__init__(node, services)
        self._looked = self._busy = self._not_before = 0.0
        self._here: Pose | Geo | None = None
        self._revision: int | None = None
        self._wake = threading.Event()
        self._cycle: Future[None] | None = None
        self._cycles = 0
        self._failure = ''

    def start(self, active: ActiveNode) -> None:
        """Count idleness from now."""
        self._busy, self._revision = time.monotonic(), None

    def tick(self, active: ActiveNode) -> None:
        """Start a cycle if the robot is idle and has new episodes, or interrupt one."""
        engine, now = engine_of(active.memory), time.monotonic()
        after = engine.config.sleep_after
        if now - self._looked < _PERIOD or not after or engine.read_only:
            return
        self._looked, here = now, active.perception.position()
        if has_moved(self._here, here, _MOVED) or active.perception.sense(Actions).doing():
            self._here, self._busy = here, now
            self._wake.set()
            return
        running = self._cycle is not None and not self._cycle.done()
        if running or now < self._not_before or engine.reader.revision() == self._revision:
            return
        if now - self._busy >= after or self._is_charging(active.memory):
            self._wake.clear()
            self._not_before = now + after
            try:
                self._cycle = active.handlers.sleep.submit(partial(self._sleep, active))
            except UnavailableError:  # Callers have asked for cycles already.
                return

    def stop(self) -> None:
        """Interrupt a running cycle."""
        self._wake.set()

    def status(self) -> DiagnosticStatus:
        """Report whether a cycle is running, and why the last one failed."""
        asleep = self._cycle is not None and not self._cycle.done()
        level = DiagnosticStatus.WARN if self._failure else DiagnosticStatus.OK
        message = self._failure or ('consolidating' if asleep else 'awake')
        return diagnostic_status(self.node, 'sleep', level, message, {'cycles': self._cycles})

    def _is_charging(self, memory: Memory) -> bool:
        """Judge by this robot's own battery events since the node started."""
        with engine_of(memory).reader.snapshot() as snapshot:
            events = [
                (row.stamp, label in _ON_CHARGE)
                for label in (*_ON_CHARGE, 'battery_unplugged')
                for row in snapshot.select(
                    Filters(labels=label, lacks=('from_peer',)), 'newest', _RECENT_EVENTS
                )
                if row.origin == snapshot.origin
            ]
        return max(events, default=(0, False))[1]

    def _sleep(self, active: ActiveNode) -> None:
        engine, began = engine_of(active.memory), time.monotonic()
        try:
            finished = consolidation.run(engine, self._wake.is_set).finished
        except Exception as error:  # It is tried again later.
            self._failure = f'a sleep cycle failed: {error}'
            self.node.get_logger().error(self._failure)
            return
        self._failure, self._cycles = '', self._cycles + finished
        self._revision = engine.reader.revision() if finished else None
        self._not_before = max(self._not_before, began + _REST_RATIO * (time.monotonic() - began))
