"""How strong and how reliable each episode is now. Both are computed on read, and never written."""

from functools import lru_cache
from operator import attrgetter

import numpy as np

from memory_node import kernels, retention
from memory_node.arrays import Mask, Slots
from memory_node.episode import INCIDENT_IMPORTANCE, OBJECT_MAP, Episode
from memory_node.index import filtering
from memory_node.index.columns import Columns
from memory_node.index.index import IndexAt
from memory_node.retention import Floats

_COMMON_WEIGHT = 0.6  # What an episode with many like it is worth, beside one of its kind
_SUMMARY_WEIGHT = 1.5
SAME_PLACE = 2.0
_AT_ONCE = 16
_CONFIDENCE = attrgetter('confidence')
_OF_STRENGTH = ('outcome', 'kind', 'importance', 'seen_count', 'last_seen', 'pinned', 'gist')
_OF_REPEATS = ('gist', 'alive', 'says', 'frame', 'x', 'y', 'z', 'latitude')


def strengths(at: IndexAt, slots: Slots, fixes: Mask | None = None) -> Floats:
    """Return strengths from 0 to 1: what an episode is worth, times how much of it is left.

    `fixes` marks, by slot, the successes that count as much as the failures that they ended.
    """
    columns, uses = at.index.columns, at.index.uses
    by_kind = _by_kind(columns.codes(retention.STABILITY))
    lasting = at.config.stability_days * retention.DAY
    if kernels.enabled:
        out, used = np.empty(len(slots)), (uses.practice, uses.newest, uses.helped, uses.misled)
        kernels.compiled.strengths(
            np.ascontiguousarray(slots, np.intp), at.now, lasting, columns.code('failed'),
            columns.several(_OF_STRENGTH), used, at.index.gists, by_kind, fixes, out,
        )  # fmt: skip
        return out
    failed = columns['outcome'].take(slots) == columns.code('failed')
    failed = failed if fixes is None else failed | fixes.take(slots)
    importance = np.maximum(columns['importance'].take(slots), failed * INCIDENT_IMPORTANCE)
    severe = importance >= INCIDENT_IMPORTANCE - 1e-6
    rarity = at.index.rarity(slots)
    ratio, weight = by_kind.take(columns['kind'].take(slots), axis=1, mode='clip')
    base = ratio * lasting
    practice = uses.practice.take(slots) + np.log2(columns['seen_count'].take(slots))
    stability = retention.stability(base, importance, severe, rarity, practice)
    seen = columns['last_seen'].take(slots)
    # The time of the newest use is 0 where there was none.
    quick = retention.retained(at.now - np.maximum(seen, uses.newest[slots, 0]), stability)
    _, slow = retention.traces((at.now - seen) / retention.DAY)
    worth = importance * weight * np.maximum(severe, _COMMON_WEIGHT + (1 - _COMMON_WEIGHT) * rarity)
    if uses.has_feedback:
        judged = uses.helped.take(slots).astype(np.float64) - uses.misled.take(slots)
        worth *= 1 + 0.5 * np.tanh(judged / 2)
    strength = np.minimum(worth, 1) * (quick + (1 - quick) * slow * importance)
    result: Floats = np.maximum(strength, columns['pinned'].take(slots))
    return result


@lru_cache(maxsize=8)
def _by_kind(codes: tuple[int, ...]) -> Floats:
    """Return rows of stability and of worth by a kind's code. The last is for all higher codes."""
    table = np.ones((2, max(codes) + 2))
    for code, (kind, ratio) in zip(codes, retention.STABILITY.items(), strict=True):
        if code >= 0:
            table[:, code] = ratio, _SUMMARY_WEIGHT if kind == 'summary' else 1
    return table


def fixes(at: IndexAt) -> Mask:
    """Mark each success that came straight after a failure of its subject."""
    columns = at.index.columns
    failed = columns['outcome'] == columns.code('failed')
    ended = columns['alive'] & (failed | (columns['outcome'] == columns.code('succeeded')))
    slots = filtering.in_order(columns, np.flatnonzero(ended))
    keys = columns['subject'].take(slots).astype(np.int64) << 32 | columns['ns'].take(slots)
    order = np.argsort(keys, kind='stable')
    slots, keys = slots[order], keys[order]
    marked = np.zeros(columns.slots, np.bool_)
    marked[slots[1:]] = (keys[1:] == keys[:-1]) & failed[slots[:-1]] & ~failed[slots[1:]]
    return marked


def reliabilities(at: IndexAt, slots: Slots, episodes: list[Episode]) -> list[float]:
    """Return how far the episodes of some slots can be trusted, from 0 to 1."""
    agree = _repeats(at, slots)
    disagree = at.index.uses.misled.take(slots).tolist()
    reports: dict[tuple[int, int], Slots] = {}
    for position, episode in enumerate(episodes):
        if episode.state and episode.source != OBJECT_MAP:
            agree[position], against = _reports(at.index.columns, slots.item(position), reports)
            disagree[position] += against
        if episode.seen_count > 1 or episode.links:
            agree[position] += own_support(episode)
    return list(map(retention.reliability, map(_CONFIDENCE, episodes), agree, disagree))


def own_support(episode: Episode) -> int:
    """Count what an episode itself says bears it out: its repeats and its evidence."""
    return episode.seen_count - 1 + sum(link.type == 'evidence' for link in episode.links)


def _reports(columns: Columns, slot: int, known: dict[tuple[int, int], Slots]) -> tuple[int, int]:
    """Count the reports that agree with one without a break, and the later ones that disagree.

    `known` keeps those of each subject and namespace, in order.
    """
    subject, ns = key = columns['subject'].item(slot), columns['ns'].item(slot)
    if key not in known:
        same = np.flatnonzero(columns['subject'] == subject)
        same = same[columns['alive'][same] & (columns['ns'][same] == ns)]
        same = same[(columns['state'][same] != 0) & ~columns['tracked'][same]]
        known[key] = filtering.in_order(columns, same)
    same = known[key]
    own = int(np.flatnonzero(same == slot)[0])
    others = np.flatnonzero(columns['state'][same] != columns['state'][slot])
    start, end = others[others < own].max(initial=-1), others[others > own].min(initial=len(same))
    return int(end - start - 2), int((others > own).sum())


def _repeats(at: IndexAt, slots: Slots) -> list[int]:
    """Count for each slot the other episodes that say the same, at the same place."""
    counts, columns = np.empty(len(slots), np.intp), at.index.columns
    if not kernels.enabled:
        counts.fill(-1)
    elif kernels.compiled.repeats(slots, columns.several(_OF_REPEATS), at.index.gists, counts):
        return list(counts.tolist())
    found = _repeated(at, slots[counts < 0])
    return [found.get(s, max(n, 0)) for s, n in zip(slots.tolist(), counts.tolist(), strict=True)]


def _repeated(at: IndexAt, slots: Slots) -> dict[int, int]:
    """Do the same by slot, also for those with only a GPS fix. Some with none are left out."""
    columns = at.index.columns
    slots = slots[(at.index.alike(slots) > 1) & columns['says'].take(slots)]
    counts: dict[int, int] = {}
    gists = columns['gist']
    own = gists.take(slots)
    for gist in set(own.tolist()):
        same = (gists == gist).nonzero()[0]
        if len(same) == 1:
            continue
        same, asked = same[columns['alive'].take(same)], slots[own == gist]
        for start in range(0, len(asked), _AT_ONCE):
            some = asked[start : start + _AT_ONCE]
            others = _together(columns, some, same).sum(axis=1) - 1
            counts.update(zip(some.tolist(), others.tolist(), strict=True))
    return counts


def _together(columns: Columns, some: Slots, others: Slots) -> Mask:
    """Return a row for each of some slots: which others are at its place. All, if it has none."""
    frames = columns['frame'].take(some)[:, None]
    squared = sum((columns[n].take(some)[:, None] - columns[n].take(others)) ** 2 for n in 'xyz')
    near: Mask = (squared <= SAME_PLACE**2) & (frames == columns['frame'].take(others))
    for row in (frames[:, 0] == 0).nonzero()[0].tolist():
        fix = columns.row(int(some[row])).positions
        near[row] = filtering.distances(columns, others, fix[0]) <= SAME_PLACE if fix else True
    return near
