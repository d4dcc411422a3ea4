"""Rules that turn any topic into states and events."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from functools import partial
from typing import Any, NamedTuple, TypeVar

import yaml

from memory_node import validation
from memory_node.config.values import lines
from memory_node.errors import InvalidInputError

_HYSTERESIS = 0.05
_INDEX = re.compile(r'(?<=\w)\[(-?\d+)\]')  # YAML allows no bracket in a bare word here.
_TRANSLATOR = re.compile(r'([^=\s]*/[^=\s]+)\s*=\s*(\w[\w.]*):(\w[\w.]*)')
positive = partial(validation.number, low=1e-3)


@dataclass(frozen=True, kw_only=True)
class Rule:
    """A field of a topic, and the limits that it is held against."""

    topic: str
    field: str = 'data'
    subject: str = ''
    above: float | None = None
    below: float | None = None
    hysteresis: float | None = None
    importance: float = 0.5

    def side(self, value: float, before: str) -> str:
        """Return 'above', 'below' or '' for a value, given the answer for the one before it."""
        for name, sign, limit in (('above', 1, self.above), ('below', -1, self.below)):
            if limit is not None and sign * (value - limit) > -self._slack(limit) * (
                before == name
            ):
                return name
        return ''

    def _slack(self, limit: float) -> float:
        if self.hysteresis is not None:
            return self.hysteresis
        if self.above is not None and self.below is not None:
            return _HYSTERESIS * (self.above - self.below)
        return _HYSTERESIS * abs(limit)


@dataclass(frozen=True, kw_only=True)
class WatchRule(Rule):
    """An entry of `watch`."""

    z: float | None = None
    window: float = 60.0
    hold: float = 0.0
    unit: str = ''


@dataclass(frozen=True, kw_only=True)
class StateRule(Rule):
    """An entry of `states`."""

    values: Mapping[str, str] = field(default_factory=dict)
    valid_for: float | None = None
    target: tuple[float, ...] | None = None
    extent: float | None = None


class TranslatorRule(NamedTuple):
    """An entry of `translators`. `source` is a message type, or a topic if it starts with /."""

    source: str
    module: str
    name: str


_Rule = TypeVar('_Rule', bound=Rule)


def watch_rule(entry: str) -> WatchRule:
    """Parse an entry of `watch`."""
    rule = _rule(WatchRule, entry)
    if rule.above is None and rule.below is None and rule.z is None:
        raise InvalidInputError('give above, below or z')
    return rule


def state_rule(entry: str) -> StateRule:
    """Parse an entry of `states`."""
    rule = _rule(StateRule, entry)
    if not rule.subject:
        raise InvalidInputError('subject is missing')
    if rule.above is not None or rule.below is not None:
        for key in rule.values:
            validation.choice('value of a threshold', key, ('true', 'false'))
    return rule


def translator_rule(entry: str) -> TranslatorRule:
    """Parse an entry of `translators`."""
    match = _TRANSLATOR.fullmatch(entry)
    if not match:
        raise InvalidInputError('write it as my_pkg/msg/Type=my_module:function')
    source, module, name = match.groups()
    if source.count('/') == 1 and not source.startswith('/'):
        source = source.replace('/', '/msg/')
    return TranslatorRule(source, module, name)


def _rule(kind: type[_Rule], entry: str) -> _Rule:
    try:  # This loader leaves every word a string: to the others, `on` and `no` are booleans.
        given = yaml.load(_INDEX.sub(r'.\1', entry), yaml.BaseLoader)
    except yaml.YAMLError:
        given = None
    if not isinstance(given, dict):
        raise InvalidInputError('write it as a YAML map: {topic: /name, field: data, ...}')
    known = [one.name for one in fields(kind)]
    clean = {
        validation.choice('key', key, known): _KEYS[key](key, value) for key, value in given.items()
    }
    if not clean.get('topic'):
        raise InvalidInputError('topic is missing')
    rule = kind(**clean)
    if rule.above is not None and rule.below is not None and rule.below >= rule.above:
        raise InvalidInputError('below must be less than above')
    return rule


def _number(name: str, value: Any, **span: float) -> float:
    try:
        value = float(value)
    except (TypeError, ValueError):
        raise InvalidInputError(f'{name} must be a number, not {validation.shown(value)}') from None
    return validation.number(name, value, **span)


def _values(name: str, value: Any) -> dict[str, str]:
    if not isinstance(value, dict) or not all(value.values()):
        raise InvalidInputError(f'{name} must be a map such as {{true: open, false: shut}}')
    return {key.lower(): validation.word('a state', state) for key, state in value.items()}


def _position(name: str, value: Any) -> tuple[float, ...]:
    if not isinstance(value, list) or len(value) not in (2, 3):
        raise InvalidInputError(f'{name} must be [x, y] or [x, y, z]')
    return tuple(_number(name, one, low=-1e9, high=1e9) for one in value)


_KEYS: dict[str, Callable[[str, Any], Any]] = {
    **dict.fromkeys(('topic', 'field', 'subject', 'unit'), validation.word),
    **dict.fromkeys(('above', 'below'), _number),
    **dict.fromkeys(('hysteresis', 'hold', 'extent'), partial(_number, low=0)),
    **dict.fromkeys(('z', 'window', 'valid_for'), partial(_number, low=1e-3)),
    'importance': partial(_number, low=0, high=1),
    'values': _values,
    'target': _position,
}


def rule_list(parse: Callable[[str], object], name: str, value: Any) -> tuple[str, ...]:
    entries = tuple(dict.fromkeys(lines(name, value)))
    for entry in entries:
        try:
            parse(entry)
        except InvalidInputError as error:
            raise InvalidInputError(f'{name} entry {entry!r}: {error}') from None
    return entries
