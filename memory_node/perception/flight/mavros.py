"""MAVROS's status topics, from PX4 or ArduPilot."""

from typing import Any

from memory_node.perception.flight.failsafes import COMES_DOWN
from memory_node.perception.flight.vehicle import KILL_SWITCH, Status, Vehicle
from memory_node.perception.sense import PerceptionContext, TopicReader

LANDING_LAG = 2.0  # The heartbeat and the landed state are each sent about once a second.
_UNKNOWN, _STANDBY, _ACTIVE, _CRITICAL, _EMERGENCY, _TERMINATED = 0, 3, 4, 5, 6, 8  # MAV_STATE
_UNDEFINED, _ON_GROUND = 0, 1  # MAV_LANDED_STATE
_SURFACE_MODES = ('HOLD', 'STEERING', 'SURFACE')  # Only ArduPilot's Rover and Sub have these.


class _Reader(TopicReader):
    def __init__(self, topic: str, context: PerceptionContext, vehicle: Vehicle) -> None:
        super().__init__(topic, context)
        self._vehicle = vehicle


class _StateReader(_Reader):
    """mavros_msgs/State.

    An ArduPilot aircraft is on standby until it flies, whereas PX4 is active as soon as it is
    armed. So the system status tells of flight only once it has been on standby while armed.
    """

    _tells_of_flight = False
    _can_fly = True

    def read(self, message: Any) -> str | None:
        if not getattr(message, 'connected', True):  # Its other fields are then made up.
            return 'autopilot not connected'
        armed, system = bool(message.armed), getattr(message, 'system_status', _UNKNOWN)
        self._can_fly &= message.mode not in _SURFACE_MODES
        self._tells_of_flight |= armed and system == _STANDBY
        if armed:
            known = self._tells_of_flight and system in (_STANDBY, _ACTIVE)
            airborne = system == _ACTIVE if known else None
        else:  # A mode that lands disarms at once.
            airborne = False if COMES_DOWN.search(message.mode) else None
        status = Status(
            armed,
            message.mode.strip(),
            None if armed and system == _UNKNOWN else system in (_CRITICAL, _EMERGENCY),
            can_fly=self._can_fly,
            airborne=airborne,
            stopped_by=f'{KILL_SWITCH} or flight termination' * (system == _TERMINATED),
        )
        self._vehicle.report_status(self.topic, self.time_of(message), status)
        return None


class _ExtendedStateReader(_Reader):
    def read(self, message: Any) -> str | None:
        if message.landed_state == _UNDEFINED:
            return 'landed state unknown'
        airborne = message.landed_state != _ON_GROUND
        self._vehicle.report_airborne(self.topic, self.time_of(message), airborne=airborne)
        return None


class _StatusTextReader(_Reader):
    def read(self, message: Any) -> None:
        self._vehicle.report_text(self.time_of(message), message.text.strip())


READERS: dict[str, type[_Reader]] = {
    'mavros_msgs/msg/State': _StateReader,
    'mavros_msgs/msg/ExtendedState': _ExtendedStateReader,
    'mavros_msgs/msg/StatusText': _StatusTextReader,
}
