"""The slots that pass some filters, and their order in time. Filters come before any ranking."""

import math
from collections.abc import Collection, Iterator
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from memory_node import kernels
from memory_node.arrays import Mask, Slots, best
from memory_node.geometry import Geo, frame_key, over_ground
from memory_node.index.columns import TRAIT_COLUMNS, Columns, ColumnSubset
from memory_node.index.index import Index
from memory_node.index.postings import holding
from memory_node.polygon import Anchor, Polygon
from memory_node.prepared_query import needed_words
from memory_node.query import EVERYTHING, Filters, Trait
from memory_node.text.terms import name_key

_TIES = ('number', 'seq', 'stamp')  # With the number, every robot has the same order.
_UNFILTERED = (Filters(namespaces=()), EVERYTHING)
_SORTED_WHOLE = 64  # Up to so many, sorting all is quicker than picking the first few.
# A test is one of these, a column, and what that is compared with: a float64, or a list of codes.
_IS_TRUE, _IS_FALSE, _AT_LEAST, _AT_MOST, _AMONG, _NOT_AMONG = range(6)
_Test = tuple[int, NDArray[Any], Any]


def select(index: Index, filters: Filters) -> Slots:
    """Return the slots that pass, ascending or in the order of `handles`."""
    columns = index.columns
    if filters is EVERYTHING:
        return columns.untracked()
    if filters.robots is not None and '' not in filters.robots:
        return np.zeros(0, np.intp)
    among = None if filters.handles is None else np.array(filters.handles, np.intp)
    if filters.links_to:
        linking = np.sort(index.links.find(filters.links_to).slots)
        among = linking if among is None else among[np.isin(among, linking)]
    if among is not None and not len(among):
        return among
    tested = columns if among is None else ColumnSubset(columns, among)
    tests = _by_columns(tested, filters, merged=bool(index.summaries))
    if filters.has or filters.lacks or filters.labels or filters.words:
        masks = (mask if among is None else mask.take(among) for mask in _by_index(index, filters))
        tests += ((_IS_TRUE, mask, None) for mask in masks)
    if not tests and among is None and filters.near is None:
        return columns.in_use() if filters.tracked else columns.untracked()
    if columns.tracked and not (filters.tracked or filters.kinds or filters.handles):
        tests.append((_IS_FALSE, tested['tracked'], None))
    tests.append((_IS_TRUE, tested['alive'], None))
    slots = _passing_all(tests, tested.slots)
    slots = slots if among is None else among.take(slots)
    if index.summaries and (filters.since is not None or filters.until is not None):
        slots = slots[counts(index, slots, filters) != 0]
    if filters.near is None:
        return slots
    radius = math.inf if filters.radius is None else filters.radius
    return slots[distances(columns, slots, filters.near, radius) <= radius]


def passing(index: Index, filters: Filters) -> Mask:
    """Tell by slot who passes. The mask may be a column itself, and must not be changed."""
    columns = index.columns
    if filters in _UNFILTERED:
        return columns['alive'] & ~columns['tracked'] if columns.tracked else columns['alive']
    return columns.marked(select(index, filters))


def _by_columns(columns: Columns, filters: Filters, *, merged: bool) -> list[_Test]:
    """Return a test for each filter on a column. With `merged`, there may be summaries."""
    tests: list[_Test] = []

    def among(column: str, names: Collection[str], test: int = _AMONG) -> None:
        tests.append((test, columns[column], columns.codes(names)))

    if filters.since is not None:
        tests.append((_AT_LEAST, columns['last_seen'], filters.since))
    if filters.until is not None:
        tests.append((_AT_MOST, columns['stamp'], filters.until))
    if filters.kinds and merged:
        of_kind = columns.any_of('kind', filters.kinds)
        tests.append((_IS_TRUE, of_kind | columns.any_of('merged_kind', filters.kinds), None))
    elif filters.kinds:
        among('kind', filters.kinds)
    if filters.not_kinds:
        among('kind', filters.not_kinds, _NOT_AMONG)
    if filters.namespaces:
        among('ns', filters.namespaces)
    if filters.subject:
        among('subject', (name_key(filters.subject),))
    if filters.subjects is not None:
        among('subject', filters.subjects)
    if filters.outcome:
        among('outcome', (filters.outcome,))
    if filters.outcomes is not None:
        among('outcome', filters.outcomes)
    if filters.states is not None:
        among('state', filters.states)
    if filters.frames is not None:
        among('frame', filters.frames)
    if filters.min_importance:
        tests.append((_IS_TRUE, columns['importance'] >= np.float32(filters.min_importance), None))
    return tests


def _passing_all(tests: list[_Test], rows: int) -> Slots:
    if kernels.enabled:
        out = np.empty(rows, np.intp)
        out.resize(kernels.compiled.passing(tests, out), refcheck=False)
        return out
    passes = np.ones(rows, np.bool_)
    for test, column, value in tests:
        if test >= _AMONG:
            found = reduce(np.logical_or, (column == code for code in value), np.False_)
            passes &= found if test == _AMONG else ~found
        elif test >= _AT_LEAST:
            passes &= column >= value if test == _AT_LEAST else column <= value
        else:
            passes &= column if test == _IS_TRUE else ~column
    return passes.nonzero()[0]


def _by_index(index: Index, filters: Filters) -> Iterator[Mask]:
    columns = index.columns
    for label in filters.labels:
        yield columns.marked(index.labels.find(name_key(label)).slots)
    if filters.words:
        yield with_words(index, filters.words)
    for trait in filters.has:
        yield having(index, trait)
    for trait in filters.lacks:
        yield ~having(index, trait)


def having(index: Index, trait: Trait) -> Mask:
    """Tell by slot who has a trait."""
    columns = index.columns
    if column := TRAIT_COLUMNS.get(trait):
        return columns[column].astype(np.bool_, copy=False)
    if trait == 'action':
        return columns['outcome'].astype(np.bool_) | columns.any_of('kind', ('action',))
    if trait == 'helped':
        return np.asarray(index.uses.helped[: columns.slots] > 0)
    if trait in ('labels', 'links'):
        postings = index.labels if trait == 'labels' else index.links
        return postings.holds_any(np.arange(columns.slots))
    if trait == 'other_vector':
        found = np.zeros(columns.slots, np.bool_)
        for vectors in index.vectors.values():
            if vectors.made_of != 'text':
                found |= vectors.holds(np.arange(columns.slots))
        return found
    current = columns.marked(CurrentReports(index).slots)
    if trait == 'current':
        return current
    places = columns.marked([place.handle for place in index.places.everywhere()])
    return np.asarray(current | places | columns['pinned'])


def with_words(index: Index, text: str) -> Mask:
    """Tell by slot who has all the words of a text, or has it as a label."""
    words = needed_words(text)
    holders = {word.token.term: index.words.find(word.token.term) for word in words}
    found = holding(words, holders, index.columns.slots)[1]
    found[index.labels.find(name_key(text)).slots] = True
    return found


def counts(index: Index, slots: Slots, filters: Filters) -> NDArray[np.float64]:
    """Return how many episodes each slot stands for within the filters' span of time.

    It is NaN for a summary that did not keep its times, and may or may not have one in the span.
    """
    columns = index.columns
    found = columns['stands_for'].take(slots).astype(np.float64)
    since = -math.inf if filters.since is None else filters.since
    until = math.inf if filters.until is None else filters.until
    cut = (columns['stamp'].take(slots) < since) | (columns['last_seen'].take(slots) > until)
    for at in np.flatnonzero(cut & (found > 1)).tolist():
        starts, ends = index.spans(slots.item(at)).T
        inside = ((ends >= since) & (starts <= until)).sum()
        found[at] = inside if inside or len(starts) == found[at] else math.nan
    return found


def distances(
    columns: Columns, slots: Slots, near: Anchor, limit: float = math.inf
) -> NDArray[Any]:
    """Return each slot's metres from `near`; NaN where the two cannot be compared.

    Those beyond `limit` may be given as infinity.
    """
    if isinstance(near, Polygon):
        if isinstance(near.centre, Geo):
            return near.distances(columns['latitude'][slots], columns['longitude'][slots], limit)
        in_frame = columns['frame'].take(slots) == columns.code(frame_key(near.centre))
        x = np.where(in_frame, columns['x'].take(slots), np.nan)
        return near.distances(x, columns['y'].take(slots), limit)
    if isinstance(near, Geo):
        return np.asarray(
            over_ground(columns['latitude'][slots], columns['longitude'][slots], near)
        )
    squared = (columns['x'].take(slots) - near.x) ** 2
    squared += (columns['y'].take(slots) - near.y) ** 2
    squared += (columns['z'].take(slots) - np.float32(near.z)) ** 2
    squared[columns['frame'].take(slots) != columns.code(frame_key(near))] = np.nan
    metres: NDArray[Any] = np.sqrt(squared)
    return metres


def in_order(
    columns: Columns,
    slots: Slots,
    until: float | None = None,
    *,
    newest: bool = False,
    limit: int | None = None,
) -> Slots:
    """Sort slots by when they were last seen, as of `until`; then by start, then as written."""
    if len(slots) < 2:
        return slots[:limit]
    seen = columns['last_seen'].take(slots)
    seen = seen if until is None else np.minimum(seen, until)
    if limit and len(slots) > max(limit, _SORTED_WHOLE):
        merit = seen if newest else -seen
        contends = merit >= np.partition(merit, -limit)[-limit]
        slots, seen = slots[contends], seen[contends]
    order = seen.argsort(kind='stable')
    ascending = seen.take(order)
    if (ascending[1:] == ascending[:-1]).any():
        order = np.lexsort((*(columns[name].take(slots) for name in _TIES), seen))
    return slots.take(order[::-1][:limit] if newest else order[:limit])


class CurrentReports:
    """The newest report on each subject's state in each namespace, now or as of `until`."""

    def __init__(self, index: Index, until: float | None = None) -> None:
        self._index, self._until = index, until
        self._slots = index.current if until is None else None

    @property
    def slots(self) -> Slots:
        """Theirs, in the order of their keys."""
        if self._slots is None:
            columns, until = self._index.columns, self._until
            slots = columns['state'].nonzero()[0]
            slots = slots[columns['alive'].take(slots) & self._are_reports(slots)]
            slots = slots if until is None else slots[columns['stamp'].take(slots) <= until]
            slots = in_order(columns, slots, until, newest=True)
            self._slots = slots[np.unique(self._keys(slots), return_index=True)[1]]
            if until is None:
                self._index.current = self._slots
        return self._slots

    def of(self, slots: Slots) -> Slots:
        """Return for each of some slots that of the current report; -1 if it is no report."""
        found = np.full(len(slots), -1, np.intp)
        at = self._index.columns['state'].take(slots).nonzero()[0]
        if len(at) and len(at := at[self._are_reports(slots.take(at))]) and len(self.slots):
            keys, wanted = self._keys(self.slots), self._keys(slots.take(at))
            places = keys.searchsorted(wanted)
            known = keys.take(places, mode='clip') == wanted
            found[at[known]] = self.slots.take(places[known])
        return found

    def _are_reports(self, with_state: Slots) -> Mask:
        columns = self._index.columns
        named: Mask = columns['subject'].take(with_state) != 0
        named &= ~columns['tracked'].take(with_state)
        return named

    def _keys(self, slots: Slots) -> NDArray[np.int64]:
        columns = self._index.columns
        keys: NDArray[np.int64] = columns['subject'].take(slots).astype(np.int64) << 32
        keys |= columns['ns'].take(slots)
        return keys


def neighbours(columns: Columns, slot: int, slots: Slots, k: int) -> tuple[Slots, Slots]:
    """Return the `k` of some slots just before one, and the `k` just after; the closest first."""
    slots = slots[slots != slot]
    moments = np.where(columns['outcome'] != 0, columns['last_seen'], columns['stamp'])
    gaps = moments.take(slots) - moments[slot]
    order = columns['seq'].take(slots) - columns['seq'][slot]
    earlier = (gaps < 0) | ((gaps == 0) & (order < 0))
    before, after = (
        _closest(slots[side], np.abs(gaps[side]), np.abs(order[side]), k)
        for side in (earlier, ~earlier)
    )
    return before, after


def _closest(slots: Slots, gaps: np.ndarray, ties: np.ndarray, k: int) -> Slots:
    if len(slots) > k:
        near = gaps <= gaps[best(-gaps, k)[-1]]
        slots, gaps, ties = slots[near], gaps[near], ties[near]
    closest: Slots = slots[np.lexsort((ties, gaps))[:k]]
    return closest
