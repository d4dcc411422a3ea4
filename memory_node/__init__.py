"""A lasting memory for robots.

Python runs this file for `memory_node.msg` and `memory_node.srv` too, in interpreters that have
only ROS. So it imports nothing until a name is used.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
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
    from memory_node.results import (
        Answer,
        Consolidation,
        Context,
        Hit,
        Lesson,
        Outcomes,
        Procedure,
        Route,
        Situation,
        State,
        Stay,
        Story,
    )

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
    'Situation',
    'State',
    'Stay',
    'StoreError',
    'StoreFullError',
    'Story',
    'TimedOutError',
    'UnavailableError',
]

# From the lightest to the heaviest
_MODULES = ('errors', 'geometry', 'episode', 'results', 'config', 'memory')

if not TYPE_CHECKING:  # A type checker would take any name to exist.

    def __getattr__(name: str) -> Any:
        for module in _MODULES if name in __all__ else ():
            if value := getattr(importlib.import_module(f'{__name__}.{module}'), name, None):
                globals()[name] = value
                return value
        raise AttributeError(f'module {__name__!r} has no attribute {name!r}')


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
