"""The running totals that let a question about the whole archive read no episode."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

from memory_node.archive.sql import Connection

LABEL = -1  # The role of a label in `memory.terms`
COUNTED = (
    *('robot', 'ns', 'kind', 'merged_kind', 'subject_key', 'state', 'owner', 'outcome'),
    *('traits', 'spaces'),
)
_OUTLINED = ('robot', 'ns', 'kind', 'traits', 'spaces')  # All that every question reads
TALLIED = ('subject', 'place', 'robot', 'ns', 'outcome')
READS = (*dict.fromkeys((*COUNTED, *TALLIED)), 'length', 'words', 'roles', 'label_keys')
_CASTS = {'traits': 'int4', 'spaces': 'int4[]', 'role': 'int8', 'count': 'int8', 'length': 'int8'}


class Totals:
    """What one transaction adds to them and takes from them."""

    def __init__(self) -> None:
        self._counts = {keys: Counter[tuple[Any, ...]]() for keys in (COUNTED, _OUTLINED)}
        self._lengths: Counter[tuple[Any, ...]] = Counter()
        self._tallies: Counter[tuple[Any, ...]] = Counter()
        self._terms: Counter[tuple[Any, ...]] = Counter()

    def add(self, row: Mapping[str, Any], step: int) -> None:
        """Count a row, with the columns `READS`, that comes (1) or goes (-1)."""
        spaces, robot = f'{{{",".join(map(str, row["spaces"]))}}}', row['robot']
        for keys, counts in self._counts.items():
            key = (*(row[name] for name in keys[:-1]), spaces)
            counts[key] += step
            self._lengths[key] += step * row['length']
        if row['outcome']:
            self._tallies[tuple(row[name] for name in TALLIED)] += step
        for term, role in zip(row['words'] or (), row['roles'] or (), strict=True):
            self._terms[term, role, robot] += step
        for label in row['label_keys'] or ():
            self._terms[label, LABEL, robot] += step

    def save(self, connection: Connection) -> None:
        """Change the tables."""
        for table, keys in (('counts', COUNTED), ('outline', _OUTLINED)):
            counts = ((*key, n, self._lengths[key]) for key, n in self._counts[keys].items())
            _add(connection, table, keys, ('count', 'length'), counts)
        for table, names, steps in (
            ('tallies', TALLIED, self._tallies),
            ('terms', ('term', 'role', 'robot'), self._terms),
        ):
            _add(connection, table, names, ('count',), ((*key, n) for key, n in steps.items()))


def _add(
    connection: Connection,
    table: str,
    keys: tuple[str, ...],
    sums: tuple[str, ...],
    steps: Iterable[tuple[Any, ...]],
) -> None:
    """Rows are locked in order, so that two pushes that change one robot's cannot deadlock."""
    changed = sorted(one for one in steps if any(one[len(keys) :]))
    if not changed:
        return
    names = (*keys, *sums)
    arrays = (f'%b::{_CASTS.get(n, "text").replace("int4[]", "text")}[]' for n in names)
    statement = f"""
        WITH changed AS (
            INSERT INTO memory.{table} AS old ({', '.join(names)})
            SELECT {', '.join(f'{name}::{_CASTS.get(name, "text")}' for name in names)}
            FROM unnest({', '.join(arrays)}) AS new ({', '.join(names)})
            ON CONFLICT ({', '.join(keys)}) DO UPDATE
            SET {', '.join(f'{name} = old.{name} + excluded.{name}' for name in sums)}
            RETURNING ctid, count
        )
        SELECT ctid::text FROM changed WHERE count = 0
    """
    columns = [list(column) for column in zip(*changed, strict=True)]
    # A total of nothing would keep the words of what was erased.
    if emptied := [ctid for (ctid,) in connection.execute(statement, columns)]:
        connection.execute(f'DELETE FROM memory.{table} WHERE ctid = ANY(%s::tid[])', [emptied])
