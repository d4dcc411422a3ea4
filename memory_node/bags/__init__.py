"""Reading ROS 1 and ROS 2 bags without ROS. `bags.ingest` feeds one to a store."""

from memory_node.bags.contents import ROS_ENCODINGS, BagTopic, RawMessage
from memory_node.bags.decoder import DAMAGED, Decoder
from memory_node.bags.reader import Bag
from memory_node.bags.report import OTHER_TYPE, BagReport, progress_bar

__all__ = [
    'DAMAGED',
    'OTHER_TYPE',
    'ROS_ENCODINGS',
    'Bag',
    'BagReport',
    'BagTopic',
    'Decoder',
    'RawMessage',
    'progress_bar',
]
