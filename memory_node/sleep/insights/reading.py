"""Copying out of the memory, a little at a time, what patterns are sought in."""

from collections.abc import Generator
from typing import NamedTuple

import numpy as np

from memory_node.episode import Episode
from memory_node.geometry import Geo, Pose
from memory_node.index.arrays import Slots
from memory_node.knowledge.tallies import Tally
from memory_node.places import Place
from memory_node.sleep.sleeper import Sleeper
from memory_node.validation import Vector

_AT_ONCE = 32
_COPIED = ('number', 'seq', 'kind', 'subject', 'outcome', 'ns', 'last_seen', 'foreign')


class Read(NamedTuple):
    """An episode, the named place that it is in, and the vector of its text if it has one."""

    episode: Episode
    place: str
    vector: Vector | None


class Snapshot:
    """The columns, tallies and places at one moment, and the way to the episodes.

    Attributes:
        horizon: Counts of episodes are unbiased only after this time.
    """

    def __init__(self, sleeper: Sleeper) -> None:
        self._sleeper = sleeper
        with sleeper.ground() as ground:
            columns = ground.views.columns
            self.alive = columns['alive'].copy()
            self.column = {name: columns[name].copy() for name in _COPIED}
            self.code, self.name = columns.code, columns.name  # Codes are never given anew.
            self.tallies: dict[Tally, int] = dict(ground.figures.tallies.counts)
            self.places: list[Place] = list(ground.views.places.current().values())
            self.horizon = -np.inf if ground.evicted_until is None else ground.evicted_until

    def newest(self, slots: Slots, most: int) -> tuple[Slots, float]:
        """Return the latest of some slots in order, and the time up to which some are missing."""
        seen = self.column['last_seen']
        slots = slots[np.lexsort((self.column['seq'][slots], seen[slots]))]
        left_out = seen[slots[-most - 1]] if len(slots) > most else -np.inf
        return slots[-most:], max(self.horizon, float(left_out))

    def read(self, slots: Slots, *, vectors: bool = False) -> Generator[None, None, list[Read]]:
        """Read the slots that still hold the same episode."""
        model = self._sleeper.core.encoders.text if vectors else None
        found = []
        for at in range(0, len(slots), _AT_ONCE):
            yield
            with self._sleeper.ground() as ground:
                views, some = ground.views, slots[at : at + _AT_ONCE]
                space = views.vectors.get(model.space) if model else None
                for slot in some[views.columns['number'][some] == self.column['number'][some]]:
                    if episode := ground.read(int(slot)):
                        around = map(views.places.at, (episode.pose, episode.geo, episode.target))
                        place = next((one.name for one in around if one), '')
                        vector = space.vector(slot) if space and slot in space else None
                        found.append(Read(episode, place, vector))
        return found


def position(episode: Episode) -> Pose | Geo | None:
    """Return where the robot was. A goal's target is where it failed to get to."""
    return episode.pose or episode.target or episode.geo
