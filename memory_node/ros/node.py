"""The lifecycle node. Configuring opens the store; activating starts recording and serving."""

import json
import time
import traceback
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from rclpy.clock import Clock, ClockType
from rclpy.lifecycle import LifecycleNode, TransitionCallbackReturn

from memory_node.config import Config
from memory_node.engine import Engine
from memory_node.errors import MemoryNodeError, ModelError, StoreFullError
from memory_node.geometry import Geo, Pose
from memory_node.memory import Memory, engine_of
from memory_node.perception import Perception
from memory_node.places_file import PlacesFile
from memory_node.ros.archive import ArchiveClient
from memory_node.ros.component import ActiveNode, NodeComponent, diagnostic_status
from memory_node.ros.consolidation import IdleConsolidator
from memory_node.ros.lifecycle import BondPublisher, ChangeStateHandler
from memory_node.ros.parameters import Parameters
from memory_node.ros.publishers.keepout import KeepoutPublisher
from memory_node.ros.publishers.markers import MarkerPublisher
from memory_node.ros.publishers.reminders import ReminderPublisher
from memory_node.ros.services.handlers import CallHandlers
from memory_node.ros.services.server import ServiceServer
from memory_node.ros.services.subscriptions import SubscriptionServer
from memory_node.ros.sync import FleetSync
from memory_node.ros.topics.listener import ArrivalClock, TopicListener
from memory_node.storage.folder import DamagedStoreError, SecondWriterError, UnwritableStoreError

_COMPONENTS = (
    KeepoutPublisher,
    ReminderPublisher,
    IdleConsolidator,
    SubscriptionServer,
    FleetSync,
    ArchiveClient,
    MarkerPublisher,
    BondPublisher,
)
# These go on when the store cannot be written.
_READ_ONLY = (KeepoutPublisher, ReminderPublisher, MarkerPublisher, BondPublisher)
_NOT_RECORDING = 'not recording, since the store cannot be written'
_TICK = 0.1
_TICKS_PER_REPORT = 10
_WAIT_FOR_MEMCTL = 5.0


class MemoryNode(LifecycleNode):
    """A `Memory` behind topics and services. `failure` says why the last transition failed."""

    def __init__(self, **options: Any) -> None:
        super().__init__('memory_node', **options)
        self.failure = ''
        self.settings = Parameters(self)
        self._memory: Memory | None = None
        self._handlers: CallHandlers | None = None
        self._listener: TopicListener | None = None
        self._active: ActiveNode | None = None
        self._change_state = ChangeStateHandler(self)
        self._server = ServiceServer(self)
        self._all_components = self._components = [kind(self, self._server) for kind in _COMPONENTS]
        self._diagnostics = self.create_publisher(DiagnosticArray, '/diagnostics', 10)
        self._places: PlacesFile | None = None  # Until it is loaded
        self._unstarted: list[NodeComponent] = []
        self._ticks = 0
        self._warned: list[str] = []
        # A steady clock, since simulated time may never start.
        self.create_timer(_TICK, self._tick, clock=Clock(clock_type=ClockType.STEADY_TIME))

    def on_configure(self, state: Any) -> TransitionCallbackReturn:
        """Open the store."""
        return self._attempt(self._open)

    def on_activate(self, state: Any) -> TransitionCallbackReturn:
        """Start recording and serving."""
        return self._attempt(self._start)

    def on_deactivate(self, state: Any) -> TransitionCallbackReturn:
        """Stop recording and serving."""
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
        config = self._with_resolved_topics(self.settings.config())
        places = PlacesFile.read(config.places_file, config) if config.places_file else None
        clock = self._seconds if config.use_sim_time else None
        self._memory = memory = open_memory(self.settings.store, config, clock)
        self._handlers = CallHandlers(memory, self._settle_topics, self._position)
        engine = engine_of(memory)
        namespace = self.get_namespace().rstrip('/')
        address = {'node': f'{namespace}/{self.get_name()}', 'domain': self.context.get_domain_id()}
        if not engine.read_only:
            engine.announce(json.dumps(address))
        engine.reader.rebuilder.may_wait = False  # That would hold up topics and writes.
        self._places = None if engine.read_only else places
        self._load_places(memory)
        self.settings.on_change = self._apply_config
        if engine.encoders.text:
            try:
                engine.encoders.text.load()  # Not during a planner's first call
            except ModelError as error:
                self._warn(str(error))
        self.get_logger().info(f'opened {engine.path} with {memory.stats()["episodes"]} episodes')

    def _load_places(self, memory: Memory) -> None:
        if not self._places or engine_of(memory).reader.unread:
            return
        places, self._places = self._places, None
        try:
            changes = places.load(engine_of(memory).reader, memory)
        except MemoryNodeError as error:  # A store that is full must still answer.
            self.get_logger().error(f'places_file was not loaded whole: {error}')
        else:
            self.get_logger().info(f'places_file: {changes}')

    def _start(self) -> None:
        assert self._memory is not None and self._handlers is not None
        config = engine_of(self._memory).config
        perception = Perception(self._memory, config, live=True, warn=self._warn)
        arrivals = ArrivalClock(self._seconds, simulated=config.use_sim_time, warn=self._warn)
        degraded = engine_of(self._memory).read_only
        self._listener = None if degraded else TopicListener(self, perception, arrivals)
        self._components = [
            c for c in self._all_components if not degraded or type(c) in _READ_ONLY
        ]
        self._active = ActiveNode(self._memory, perception, self._handlers)
        ready = self._ready_components()
        self._unstarted = [component for component in self._components if component not in ready]
        for component in ready:
            component.start(self._active)
        self._server.handle_call = self._handlers.handle
        self._report()

    def _stop(self) -> None:
        self._server.handle_call = self._active = None
        for component in self._components:
            self._guarded(component.stop)
        listener, self._listener = self._listener, None
        if listener and self._memory:
            listener.close()
            engine_of(self._memory).writer.commit_soon()

    def _close(self) -> None:
        try:
            self._stop()
        finally:
            handlers, self._handlers, self._memory = self._handlers, None, None
            self.settings.on_change = None
            if handlers:
                handlers.close()

    def _tick(self) -> None:
        if self._change_state.awaits_check:  # The first tick subscribes, which can take seconds.
            return
        self._ticks += 1
        if self._listener:
            self._guarded(self._listener.tick)
        if self._active:
            self._guarded(partial(self._load_places, self._active.memory))
            for component in self._ready_components():
                if component in self._unstarted:
                    self._unstarted.remove(component)
                    self._guarded(partial(component.start, self._active))
                self._guarded(partial(component.tick, self._active))
        if self._ticks % _TICKS_PER_REPORT == 0:
            self._guarded(self._report)

    def _ready_components(self) -> list[NodeComponent]:
        """All but the bond would take what is not indexed yet for absent."""
        is_whole = not (self._memory and engine_of(self._memory).reader.unread)
        return [one for one in self._components if is_whole or isinstance(one, BondPublisher)]

    def _guarded(self, step: Callable[[], None]) -> None:
        try:
            step()
        except Exception:  # An exception here would end the executor.
            self.get_logger().error(traceback.format_exc(), throttle_duration_sec=10)

    def _report(self) -> None:
        if self._memory and self._active:
            statuses = [
                self._store_status(self._memory.stats()),
                self._listener.status()
                if self._listener
                else self._error_status('topics', _NOT_RECORDING),
                *(status for part in self._components if (status := part.status())),
            ]
        elif self.failure:
            statuses = [self._error_status('store', self.failure)]
        else:
            statuses = [diagnostic_status(self, 'store', DiagnosticStatus.WARN, 'not active', {})]
        report = DiagnosticArray(status=statuses)
        report.header.stamp = self.get_clock().now().to_msg()
        self._diagnostics.publish(report)

    def _error_status(self, part: str, error: str) -> DiagnosticStatus:
        return diagnostic_status(self, part, DiagnosticStatus.ERROR, error, {})

    def _store_status(self, stats: dict[str, Any]) -> DiagnosticStatus:
        """Report the store, the models and the services, and log each warning that is new."""
        warnings, degraded = stats.pop('warnings'), stats['degraded']
        for warning in (warning for warning in warnings if warning not in self._warned):
            if degraded and warning == warnings[0]:
                self.get_logger().error(warning)
            else:
                self._warn(warning)
        self._warned = warnings
        level = DiagnosticStatus.ERROR if degraded else DiagnosticStatus.WARN
        return diagnostic_status(
            self,
            'store',
            level if warnings else DiagnosticStatus.OK,
            '; '.join(warnings) or f'{stats["episodes"]} episodes',
            stats | dict(self._server.counts),
        )

    def _settle_topics(self) -> None:
        if self._listener:
            self._listener.settle()

    def _position(self) -> Pose | Geo | None:
        return self._active.perception.position() if self._active else None

    def _apply_config(self, config: Config) -> None:
        if self._memory:
            engine = engine_of(self._memory)
            topics, path = engine.config.topics, engine.config.trajectory_topic
            engine.config = replace(config, topics=topics, trajectory_topic=path)

    def _with_resolved_topics(self, config: Config) -> Config:
        topics, path = tuple(map(self._resolved, config.topics)), config.trajectory_topic
        return replace(config, topics=topics, trajectory_topic=path and self._resolved(path))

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


def open_memory(store: str, config: Config, clock: Callable[[], float] | None) -> Memory:
    """Open a store to write; or, if it is damaged, full or read-only, to read what it has.

    Exiting would only have the node respawned into the same fault, with no answers meanwhile.
    """
    try:
        return _open_to_write(store, config, clock)
    except (DamagedStoreError, UnwritableStoreError, StoreFullError) as error:
        path = Path(store).expanduser().resolve()
        fault = f'degraded to read-only: {error}'
    return Memory(Engine(path, config, read_only=True, clock=clock, fault=fault))


def _open_to_write(store: str, config: Config, clock: Callable[[], float] | None) -> Memory:
    until = time.monotonic() + _WAIT_FOR_MEMCTL
    while True:
        try:
            return Memory.open(store, config, clock=clock)
        except SecondWriterError as error:
            # A node gives its address. Any other writer may be there for a single write.
            if error.address or time.monotonic() > until:
                raise
        time.sleep(0.1)
