"""The episodes that a query's filters let through. Filters come before any ranking."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from memory_node import places
from memory_node.geometry import Geo, Pose, over_ground
from memory_node.index.arrays import Mask, Slots
from memory_node.index.columns import Columns, frame_key
from memory_node.index.views import Views
from memory_node.query import Filters
from memory_node.text.terms import name_key


def select(views: Views, filters: Filters) -> Slots:
    """Return the slots that pass, ascending. An episode lasts from `stamp` to `last_seen`."""
    columns = views.columns
    if not (filters or filters.state):
        return columns.in_use()
    passes = columns['alive'].copy()
    if filters.since is not None:
        passes &= columns['last_seen'] >= filters.since
    if filters.until is not None:
        passes &= columns['stamp'] <= filters.until
    if filters.kinds:
        of_kind = _any_of(columns, 'kind', filters.kinds)
        if views.spans:
            of_kind |= _any_of(columns, 'merged_kind', filters.kinds)
        passes &= of_kind
    if filters.state:
        passes &= _any_of(columns, 'state', (filters.state,))
    if filters.happenings:
        passes &= ~_any_of(columns, 'kind', (places.KIND,))
    if filters.namespaces:
        passes &= _any_of(columns, 'ns', filters.namespaces)
    if filters.subject:
        passes &= _any_of(columns, 'subject', (name_key(filters.subject),))
    if filters.outcome:
        passes &= _any_of(columns, 'outcome', (filters.outcome,))
    for label in filters.labels:
        labelled = np.zeros(columns.slots, np.bool_)
        labelled[views.labels.find(name_key(label)).slots] = True
        passes &= labelled
    slots = passes.nonzero()[0]
    if views.spans and (filters.since is not None or filters.until is not None):
        slots = slots[counts(views, slots, filters) != 0]
    if filters.near is None:
        return slots
    radius = math.inf if filters.radius is None else filters.radius
    return slots[distances(columns, slots, filters.near) <= radius]


def counts(views: Views, slots: Slots, filters: Filters) -> NDArray[np.float64]:
    """Return how many episodes each slot stands for within the filters' span of time.

    It is NaN for a summary that did not keep its times, and may or may not have one in the span.
    """
    columns = views.columns
    found = columns['stands_for'].take(slots).astype(np.float64)
    if not views.spans:
        return found
    since = -math.inf if filters.since is None else filters.since
    until = math.inf if filters.until is None else filters.until
    cut = (columns['stamp'].take(slots) < since) | (columns['last_seen'].take(slots) > until)
    for at in np.flatnonzero(cut & (found > 1)).tolist():
        starts, ends = views.spans[slots[at]].T
        inside = ((ends >= since) & (starts <= until)).sum()
        found[at] = inside if inside or len(starts) == found[at] else math.nan
    return found


def distances(columns: Columns, slots: Slots, near: Pose | Geo) -> NDArray[Any]:
    """Return each slot's metres from `near`; NaN where the two cannot be compared."""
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


def _any_of(columns: Columns, column: str, names: tuple[str, ...]) -> Mask:
    found: Mask = columns[column] == columns.code(names[0])
    for name in names[1:]:
        found |= columns[column] == columns.code(name)
    return found
