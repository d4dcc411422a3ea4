"""What the calls return, as plain data for a language model. Nothing is cut yet."""

import math
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from memory_node.episode import DEFAULT_NAMESPACE, Episode
from memory_node.geometry import Geo, Pose
from memory_node.images import IMAGE
from memory_node.results import Answer, Lesson, State
from memory_node.text import wording

Data = dict[str, Any]


@dataclass
class Reply:
    """`head` is always sent. The others are sent as far as there is room, in this order.

    Attributes:
        episodes: The most needed first.
        pictured: The ids of the episodes whose pictures are worth sending.
    """

    head: Data
    procedure: Data | None = None
    episodes: list[Data] = field(default_factory=list)
    pictured: list[str] = field(default_factory=list)

    def add(self, episode: Episode, now: float, **notes: Any) -> None:
        """Add an episode, with what the answer says of it."""
        self.episodes.append(_given({'id': episode.id, **notes, **_told(episode, now)}))
        if IMAGE in episode.attachments:
            self.pictured.append(episode.id)


def of_answer(answer: Answer, now: float) -> Reply:
    """Near misses are sent only with 'uncertain': beside another verdict they would mislead."""
    head = {
        'verdict': answer.verdict,
        'summary': answer.summary,
        'count': answer.count,
        'understood': answer.understood,
        'complete': None if answer.complete else False,
        'visited': answer.visited,
        'skipped': '; '.join(answer.skipped),
    }
    if answer.lesson:
        reply = of_lesson(answer.lesson, '', now)
        reply.head = _given(head)
        return reply
    reply = Reply(_given(head))
    for hit in answer.hits:
        if hit.matches or answer.verdict == 'uncertain':
            matches, superseded = None if hit.matches else False, hit.superseded or None
            notes = {'matches': matches, 'superseded': superseded, 'confidence': hit.confidence}
            reply.add(hit.episode, now, **notes)
    return reply


def of_state(state: State, now: float) -> Reply:
    """A state that has lapsed is 'uncertain'; one that was never reported is 'none'."""
    head = {
        'verdict': 'found' if state.known else 'uncertain' if state.history else 'none',
        'summary': state.summary,
        'value': state.value,
        'since': None if state.since is None else _time(state.since),
        'previous': state.previous,
    }
    reply = Reply(_given(head))
    for episode in state.evidence:
        reply.add(episode, now)
    return reply


def of_lesson(lesson: Lesson | None, subject: str, now: float) -> Reply:
    """The fix goes first, so that it is the last to be cut."""
    if lesson is None:
        return Reply({'verdict': 'none', 'summary': f'No failure of {subject} is remembered.'})
    reply = Reply({'verdict': 'found', 'summary': lesson.summary})
    if known := lesson.procedure:
        names = ('id', 'trigger', 'steps', 'level', 'successes', 'failures')
        reply.procedure = _given(
            {name: getattr(known, name) for name in names} | {'bounds': dict(known.bounds) or None}
        )
    if lesson.fix:
        reply.add(lesson.fix, now, role='fix')
    reply.add(lesson.failure, now, role='failure')
    for episode in lesson.tried:
        reply.add(episode, now, role='tried')
    return reply


def _told(episode: Episode, now: float) -> Data:
    lasted = episode.last_seen - episode.stamp >= 1
    return {
        **{
            name: getattr(episode, name) for name in ('kind', 'text', 'subject', 'state', 'outcome')
        },
        'reasoning': episode.reasoning,
        'rejected': '; '.join(episode.rejected),
        'labels': ', '.join(episode.labels),
        'time': _time(episode.stamp),
        'last_seen': _time(episode.last_seen) if lasted else None,
        'age': wording.ago(episode.last_seen, now),
        'position': _position(episode.target or episode.pose or episode.geo),
        'namespace': None if episode.ns == DEFAULT_NAMESPACE else episode.ns,
    }


def _time(stamp: float) -> str:
    """Say a moment so that `since` and `until` take it back."""
    if not 1e8 <= stamp < 1e11:
        return f'{math.floor(stamp * 10) / 10}'
    return datetime.fromtimestamp(stamp).astimezone().isoformat(timespec='seconds')


def _position(at: Pose | Geo | None) -> Data | None:
    if isinstance(at, Pose):
        metres = {'x': round(at.x, 2), 'y': round(at.y, 2), 'z': round(at.z, 2) or None}
        return _given(metres | {'frame': at.frame, 'map_id': at.map_id})
    return {'latitude': round(at.latitude, 6), 'longitude': round(at.longitude, 6)} if at else None


def _given(data: Data) -> Data:
    return {name: value for name, value in data.items() if value is not None and value != ''}
