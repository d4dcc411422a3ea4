"""The compiled loops in kernels/, if they were built. Each caller has a slower way without them."""

import os
from importlib import import_module
from typing import TYPE_CHECKING

_VERSION = 1  # As in kernels/module.c. A checkout may hold the build of another commit.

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

__all__ = ['compiled', 'enabled']
