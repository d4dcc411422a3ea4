"""Settings of what is kept, what fades and what is learnt."""

from dataclasses import dataclass
from functools import partial
from typing import Any

from memory_node import checks
from memory_node.errors import InvalidInputError
from memory_node.settings.setting import lines, not_negative, setting, share

EVICTIONS = ('weakest', 'oldest', 'none')
_DEFAULT_DRIVE = 0.5


def drive(entry: str) -> tuple[str, float]:
    """Read 'leaks=0.9' as its words and its weight."""
    words, equals, weight = entry.rpartition('=')
    if not equals:
        return entry, _DEFAULT_DRIVE
    try:
        if words.strip():
            return words.strip(), share(f'the weight of the drive {entry!r}', float(weight))
    except ValueError as error:
        if isinstance(error, InvalidInputError):
            raise
    raise InvalidInputError(f"a drive is 'words' or 'words=weight', not {entry!r}")


def _drives(name: str, value: Any) -> tuple[str, ...]:
    entries = lines(name, value)
    for entry in entries:
        drive(entry)
    return entries


@dataclass(frozen=True, init=False)
class LearningSettings:
    """A part of `Config`."""

    eviction: str = setting(
        'weakest',
        partial(checks.choice, choices=EVICTIONS),
        'What goes when the budget is full: the weakest, the oldest, or none. With none, a full '
        'store refuses more, and sleep neither merges nor sheds.',
    )
    stability_days: float = setting(
        7.0,
        partial(checks.number, low=0.001, high=1e6),
        'The days in which an ordinary note fades to 37%. Other kinds are in proportion.',
    )
    association_weight: float = setting(
        0.5,
        share,
        'How far an episode is drawn up towards the score of a hit that it belongs with.',
    )
    context_weight: float = setting(
        0.12, not_negative, 'The most that belonging with what was just recalled adds to a score.'
    )
    drives: tuple[str, ...] = setting(
        (),
        _drives,
        "Mission priorities, such as 'leaks=0.9'. Each raises the importance of the text and the "
        'pictures that match it, by that share of the way to 1.',
    )
    sleep_after: float = setting(
        300.0,
        not_negative,
        'The node consolidates once the robot has been idle this many seconds, or is charging; '
        '0 turns that off.',
    )
    allow_approvals: bool = setting(
        False, checks.flag, "Whether the node's ~/approve service may raise a procedure's level."
    )
