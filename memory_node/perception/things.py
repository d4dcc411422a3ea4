"""Detected things. Each is one episode for as long as it is seen in one place."""

import math
from dataclasses import dataclass

from memory_node.geometry import Pose, distance
from memory_node.perception.detection_messages import Detection
from memory_node.perception.outbox import Sighting
from memory_node.perception.ration import Ration
from memory_node.perception.scene import Scene

_SAME_PLACE = 0.5  # Metres
_RANGE_ERROR = 0.08  # What is far away is placed less well.
_SAME_STANDPOINT = 3.0
_FORGOTTEN_AFTER = 300.0
_LONGEST_EPISODE = 3600.0  # Each update adds to the record.
_UPDATE_PERIODS = (2.0, 60.0)
_MOST_THINGS = 500


@dataclass(eq=False)
class _Thing:
    label: str
    has_target: bool
    place: Pose | None  # Its own, or else the robot's
    sighting: Sighting
    last_seen: float
    updated: float
    count: int = 1
    stored_count: int = 1


class Things:
    """Stores a thing when it is new, and otherwise raises `last_seen` and `seen_count`."""

    def __init__(self, scene: Scene) -> None:
        self._scene = scene
        self._things: list[_Thing] = []
        self._ration = Ration(burst=40, period=1.0)

    def see(self, topic: str, time: float, found: list[tuple[Detection, Pose | None]]) -> None:
        """Take in the things of one frame, with where they are. No two are the same thing."""
        here = self._scene.whereabouts.pose(time)
        taken: set[_Thing] = set()
        for number, (detection, target) in enumerate(found):
            if thing := self._known(detection.label, target, here, taken):
                thing.last_seen, thing.count = max(time, thing.last_seen), thing.count + 1
            elif self._ration.take(self._scene.now):
                sighting = self._scene.emit(
                    topic,
                    time,
                    kind='observation',
                    text=f'Saw {detection.label}',
                    labels=(detection.label,),
                    target=target,
                    confidence=detection.score,
                    key=f'{topic} {time:.6f} {number} {detection.label}',
                )
                thing = _Thing(detection.label, bool(target), target or here, sighting, time, time)
                self._things.append(thing)
            if thing and target:  # Without a position, two of a kind cannot be told apart.
                taken.add(thing)

    def update(self, *, ended: bool = False) -> None:
        """Store the new counts, more rarely as a thing gets older."""
        now, kept = self._scene.now, []
        for number, thing in enumerate(self._things):
            age = now - thing.sighting.stamp
            over = now - thing.last_seen > _FORGOTTEN_AFTER or age > _LONGEST_EPISODE
            over = over or number < len(self._things) - _MOST_THINGS
            due = now - thing.updated >= min(max(age / 4, _UPDATE_PERIODS[0]), _UPDATE_PERIODS[1])
            if thing.count > thing.stored_count and (due or over or ended):
                thing.updated, thing.stored_count = now, thing.count
                self._scene.outbox.amend(
                    thing.sighting, last_seen=thing.last_seen, seen_count=thing.count
                )
            if not over:
                kept.append(thing)
        self._things = kept

    def _known(
        self, label: str, target: Pose | None, here: Pose | None, taken: set[_Thing]
    ) -> _Thing | None:
        reach = _SAME_STANDPOINT
        if target:
            reach = _SAME_PLACE + _RANGE_ERROR * ((distance(here, target) if here else 0) or 0)
        gaps = {
            thing: _gap(thing.place, target or here)
            for thing in self._things
            if thing.label == label and thing.has_target == bool(target) and thing not in taken
        }
        nearest = min(gaps, key=gaps.__getitem__, default=None)
        return nearest if nearest and gaps[nearest] <= reach else None


def _gap(a: Pose | None, b: Pose | None) -> float:
    if a is None or b is None:
        return 0.0 if a is b else math.inf
    metres = distance(a, b)
    return math.inf if metres is None else metres
