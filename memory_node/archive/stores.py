"""Which of the archive's stores is the one that is pushing: copies of a store start alike."""

import secrets
from typing import NamedTuple

from memory_node.archive.outbox import Cursor
from memory_node.archive.sql import Connection, sql

_ROOT_LENGTH = 16


class Found(NamedTuple):
    """A store's name and cursor, and whether a namesake has pushed since it last did."""

    store: str
    cursor: Cursor
    has_namesake: bool


def root_of(runs: list[list[int]]) -> str:
    """Return how the names of a store and of all its copies start."""
    return f'{runs[-1][0]:0{_ROOT_LENGTH}x}'


def find(connection: Connection, robot: str, runs: list[list[int]]) -> Found:
    """Find a store by its runs. A copy or a renamed one is new, but skips what it has inherited."""
    root = root_of(runs)
    alike = sql('left(store, {}) = {}', _ROOT_LENGTH, root)
    read = """
        SELECT store, cursor,
            pushed_at < (SELECT max(pushed_at) FROM memory.stores WHERE robot = {0})
        FROM memory.stores WHERE robot = {0} AND {1} ORDER BY id
    """
    rows = connection.execute(sql(read, robot, alike))
    named = [Found(store, Cursor.unpacked(packed), is_late) for store, packed, is_late in rows]
    if own := [one for one in named if one.cursor.is_of(runs)]:
        found = max(own, key=lambda one: one.cursor.shared_run(runs))
        return found._replace(cursor=found.cursor.for_store(runs))
    rows = connection.execute(sql('SELECT cursor FROM memory.stores WHERE {}', alike))
    inherited = (Cursor.unpacked(packed).for_store(runs) for (packed,) in rows)
    cursor = max(inherited, key=lambda one: one.routine, default=Cursor().for_store(runs))
    cursor.private = ''  # Images are withdrawn by their robot's name.
    return Found(f'{root}-{secrets.token_hex(4)}' if named else root, cursor, has_namesake=False)
