"""Settings as people write them in YAML, where quotes alone tell a number from a name."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import Field
from typing import Any

from memory_node import checks
from memory_node.errors import InvalidInputError

ROS_OWN = ('start_type_description_service', 'qos_overrides')  # Parameters of every node
_FLAGS = {'true': True, 'false': False}


def as_meant(given: Mapping[str, Any], settings: Iterable['Field[Any]']) -> dict[str, Any]:
    """Return values with the types that their settings want, where there is no doubt."""
    known = {setting.name: setting.metadata['check'] for setting in settings}
    known |= {'store': checks.text, 'autostart': checks.flag}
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
