"""The sensors that are understood without any configuration."""

import re

from memory_node.perception.sense import PerceptionContext, Sense, TopicReader
from memory_node.perception.sensors.events import SensorReader
from memory_node.perception.sensors.health import (
    BatteryReader,
    DiagnosticsReader,
    GpsStatusReader,
    LogReader,
    Px4BatteryReader,
    Px4GpsStatusReader,
    Ros1LogReader,
)
from memory_node.perception.sensors.imu import ImuReader, Px4ImuReader
from memory_node.perception.sensors.obstacles import RangeReader, ScanReader
from memory_node.perception.topics import TopicInfo

_READERS: dict[str, type[SensorReader]] = {
    'diagnostic_msgs/msg/DiagnosticArray': DiagnosticsReader,
    'px4_msgs/msg/BatteryStatus': Px4BatteryReader,
    'px4_msgs/msg/SensorCombined': Px4ImuReader,
    'px4_msgs/msg/SensorGps': Px4GpsStatusReader,
    'rcl_interfaces/msg/Log': LogReader,
    'rosgraph_msgs/msg/Log': Ros1LogReader,
    'sensor_msgs/msg/BatteryState': BatteryReader,
    'sensor_msgs/msg/Imu': ImuReader,
    'sensor_msgs/msg/LaserScan': ScanReader,
    'sensor_msgs/msg/NavSatFix': GpsStatusReader,
    'sensor_msgs/msg/Range': RangeReader,
}
_FACES_DOWN = re.compile(r'down|bottom|cliff|floor|(?<![a-z])ground|altitude|altimeter|height')


class Sensors(Sense):
    """Standard sensors, diagnostics and logs."""

    def __init__(self, context: PerceptionContext) -> None:
        super().__init__(context)
        self._readers: list[SensorReader] = []

    def readers(self, info: TopicInfo) -> list[TopicReader] | str:
        """Read the known types, but not a topic that only repeats another."""
        kind = _READERS.get(info.type_name)
        if kind is None:
            return []
        if not info.named:
            if kind is RangeReader and _FACES_DOWN.search(info.topic.lower()):
                return 'measures height, not obstacles'
            original = info.topic.removesuffix('_agg')
            if original != info.topic and info.others.get(original) == info.type_name:
                return f'repeats {original}'
        reader = kind(info.topic, self.context)
        reader.find_duplicates(self._readers)
        self._readers.append(reader)
        return [reader]

    def tick(self) -> None:
        for reader in self._readers:
            reader.tick()
