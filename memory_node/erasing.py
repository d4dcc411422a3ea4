"""Which episodes an erasure takes."""

from collections.abc import Mapping
from typing import Any

from memory_node import validation
from memory_node.errors import InvalidInputError
from memory_node.query import EVERYTHING, Filters
from memory_node.reader import Rows, Snapshot, resolve

_NOT_FILTERS = ('k', 'yes', 'robots')  # An archive narrows its snapshot to the robots.
_UNSAID = ('', 'a', 'an', 'the')


def filters_of(arguments: Mapping[str, Any]) -> Filters:
    """Check `erase`'s arguments. An empty filter, which a recall ignores, would erase too much."""
    given = {n: v for n, v in arguments.items() if v is not None and n not in _NOT_FILTERS}
    words = validation.text('text', given.pop('text', ''))
    filters = Filters(**{name: value for name, value in given.items() if name != 'state'})
    for name, value in given.items():
        if name in ('kinds', 'labels', 'namespaces', 'not_kinds'):
            value = getattr(filters, name)
        for one in value or ('',) if isinstance(value, tuple) and name != 'near' else (value,):
            if isinstance(one, str) and not one.strip():
                raise InvalidInputError(f'the filter {name} is empty')
    if 'state' in given:
        filters.states = (validation.word('state', given['state']).strip().casefold(),)
    filters.words = words
    if not (filters or words):
        raise InvalidInputError('erase needs a filter, such as a time, a place, a subject or words')
    return filters


def select(snapshot: Snapshot, filters: Filters) -> Rows:
    """Return what passes, newest first. An object or a change must lie wholly within the times."""
    if filters.words:
        _check_words(filters.words)
    filters = resolve(snapshot, filters)
    rows = snapshot.select(filters, 'newest')
    if filters.kinds:
        return rows
    tracked = snapshot.select(filters.where(tracked=True, has=('tracked',)))
    within = [
        row.handle
        for row in tracked
        if (filters.since is None or row.stamp >= filters.since)
        and (filters.until is None or row.last_seen <= filters.until)
    ]
    both = EVERYTHING.where(handles=[*rows.field('handle'), *within])
    return snapshot.select(both, 'newest') if within else rows


def _check_words(text: str) -> None:
    """Refuse a text that a search would take to mean more than it says."""
    # A planner's client imports this module with only NumPy installed.
    from memory_node.prepared_query import needed_words
    from memory_node.text import terms

    needed = {word.token.term for word in needed_words(text)}
    said = {token.term for token in terms.tokens(text) if token.word not in _UNSAID}
    if not said or not needed >= said:
        raise InvalidInputError(
            f'{validation.shown(text)} has words that a search ignores; give only those that '
            'every episode to erase has'
        )
