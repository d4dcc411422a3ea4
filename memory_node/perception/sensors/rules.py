"""The `watch`, `states` and `translators` settings, which give a meaning to any topic."""

import importlib
import math
import re
from collections.abc import Callable, Iterable, Mapping
from functools import reduce
from numbers import Real
from typing import Any

import numpy as np

from memory_node import draft, images, validation
from memory_node.config.rules import (
    StateRule,
    TranslatorRule,
    WatchRule,
    state_rule,
    translator_rule,
    watch_rule,
)
from memory_node.errors import InvalidInputError
from memory_node.geometry import Pose
from memory_node.perception.sense import PerceptionContext, Sense, TopicReader
from memory_node.perception.sensors.events import (
    NORMAL,
    Buffered,
    ChangeRecorder,
    Debouncer,
    Fields,
    bad_event,
    good_event,
    truncated,
)
from memory_node.perception.topics import TopicInfo, UnusableError, field_names, matches

# Watches
_MIN_SAMPLES = 30
_MAX_VALUE = 1e150  # Its square is still a float.
_USUAL_AGAIN = 0.5
_RECOVERS_AFTER = 0.95
_LEARNS_UP_TO = 2.0
_SPACES = str.maketrans('/_.', '   ')

# States
_SPELLINGS = {True: ('true', 'on', 'yes', '1'), False: ('false', 'off', 'no', '0')}

# Translators
_SAME_EVENT = 2.5
_MAX_RECORDERS = 1000
_IMPLY_A_KIND = ('state', 'outcome', 'image', 'goal_id')
_NEVER_A_REPEAT = ('image', 'attachments', 'embedding', 'key', 'goal_id')

_Value = bool | int | float | str


class FieldRules(Sense):
    """Applies each rule to the topics that it names.

    Raises:
        InvalidInputError: A translator cannot be loaded.
    """

    def __init__(self, context: PerceptionContext) -> None:
        super().__init__(context)
        self._watches = [watch_rule(entry) for entry in context.config.watch]
        self._states = [state_rule(entry) for entry in context.config.states]
        translators = map(translator_rule, context.config.translators)
        self._translators = {rule: _load_translator(rule) for rule in translators}
        self._readers: list[_RuleReader] = []

    def asks_for(self, topic: str) -> bool:
        """Tell whether a rule names a topic."""
        names = [rule.topic for rule in (*self._watches, *self._states)]
        names += [rule.source for rule in self._translators if rule.source.startswith('/')]
        return any(matches(topic, name) for name in names)

    def readers(self, info: TopicInfo) -> list[TopicReader]:
        """Return one reader for all the rules of a topic."""
        context, topic = self.context, info.topic
        handlers: list[_Handler] = [
            _Watch(context, topic, r) for r in self._watches if matches(topic, r.topic)
        ]
        handlers += [
            _StateField(context, topic, r) for r in self._states if matches(topic, r.topic)
        ]
        handlers += [
            _Translation(context, topic, f'{rule.module}:{rule.name}', code)
            for rule, code in self._translators.items()
            if rule.source == info.type_name or matches(topic, rule.source)
        ]
        if not handlers:
            return []
        self._readers.append(_RuleReader(topic, context, handlers))
        return [self._readers[-1]]

    def tick(self) -> None:
        for reader in self._readers:
            reader.tick()


class _RuleReader(Buffered, TopicReader):
    reads_any_field = True

    def __init__(self, topic: str, context: PerceptionContext, handlers: list['_Handler']) -> None:
        super().__init__(topic, context)
        self._handlers = handlers
        self.is_user_defined = not all(isinstance(handler, _Watch) for handler in handlers)

    def read(self, message: Any) -> str | None:
        time = self.time_of(message)
        reasons, errors = [], []
        for handler in self._handlers:
            try:
                reasons.append(handler.update(time, message))
            except UnusableError as error:  # One wrong rule must not silence the others.
                errors.append(error)
        if len(errors) > 1:
            reason = '; '.join(error.reason for error in errors)
            raise UnusableError(reason, '; '.join(map(str, errors)))
        if errors:
            raise errors[0]
        return reasons[0] if all(reasons) else None

    def _parts(self) -> Iterable[Buffered]:
        return self._handlers


class _RunningStats:
    """The mean and spread of a number, in which a sample's weight fades over `window` seconds."""

    def __init__(self, window: float) -> None:
        self.mean = self._variance = self._time = 0.0
        self._window = window
        self._count = 0

    def score(self, value: float) -> float:
        """Return how many standard deviations a value is off; 0 until enough are known."""
        spread = max(math.sqrt(self._variance), 1e-6 * abs(self.mean), 1e-9)
        return (value - self.mean) / spread if self._count >= _MIN_SAMPLES else 0.0

    def learn(self, time: float, value: float, max_deviations: float) -> None:
        self._count += 1
        faded = min(max(0.0, time - self._time) / self._window, 1 / _MIN_SAMPLES)
        weight, self._time = max(1 / self._count, faded), time
        off = value - self.mean
        if self._count > _MIN_SAMPLES and self._variance:  # One spike must not hide the next.
            bound = max_deviations * math.sqrt(self._variance)
            off = max(-bound, min(bound, off))
        self.mean += weight * off
        self._variance = (1 - weight) * (self._variance + weight * off * off)


class _Watch(Debouncer):
    """A `watch` rule on one topic: an event when a number crosses a limit or is unusual."""

    def __init__(self, context: PerceptionContext, topic: str, rule: WatchRule) -> None:
        super().__init__(context, topic)
        self._rule = rule
        self._path = _FieldPath(rule.field)
        self._stats = _RunningStats(rule.window)
        path = topic if rule.field == 'data' else f'{topic} {rule.field}'
        self._subject = rule.subject or ' '.join(path.translate(_SPACES).split())

    def update(self, time: float, message: Any) -> str | None:
        """Check a message. Return the reason if it is skipped."""
        rule, value = self._rule, self._path.number(message)
        if not abs(value) < _MAX_VALUE:
            return 'not a finite number'
        name, score, mean = rule.side(value, self.name), 0.0, self._stats.mean
        if rule.z is not None:
            score = self._stats.score(value)
            self._stats.learn(time, value, _LEARNS_UP_TO * rule.z)
            if not name and abs(score) > rule.z * (_USUAL_AGAIN if self.name == 'unusual' else 1):
                name = 'unusual'
        if not self.agrees(name or NORMAL):
            self._report(time, name, value, score, mean)
        return None

    def _report(self, time: float, name: str, value: float, score: float, mean: float) -> None:
        rule, subject, shown = self._rule, self._subject, self._shown(value)
        if not name:
            fields = good_event(
                'normal', subject, f'{subject} back to normal: {shown}', value=value
            )
            self.propose(time, NORMAL, fields, max(rule.hold, _RECOVERS_AFTER))
            return
        if name == 'unusual':
            way = 'high' if score > 0 else 'low'
            text = f'{subject} unusually {way}: {shown}, usually {self._shown(mean)}'
            attributes = {'value': value, 'mean': mean, 'z': score}
        else:
            way, limit = ('high', rule.above) if name == 'above' else ('low', rule.below)
            text = f'{subject} too {way}: {shown}, {name} {self._shown(limit or 0.0)}'
            attributes = {'value': value, 'limit': limit or 0.0}
        label = 'anomaly' if name == 'unusual' else 'threshold'
        fields = bad_event(label, subject, text, rule.importance, **attributes)
        self.propose(time, name, fields, rule.hold)

    def _shown(self, value: float) -> str:
        return f'{value:.6g} {self._rule.unit}'.strip()


class _StateField(ChangeRecorder):
    """A `states` rule on one topic: a field's value as the state of a subject."""

    def __init__(self, context: PerceptionContext, topic: str, rule: StateRule) -> None:
        super().__init__(context, topic)
        self._rule = rule
        self._path = _FieldPath(rule.field)
        self._side = ''
        self._fields: Fields = {
            'kind': 'state',
            'subject': rule.subject,
            'valid_for': rule.valid_for,
            'importance': rule.importance,
            'extent': rule.extent,
        }
        if rule.target:
            x, y, z = (*rule.target, 0.0)[:3]
            self._fields['target'] = Pose(x, y, z)

    def update(self, time: float, message: Any) -> str | None:
        """Store a new state, or extend the last. Return the reason if nothing new is stored."""
        rule, state = self._rule, self._state(message)
        if not state:
            return 'no value'
        fields = self._fields | {'state': state, 'text': f'{rule.subject} is {state}'}
        fields = {name: value for name, value in fields.items() if value is not None}
        return None if self.record(time, state, fields, rule.valid_for) else 'state unchanged'

    def _state(self, message: Any) -> str:
        rule = self._rule
        if rule.above is None and rule.below is None:
            return self._named(self._path.value(message))
        number = self._path.number(message)
        if math.isnan(number):
            return ''
        self._side = rule.side(number, self._side)
        plain = {'above': 'high', 'below': 'low', '': 'normal'}[self._side]
        return rule.values.get('true' if self._side else 'false', plain)

    def _named(self, value: _Value) -> str:
        values = self._rule.values
        if isinstance(value, float):
            if not math.isfinite(value):
                return ''
            if not value.is_integer() and f'{value:g}' not in values:
                raise UnusableError(f'{self._rule.field} is a fraction', 'give above or below')
            value = int(value) if value.is_integer() else f'{value:g}'
        word = str(value).lower() if isinstance(value, bool) else str(value).strip()
        spellings = _SPELLINGS[bool(value)] if value in (0, 1) else ()
        keys = (key for key in (word.lower(), f'{word}.0', *spellings) if key in values)
        return next((values[key] for key in keys), truncated(word))


def _load_translator(rule: TranslatorRule) -> Callable[..., Any]:
    """Import a translator.

    Raises:
        InvalidInputError: It cannot be imported, or cannot be called.
    """
    name = f'translator {rule.module}:{rule.name} for {rule.source}'
    try:
        found: Any = reduce(getattr, rule.name.split('.'), importlib.import_module(rule.module))
    except Exception as error:  # Importing runs the user's code.
        hint = '; is its folder on PYTHONPATH?' if isinstance(error, ModuleNotFoundError) else ''
        cause = f'{type(error).__name__}: {error}{hint}'
        raise InvalidInputError(f'cannot load {name}: {cause}') from None
    if not callable(found):
        raise InvalidInputError(f'{name} is not a function or a class')
    return found  # type: ignore[no-any-return]


class _Translation(Buffered):
    """A translator on one topic: the user's own code, from messages to episodes."""

    def __init__(
        self, context: PerceptionContext, topic: str, name: str, code: Callable[..., Any]
    ) -> None:
        self._context = context
        self._topic = topic
        self._name = name
        self._code = code
        self._translate = None if isinstance(code, type) else code
        self._recorders: dict[tuple[bool, str], ChangeRecorder] = {}
        self._breaks = 0

    def update(self, time: float, message: Any) -> str | None:
        """Store what the translator makes of a message. Return the reason if that is nothing."""
        try:
            if self._translate is None:
                self._translate = self._code()
            result = self._translate(message)
        except Exception as error:  # Whatever the user's code does, the node carries on.
            reason = f'{self._name} raised {type(error).__name__}'
            raise UnusableError(reason, str(error)) from error
        try:
            results = result if isinstance(result, list | tuple) else [result]
            episodes = [_checked(one) for one in results if one is not None]
        except InvalidInputError as error:
            raise UnusableError(f'{self._name} returned a bad episode', str(error)) from None
        if not episodes:
            self._breaks += 1
            return 'nothing to remember'
        new = [self._store(time, fields) for fields in episodes]
        return None if any(new) else 'repeats the last'

    def _parts(self) -> Iterable[Buffered]:
        return self._recorders.values()

    def _store(self, time: float, fields: Fields) -> bool:
        is_state = 'state' in fields
        key = is_state, fields.get('subject', '')
        recorder = self._recorders.pop(key, None) or ChangeRecorder(self._context, self._topic)
        self._recorders[key] = recorder
        if len(self._recorders) > _MAX_RECORDERS:
            self._recorders.pop(next(iter(self._recorders))).flush()
        if 'stamp' in fields:
            self._context.emit(self._topic, fields.pop('stamp'), **fields)
            return True
        if any(name in fields for name in _NEVER_A_REPEAT):
            return recorder.record(time, object(), fields, None)
        if is_state:
            return recorder.record(time, fields['state'], fields, fields.get('valid_for'))
        return recorder.record(time, (self._breaks, repr(fields)), fields, _SAME_EVENT)


def _checked(result: Any) -> Fields:
    """Check an episode now, while its translator can still be named."""
    if not isinstance(result, Mapping):
        raise InvalidInputError(f'it must be a dict, not {validation.shown(result)}')
    fields = {name: value for name, value in result.items() if value is not None}
    if 'image' in fields:
        fields['image'] = images.as_file(fields['image'])[0]
    fields |= draft.of_episode(fields).fields
    if not any(name in fields for name in _IMPLY_A_KIND):
        fields.setdefault('kind', 'event')
    if 'state' in fields and 'subject' in fields:
        fields.setdefault('text', f'{fields["subject"]} is {fields["state"]}')
    return fields


_Handler = _Watch | _StateField | _Translation


class _FieldPath:
    """One plain value in a message, named as `twist.linear.x` or `cell_voltage.0`."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._steps = [int(s) if re.fullmatch(r'-?\d+', s) else s for s in path.split('.')]

    def value(self, message: Any) -> _Value:
        """Return the field's value.

        Raises:
            UnusableError: The message has no such field, or it is not a single value.
        """
        value = message
        for step in self._steps:
            try:
                value = value[step] if isinstance(step, int) else getattr(value, step)
            except (AttributeError, IndexError, TypeError):
                raise UnusableError(f'no field {self._path}', _advice(value, step)) from None
        if isinstance(value, np.generic):
            value = value.item()
        if isinstance(value, bytes) and len(value) == 1:
            return value[0]
        if not isinstance(value, bool | int | float | str):
            raise UnusableError(f'{self._path} is not a single value', _advice(value, None))
        return value

    def number(self, message: Any) -> float:
        """Return the value of a field that must be numeric."""
        value = self.value(message)
        if isinstance(value, str):
            raise UnusableError(f'{self._path} is text, not a number')
        return float(value)


def _advice(parent: Any, step: str | int | None) -> str:
    if names := field_names(parent):
        if step is None:
            return f'add one of its fields: {", ".join(names)}'
        return str(validation.unknown('field', step, names))
    if isinstance(parent, Real | str) or not hasattr(parent, '__len__'):
        return 'the path goes on past a single value'
    return f'there is a list of {len(parent)}; pick an item by its index, from 0'
