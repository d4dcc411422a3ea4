"""The lifecycle node. Configuring opens the store; activating starts listening and serving."""

import json
import traceback
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from rclpy.clock import Clock, ClockType
from rclpy.lifecycle import LifecycleNode, TransitionCallbackReturn

from memory_node.config import Config
from memory_node.errors import MemoryNodeError, ModelError
from memory_node.geometry import Geo, Pose
from memory_node.memory import Memory, engine_of
from memory_node.perception import Perception
from memory_node.ros import diagnostics
from memory_node.ros.arrivals import Arrivals
from memory_node.ros.duty import Active
from memory_node.ros.handlers import Handlers
from memory_node.ros.keepout import Keepout
from memory_node.ros.listener import Listener
from memory_node.ros.markers import Markers
from memory_node.ros.opening import open_memory
from memory_node.ros.parameters import Parameters
from memory_node.ros.reminding import Reminding
from memory_node.ros.services import Services
from memory_node.ros.sleeping import Sleeping
from memory_node.ros.subscriptions import Subscriptions
from memory_node.ros.sync import Sync

_DUTIES = (Keepout, Reminding, Sleeping, Subscriptions, Sync, Markers)
_ONLY_READING = (Keepout, Reminding, Markers)  # The duties of a degraded node
_TICK = 0.1
_TICKS_PER_REPORT = 10


class MemoryNode(LifecycleNode):
    """A `Memory` behind topics and services. `failure` says why the last transition failed."""

    def __init__(self, **options: Any) -> None:
        super().__init__('memory_node', **options)
        self.failure = ''
        self.settings = Parameters(self)
        self._memory: Memory | None = None
        self._handlers: Handlers | None = None
        self._listener: Listener | None = None
        self._active: Active | None = None
        self._front = Services(self)
        self._all_duties = self._duties = [kind(self, self._front) for kind in _DUTIES]
        self._health = self.create_publisher(DiagnosticArray, '/diagnostics', 10)
        self._ticks = 0
        self._warned: list[str] = []
        # A steady clock, since simulated time may never start.
        self.create_timer(_TICK, self._tick, clock=Clock(clock_type=ClockType.STEADY_TIME))

    def on_configure(self, state: Any) -> TransitionCallbackReturn:
        """Open the store."""
        return self._attempt(self._open)

    def on_activate(self, state: Any) -> TransitionCallbackReturn:
        """Listen and serve."""
        return self._attempt(self._start)

    def on_deactivate(self, state: Any) -> TransitionCallbackReturn:
        """Stop listening and serving."""
        return self._attempt(self._stop)

    def on_cleanup(self, state: Any) -> TransitionCallbackReturn:
        """Close the store."""
        return self._attempt(self._close)

    def on_shutdown(self, state: Any) -> TransitionCallbackReturn:
        """Close the store, from any state."""
        return self._attempt(self._close)

    def close(self) -> bool:
        """Close the store without a transition. Returns whether all reached the disk."""
        return bool(self._attempt(self._close) == TransitionCallbackReturn.SUCCESS)

    def _attempt(self, step: Callable[[], None]) -> TransitionCallbackReturn:
        """Run a transition. rclpy would swallow its exception, so it is logged here."""
        try:
            step()
        except Exception as error:
            ours = isinstance(error, MemoryNodeError)
            self.failure = str(error) if ours else repr(error)
            self.get_logger().error(self.failure if ours else traceback.format_exc())
            return TransitionCallbackReturn.FAILURE
        self.failure = ''
        return TransitionCallbackReturn.SUCCESS

    def _open(self) -> None:
        config = self.settings.config()
        config = replace(config, topics=tuple(map(self._resolved, config.topics)))
        clock = self._seconds if config.use_sim_time else None
        self._memory = memory = open_memory(self.settings.store, config, clock)
        self._handlers = Handlers(memory, self._settle_topics, self._position)
        core = engine_of(memory)
        namespace = self.get_namespace().rstrip('/')
        address = {'node': f'{namespace}/{self.get_name()}', 'domain': self.context.get_domain_id()}
        if not core.store.read_only:
            core.store.writer_lock.announce(json.dumps(address))
        self.settings.on_change = self._reweigh
        if core.encoders.text:
            try:
                core.encoders.text.load()  # Not during a planner's first call
            except ModelError as error:
                self._warn(str(error))
        self.get_logger().info(f'opened {core.store.path} with {len(memory)} episodes')

    def _start(self) -> None:
        assert self._memory is not None and self._handlers is not None
        config = engine_of(self._memory).config
        perception = Perception(self._memory, config, live=True, warn=self._warn)
        arrivals = Arrivals(self._seconds, simulated=config.use_sim_time, warn=self._warn)
        degraded = engine_of(self._memory).store.read_only
        self._listener = None if degraded else Listener(self, perception, arrivals)
        self._duties = [d for d in self._all_duties if not degraded or type(d) in _ONLY_READING]
        self._active = Active(self._memory, perception, self._handlers)
        for duty in self._duties:
            duty.start(self._active)
        self._front.handlers = self._handlers
        self._report()

    def _stop(self) -> None:
        self._front.handlers = self._active = None
        for duty in self._duties:
            self._guarded(duty.stop)
        listener, self._listener = self._listener, None
        if listener and self._memory:
            listener.close()
            engine_of(self._memory).recorder().committer.hurry()

    def _close(self) -> None:
        try:
            self._stop()
        finally:
            handlers, self._handlers, self._memory = self._handlers, None, None
            self.settings.on_change = None
            if handlers:
                handlers.close()

    def _tick(self) -> None:
        self._ticks += 1
        if self._listener:
            self._guarded(self._listener.tick)
        if self._active:
            for duty in self._duties:
                self._guarded(partial(duty.tick, self._active))
        if self._ticks % _TICKS_PER_REPORT == 0:
            self._guarded(self._report)

    def _guarded(self, step: Callable[[], None]) -> None:
        try:
            step()
        except Exception:  # An exception here would end the executor.
            self.get_logger().error(traceback.format_exc(), throttle_duration_sec=10)

    def _report(self) -> None:
        name = self.get_name()
        if self._memory and self._active:
            stats = self._memory.stats()
            for warning in stats['warnings']:
                if warning in self._warned:
                    continue
                if stats['degraded'] and warning == stats['warnings'][0]:
                    self.get_logger().error(warning)
                else:
                    self._warn(warning)
            self._warned = stats['warnings']
            statuses = [
                diagnostics.of_store(name, stats, self._front.counts),
                diagnostics.of_topics(name, self._listener),
                *(status for duty in self._duties if (status := duty.status())),
            ]
        else:
            level = DiagnosticStatus.ERROR if self.failure else DiagnosticStatus.WARN
            statuses = [
                diagnostics.status(f'{name}: store', level, self.failure or 'not active', {})
            ]
        report = DiagnosticArray(status=statuses)
        report.header.stamp = self.get_clock().now().to_msg()
        self._health.publish(report)

    def _settle_topics(self) -> None:
        if self._listener:
            self._listener.settle()

    def _position(self) -> Pose | Geo | None:
        return self._active.perception.position() if self._active else None

    def _reweigh(self, config: Config) -> None:
        if self._memory:
            core = engine_of(self._memory)
            core.config = replace(config, topics=core.config.topics)

    def _resolved(self, pattern: str) -> str:
        """Put a relative topic or pattern in the node's namespace."""
        name = pattern.removeprefix('!')
        if name == 'auto' or name.startswith(('/', '*')):
            return pattern
        return f'{pattern[: -len(name)]}{self.get_namespace().rstrip("/")}/{name}'

    def _seconds(self) -> float:
        whole, nanoseconds = self.get_clock().now().seconds_nanoseconds()
        return float(whole + nanoseconds * 1e-9)

    def _warn(self, text: str) -> None:
        self.get_logger().warning(text)
