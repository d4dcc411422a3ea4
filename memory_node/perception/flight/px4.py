"""PX4's status topics. Fields and codes cover the versions that write ULogs, from 1.4 on."""

from typing import Any

from memory_node.perception.flight.failsafes import OFFBOARD_LOST
from memory_node.perception.flight.vehicle import KILL_SWITCH, Status, Vehicle
from memory_node.perception.sense import PerceptionContext, TopicReader

LANDING_LAG = 0.1  # After a disarming in the air, the land detector takes about 0.3 s to give in.
_ARMED = 2
_ROVER = 3
_SURFACE_SYSTEMS = (10, 11, 12)  # MAV_TYPE: a rover, a boat, a submarine
_TERMINATION = 13
_EXTERNAL_MODES = range(23, 31)
_MODES = {
    0: ('manual', ''),
    1: ('altitude', 'ALTCTL'),
    2: ('position', 'POSCTL'),
    3: ('mission', 'AUTO_MISSION'),
    4: ('hold', 'AUTO_LOITER'),
    5: ('return', 'AUTO_RTL'),
    6: ('position slow', ''),
    7: ('guided course', ''),
    8: ('altitude cruise', ''),
    10: ('acro', ''),
    12: ('descend', ''),
    13: ('termination', ''),
    14: ('offboard', ''),
    15: ('stabilized', 'STAB'),
    17: ('takeoff', 'AUTO_TAKEOFF'),
    18: ('land', 'AUTO_LAND'),
    19: ('follow target', 'AUTO_FOLLOW_TARGET'),
    20: ('precision land', 'AUTO_PRECLAND'),
    21: ('orbit', ''),
    22: ('VTOL takeoff', 'AUTO_VTOL_TAKEOFF'),
}
_MODES_BEFORE_1_14 = _MODES | {
    6: ('RC recovery', 'AUTO_RCRECOVER'),
    7: ('return to ground station', 'AUTO_RTGS'),
    8: ('land on engine failure', 'AUTO_LANDENGFAIL'),
    9: ('land on GPS failure', 'AUTO_LANDGPSFAIL'),
    16: ('rattitude', ''),
}
# From 1.14 to 1.17 the firmware sends codes from 6 up that are one less than the message's
# constants. These words are true of both, for a vehicle that has flown.
_BY_LANDING = (6, 7)
_STOPPED_BY = {
    8: KILL_SWITCH,
    9: f'{KILL_SWITCH} or a lockdown',
    10: 'the failure detector or a lockdown',
    11: 'the failure detector or a shutdown',
    14: 'a failsafe',
}
_FAILURE_BITS = {
    1: 'attitude failure (roll)',
    2: 'attitude failure (pitch)',
    4: 'altitude failure',
    8: 'external failure trigger',
}
_CRITICAL_FAILURE = 'attitude or altitude limit exceeded'
_NO_POSITION = 'position estimate lost'
# Of FailsafeFlags; before 1.14, of VehicleStatus and VehicleStatusFlags
_FAILURE_FLAGS = {
    'fd_motor_failure': 'motor failure',
    'engine_failure': 'engine failure',
    'fd_alt_loss': 'altitude loss',
}
_FLAGS = _FAILURE_FLAGS | {
    'manual_control_signal_lost': 'RC signal lost',
    'rc_signal_lost': 'RC signal lost',
    'gcs_connection_lost': 'ground station link lost',
    'data_link_lost': 'ground station link lost',
    'offboard_control_signal_lost': OFFBOARD_LOST,
    'battery_low_remaining_time': 'battery too low to fly on',
    'battery_unhealthy': 'battery unhealthy',
    'geofence_breached': 'geofence breached',
    'primary_geofence_breached': 'geofence breached',
    'geofence_violated': 'geofence breached',
    'local_position_invalid': _NO_POSITION,
    'global_position_invalid': 'global position lost',
    'local_altitude_invalid': 'altitude estimate lost',
    'attitude_invalid': 'attitude estimate lost',
    'local_position_accuracy_low': 'position accuracy low',
    'position_accuracy_low': 'position accuracy low',
    'gnss_lost': 'GPS lost',
    'mission_failure': 'mission failure',
    'navigator_failure': 'navigator failure',
    'vtol_fixed_wing_system_failure': 'fixed-wing system failure',
    'vtol_transition_failure': 'VTOL transition failure',
    'wind_limit_exceeded': 'wind limit exceeded',
    'flight_time_limit_exceeded': 'flight time limit exceeded',
    'fd_critical_failure': _CRITICAL_FAILURE,
    'fd_esc_arming_failure': 'ESC failed to arm',
    'fd_imbalanced_prop': 'imbalanced propeller',
    'parachute_unhealthy': 'parachute unhealthy',
    'remote_id_unhealthy': 'remote ID unhealthy',
}
_POSITION_VALID = ('local_position_valid', 'condition_local_position_valid')
_BATTERY = {1: 'battery low', 2: 'battery critical', 3: 'battery emergency', 4: 'battery failed'}


class _Reader(TopicReader):
    def __init__(self, topic: str, context: PerceptionContext, vehicle: Vehicle) -> None:
        super().__init__(topic, context)
        self._vehicle = vehicle

    def time_of(self, message: Any) -> float:
        return self.context.clocks.time(self.topic, message.timestamp * 1e-6, self.context.now)


class _FlagsReader(_Reader):
    def read(self, message: Any) -> None:
        self._read_flags(message, self.time_of(message))

    def _read_flags(self, message: Any, time: float) -> None:
        raised = [words for name, words in _FLAGS.items() if getattr(message, name, False)]
        if not all(getattr(message, name, True) for name in _POSITION_VALID):
            raised.append(_NO_POSITION)
        if battery := _BATTERY.get(getattr(message, 'battery_warning', 0)):
            raised.append(battery)
        bits = getattr(message, 'failure_detector_status', 0)
        failures = [words for bit, words in _FAILURE_BITS.items() if bits & bit]
        self._vehicle.failsafes.set_flags(self.topic, time, raised + failures)
        failures += [words for words in _FAILURE_FLAGS.values() if words in raised]
        # Newer firmware has only this flag, and no bits that say which limit it was.
        self._vehicle.names_failures |= hasattr(message, 'failure_detector_status')
        if _CRITICAL_FAILURE in raised and not self._vehicle.names_failures:
            failures.append(_CRITICAL_FAILURE)
        self._vehicle.report_failures(self.topic, time, set(failures))


class _StatusReader(_FlagsReader):
    def read(self, message: Any) -> None:
        time = self.time_of(message)
        self._vehicle.report_status(self.topic, time, _status(message))
        self._read_flags(message, time)


def _status(message: Any) -> Status:
    number, armed = int(message.nav_state), bool(message.arming_state == _ARMED)
    modes = _MODES_BEFORE_1_14 if hasattr(message, 'rc_signal_lost') else _MODES
    external = number - _EXTERNAL_MODES.start + 1
    unnamed = f'external {external}' if number in _EXTERNAL_MODES else f'number {number}'
    mode, mode_name = modes.get(number, (unnamed, ''))
    stopped_by = (
        '' if armed else _STOPPED_BY.get(getattr(message, 'latest_disarming_reason', 0), '')
    )
    return Status(
        armed,
        mode,
        bool(message.failsafe),
        mode_name,
        can_fly=getattr(message, 'vehicle_type', 0) != _ROVER
        and getattr(message, 'system_type', 0) not in _SURFACE_SYSTEMS,
        airborne=_is_airborne(message, armed=armed),
        stopped_by='flight termination' if number == _TERMINATION else stopped_by,
    )


def _is_airborne(message: Any, *, armed: bool) -> bool | None:
    """Go by the take-off's time, which is cleared at the disarming rather than at the landing."""
    if not armed:
        return False if getattr(message, 'latest_disarming_reason', 0) in _BY_LANDING else None
    return bool(message.takeoff_time) if hasattr(message, 'takeoff_time') else None


class _LandDetectorReader(_Reader):
    def read(self, message: Any) -> None:
        time = self.time_of(message)
        self._vehicle.report_airborne(self.topic, time, airborne=not message.landed)
        if getattr(message, 'freefall', False):
            self._vehicle.report_free_fall(time)


class _LogReader(_Reader):
    """The lines of a ULog, as rcl_interfaces/Log."""

    def read(self, message: Any) -> str | None:
        self._vehicle.report_text(self.context.now, message.msg)
        return 'not an error'


READERS: dict[str, type[_Reader]] = {
    'px4_msgs/msg/VehicleStatus': _StatusReader,
    'px4_msgs/msg/VehicleLandDetected': _LandDetectorReader,
    'px4_msgs/msg/FailsafeFlags': _FlagsReader,
    'px4_msgs/msg/VehicleStatusFlags': _FlagsReader,
    'rcl_interfaces/msg/Log': _LogReader,
}
