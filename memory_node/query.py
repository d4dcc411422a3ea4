"""What is asked of a memory, and what it answers."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from memory_node import checks, limits
from memory_node.checks import Vector
from memory_node.episode import OUTCOMES, Episode, check_pose
from memory_node.errors import InvalidInputError, LimitError
from memory_node.findings import Lesson, Outcomes, Route, State
from memory_node.geometry import Geo, Pose

ORDERS = ('relevance', 'latest', 'earliest', 'nearest')
CUSTOM_SPACE = 'custom'
_NAME = re.compile(r'[A-Za-z](?:_?[A-Za-z0-9])*')
_LONGEST_NAME = 64
_ARGUMENTS = ('kinds', 'namespaces', 'min_importance', 'near', 'radius')


@dataclass(frozen=True, slots=True)
class Hit:
    """One episode of an answer.

    `parts` gives each signal's share of `score`, and adds up to it. `matches` says whether the
    episode passed the test of being what was asked for. `superseded` marks a report of a state
    that has a newer one. `reliability` and `salience`, its strength now, are from 0 to 1;
    `confidence` puts them in a word: 'high', 'medium', 'low' or 'uncertain'.
    """

    episode: Episode
    score: float
    matches: bool
    parts: Mapping[str, float]
    reliability: float
    superseded: bool = False
    salience: float = 1.0
    confidence: str = ''


@dataclass(frozen=True, slots=True)
class Answer:
    """The result of a recall.

    Attributes:
        verdict: 'found', 'uncertain' or 'none'.
        hits: At most `k` episodes, in the order asked for.
        count: All the matches, not only those in `hits`.
        summary: One sentence.
        complete: False when eviction may have removed matches.
        skipped: The signals that were left out, each with its reason.
        visited: When a place is asked about and nothing matches: whether the robot has been
            there. Otherwise None.
        understood: From `ask`: the call that the question became.
        state, lesson, route, outcomes: That call's own result, where it has one.
    """

    verdict: str
    hits: list[Hit]
    count: int
    summary: str
    complete: bool = True
    skipped: tuple[str, ...] = ()
    visited: bool | None = None
    understood: str = ''
    state: State | None = None
    lesson: Lesson | None = None
    route: Route | None = None
    outcomes: Outcomes | None = None


@dataclass(slots=True)
class Filters:
    """Which episodes are considered at all. Making one checks and cleans its fields."""

    near: Any = None
    radius: float | None = None
    since: float | None = None
    until: float | None = None
    kinds: Any = None
    labels: Any = None
    subject: str | None = None
    outcome: str | None = None
    namespaces: Any = None
    state: str = ''  # As the column has it, in lower case
    happenings: bool = False  # Leave out the episodes that only define a place

    def __post_init__(self) -> None:
        if isinstance(self.near, str):
            checks.word('near', self.near)
        elif self.near is not None and not isinstance(self.near, Pose | Geo):
            self.near = check_pose('near', self.near)
        if self.radius is not None:
            self.radius = checks.number('radius', self.radius, 0)
            if self.near is None:
                raise InvalidInputError('radius needs near, the place that it is measured from')
        if self.since is not None:
            self.since = checks.number('since', self.since)
        if self.until is not None:
            self.until = checks.number('until', self.until)
            if self.since is not None and self.since > self.until:
                raise InvalidInputError(f'since ({self.since}) is after until ({self.until})')
        self.kinds = () if self.kinds is None else checks.words('kinds', self.kinds)
        self.labels = () if self.labels is None else checks.words('labels', self.labels)
        if self.namespaces is not None:
            self.namespaces = checks.words('namespaces', self.namespaces)
        if self.subject is not None:
            self.subject = checks.word('subject', self.subject)
        if self.outcome is not None and checks.word('outcome', self.outcome):
            checks.choice('outcome', self.outcome, OUTCOMES)

    def __bool__(self) -> bool:
        timed = self.since is not None or self.until is not None
        named = self.kinds or self.labels or self.subject or self.outcome or self.namespaces
        return bool(self.near is not None or self.happenings or timed or named)


@dataclass(slots=True)
class Query:
    """A recall's arguments. Making one checks them, but for the files and the embedding.

    A place that `text` names reaches at least `around` metres from its centre.
    """

    filters: Filters
    text: str = ''
    picture: bytes | None = None
    embedding: Vector | None = None
    space: str = CUSTOM_SPACE
    k: int = 10
    order: str = 'relevance'
    deadline: float | None = None
    audio: bytes | None = None
    like: str = ''
    around: float = 0.0
    text_in_pictures: bool = True

    def __post_init__(self) -> None:
        self.text = checks.text('text', self.text).strip()
        self.like = checks.word('like', self.like)
        self.k = check_k(self.k)
        checks.choice('order', self.order, ORDERS)
        if self.deadline is not None:
            self.deadline = checks.number('deadline', self.deadline, 0, 86_400)
        if self.order == 'nearest' and self.filters.near is None:
            raise InvalidInputError("order 'nearest' needs near, the place to measure from")
        if not (self.has_content or self.filters or self.order != 'relevance'):
            raise InvalidInputError(
                'the query is empty: give text, an image, an embedding, a filter or an order'
            )

    @property
    def has_content(self) -> bool:
        """Whether it describes a thing, beyond filters."""
        return (
            bool(self.text or self.picture or self.audio or self.like) or self.embedding is not None
        )


def check_k(value: Any) -> int:
    """Return how many hits are wanted."""
    k = checks.integer('k', value, 1, float('inf'))
    if k > limits.HITS:
        raise LimitError(f'k is {k}; the limit is {limits.HITS}')
    return k


def check_space(space: Any, embedding: Any) -> str:
    """Return the name of the space that a caller's embedding belongs to."""
    name = '' if space is None else checks.word('space', space)
    if embedding is None and name not in ('', CUSTOM_SPACE):
        raise InvalidInputError(f'space {name!r} is given without an embedding')
    return name or CUSTOM_SPACE


def check_name(name: Any) -> str:
    """Return a subscription's name, which is also the last part of its topic."""
    if not _NAME.fullmatch(checks.text('name', name, _LONGEST_NAME)):
        raise InvalidInputError(
            f'name {checks.shown(name)} must start with a letter, and have only letters, digits '
            'and single underscores between them'
        )
    return str(name)


@dataclass(frozen=True)
class StandingQuery:
    """All of its conditions must hold. It needs no model, so testing an episode is quick.

    Without `namespaces` it reads those of one world: the `simulated` one, or the real one.
    """

    text: str
    kinds: tuple[str, ...]
    namespaces: tuple[str, ...]
    min_importance: float
    near: Any
    radius: float | None
    simulated: bool = False

    @classmethod
    def of(
        cls,
        text: str = '',
        *,
        kinds: Any = None,
        namespaces: Any = None,
        min_importance: float = 0.0,
        near: Pose | Geo | str | None = None,
        radius: float | None = None,
        **others: Any,
    ) -> 'StandingQuery':
        """Check a caller's arguments."""
        if others:
            raise checks.unknown('argument', min(others), _ARGUMENTS)
        filters = Filters(near, radius, kinds=kinds, namespaces=namespaces)
        text = checks.text('text', text, limits.QUESTION_BYTES).strip()
        return cls(
            text,
            tuple(sorted(filters.kinds)),
            tuple(sorted(filters.namespaces or ())),
            checks.number('min_importance', min_importance, 0, 1),
            filters.near,
            filters.radius,
        )

    def to_disk(self) -> dict[str, Any]:
        """Return a located query as plain data."""
        plain, near = dict(vars(self)), self.near
        del plain['near']
        if isinstance(near, Pose):
            plain['pose'] = [near.x, near.y, near.z, near.frame, near.map_id]
        elif isinstance(near, Geo):
            plain['geo'] = [near.latitude, near.longitude, near.altitude]
        return plain

    @classmethod
    def from_disk(cls, plain: dict[str, Any]) -> 'StandingQuery':
        """Undo `to_disk`."""
        near: Pose | Geo | None = Geo(*plain['geo']) if 'geo' in plain else None
        if 'pose' in plain:
            x, y, z, frame, map_id = plain['pose']
            near = Pose(x, y, z, frame=frame, map_id=map_id)
        kinds, namespaces = tuple(plain['kinds']), tuple(plain['namespaces'])
        rest = {name: plain[name] for name in ('text', 'min_importance', 'radius', 'simulated')}
        return cls(kinds=kinds, namespaces=namespaces, near=near, **rest)
