"""A call's result as a reply for a language model, cut to a budget of tokens."""

import json
import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any

from memory_node.cli.output import NO_LESSON
from memory_node.episode import DEFAULT_NAMESPACE, OBJECT_MAP, Episode
from memory_node.errors import MemoryNodeError
from memory_node.geometry import Geo, Pose
from memory_node.images import IMAGE
from memory_node.report import objects
from memory_node.report.media import encode_thumbnail, thumbnail
from memory_node.results import Answer, Lesson, Situation, State, Story
from memory_node.text import wording

Data = dict[str, Any]
MIN_TOKENS = 300
# Each model has its own tokenizer. JSON full of ids and times is denser than prose.
_BYTES_PER_TOKEN = 2
_PIXELS_PER_TOKEN = 750
_IMAGE_SIDE = 384
_MIN_TEXT_BYTES = 40
_EPISODES_BEFORE_IMAGES = 3


@dataclass
class ToolReply:
    """`head` is always sent. The others are sent as far as there is room, in this order.

    Attributes:
        episodes: The most needed first.
        with_image: The ids of the episodes whose images are worth sending.
    """

    head: Data
    procedure: Data | None = None
    episodes: list[Data] = field(default_factory=list)
    with_image: list[str] = field(default_factory=list)

    def add(self, episode: Episode, now: float, **notes: Any) -> None:
        """Add an episode, with what the answer says of it."""
        self.episodes.append(
            _without_empty({'id': episode.id, **notes, **_episode_data(episode, now)})
        )
        if frame_of(episode):
            self.with_image.append(episode.id)


def frame_of(episode: Episode) -> str:
    """Return the id of the episode whose image shows this one, or ''."""
    if IMAGE in episode.attachments:
        return episode.id
    is_boxed = episode.source == OBJECT_MAP and objects.box_of(episode)
    return objects.best_frame(episode) if is_boxed else ''


def _of_answer(answer: Answer, asked: Data, now: float) -> ToolReply:
    """Near misses are sent only with 'uncertain': beside another verdict they would mislead."""
    head = {
        'verdict': answer.verdict,
        'summary': answer.summary,
        'count': answer.count,
        'goal': answer.goal and _goal(answer.goal),
        'understood': answer.understood,
        'complete': None if answer.complete else False,
        'visited': answer.visited,
        'skipped': '; '.join(answer.skipped),
    }
    if answer.lesson:
        reply = _of_lesson(answer.lesson, asked, now)
        reply.head = _without_empty(head)
        return reply
    reply = ToolReply(_without_empty(head))
    for hit in answer.hits:
        if hit.matches or answer.verdict == 'uncertain':
            matches, superseded = None if hit.matches else False, hit.superseded or None
            notes = {'matches': matches, 'superseded': superseded, 'confidence': hit.confidence}
            reply.add(hit.episode, now, **notes, robot=hit.robot)
    return reply


def _of_state(state: State, asked: Data, now: float) -> ToolReply:
    """A state that has lapsed is 'uncertain'; one that was never reported is 'none'."""
    head = {
        'verdict': 'found' if state.known else 'uncertain' if state.history else 'none',
        'summary': state.summary,
        'value': state.value,
        'since': None if state.since is None else _time(state.since),
        'previous': state.previous,
    }
    reply = ToolReply(_without_empty(head))
    for episode in state.evidence:
        reply.add(episode, now)
    return reply


def _of_situation(found: Situation, asked: Data, now: float) -> ToolReply:
    """It is 'uncertain' if all that is known is from another time."""
    stamps = [stamp for stamp in (found.pose_stamp, found.battery_stamp) if stamp is not None]
    is_known = found.recording or found.doing or any(abs(found.stamp - t) < 1 for t in stamps)
    head = {
        'verdict': 'found' if is_known else 'uncertain' if stamps or found.last_action else 'none',
        'summary': found.summary,
        'position': _goal(found.pose) if found.pose else _position(found.geo),
        'position_time': None if found.pose_stamp is None else _time(found.pose_stamp),
        'place': found.place,
        'battery': _rounded(found.battery, 2),
        'charging': found.charging,
    }
    reply = ToolReply(_without_empty(head))
    for episode in found.doing:
        reply.add(episode, now, role='doing')
    if found.last_action:
        reply.add(found.last_action, now, role='last action')
    return reply


def _of_story(story: Story, asked: Data, now: float) -> ToolReply:
    """The places are only in the summary, which is cut to fit. The newest incident goes first."""
    head = {
        'verdict': 'none' if story.since is None else 'found',
        'summary': story.summary,
        'since': None if story.since is None else _time(story.since),
        'until': None if story.until is None else _time(story.until),
        'metres': _rounded(story.distance, 1),
        'incidents': story.incident_count,
        'senses': ' '.join(story.senses),
        'complete': None if story.complete else False,
    }
    reply = ToolReply(_without_empty(head))
    roles = {'incident': story.incidents, 'change': story.changes, 'action': story.actions}
    sent = set()
    for role, episodes in roles.items():
        for episode in reversed(episodes):
            if episode.id not in sent:
                sent.add(episode.id)
                reply.add(episode, now, role=role)
    return reply


def _of_lesson(lesson: Lesson | None, asked: Data, now: float) -> ToolReply:
    """The fix goes first, so that it is the last to be cut."""
    if lesson is None:
        return ToolReply({'verdict': 'none', 'summary': NO_LESSON.format_map(asked)})
    reply = ToolReply({'verdict': 'found', 'summary': lesson.summary})
    if known := lesson.procedure:
        names = ('id', 'trigger', 'steps', 'level', 'successes', 'failures')
        reply.procedure = _without_empty(
            {name: getattr(known, name) for name in names} | {'bounds': dict(known.bounds) or None}
        )
    if lesson.fix:
        reply.add(lesson.fix, now, role='fix')
    reply.add(lesson.failure, now, role='failure')
    for episode in lesson.tried:
        reply.add(episode, now, role='tried')
    return reply


# By the type of a call's result. Each is given the result, the call's arguments and the time.
REPLIES: dict[type, Callable[[Any, Data, float], ToolReply]] = {
    Answer: _of_answer,
    State: _of_state,
    Situation: _of_situation,
    Story: _of_story,
    Lesson: _of_lesson,
}


def _episode_data(episode: Episode, now: float) -> Data:
    lasted = episode.last_seen - episode.stamp >= 1
    is_unplaced = episode.source == OBJECT_MAP and not episode.target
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
        'seen_from' if is_unplaced else 'position': _position(
            episode.target or episode.pose or episode.geo
        ),
        'namespace': None if episode.ns == DEFAULT_NAMESPACE else episode.ns,
    }


def _time(stamp: float) -> str:
    """Format a time so that `since` and `until` accept it."""
    if not 1e8 <= stamp < 1e11:
        return f'{math.floor(stamp * 10) / 10}'
    return datetime.fromtimestamp(stamp).astimezone().isoformat(timespec='seconds')


def _position(at: Pose | Geo | None) -> Data | None:
    if isinstance(at, Pose):
        metres = {'x': round(at.x, 2), 'y': round(at.y, 2), 'z': round(at.z, 2) or None}
        return _without_empty(metres | {'frame': at.frame, 'map_id': at.map_id})
    return {'latitude': round(at.latitude, 6), 'longitude': round(at.longitude, 6)} if at else None


def _rounded(number: float | None, digits: int) -> float | None:
    return None if number is None else round(number, digits)


def _goal(pose: Pose) -> Data:
    return {**(_position(pose) or {}), 'yaw': round(pose.yaw, 2)}


def _without_empty(data: Data) -> Data:
    return {name: value for name, value in data.items() if value is not None and value != ''}


@dataclass(frozen=True)
class ReplyBudget:
    """The most that one reply may hold."""

    tokens: int
    images: int


@dataclass(frozen=True)
class FittedReply:
    """A reply with some of its parts, and no text of more than `longest` bytes.

    `images` maps an episode's id to a JPEG and its cost in tokens.
    """

    reply: ToolReply
    longest: int
    procedure: bool = False
    episodes: int = 0
    images: dict[str, tuple[bytes, int]] = field(default_factory=dict)

    def text(self) -> str:
        """Return the JSON."""
        reply = self.reply
        # The summary is the answer, so it keeps more than another text.
        head = _shortened(reply.head, self.longest)
        head['summary'] = _clipped(reply.head['summary'], 4 * self.longest)
        episodes = [_shortened(one, self.longest) for one in reply.episodes[: self.episodes]]
        pairs = zip([head, *episodes], [reply.head, *reply.episodes], strict=False)
        cut = {
            'episodes': len(reply.episodes) - self.episodes,
            'images': len(reply.with_image) - len(self.images),
            'texts': sum(kept[name] != whole[name] for kept, whole in pairs for name in kept),
            'procedure': int(bool(reply.procedure) and not self.procedure),
        }
        parts = {
            'procedure': self.procedure and reply.procedure,
            'episodes': episodes,
            'images': list(self.images),
            'cut': {name: count for name, count in cut.items() if count},
        }
        return _json(head | {name: part for name, part in parts.items() if part})

    def tokens(self) -> int:
        """Estimate what it costs a model to read."""
        words = math.ceil(len(self.text().encode()) / _BYTES_PER_TOKEN)
        return words + sum(cost for _, cost in self.images.values())


def fit(reply: ToolReply, budget: ReplyBudget, image_of: Callable[[str], bytes]) -> FittedReply:
    """Keep the verdict; then the procedure, the first episodes, their images, and the rest.

    A procedure is whole or absent, because some of the steps are not the fix.
    """
    first = min(len(reply.episodes), _EPISODES_BEFORE_IMAGES)
    fitted = FittedReply(reply, budget.tokens * _BYTES_PER_TOKEN, bool(reply.procedure), first)
    while fitted.tokens() > budget.tokens and fitted.longest > _MIN_TEXT_BYTES:
        fitted = replace(fitted, longest=max(_MIN_TEXT_BYTES, fitted.longest * 2 // 3))
    fitted = replace(fitted, procedure=False, episodes=0)

    def keep(larger: FittedReply) -> bool:
        nonlocal fitted
        fits = larger.tokens() <= budget.tokens
        fitted = larger if fits else fitted
        return fits

    keep(replace(fitted, procedure=bool(reply.procedure)))
    waiting = []
    for count, episode in enumerate(reply.episodes, 1):
        if not keep(replace(fitted, episodes=count)):
            break
        waiting += [episode['id']] if episode.get('id') in reply.with_image else []
        while count >= first and waiting and len(fitted.images) < budget.images:
            episode_id = waiting.pop(0)
            if image := _image(image_of, episode_id):
                keep(replace(fitted, images=fitted.images | {episode_id: image}))
    return fitted


def _image(image_of: Callable[[str], bytes], episode_id: str) -> tuple[bytes, int] | None:
    try:
        image = thumbnail(image_of(episode_id), _IMAGE_SIDE)
    except MemoryNodeError:  # Just evicted, or damaged. The words still answer.
        return None
    height, width = image.shape[:2]
    return encode_thumbnail(image), math.ceil(height * width / _PIXELS_PER_TOKEN)


def _shortened(data: Data, longest: int) -> Data:
    return {
        name: _clipped(value, longest) if isinstance(value, str) else value
        for name, value in data.items()
    }


def _clipped(text: str, longest: int) -> str:
    """Measure it as it is sent, where a control character takes six bytes."""
    kept = text[:longest]
    while (size := len(_json(kept).encode()) - 2) > longest:
        kept = kept[: len(kept) * longest // size]
    return text if kept == text else f'{kept}…'


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(',', ':'))
