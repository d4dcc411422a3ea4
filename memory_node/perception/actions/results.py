"""What the feedback and the result of any action type say."""

from collections.abc import Iterator
from numbers import Integral, Real
from typing import Any

from memory_node.perception.clocks import seconds
from memory_node.perception.topics import field_names

_MAX_TEXT = 400
_MAX_DEPTH = 4
_MAX_ITEMS = 8
_MAX_MISSED = 100
_CODE_FIELDS = ('error_code', 'error', 'code', 'return_code', 'result_code', 'val', 'value')
_MESSAGE_FIELDS = ('error_msg', 'error_message', 'error_string', 'error', 'message', 'reason')
_NESTED_FIELDS = ('error_code', 'error', 'result', 'status')


def as_text(message: Any) -> str:
    """Return a message as `name=value` pairs, cut short if it is long."""
    pairs = sorted(_pairs(message, '', _MAX_DEPTH), key=lambda pair: pair[0].count('.'))
    return truncated(', '.join(f'{name}={value}' for name, value in pairs))


def error_of(result: Any) -> dict[str, str]:
    """Return those of `error_code`, `error_name`, `error_msg` and `success` that a result has."""
    found: dict[str, str] = {}
    parts = [result, *(getattr(result, name, None) for name in _NESTED_FIELDS)]
    for part in filter(field_names, parts):
        # At the top, `value` is the action's product rather than a code.
        names = _CODE_FIELDS[:-2] if part is result else _CODE_FIELDS
        codes = (getattr(part, name, None) for name in names)
        code = next((c for c in codes if isinstance(c, Integral) and not isinstance(c, bool)), 0)
        texts = (getattr(part, name, None) for name in _MESSAGE_FIELDS)
        text = next((t for t in texts if isinstance(t, str) and t.strip()), '')
        if code:
            found.setdefault('error_code', str(code))
            found.setdefault('error_name', _constant_name(part, code))
        if text:
            found.setdefault('error_msg', truncated(text.strip()))
    if isinstance(success := getattr(result, 'success', None), bool):
        found['success'] = str(success).lower()
    return {name: value for name, value in found.items() if value}


def missed_waypoints(result: Any) -> dict[int, Any]:
    """Return the `PoseStamped` of each waypoint that Nav2 missed, by index. Humble gives none."""
    missed = {}
    for one in list(getattr(result, 'missed_waypoints', ()))[:_MAX_MISSED]:
        index = getattr(one, 'waypoint_index', getattr(one, 'index', one))
        missed[int(index)] = getattr(one, 'waypoint_pose', getattr(one, 'goal', None))
    return missed


def _constant_name(message: Any, code: Any) -> str:
    """Return the name that a type gives to a code, if it gives just one."""
    names = [
        name
        for name in dir(type(message))
        if name.isupper() and isinstance(value := getattr(message, name), int) and value == code
    ]
    return names[0] if len(names) == 1 else ''


def _pairs(message: Any, prefix: str, depth: int) -> Iterator[tuple[str, str]]:
    for name in field_names(message):
        value = getattr(message, name)
        if hasattr(value, 'nanosec'):
            yield prefix + name, f'{seconds(value):.1f}'
        elif not field_names(value):
            yield prefix + name, _shown(value)
        elif depth and name != 'header':
            yield from _pairs(value, f'{prefix}{name}.', depth - 1)


def _shown(value: Any) -> str:
    if isinstance(value, str):
        return value[:_MAX_TEXT]
    if hasattr(value, '__len__'):
        items = list(value) if len(value) <= _MAX_ITEMS else []
        if len(items) < len(value) or any(map(field_names, items)):
            return f'{len(value)} items'
        return f'[{" ".join(map(_shown, items))}]'
    if isinstance(value, Real) and not isinstance(value, Integral):
        return f'{value:.5g}'
    return str(value)


def truncated(text: str) -> str:
    """Cut a text to the length of an attribute."""
    return text if len(text) <= _MAX_TEXT else text[: _MAX_TEXT - 3] + '...'
