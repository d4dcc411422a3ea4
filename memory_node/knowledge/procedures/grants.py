"""An operator's grant, kept in attributes that only `approve` may write."""

import json
from collections.abc import Mapping
from typing import Any

from memory_node import validation
from memory_node.episode import Episode, check_fields
from memory_node.errors import InvalidInputError
from memory_node.knowledge.procedures.ledger import Ledger
from memory_node.results import LEVELS

_SUGGESTED = LEVELS.index('suggested')


def granting(ledger: Ledger, level: str, bounds: Mapping[str, str], now: float) -> dict[str, Any]:
    """Return the amendment that records a grant. It replaces any earlier one."""
    validation.choice('level', level, LEVELS)
    if not isinstance(bounds, Mapping):
        raise InvalidInputError(
            f'bounds must map strings to strings, not {validation.shown(bounds)}'
        )
    stated = check_fields({'attributes': bounds})['attributes']
    if not all(name.strip() and value.strip() for name, value in stated.items()):
        raise InvalidInputError('each bound needs a name and a value')
    if level == 'automatic' and not stated:
        raise InvalidInputError("'automatic' needs bounds, such as {'max_speed': '0.2 m/s'}")
    attributes = {
        'approval': level,
        'approval_bounds': json.dumps(stated, ensure_ascii=False),
        'approval_failures': str(ledger.failures),
        'approval_time': f'{now:.3f}',
    }
    return {'attributes': attributes}


def standing(episode: Episode, ledger: Ledger) -> tuple[str, dict[str, str]]:
    """Return the level and the bounds. Each failure since the grant takes one level off it."""
    try:
        granted = LEVELS.index(episode.attributes['approval'])
        failures = ledger.failures - int(episode.attributes['approval_failures'])
        bounds = dict(json.loads(episode.attributes['approval_bounds']))
    except (KeyError, TypeError, ValueError):
        return ledger.earned, {}
    left = granted - max(0, failures)
    if left > _SUGGESTED:
        return LEVELS[left], bounds
    if granted < _SUGGESTED:
        return LEVELS[granted], {}
    return LEVELS[left] if left == _SUGGESTED else ledger.earned, {}
