"""Learning from the archive: the site's places, current states, objects and procedures.

Many robots report one door and see one ladder. The archive lists only the newest report on each
thing, and a robot takes only what tells it something, so its cost follows the site and not the
fleet. What it takes is merged as a peer's episode is.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from memory_node import places
from memory_node.archive import database, schema
from memory_node.archive.rows import TRAITS, unpacked
from memory_node.archive.session import Session
from memory_node.archive.sql import TRUE, Connection, Sql, among, sql, unescaped
from memory_node.engine import Embedding, Receipt, Run
from memory_node.episode import OBJECT, is_simulated
from memory_node.errors import InvalidInputError
from memory_node.fleet import checks, pacing, sync_record
from memory_node.fleet.merger import Merger
from memory_node.fleet.sync_record import SyncRecord
from memory_node.objects import departures
from memory_node.objects.association import SAME_PLACE
from memory_node.objects.departures import Departure
from memory_node.objects.tracked import PRESENT
from memory_node.query import EVERYTHING
from memory_node.reader import Row, Snapshot
from memory_node.retention import DAY
from memory_node.storage import values
from memory_node.storage.runs import Id

_AT_ONCE = 100
_PER_LISTED, _PER_NUMBER = 150, 20  # About the bytes on the wire
_PROCEDURE = 'procedure'
_SIMULATED = Sql("(ns ~ '^(sim|simulation)(/|$)')")
# The first test is that of the index on `change`.
_OF_THE_SITE = """(
    (state <> '' OR kind IN ('place', 'object', 'change', 'procedure')) AND traits & {} <> 0
    AND number - seq IN (SELECT origin FROM memory.runs WHERE {})
)"""
_COLUMNS = Sql(
    'number, seq, kind, subject_key, ns, state, last_seen, valid_for, frame, map_id, x, y, extent'
)
# Of the robots that saw like objects in one cell, the last one's count: it has told them apart.
_NEWEST_THINGS = """
    SELECT {columns} FROM (
        SELECT {columns}, robot, first_value(robot) OVER alike AS last, row_number() OVER alike AS n
        FROM memory.episodes WHERE {site} AND kind IN ('place', 'object', 'procedure')
        AND change >= {since} AND (frame = '' OR {on_map})
        WINDOW alike AS (
            PARTITION BY kind, {world}, subject_key, frame, map_id, CASE
                WHEN kind = 'object' THEN concat_ws(' ', floor(x / {cell}), floor(y / {cell}))
                WHEN kind = 'procedure' THEN gist::text
                WHEN subject_key = '' THEN text
            END ORDER BY last_seen DESC, number
        )
    ) changed WHERE n = 1 OR (kind = 'object' AND robot = last)
"""
# A report that was pushed late may not be its subject's newest.
_CURRENT_STATES = """
    SELECT newest.* FROM (
        SELECT DISTINCT subject_key AS key, {world} AS world FROM memory.episodes
        WHERE {site} AND {report} AND change >= {since}
    ) changed, LATERAL (
        SELECT {columns} FROM memory.episodes
        WHERE subject_key = key AND subject_key <> '' AND {world} = world AND {site} AND {report}
        ORDER BY last_seen DESC, stamp DESC, seq DESC LIMIT 1
    ) newest
"""
# The last time that such a thing left each cell. A move has the old position in an attribute.
_DEPARTURES = """
    SELECT DISTINCT ON (subject_key, {world}, frame, map_id, cell) record, local FROM (
        SELECT *, CASE
            WHEN 'gone' = ANY(labels) THEN ARRAY[x, y]
            WHEN attributes ->> 'from' ~ '^(-?[0-9]{{1,10}}[.][0-9]{{3}}( |$)){{3}}$'
            THEN string_to_array(attributes ->> 'from', ' ')::float8[]
        END AS spot
        FROM memory.episodes WHERE {site} AND kind = 'change' AND {which}
    ) changes, concat_ws(' ', floor(spot[1] / {cell}), floor(spot[2] / {cell})) cell
    WHERE spot IS NOT NULL ORDER BY subject_key, {world}, frame, map_id, cell, stamp DESC
"""
_PRESENT = EVERYTHING.where(kinds=(OBJECT,), has=('tracked',), states=(PRESENT,))


class _Listed(NamedTuple):
    number: int
    seq: int
    kind: str
    subject: str
    ns: str
    state: str
    last_seen: float
    valid_for: float | None
    frame: str
    map_id: str
    x: float | None
    y: float | None
    extent: float | None


class Puller:
    """Pulls into one store. Its first pull looks at the whole site, and later ones at changes.

    Attributes:
        counts: As `Merger.counts`, so far.
    """

    def __init__(self, session: Session, *, simulated: bool) -> None:
        self._session, self._engine = session, session.engine
        with session.store():
            self._merger = Merger(session.engine, simulated=simulated)
        self.counts: Counter[str] = self._merger.counts
        is_mixed = session.engine.config.sync_mix_simulated
        self._clock = TRUE if is_mixed else sql('simulated = {}', simulated)
        self._since = 0  # Every transaction before this one has been read.

    def pull(self, connection: Connection) -> None:
        """Merge what is new.

        Raises:
            ArchiveError: The archive failed.
            StoreError: The store has no room.
        """
        with database.one_line_errors():
            schema.check(connection)
            ((until,),) = connection.execute('SELECT txid_snapshot_xmin(txid_current_snapshot())')
            since = self._since if self._since <= until else 0  # It was restored from a dump.
            # What was forgotten may have hidden an older report.
            listed_since = 0 if self._follow_runs(connection, since) else since
            self._merge(connection, [one.number for one in self._changed_here(connection, since)])
            self._follow_departures(connection, sql('change >= {}', since))
            wanted = []
            for one in self._listed(connection, listed_since):
                with self._session.store() as stored, self._engine.reader.snapshot() as snapshot:
                    identity = Id(one.number - one.seq, one.seq)
                    is_known = stored.is_taken(identity) or stored.is_gone(identity)
                    if not (is_known or _is_no_news(one, snapshot)):
                        wanted.append(one)
            self._merge(connection, [one.number for one in wanted])
            if objects := [one for one in wanted if one.kind == OBJECT]:
                subjects = among('subject_key', {one.subject for one in objects})
                oldest = min(one.last_seen for one in objects)
                self._follow_departures(connection, sql('{} AND last_seen > {}', subjects, oldest))
            self._since = until

    def _follow_departures(self, connection: Connection, which: Sql) -> None:
        """Take the changes by which a thing that this store has is gone, with their objects."""
        with self._session.store(), self._engine.reader.snapshot() as snapshot:
            if not snapshot.count(_PRESENT):
                return
        found: dict[str, list[Departure]] = defaultdict(list)
        for record, local in connection.execute(self._about_site(_DEPARTURES, which=which)):
            self._session.spend(2 * len(record))
            with self._session.store() as stored:
                one = Departure.of(unpacked(record, local)[1], '', from_peer=True)
                if one and not stored.run(one.thing.origin).get('local'):
                    found[one.subject].append(one)
        wanted: set[int] = set()
        for subject, some in found.items():
            with self._session.store(), self._engine.reader.snapshot() as snapshot:
                alike = list(snapshot.select(_PRESENT.where(subjects=(subject,))))
            for one in some:
                pacing.pause()
                if any(departures.outdated([one], alike)):
                    wanted |= {one.number, one.thing.number}
        self._merge(connection, sorted(wanted))

    def _follow_runs(self, connection: Connection, since: int) -> bool:
        """Forget and correct what this store has. Returns whether it has lost an episode."""
        with self._session.store() as stored:
            known = sql('change >= {} AND {}', since, among('origin', stored.origins()))
        self._session.spend(2 * len(known))
        before = self.counts['forgotten']
        for origin, run in self._runs(connection, known).items():
            with self._session.store() as stored:
                if not stored.run(origin).get('local'):
                    self._merger.merge_run(origin, run)
        ranges = sql('SELECT origin, first, last FROM memory.forgotten WHERE {}', known)
        for origin, *span in self._fetch(connection, ranges, 3 * _PER_NUMBER):
            with self._session.store():
                self._merger.forget(origin, [checks.seq_range(span)])
        return self.counts['forgotten'] > before

    def _changed_here(self, connection: Connection, since: int) -> list[_Listed]:
        """List what was pulled before and has changed, though another robot's may be newer."""
        with self._session.store(), self._engine.reader.snapshot() as snapshot:
            things = EVERYTHING.where(kinds=(places.KIND, OBJECT, _PROCEDURE), has=('from_peer',))
            held: dict[int, float] = {}
            for rows in map(
                snapshot.select, (things, EVERYTHING.where(has=('current', 'from_peer')))
            ):
                held |= zip(rows.field('number'), rows.field('last_seen'), strict=True)
        self._session.spend(_PER_NUMBER * len(held))
        read = 'SELECT {} FROM memory.episodes WHERE change >= {} AND {}'
        listed = map(
            _Listed._make,
            self._fetch(connection, sql(read, _COLUMNS, since, among('number', held)), _PER_LISTED),
        )
        # After a restart, spare the many objects that nobody has seen since.
        return [o for o in listed if since or o.kind != OBJECT or not self._is_as_held(o)]

    def _is_as_held(self, one: _Listed) -> bool:
        with self._session.store() as stored:
            row, _ = stored.find(Id(one.number - one.seq, one.seq)) or (None, None)
        return bool(row and (row.last_seen, row.state) == (one.last_seen, one.state))

    def _listed(self, connection: Connection, since: int) -> Iterator[_Listed]:
        for template in (_NEWEST_THINGS, _CURRENT_STATES):
            for row in self._fetch(
                connection, self._about_site(template, since=since), _PER_LISTED
            ):
                yield _Listed._make(unescaped(v) if isinstance(v, str) else v for v in row)

    def _about_site(self, template: str, **more: Any) -> Sql:
        map_id = self._engine.config.map_id
        parts = {
            'site': sql(_OF_THE_SITE, TRAITS['site'], self._clock),
            'report': sql("state <> '' AND traits & {} = 0", TRAITS['tracked']),
            # A position in one run's odometry means nothing to another robot.
            'on_map': among('map_id', {map_id, ''}) if map_id else Sql("map_id !~ '^run-|@'"),
            'world': _SIMULATED,
            'columns': _COLUMNS,
            'cell': 2 * SAME_PLACE,
        }
        return sql(template, **parts, **more)

    def _merge(self, connection: Connection, numbers: list[int]) -> None:
        for start in range(0, len(numbers), _AT_ONCE):
            self._merge_some(connection, among('number', numbers[start : start + _AT_ONCE]))

    def _merge_some(self, connection: Connection, which: Sql) -> None:
        vectors = self._vectors(connection, which)
        read = sql('SELECT number, record FROM memory.episodes WHERE {}', which)
        items = []
        for number, packed in connection.execute(read).fetchall():
            self._session.spend(len(packed))
            try:
                record = sync_record.sendable(checks.record(values.unpack(packed)))
                items.append(SyncRecord(record, vectors[number]))
            except InvalidInputError:
                self.counts['unfit'] += 1
        origins = {origin for item in items for origin in sync_record.origins(item.record)}
        runs = defaultdict(dict, self._runs(connection, among('origin', origins)))
        writes: list[Receipt] = []
        for item in items:
            with self._session.store():
                writes += filter(None, [self._merger.merge(item, runs)])
        if writes:
            with self._session.store():
                self._engine.writer.commit(writes)

    def _vectors(self, connection: Connection, which: Sql) -> dict[int, dict[str, Embedding]]:
        """Fetch those that this robot can use, and could not make or need not."""
        read = """
            SELECT number, name, made_of, halfvec_send(vector)
            FROM memory.vectors JOIN memory.spaces ON space = id WHERE {} AND ({} OR {})
        """
        with self._session.store():
            usable = (
                among('made_of', ('', OBJECT)),
                among('name', self._engine.encoders.dimensions()),
            )
        found: dict[int, dict[str, Embedding]] = defaultdict(dict)
        for number, space, of, data in connection.execute(sql(read, which, *usable)).fetchall():
            self._session.spend(2 * len(data))  # In hexadecimal
            name, vector = unescaped(space), np.frombuffer(data[4:], '>f2').astype(np.float32)
            with suppress(InvalidInputError):
                found[number][name] = checks.embedding(name, unescaped(of), vector)
        return found

    def _runs(self, connection: Connection, which: Sql) -> dict[int, Run]:
        runs = {}
        read = sql('SELECT origin, clock FROM memory.runs WHERE {}', which)
        for origin, clock in connection.execute(read).fetchall():
            self._session.spend(2 * len(clock))
            runs[origin] = checks.run(values.unpack(clock))
        return runs

    def _fetch(self, connection: Connection, statement: Sql, each: int) -> list[Any]:
        rows = connection.execute(statement).fetchall()
        self._session.spend(each * len(rows))
        return rows


def _is_no_news(one: _Listed, snapshot: Snapshot) -> bool:
    """Tell whether the store already says the same, in an episode of its own or another's."""
    if one.kind == _PROCEDURE or not one.subject:
        return False
    alike = EVERYTHING.where(subjects=(one.subject,))
    if one.kind in (OBJECT, places.KIND):
        alike = alike.where(kinds=(one.kind,))
    else:
        alike = alike.where(has=('current',))
    rows = [
        r for r in snapshot.select(alike, 'newest') if is_simulated(r.ns) == is_simulated(one.ns)
    ]
    if one.kind == OBJECT:
        others = (row for row in rows if row.origin != one.number - one.seq)
        near = [row for row in others if _metres(row, one) <= SAME_PLACE + row.extent]
        left = departures.left_behind(snapshot, near, (), None)
        twin = next((row for row in near if row.handle not in left), None)
        return bool(twin and one.last_seen <= twin.last_seen + DAY * (twin.state == one.state))
    if not rows:
        return False
    if one.kind == places.KIND:
        held = snapshot.read(rows[:1])
        return _metres(rows[0], one) < 1e-3 and [e.extent for e in held] == [one.extent]
    is_lasting = rows[0].valid_for == math.inf and one.valid_for is None
    return one.last_seen <= rows[0].last_seen or (is_lasting and rows[0].state == one.state)


def _metres(row: Row, one: _Listed) -> float:
    frame, _, map_id = row.frame.partition('\0')
    if one.x is None or one.y is None or (frame, map_id) != (one.frame, one.map_id):
        return math.inf
    return math.hypot(row.x - one.x, row.y - one.y)
