"""How strong each episode is now. It is computed on read, and never written."""

from functools import lru_cache

import numpy as np

from memory_node.dynamics import forgetting
from memory_node.dynamics.activation import Floats
from memory_node.dynamics.traces import traces
from memory_node.episode import INCIDENT_IMPORTANCE
from memory_node.index.arrays import Mask, Slots
from memory_node.knowledge import states
from memory_node.knowledge.ground import Ground

_COMMON_WEIGHT = 0.6  # What an episode with many like it is worth, beside one of its kind
_SUMMARY_WEIGHT = 1.5


def of(ground: Ground, slots: Slots, fixes: Mask | None = None) -> Floats:
    """Return strengths from 0 to 1: what an episode is worth, times how much of it is left.

    `fixes` marks, by slot, the successes that count as much as the failures that they ended.
    """
    columns, uses = ground.views.columns, ground.views.uses
    failed = columns['outcome'].take(slots) == columns.code('failed')
    failed = failed if fixes is None else failed | fixes.take(slots)
    importance = np.maximum(columns['importance'].take(slots), failed * INCIDENT_IMPORTANCE)
    severe = importance >= INCIDENT_IMPORTANCE - 1e-6
    rarity = ground.views.rarity(slots)
    by_kind = _by_kind(tuple(map(columns.code, forgetting.BY_KIND)))
    ratio, weight = by_kind.take(columns['kind'].take(slots), axis=1, mode='clip')
    base = ratio * (ground.config.stability_days * forgetting.DAY)
    practice = uses.practice.take(slots) + np.log2(columns['seen_count'].take(slots))
    stability = forgetting.stability(base, importance, severe, rarity, practice)
    seen = columns['last_seen'].take(slots)
    # The time of the newest use is 0 where there was none.
    quick = forgetting.retention(ground.now - np.maximum(seen, uses.newest[slots, 0]), stability)
    _, slow = traces((ground.now - seen) / forgetting.DAY)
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
    for code, (kind, ratio) in zip(codes, forgetting.BY_KIND.items(), strict=True):
        if code >= 0:
            table[:, code] = ratio, _SUMMARY_WEIGHT if kind == 'summary' else 1
    return table


def protected(ground: Ground) -> Mask:
    """Mark what is never removed: the pinned, the named places and the current states."""
    newest = states.current(ground)
    kept: Mask = ground.views.columns['pinned'] | (newest == np.arange(len(newest)))
    kept[[place.slot for place in ground.views.places.everywhere()]] = True
    return kept


def fixes(ground: Ground) -> Mask:
    """Mark each success that came straight after a failure of its subject."""
    columns = ground.views.columns
    failed = columns['outcome'] == columns.code('failed')
    ended = columns['alive'] & (failed | (columns['outcome'] == columns.code('succeeded')))
    slots = ground.in_order(np.flatnonzero(ended))
    keys = columns['subject'].take(slots).astype(np.int64) << 32 | columns['ns'].take(slots)
    order = np.argsort(keys, kind='stable')
    slots, keys = slots[order], keys[order]
    marked = np.zeros(columns.slots, np.bool_)
    marked[slots[1:]] = (keys[1:] == keys[:-1]) & failed[slots[:-1]] & ~failed[slots[1:]]
    return marked
