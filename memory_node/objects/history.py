"""Concluding that a thing has appeared, moved or gone, and the episodes that say so."""

import math
import time
from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from memory_node.derived.viewpoints import VISIT_GAP
from memory_node.episode import CHANGE, OBJECT_MAP, Episode, Link
from memory_node.geometry import distance
from memory_node.objects import association, change, naming
from memory_node.objects.looks import Floats, Look, Sighting
from memory_node.objects.store import OWN_CHANGES, OWN_OBJECTS, ObjectStore, TrackedRecords
from memory_node.objects.tracked import GONE, PRESENT, Stay, TrackedObject
from memory_node.query import Filters
from memory_node.reader import Snapshot
from memory_node.text.terms import name_key

APPEARED, MOVED = 'appeared', 'moved'
FROM, LEFT_AT = 'from', 'left_at'  # A move's attributes: the old position, and when it was empty
_IMPORTANCE = 0.6
# In seconds
_NEW_FOR, _LABEL_NEW_FOR = 60.0, 600.0
_RIVALS_SHOW_IN = 600.0  # The wait before a far move is concluded, among many of a kind
_AT_REST = 5.0
_IDLE = 10.0  # With no look for so long, a source is not about to refute what it has shown.
_MAX_ABSENCE = 86_400.0  # After longer, a like thing elsewhere is taken for another.
_CLEARLY_NEARER = 0.5
_TRAIL, _SETTLED_WITHIN = 6, 0.1  # Sightings, and metres
_FEW = 3  # Others of a thing's kind, among which it is told without waiting
_CLOSE_BY = 2.0  # Metres


class History:
    """Watches the objects about which a conclusion may be due."""

    def __init__(self, snapshot: Snapshot, records: TrackedRecords, store: ObjectStore) -> None:
        self._snapshot, self._records, self._store = snapshot, records, store
        # By source, since keyframes may be read long after a detector's messages of the same time
        self._watched: dict[str, dict[TrackedObject, None]] = defaultdict(dict)
        self._last_looks: dict[str, tuple[Look, float]] = {}
        self._recent: deque[tuple[str, float, TrackedObject]] = deque(maxlen=32)
        self._waiting: deque[tuple[str, Look]] = deque(maxlen=256)  # Halves of possible moves

    def watched(self) -> set[TrackedObject]:
        """Return the objects that it holds."""
        return {one for objects in self._watched.values() for one in objects}

    def follow(self, one: TrackedObject, look: Look, sighting: Sighting) -> Sighting:
        """Notice that a labelled thing is on the move. Returns what to add to it of a sighting."""
        at = sighting.position
        if at is None or one.position is None or not (sighting.name and look.sensor):
            return sighting
        strayed, one.has_strayed = one.has_strayed, False
        stay = self._crept_from(one, look, at)
        if stay is None:
            if math.dist(at, one.position) <= association.reach(look, at, one.radius):
                return sighting
            if not (strayed or one.left):  # One position that is far off is most often an error.
                one.has_strayed = True
                return replace(sighting, position=None, direction=None)
        one.left = one.left or stay or one.rested or one.stay(look.epoch)
        one.still_since = look.time
        one.forget_position()
        return sighting

    def _crept_from(self, one: TrackedObject, look: Look, at: Floats) -> Stay | None:
        """Return where a thing stood, if sightings that each pass for noise are all off one way."""
        one.trail = [*one.trail[1 - _TRAIL :], at] if look.time - one.last < VISIT_GAP else [at]
        if one.left or one.count < _TRAIL:
            return None
        mean = np.median(one.trail, axis=0) if len(one.trail) == _TRAIL else None
        if one.rested is None or len(one.trail) == 1:
            one.rested = one.stay(look.epoch)
        elif mean is not None:
            if is_move(one, one.rested.position, mean):
                return one.rested
            if math.dist(mean, one.whereabouts) < _SETTLED_WITHIN:
                one.rested = one.stay(look.epoch)
        return None

    def review(self, look: Look, changed: list[TrackedObject]) -> None:
        """Draw the conclusions that are due after a look, which has `changed` some objects."""
        watched, before = self._watched[look.source], self._last_looks.get(look.source)
        watched |= dict.fromkeys(changed)
        self._last_looks[look.source] = replace(look, depth=None), time.monotonic()
        is_next_second = before is None or int(before[0].time) != int(look.time)
        self._review(look, look.time, list(watched) if is_next_second else changed)
        if is_next_second:
            self._join_waiting(look.time - _RIVALS_SHOW_IN)

    def settle(self, *, final: bool) -> None:
        """Stop waiting for more looks from the sources that are idle, or if `final`, from any."""
        for source, (look, when) in list(self._last_looks.items()):
            if final or time.monotonic() - when > _IDLE:
                del self._last_looks[source]
                self._review(look, math.inf, list(self._watched[source]))
        if not self._last_looks:
            self._join_waiting(math.inf)

    def mark_gone(self, one: TrackedObject, look: Look) -> None:
        """Conclude that an object is not where it was."""
        if not (one.id and change.is_established(one)):  # It was most likely never there.
            self._store.remove(one)
            return
        one.gone, one.is_new, one.left = True, False, None
        for copy in self._copies(one):  # Depth may not tell that each of them is gone.
            if (
                _support(copy) < _support(one)
                and copy.last <= one.last + VISIT_GAP
                and not copy.gone
            ):
                copy.gone, copy.is_new, copy.state.missed_at = True, False, one.state.missed_at
                self._store.save(copy)
        if self._is_of_note(one) and (other := self._other_half(one, look)):
            self._join(one, other, look)
            return
        self._store.save(one)
        self._record(GONE, one, look, one.state.missed_at, one.stay(look.epoch))

    def mark_back(self, one: TrackedObject, look: Look) -> None:
        """Conclude that an object which was gone is in its place again."""
        one.gone = False
        for said in self.changes_of(one.id)[:1] if one.label else ():
            # Seen from a little farther on, it was there all along.
            metres = said.pose and look.pose and distance(said.pose, look.pose)
            if GONE in said.labels and look.time - said.stamp < _AT_REST and (metres or 0) > 0.3:
                self._records.delete(said.id)
                return
        one.state.absence, one.state.doubts = 0.0, 0
        self._record(
            APPEARED,
            one,
            look,
            look.time,
            one.stay(look.epoch) if one.label else one.state.missed_at,
        )

    def mark_moved(self, one: TrackedObject, look: Look, stay: Stay) -> None:
        """Conclude that an object has come to its position from where it stood."""
        self._store.save(one)
        self._record(
            MOVED, one, look, look.time, stay, {FROM: written(stay.position - one.state.inward)}
        )

    def changes_of(self, object_id: str) -> list[Episode]:
        """Return the changes of an object, the newest first."""
        rows = self._snapshot.select(OWN_CHANGES.where(links_to=object_id), 'newest')
        return self._snapshot.read(rows)

    def _review(self, look: Look, now: float, objects: list[TrackedObject]) -> None:
        for one in objects:
            if one.left and now - one.still_since >= _AT_REST and not one.is_removed:
                self._come_to_rest(one, look)
            if one.state.doubts and not (one.gone or one.is_removed) and change.is_gone(one, now):
                self.mark_gone(one, look)
            if one.is_new and not one.is_removed:
                self._judge_new(one, look)
            if one.is_removed or not (one.left or one.is_new or change.is_unsettled(one, now)):
                self._watched[look.source].pop(one, None)

    def _come_to_rest(self, one: TrackedObject, look: Look) -> None:
        assert one.left is not None
        stay, one.left = one.left, None
        before, at = stay.position, one.position
        if at is not None and is_move(one, before, at) and one.count > 5:
            self.mark_moved(one, replace(look, time=one.still_since), stay)

    def _judge_new(self, one: TrackedObject, look: Look) -> None:
        if one.id and change.is_established(one) and not one.left and self._is_of_note(one):
            one.state.appeared = bool(one.earlier) and change.has_appeared(one)
            is_due, one.is_confirmed = one.state.appeared or not one.is_confirmed, True
            if is_due and (other := self._other_half(one, look)):
                self._join(other, one, look)
            elif one.state.appeared:
                self._store.save(one)
                empty_at = min(when for when, looks in one.earlier.items() if any(looks))
                self._record(APPEARED, one, look, one.first, empty_at)
        if one.state.appeared or abs(look.time - one.first) > (
            _LABEL_NEW_FOR if one.label else _NEW_FOR
        ):
            one.is_new, one.earlier = False, {}

    def _other_half(self, one: TrackedObject, look: Look) -> TrackedObject | None:
        """Return the object that one has turned into or come from, if there is no need to wait."""
        other = self._nearest_half(one)
        if other is None or not one.label or _gap(one, other) <= _CLOSE_BY:
            return other
        if self._snapshot.count(kind_of(one)) <= 2 + _FEW:
            return other
        self._waiting.append((one.id, replace(look, depth=None)))
        return None

    def _join_waiting(self, until: float) -> None:
        """Among many of a kind, a thing has moved far only if no other has come or gone."""
        while self._waiting and self._waiting[0][1].time <= until:
            object_id, look = self._waiting.popleft()
            one = self._store.get(object_id)
            others = list(self._halves(one)) if one else []
            if one and len(others) == 1 and list(self._halves(others[0])) == [one]:
                self._join(*((one, others[0]) if one.gone else (others[0], one)), look)

    def _nearest_half(self, one: TrackedObject) -> TrackedObject | None:
        """Return the new object that a gone one may have turned into, or the other way round."""
        others = sorted(self._halves(one), key=lambda other: _gap(one, other))
        if len(others) > 1 and _gap(one, others[0]) > _CLEARLY_NEARER * _gap(one, others[1]):
            return None
        return others[0] if others else None

    def _halves(self, one: TrackedObject) -> Iterator[TrackedObject]:
        alike: dict[str, Any] = {'namespaces': (one.ns,), 'frames': (one.frame,)}
        if one.label:
            alike['subjects'] = (name_key(one.label),)
        if one.gone:
            found = self._store.select(**alike, states=(PRESENT,), since=one.last)
        else:
            found = self._store.select(**alike, states=(GONE,), since=one.first - _MAX_ABSENCE)
        # Where it is the only one of its kind, it need not be shown that its new spot was empty.
        is_few = bool(found and one.label) and self._snapshot.count(kind_of(one)) <= 2 + _FEW
        is_only = is_few and sum(map(change.is_established, self._store.select(**alike))) == 2
        for other in found:
            old, new = (one, other) if one.gone else (other, one)
            in_turn = 0 < new.first - old.last <= _MAX_ABSENCE and old.gone and not new.gone
            if (
                in_turn
                and (new.state.appeared or is_only)
                and math.isfinite(_gap(old, new))
                and change.is_established(new)
                and association.are_alike(old, new)
            ):
                yield other

    def _join(self, old: TrackedObject, new: TrackedObject, look: Look) -> None:
        """Make one move of a thing that is gone and a like one that is new. The old id lasts."""
        assert old.position is not None
        before, stay, arrived = old.position, old.stay(look.epoch), new.first
        attributes = {
            FROM: written(before - old.state.inward),
            LEFT_AT: repr(min(old.state.missed_at, arrived)),
        }
        for said in self.changes_of(old.id)[:1]:
            if GONE in said.labels:
                self._records.delete(said.id)
        old.absorb(new)
        self._store.remove(new)
        self._store.save(old)
        if not (association.overlap if old.label else association.are_one)(
            old, replace(old, position=before)
        ):
            self._record(MOVED, old, look, arrived, stay, attributes)

    def _copies(self, one: TrackedObject) -> list[TrackedObject]:
        """Return the other objects that regions have made of the same thing, from other sides."""
        if one.label or one.position is None:
            return []
        near = self._store.around(one.ns, one.target(), association.SAME_PLACE + 4 * one.size)
        return [other for other in near if other.id and association.are_views_of_one(one, other)]

    def _is_of_note(self, one: TrackedObject) -> bool:
        return bool(one.likely_name) and not naming.is_person(one.likely_name)

    def _record(
        self,
        what: str,
        one: TrackedObject,
        look: Look,
        stamp: float,
        earlier: float | Stay,
        attributes: dict[str, str] | None = None,
    ) -> None:
        """Store a change, which rests on comparing a look at `stamp` with an `earlier` one."""
        if not (one.id and self._is_of_note(one)) or self._is_told(what, one, stamp):
            return
        if any(_support(copy) > _support(one) for copy in self._copies(one)):
            return
        self._recent.append((what, stamp, one))
        shown = [Link('evidence', look.evidence)] if look.evidence else []
        fields = {
            'kind': CHANGE,
            'source': OBJECT_MAP,
            'ns': one.ns,
            'stamp': stamp,
            'text': f'{what.capitalize()}: {one.likely_name}',
            'subject': one.likely_name,
            'labels': (what,),
            'target': one.target(),
            'extent': float(one.size),
            'pose': look.pose,
            'geo': look.geo,
            'importance': _IMPORTANCE,
            'attributes': attributes,
            'links': (Link('part_of', one.id), *shown),
        }
        tracking: dict[str, Any] = {'epoch': look.epoch, 'earlier': earlier}
        if isinstance(earlier, Stay):
            tracking |= {'earlier': earlier.last, 'anchor': earlier.anchor if one.label else None}
        self._records.write('', fields, tracking)

    def _is_told(self, what: str, one: TrackedObject, stamp: float) -> bool:
        """Tell whether the change was just reported of another region of the same thing."""
        return any(
            (told, other.frame) == (what, one.frame)
            and abs(stamp - when) < _NEW_FOR
            and other is not one
            and not (one.label and other.label)
            and _gap(one, other) < max(one.size, other.size)
            for told, when, other in self._recent
        )


def written(position: Floats) -> str:
    """Return a position as the attribute `FROM`."""
    return ' '.join(f'{metres:.3f}' for metres in position)


def old_position(move: Episode) -> Floats | None:
    """Return where a thing was before a move."""
    try:
        position = np.array(move.attributes[FROM].split(), float).reshape(3)
    except (KeyError, ValueError):
        return None
    return position if np.isfinite(position).all() else None


def left_at(move: Episode) -> float:
    """Return when a thing that has moved was first known to have left."""
    try:
        return float(move.attributes[LEFT_AT])
    except (KeyError, ValueError):
        return move.stamp


def object_of(said: Episode) -> str:
    """Return the id of the object that a change is of."""
    return next((link.id for link in said.links if link.type == 'part_of'), '')


def kind_of(one: TrackedObject) -> Filters:
    """Return the filters for the objects that have an object's label."""
    return OWN_OBJECTS.where(namespaces=(one.ns,), subjects=(name_key(one.label),))


def is_move(one: TrackedObject, before: Floats, after: Floats) -> bool:
    """Tell whether two means of sightings differ by more than errors of pose would make them."""
    metres = np.linalg.norm((after - before) * (1, 1, 0.5))
    return bool(metres > max(association.SAME_PLACE, one.size) + 0.2)


def _support(one: TrackedObject) -> tuple[int, int]:
    return one.state.views, one.count


def _gap(one: TrackedObject, other: TrackedObject) -> float:
    if one.position is None or other.position is None:
        return math.inf
    return math.dist(one.position, other.position)
