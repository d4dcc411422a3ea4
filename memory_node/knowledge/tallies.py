"""How actions ended, counted apart from their episodes so that eviction cannot bias a rate."""

import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

from memory_node.episode import Episode
from memory_node.places import Places
from memory_node.results import Outcomes
from memory_node.storage import values
from memory_node.storage.layout import Table
from memory_node.text.terms import name_key

NAME = 'tally'
_LONGEST_KEY = 480  # LMDB's limit, less a chunk's index


class Tally(NamedTuple):
    """What an action is counted under. `hour` is the local hour of the day."""

    ns: str
    subject: str
    place: str
    hour: int
    outcome: str

    @classmethod
    def of(cls, episode: Episode, places: Places) -> 'Tally | None':
        """Return what an episode counts as; None if it has no outcome."""
        if not episode.outcome:
            return None
        where = (places.at(position) for position in (episode.pose, episode.geo, episode.target))
        place = next((found.name for found in where if found), '')
        hour = time.localtime(max(episode.last_seen, 0)).tm_hour
        return cls(_cut(episode.ns), _cut(episode.subject), _cut(place), hour, episode.outcome)


class Tallies:
    """The counts. Each change returns what to write along with the episode that caused it."""

    def __init__(self) -> None:
        self.counts: Counter[Tally] = Counter()

    def change(
        self, old: Sequence[Any] | None, new: Sequence[Any] | None
    ) -> list[tuple[Table, bytes, bytes]]:
        """Move one action from a tally to another. Either may be None."""
        puts = []
        for tally, step in ((old, -1), (new, 1)) if old != new else ():
            if tally:
                key = Tally(*tally)
                self.counts[key] = max(0, self.counts[key] + step)
                puts.append(
                    (Table.FIGURES, values.pack([NAME, *key]), values.pack(self.counts[key]))
                )
        return puts

    def outcomes(
        self, subjects: set[str] | None, place: str, namespaces: Sequence[str]
    ) -> Outcomes:
        """Add up the tallies of some subjects, given by `name_key`, at a place, in namespaces."""
        total: Counter[str] = Counter()
        groups: dict[str, dict[str, Counter[str]]] = {
            field: defaultdict(Counter) for field in ('subject', 'place')
        }
        spelt: dict[str, str] = {}
        wanted_place = place and name_key(place)
        for tally, count in self.counts.items():
            if not count or (namespaces and tally.ns not in namespaces):
                continue
            if subjects is not None and name_key(tally.subject) not in subjects:
                continue
            if wanted_place and name_key(tally.place) != wanted_place:
                continue
            total[tally.outcome] += count
            for field, name in (('subject', tally.subject), ('place', tally.place)):
                if name:
                    groups[field][spelt.setdefault(name_key(name), name)][tally.outcome] += count
        by = {f'by_{f}': {n: _outcomes(c) for n, c in group.items()} for f, group in groups.items()}
        return _outcomes(total, **by)


def _outcomes(counts: Counter[str], **by: Any) -> Outcomes:
    return Outcomes(counts['succeeded'], counts['failed'], counts['canceled'], **by)


def _cut(name: str) -> str:
    return name.encode()[: _LONGEST_KEY // 3 - 12].decode(errors='ignore')
