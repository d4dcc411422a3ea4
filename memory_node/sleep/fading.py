"""What sleep does to weak episodes: routine is merged, and attachments are shed.

The bar that an episode must be above rises as the store fills. In a store that is less than half
full, only faded routine without attachments is touched.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from memory_node.dynamics.forgetting import DAY
from memory_node.engine import draft
from memory_node.episode import INCIDENT_IMPORTANCE, Episode
from memory_node.index.arrays import Slots
from memory_node.index.views import passage
from memory_node.knowledge import strength
from memory_node.knowledge.ground import Ground
from memory_node.sleep.sleeper import Sleeper

SUMMARY = 'summary'
_ROOMY = 0.5
_HIGHEST_BAR = 0.25
_LEAST_ROUTINE = 5
_CELL = 2.0
_AT_ONCE = 50


def bar(fill: float) -> float:
    """Return the strength below which an episode is weak, for a store that is `fill` full."""
    return _HIGHEST_BAR * min(max((fill - _ROOMY) / (1 - _ROOMY), 0), 1)


def merge_routine(sleeper: Sleeper) -> Iterator[None]:
    """Replace each past day's repeats of one thing at one spot with a summary that counts them."""
    with sleeper.ground() as ground:
        groups = _routines(ground, bar(sleeper.fill()))
    for numbers, slots in groups:
        for at in range(0, len(slots), _AT_ONCE):
            yield
            with sleeper.ground() as ground:
                some = _unchanged(ground, slots[at : at + _AT_ONCE], numbers[at : at + _AT_ONCE])
                _merge(sleeper, ground, some, f'summary {numbers[0]}')


def shed_attachments(sleeper: Sleeper) -> Iterator[None]:
    """Take the attachments of weak episodes. They are still found, by their vectors and text."""
    with sleeper.ground() as ground:
        columns = ground.views.columns
        slots = np.flatnonzero(
            columns['alive'] & columns['has_blobs'] & ~strength.protected(ground)
        )
        slots = np.setdiff1d(slots, sleeper.unembedded())
        strengths = strength.of(ground, slots, strength.fixes(ground))
        order = np.argsort(strengths)
        slots, strengths = slots[order], strengths[order]
        numbers, freed = columns['number'].take(slots), np.cumsum(columns['size'].take(slots))
    fill, room = sleeper.fill(), sleeper.core.store.budget.data
    for at, slot in enumerate(slots.tolist()):
        if strengths[at] >= bar(fill - (freed[at - 1] if at else 0) / room):
            return
        if at % _AT_ONCE == 0:
            yield
        with sleeper.ground() as ground:
            if (
                ground.views.columns['number'][slot] == numbers[at]
                and not ground.views.columns['pinned'][slot]
            ):
                sleeper.core.recorder().writer.shed(slot)
                sleeper.counts['shed'] += 1


def _routines(ground: Ground, weak_below: float) -> list[tuple[Slots, Slots]]:
    """Return the numbers and the slots of each group of repeats, oldest first."""
    columns, uses = ground.views.columns, ground.views.uses
    days = columns['stamp'] // DAY
    # Only whole days that ended a day ago, so that the result is the same whenever sleep runs.
    routine = columns['alive'] & columns['says'] & (days < ground.now // DAY - 1)
    routine &= columns['last_seen'] // DAY == days
    routine &= (columns['outcome'] == 0) & (columns['state'] == 0) & ~strength.protected(ground)
    routine &= columns['importance'] < np.float32(INCIDENT_IMPORTANCE)
    routine &= uses.helped[: columns.slots] == 0
    routine &= ~np.isin(
        columns['kind'],
        [columns.code(k) for k in (SUMMARY, 'insight', 'procedure', 'place', 'action')],
    )
    slots = np.flatnonzero(routine)
    slots = slots[~ground.views.links.holds_any(slots)]
    slots = slots[~columns['has_blobs'].take(slots) | (strength.of(ground, slots) < weak_below)]
    degrees = np.nan_to_num([columns[name].take(slots) for name in ('latitude', 'longitude')])
    spot = [columns[axis].take(slots) // _CELL for axis in 'xyz'] + list(degrees * 1e4 // 1)
    keys = np.array(
        [
            *(columns[name].take(slots) for name in ('gist', 'frame', 'foreign', 'ns')),
            days.take(slots),
            *spot,
        ]
    )
    order = np.lexsort((columns['stamp'].take(slots), *keys))
    starts = np.flatnonzero(np.diff(keys[:, order], axis=1).any(axis=0)) + 1
    edges = np.concatenate(([0], starts, [len(slots)]))
    many = np.flatnonzero(np.diff(edges) >= _LEAST_ROUTINE)
    groups = (slots[order[edges[at] : edges[at + 1]]] for at in many)
    return [(columns['number'].take(group), group) for group in groups]


def _unchanged(ground: Ground, slots: Slots, numbers: Slots) -> dict[int, Episode]:
    """Return the episodes that are still there, and that nothing has pinned or linked to."""
    columns = ground.views.columns
    slots = slots[(columns['number'].take(slots) == numbers) & ~columns['pinned'].take(slots)]
    found = {slot: ground.read(slot) for slot in slots.tolist()}
    return {slot: e for slot, e in found.items() if e and e.id not in ground.views.links}


def _merge(sleeper: Sleeper, ground: Ground, members: dict[int, Episode], key: str) -> None:
    """Add episodes to a summary. One write does both, so a crash neither loses nor doubles any."""
    if not members:
        return
    episodes = list(members.values())
    count = len(episodes)
    if known := sleeper.known(key):
        (earlier,) = ground.episodes([sleeper.core.archive().slot_of(known)])
        count += int(earlier.attributes['merged'])
        episodes.append(earlier)
    last = max(episodes, key=lambda episode: episode.last_seen)
    kept = ('subject', 'pose', 'geo', 'target', 'extent', 'labels', 'ns', 'source', 'valence')
    summary = draft.of_episode(
        {
            **{name: getattr(last, name) for name in kept},
            'kind': SUMMARY,
            'text': passage(replace(last, subject='')),
            'stamp': min(episode.stamp for episode in episodes),
            'last_seen': last.last_seen,
            'seen_count': min(2**32 - 1, sum(episode.seen_count for episode in episodes)),
            'importance': max(episode.importance for episode in episodes),
            'attributes': {'merged': str(count), 'kind': episodes[0].kind},
            'key': key,
        }
    )
    sleeper.core.recorder().replace(list(members), summary)
    sleeper.counts['merged'] += len(members)
    sleeper.counts['summaries'] += not known
