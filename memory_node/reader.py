"""The one interface through which a memory is read.

It asks for rows that match and hands out plain values, so a database can implement it as well as
the engine's indexes do.
"""

import math
from abc import abstractmethod
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol, TypeVar, overload

from memory_node import validation
from memory_node.config import Config
from memory_node.episode import Episode
from memory_node.errors import NotFoundError
from memory_node.geometry import Geo, Pose
from memory_node.query import EVERYTHING, Filters, Trait
from memory_node.results import Answer, Hit
from memory_node.validation import Vector

if TYPE_CHECKING:
    from memory_node.places import Places
    from memory_node.prepared_query import PreparedQuery

_View = TypeVar('_View')

# 'newest' and 'oldest' go by `last_seen`, then `stamp`, then the order of writing, which is the
# same on every robot. With `Filters.until`, a later `last_seen` counts as that time.
RowOrder = Literal['any', 'newest', 'oldest']
# 'owner' is the robot, for a report on a state of its own such as its battery; and otherwise ''.
GroupField = Literal['kind', 'subject', 'state', 'outcome', 'ns', 'frame', 'robot', 'owner']


class Row(NamedTuple):
    """The fields of an episode that are indexed, and so cost little to read.

    Attributes:
        handle: A number that no other stored episode has. It may be given anew once this goes.
        number: `Id.number`.
        subject: Its `name_key`.
        state: In lower case.
        valid_for: Infinity for no limit.
        from_peer: Another robot recorded it.
        witnessed: This robot was at its position, or saw it from where it was.
        size: About how many bytes it takes on disk.
        gist: A hash of what it says, without the measurements.
        frame: The `frame_key` of its target, or else of its pose; '' if it has neither.
        latitude: NaN without a GPS fix.
        extent: An object's; 0 for any other episode.
        robot: The robot that recorded it. Only an archive knows that.
    """

    handle: int
    number: int
    seq: int
    kind: str
    subject: str
    state: str
    outcome: str
    ns: str
    stamp: float
    last_seen: float
    valid_for: float
    importance: float
    from_peer: bool
    witnessed: bool
    size: int
    gist: int
    frame: str
    x: float
    y: float
    z: float
    latitude: float
    longitude: float
    extent: float
    seen_count: int
    robot: str = ''

    @property
    def origin(self) -> int:
        """The run that wrote it."""
        return self.number - self.seq

    @property
    def id(self) -> str:
        """Its episode's id."""
        return f'{self.origin:016x}-{self.seq}'

    @property
    def positions(self) -> list[Pose | Geo]:
        """Where it is: in its frame, on the Earth, both or neither."""
        frame, _, map_id = self.frame.partition('\0')
        local = [Pose(self.x, self.y, self.z, frame=frame, map_id=map_id)] if frame else []
        return (
            [*local] if math.isnan(self.latitude) else [*local, Geo(self.latitude, self.longitude)]
        )


class Rows(Sequence[Row]):
    """The result of a selection.

    It may be kept after its snapshot ends. Iterating over it then skips the episodes that are gone.
    """

    @overload
    def __getitem__(self, at: int) -> Row: ...
    @overload
    def __getitem__(self, at: slice) -> 'Rows': ...
    @abstractmethod
    def __getitem__(self, at: int | slice) -> 'Row | Rows': ...

    def field(self, name: str) -> list[Any]:
        """Return one field of every row. Call it within the snapshot."""
        return [getattr(row, name) for row in self]

    def outcomes(self) -> Counter[str]:
        """Count the rows with each outcome. Call it within the snapshot."""
        return Counter(self.field('outcome'))


class Matches(NamedTuple):
    """What a search found.

    Attributes:
        hits: The first `k`, in order.
        used: The hits that match.
        matching: All that match.
        total: How many episodes those stand for. A summary stands for several.
        missed: If none matches, all that pass the filters.
        has_near_miss: One of those nearly matches.
        is_capped: Counting stopped at `total`, and there are more.
    """

    hits: list[Hit]
    used: Rows
    matching: Rows
    total: int
    missed: Rows
    has_near_miss: bool
    is_capped: bool = False


class Snapshot(Protocol):
    """A consistent view of a memory, held for one query. Writers wait meanwhile, so be brief.

    Attributes:
        now: The present, on the timeline that stamps are read on.
        named_robots: Those that it has been narrowed to, if it has been.
    """

    now: float
    named_robots: tuple[str, ...] | None

    @property
    def config(self) -> Config:
        """The settings."""

    @property
    def origin(self) -> int:
        """The run that is reading."""

    @property
    def revision(self) -> int:
        """A number that changes whenever an episode is stored, changed or removed."""

    @property
    def evicted_until(self) -> float | None:
        """The `last_seen` of the newest episode that was evicted, if any was."""

    @property
    def is_clock_set(self) -> bool:
        """False while it is not known how much time has passed since the earlier runs."""

    @property
    def places(self) -> 'Places':
        """The named places."""

    @property
    def robots(self) -> tuple[str, ...]:
        """The robots whose episodes it has, in an archive. A store knows no names."""

    def of_robot(self, name: str) -> 'Snapshot':
        """Return the same moment with one robot's episodes, track and logbook. A store is that."""

    def view(self, of_class: type[_View]) -> _View:
        """Return a derived view."""

    def world(self) -> tuple[str, ...]:
        """Return the namespaces to read for a call that names none: the real or the simulated.

        It is empty if the memory has no others.
        """

    def on_current_map(self, pose: Pose) -> Pose:
        """Give a pose without a `map_id` the current map, or odometry run, of its frame."""

    def stored_time(self, reading: float) -> float:
        """Put a reading of this run's clock on the timeline that stamps are read on."""

    def select(self, filters: Filters, order: RowOrder = 'any', limit: int | None = None) -> Rows:
        """Return the rows that pass some filters, which `resolve` has prepared."""

    def count(self, filters: Filters) -> int:
        """Return how many rows pass."""

    def count_by(self, field: GroupField, filters: Filters) -> dict[str, int]:
        """Return how many of the rows that pass have each value of a field."""

    def find(self, episode_id: str) -> Row | None:
        """Return the row of an id."""

    def linked(self, row: Row) -> Rows:
        """Return the rows that one links to, and those that link to it.

        Objects and changes link to what shows them, but are not given among its links.
        """

    def neighbours(self, row: Row, filters: Filters, k: int) -> tuple[Rows, Rows]:
        """Return the `k` rows just before one and the `k` just after, the closest first.

        An action counts from its end, since what came before a failure is what led up to it.
        """

    def earlier_states(self, reports: Rows, filters: Filters) -> list[str]:
        """Return the value of the report before each on its state, among those that pass; or ''."""

    def get(self, episode_id: str) -> Episode:
        """Return an episode.

        Raises:
            NotFoundError: No episode has that id.
            StoreError: It is damaged.
        """

    def read(self, rows: Iterable[Row]) -> list[Episode]:
        """Return the episodes of some rows in order, without those that are gone or damaged."""

    def attachment(self, episode_id: str, name: str) -> bytes:
        """Return the data of an attachment.

        Raises:
            NotFoundError: There is no such episode or attachment.
            StoreError: It is damaged.
        """

    def vectors(self, row: Row) -> dict[str, Vector]:
        """Return an episode's embeddings by space, without those of regions and objects."""

    def stored_vectors(self, handles: list[int], space: str) -> dict[int, Vector]:
        """Return by handle some rows' vectors in a space, at their stored precision."""

    def tracking(self, episode_id: str) -> Mapping[str, Any] | None:
        """Return what the tracker keeps of an object; None if that is another robot's."""

    def spaces(self) -> dict[str, int]:
        """Return how many vectors each space has."""

    def has_word(self, term: str) -> bool:
        """Tell whether any episode has a term."""

    def has_label(self, key: str) -> bool:
        """Tell whether any episode has a label, given by its `name_key`."""

    def count_word(self, term: str, *, describing: str = '', without: str = '') -> int:
        """Count the episodes with a term: all, those where it describes another, or lacking one."""

    def search(self, prepared: 'PreparedQuery') -> Matches:
        """Filter, match and rank."""

    def search_attempts(self, prepared: 'PreparedQuery', of_goal: Filters | None) -> Matches:
        """Rank by place and image the actions `of_goal`, or else those with the query's words."""

    def nearest(
        self, vector: Vector, space: str, k: int, filters: Filters
    ) -> list[tuple[str, float]]:
        """Return the ids and cosines of the `k` most similar vectors that pass the filters."""

    def closest(self, vector: Vector, space: str, k: int, filters: Filters) -> Rows:
        """Return about the same as `nearest`, as rows."""

    def count_unembedded(self, rows: Rows, content: Trait, space: str) -> int:
        """Count the rows that have some content, such as 'image', but no vector in a space."""

    def as_hits(self, episodes: Iterable[Episode]) -> list[Hit]:
        """Add reliability and salience to episodes that were picked without a search."""

    def strengths(self, rows: Rows, *, for_eviction: bool = False) -> list[float]:
        """Return how strong each is now. For eviction, a fix counts as much as a failure."""


class Reader(Protocol):
    """A source of snapshots. Threads may share one."""

    def snapshot(self) -> AbstractContextManager[Snapshot]:
        """Hold the memory still. A thread may nest these, but must not wait for disk or models."""


def resolve(snapshot: Snapshot, filters: Filters, *, default_radius: bool = True) -> Filters:
    """Return a caller's filters with a position or a polygon for a name, and with stored times.

    Raises:
        NotFoundError: No place has the name.
    """
    near, radius, since, until = filters.near, filters.radius, filters.since, filters.until
    if near is None and (snapshot.is_clock_set or (since is None and until is None)):
        return filters
    reach = snapshot.config.near_radius
    if isinstance(near, str):
        place = snapshot.places.named(near, filters.namespaces)
        if place is None:
            raise NotFoundError(f'no place is named {near!r}')
        # A polygon says where the place ends. Any more would take in the next aisle.
        near, reach = place.bounds(0.0 if place.polygon else reach)
    elif isinstance(near, Pose):
        near = snapshot.on_current_map(near)
    if near is not None and radius is None and default_radius:
        radius = reach
    since, until = since and snapshot.stored_time(since), until and snapshot.stored_time(until)
    return filters.where(near=near, radius=radius, since=since, until=until)


def newest_of(snapshot: Snapshot, any_of: Iterable[Filters], limit: int | None = None) -> Rows:
    """Return the newest rows that pass any of several filters, each once."""
    found = (snapshot.select(filters, 'newest', limit).field('handle') for filters in any_of)
    return snapshot.select(EVERYTHING.where(handles=list(set().union(*found))), 'newest', limit)


def require(snapshot: Snapshot, episode_id: str) -> Row:
    """Return the row of an id, or raise `NotFoundError`."""
    if row := snapshot.find(validation.word('id', episode_id)):
        return row
    raise not_found(episode_id)


def not_found(episode_id: str) -> NotFoundError:
    """Make the error for an id that names nothing."""
    return NotFoundError(f'unknown id {validation.shown(episode_id)}: no episode has it')


def listing(
    snapshot: Snapshot, episodes: Iterable[Episode], summary: str, understood: str = '', **more: Any
) -> Answer:
    """Make the answer of a call that picks its episodes without scoring them."""
    hits = snapshot.as_hits(episodes)
    verdict = 'found' if hits else 'none'
    return Answer(verdict, hits, len(hits), summary, understood=understood, **more)
