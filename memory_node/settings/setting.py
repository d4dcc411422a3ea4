"""How a setting is declared: a default, a check and a description."""

from collections.abc import Callable
from dataclasses import field
from functools import partial
from typing import Any

from memory_node import checks

not_negative = partial(checks.number, low=0)
share = partial(checks.number, low=0, high=1)


def setting(default: Any, check: Callable[[str, Any], Any], description: str) -> Any:
    """Declare a setting. `check(name, value)` returns the clean value, or raises."""
    return field(default=default, metadata={'check': check, 'description': description})


def path(name: str, value: Any) -> str:
    """Check a string that may be given as a Path."""
    return checks.text(name, value.__fspath__() if hasattr(value, '__fspath__') else value)


def lines(name: str, value: Any) -> tuple[str, ...]:
    """Check a list of strings. A ROS parameter cannot be an empty list, so [''] is one."""
    return tuple(filter(None, (checks.text(name, v).strip() for v in checks.items(name, value))))
