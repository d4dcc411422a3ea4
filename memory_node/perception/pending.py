"""Episodes on their way to the store. Each waits briefly for the pose at its stamp."""

import zlib
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from memory_node import places
from memory_node.corrections import PoseCorrection
from memory_node.draft import MeasuredPose
from memory_node.episode import INCIDENT_IMPORTANCE, Episode
from memory_node.errors import InvalidInputError, NotFoundError, UnavailableError
from memory_node.geometry import Pose
from memory_node.memory import Memory, engine_of
from memory_node.perception.localization.resolver import PoseResolver
from memory_node.perception.topics import TopicCounts

ALREADY_STORED = 'already stored'
_INCIDENT_WAIT = 0.1
_PART_OF_INCIDENT = 0.7
_MAX_WAIT = 0.5
_MAX_WAIT_WITH_POSE_SOURCE = 1.5
_MAX_WAITING = 200
_MAX_POSE_DELAY = 30.0  # Reliable DDS stalls a topic until it has resent a lost message.
_MAX_UNPLACED = 1000
_KEY_FIELDS = ('text', 'subject', 'state')


@dataclass(eq=False)
class PendingEpisode:
    """An episode that a sense has emitted.

    `id` is set when it is stored, and stays empty if the store had it already. `unsent` holds the
    amendments that were made while it was waiting. `whole` is the incident that it is part of.
    """

    topic: str
    stamp: float
    fields: dict[str, Any]
    arrival: float = 0.0
    id: str = ''
    waiting: bool = True
    is_goal: bool = False
    whole: 'PendingEpisode | None' = None
    unsent: list[dict[str, Any]] = field(default_factory=list)
    on_stored: list[Callable[[], None]] = field(default_factory=list)

    @property
    def is_incident(self) -> bool:
        """Whether it is a failure or a severe event. Valid only while it is waiting."""
        severe = self.fields.get('importance', 0) >= INCIDENT_IMPORTANCE
        return bool(severe or self.fields.get('outcome') == 'failed')


class PendingEpisodes:
    """Stores episodes in order, each with its pose, and passes later amendments on to them.

    A pose or a target that a sense gives is taken to rest on the robot's pose at the episode's
    stamp, and follows loop closures. A goal's destination and what a user's code gives do not.

    Attributes:
        user_defined: The topics that a rule or a translator reads.
    """

    def __init__(
        self,
        memory: Memory,
        counts: dict[str, TopicCounts],
        skip: Callable[[str, Exception], None],
    ) -> None:
        self.user_defined: set[str] = set()
        self._memory = memory
        self._correction = PoseCorrection.none()  # All of this epoch
        self._counts = counts
        self._skip = skip
        self._waiting: deque[PendingEpisode] = deque()
        self._unplaced: deque[PendingEpisode] = deque(maxlen=_MAX_UNPLACED)

    def __len__(self) -> int:
        return len(self._waiting)

    def put(self, episode: PendingEpisode) -> None:
        """Queue an episode."""
        episode.is_goal = 'goal_id' in episode.fields and episode.topic not in self.user_defined
        self._waiting.append(episode)

    def stored_goal(self, goal_id: str) -> Episode | None:
        """Return the episode that a goal has in the store."""
        with suppress(NotFoundError):
            if known := engine_of(self._memory).writer.id_for(goal_id=goal_id):
                return self._memory.get(known)
        return None

    def amend(self, episode: PendingEpisode, **fields: Any) -> None:
        """Add to an episode, whether or not it is stored yet."""
        if episode.waiting:
            episode.unsent.append(fields)
        elif episode.id:
            try:
                self._memory.amend(episode.id, durable=False, **self._marked(episode, fields))
            except NotFoundError:  # Evicted or forgotten since
                episode.id = ''
            except (InvalidInputError, UnavailableError) as error:
                self._skip(episode.topic, error)

    def link(self, episode: PendingEpisode, how: str, to: PendingEpisode, **fields: Any) -> None:
        """Link an episode to another, and amend it, as soon as the other has an id."""

        def add() -> None:
            if to.id:
                self.amend(episode, links=[(how, to.id)], **fields)

        if to.waiting:
            to.on_stored.append(add)
        else:
            add()

    def make_part(self, event: PendingEpisode, *, of: PendingEpisode) -> None:
        """Make an event part of an incident, so that it is no second one."""
        event.whole = of
        if event.waiting:
            event.fields['importance'] = _PART_OF_INCIDENT
        self.link(event, 'part_of', of, importance=_PART_OF_INCIDENT)

    def correct_poses(self, correction: PoseCorrection) -> PoseCorrection:
        """Correct the stored episodes and those that wait. Returns the epoch's whole correction."""
        self._correction = engine_of(self._memory).writer.correct_poses(correction)
        for episode in self._waiting:
            for fields in () if episode.is_goal else (episode.fields, *episode.unsent):
                for name in self._measured(episode, fields):
                    fields[name] = correction.apply(episode.stamp, fields[name])
        return self._correction

    def release(self, poses: PoseResolver, now: float | None) -> None:
        """Store the episodes that need wait no longer, in order; with `now` None, all of them."""
        while self._waiting and (now is None or self._is_due(self._waiting[0], poses, now)):
            self._store(self._waiting.popleft(), poses)

    def correct_late_poses(self, poses: PoseResolver, now: float | None) -> None:
        """Amend episodes that were stored before their pose came; with `now` None, try all."""
        for _ in range(len(self._unplaced)):
            first = self._unplaced[0]
            if poses.has_caught_up(first.stamp):
                place = _place(poses, self._unplaced.popleft().stamp)
                if known := {name: value for name, value in place.items() if value}:
                    self.amend(first, **known)
            elif now is None:
                self._unplaced.rotate(-1)
            elif now - first.arrival > _MAX_POSE_DELAY:
                self._unplaced.popleft()
            else:
                return

    def begin_epoch(self) -> None:
        """Stop waiting for late poses and corrections: those to come are of another time or map."""
        self._unplaced.clear()
        self._correction = PoseCorrection.none()
        if not (engine := engine_of(self._memory)).read_only:
            engine.writer.begin_epoch()

    def _measured(self, episode: PendingEpisode, fields: dict[str, Any]) -> list[str]:
        """Return which of some fields of an episode rest on the robot's pose."""
        names = () if episode.topic in self.user_defined else ('pose', 'target')
        return [name for name in names if isinstance(fields.get(name), Pose)]

    def _marked(self, episode: PendingEpisode, fields: dict[str, Any]) -> dict[str, Any]:
        """Return the fields with each measured pose marked as such."""
        if not episode.is_goal:
            names = self._measured(episode, fields)
            return fields | {name: MeasuredPose(fields[name], episode.stamp) for name in names}
        if not isinstance(pose := fields.get('pose'), Pose):
            return fields
        # A goal keeps the pose that it had as it began or ended, whatever has been corrected since.
        time = (fields.get('outcome') and fields.get('last_seen')) or episode.stamp
        return fields | {'pose': MeasuredPose(self._correction.apply(time, pose), time)}

    def _is_due(self, episode: PendingEpisode, poses: PoseResolver, now: float) -> bool:
        """Tell whether its pose has arrived or timed out, or the queue cannot wait for it."""
        if len(self._waiting) > _MAX_WAITING or any(
            one.is_incident and now - one.arrival >= _INCIDENT_WAIT for one in self._waiting
        ):
            return True
        has_source = poses.pose(episode.stamp) is not None
        timeout = _MAX_WAIT_WITH_POSE_SOURCE if has_source else _MAX_WAIT
        return now - episode.arrival >= timeout or poses.has_caught_up(episode.stamp)

    def _store(self, episode: PendingEpisode, poses: PoseResolver) -> None:
        """Skip a duplicate, add the pose, call `Memory.remember`, and apply early amendments."""
        urgent, stamp, counts = episode.is_incident, episode.stamp, self._counts[episode.topic]
        fields, episode.fields, episode.waiting = episode.fields, {}, False

        known = self._stored_id(episode, fields)
        if known and 'goal_id' not in fields:
            counts.skipped[ALREADY_STORED] += 1
            return

        pose_is_final = fields.keys() & {'pose', 'geo', 'goal_id'} or poses.has_caught_up(stamp)
        place = _place(poses, stamp)
        if fields.get('kind') == places.KIND:  # A named place stays where it was put.
            place['pose'] = poses.pose(stamp)
        fields = {'stamp': stamp, 'source': episode.topic, **place, **self._marked(episode, fields)}
        try:
            episode.id = self._memory.remember(durable=False, **fields)
        except (InvalidInputError, UnavailableError) as error:
            self._skip(episode.topic, error)
            return
        counts.stored += not known

        if not pose_is_final:
            self._unplaced.append(episode)
        if urgent:
            engine_of(self._memory).writer.commit_soon()
        while episode.unsent:
            self.amend(episode, **episode.unsent.pop(0))
        while episode.on_stored:
            episode.on_stored.pop(0)()

    def _stored_id(self, episode: PendingEpisode, fields: dict[str, Any]) -> str | None:
        """Give `fields` a key, so that a bag read twice is stored once, and look that key up."""
        writer = engine_of(self._memory).writer
        if 'goal_id' in fields:
            return writer.id_for(goal_id=fields['goal_id'])
        content = fields.get('image') or repr([fields.get(name) for name in _KEY_FIELDS]).encode()
        fields.setdefault('key', f'{episode.topic} {episode.stamp:.6f} {zlib.crc32(content):08x}')
        return writer.id_for(fields['key'], ns=fields.get('ns'))


def _place(poses: PoseResolver, stamp: float) -> dict[str, Any]:
    pose = poses.pose(stamp)
    return {'pose': pose and MeasuredPose(pose, stamp), 'geo': poses.geo(stamp)}
