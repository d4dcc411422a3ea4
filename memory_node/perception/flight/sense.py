"""PX4's and MAVROS's status topics."""

from memory_node.perception.sense import Sense, TopicReader
from memory_node.perception.topics import TopicInfo

GIMBAL_FRAME = 'autopilot_gimbal'  # In tf, under the base frame: x is where the gimbal points.


class Flights(Sense):
    """The place of the autopilot's readers among the senses."""

    def readers(self, info: TopicInfo) -> list[TopicReader] | str:
        return []
