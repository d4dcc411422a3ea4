"""Which attempts of one subject were at the same goal. Only such a success is a failure's fix."""

import numpy as np
from numpy.typing import NDArray

from memory_node.arrays import Mask
from memory_node.episode import NAVIGATION
from memory_node.query import Filters
from memory_node.reader import Rows, Snapshot
from memory_node.text.terms import name_key

_SAME_SPOT = 1.0
_DOCKING = 'dock_robot'
NAVIGATION_LABELS = (NAVIGATION, 'navigate_to_pose')  # Older stores have only the second.


class Destinations:
    """Where some actions were aimed. It is copied out of a snapshot, and then needs none.

    Attributes:
        travels: By row, whether the action was a journey to somewhere.
    """

    def __init__(self, snapshot: Snapshot, rows: Rows, filters: Filters) -> None:
        """`rows` are those that pass `filters`, in any order."""
        handles = np.array(rows.field('handle'), np.intp)

        def marked(narrower: Filters) -> Mask:
            return np.isin(handles, snapshot.select(narrower).field('handle'))

        named = {name_key(place.name) for place in snapshot.places.everywhere()}
        is_named = np.fromiter(map(named.__contains__, rows.field('subject')), np.bool_)
        labelled = [filters.where(labels=(label,)) for label in NAVIGATION_LABELS]
        navigates = marked(labelled[0]) | marked(labelled[1])
        self.travels: Mask = navigates | is_named
        # A subject that is a place says where. A navigation that succeeded ended there, as did
        # any attempt to dock.
        is_aimed = marked(filters.where(has=(*filters.has, 'target')))
        is_aimed |= navigates & (np.array(rows.field('outcome'), object) == 'succeeded')
        is_aimed |= marked(filters.where(labels=(_DOCKING,), has=(*filters.has, 'position')))
        self._is_aimed = is_aimed & ~is_named
        self._is_unknown = navigates & ~is_aimed & ~is_named
        if self._is_aimed.any():
            codes = {'': 0}
            self._frames = np.array([codes.setdefault(f, len(codes)) for f in rows.field('frame')])
            self._points = np.array([rows.field(axis) for axis in 'xyz']).T

    def matters(self) -> Mask:
        """Tell by row where the subject alone does not say which goal it was."""
        return self._is_aimed | self._is_unknown

    def same_as(self, one: int, others: NDArray[np.intp]) -> Mask:
        """Tell which rows of a subject had the goal of one. A planner need not say where it is."""
        same = ~self._is_unknown[others] & ~self._is_unknown[one]
        if self._is_aimed[one]:
            gaps = np.linalg.norm(self._points[others] - self._points[one], axis=1)
            is_there = (self._frames[others] == self._frames[one]) & (gaps <= _SAME_SPOT)
            same &= ~self._is_aimed[others] | (is_there & bool(self._frames[one]))
        return np.asarray(same | (others == one))
