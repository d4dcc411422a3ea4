"""The rules of the `watch`, `states` and `translators` settings: their keys, and their parsing.

A `watch` or `states` rule is written as named sub-keys, or as a YAML map inside a string. `Config`
holds it as such a string in one normal form, so the two ways of writing it compare equal.
"""

import re
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, fields
from functools import partial
from typing import Any, NamedTuple, TypeVar

import yaml

from memory_node import validation
from memory_node.config.values import lines
from memory_node.errors import InvalidInputError

_DEFAULT_HYSTERESIS = 0.05  # A fraction of the threshold, or of the range between two
_INDEX = re.compile(r'(?<=\w)\[(-?\d+)\]')
_TRANSLATOR = re.compile(r'([^=\s]*/[^=\s]+)\s*=\s*(\w[\w.]*):(\w[\w.]*)')


@dataclass(frozen=True, kw_only=True)
class Rule:
    """A field of a topic's messages, and the thresholds that it is compared with."""

    topic: str
    field: str = 'data'
    subject: str = ''
    above: float | None = None
    below: float | None = None
    hysteresis: float | None = None
    importance: float = 0.5

    def side(self, value: float, before: str) -> str:
        """Return 'above', 'below' or '' for a value. `before` is the previous value's result."""
        for name, sign, threshold in (('above', 1, self.above), ('below', -1, self.below)):
            if threshold is not None:
                margin = self._hysteresis(threshold) if before == name else 0
                if sign * (value - threshold) > -margin:
                    return name
        return ''

    def _hysteresis(self, threshold: float) -> float:
        if self.hysteresis is not None:
            return self.hysteresis
        if self.above is not None and self.below is not None:
            return _DEFAULT_HYSTERESIS * (self.above - self.below)
        return _DEFAULT_HYSTERESIS * abs(threshold)


@dataclass(frozen=True, kw_only=True)
class WatchRule(Rule):
    """Makes an event when a number crosses a threshold, or is an outlier by its z-score."""

    z: float | None = None
    window: float = 60.0
    hold: float = 0.0
    unit: str = ''


@dataclass(frozen=True, kw_only=True)
class StateRule(Rule):
    """Records a field as the state of a subject."""

    values: Mapping[str, str] = field(default_factory=dict)
    valid_for: float | None = None
    target: tuple[float, ...] | None = None
    extent: float | None = None


class TranslatorRule(NamedTuple):
    """Names a user's function. `source` is a message type, or a topic if it starts with /."""

    source: str
    module: str
    name: str


_Rule = TypeVar('_Rule', bound=Rule)


def watch_rule(entry: str | Mapping[str, Any]) -> WatchRule:
    """Parse one rule of `watch`."""
    rule = _parse(WatchRule, entry)
    if rule.above is None and rule.below is None and rule.z is None:
        raise InvalidInputError('give above, below or z')
    return rule


def state_rule(entry: str | Mapping[str, Any]) -> StateRule:
    """Parse one rule of `states`."""
    rule = _parse(StateRule, entry)
    if not rule.subject:
        raise InvalidInputError('subject is missing')
    if rule.above is not None or rule.below is not None:
        for key in rule.values:
            validation.choice('value of a threshold', key, ('true', 'false'))
    return rule


def translator_rule(entry: str) -> TranslatorRule:
    """Parse one entry of `translators`."""
    match = _TRANSLATOR.fullmatch(entry)
    if not match:
        raise InvalidInputError(
            f'translators entry {entry!r}: write it as my_pkg/msg/Type=my_module:function'
        )
    source, module, name = match.groups()
    if source.count('/') == 1 and not source.startswith('/'):
        source = source.replace('/', '/msg/')
    return TranslatorRule(source, module, name)


def rule_list(parse: Callable[[Any], Rule], name: str, value: Any) -> tuple[str, ...]:
    """Check a map of named rules or a list of strings, and return the rules in normal form."""
    if isinstance(value, Mapping):
        entries = {f'{name}.{key}': value[key] for key in validation.items(name, list(value))}
        unnamed = not isinstance(value.get('topic', {}), Mapping)
    else:
        value = validation.items(name, value)
        unnamed = any(isinstance(entry, Mapping) for entry in value)
        entries = {} if unnamed else {f'{name} entry {one!r}': one for one in lines(name, value)}
    if unnamed:
        raise InvalidInputError(
            f'each rule needs a name of its own, as in {name}: {{my_rule: {{topic: /name, ...}}}}'
        )
    rules = []
    for label, entry in entries.items():
        try:
            rules.append(_normal_form(parse(entry)))
        except InvalidInputError as error:
            raise InvalidInputError(f'{label}: {error}') from None
    return tuple(dict.fromkeys(rules))


def _parse(kind: type[_Rule], entry: Any) -> _Rule:
    given = _load(entry) if isinstance(entry, str) else entry
    if not isinstance(given, Mapping):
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


def _load(entry: str) -> Any:
    # Between braces, YAML refuses an unquoted effort[2].
    for text in (entry, _INDEX.sub(r'.\1', entry)):
        with suppress(yaml.YAMLError, RecursionError):
            return yaml.load(text, yaml.BaseLoader)  # It leaves `on` and `no` as strings.
    return None


class _StringDumper(yaml.SafeDumper):
    """The counterpart of `yaml.BaseLoader`: a string that looks like a number needs no quotes."""

    yaml_implicit_resolvers = {}  # noqa: RUF012

    def represent_float(self, data: float) -> yaml.ScalarNode:
        return self.represent_str(repr(data).removesuffix('.0'))


_StringDumper.add_representer(float, _StringDumper.represent_float)


def _normal_form(rule: Rule) -> str:
    defaults = vars(type(rule)(topic=''))
    given = {key: value for key, value in vars(rule).items() if value != defaults[key]}
    style: dict[str, Any] = {'default_flow_style': True, 'sort_keys': False, 'allow_unicode': True}
    return str(yaml.dump(given, Dumper=_StringDumper, width=sys.maxsize, **style)).strip()


def _word(name: str, value: Any) -> str:
    if isinstance(value, bool | float):
        raise InvalidInputError(
            f'{name} was read as {str(value).lower()}; put it in quotes (without them, numbers and '
            'y, n, yes, no, on, off, true and false are not strings)'
        )
    return validation.word(name, str(value) if isinstance(value, int) else value)


def _field(name: str, value: Any) -> str:
    return _INDEX.sub(r'.\1', _word(name, value))


def _number(name: str, value: Any, **span: float) -> float:
    if isinstance(value, str):
        with suppress(ValueError):
            value = float(value)
    return validation.number(name, value, **span)


def _values(name: str, value: Any) -> dict[str, str]:
    if not isinstance(value, Mapping) or any(state in ('', None) for state in value.values()):
        raise InvalidInputError(f'{name} must be a map such as {{true: open, false: shut}}')
    named = {str(key).lower(): _word(f'{name}.{key}', state) for key, state in value.items()}
    return dict(sorted(named.items()))


def _position(name: str, value: Any) -> tuple[float, ...]:
    with suppress(InvalidInputError):
        if len(numbers := validation.items(name, value)) in (2, 3):
            return tuple(_number(name, one, low=-1e9, high=1e9) for one in numbers)
    raise InvalidInputError(f'{name} must be [x, y] or [x, y, z], not {validation.shown(value)}')


_KEYS: dict[str, Callable[[str, Any], Any]] = {
    **dict.fromkeys(('topic', 'subject', 'unit'), _word),
    **dict.fromkeys(('above', 'below'), _number),
    **dict.fromkeys(('hysteresis', 'hold', 'extent'), partial(_number, low=0)),
    **dict.fromkeys(('z', 'window', 'valid_for'), partial(_number, low=1e-3)),
    'field': _field,
    'importance': partial(_number, low=0, high=1),
    'values': _values,
    'target': _position,
}
