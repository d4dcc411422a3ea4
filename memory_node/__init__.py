"""A lasting memory for robots. Importing this loads neither rclpy nor a model."""

from memory_node.advice import Procedure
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
from memory_node.findings import Consolidation, Context, Lesson, Outcomes, Route, State
from memory_node.geometry import Geo, Pose
from memory_node.memory import Memory
from memory_node.query import Answer, Hit

__all__ = [
    'Answer',
    'Config',
    'Consolidation',
    'Context',
    'Episode',
    'Geo',
    'Hit',
    'InvalidInputError',
    'Lesson',
    'LimitError',
    'Link',
    'Memory',
    'MemoryNodeError',
    'ModelError',
    'NotFoundError',
    'Outcomes',
    'Pose',
    'Procedure',
    'Route',
    'State',
    'StoreError',
    'StoreFullError',
    'TimedOutError',
    'UnavailableError',
]
