"""The node's link to the fleet's archive, and its diagnostics."""

import math
import time
import traceback
from typing import TYPE_CHECKING, Any

from diagnostic_msgs.msg import DiagnosticStatus
from rclpy.node import Node

from memory_node.archive.database import require_libraries
from memory_node.archive.session import NAMESAKE, ROBOT, robot_name
from memory_node.errors import MemoryNodeError
from memory_node.memory import engine_of
from memory_node.ros.component import ActiveNode, NodeComponent, diagnostic_status
from memory_node.ros.services.server import ServiceServer
from memory_node.text.wording import clock_time

if TYPE_CHECKING:
    from memory_node.archive.link import ArchiveLink

_LONG_SILENCE = 60.0
_FAR_BEHIND = 600.0
_WARN_FOR = 3600.0  # Of a loss, or of a namesake


class ArchiveClient(NodeComponent):
    """Does nothing unless `archive` is set. Whatever is wrong with that, the node goes on."""

    def __init__(self, node: Node, services: ServiceServer) -> None:
        super().__init__(node, services)
        self._link: ArchiveLink | None = None
        self._error = self._logged = ''
        self._loss: tuple[float | None, float] = None, -math.inf  # Until when, and when it was seen

    def start(self, active: ActiveNode) -> None:
        """Start pushing and pulling."""
        engine = engine_of(active.memory)
        named = engine.config.robot or self.node.get_namespace().strip('/')
        if named != (engine.reader.records.saved(ROBOT) or ''):
            engine.writer.records.save([(ROBOT, named or None)])
        if not engine.config.archive:
            return
        try:
            require_libraries()
            from memory_node.archive.link import ArchiveLink

            self._link = ArchiveLink(engine, named or robot_name(engine), self._log_fault)
        except MemoryNodeError as error:
            self._error = str(error)
            self.node.get_logger().error(self._error)
        else:
            self._link.start()

    def stop(self) -> None:
        """Leave what is unsent for the next run."""
        link, self._link, self._error = self._link, None, ''
        if link:
            link.stop()

    def status(self) -> DiagnosticStatus | None:
        """Report how far behind the archive is, why, and whether anything was evicted unsent."""
        if not (link := self._link):
            return self._status(DiagnosticStatus.ERROR, self._error, {}) if self._error else None
        link.end_if_silent()
        behind, silence, now = link.behind(), link.silence(), time.monotonic()
        if behind.lost_until != self._loss[0]:
            self._loss = behind.lost_until, now
        warnings = [link.problem] if link.problem else []
        if silence > _LONG_SILENCE:
            warnings.append(f'the archive has been silent for {silence:.0f} s')
        if behind.lost_until is not None and now - self._loss[1] < _WARN_FOR:
            warnings.append(f'episodes up to {clock_time(behind.lost_until)} were evicted unsent')
        if (seen := link.namesake_at()) is not None and now - seen < _WARN_FOR:
            warnings.append(NAMESAKE)
        if link.problem and link.problem != self._logged:
            self.node.get_logger().warning(link.problem)
        self._logged = link.problem
        values = {
            'behind_episodes': behind.episodes,
            'behind_seconds': round(behind.seconds),
            'evicted_unsent': behind.lost_until is not None,
            **link.figures(),
        }
        is_sound = not warnings and behind.seconds < _FAR_BEHIND
        message = '; '.join([*warnings, f'{behind.episodes} episodes wait for {link.address}'])
        return self._status(
            DiagnosticStatus.OK if is_sound else DiagnosticStatus.WARN, message, values
        )

    def _status(self, level: Any, message: str, values: dict[str, Any]) -> DiagnosticStatus:
        return diagnostic_status(self.node, 'archive', level, message, values)

    def _log_fault(self) -> None:
        self.node.get_logger().error(traceback.format_exc(), throttle_duration_sec=60)
