"""The vectors that are most like one, among the episodes that pass a test."""

import math
from collections.abc import Sequence

from memory_node.archive.sql import FALSE, Sql, among, sql
from memory_node.archive.transaction import Space, Transaction
from memory_node.errors import InvalidInputError
from memory_node.validation import Vector

Found = list[tuple[int, float]]  # Numbers and cosines, the most alike first
_PROBES = 24  # The lists of an index that are read if every episode passes
_MIN_COMPARED = 12_000  # Vectors. In a small space, a few lists miss too many neighbours.
_LOOK_UP = 12  # What finding one row by its number costs, beside comparing a vector in a list
_MIN_READ = 64
_WIDER = 3


def space_for(txn: Transaction, name: str, vector: Vector) -> Space | None:
    """Return a space, if the archive has it. Raises if the vector does not fit it."""
    space = txn.spaces.get(name)
    if space and space.dimension != len(vector):
        raise InvalidInputError(
            f'embedding has dimension {len(vector)}, but space {name!r} has dimension '
            f'{space.dimension}'
        )
    return space


def nearest(txn: Transaction, name: str, vector: Vector, k: int, where: Sql) -> Found:
    """Return the `k` nearest: exactly if few pass, and otherwise as the index finds them."""
    return _search(txn, name, vector, max(k, _MIN_READ), where, 1)[0][:k]


def nearest_of(
    txn: Transaction, name: str, vector: Vector, k: int, some: Sequence[int]
) -> list[int]:
    """Return the `k` nearest of some episodes. Of equals, those that are given first."""
    space = space_for(txn, name, vector)
    if not (space and some):
        return []
    each = 'SELECT number, vector <#> {} FROM memory.vectors WHERE space = {} AND {}'
    found = dict(txn.rows(each, _literal(vector), space.id, among('number', some)))
    return sorted((number for number in some if number in found), key=found.__getitem__)[:k]


def reaching(
    txn: Transaction, name: str, vector: Vector, floor: float, where: Sql, limit: int
) -> list[int] | None:
    """Return all that have at least a cosine; None if they are `limit` or more.

    It reads ever more of the index, until that adds none.
    """
    k, effort, before = _MIN_READ, 1, 0
    while True:
        found, is_exact = _search(txn, name, vector, k, where, effort)
        reached = [number for number, cosine in found if cosine >= floor]
        if len(reached) >= limit:
            return None
        if len(reached) == k:
            k = min(16 * k, limit)
        elif is_exact or len(reached) == before:
            return reached
        else:
            effort, before = _WIDER * effort, len(reached)


def has_cosine(txn: Transaction, name: str, vector: Vector, floor: float) -> Sql:
    """Test an episode's vector. No index serves this."""
    test = """(
        SELECT vector <#> {} <= {} FROM memory.vectors v WHERE v.number = e.number AND space = {}
    )"""
    space = space_for(txn, name, vector)
    return sql(test, _literal(vector), -floor, space.id) if space else FALSE


def _search(
    txn: Transaction, name: str, vector: Vector, k: int, where: Sql, effort: int
) -> tuple[Found, bool]:
    """Returns also whether every vector that passes was compared."""
    space = space_for(txn, name, vector)
    if space is None or where == FALSE:
        return [], True
    if probes := _probes(txn, space, k, where, effort):
        found = _by_index(txn, space, vector, k, where, probes)
        if len(found) == k:  # Or else fewer pass than the planner thought.
            return found, False
    exact = """
        SELECT number, -distance FROM (
            SELECT number, vector <#> {0} AS distance FROM memory.vectors WHERE space = {1}
            AND number = ANY(ARRAY(SELECT number FROM memory.episodes e WHERE {2}))
            ORDER BY 2 FETCH FIRST {3} ROWS WITH TIES
        ) v ORDER BY distance,
            (SELECT last_seen FROM memory.episodes WHERE number = v.number) DESC, number LIMIT {3}
    """  # One walk along the index of numbers costs half as much as a join's look-ups.
    return txn.rows(exact, _literal(vector), space.id, where, k), True


def _probes(txn: Transaction, space: Space, k: int, where: Sql, effort: int) -> int:
    """Return how many lists to read; 0 if it is cheaper to compare with all that pass."""
    if not space.lists:
        return 0
    plan = txn.value('EXPLAIN (FORMAT JSON) SELECT FROM memory.episodes e WHERE {}', where)
    episodes, vectors = sum(row[2] for row in txn.outline), txn.sizes[space.id]
    share = min(1.0, max(1, plan[0]['Plan']['Plan Rows']) / max(1, episodes))
    least = max(_PROBES, _MIN_COMPARED * space.lists / max(1, vectors))
    # The fewer pass, the farther off their nearest lie, and the more lists they are spread over.
    probes = min(space.lists, math.ceil(effort * least / math.sqrt(share)))
    by_index = probes * vectors / space.lists + 2 * _LOOK_UP * k / share
    return probes if by_index < _LOOK_UP * share * vectors else 0


def _by_index(
    txn: Transaction, space: Space, vector: Vector, k: int, where: Sql, probes: int
) -> Found:
    in_order = """
        SELECT number, -distance FROM (
            SELECT number, vector::halfvec({dimension}) <#> {vector} AS distance
            FROM memory.vectors WHERE space = {space} ORDER BY 2 OFFSET 0
        ) v WHERE (SELECT true FROM memory.episodes e WHERE e.number = v.number AND {where})
        LIMIT {k} -- With {probes} probes: it is another statement for each number of them.
    """
    given = {'dimension': space.dimension, 'space': space.id, 'k': k, 'probes': probes}
    with txn.connected() as connection:
        connection.execute(sql('SET LOCAL ivfflat.probes = {}; SET LOCAL enable_sort = 0', probes))
        found = txn.rows(in_order, vector=_literal(vector), where=where, **given)
        connection.execute('SET LOCAL enable_sort = DEFAULT')
    return found


def _literal(vector: Vector) -> Sql:
    return Sql(f"'[{','.join(map('{:.5g}'.format, vector.tolist()))}]'::halfvec")
