"""Storing what a robot sends: a parcel is stored whole or not at all, and may be sent again."""

import math
import struct
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from memory_node.archive import schema, totals
from memory_node.archive.database import one_line_errors
from memory_node.archive.rows import COLUMNS, Archived
from memory_node.archive.sql import (
    FALSE,
    TRUE,
    Connection,
    Sql,
    among,
    any_of,
    escaped,
    sql,
    unescaped,
)
from memory_node.corrections import UNMOVED, PoseCorrection
from memory_node.derived import VIEWS
from memory_node.derived.view import PagedView, ViewKey
from memory_node.engine import Embedding, Run
from memory_node.episode import passage
from memory_node.fleet import sync_record
from memory_node.storage import record as records
from memory_node.storage import values
from memory_node.storage.record import Record
from memory_node.storage.runs import Runs

# The others are worked out from the episodes, or matter only to their robot.
STORED_VIEWS = ('track', 'geo_track', 'logbook', 'coverage', 'occupancy', 'evictions', 'unread')
_PAGED = {view.name for view in VIEWS if issubclass(view, PagedView)}
_LOCAL_FIELDS = ('peer', 'shed', 'has_motion', 'tally', records.TRACKING)
_REVISED = {'revision': 'corrections', 'pose_revision': 'poses'}
_MAX_SEQ = 10**15
_AT_ONCE = 2000


@dataclass
class Item:
    """One episode. The vectors and attachments that the archive has of it stay, unless replaced.

    Attributes:
        record: As its store has it. With `peer`, another robot recorded it.
        vectors: By space.
        attachments: By name, the key under which its data has already been put.
        withdrawn: The names of the attachments whose data must go.
    """

    record: Record
    vectors: Mapping[str, Embedding] = field(default_factory=dict)
    attachments: Mapping[str, str] = field(default_factory=dict)
    withdrawn: Sequence[str] = ()


@dataclass
class Parcel:
    """A store's news.

    Attributes:
        store: What tells this store from the robot's others.
        runs: By origin, the records of the runs that wrote the items, and of any with new
            corrections. The archive corrects the episodes that it holds by them.
        forgotten: Ranges of a run's origin, and the first and the last sequence number.
        views: By a view's name and then its own key, the values that have changed; None deletes.
        lost_until: The `last_seen` of the newest episode that was evicted before it was sent.
        cursor: For `stores.find`. None leaves the last one.
    """

    robot: str
    store: str
    items: Sequence[Item] = ()
    runs: Mapping[int, Run] = field(default_factory=dict)
    forgotten: Sequence[tuple[int, int, int]] = ()
    views: Mapping[ViewKey, Any] = field(default_factory=dict)
    lost_until: float | None = None
    cursor: bytes | None = None


def store(connection: Connection, parcel: Parcel) -> None:
    """Store a parcel and its cursor in one transaction. `schema.ensure` must have been called.

    A vector whose dimension is not that of its space is left out.

    Raises:
        ArchiveError: The database failed.
    """
    with one_line_errors():
        spaces = _prepare(connection, parcel)
        with connection.transaction():
            # A robot that goes silent must not keep its locks.
            connection.execute("SET LOCAL idle_in_transaction_session_timeout = '120s'")
            _Transaction(connection, parcel, spaces).run()


def forget(connection: Connection, ranges: Sequence[tuple[int, int, int]]) -> None:
    """Delete ranges of episodes on no robot's behalf, as `Parcel.forgotten` does."""
    # Readers tell by the number of pushes that the archive has changed.
    count = """
        UPDATE memory.stores SET pushes = pushes + 1 WHERE id = (SELECT min(id) FROM memory.stores)
    """
    for start in range(0, len(ranges), _AT_ONCE):
        parcel = Parcel('', '', forgotten=ranges[start : start + _AT_ONCE])
        with connection.transaction():
            connection.execute(count)
            _Transaction(connection, parcel, {}).change_episodes()


def _prepare(connection: Connection, parcel: Parcel) -> dict[str, tuple[int, int]]:
    """Add partitions beforehand, since others must wait for that. Returns `add_space` by name."""
    schema.add_partitions(connection, (item.record['stamp'] for item in parcel.items))
    one_of_each = {name: one for item in parcel.items for name, one in item.vectors.items()}
    return {
        name: schema.add_space(connection, name, len(vector), of)
        for name, (of, vector) in sorted(one_of_each.items())
    }


class _Transaction:
    def __init__(
        self, connection: Connection, parcel: Parcel, spaces: dict[str, tuple[int, int]]
    ) -> None:
        self._connection, self._parcel, self._spaces = connection, parcel, spaces
        self._totals = totals.Totals()
        self._runs = Runs.of({})
        self._robots: dict[int, str] = {}  # By origin

    def run(self) -> None:
        self._save_views(self._save_cursor())
        self.change_episodes()

    def change_episodes(self) -> None:
        parcel = self._parcel
        origins = {origin for item in parcel.items for origin in sync_record.origins(item.record)}
        origins |= {*parcel.runs, *(origin for origin, _, _ in parcel.forgotten)}
        locks = 'SELECT pg_advisory_xact_lock(origin) FROM unnest({}::int8[]) origin'
        self._execute(locks, sorted(origins))
        self._load_runs(origins)
        moved = self._save_runs()
        self._forget()
        self._correct(moved)
        self._put(self._not_forgotten(origins))
        self._totals.save(self._connection)

    def _execute(self, template: str, *given: Any) -> Any:
        return self._connection.execute(sql(template, *given), prepare=False)

    def _save_cursor(self) -> int:
        parcel = self._parcel
        save = """
            INSERT INTO memory.stores AS old (robot, store, cursor, lost_until, pushes)
            VALUES ({}, {}, {}, {}, 1) ON CONFLICT (robot, store) DO UPDATE
            SET cursor = coalesce(excluded.cursor, old.cursor), pushed_at = now(),
                lost_until = greatest(excluded.lost_until, old.lost_until), pushes = old.pushes + 1
            RETURNING id
        """
        given = parcel.robot, parcel.store, parcel.cursor, parcel.lost_until
        return int(self._execute(save, *given).fetchone()[0])

    def _load_runs(self, origins: Iterable[int]) -> None:
        wanted = among('origin', set(origins) - self._robots.keys())
        known = 'SELECT origin, robot, clock FROM memory.runs WHERE {}'
        for origin, robot, clock in self._execute(known, wanted) if wanted != FALSE else ():
            self._robots[origin] = unescaped(robot)
            self._runs.records[origin] = values.unpack(clock)

    def _save_runs(self) -> list[Sql]:
        """Keep each run's newest corrections. Returns tests for the rows that they may move."""
        parcel, moved = self._parcel, []
        own = {records.id_of(i.record).origin for i in parcel.items if 'peer' not in i.record}
        save = """
            INSERT INTO memory.runs VALUES ({}, {}, {}, {}) ON CONFLICT (origin) DO UPDATE
            SET robot = excluded.robot, clock = excluded.clock, change = txid_current()
        """
        for origin, given in parcel.runs.items():
            sent, before = sync_record.shareable_run(given), self._runs.records.get(origin)
            run = dict(before or sent)
            for revision, name in _REVISED.items():
                if sent.get(revision, 0) > run.get(revision, 0):
                    run |= {revision: sent[revision], name: sent.get(name, [])}
            robot = self._robots.get(origin) or (parcel.robot if origin in own else '')
            if (run, robot) != (before, self._robots.get(origin)):
                self._execute(save, origin, robot, run['simulated'], values.pack(run))
            if before and run != before:
                moved.append(_affected(origin, before, run))
            self._runs.records[origin], self._robots[origin] = run, robot
        return moved

    def _forget(self) -> None:
        ranges = [(origin, a, min(b, _MAX_SEQ)) for origin, a, b in self._parcel.forgotten]
        if not ranges:
            return
        save = """
            INSERT INTO memory.forgotten SELECT * FROM unnest({}::int8[], {}::int8[], {}::int8[])
            ON CONFLICT DO NOTHING
        """
        self._execute(save, *zip(*ranges, strict=True))
        for start in range(0, len(ranges), 100):
            gone = self._remove(any_of(_of_run(*one) for one in ranges[start : start + 100]))
            self._execute('DELETE FROM memory.vectors WHERE {}', among('number', gone))
            self._doom(among('number', gone))

    def _not_forgotten(self, origins: set[int]) -> list[Item]:
        items = self._parcel.items
        gone = """
            SELECT number FROM unnest({}::int8[]) number JOIN memory.forgotten
            ON {} AND number - origin BETWEEN first AND last
        """
        numbers = [records.number_of(item.record) for item in items]
        refused = {number for (number,) in self._execute(gone, numbers, among('origin', origins))}
        pairs = list(zip(numbers, items, strict=True))
        self._add_doomed(k for n, one in pairs if n in refused for k in one.attachments.values())
        return [item for number, item in pairs if number not in refused]

    def _correct(self, moved: list[Sql]) -> None:
        """Apply new corrections, also to the episodes that their robot has since evicted."""
        found = self._execute('SELECT number FROM memory.episodes WHERE {}', any_of(moved))
        numbers = [number for (number,) in found]
        for start in range(0, len(numbers), _AT_ONCE):
            held = self._held(numbers[start : start + _AT_ONCE]).values()
            before = [one.local.get('corrected') for one in held]
            rows = [one.row(self._runs) for one in held]
            each = zip(held, before, rows, strict=True)
            rows = [row for one, was, row in each if one.local.get('corrected') != was]
            self._remove(among('number', [row['number'] for row in rows]))
            self._insert(rows)

    def _put(self, items: list[Item]) -> None:
        held = self._held([records.number_of(item.record) for item in items])
        merged, vectors = dict(held), {}
        keys: dict[tuple[int, str], str] = {}
        stale: list[Sql] = []
        for item in items:
            number = records.number_of(item.record)
            old = merged.get(number)
            new = merged[number] = self._merged(old, item)
            if old and new.spaces and _text(old.record) != _text(new.record):
                self._drop_text_vectors(number, new)
            listed, sent = records.listed(new.record), records.listed(item.record)
            before = records.listed(old.record) if old else {}
            blobs = new.local.get('blobs', ())
            for name in [n for n in blobs if n in item.withdrawn or before.get(n) != listed.get(n)]:
                del new.local['blobs'][name]
                same = item.attachments.get(name, '')
                stale.append(sql('(number, name) = ({}, {}) AND key <> {}', number, name, same))
            for name, key in item.attachments.items():
                if name in listed and listed[name] == sent.get(name):
                    new.local.setdefault('blobs', {})[name] = 0
                    keys[number, escaped(name)] = key
            is_current = not old or _text(new.record) == _text(item.record)
            for name, (of, vector) in item.vectors.items():
                space, dimension = self._spaces[name]
                if len(vector) == dimension and (is_current or of != 'text'):
                    vectors[number, space] = vector
                    new.spaces = list({*new.spaces, space})
        self._remove(among('number', held))
        self._insert([one.row(self._runs) for one in merged.values()])
        self._save_vectors(vectors, held.keys())
        self._doom(any_of(stale))
        self._save_keys(keys)

    def _held(self, numbers: list[int]) -> dict[int, Archived]:
        read = 'SELECT number, robot, record, local, spaces FROM memory.episodes WHERE {}'
        found = self._execute(read, among('number', numbers))
        held = {
            number: Archived(
                unescaped(robot), values.unpack(record), values.unpack(local or b'\x80'), spaces
            )
            for number, robot, record, local, spaces in found
        }
        self._load_runs(o for one in held.values() for o in sync_record.origins(one.record))
        return held

    def _merged(self, old: Archived | None, item: Item) -> Archived:
        """Join two copies. What only its own robot knows of it comes from that robot."""
        is_own, record = 'peer' not in item.record, sync_record.shareable(item.record)
        local = {name: item.record[name] for name in _LOCAL_FIELDS if name in item.record}
        robot = self._robots.get(records.id_of(record).origin) or self._parcel.robot * is_own
        if item.withdrawn:
            local['shed'] = True
        if robot:
            local.pop('peer', None)
        if old is None:
            return Archived(robot, record, local, [])
        ours, theirs = old.record.get('revision', []), record.get('revision', [])
        is_newer = theirs > ours or (theirs == ours and is_own)
        record, other = (record, old.record) if is_newer else (dict(old.record), record)
        records.join(record, other.get('amendments', []))
        local = old.local | local if is_own else local | old.local
        if robot:
            local.pop('peer', None)
        if 'blobs' in local:
            local['blobs'] = dict(local['blobs'])
        return Archived(old.robot or robot, record, local, list(old.spaces))

    def _drop_text_vectors(self, number: int, new: Archived) -> None:
        drop = """
            DELETE FROM memory.vectors WHERE number = {}
            AND space IN (SELECT id FROM memory.spaces WHERE made_of = 'text') RETURNING space
        """
        new.spaces = list({*new.spaces} - {space for (space,) in self._execute(drop, number)})

    def _remove(self, where: Sql) -> list[int]:
        """Delete some rows, and return their numbers."""
        if where == FALSE:
            return []
        remove = 'DELETE FROM memory.episodes WHERE {} RETURNING number, {}'
        gone = self._execute(remove, where, Sql(', '.join(totals.READS))).fetchall()
        for _, *row in gone:
            self._totals.add(dict(zip(totals.READS, row, strict=True)), -1)
        return [row[0] for row in gone]

    def _insert(self, rows: list[dict[str, Any]]) -> None:
        schema.add_partitions(self._connection, (row['stamp'] for row in rows))
        for row in rows:
            self._totals.add(row, 1)
        self._copy('episodes', COLUMNS, [[row[name] for name in COLUMNS] for row in rows])

    def _save_vectors(self, vectors: dict[tuple[int, int], Any], known: Container[int]) -> None:
        if replaced := [key for key in vectors if key[0] in known]:
            drop = """
                DELETE FROM memory.vectors USING unnest({}::int8[], {}::int4[]) AS new (n, s)
                WHERE number = n AND space = s
            """
            self._execute(drop, *zip(*replaced, strict=True))
        rows = [  # In the binary form of a halfvec
            (*key, struct.pack('>HH', len(vector), 0) + np.asarray(vector, '>f2').tobytes())
            for key, vector in vectors.items()
        ]
        self._copy('vectors', {'number': 'int8', 'space': 'int4', 'vector': 'bytea'}, rows)

    def _save_keys(self, keys: dict[tuple[int, str], str]) -> None:
        save = """
            WITH new AS (SELECT * FROM unnest(%s::int8[], %s::text[], %s::text[]) n (n, a, k)),
            doomed AS (
                INSERT INTO memory.doomed_attachments SELECT key FROM memory.attachments JOIN new
                ON (number, name) = (n, a) AND key <> k ON CONFLICT DO NOTHING
            ),
            spared AS (DELETE FROM memory.doomed_attachments USING new WHERE key = k)
            INSERT INTO memory.attachments SELECT * FROM new
            ON CONFLICT (number, name) DO UPDATE SET key = excluded.key
        """
        if keys:
            numbers, names = map(list, zip(*keys, strict=True))
            self._connection.execute(save, [numbers, names, list(keys.values())])

    def _doom(self, where: Sql) -> None:
        if where != FALSE:
            gone = self._execute('DELETE FROM memory.attachments WHERE {} RETURNING key', where)
            self._add_doomed(key for (key,) in gone)

    def _add_doomed(self, keys: Iterable[str]) -> None:
        add = (
            'INSERT INTO memory.doomed_attachments SELECT unnest({}::text[]) ON CONFLICT DO NOTHING'
        )
        if listed := list(keys):
            self._execute(add, listed)

    def _save_views(self, store_id: int) -> None:
        changed = [
            (name, values.pack(key), value)
            for (name, *key), value in self._parcel.views.items()
            if name in STORED_VIEWS
        ]
        if not changed:
            return
        drop = """
            DELETE FROM memory.views USING unnest(%s::text[], %s::bytea[]) AS new (v, k)
            WHERE (view, store, key) = (v, %s, k)
        """
        names, keys, _ = map(list, zip(*changed, strict=True))
        self._connection.execute(drop, [names, keys, store_id])
        rows = [
            (name, store_id, key, *(value[:2] if name in _PAGED else (0, 0)), values.pack(value))
            for name, key, value in changed
            if value is not None
        ]
        types = {'view': 'text', 'store': 'int4', 'key': 'bytea', 'first': 'float8'}
        self._copy('views', types | {'last': 'float8', 'value': 'bytea'}, rows)

    def _copy(self, table: str, types: Mapping[str, str], rows: Sequence[Sequence[Any]]) -> None:
        if not rows:
            return
        statement = f'COPY memory.{table} ({", ".join(types)}) FROM STDIN (FORMAT BINARY)'
        with self._connection.cursor() as cursor, cursor.copy(statement) as copy:
            copy.set_types(list(types.values()))
            for row in rows:
                copy.write_row(row)


def _text(record: Record) -> str:
    return passage(records.to_episode(record, Runs.of({})))


def _of_run(origin: int, first: int = 1, last: int = _MAX_SEQ) -> Sql:
    span = origin + first, origin + last
    return sql('(number BETWEEN {} AND {} AND number - seq = {})', *span, origin)


def _affected(origin: int, before: Run, after: Run) -> Sql:
    """Test for the rows that may read otherwise after a run's new corrections."""
    when = TRUE
    if not (before.get('corrections') or after.get('corrections')):
        was, now = (Runs.of({origin: run}).pose_corrections(origin) for run in (before, after))
        none, first, last = PoseCorrection.none(), math.inf, -math.inf
        for epoch in was.keys() | now.keys():
            step = was.get(epoch, none).inverse().then(now.get(epoch, none))
            if times := step.trimmed(UNMOVED).times:
                first, last = min(first, times[0]), max(last, times[-1])
        when = sql("frame <> '' AND last_seen >= {} AND stamp <= {}", first, last)
    return sql('({} AND {})', _of_run(origin), when)
