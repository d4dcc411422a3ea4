"""A lasting memory for robots. Importing this loads neither rclpy nor a model."""

from memory_node.config import Config
from memory_node.episode import Episode, Link
from memory_node.errors import (
    InvalidInputError,
    LimitError,
    MemoryNodeError,
    ModelError,
    NotFoundError,
    StoreError,
    StoreFullError,
    TimedOutError,
    UnavailableError,
)
from memory_node.geometry import Geo, Pose
from memory_node.memory import Memory
from memory_node.query import Answer, Hit

__all__ = [
    'Answer',
    'Config',
    'Episode',
    'Geo',
    'Hit',
    'InvalidInputError',
    'LimitError',
    'Link',
    'Memory',
    'MemoryNodeError',
    'ModelError',
    'NotFoundError',
    'Pose',
    'StoreError',
    'StoreFullError',
    'TimedOutError',
    'UnavailableError',
]
