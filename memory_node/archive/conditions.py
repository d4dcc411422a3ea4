"""Filters, words and places as conditions in SQL. Each says what `index/` does with arrays."""

import math
from collections.abc import Iterator, Sequence

from memory_node.archive.rows import TRAITS
from memory_node.archive.sql import FALSE, TRUE, Sql, all_of, among, any_of, opaque, sql
from memory_node.archive.transaction import Transaction
from memory_node.geometry import EARTH_RADIUS, Geo, Pose
from memory_node.index.postings import Rule
from memory_node.places import KIND, Place
from memory_node.polygon import ON_EDGE, Anchor, Polygon
from memory_node.prepared_query import Word, needed_words
from memory_node.query import Filters, Trait
from memory_node.text import phrases
from memory_node.text.terms import name_key

NEWEST = Sql('last_seen DESC, stamp DESC, seq DESC, number DESC')
OLDEST = Sql('last_seen, stamp, seq, number')
_METRES_PER_DEGREE = math.radians(EARTH_RADIUS)
_LONG = 3600  # As in the index of the episodes that last
_NOT_COUNTED = frozenset(('current', 'protected'))


def passing(txn: Transaction, filters: Filters, scope: Sql) -> Sql:
    """Return the test of some resolved filters, among the robots of `scope`."""
    tests = scope, *_by_names(txn, filters), *_by_rest(txn, filters, scope)
    return all_of(dict.fromkeys(tests))


def is_counted(filters: Filters) -> bool:
    """Tell whether `passing` reads only the columns that `memory.counts` has too."""
    given = filters.near, filters.since, filters.until, filters.frames, filters.handles
    is_worded = filters.labels or filters.words or filters.links_to or filters.min_importance
    is_plain = not is_worded and all(value is None for value in given)
    return is_plain and _NOT_COUNTED.isdisjoint((*filters.has, *filters.lacks))


def outside_most(txn: Transaction, filters: Filters) -> Sql | None:
    """Test for being outside the filters' times, if those span most of the history."""
    since, until = filters.since, filters.until
    if since is None and until is None:
        return FALSE
    first, last = txn.span
    if txn.has_summaries or first is None or last is None:
        return None
    start, end = first if since is None else since, last if until is None else until
    if 2 * (min(end, last) - max(start, first)) <= last - first:
        return None
    return sql('(last_seen < {} OR stamp > {})', start, end)


def has(trait: str) -> Sql:
    """Test a bit of `traits`."""
    return sql('traits & {} <> 0', TRAITS[trait])


def lacks(trait: str) -> Sql:
    """Test the same. The planner would take `= 0` to be rare."""
    return sql('traits & {0} <> {0}', TRAITS[trait])


def lasting_until(time: float) -> Sql:
    """Test whether an episode that had begun by a time lasted until then."""
    return _span(time, time)


def labelled(label: str) -> Sql:
    """Test for a label."""
    return sql('label_keys @> {}', [name_key(label)])


def holding(words: Sequence[Word], *, surely: bool = False) -> Sql:
    """Test for all of some words, as `postings.holding` does."""
    terms, tests = [word.token.term for word in words], []
    for word in words:
        rule, role = Rule.of(word, terms), _role(word.token.term)
        tests += [sql('{} < {}', role, phrases.NEGATED)] * rule.unnegated
        bonds = [(rule.loosely, True), (rule.surely, True), (rule.compound, False)]
        for heads, or_free in bonds[: 3 if surely else 1]:
            tests += [bound_to(role, heads, or_free=or_free)] if heads else []
    return all_of((sql('words @> {}', terms), opaque(all_of(tests)))) if words else TRUE


def bound_to(role: Sql, terms: list[str], *, or_free: bool) -> Sql:
    """Test a role, as `phrases.bound_to` does."""
    codes = phrases.head_codes(terms, or_free=or_free)
    heads = (among(f'({role} >> {at}) & {mask}', codes) for at, mask in phrases.HEAD_FIELDS)
    free = sql('{} IN ({}, {})', role, phrases.FREE, phrases.ELSEWHERE) if or_free else FALSE
    return any_of((free, *heads))


def in_place(place: Place, words: Sequence[Word], around: float) -> Sql:
    """Test for being in a place that a query names, or naming it, as `matching.weigh` does."""
    near, reach = place.bounds(around)
    is_passing = sql('{} & {} <> 0', _role(words[-1].token.term), phrases.ELSEWHERE)
    is_elsewhere = all_of((is_passing, within(near, math.inf)))
    names_it = all_of((holding(words), opaque(sql('NOT {}', is_elsewhere))))
    return any_of((within(near, reach), names_it))


def within(near: Anchor, radius: float) -> Sql:
    """Test for being at most some metres from a position or a polygon."""
    centre, extent = (near.centre, near.extent) if isinstance(near, Polygon) else (near, 0.0)
    reach = 1.01 * (extent + radius) + ON_EDGE
    if isinstance(centre, Pose):
        tests = [sql('frame = {} AND map_id = {}', centre.frame, centre.map_id)]
        box = [('x', centre.x, reach), ('y', centre.y, reach)]
    else:
        tests, degrees = [Sql('latitude IS NOT NULL')], reach / _METRES_PER_DEGREE
        box = [('latitude', centre.latitude, degrees)]
        wide = degrees / math.cos(math.radians(min(abs(centre.latitude) + degrees, 89.99)))
        box += [('longitude', centre.longitude, wide)] * (abs(centre.longitude) + wide < 180)
    if radius < math.inf:
        tests += [sql('{} BETWEEN {} AND {}', Sql(n), at - r, at + r) for n, at, r in box]
        limit = max(radius, ON_EDGE) if extent else radius
        tests.append(opaque(sql('{} <= {}', metres(near), limit)))
    return all_of(tests)


def metres(near: Anchor) -> Sql:
    """Return the distance of an episode whose position can be compared with `near`."""
    if isinstance(near, Pose):  # A point's distance, unlike a square, never underflows.
        return sql('(point(point(x, y) <-> point({}, {}), z) <-> point(0, {}))', *_xyz(near))
    if isinstance(near, Geo):
        haversine = """(2 * {r} * asin(sqrt(least(1, (1 - cosd(latitude - {lat})) / 2
            + cosd(latitude) * cosd({lat}) * (1 - cosd(longitude - {lon})) / 2))))"""
        return sql(haversine, r=EARTH_RADIUS, lat=near.latitude, lon=near.longitude)
    centre = near.centre
    if isinstance(centre, Pose):
        point = sql('point(x - {}, y - {})', centre.x, centre.y)
    else:
        east = sql('(longitude - {0} - 360 * round((longitude - {0}) / 360))', centre.longitude)
        narrowed = _METRES_PER_DEGREE * max(math.cos(math.radians(centre.latitude)), 1e-6)
        north = sql('(latitude - {}) * {}', centre.latitude, _METRES_PER_DEGREE)
        point = sql('point({} * {}, {})', east, narrowed, north)
    corners = ','.join(f'({x!r},{y!r})' for x, y in near.flat.tolist())
    return sql('({} <-> {}::polygon)', point, f'({corners})')


def stands_for(txn: Transaction, filters: Filters) -> Sql:
    """Return what `filtering.counts` does, with NULL for NaN."""
    if not txn.has_summaries or (filters.since is None and filters.until is None):
        return Sql('stands_for')
    inside = """
        CASE WHEN stands_for = 1 OR (stamp >= {since} AND last_seen <= {until}) THEN stands_for
        ELSE (
            SELECT CASE WHEN count(*) > 0 OR cardinality(starts) = stands_for THEN count(*) END
            FROM unnest(starts, ends) one (began, ended) WHERE ended >= {since} AND began <= {until}
        ) END
    """
    since = -math.inf if filters.since is None else filters.since
    return sql(inside, since=since, until=math.inf if filters.until is None else filters.until)


def current_reports(txn: Transaction, where: Sql, scope: Sql, until: float | None) -> list[int]:
    """Return the newest report on each state that `where` finds in `memory.counts`.

    A state is a subject's, in a namespace; and a robot's, if it is about that robot.
    """
    newest = """
        SELECT (
            SELECT number FROM memory.episodes e
            WHERE (subject_key, ns, owner) = (one.subject_key, one.ns, one.owner) AND {0} AND {1}
            ORDER BY {2} LIMIT 1
        ) FROM (SELECT DISTINCT subject_key, ns, owner FROM memory.counts e WHERE {0} AND {3}) one
    """
    reports = all_of((Sql("state <> '' AND subject_key <> ''"), lacks('tracked'), scope))
    by_then = TRUE if until is None else sql('stamp <= {}', until)
    return [n for (n,) in txn.rows(newest, reports, by_then, NEWEST, where) if n is not None]


def _by_names(txn: Transaction, filters: Filters) -> Iterator[Sql]:
    if filters.kinds:
        merged = among('merged_kind', filters.kinds) if txn.has_summaries else FALSE
        is_summary = all_of((Sql("kind = 'summary'"), merged))
        yield any_of((among('kind', filters.kinds), is_summary))
    if filters.not_kinds:
        yield sql('kind <> ALL({})', list(filters.not_kinds))
    for column, names in (
        ('ns', filters.namespaces or None),
        ('robot', filters.robots),
        ('subject_key', [name_key(filters.subject)] if filters.subject else None),
        ('subject_key', filters.subjects),
        ('outcome', [filters.outcome] if filters.outcome else None),
        ('outcome', filters.outcomes),
        ('state', filters.states),
    ):
        if names is not None:
            yield among(column, sorted(names))
    if not (filters.tracked or filters.kinds or filters.handles):
        yield lacks('tracked')


def _by_rest(txn: Transaction, filters: Filters, scope: Sql) -> Iterator[Sql]:
    yield from _by_time(txn, filters)
    if filters.handles is not None:
        yield among('number', filters.handles)
    if filters.near is not None:
        yield within(filters.near, math.inf if filters.radius is None else filters.radius)
    if filters.frames is not None:
        pairs = (frame.partition('\0')[::2] for frame in filters.frames)
        yield any_of(sql('(frame, map_id) = ({}, {})', *pair) for pair in pairs)
    if filters.min_importance:  # A store compares them as float32.
        yield sql('importance >= {}', filters.min_importance - 3e-8)
    if filters.links_to:
        yield sql('links @> {}', [filters.links_to])
    yield from map(labelled, filters.labels)
    if filters.words:
        yield any_of((holding(needed_words(filters.words)), labelled(filters.words)))
    for trait in filters.has:
        yield _having(txn, trait, scope)
    for trait in filters.lacks:
        yield lacks(trait) if trait in TRAITS else sql('NOT ({})', _having(txn, trait, scope))


def _by_time(txn: Transaction, filters: Filters) -> Iterator[Sql]:
    since, until = filters.since, filters.until
    if since is not None:
        yield sql('last_seen >= {}', since)
    if until is not None:
        yield sql('stamp <= {}', until)
    if since is not None and until is not None and math.isfinite(until - since):
        yield _span(since, until)
    if (count := stands_for(txn, filters)) != 'stands_for':
        yield opaque(sql('({}) IS DISTINCT FROM 0', count))


def _span(since: float, until: float) -> Sql:
    """Test for `since`, of those that began by `until`, so that an index reads only that span."""
    span = '(last_seen BETWEEN {0} AND {1} OR (last_seen - stamp > {2} AND last_seen > {1}))'
    return sql(span, since, until + _LONG + 1, _LONG)


def _having(txn: Transaction, trait: Trait, scope: Sql) -> Sql:
    if trait in TRAITS:
        return has(trait)
    if trait in ('state', 'outcome'):
        return Sql(f"{trait} <> ''")
    if trait == 'action':
        return Sql("(outcome <> '' OR kind = 'action')")
    if trait == 'helped':  # Feedback stays on its robot.
        return FALSE
    if trait == 'other_vector':
        return sql('spaces && {}', [s.id for s in txn.spaces.values() if s.made_of != 'text'])
    current = among('number', current_reports(txn, TRUE, scope, None))
    return (
        current if trait == 'current' else any_of((current, has('pinned'), among('kind', [KIND])))
    )


def _role(term: str) -> Sql:
    return sql('roles[array_position(words, {})]', term)


def _xyz(pose: Pose) -> tuple[float, float, float]:
    return pose.x, pose.y, pose.z
