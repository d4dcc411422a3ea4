"""The `Snapshot` of the archive, answered by PostgreSQL."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar, cast

from memory_node import validation
from memory_node.archive import conditions, nearest, views
from memory_node.archive.conditions import NEWEST, OLDEST
from memory_node.archive.database import ArchiveError
from memory_node.archive.hits import Weighed
from memory_node.archive.rows import TRAITS
from memory_node.archive.searching import Search
from memory_node.archive.sql import FALSE, TRUE, Sql, all_of, among, any_of, sql, unescaped
from memory_node.archive.sql_rows import ListedRows, SqlRows
from memory_node.archive.totals import LABEL
from memory_node.archive.transaction import Loaded, Transaction
from memory_node.config import Config
from memory_node.episode import DEFAULT_NAMESPACE, OBJECT, OBJECT_MAP, Episode, is_simulated
from memory_node.errors import NotFoundError
from memory_node.geometry import Pose, is_odometry, on_map
from memory_node.images import REGIONS
from memory_node.places import Places
from memory_node.prepared_query import PreparedQuery
from memory_node.query import Filters, Trait
from memory_node.reader import GroupField, Matches, Row, RowOrder, Rows, not_found
from memory_node.results import Hit
from memory_node.storage import record as records
from memory_node.storage.runs import Id
from memory_node.validation import Vector

if TYPE_CHECKING:
    from memory_node.archive.reader import ArchiveReader

_View = TypeVar('_View')
_GROUPED_BY = {'subject': 'subject_key', 'frame': 'frame, map_id'}


class ArchiveSnapshot:
    """The archive at one moment, or as much of it as some robots have recorded.

    Attributes:
        scope: The test for those robots.
    """

    origin, is_clock_set = 0, True

    def __init__(
        self, reader: 'ArchiveReader', txn: Transaction, robots: tuple[str, ...] | None = None
    ) -> None:
        self._reader, self.txn, self.now = reader, txn, txn.now
        self.named_robots = robots
        self.scope = TRUE if robots is None else among('robot', robots)
        self._views: dict[type, Any] = {}
        self._narrowed: dict[str, ArchiveSnapshot] = {}

    @property
    def config(self) -> Config:
        return self._reader.config

    @cached_property
    def robots(self) -> tuple[str, ...]:
        if self.named_robots is not None:
            return self.named_robots
        found = self.txn.rows('SELECT DISTINCT robot FROM memory.stores ORDER BY 1')
        return tuple(unescaped(name) for (name,) in found)

    @property
    def revision(self) -> int:
        return self.txn.value('SELECT sum(pushes)::int8 FROM memory.stores') or 0

    @property
    def evicted_until(self) -> float | None:
        latest = 'SELECT max(lost_until) FROM memory.stores WHERE {}'
        return cast(float | None, self.txn.value(latest, self.scope))

    @cached_property
    def places(self) -> Places:
        return self._reader.places(self.txn)

    def of_robot(self, name: str) -> 'ArchiveSnapshot':
        if name not in self._narrowed:
            self._narrowed[name] = ArchiveSnapshot(self._reader, self.txn, (name,))
        return self._narrowed[name]

    def view(self, of_class: type[_View]) -> _View:
        if of_class not in self._views:
            self._views[of_class] = views.load(cast(Any, of_class), self)
        return cast(_View, self._views[of_class])

    def world(self) -> tuple[str, ...]:
        ns, found = self.config.ns, self.txn.rows('SELECT DISTINCT ns FROM memory.outline')
        known = [unescaped(name) for (name,) in found]
        same = [other for other in known if is_simulated(other) == is_simulated(ns)]
        return () if len(same) == len(known) else tuple(same or [ns or DEFAULT_NAMESPACE])

    def on_current_map(self, pose: Pose) -> Pose:
        """With no `map_id` set, take the map on which the frame was last used."""
        is_own = is_odometry(pose.frame)
        if pose.map_id or (is_own and len(self.robots) != 1):
            return pose
        if self.config.map_id and not is_own:
            return on_map(pose, self.config.map_id)
        in_frame = all_of((among('frame', [pose.frame]), self.scope))
        maps = 'SELECT min(map_id), max(map_id) FROM memory.episodes e WHERE {}'
        ((first, last),) = self.txn.rows(maps, among('frame', [pose.frame]))
        if first != last:
            newest = 'SELECT map_id FROM memory.episodes e WHERE {} ORDER BY {} LIMIT 1'
            last = self.txn.value(newest, in_frame, NEWEST)
        return on_map(pose, unescaped(last or ''))

    def stored_time(self, reading: float) -> float:
        return reading

    def select(self, filters: Filters, order: RowOrder = 'any', limit: int | None = None) -> Rows:
        where = self._passing(filters)
        if order == 'any' and filters.handles is not None:
            found = {row.handle: row for row in SqlRows(self.txn, where)}
            return ListedRows([found[one] for one in filters.handles if one in found][:limit])
        by: str = {'any': '', 'newest': NEWEST, 'oldest': OLDEST}[order]
        if not by or filters.until is None or filters.until == math.inf:
            return SqlRows(self.txn, where, Sql(by), limit)
        # Those that outlast `until` tie. Apart from them, an index gives the order.
        parts = [
            (conditions.lasting_until(filters.until), Sql(by.partition(', ')[2])),
            (sql('last_seen < {}', filters.until), Sql(by)),
        ]
        return SqlRows(self.txn, where, parts if order == 'newest' else parts[::-1], limit)

    def count(self, filters: Filters) -> int:
        return sum(self._counts('true', filters).values())

    def count_by(self, field: GroupField, filters: Filters) -> dict[str, int]:
        found = sorted(self._counts(_GROUPED_BY.get(field, field), filters).items())
        return {'\0'.join(map(unescaped, key)) if key[0] else '': n for key, n in found}

    def find(self, episode_id: str) -> Row | None:
        found = self._find(episode_id)
        return found.row if found else None

    def linked(self, row: Row) -> Rows:
        itself = self.read([row])
        links = (link for one in itself for link in one.links)
        outward = [one.number for link in links if (one := Id.parse(link.id))]
        is_tracked = any(one.source == OBJECT_MAP for one in itself)
        either = any_of((among('number', outward), sql('links @> {}', [row.id])))
        untracked = TRUE if is_tracked else conditions.lacks('tracked')
        return SqlRows(self.txn, all_of((either, untracked)))

    def neighbours(self, row: Row, filters: Filters, k: int) -> tuple[Rows, Rows]:
        """Only its own robot's count: what another did meanwhile did not lead up to it."""
        where = self._passing(filters.where(robots=(row.robot,)))
        at, sides = row.last_seen if row.outcome else row.stamp, []
        for sign, way in (('<', 'DESC'), ('>', 'ASC')):
            found = []
            for moment, ended in (('last_seen', '<>'), ('stamp', '=')):
                side = f"outcome {ended} '' AND {moment} {sign}= {{0}}"
                side += f' AND ({moment}, seq) {sign} ({{0}}, {{1}})'
                test = all_of((where, sql(side, at, row.seq)))
                rows = SqlRows(self.txn, test, Sql(f'{moment} {way}, seq {way}'), k)
                found += [(getattr(one, moment), one.seq, one.handle, one) for one in rows]
            sides.append(ListedRows([one[-1] for one in sorted(found, reverse=sign == '<')[:k]]))
        return sides[0], sides[1]

    def earlier_states(self, reports: Rows, filters: Filters) -> list[str]:
        """A state of the site is one, whichever robots report it."""
        each = """
            SELECT number, (
                SELECT state FROM memory.episodes e WHERE {0} AND state <> ''
                AND (subject_key, ns, owner) = (one.subject_key, one.ns, one.owner)
                AND last_seen <= one.last_seen
                AND ({1}) < (one.last_seen, one.stamp, one.seq, one.number) ORDER BY {2} LIMIT 1
            ) FROM memory.episodes one WHERE {3}
        """
        handles = reports.field('handle')
        given = self._passing(filters), OLDEST, NEWEST, among('number', handles)
        earlier = dict(self.txn.rows(each, *given))
        return [unescaped(earlier.get(handle) or '') for handle in handles]

    def get(self, episode_id: str) -> Episode:
        return self._require(episode_id).episode

    def read(self, rows: Iterable[Row]) -> list[Episode]:
        return [one.episode for one in self.txn.load(row.handle for row in rows)]

    def attachment(self, episode_id: str, name: str) -> bytes:
        keys = 'SELECT key FROM memory.attachments WHERE number = {} AND name = {}'
        key = self.txn.value(keys, self._require(episode_id).row.handle, name)
        if key is None:
            raise NotFoundError(f'the episode has no attachment named {validation.shown(name)}')
        data = self._reader.attachments(self.txn).get(key)
        if data is None:
            raise ArchiveError(f'the data of the attachment {validation.shown(name)} is missing')
        return data

    def vectors(self, row: Row) -> dict[str, Vector]:
        held = self.txn.vectors([row.handle])[row.handle]
        return {
            name: held[space.id]
            for name, space in self.txn.spaces.items()
            if space.id in held and space.made_of not in (REGIONS, OBJECT)
        }

    def stored_vectors(self, handles: list[int], space: str) -> dict[int, Vector]:
        if not (known := self.txn.spaces.get(space)):
            return {}
        found = self.txn.vectors(handles).items()
        return {handle: held[known.id] for handle, held in found if known.id in held}

    def tracking(self, episode_id: str) -> Mapping[str, Any] | None:
        kept = self._require(episode_id).record.get(records.TRACKING)
        return kept if isinstance(kept, dict) else None

    def spaces(self) -> dict[str, int]:
        return {name: self.txn.sizes[one.id] for name, one in self.txn.spaces.items()}

    def has_word(self, term: str) -> bool:
        return self._has_term(term, Sql('role >= 0'))

    def has_label(self, key: str) -> bool:
        return self._has_term(key, among('role', [LABEL]))

    def count_word(self, term: str, *, describing: str = '', without: str = '') -> int:
        role = sql('roles[array_position(words, {})]', term) if without else Sql('role')
        bound = conditions.bound_to(role, [describing], or_free=False) if describing else TRUE
        if not without:
            total = 'SELECT sum(count)::int8 FROM memory.terms WHERE term = {} AND role >= 0 AND {}'
            return self.txn.value(total, term, bound) or 0
        lone = 'SELECT count(*) FROM memory.episodes WHERE words @> {} AND {} <> ALL(words) AND {}'
        return 0 if term == without else int(self.txn.value(lone, [term], without, bound))

    def search(self, prepared: PreparedQuery) -> Matches:
        search = Search(self.txn, self.config, self.scope, prepared)
        return search.by_content() if prepared.query.has_content else search.by_filters()

    def search_attempts(self, prepared: PreparedQuery, of_goal: Filters | None) -> Matches:
        return Search(self.txn, self.config, self.scope, prepared).attempts(of_goal)

    def nearest(
        self, vector: Vector, space: str, k: int, filters: Filters
    ) -> list[tuple[str, float]]:
        found = nearest.nearest(self.txn, space, vector, k, self._passing(filters))
        named = 'SELECT number, id FROM memory.episodes WHERE {}'
        ids = dict(self.txn.rows(named, among('number', [number for number, _ in found])))
        return [(ids[number], min(cosine, 1.0)) for number, cosine in found]

    def closest(self, vector: Vector, space: str, k: int, filters: Filters) -> Rows:
        found = nearest.nearest(self.txn, space, vector, k, self._passing(filters))
        return ListedRows([one.row for one in self.txn.load(number for number, _ in found)])

    def count_unembedded(self, rows: Rows, content: Trait, space: str) -> int:
        known = self.txn.spaces.get(space)
        lacking = {
            tuple(spaces)
            for traits, spaces, *_ in self.txn.outline
            if traits & TRAITS[content] and not (known and known.id in spaces)
        }
        waiting = any_of(sql('spaces = {}', spaces) for spaces in sorted(lacking))
        if waiting == FALSE:
            return 0
        is_whole = isinstance(rows, SqlRows) and rows.limit is None
        which = cast(SqlRows, rows).where if is_whole else among('number', rows.field('handle'))
        where = all_of((which, conditions.has(content), waiting))
        return int(self.txn.value('SELECT count(*) FROM memory.episodes e WHERE {}', where))

    def as_hits(self, episodes: Iterable[Episode]) -> list[Hit]:
        given = {one.number: e for e in episodes if (one := Id.parse(e.id))}
        loaded = [one._replace(episode=given[one.row.handle]) for one in self.txn.load(given)]
        parts: list[dict[str, float]] = [{} for _ in loaded]
        return Weighed(self.txn, self.config, loaded).hits([True] * len(parts), parts, -math.inf)

    def strengths(self, rows: Rows, *, for_eviction: bool = False) -> list[float]:
        loaded = self.txn.load(rows.field('handle'))
        return Weighed(self.txn, self.config, loaded).strengths()

    def _passing(self, filters: Filters) -> Sql:
        return conditions.passing(self.txn, filters, self.scope)

    def _counts(self, columns: str, filters: Filters) -> Counter[tuple[Any, ...]]:
        """Count by some columns. For most of the history, take the rest from the running totals."""

        def grouped(count: str, table: str, where: Sql) -> Counter[tuple[Any, ...]]:
            read = 'SELECT {}, {} FROM memory.{} e WHERE {} GROUP BY {}'
            keys = ', '.join(str(n) for n in range(2, columns.count(',') + 3))
            found = self.txn.rows(read, *map(Sql, (count, columns, table)), where, Sql(keys))
            return Counter({tuple(key): n for n, *key in found})

        always = filters.where(since=None, until=None)
        if conditions.is_counted(always) and 'frame' not in columns:
            outside = conditions.outside_most(self.txn, filters)
            if outside is not None:
                totals = grouped('sum(count)::int8', 'counts', where := self._passing(always))
                if outside != FALSE:
                    totals -= grouped('count(*)', 'episodes', all_of((where, outside)))
                return totals
        return grouped('count(*)', 'episodes', self._passing(filters))

    def _find(self, episode_id: str) -> Loaded | None:
        identity = Id.parse(episode_id)
        found = self.txn.load([identity.number]) if identity else ()
        return next((one for one in found if one.episode.id == episode_id), None)

    def _require(self, episode_id: str) -> Loaded:
        if found := self._find(validation.word('id', episode_id)):
            return found
        raise not_found(episode_id)

    def _has_term(self, term: str, role: Sql) -> bool:
        held = 'SELECT true FROM memory.terms WHERE term = {} AND {} LIMIT 1'
        return bool(self.txn.value(held, term, role))
