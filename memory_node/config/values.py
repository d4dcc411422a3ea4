"""Declaring a setting, and turning ROS parameters into the values that settings take."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import Field, field
from functools import partial
from typing import Any

from memory_node import validation
from memory_node.errors import InvalidInputError

ROS_OWN = ('start_type_description_service', 'qos_overrides')  # Parameters of every node
RULE_PREFIXES = ('watch.', 'states.')  # ROS spells nested keys with dots: watch.motor.above
_FLAGS = {'true': True, 'false': False}

not_negative = partial(validation.number, low=0)
positive = partial(validation.number, low=1e-3)
fraction = partial(validation.number, low=0, high=1)


def setting(
    default: Any, check: Callable[[str, Any], Any], description: str, *, secret: bool = False
) -> Any:
    """Declare a setting. `check(name, value)` returns the clean value, or raises."""
    return field(
        default=default, repr=not secret, metadata={'check': check, 'description': description}
    )


def path(name: str, value: Any) -> str:
    """Check a string that may be given as a Path."""
    return validation.text(name, value.__fspath__() if hasattr(value, '__fspath__') else value)


def lines(name: str, value: Any) -> tuple[str, ...]:
    """Check a list of strings. A ROS parameter cannot be an empty list, so [''] stands for one."""
    return tuple(
        filter(None, (validation.text(name, v).strip() for v in validation.items(name, value)))
    )


def coerce(given: Mapping[str, Any], settings: Iterable['Field[Any]']) -> dict[str, Any]:
    """Convert values from YAML to the types of their settings, such as '4' to 4.0.

    A value that cannot be converted without doubt is left for its setting's check to refuse.
    """
    given, checks = dict(given), {}
    for one in settings:
        checks[one.name], value = one.metadata['check'], given.get(one.name)
        # `topics: /a, /b` is one string to YAML. A rule has commas of its own.
        if isinstance(one.default, tuple) and isinstance(value, str) and _is_comma_list(value):
            given[one.name] = [item.strip() for item in value.split(',')]
    checks |= {'store': validation.text, 'autostart': validation.flag}
    return {n: _coerce(n, value, checks[n]) if n in checks else value for n, value in given.items()}


def _is_comma_list(value: str) -> bool:
    return ',' in value and not value.lstrip().startswith('{') and ': ' not in value


def _coerce(name: str, value: Any, check: Callable[[str, Any], Any]) -> Any:
    if isinstance(value, str) and value == 'null':
        return None  # `ros2 param dump` writes an unset value so, and ROS reads it as a string.
    for candidate in _conversions(value):
        with suppress(InvalidInputError):
            check(name, candidate)
            return candidate
    return value


def _conversions(value: Any) -> Iterator[Any]:
    yield value
    if type(value) is int:  # For `map_id: 3`. Not for a float, since 1.10 would become '1.1'.
        yield str(value)
    elif isinstance(value, str):
        yield _FLAGS.get(value.strip().lower(), value)
        with suppress(ValueError):
            yield float(value)


def nest(parameters: Mapping[str, Any]) -> dict[str, Any]:
    """Gather dotted names into maps: {'a.b.c': 1} becomes {'a': {'b': {'c': 1}}}.

    A list of rules that is given beside named ones joins them.
    """
    nested = {name: value for name, value in parameters.items() if '.' not in name}
    for prefix in RULE_PREFIXES:
        if any(name.startswith(prefix) for name in parameters):
            listed = lines(prefix[:-1], nested.get(prefix[:-1]) or ())
            nested[prefix[:-1]] = {entry: entry for entry in listed}
    for name in (name for name in parameters if '.' in name):
        # The fourth key is one of a rule's `values`, and may have dots, as AUTO.LOITER has.
        *parents, key = name.split('.', 3)
        branch = nested
        for parent in parents:
            branch = branch.setdefault(parent, {}) if isinstance(branch, dict) else None
        if not isinstance(branch, dict) or key in branch:
            raise InvalidInputError(f'{name} is given both as a value and as nested keys')
        branch[key] = parameters[name]
    return nested
