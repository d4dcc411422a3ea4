"""What is asked of a memory: filters, queries, and the namespaces that a caller may use."""

import math
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from memory_node import validation
from memory_node.episode import OUTCOMES, check_position
from memory_node.errors import InvalidInputError, LimitError
from memory_node.geometry import Geo, Pose
from memory_node.polygon import Polygon, is_within
from memory_node.validation import Vector

ORDERS = ('relevance', 'latest', 'earliest', 'nearest')
CUSTOM_SPACE = 'custom'
_NAME = re.compile(r'[A-Za-z](?:_?[A-Za-z0-9])*')
_LONGEST_NAME = 64
_ARGUMENTS = ('kinds', 'namespaces', 'min_importance', 'near', 'radius')


Trait = Literal[
    'state',
    'outcome',
    'key',
    'pinned',
    'from_peer',
    'witnessed',
    'position',  # In a frame; a GPS fix does not count
    'attachments',
    'labels',
    'links',  # To other episodes
    'text',  # This and the next three: content for one of our models to embed
    'image',
    'sound',
    'motion',
    'keyframe',  # An image of this robot's, in which it looks for objects
    'target',
    'tracked',  # An object or a change that sightings led to
    'other_vector',  # One that was not made of its text
    'action',  # It has that kind, or an outcome
    'helped',  # A planner said so
    'current',  # It is the newest report on its subject's state
    'protected',  # It is never evicted: pinned, a named place, or current
]


@dataclass
class Filters:
    """Which episodes are considered at all. Making one checks the fields that a caller gives.

    Attributes:
        near: A position or a place's name. Once resolved, a position or a `Polygon`.
        radius: Metres from that position, or from that polygon's edge.
        subjects: Any of these `name_key`s.
        states: Any of these, in lower case.
        frames: Any of these `frame_key`s.
        robots: Recorded by any of these. In a store, every row's is ''.
        handles: One of these rows. Their order is kept.
        links_to: It has a link to this id.
        words: It has all the words of this text, or has it as a label.
        tracked: Objects and changes pass too. Otherwise `kinds` or `handles` must name them.
    """

    near: Any = None
    radius: float | None = None
    since: float | None = None
    until: float | None = None
    kinds: Any = None
    labels: Any = None
    subject: str | None = None
    outcome: str | None = None
    namespaces: Any = None
    not_kinds: Any = None
    states: Collection[str] | None = None
    subjects: Collection[str] | None = None
    outcomes: Collection[str] | None = None
    frames: Collection[str] | None = None
    min_importance: float = 0.0
    handles: Sequence[int] | None = None
    links_to: str = ''
    words: str = ''
    tracked: bool = False
    has: tuple[Trait, ...] = ()
    lacks: tuple[Trait, ...] = ()
    robots: Collection[str] | None = None

    def __post_init__(self) -> None:
        if isinstance(self.near, str):
            validation.word('near', self.near)
        elif self.near is not None:
            self.near = check_position('near', self.near)
        if self.radius is not None:
            self.radius = validation.number('radius', self.radius, 0)
            if self.near is None:
                raise InvalidInputError('radius needs near, the place that it is measured from')
        if self.since is not None:
            self.since = validation.number('since', self.since)
        if self.until is not None:
            self.until = validation.number('until', self.until)
            if self.since is not None and self.since > self.until:
                raise InvalidInputError(f'since ({self.since}) is after until ({self.until})')
        self.kinds = () if self.kinds is None else validation.words('kinds', self.kinds)
        self.labels = () if self.labels is None else validation.words('labels', self.labels)
        if self.not_kinds is not None:
            self.not_kinds = validation.words('not_kinds', self.not_kinds)
        if self.namespaces is not None:
            self.namespaces = validation.words('namespaces', self.namespaces)
        if self.subject is not None:
            self.subject = validation.word('subject', self.subject)
        if self.outcome is not None and validation.word('outcome', self.outcome):
            validation.choice('outcome', self.outcome, OUTCOMES)

    def __bool__(self) -> bool:
        """Tell whether any of a caller's filters is set."""
        timed = self.since is not None or self.until is not None
        named = self.kinds or self.labels or self.subject or self.outcome or self.namespaces
        named = named or self.robots
        return bool(self.near is not None or self.states or self.not_kinds or timed or named)

    def covers(self, position: Pose | Geo | None) -> bool:
        """Tell whether a position passes `near` and `radius`, which `resolve` has prepared."""
        if self.near is None:
            return True
        radius = math.inf if self.radius is None else self.radius
        return position is not None and is_within(position, self.near, radius)

    def where(self, **changes: Any) -> 'Filters':
        """Return a copy with some fields replaced by values that need no check."""
        copy = object.__new__(Filters)
        copy.__dict__ = self.__dict__ | changes
        assert len(copy.__dict__) == len(self.__dict__), changes
        return copy


EVERYTHING = Filters()
HAPPENINGS = Filters(not_kinds='place')  # Without the episodes that only name a place


@dataclass(slots=True)
class Query:
    """A recall's arguments. Making one checks them, but for the files and the embedding.

    A place that `text` names reaches at least `place_radius` metres from its centre, or from its
    edge if it is a polygon.
    """

    filters: Filters
    text: str = ''
    image: bytes | None = None
    embedding: Vector | None = None
    space: str = CUSTOM_SPACE
    k: int = 10
    order: str = 'relevance'
    deadline: float | None = None
    audio: bytes | None = None
    like: str = ''
    place_radius: float = 0.0
    text_in_images: bool = True

    def __post_init__(self) -> None:
        self.text = validation.text('text', self.text).strip()
        self.like = validation.word('like', self.like)
        self.k = check_k(self.k)
        validation.choice('order', self.order, ORDERS)
        if self.deadline is not None:
            self.deadline = validation.number('deadline', self.deadline, 0, 86_400)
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
            bool(self.text or self.image or self.audio or self.like) or self.embedding is not None
        )


def check_k(value: Any) -> int:
    """Return how many hits are wanted."""
    k = validation.integer('k', value, 1, float('inf'))
    if k > validation.MAX_HITS:
        raise LimitError(f'k is {k}; the limit is {validation.MAX_HITS}')
    return k


def check_space(space: Any, embedding: Any) -> str:
    """Return the name of the space that a caller's embedding belongs to."""
    name = '' if space is None else validation.word('space', space)
    if embedding is None and name not in ('', CUSTOM_SPACE):
        raise InvalidInputError(f'space {name!r} is given without an embedding')
    return name or CUSTOM_SPACE


def check_name(name: Any) -> str:
    """Return a subscription's name, which is also the last part of its topic."""
    if not _NAME.fullmatch(validation.text('name', name, _LONGEST_NAME)):
        raise InvalidInputError(
            f'name {validation.shown(name)} must start with a letter, and have only letters, '
            'digits and single underscores between them'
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
            raise validation.unknown('argument', min(others), _ARGUMENTS)
        filters = Filters(near, radius, kinds=kinds, namespaces=namespaces)
        text = validation.text('text', text, validation.MAX_QUESTION_BYTES).strip()
        return cls(
            text,
            tuple(sorted(filters.kinds)),
            tuple(sorted(filters.namespaces or ())),
            validation.number('min_importance', min_importance, 0, 1),
            filters.near,
            filters.radius,
        )

    def to_disk(self) -> dict[str, Any]:
        """Return a located query as plain data."""
        plain, near = dict(vars(self)), self.near
        del plain['near']
        if isinstance(near, Polygon):  # A reader that knows only discs gets one that holds it.
            plain['polygon'] = [[list(corner) for corner in near.corners], self.radius]
            plain['radius'], near = near.extent + (self.radius or 0), near.centre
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
        if near and 'polygon' in plain:
            corners, rest['radius'] = plain['polygon']
            polygon = Polygon(near, tuple((first, second) for first, second in corners))
            return cls(kinds=kinds, namespaces=namespaces, near=polygon, **rest)
        return cls(kinds=kinds, namespaces=namespaces, near=near, **rest)


# Types of arguments. Their marks tell the clients, memctl and the MCP server how each is given.
Names = str | Sequence[str] | None
EpisodeId = Annotated[str, 'id']
Timestamp = Annotated[float | None, 'time']
WavBytes = Annotated[bytes | None, 'audio']
VectorLike = Annotated[Any, 'embedding']


@dataclass(frozen=True, slots=True)
class Scope:
    """It changes what is in `own`, and stores in the first. Where either is empty, any will do."""

    own: tuple[str, ...] = ()
    readable: tuple[str, ...] = ()

    def narrowed(self, ns: str, read: Names) -> 'Scope':
        """Return the scope of a caller within this one."""
        if not validation.word('ns', ns):
            raise InvalidInputError('a scope needs the name of a namespace')
        self.writing({'ns': ns})
        others = () if read is None else validation.words('read', read)
        return Scope((ns,), self.reading(tuple(dict.fromkeys((ns, *others)))))

    def reading(self, namespaces: Names) -> tuple[str, ...]:
        """Return the namespaces to read for a call that names these, or none."""
        named = () if namespaces is None else validation.words('namespaces', namespaces)
        for name in named if self.readable else ():
            if name not in self.readable:
                raise InvalidInputError(
                    f'this caller may read {", ".join(map(repr, self.readable))}, not {name!r}'
                )
        return named or self.readable

    def writing(self, fields: Mapping[str, Any], *, new: bool = True) -> Mapping[str, Any]:
        """Return an episode's fields, in this scope's namespace if it is `new`."""
        if not self.own or not isinstance(fields, Mapping):
            return fields
        if fields.get('ns') not in (None, '', *self.own):
            raise InvalidInputError(
                f'this caller writes to {self.own[0]!r}, not {validation.shown(fields["ns"])}'
            )
        return {**fields, 'ns': self.own[0]} if new else fields
