"""The figures that are stored in their own right, and so outlive eviction."""

import hashlib

from memory_node.knowledge import coverage, tallies, track, trends
from memory_node.knowledge.shelf import Shelf
from memory_node.storage import values
from memory_node.storage.layout import Table
from memory_node.storage.store import Store

_UNDONE = 'undone'


class Figures:
    """The tallies, the track and the coverage grid of one store."""

    def __init__(self, store: Store, origin: int) -> None:
        self._shelves = {track.NAME: Shelf(store), coverage.NAME: Shelf(store)}
        self.tallies = tallies.Tallies()
        self.trends = trends.Trends()
        self.track = track.Track(self._shelves[track.NAME], origin)
        self.coverage = coverage.Coverage(self._shelves[coverage.NAME])
        self._undone: set[str] = set()
        for packed_key, packed in store.scan(Table.FIGURES):
            if packed is None:
                continue
            key = tuple(values.unpack(packed_key))
            if key[0] == tallies.NAME:
                self.tallies.counts[tallies.Tally(*key[1:])] = values.unpack(packed)
            elif key[0] == trends.NAME:
                self.trends.runs[key[1], key[2], key[3]] = values.unpack(packed)
            elif key[0] == _UNDONE:
                self._undone.add(key[1])
            elif key[0] in self._shelves:
                self._shelves[key[0]].note(key, packed)

    def undo(self, key: str) -> tuple[Table, bytes, bytes]:
        """Note that a conclusion must not be drawn again. Returns what to write."""
        self._undone.add(_digest(key))
        return Table.FIGURES, values.pack([_UNDONE, _digest(key)]), values.pack(True)

    def is_undone(self, key: str) -> bool:
        """Tell whether `undo` was given a key."""
        return _digest(key) in self._undone

    def save(self) -> None:
        """Queue what has changed in the track and the grid."""
        for shelf in self._shelves.values():
            shelf.save()


def _digest(key: str) -> str:
    return hashlib.blake2b(key.encode(), digest_size=16).hexdigest()
