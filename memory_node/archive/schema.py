"""The archive's tables: making them, checking their version, and their upkeep."""

import math
import re
from collections.abc import Iterable
from datetime import datetime, timedelta, timezone

from memory_node.archive.database import ArchiveError, one_line_errors
from memory_node.archive.sql import Connection, Sql, sql

VERSION = 1
INDEXED_FROM = 20_000  # Fewer vectors are as quick to compare one by one.
_REINDEXED_AT = 3  # Times as many vectors as the index was made for
_MAX_INDEXED_DIMENSIONS = 4000  # pgvector's limit
_MIN_PGVECTOR = (0, 7)
_LOCKS = 0x6D656D  # The class of the next two advisory locks. A run's lock is its origin.
_CHANGING_TABLES, _TENDING = 1, 2
_EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)

# Each robot has its own rows in the last four tables, so that no push waits for another's.
_TABLES = """
CREATE SCHEMA memory;
CREATE TABLE memory.version (version integer NOT NULL);
CREATE TABLE memory.settings (name text PRIMARY KEY, value text NOT NULL);
CREATE TABLE memory.stores (
    id integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    robot text NOT NULL,
    store text NOT NULL,
    pushed_at timestamptz NOT NULL DEFAULT now(),
    pushes bigint NOT NULL DEFAULT 0,
    lost_until float8,
    cursor bytea,
    UNIQUE (robot, store)
);
CREATE TABLE memory.runs (
    origin bigint PRIMARY KEY,
    robot text NOT NULL,
    simulated boolean NOT NULL,
    clock bytea NOT NULL,
    change bigint NOT NULL DEFAULT txid_current()
);
CREATE TABLE memory.forgotten (
    origin bigint,
    first bigint,
    last bigint,
    change bigint NOT NULL DEFAULT txid_current(),
    PRIMARY KEY (origin, first, last)
);
CREATE TABLE memory.episodes (
    number bigint NOT NULL,
    seq bigint NOT NULL,
    change bigint NOT NULL DEFAULT txid_current(),
    stamp float8 NOT NULL,
    last_seen float8 NOT NULL,
    valid_for float8,
    x float8,
    y float8,
    z float8,
    latitude float8,
    longitude float8,
    extent float8,
    importance float8 NOT NULL,
    seen_count bigint NOT NULL,
    gist bigint NOT NULL,
    size bigint NOT NULL,
    stands_for integer NOT NULL,
    traits integer NOT NULL,
    length integer NOT NULL,
    id text NOT NULL,
    robot text NOT NULL,
    ns text NOT NULL,
    kind text NOT NULL,
    merged_kind text NOT NULL,
    subject text NOT NULL,
    subject_key text NOT NULL,
    state text NOT NULL,
    owner text NOT NULL,
    outcome text NOT NULL,
    place text NOT NULL,
    frame text NOT NULL,
    map_id text NOT NULL,
    source text NOT NULL,
    text text NOT NULL,
    labels text[],
    attributes jsonb,
    label_keys text[],
    links text[],
    words text[],
    roles bigint[],
    starts float8[],
    ends float8[],
    spaces integer[] NOT NULL,
    record bytea NOT NULL,
    local bytea,
    PRIMARY KEY (number, stamp)
) PARTITION BY RANGE (stamp);
CREATE INDEX ON memory.episodes (stamp);
CREATE INDEX ON memory.episodes (last_seen);
CREATE INDEX ON memory.episodes (last_seen) WHERE last_seen - stamp > 3600;
CREATE INDEX ON memory.episodes (robot, last_seen) INCLUDE (number, traits);
CREATE INDEX ON memory.episodes (kind, last_seen);
CREATE INDEX ON memory.episodes (subject_key, last_seen) WHERE subject_key <> '';
CREATE INDEX ON memory.episodes (subject_key, ns, owner, last_seen) WHERE state <> '';
CREATE INDEX ON memory.episodes (outcome, last_seen) WHERE outcome <> '';
CREATE INDEX ON memory.episodes (last_seen) WHERE importance > 0.79;
CREATE INDEX ON memory.episodes (frame, map_id, x, y) INCLUDE (z, number, traits)
    WHERE frame <> '';
CREATE INDEX ON memory.episodes (latitude, longitude) WHERE latitude IS NOT NULL;
CREATE INDEX ON memory.episodes (gist, x);
CREATE INDEX ON memory.episodes (traits) WHERE spaces = '{}';
CREATE INDEX ON memory.episodes (change, number)
    WHERE state <> '' OR kind IN ('place', 'object', 'change', 'procedure');
CREATE INDEX ON memory.episodes USING gin (words)
    WITH (gin_pending_list_limit = 256) WHERE words IS NOT NULL;
CREATE INDEX ON memory.episodes USING gin (label_keys)
    WITH (gin_pending_list_limit = 256) WHERE label_keys IS NOT NULL;
CREATE INDEX ON memory.episodes USING gin (links)
    WITH (gin_pending_list_limit = 256) WHERE links IS NOT NULL;
CREATE TABLE memory.spaces (
    id integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    name text NOT NULL UNIQUE,
    dimension integer NOT NULL,
    made_of text NOT NULL,
    lists integer NOT NULL DEFAULT 0
);
CREATE TABLE memory.vectors (
    number bigint,
    space integer,
    vector halfvec NOT NULL,
    PRIMARY KEY (number, space)
) PARTITION BY LIST (space);
ALTER TABLE memory.vectors ALTER vector SET STORAGE MAIN;
CREATE TABLE memory.attachments (
    number bigint,
    name text,
    key text NOT NULL,
    PRIMARY KEY (number, name)
);
CREATE TABLE memory.doomed_attachments (key text PRIMARY KEY);
CREATE TABLE memory.uploads (pusher text, key text, number bigint, PRIMARY KEY (pusher, key));
CREATE TABLE memory.views (
    view text,
    store integer,
    key bytea,
    first float8,
    last float8,
    change bigint NOT NULL DEFAULT txid_current(),
    value bytea NOT NULL,
    PRIMARY KEY (view, store, key)
);
CREATE INDEX ON memory.views (view, last);
CREATE TABLE memory.counts (
    robot text,
    ns text,
    kind text,
    merged_kind text,
    subject_key text,
    state text,
    owner text,
    outcome text,
    traits integer,
    spaces integer[],
    count bigint NOT NULL,
    length bigint NOT NULL,
    PRIMARY KEY (robot, ns, kind, merged_kind, subject_key, state, owner, outcome, traits, spaces)
) WITH (fillfactor = 70);
CREATE INDEX ON memory.counts (subject_key);
CREATE TABLE memory.outline (
    robot text,
    ns text,
    kind text,
    traits integer,
    spaces integer[],
    count bigint NOT NULL,
    length bigint NOT NULL,
    PRIMARY KEY (robot, ns, kind, traits, spaces)
) WITH (fillfactor = 70);
CREATE TABLE memory.tallies (
    subject text,
    place text,
    robot text,
    ns text,
    outcome text,
    count bigint NOT NULL,
    PRIMARY KEY (subject, place, robot, ns, outcome)
) WITH (fillfactor = 70);
CREATE TABLE memory.terms (
    term text,
    role bigint,
    robot text,
    count bigint NOT NULL,
    PRIMARY KEY (term, role, robot)
) WITH (fillfactor = 70);
"""


def ensure(connection: Connection) -> None:
    """Make the schema if it is absent, and check it.

    Raises:
        ArchiveError: pgvector is missing, or a newer release made the schema.
    """
    with one_line_errors():
        if not _exists(connection):
            with connection.transaction():
                _lock_tables(connection)
                if not _exists(connection):
                    _add_pgvector(connection)
                    connection.execute(_TABLES)
                    connection.execute(sql('INSERT INTO memory.version VALUES ({})', VERSION))
        check(connection)


def check(connection: Connection) -> None:
    """Raise `ArchiveError` unless a database holds an archive that this release can use."""
    with one_line_errors():
        if not _exists(connection):
            raise ArchiveError(
                f'the database {connection.info.dbname} holds no archive yet: '
                'fill it with memctl archive push'
            )
        ((version,),) = connection.execute('SELECT max(version) FROM memory.version')
    if version != VERSION:
        raise ArchiveError(
            f"the archive's schema has version {version}, which is newer than this release's "
            f'{VERSION}: upgrade memory_node'
        )


def add_partitions(connection: Connection, stamps: Iterable[float]) -> None:
    """Make the partition of each quarter of a year that some times fall in, if it is absent."""
    days = {math.floor(stamp / 86_400) for stamp in stamps}
    dates = (_EPOCH + timedelta(day) for day in days)
    for year, quarter in sorted({(one.year, (one.month - 1) // 3) for one in dates}):
        bounds = (_start(year, quarter), _start(*divmod(4 * year + quarter + 1, 4)))
        values = sql('FROM ({}) TO ({})', *bounds)
        _add_partition(connection, 'episodes', f'{year}_q{quarter + 1}', values)


def add_space(connection: Connection, name: str, dimension: int, made_of: str) -> tuple[int, int]:
    """Return the id and the dimension of an embedding space. The first vector fixes the latter."""
    known = sql('SELECT id, dimension FROM memory.spaces WHERE name = {}', name)
    if not (found := connection.execute(known).fetchone()):
        new = 'INSERT INTO memory.spaces (name, dimension, made_of) VALUES ({}, {}, {})'
        with connection.transaction():
            connection.execute(sql(new + ' ON CONFLICT DO NOTHING', name, dimension, made_of))
            (found,) = connection.execute(known)
            _add_partition(connection, 'vectors', str(found[0]), sql('IN ({})', found[0]))
    return found[0], found[1]


def tend(connection: Connection) -> list[str]:
    """Index the vectors of each space that has outgrown its index, and return their names.

    It is quick unless one is due. Meanwhile others push and ask as ever, and their own call of
    this returns at once. It must be called outside a transaction.
    """
    sizes = """
        SELECT id, name, dimension, lists,
            (SELECT sum(count)::bigint FROM memory.outline WHERE id = ANY(spaces))
        FROM memory.spaces WHERE dimension <= {}
    """
    with one_line_errors():
        lock = sql('SELECT pg_try_advisory_lock({}, {})', _LOCKS, _TENDING)
        if connection.execute(lock).fetchone() != (True,):
            return []
        try:
            spaces = connection.execute(sql(sizes, _MAX_INDEXED_DIMENSIONS)).fetchall()
            due = [
                (space, name, dimension, math.isqrt(count))
                for space, name, dimension, lists, count in spaces
                if (count or 0) >= max(INDEXED_FROM, _REINDEXED_AT * lists * lists)
            ]
            for space, _, dimension, lists in due:
                _index(connection, space, dimension, lists)
            return [name for _, name, _, _ in due]
        finally:
            if not connection.closed:
                connection.execute(sql('SELECT pg_advisory_unlock({}, {})', _LOCKS, _TENDING))


def _index(connection: Connection, space: int, dimension: int, lists: int) -> None:
    """Make an inverted file, into which a row is added far more cheaply than into a graph."""
    table, new = f'memory.vectors_{space}', f'vectors_{space}_lists_{lists}'
    # Its k-means holds 50 samples a list, each with its distance to every centre.
    megabytes = 64 + 50 * lists * (4 * lists + 2 * dimension) * 5 // 4 // 2**20
    create = """
        CREATE INDEX CONCURRENTLY {} ON {}
        USING ivfflat ((vector::halfvec({})) halfvec_ip_ops) WITH (lists = {})
    """
    others = """
        SELECT indexrelid::regclass::text FROM pg_index JOIN pg_class ON oid = indexrelid
        WHERE indrelid = {}::regclass AND relname LIKE '%lists%' AND relname <> {}
    """
    for statement in (
        sql('SET statement_timeout = 0; SET maintenance_work_mem = {}', f'{megabytes}MB'),
        sql('DROP INDEX CONCURRENTLY IF EXISTS memory.{}', Sql(new)),  # One that was broken off
        sql(create, Sql(new), Sql(table), dimension, lists),
        sql('UPDATE memory.spaces SET lists = {} WHERE id = {}', lists, space),
    ):
        connection.execute(statement)
    for (old,) in connection.execute(sql(others, table, new)).fetchall():
        connection.execute(sql('DROP INDEX CONCURRENTLY {}', Sql(old)))
    connection.execute('RESET statement_timeout; RESET maintenance_work_mem')


def _add_partition(connection: Connection, parent: str, suffix: str, values: Sql) -> None:
    name, whole = f'{parent}_{suffix}', Sql(f'memory.{parent}')
    if _exists(connection, name):
        return
    with connection.transaction():
        _lock_tables(connection)
        if not _exists(connection, name):  # Attaching, unlike PARTITION OF, stops no reader.
            create = """
                CREATE TABLE memory.{0} (LIKE {1} INCLUDING DEFAULTS INCLUDING STORAGE);
                ALTER TABLE {1} ATTACH PARTITION memory.{0} FOR VALUES {2}
            """
            connection.execute(sql(create, Sql(name), whole, values))


def is_recent_pgvector(version: str) -> bool:
    """Tell whether a version of pgvector has all that the archive uses."""
    return tuple(map(int, re.findall(r'\d+', version)[:2])) >= _MIN_PGVECTOR


def _add_pgvector(connection: Connection) -> None:
    import psycopg

    offered = """
        SELECT coalesce(installed_version, default_version) FROM pg_available_extensions
        WHERE name = 'vector'
    """
    found = connection.execute(offered).fetchone()
    if not (found and is_recent_pgvector(found[0])):
        held = f'has {found[0]}' if found else 'has none'
        raise ArchiveError(f'the archive needs pgvector 0.7 or later, and this PostgreSQL {held}')
    try:
        connection.execute('CREATE EXTENSION IF NOT EXISTS vector')
    except psycopg.errors.InsufficientPrivilege:
        raise ArchiveError(
            f'the database {connection.info.dbname} lacks the extension pgvector: '
            'have a superuser run CREATE EXTENSION vector in it'
        ) from None


def _exists(connection: Connection, table: str = 'version') -> bool:
    found = "SELECT FROM pg_tables WHERE schemaname = 'memory' AND tablename = {}"
    return bool(connection.execute(sql(found, table)).rowcount)


def _lock_tables(connection: Connection) -> None:
    connection.execute("SET LOCAL idle_in_transaction_session_timeout = '60s'")
    connection.execute(sql('SELECT pg_advisory_xact_lock({}, {})', _LOCKS, _CHANGING_TABLES))


def _start(year: int, quarter: int) -> float:
    return datetime(year, 3 * quarter + 1, 1, tzinfo=timezone.utc).timestamp()
