"""Episodes on their way to the store. Each waits briefly for the pose at its own moment."""

import zlib
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from memory_node.episode import INCIDENT_IMPORTANCE, Episode
from memory_node.errors import InvalidInputError, NotFoundError, UnavailableError
from memory_node.memory import Memory, engine_of
from memory_node.perception.counts import Counts
from memory_node.perception.whereabouts import Whereabouts

ALREADY_STORED = 'already stored'
_INCIDENT_WAIT = 0.1
_LONGEST_WAIT = 0.5
_LONGEST_WAIT_FOR_LIVE_SOURCE = 1.5
_MOST_WAITING = 200
_LATEST_POSE = 30.0  # Reliable DDS holds a topic up until it has sent a lost message again.
_MOST_UNPLACED = 1000
_TOLD = ('text', 'subject', 'state')


@dataclass(eq=False)
class Sighting:
    """An episode that perception made. `id` is set once it is stored, unless it was before."""

    topic: str
    stamp: float
    fields: dict[str, Any]
    arrival: float = 0.0
    id: str = ''
    waiting: bool = True
    unsent: list[dict[str, Any]] = field(default_factory=list)

    @property
    def is_incident(self) -> bool:
        """Whether it is a failure or a severe event, while it waits."""
        severe = self.fields.get('importance', 0) >= INCIDENT_IMPORTANCE
        return bool(severe or self.fields.get('outcome') == 'failed')


class Outbox:
    """Stores sightings in order, and passes later additions on to them."""

    def __init__(
        self,
        memory: Memory,
        counts: dict[str, Counts],
        skip: Callable[[str, Exception], None],
    ) -> None:
        self._memory = memory
        self._counts = counts
        self._skip = skip
        self._waiting: deque[Sighting] = deque()
        self._unplaced: deque[Sighting] = deque(maxlen=_MOST_UNPLACED)

    def __len__(self) -> int:
        return len(self._waiting)

    def put(self, sighting: Sighting, arrival: float) -> Sighting:
        """Queue a sighting."""
        sighting.arrival = arrival
        self._waiting.append(sighting)
        return sighting

    def stored_goal(self, goal_id: str) -> Episode | None:
        """Return the episode that a goal has in the store."""
        with suppress(NotFoundError):
            if known := engine_of(self._memory).writer.id_for(goal_id=goal_id):
                return self._memory.get(known)
        return None

    def amend(self, sighting: Sighting, **fields: Any) -> None:
        """Add to a sighting, whether or not it is stored yet."""
        if sighting.waiting:
            sighting.unsent.append(fields)
        elif sighting.id:
            try:
                self._memory.amend(sighting.id, durable=False, **fields)
            except NotFoundError:  # Evicted or forgotten since
                sighting.id = ''
            except (InvalidInputError, UnavailableError) as error:
                self._skip(sighting.topic, error)

    def release(self, whereabouts: Whereabouts, now: float | None) -> None:
        """Store those whose pose is known or will not be; with `now` None, all of them."""
        while self._waiting:
            first = self._waiting[0]
            hurried = len(self._waiting) > _MOST_WAITING or any(
                sighting.is_incident
                and now is not None
                and now - sighting.arrival >= _INCIDENT_WAIT
                for sighting in self._waiting
            )
            if now is not None and not hurried:
                expected = whereabouts.pose(first.stamp) is not None
                wait = _LONGEST_WAIT_FOR_LIVE_SOURCE if expected else _LONGEST_WAIT
                if now - first.arrival < wait and not whereabouts.is_settled(first.stamp):
                    return
            self._store(self._waiting.popleft(), whereabouts)

    def place_late(self, whereabouts: Whereabouts, now: float | None) -> None:
        """Correct those that were stored before their pose came; with `now` None, try them all."""
        for _ in range(len(self._unplaced)):
            first = self._unplaced[0]
            if whereabouts.is_settled(first.stamp):
                place = _place(whereabouts, self._unplaced.popleft().stamp)
                if known := {name: value for name, value in place.items() if value}:
                    self.amend(first, **known)
            elif now is None:
                self._unplaced.rotate(-1)
            elif now - first.arrival > _LATEST_POSE:
                self._unplaced.popleft()
            else:
                return

    def expect_no_poses(self) -> None:
        """Leave what is stored where it is, as the poses to come are of another timeline."""
        self._unplaced.clear()

    def _store(self, sighting: Sighting, whereabouts: Whereabouts) -> None:
        urgent, stamp = sighting.is_incident, sighting.stamp
        fields, sighting.fields, sighting.waiting = sighting.fields, {}, False
        writer, counts = engine_of(self._memory).writer, self._counts[sighting.topic]
        if 'goal_id' in fields:
            known = writer.id_for(goal_id=fields['goal_id'])
        else:
            content = fields.get('image') or repr([fields.get(name) for name in _TOLD]).encode()
            fields.setdefault('key', f'{sighting.topic} {stamp:.6f} {zlib.crc32(content):08x}')
            known = writer.id_for(fields['key'], ns=fields.get('ns'))
        if known and 'goal_id' not in fields:
            counts.skipped[ALREADY_STORED] += 1
            return
        placed = fields.keys() & {'pose', 'geo', 'goal_id'} or whereabouts.is_settled(stamp)
        fields = {'stamp': stamp, 'source': sighting.topic, **_place(whereabouts, stamp), **fields}
        try:
            sighting.id = self._memory.remember(durable=False, **fields)
        except (InvalidInputError, UnavailableError) as error:
            self._skip(sighting.topic, error)
            return
        counts.stored += not known
        if not placed:
            self._unplaced.append(sighting)
        if urgent:
            writer.commit_soon()
        while sighting.unsent:
            self.amend(sighting, **sighting.unsent.pop(0))


def _place(whereabouts: Whereabouts, stamp: float) -> dict[str, Any]:
    return {'pose': whereabouts.pose(stamp), 'geo': whereabouts.geo(stamp)}
