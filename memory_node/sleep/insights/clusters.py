"""Events of one kind, by subject, words or embedding; and their occasions, by time and links."""

from collections.abc import Generator
from dataclasses import dataclass, field

import numpy as np

from memory_node import summary
from memory_node.episode import CONCLUSIONS, Episode
from memory_node.knowledge.procedures import gist
from memory_node.sleep.insights.reading import Read, Snapshot
from memory_node.sleep.insights.table import BURST, LEAST_HITS
from memory_node.text.terms import name_key
from memory_node.validation import Vector

_NOT_EVENTS = ('action', 'place', 'observation', *CONCLUSIONS)
_MOST_READ = 4000
_MOST_CLUSTERS = 48
_SAME_MEANING = 0.85
_MOST_OF_SUMMARY = 48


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
    members: list[Read] = field(default_factory=list)

    @property
    def timed_after(self) -> float:
        """The time after which each member's moment is known, since none was merged."""
        merged = (m.episode.last_seen for m in self.members if m.episode.kind == 'summary')
        return max((self.horizon, *merged))

    def occasions(self) -> list[tuple[float, Read]]:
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
    count = min(episode.seen_count, _MOST_OF_SUMMARY)
    return list(np.linspace(episode.stamp, episode.last_seen, count).tolist())


def of_events(snapshot: Snapshot, ns: str) -> Generator[None, None, list[Cluster]]:
    """Return the largest clusters among a namespace's latest events, states and notes."""
    column, code = snapshot.column, snapshot.code
    events = snapshot.alive & (column['ns'] == code(ns)) & (column['outcome'] == 0)
    events &= ~np.isin(column['kind'], [code(kind) for kind in _NOT_EVENTS])
    slots, horizon = snapshot.newest(np.flatnonzero(events), _MOST_READ)
    by_key: dict[str, Cluster] = {}
    meanings: list[tuple[Cluster, Vector]] = []
    for at, read in enumerate((yield from snapshot.read(slots, vectors=True))):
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
            if loose is not None and not same and len(meanings) < 4 * _MOST_CLUSTERS:
                meanings.append((by_key[key], loose))
        by_key[key].members.append(read)
    sizes = {c: sum(len(moments(m.episode)) for m in c.members) for c in by_key.values()}
    large = [cluster for cluster, size in sizes.items() if size >= LEAST_HITS]
    return sorted(large, key=lambda cluster: -sizes[cluster])[:_MOST_CLUSTERS]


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
