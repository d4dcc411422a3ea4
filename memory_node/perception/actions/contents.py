"""What a feedback or a result says, whatever its type."""

from collections.abc import Iterator
from dataclasses import fields, is_dataclass
from numbers import Integral, Real
from typing import Any

from memory_node.perception.clocks import seconds

_LONGEST = 400
_DEEPEST = 4
_ITEMS_SHOWN = 8
_CODES = ('error_code', 'error', 'code', 'return_code', 'result_code', 'val', 'value')
_MESSAGES = ('error_msg', 'error_message', 'error_string', 'error', 'message', 'reason')
_NESTED = ('error_code', 'error', 'result', 'status')


def as_text(message: Any) -> str:
    """Return a message as `name=value` pairs, cut short if it is long."""
    pairs = sorted(_pairs(message, '', _DEEPEST), key=lambda pair: pair[0].count('.'))
    return _bounded(', '.join(f'{name}={value}' for name, value in pairs))


def error_of(result: Any) -> dict[str, str]:
    """Return those of `error_code`, `error_msg` and `success` that a result tells."""
    found: dict[str, str] = {}
    parts = [result, *(getattr(result, name, None) for name in _NESTED)]
    for part in filter(_field_names, parts):
        # At the top, `value` is the action's product rather than a code.
        names = _CODES[:-2] if part is result else _CODES
        codes = (getattr(part, name, None) for name in names)
        code = next((c for c in codes if isinstance(c, Integral) and not isinstance(c, bool)), 0)
        texts = (getattr(part, name, None) for name in _MESSAGES)
        text = next((t for t in texts if isinstance(t, str) and t.strip()), '')
        if code:
            found.setdefault('error_code', str(code))
            found.setdefault('error_name', _constant(part, code))
        if text:
            found.setdefault('error_msg', _bounded(text.strip()))
    if isinstance(success := getattr(result, 'success', None), bool):
        found['success'] = str(success).lower()
    return {name: value for name, value in found.items() if value}


def _constant(message: Any, code: Any) -> str:
    """Return the name that a type gives to a code, if it gives just one."""
    names = [
        name
        for name in dir(type(message))
        if name.isupper() and isinstance(value := getattr(message, name), int) and value == code
    ]
    return names[0] if len(names) == 1 else ''


def _field_names(message: Any) -> list[str]:
    if hasattr(message, 'get_fields_and_field_types'):
        return list(message.get_fields_and_field_types())
    names = [one.name for one in fields(message)] if is_dataclass(message) else []
    names = names or list(getattr(message, '__dict__', ()))
    return [name for name in names if name[0].islower() and not name.startswith('structure_needs')]


def _pairs(message: Any, prefix: str, depth: int) -> Iterator[tuple[str, str]]:
    for name in _field_names(message):
        value = getattr(message, name)
        if hasattr(value, 'nanosec'):
            yield prefix + name, f'{seconds(value):.1f}'
        elif not _field_names(value):
            yield prefix + name, _shown(value)
        elif depth and name != 'header':
            yield from _pairs(value, f'{prefix}{name}.', depth - 1)


def _shown(value: Any) -> str:
    if isinstance(value, str):
        return value[:_LONGEST]
    if hasattr(value, '__len__'):
        items = list(value) if len(value) <= _ITEMS_SHOWN else []
        if len(items) < len(value) or any(map(_field_names, items)):
            return f'{len(value)} items'
        return f'[{" ".join(map(_shown, items))}]'
    if isinstance(value, Real) and not isinstance(value, Integral):
        return f'{value:.5g}'
    return str(value)


def _bounded(text: str) -> str:
    return text if len(text) <= _LONGEST else text[: _LONGEST - 3] + '...'
