"""The compiled loops in kernels/, if they were built. Each caller has a slower way without them."""

import os
from dataclasses import fields
from importlib import import_module
from typing import TYPE_CHECKING, Any

_VERSION = 4  # As in kernels/module.c. A checkout may hold the build of another commit.

if TYPE_CHECKING:
    from memory_node import _kernels as compiled
else:
    try:
        compiled = import_module('memory_node._kernels')
    except ImportError:
        compiled = None

enabled: bool = (
    getattr(compiled, 'VERSION', None) == _VERSION
    and os.environ.get('MEMORY_NODE_KERNELS') != 'off'
)

__all__ = ['compiled', 'enabled', 'layout_of']


def layout_of(kind: type[Any]) -> tuple[Any, ...]:
    """Describe a dataclass with slots, so that a kernel can fill one without its `__init__`."""
    return kind, *(getattr(kind, field.name) for field in fields(kind))
