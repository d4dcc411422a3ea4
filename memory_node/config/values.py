"""How a setting is declared, and how its value is read from YAML."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import Field, field
from functools import partial
from typing import Any

from memory_node import validation
from memory_node.errors import InvalidInputError

not_negative = partial(validation.number, low=0)
share = partial(validation.number, low=0, high=1)


def setting(default: Any, check: Callable[[str, Any], Any], description: str) -> Any:
    """Declare a setting. `check(name, value)` returns the clean value, or raises."""
    return field(default=default, metadata={'check': check, 'description': description})


def path(name: str, value: Any) -> str:
    """Check a string that may be given as a Path."""
    return validation.text(name, value.__fspath__() if hasattr(value, '__fspath__') else value)


def lines(name: str, value: Any) -> tuple[str, ...]:
    """Check a list of strings. A ROS parameter cannot be an empty list, so [''] is one."""
    return tuple(
        filter(None, (validation.text(name, v).strip() for v in validation.items(name, value)))
    )


ROS_OWN = ('start_type_description_service', 'qos_overrides')  # Parameters of every node
_FLAGS = {'true': True, 'false': False}


def as_meant(given: Mapping[str, Any], settings: Iterable['Field[Any]']) -> dict[str, Any]:
    """Return values with the types that their settings want, where there is no doubt."""
    known = {setting.name: setting.metadata['check'] for setting in settings}
    known |= {'store': validation.text, 'autostart': validation.flag}
    return {n: _passing(n, value, known[n]) if n in known else value for n, value in given.items()}


def _passing(name: str, value: Any, check: Callable[[str, Any], Any]) -> Any:
    """Return the first reading of a value that passes its check; or else it, to be refused."""
    for reading in _readings(value):
        with suppress(InvalidInputError):
            check(name, reading)
            return reading
    return value


def _readings(value: Any) -> Iterator[Any]:
    yield value
    if type(value) is int:  # A map that is named 3. A fraction is not read so: 1.10 is lost.
        yield str(value)
    elif isinstance(value, str):
        yield _FLAGS.get(value.strip().lower(), value)
        with suppress(ValueError):
            yield float(value)
