"""The sensors that are understood without any configuration."""

import re

from memory_node.perception.scene import Offer, Reader, Scene, Sense
from memory_node.perception.sensors.battery import BatteryReader, Px4BatteryReader
from memory_node.perception.sensors.diagnostics import DiagnosticsReader
from memory_node.perception.sensors.gps import FixReader, Px4FixReader
from memory_node.perception.sensors.imu import ImuReader, Px4ImuReader
from memory_node.perception.sensors.logs import LogReader, Ros1LogReader
from memory_node.perception.sensors.obstacles import RangeReader, ScanReader
from memory_node.perception.sensors.reader import SensorReader

_READERS: dict[str, type[SensorReader]] = {
    'diagnostic_msgs/msg/DiagnosticArray': DiagnosticsReader,
    'px4_msgs/msg/BatteryStatus': Px4BatteryReader,
    'px4_msgs/msg/SensorCombined': Px4ImuReader,
    'px4_msgs/msg/SensorGps': Px4FixReader,
    'rcl_interfaces/msg/Log': LogReader,
    'rosgraph_msgs/msg/Log': Ros1LogReader,
    'sensor_msgs/msg/BatteryState': BatteryReader,
    'sensor_msgs/msg/Imu': ImuReader,
    'sensor_msgs/msg/LaserScan': ScanReader,
    'sensor_msgs/msg/NavSatFix': FixReader,
    'sensor_msgs/msg/Range': RangeReader,
}
_FACES_DOWN = re.compile(r'down|bottom|cliff|floor|(?<![a-z])ground|altitude|altimeter|height')


class Sensors(Sense):
    """Standard sensors, diagnostics and logs."""

    def __init__(self, scene: Scene) -> None:
        super().__init__(scene)
        self._readers: list[SensorReader] = []

    def readers(self, offer: Offer) -> list[Reader] | str:
        """Take the known types, but not a topic that only repeats another."""
        kind = _READERS.get(offer.type_name)
        if kind is None:
            return []
        if not offer.named:
            if kind is RangeReader and _FACES_DOWN.search(offer.topic.lower()):
                return 'measures height, not obstacles'
            original = offer.topic.removesuffix('_agg')
            if original != offer.topic and offer.others.get(original) == offer.type_name:
                return f'repeats {original}'
        reader = kind(offer.topic, self.scene)
        reader.meet(self._readers)
        self._readers.append(reader)
        return [reader]

    def tick(self) -> None:
        """Let the readers hand over what is due."""
        for reader in self._readers:
            reader.tick()
