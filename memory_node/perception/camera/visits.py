"""The episode "Saw pallet": one for each visit to a detected object, with a count of sightings."""

import math
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from memory_node.geometry import Pose, distance
from memory_node.objects.looks import Corners
from memory_node.perception.pending import PendingEpisode
from memory_node.perception.sense import PerceptionContext
from memory_node.token_bucket import TokenBucket

_SAME_PLACE = 1.0  # Metres. An object keeps its id when it moves, but an episode has one target.
_RANGE_ERROR = 0.08  # Metres of error for each metre of range
_SAME_VIEWPOINT = 3.0
_OVER_AFTER = 300.0
_MAX_DURATION = 3600.0  # Each update adds to the record.
_AMEND_PERIODS = (2.0, 60.0)
_MAX_VISITS = 500


class DetectedObject(NamedTuple):
    """One detection, with its position and its id in the object map if it has them."""

    label: str
    score: float
    target: Pose | None
    object_id: str


@dataclass(eq=False)
class _Visit:
    first: DetectedObject
    viewpoint: Pose | None
    episode: PendingEpisode
    last_seen: float
    updated: float
    count: int = 1
    stored_count: int = 1


class ObjectVisits:
    """Emits an episode when an object comes into sight, and extends it while it is seen."""

    def __init__(self, context: PerceptionContext) -> None:
        self._context = context
        self._visits: list[_Visit] = []
        self._rate_limit = TokenBucket(capacity=40, period=1.0)

    def add(self, topic: str, time: float, here: Pose | None, found: list[DetectedObject]) -> None:
        """Count the detections of one frame."""
        for number, one in enumerate(found):
            same = [v for v in self._visits if v.first.object_id == one.object_id]
            if visit := next((v for v in reversed(same) if _extends(v, one, here)), None):
                visit.last_seen, visit.count = max(time, visit.last_seen), visit.count + 1
            elif self._rate_limit.take(self._context.now):
                episode = self._context.emit(
                    topic,
                    time,
                    kind='observation',
                    text=f'Saw {one.label}',
                    labels=(one.label,),
                    target=one.target,
                    confidence=one.score,
                    key=f'{topic} {time:.6f} {number} {one.label}',
                )
                self._visits.append(_Visit(one, here, episode, time, time))
                self.link(one.object_id, episode, None)

    def link(self, object_id: str, episode: PendingEpisode, box: Corners | None) -> None:
        """Link an object to an episode that shows it, once that is stored."""
        if object_id and episode.waiting:
            episode.on_stored.append(partial(self.link, object_id, episode, box))
        elif object_id and episode.id:
            self._context.objects().link(object_id, episode.id, box)

    def update(self, *, final: bool = False) -> None:
        """Store the new counts, more rarely as a visit gets longer."""
        now, kept = self._context.now, []
        for number, visit in enumerate(self._visits):
            age = now - visit.episode.stamp
            over = now - visit.last_seen > _OVER_AFTER or age > _MAX_DURATION
            over = over or number < len(self._visits) - _MAX_VISITS
            due = now - visit.updated >= min(max(age / 4, _AMEND_PERIODS[0]), _AMEND_PERIODS[1])
            if visit.count > visit.stored_count and (due or over or final):
                visit.updated, visit.stored_count = now, visit.count
                self._context.pending.amend(
                    visit.episode, last_seen=visit.last_seen, seen_count=visit.count
                )
            if not over:
                kept.append(visit)
        self._visits = kept


def _extends(visit: _Visit, one: DetectedObject, here: Pose | None) -> bool:
    first = visit.first
    if first.label != one.label:
        return False
    if first.target or one.target:
        reach = _SAME_PLACE + _RANGE_ERROR * _gap(here or one.target, one.target)
        return _gap(first.target, one.target) <= reach < math.inf
    # Without a position, two of a kind are told apart only by where they were seen from.
    return _gap(visit.viewpoint, here) <= _SAME_VIEWPOINT


def _gap(a: Pose | None, b: Pose | None) -> float:
    if a is None or b is None:
        return 0.0 if a is b else math.inf
    metres = distance(a, b)
    return math.inf if metres is None else metres
