"""The value of a state that a question asks about, in whatever words."""

import re
from collections.abc import Iterable
from functools import lru_cache

from memory_node.text import terms
from memory_node.text.lexicon import Class
from memory_node.text.terms import Token

# Each line has ways to say one thing, and then ways to say its opposite.
_OF_A_ROBOT = """
    armed / disarmed; airborne, flying, in the air, in flight / landed, on the ground, grounded
"""
_OPPOSITES = """
    clear, open, reopened, passable, free, unblocked, unobstructed, accessible, traversable,
    drivable, usable, ok, okay, fine, get through, go through, drive through, pass through
    / blocked, obstructed, impassable, inaccessible, closed, shut, barred,
    out of action, out of use,
    unusable;
    unlocked / locked;
    on, running, active, moving, operating, working / off, stopped, idle, halted, inactive;
    working, ok, okay, fine, normal, nominal, healthy, operational, functional, functioning, online,
    up, running, usable, available, in service
    / broken, faulty, fault, failed, error, defective, offline, down, unavailable, out of order,
    out of service, out of action;
    free, vacant, available, unoccupied, idle, empty / occupied, busy, taken, in use, unavailable;
    connected, online / disconnected, offline;
    full / empty; dry / wet; clean / dirty; safe / unsafe, dangerous
"""
_SCALES = [
    {
        ' '.join(value.split()): side
        for side, some in enumerate(line.split('/'))
        for value in some.split(',')
    }
    for line in f'{_OPPOSITES};{_OF_A_ROBOT}'.split(';')
]


def agree(asked: str, value: str) -> bool | None:
    """Tell whether two values say the same or the opposite; None if they do neither."""
    asked, value = _plain(asked), _plain(value)
    if asked == value:
        return True
    return next((s[asked] == s[value] for s in _SCALES if asked in s and value in s), None)


def is_of_a_robot(own: Iterable[str]) -> bool:
    """Tell whether a subject's values are ones that people say of the robot as a whole."""
    scales = _SCALES[-1 - _OF_A_ROBOT.count(';') :]
    return any(_plain(value) in scale for value in own for scale in scales)


def value_asked(tokens: list[Token], own: list[str]) -> tuple[str, set[int]]:
    """Return the one value that is asked about, or '', and where any are named.

    `own` are the values that the subject has had. One of those is returned if it means the same.
    """
    related = {word for scale in _SCALES if any(_plain(v) in scale for v in own) for word in scale}
    named = _named(tokens, own) or _named(tokens, sorted(related)) or _named_in_part(tokens, own)
    positions = {at for some in named.values() for at in some}
    value = next(iter(named), '')
    if not value or not all(agree(value, other) for other in named):
        return '', positions
    same = [one for one in own if agree(value, one)]
    return (same[0] if value not in own and len(same) == 1 else value), positions


def _named(tokens: list[Token], values: Iterable[str]) -> dict[str, set[int]]:
    said = tuple(terms.token(token.word).term if token.word else '' for token in tokens)
    found: dict[str, set[int]] = {}
    for value in values:
        wanted = _terms(value)
        for start in range(len(said) if wanted and wanted[0] in said else 0):
            end = start + len(wanted)
            if said[start:end] == wanted and not _is_preposition(tokens, start, end):
                found[value] = set(range(start, end))
    return {v: at for v, at in found.items() if not any(at < other for other in found.values())}


def _named_in_part(tokens: list[Token], own: list[str]) -> dict[str, set[int]]:
    telling = [(at, t.term) for at, t in enumerate(tokens) if t.kind is not Class.FUNCTION]
    found = {value: {at for at, term in telling if term in _terms(value)} for value in own}
    return {value: positions for value, positions in found.items() if positions}


def _is_preposition(tokens: list[Token], start: int, end: int) -> bool:
    """Tell 'the news on the fan' and 'what is up with it' from 'is the fan on'."""
    if end - start > 1 or terms.token(tokens[start].word).kind is not Class.FUNCTION:
        return False
    after = tokens[end] if end < len(tokens) else terms.PAUSE
    return after.kind is not Class.FUNCTION or after.word in ('the', 'a', 'an', 'with', 'to')


@lru_cache(maxsize=512)
def _terms(value: str) -> tuple[str, ...]:
    return tuple(token.term for token in terms.tokens(value, query=True) if token.term)


def _plain(value: str) -> str:
    """Return a value in lower case and without its reason: 'closed' for 'Closed for repairs'."""
    spaced = ' '.join(value.casefold().replace('_', ' ').replace('-', ' ').split())
    return re.split(' (?:for|by|due|until|with|since) |[:,]| [(]', spaced)[0]
