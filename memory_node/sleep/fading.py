"""What sleep does when the budget needs room: it merges routine, and sheds attachments."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from memory_node import draft, summary
from memory_node.dynamics.forgetting import DAY
from memory_node.episode import INCIDENT_IMPORTANCE, Episode
from memory_node.index.arrays import Mask, Slots
from memory_node.knowledge import strength
from memory_node.knowledge.ground import Ground
from memory_node.sleep.sleeper import Sleeper

_ROOMY = 0.75  # Sleep leaves a store alone while it is no fuller than this.
_HIGHEST_BAR = 0.25
_MIN_REPEATS, _MAX_REPEATS = 5, 250
_MAX_TEXT = 250  # Bytes, so that the texts of a summary fit in one
_CELL = 0.25  # Metres: about the error of a robot's position
_GEO_CELL = 1e-5  # Degrees: about a metre
_OUTLIER = 3.5 * 1.4826  # Median absolute deviations: 3.5 standard ones, were the values normal
_NUMBER = re.compile(r'[-\u2212]?\d+(?:\.\d+)?')
_AT_ONCE = 50


def bar(fill: float) -> float:
    """Return the strength below which an episode is weak, for a store that is `fill` full."""
    return _HIGHEST_BAR * min(max((fill - _ROOMY) / (1 - _ROOMY), 0), 1)


def merge_routine(sleeper: Sleeper) -> Iterator[None]:
    """Replace a past day's repeats of one thing at one spot with a summary, oldest day first."""
    excess = (sleeper.fill() - _ROOMY) * sleeper.core.store.budget.data
    if excess <= 0:
        return
    with sleeper.ground() as ground:
        groups = _routines(ground, sleeper)
    for numbers, slots in groups:
        found: dict[int, Episode] = {}
        for at in range(0, len(slots), _AT_ONCE):
            yield
            with sleeper.ground() as ground:
                found |= _unchanged(ground, slots[at : at + _AT_ONCE], numbers[at : at + _AT_ONCE])
        for repeats in _repeats(found):
            key = f'summary {found[repeats[0]].id}'
            merged: list[Episode] = []
            for at in range(0, len(repeats), _AT_ONCE):
                yield
                with sleeper.ground() as ground:
                    some = [s for s in repeats[at : at + _AT_ONCE] if ground.read(s) == found[s]]
                    if some:
                        excess -= int(ground.views.columns['size'].take(some).sum())
                        sleeper.counts['summaries'] += not merged
                        sleeper.counts['merged'] += len(some)
                        merged += [found[slot] for slot in some]
                        # One write does both, so a crash neither loses nor doubles any.
                        whole = draft.of_episode(summary.fields_of(merged) | {'key': key})
                        sleeper.core.recorder().replace(some, whole)
            if excess <= 0:
                return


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


def _routines(ground: Ground, sleeper: Sleeper) -> list[tuple[Slots, Slots]]:
    """Return the numbers and the slots of each group that may be repeats, oldest first."""
    columns, uses = ground.views.columns, ground.views.uses
    days = columns['stamp'] // DAY
    routine = columns['alive'] & columns['wants_text'] & (days < ground.now // DAY - 1)
    routine &= columns['last_seen'] // DAY == days
    routine &= (columns['outcome'] == 0) & (columns['state'] == 0) & ~strength.protected(ground)
    routine &= columns['importance'] < np.float32(INCIDENT_IMPORTANCE)
    routine &= (uses.helped[: columns.slots] == 0) & ~columns['has_blobs'] & (columns['key'] == 0)
    kept_kinds = (summary.SUMMARY, 'insight', 'procedure', 'place', 'action')
    routine &= ~np.isin(columns['kind'], [columns.code(kind) for kind in kept_kinds])
    slots = np.flatnonzero(routine)
    slots = slots[~ground.views.links.holds_any(slots)]
    for space in sleeper.core.archive().spaces.all:
        if space.get('of') != 'text' and (vectors := ground.views.vectors.get(space['name'])):
            slots = slots[~vectors.holds(slots)]
    keys = np.array([*(columns[name].take(slots) for name in ('gist', 'foreign')), days[slots]])
    order = np.lexsort((columns['stamp'].take(slots), *keys))
    starts = np.flatnonzero(np.diff(keys[:, order], axis=1).any(axis=0)) + 1
    groups = (group for group in np.split(slots[order], starts) if len(group) >= _MIN_REPEATS)
    return [(columns['number'].take(group), group) for group in groups]


def _unchanged(ground: Ground, slots: Slots, numbers: Slots) -> dict[int, Episode]:
    """Return the episodes that are still there, and that nothing has pinned or linked to."""
    columns = ground.views.columns
    slots = slots[(columns['number'].take(slots) == numbers) & ~columns['pinned'].take(slots)]
    found = {slot: ground.read(slot) for slot in slots.tolist()}
    return {slot: e for slot, e in found.items() if e and e.id not in ground.views.links}


def _repeats(episodes: dict[int, Episode]) -> Iterator[list[int]]:
    """Yield the groups that differ only in their times and in measurements that are usual."""
    groups: dict[Any, dict[int, list[float]]] = defaultdict(dict)
    for slot, one in episodes.items():
        if len(one.text.encode()) <= _MAX_TEXT and summary.ATTRIBUTES.isdisjoint(one.attributes):
            measures = _measures(one.text)
            shared = (getattr(one, name) for name in summary.SHARED_FIELDS)
            key = one.kind, *shared, frozenset(one.attributes.items()), *_spot(one), len(measures)
            groups[key][slot] = measures
    for group in groups.values():
        usual = np.array(list(group))[~_outliers(list(group.values()))].tolist()
        for at in range(0, len(usual) - _MIN_REPEATS + 1, _MAX_REPEATS):
            yield usual[at : at + _MAX_REPEATS]


def _spot(episode: Episode) -> list[Any]:
    geo = episode.geo
    return [
        geo and (round(geo.latitude / _GEO_CELL), round(geo.longitude / _GEO_CELL)),
        *(
            at and (at.frame, at.map_id, *(round(metres / _CELL) for metres in (at.x, at.y, at.z)))
            for at in (episode.pose, episode.target)
        ),
    ]


def _measures(text: str) -> list[float]:
    """Return the numbers in a text, with their signs."""
    return [float(number.replace('\u2212', '-')) for number in _NUMBER.findall(text)]


def _outliers(measures: list[list[float]]) -> Mask:
    """Tell for each row whether any of its values is far from the median of its column."""
    deviations = np.abs(measures - np.median(measures, axis=0))
    return np.asarray((deviations > _OUTLIER * np.median(deviations, axis=0)).any(axis=1))
