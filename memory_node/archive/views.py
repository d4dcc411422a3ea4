"""The derived views over the archive: each robot's own values, or totals over all of them."""

from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, NoReturn, cast

from memory_node import intervals
from memory_node.archive import conditions
from memory_node.archive.database import ArchiveError
from memory_node.archive.sql import TRUE, Sql, all_of, among, sql, unescaped
from memory_node.archive.transaction import Transaction
from memory_node.derived.coverage import Coverage
from memory_node.derived.evictions import Evictions
from memory_node.derived.footsteps import Footsteps
from memory_node.derived.logbook import Logbook
from memory_node.derived.occupancy import OccupancyMaps
from memory_node.derived.tallies import Tallies, Tally, Trends
from memory_node.derived.track import ThinnedTrack, Track
from memory_node.derived.travel import History, Travel
from memory_node.derived.unread import UnreadTopics
from memory_node.derived.view import DerivedView, ViewKey
from memory_node.geometry import Pose, is_odometry, is_run
from memory_node.polygon import Anchor, Polygon
from memory_node.results import Outcomes
from memory_node.storage import values
from memory_node.text.terms import name_key

if TYPE_CHECKING:
    from collections.abc import Sequence

    from memory_node.archive.snapshot import ArchiveSnapshot

_FOOTSTEP_PAGES = 400  # The newest. Each has about 25 m of track.
_TREND = 10


def load(cls: type[DerivedView], snapshot: 'ArchiveSnapshot') -> DerivedView:
    """Make a view for the robots of a snapshot."""
    txn, scope = snapshot.txn, snapshot.scope
    table = _Table(txn, cls.name, scope)
    view: DerivedView = _IN_PLACE_OF.get(cls, cls)(table, snapshot)
    if issubclass(cls, ThinnedTrack | Coverage):
        table.load_spans(view, by_store=cls is Coverage)
    elif cls in (Logbook, UnreadTopics) and len(snapshot.robots) == 1:
        table.load_values(view, Sql('last'))
    elif cls is OccupancyMaps:
        newest = 'SELECT DISTINCT ON (key) key, value FROM memory.views WHERE {} ORDER BY key, {}'
        for key, value in txn.rows(newest, table.where, Sql('change DESC')):
            view.load(tuple(values.unpack(key)), values.unpack(value), 0)
    elif cls is Evictions:
        _load_losses(view, txn, scope)
    elif cls is Footsteps:
        track = Track(table := _Table(txn, Track.name, scope), snapshot)
        table.load_values(track, sql('last DESC LIMIT {}', _FOOTSTEP_PAGES))
        view.snapshot = cast(Any, SimpleNamespace(origin=0, view=lambda _: track))
    return view


class _Table:
    """A `ViewTable` over several stores, which can only be read."""

    budget = 0

    def __init__(self, txn: Transaction, name: str, scope: Sql) -> None:
        self.txn, self.scope = txn, scope
        stores = sql('store IN (SELECT id FROM memory.stores WHERE {})', scope)
        self.where = all_of((among('view', [name]), TRUE if scope == TRUE else stores))
        self._stored: dict[ViewKey, tuple[int, bytes]] = {}
        self._values: dict[ViewKey, Any] = {}

    def load_spans(self, view: DerivedView, *, by_store: bool) -> None:
        """Give a paged view its spans. `by_store` keeps apart pages that have the same key."""
        spans = 'SELECT store, key, first, last FROM memory.views WHERE {} ORDER BY change'
        for store, packed, *span in self.txn.rows(spans, self.where):
            key = (*values.unpack(packed), *[store] * by_store)
            self._stored[key] = store, packed
            view.load(key, span, 0)

    def load_values(self, view: DerivedView, order: Sql) -> None:
        """Give a view whole values."""
        read = 'SELECT key, value FROM memory.views WHERE {} ORDER BY {}'
        for packed, value in self.txn.rows(read, self.where, order):
            self._values[key := tuple(values.unpack(packed))] = values.unpack(value)
            view.load(key, self._values[key], 0)

    def get(self, key: ViewKey) -> Any:
        if key not in self._stored:
            return self._values.get(key)
        read = 'SELECT value FROM memory.views WHERE {} AND store = {} AND key = {}'
        packed = self.txn.value(read, self.where, *self._stored[key])
        return packed and values.unpack(packed)

    def put(self, key: ViewKey, value: Any) -> NoReturn:
        raise ArchiveError('the archive is open read-only')

    def delete(self, key: ViewKey) -> None:
        self.put(key, None)


class _Tallies(Tallies):
    """Its `counts` only name the subjects. The database adds them up."""

    table: _Table

    def __init__(self, table: _Table, snapshot: 'ArchiveSnapshot') -> None:
        super().__init__(table, snapshot)
        each_once = """
            WITH RECURSIVE names AS (
                SELECT min(subject) AS name FROM memory.tallies
                UNION ALL SELECT (SELECT min(subject) FROM memory.tallies WHERE subject > name)
                FROM names WHERE name IS NOT NULL
            ) SELECT name FROM names WHERE name IS NOT NULL
        """
        for (name,) in table.txn.rows(each_once):
            self.load(Tally('', unescaped(name), '', 0, ''), 1, 0)

    def outcomes(
        self, subjects: set[str] | None, place: str, namespaces: 'Sequence[str]'
    ) -> Outcomes:
        tests = [self.table.scope, among('ns', namespaces) if namespaces else TRUE]
        if subjects is not None:
            names = (one.subject for one in self.counts if name_key(one.subject) in subjects)
            tests.append(among('subject', names))
        sums = """
            SELECT subject, place, outcome, sum(count)::int8 FROM memory.tallies WHERE {}
            GROUP BY 1, 2, 3 ORDER BY 1, 2
        """
        added = Tallies(self.table, self.snapshot)
        for subject, at, outcome, count in self.table.txn.rows(sums, all_of(tests)):
            added.load(Tally('', unescaped(subject), unescaped(at), 0, outcome), count, 0)
        return added.outcomes(subjects, place, ())


class _Trends(Trends):
    """The last few outcomes, whichever robots had them."""

    table: _Table

    def valence(self, of: str, keys: set[str], namespaces: 'Sequence[str]') -> float | None:
        txn, which = self.table.txn, among('subject_key', keys)
        if of == 'place':
            places = txn.rows('SELECT DISTINCT place FROM memory.tallies')
            names = (unescaped(name) for (name,) in places)
            which = among('place', [name for name in names if name_key(name) in keys])
        ended = Sql("outcome IN ('succeeded', 'failed')")
        where = self.table.scope, among('ns', namespaces) if namespaces else TRUE, which, ended
        last = """
            SELECT last_seen, outcome = 'succeeded' FROM memory.episodes e WHERE {}
            ORDER BY {} LIMIT {}
        """
        found = txn.rows(last, all_of(where), conditions.NEWEST, _TREND)
        trend = Trends(self.table, self.snapshot)
        trend.load(('', of, ''), ['', found], 0)
        return trend.valence(of, {''}, ())


class _Travel(Travel):
    """Several robots have no one history."""

    def history(self, namespaces: tuple[str, ...]) -> History:
        if len(self.snapshot.robots) == 1:
            return super().history(namespaces)
        return History({}, {'pose': [], 'gps': []}, -float('inf'))


class _Coverage(Coverage):
    """Its tiles do not say whose odometry they are in, as episodes do."""

    def visited(self, near: Anchor, radius: float, since: float, until: float) -> bool | None:
        at = near.centre if isinstance(near, Polygon) else near
        if isinstance(at, Pose) and (is_odometry(at.frame) or is_run(at.map_id)):
            return None
        return super().visited(near, radius, since, until)


def _load_losses(view: DerivedView, txn: Transaction, scope: Sql) -> None:
    """List what robots evicted before they had sent it. The archive has all the rest."""
    lossy = """
        SELECT lost_until, value FROM memory.stores
        LEFT JOIN memory.views ON view = {} AND views.store = id
        WHERE lost_until IS NOT NULL AND {}
    """
    for lost_until, packed in txn.rows(lossy, Evictions.name, scope):
        value = values.unpack(packed) if packed else [None, None, []]
        unlisted = Evictions.unlisted(value, lost_until) or value
        entries = [
            [*name, kept]
            for *name, spans in value[2]
            if (kept := intervals.within(spans, -float('inf'), lost_until))
        ]
        until = None if unlisted[1] is None else min(unlisted[1], lost_until)
        view.load((), [lost_until, until, entries], 0)


_IN_PLACE_OF: dict[type, Any] = {
    Tallies: _Tallies,
    Trends: _Trends,
    Travel: _Travel,
    Coverage: _Coverage,
}
