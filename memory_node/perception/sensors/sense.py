"""The sensors that are understood without any configuration."""

import re

from memory_node.perception.names import is_of_another_body
from memory_node.perception.sense import PerceptionContext, Sense, TopicReader
from memory_node.perception.sensors.battery import BatteryReader, Px4BatteryReader
from memory_node.perception.sensors.events import Buffered
from memory_node.perception.sensors.gps import GpsStatusReader, Px4GpsStatusReader
from memory_node.perception.sensors.health import DiagnosticsReader, LogReader, Ros1LogReader
from memory_node.perception.sensors.imu import ImuReader, Px4ImuReader
from memory_node.perception.sensors.obstacles import HEIGHT, RangeReader, ScanReader
from memory_node.perception.sensors.reader import SensorReader
from memory_node.perception.sensors.silence import SilenceWatchdog
from memory_node.perception.sensors.witnesses import Witnesses
from memory_node.perception.topics import TopicInfo

_SENSORS: dict[str, type[SensorReader]] = {
    'px4_msgs/msg/BatteryStatus': Px4BatteryReader,
    'px4_msgs/msg/SensorCombined': Px4ImuReader,
    'px4_msgs/msg/SensorGps': Px4GpsStatusReader,
    'sensor_msgs/msg/BatteryState': BatteryReader,
    'sensor_msgs/msg/Imu': ImuReader,
    'sensor_msgs/msg/LaserScan': ScanReader,
    'sensor_msgs/msg/NavSatFix': GpsStatusReader,
    'sensor_msgs/msg/Range': RangeReader,
}
_REPORTS: dict[str, type[DiagnosticsReader | LogReader]] = {
    'diagnostic_msgs/msg/DiagnosticArray': DiagnosticsReader,
    'rcl_interfaces/msg/Log': LogReader,
    'rosgraph_msgs/msg/Log': Ros1LogReader,
}
_FACES_DOWN = re.compile(
    r'down|bottom|cliff|floor|(?<![a-z])ground|altitude|altimeter|height'
    # As MAVROS's own configuration names them
    r'|/(rangefinder/rangefinder|(rangefinder|lidarlite|hrlv_ez4|sonar_1|laser_1)_[ps]ub)$'
)


class Sensors(Sense):
    """Standard sensors, diagnostics and logs."""

    def __init__(self, context: PerceptionContext) -> None:
        super().__init__(context)
        self._witnesses = Witnesses(context)
        self._watchdog = SilenceWatchdog(context)
        self._sensors: list[SensorReader] = []
        self._reports: list[Buffered] = []

    def readers(self, info: TopicInfo) -> list[TopicReader] | str:
        """Read the known types, but not a topic that only repeats another."""
        if info.type_name not in _SENSORS and info.type_name not in _REPORTS:
            return []
        if not info.named:
            is_range = _SENSORS.get(info.type_name) is RangeReader
            if is_range and _FACES_DOWN.search(info.topic.lower()):
                return HEIGHT
            if info.type_name.endswith('/NavSatFix') and is_of_another_body(info.topic):
                return []
            original = info.topic.removesuffix('_agg')
            if original != info.topic and info.others.get(original) == info.type_name:
                return f'repeats {original}'
        if info.type_name in _REPORTS:
            report = _REPORTS[info.type_name](info.topic, self.context)
            self._reports.append(report)
            return [report]
        sensor = _SENSORS[info.type_name](info.topic, self.context, self._witnesses)
        sensor.find_duplicates(self._sensors)
        self._sensors.append(sensor)
        self._watchdog.watch(sensor)
        return [sensor]

    def tick(self) -> None:
        self._watchdog.tick()
        for reader in (*self._sensors, *self._reports):
            reader.tick()
