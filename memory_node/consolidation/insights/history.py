"""What patterns are sought in: the latest episodes, and their events in clusters of one kind."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from memory_node import summary
from memory_node.consolidation.cycle import Cycle, Sliced
from memory_node.consolidation.insights.patterns import BURST, MIN_HITS
from memory_node.derived.tallies import Tallies, Tally
from memory_node.episode import CONCLUSIONS, Episode
from memory_node.geometry import Geo, Pose
from memory_node.places import Place
from memory_node.query import EVERYTHING, Filters
from memory_node.reader import Rows
from memory_node.text import gist
from memory_node.text.terms import name_key
from memory_node.validation import Vector

_NOT_EVENTS = ('action', 'place', 'observation', *CONCLUSIONS)
_MAX_READ = 4000
_MAX_CLUSTERS = 48
_SAME_MEANING = 0.85
_MAX_OF_SUMMARY = 48


class PlacedEpisode(NamedTuple):
    """An episode, the named place that it is in, and the vector of its text if it has one."""

    episode: Episode
    place: str
    vector: Vector | None


class History:
    """The tallies and the places as a cycle began, and the way to the episodes.

    Attributes:
        horizon: Counts of episodes are unbiased only after this time.
    """

    def __init__(self, cycle: Cycle) -> None:
        self.cycle = cycle
        with cycle.reader.snapshot() as snapshot:
            self.namespaces = list(snapshot.count_by('ns', EVERYTHING))
            self.tallies: dict[Tally, int] = snapshot.view(Tallies).of_named()
            self.places: list[Place] = list(snapshot.places.current().values())
            self.horizon = -np.inf if snapshot.evicted_until is None else snapshot.evicted_until

    def newest(self, filters: Filters, most: int) -> tuple[Rows, float]:
        """Return the latest rows, oldest first, and the time up to which some are missing."""
        with self.cycle.reader.snapshot() as snapshot:
            rows = snapshot.select(filters, 'newest', most + 1)
            return rows[:most][::-1], max([self.horizon, *rows[most:].field('last_seen')])

    def read(self, rows: Rows, *, vectors: bool = False) -> Sliced[list[PlacedEpisode]]:
        """Read the episodes that are still there."""
        found = []
        for at, (row, episode) in enumerate((yield from self.cycle.read(rows))):
            if at % 100 == 0:
                yield
            with self.cycle.reader.snapshot() as snapshot:
                vector = snapshot.vectors(row).get(self.cycle.text_space) if vectors else None
                found.append(PlacedEpisode(episode, snapshot.places.name_around(episode), vector))
        return found


def position(episode: Episode) -> Pose | Geo | None:
    """Return where an episode counts: at a thing or a goal's destination, or else at the robot."""
    return episode.target or episode.pose or episode.geo


@dataclass(eq=False)
class Cluster:
    """Events that say the same, oldest first.

    Attributes:
        keys: The wordings that it has had; the first is its own.
        horizon: Up to this time, some are missing.
    """

    keys: list[str]
    name: str
    subject: str
    is_state: bool
    horizon: float
    members: list[PlacedEpisode] = field(default_factory=list)

    @property
    def timed_after(self) -> float:
        """The time after which each member's moment is known, since none was merged."""
        merged = (m.episode.last_seen for m in self.members if m.episode.kind == 'summary')
        return max((self.horizon, *merged))

    def occasions(self) -> list[tuple[float, PlacedEpisode]]:
        """Return when it happened, without prompt repeats or what is linked to an earlier one."""
        ids = {member.episode.id for member in self.members}
        alone = (m for m in self.members if not any(link.id in ids for link in m.episode.links))
        timed = sorted(((t, m) for m in alone for t in moments(m.episode)), key=lambda x: x[0])
        gaps = np.diff([time for time, _ in timed], prepend=-np.inf)
        return [one for one, gap in zip(timed, gaps, strict=True) if gap > BURST]


def moments(episode: Episode) -> list[float]:
    """Return an episode's time, or those of what it stands for. Unknown ones are spread evenly."""
    if episode.kind != summary.SUMMARY:
        return [episode.stamp]
    if 'times' in episode.attributes:
        return [stamp for stamp, _ in summary.spans_of(episode)]
    count = min(episode.seen_count, _MAX_OF_SUMMARY)
    return list(np.linspace(episode.stamp, episode.last_seen, count).tolist())


def event_clusters(history: History, ns: str) -> Sliced[list[Cluster]]:
    """Return the largest clusters among a namespace's latest events, states and notes."""
    events = Filters(namespaces=ns, not_kinds=_NOT_EVENTS, lacks=('outcome',))
    rows, horizon = history.newest(events, _MAX_READ)
    by_key: dict[str, Cluster] = {}
    meanings: list[tuple[Cluster, Vector]] = []
    for at, read in enumerate((yield from history.read(rows, vectors=True))):
        if at % 50 == 0:
            yield
        episode = read.episode
        key = _key(episode)
        if not key or episode.attributes.get('kind') == 'observation':
            continue
        if key not in by_key:
            loose = None if episode.subject else read.vector
            same = None if loose is None else _meaning_the_same(key, loose, meanings)
            by_key[key] = same or Cluster(
                [], _name(episode), episode.subject, bool(episode.state), horizon
            )
            by_key[key].keys.append(key)
            if loose is not None and not same and len(meanings) < 4 * _MAX_CLUSTERS:
                meanings.append((by_key[key], loose))
        by_key[key].members.append(read)
    sizes = {c: sum(len(moments(m.episode)) for m in c.members) for c in by_key.values()}
    large = [cluster for cluster, size in sizes.items() if size >= MIN_HITS]
    return sorted(large, key=lambda cluster: -sizes[cluster])[:_MAX_CLUSTERS]


def _key(episode: Episode) -> str:
    if episode.subject and episode.state:
        return f'{name_key(episode.subject)}={episode.state.strip().casefold()}'
    own = name_key(episode.subject) if episode.subject else ''
    words = gist.spelt(gist.of(episode.text[:200]) - gist.of(episode.subject))
    return f'{own}:{words}' if own or words else ''


def _name(episode: Episode) -> str:
    if episode.subject and episode.state:
        return f'{episode.subject} {episode.state}'
    return ' '.join((episode.text or episode.subject).split())[:100]


def _meaning_the_same(
    key: str, vector: Vector, meanings: list[tuple[Cluster, Vector]]
) -> Cluster | None:
    # An embedding barely tells aisle 3 from aisle 4, or 'no leak' from 'leak'.
    for cluster, other in meanings:
        if other @ vector >= _SAME_MEANING:
            differing = frozenset(key[1:].split()) ^ frozenset(cluster.keys[0][1:].split())
            if not gist.names_or_denies(differing):
                return cluster
    return None
