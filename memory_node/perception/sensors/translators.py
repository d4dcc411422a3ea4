"""The user's own code, from messages to episodes."""

import importlib
from collections.abc import Callable, Mapping
from functools import reduce
from typing import Any

from memory_node import draft, images, validation
from memory_node.config.rules import TranslatorRule
from memory_node.errors import InvalidInputError
from memory_node.perception.counts import UnusableError
from memory_node.perception.scene import Scene
from memory_node.perception.sensors.events import Fields
from memory_node.perception.sensors.series import Series

_SAME_EVENT = 2.5
_MOST_SERIES = 1000
_IMPLY_A_KIND = ('state', 'outcome', 'image', 'goal_id')
_NEVER_A_REPEAT = ('image', 'attachments', 'embedding', 'key', 'goal_id')


def load(rule: TranslatorRule) -> Callable[..., Any]:
    """Import a translator.

    Raises:
        InvalidInputError: It cannot be imported, or cannot be called.
    """
    name = f'translator {rule.module}:{rule.name} for {rule.source}'
    try:
        found: Any = reduce(getattr, rule.name.split('.'), importlib.import_module(rule.module))
    except Exception as error:  # Importing runs the user's code.
        hint = '; is its folder on PYTHONPATH?' if isinstance(error, ModuleNotFoundError) else ''
        raise InvalidInputError(f'cannot load {name}: {_told(error)}{hint}') from None
    if not callable(found):
        raise InvalidInputError(f'{name} is not a function or a class')
    return found  # type: ignore[no-any-return]


class Translation:
    """One translator on one topic."""

    def __init__(self, scene: Scene, topic: str, name: str, code: Callable[..., Any]) -> None:
        self._scene = scene
        self._topic = topic
        self._name = name
        self._code = code
        self._translate = None if isinstance(code, type) else code
        self._series: dict[tuple[bool, str], Series] = {}
        self._breaks = 0

    def take(self, time: float, message: Any) -> str | None:
        """Store what the translator makes of a message. Returns the reason if that is nothing."""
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

    def tick(self) -> None:
        """Save the repeats that are due."""
        for series in self._series.values():
            series.tick()

    def settle(self) -> None:
        """Save all repeats."""
        for series in self._series.values():
            series.settle()

    def _store(self, time: float, fields: Fields) -> bool:
        is_state = 'state' in fields
        key = is_state, fields.get('subject', '')
        series = self._series.pop(key, None) or Series(self._scene, self._topic)
        self._series[key] = series
        if len(self._series) > _MOST_SERIES:
            self._series.pop(next(iter(self._series))).settle()
        if 'stamp' in fields:
            self._scene.emit(self._topic, fields.pop('stamp'), **fields)
            return True
        if any(name in fields for name in _NEVER_A_REPEAT):
            return series.tell(time, object(), fields, None)
        if is_state:
            return series.tell(time, fields['state'], fields, fields.get('valid_for'))
        return series.tell(time, (self._breaks, repr(fields)), fields, _SAME_EVENT)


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


def _told(error: Exception) -> str:
    return f'{type(error).__name__}: {error}'
