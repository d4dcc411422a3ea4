"""A search of the archive.

The database finds and counts the matches, and picks the few dozen episodes that may be hits. Those
are indexed in RAM, and `index/` weighs and ranks them as it does a store's.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from memory_node.archive import conditions, nearest
from memory_node.archive.conditions import NEWEST
from memory_node.archive.hits import Weighed
from memory_node.archive.rows import TRAITS
from memory_node.archive.sql import FALSE, TRUE, Sql, all_of, among, any_of, opaque, sql
from memory_node.archive.sql_rows import ListedRows, SqlRows
from memory_node.archive.transaction import Loaded, Transaction
from memory_node.config import Config
from memory_node.index import matching, ranking
from memory_node.index.filtering import CurrentReports
from memory_node.index.index import Index, IndexAt
from memory_node.index.matching import Evidence, Way
from memory_node.index.pool import Pool
from memory_node.index.postings import Corpus
from memory_node.index.ranking import Ranking
from memory_node.index.vector_segments import SegmentedVectors
from memory_node.prepared_query import PreparedQuery, QueryEmbedding
from memory_node.query import Filters
from memory_node.reader import Matches
from memory_node.results import Hit
from memory_node.storage.runs import Id

MAX_COUNTED = 10_000
_SPARE = 14  # Candidates beyond `k` from each signal, since ranking joins them all
_COMPARED = 1000  # The newest matches, whose vectors are compared one by one
_SAMPLED = 300  # Holders of each word, where none has them all
_MAX_SAMPLED_WORDS = 8
_NEAR_MISSES = 3
_ATTEMPTS_IN_VIEW, _FRAMES_EACH = 200, 16


class _Tally(NamedTuple):
    """The matches: how many episodes they stand for, the first in order, and the briefest."""

    total: int = 0
    first: Sequence[int] = ()
    briefest: Sequence[int] = ()
    is_capped: bool = False


class Search:
    """One query, among the robots of `scope`."""

    def __init__(
        self, txn: Transaction, config: Config, scope: Sql, prepared: PreparedQuery
    ) -> None:
        self._txn, self._config, self._scope, self._prepared = txn, config, scope, prepared
        query, parsed, _ = prepared
        self._query, self._filters, self._wanted = query, query.filters, query.k + _SPARE
        example = Id.parse(query.like)
        other = sql('number <> {}', example.number) if example else TRUE
        self._passing = all_of((conditions.passing(txn, query.filters, scope), other))
        self._there = self._passing
        if parsed.place:
            there = conditions.in_place(parsed.place, parsed.place_words, query.place_radius)
            self._there = all_of((self._passing, there))
        self._stands_for = conditions.stands_for(txn, query.filters)
        is_known = self._stands_for == 'stands_for'
        self._timed = TRUE if is_known else opaque(sql('({}) IS NOT NULL', self._stands_for))

    def by_filters(self) -> Matches:
        """Answer a query that has only filters, so that all who pass them match."""
        txn, found = self._txn, all_of((self._passing, self._timed))
        if conditions.is_counted(self._filters) and not txn.has_summaries:
            total = txn.total(all_of((found, conditions.lacks('drawn'))))
            first = txn.numbers(found, self._order, self._query.k)
            tally = _Tally(total or (txn.total(found) if first else 0), first)
        else:
            tally = self._tally(found, self._query.k)
        weighed = Weighed(txn, self._config, loaded := txn.load(tally.first))
        hits = weighed.hits([True] * len(loaded), weighed.activations(), self._filters.until)
        is_close = not tally.total and self._timed != TRUE and txn.has_any(self._passing)
        return self._matches(hits, loaded, found, tally, is_close=is_close)

    def by_content(self) -> Matches:
        """Match and rank."""
        txn, query = self._txn, self._query
        is_ranked = query.order == 'relevance'
        limit = max(_COMPARED, self._wanted) if is_ranked else query.k + _NEAR_MISSES
        corpus, found, close = self._meant(self._prepared, self._there, limit)
        tally = self._tally(found, limit)
        chosen = {*tally.first[: self._wanted]}
        if is_ranked:
            chosen |= {*tally.briefest, *self._contenders(tally)}
            chosen |= {*self._current(chosen)}
        if not tally.total:
            chosen |= {*self._near_misses(close)}
        loaded = txn.load(sorted(chosen))
        at = self._indexed(loaded, corpus)
        pool = Pool(at, self._prepared, np.ones(len(loaded), np.bool_))
        order = ranking.rank(at, pool, query, CurrentReports(at.index, self._filters.until))
        loaded = [loaded[slot] for slot in pool.slots.tolist()]
        hits, shown = self._hits(loaded, pool.evidence, order, self._filters.until)
        tally = _reconciled(tally, loaded, pool.evidence, limit)
        is_close = not tally.total and bool(pool.evidence.close.any())
        return self._matches(hits, shown, found, tally, is_close=is_close)

    def attempts(self, of_goal: Filters | None) -> Matches:
        """See `Snapshot.search_attempts`."""
        txn, (query, _, embeddings) = self._txn, self._prepared
        corpus, views = None, embeddings.alike.get('visual', [])
        worded = self._prepared._replace(embeddings=replace(embeddings, alike={}))
        if of_goal is None:
            ended = all_of((self._there, Sql("outcome <> ''")))
            corpus, found, _ = self._meant(worded, ended, 1)
        else:
            found = conditions.passing(txn, of_goal, self._scope)
        wanted = max(self._wanted, _ATTEMPTS_IN_VIEW if views or corpus else 0)
        chosen = {*txn.numbers(found, NEWEST, wanted)}
        is_capped = bool(views) and len(chosen) == wanted
        if query.filters.near is not None:
            chosen |= {*txn.numbers(found, conditions.metres(query.filters.near), wanted)}
        loaded = txn.load(sorted(chosen))
        frames = txn.load(sorted({*self._frames(chosen)} - chosen)) if views else []
        at, slots = self._indexed([*loaded, *frames], corpus), np.arange(len(loaded))
        evidence = Evidence.uniform(len(slots), passes=True)
        if query.text:
            evidence.parts['words'] = np.ones(len(slots), np.float32)
        if corpus and loaded:
            words = matching.words_of(at.index, worded)
            weighed = matching.weigh(at.index, slots, worded, self._config, words)
            evidence.parts['words'] = weighed.relevance
        order = ranking.rank_attempts(at.index, slots, evidence, self._prepared)
        hits, shown = self._hits(loaded, evidence, order, -np.inf)
        if views:
            alike = (one for one, is_so in zip(loaded, evidence.matches, strict=True) if is_so)
            found = among('number', [one.row.handle for one in alike])
        tally = _Tally(SqlRows(txn, found).outcomes().total(), is_capped=is_capped)
        return self._matches(hits, shown, found, tally, is_close=False)

    def _meant(
        self, prepared: PreparedQuery, among_these: Sql, limit: int
    ) -> tuple[Corpus, Sql, list[Way]]:
        """Return what the archive knows of the words, the test of a match, and the near misses."""
        txn, (_, parsed, embeddings) = self._txn, prepared
        base, corpus, tests = all_of((among_these, self._timed)), self._corpus, []
        if not (parsed.thing or embeddings.meaning or embeddings.alike):
            return corpus, base if parsed.place else FALSE, []
        if parsed.words and not parsed.unknown(corpus.holders.__contains__):
            for surely in (True, False):
                literal = conditions.holding(parsed.needed, surely=surely)
                if self._tally(all_of((base, literal)), limit).total or txn.has_any(literal):
                    corpus, tests = corpus._replace(held_surely=surely), [literal]
                    break
        ways, close = matching.ways(prepared, corpus)
        tests += [self._reaching(way, base) for way in ways]
        if parsed.thing and 'visual' not in embeddings.alike and self._has_images:
            tests.append(all_of((conditions.labelled(parsed.thing), conditions.has('image'))))
        return corpus, all_of((base, any_of(tests))), close

    def _reaching(self, way: Way, base: Sql) -> Sql:
        first, *others = way.cosines
        rest = all_of((self._having(way), *self._cosines(others)))
        found = nearest.reaching(self._txn, *first, all_of((base, rest)), MAX_COUNTED)
        return all_of((rest, *self._cosines([first]))) if found is None else among('number', found)

    def _having(self, way: Way) -> Sql:
        is_possible = all(word.token.term in self._corpus.holders for word in way.words)
        return conditions.holding(way.words) if is_possible else FALSE

    def _cosines(self, cosines: Iterable[matching.Cosine]) -> list[Sql]:
        return [nearest.has_cosine(self._txn, *one) for one in cosines]

    def _tally(self, found: Sql, limit: int) -> _Tally:
        """Count the matches and order them in one pass, which ends early if they are very many."""
        if found == FALSE:
            return _Tally()
        read = """
            WITH e AS MATERIALIZED (
                SELECT number, seq, stamp, last_seen, x, y, z, latitude, longitude, length,
                    {stands_for} AS weight, {drawn} AS drawn
                FROM memory.episodes e WHERE {found} LIMIT {most} + 1
            )
            SELECT count(*), coalesce(sum(weight) FILTER (WHERE NOT drawn), sum(weight), 0)::int8,
                ARRAY(SELECT number FROM e ORDER BY {order} LIMIT {limit}),
                ARRAY(SELECT number FROM e ORDER BY length, last_seen DESC LIMIT {brief})
            FROM e
        """
        ((rows, total, first, briefest),) = self._txn.rows(
            read,
            stands_for=self._stands_for,
            drawn=conditions.has('drawn'),
            found=found,
            most=MAX_COUNTED,
            order=self._order,
            limit=limit,
            brief=self._wanted if self._query.order == 'relevance' and self._query.text else 0,
        )
        if rows <= MAX_COUNTED:
            return _Tally(total, first, briefest)
        first = self._txn.numbers(found, self._order, limit)
        return _Tally(min(total, MAX_COUNTED), first, briefest, is_capped=True)

    def _contenders(self, tally: _Tally) -> Iterator[int]:
        """Yield those that lead by each signal, whether or not they match."""
        txn, wanted = self._txn, self._wanted
        for one in self._embeddings:
            if len(tally.first) > wanted:
                yield from nearest.nearest_of(txn, one.space, one.vector, wanted, tally.first)
            found = nearest.nearest(txn, one.space, one.vector, wanted, self._passing)
            yield from (number for number, _ in found)
            if len(found) == wanted and found[0][1] == found[-1][1]:
                # Of many that say the same, an index gives any, and the newest should be the hits.
                same = [among('gist', [row.gist]) for row, _, _ in txn.load([found[0][0]])]
                yield from txn.numbers(all_of((self._passing, *same)), NEWEST, wanted)
        if len(tally.first) < self._query.k:
            yield from self._in_part()

    def _in_part(self) -> list[int]:
        """Return those with the most and the rarest of the words, from a sample of each word's."""
        holders = self._corpus.holders
        terms = sorted(holders, key=holders.__getitem__)[:_MAX_SAMPLED_WORDS]
        if not terms:
            return []
        one = '(SELECT number, last_seen, length, words FROM memory.episodes e WHERE {} LIMIT {})'
        holding = (all_of((self._passing, sql('words @> {}', [term]))) for term in terms)
        samples = Sql(' UNION '.join(sql(one, test, _SAMPLED) for test in holding))
        rarity = {term: np.log1p(self._corpus.documents / holders[term]) for term in terms}
        score = ' + '.join(sql('({} = ANY(words))::int * {}', *pair) for pair in rarity.items())
        best = 'SELECT number FROM ({}) e ORDER BY {} DESC, length, last_seen DESC LIMIT {}'
        return [n for (n,) in self._txn.rows(best, samples, Sql(score), self._wanted)]

    def _current(self, chosen: set[int]) -> list[int]:
        """Return the reports that supersede any of some, since ranking lifts those above them."""
        txn = self._txn
        subjects = {row.subject for row, _, _ in txn.load(chosen) if row.state}
        if not subjects:
            return []
        of_those, until = among('subject_key', subjects), self._filters.until
        newest = among('number', conditions.current_reports(txn, of_those, self._scope, until))
        return txn.numbers(all_of((self._passing, newest)), NEWEST, len(chosen))

    def _near_misses(self, ways: list[Way]) -> Iterator[int]:
        txn = self._txn
        for way in ways:
            where = all_of((self._there, self._having(way), *self._cosines(way.cosines[1:])))
            if way.cosines:
                space, vector, _ = way.cosines[0]
                found = nearest.nearest(txn, space, vector, _NEAR_MISSES, where)
                yield from (number for number, _ in found)
            else:
                yield from SqlRows(txn, where, limit=_NEAR_MISSES).field('handle')
        if self._timed != TRUE:
            untimed = all_of((self._there, Sql("kind = 'summary'"), sql('NOT {}', self._timed)))
            yield from txn.numbers(untimed, NEWEST, _COMPARED)

    def _frames(self, attempts: set[int]) -> list[int]:
        """Return the images that each attempt's robot took during it, or just before."""
        during = """
            SELECT frame.number FROM memory.episodes e, LATERAL (
                SELECT number FROM memory.episodes WHERE robot = e.robot AND {}
                AND last_seen BETWEEN e.stamp - {} AND e.last_seen ORDER BY last_seen LIMIT {}
            ) frame WHERE {}
        """
        given = conditions.has('image'), ranking.LOOK_BACK, _FRAMES_EACH
        return [n for (n,) in self._txn.rows(during, *given, among('e.number', attempts))]

    def _indexed(self, loaded: list[Loaded], corpus: Corpus | None) -> IndexAt:
        index = Index(lambda slot: loaded[slot].episode)
        for slot, (_, record, episode) in enumerate(loaded):
            index.put(slot, record, episode)
        index.words.corpus = corpus
        names = {one.space for one in self._embeddings}
        names |= {one.cells[0] for one in self._embeddings if one.cells}
        for name in names & self._txn.spaces.keys():
            space = self._txn.spaces[name]
            each = self._txn.vectors(one.row.handle for one in loaded).values()
            if held := {slot: of[space.id] for slot, of in enumerate(each) if space.id in of}:
                index.vectors[name] = SegmentedVectors(space.dimension, space.made_of)
                index.vectors[name].add(list(held), np.array(list(held.values())))
        return IndexAt(index, self._config, self._txn.now)

    def _hits(
        self, loaded: list[Loaded], evidence: Evidence, order: Ranking, until: float | None
    ) -> tuple[list[Hit], list[Loaded]]:
        positions = order.positions
        shown = [loaded[at] for at in positions.tolist()]
        parts = {name: part.take(positions) for name, part in evidence.parts.items()} | order.parts
        shares = [{name: part.item(at) for name, part in parts.items()} for at in range(len(shown))]
        matches = evidence.matches.take(positions).tolist()
        return Weighed(self._txn, self._config, shown).hits(matches, shares, until), shown

    def _matches(
        self, hits: list[Hit], shown: list[Loaded], found: Sql, tally: _Tally, *, is_close: bool
    ) -> Matches:
        used = ListedRows([one.row for one, hit in zip(shown, hits, strict=True) if hit.matches])
        missed = SqlRows(self._txn, FALSE if tally.total else self._passing)
        matched = SqlRows(self._txn, found)
        return Matches(hits, used, matched, tally.total, missed, is_close, tally.is_capped)

    @cached_property
    def _order(self) -> Sql:
        if self._query.order == 'nearest':
            return sql('{}, last_seen DESC, seq DESC', conditions.metres(self._filters.near))
        is_earliest = self._query.order == 'earliest'
        return Sql('stamp, last_seen, seq' if is_earliest else 'last_seen DESC, seq DESC')

    @cached_property
    def _embeddings(self) -> list[QueryEmbedding]:
        embeddings = self._prepared.embeddings
        alike = (one for some in embeddings.alike.values() for one in some)
        return [*filter(None, [embeddings.meaning]), *alike]

    @cached_property
    def _has_images(self) -> bool:
        return any(row[0] & TRAITS['image'] for row in self._txn.outline)

    @cached_property
    def _corpus(self) -> Corpus:
        txn, terms = self._txn, [word.token.term for word in self._prepared.parsed.words]
        each = 'SELECT term, sum(count)::int8 FROM memory.terms WHERE {} AND role >= 0 GROUP BY 1'
        holders = dict(txn.rows(each, among('term', terms))) if terms else {}
        worded = [row for row in txn.outline if row[0] & TRAITS['words']]
        return Corpus(sum(row[2] for row in worded), sum(row[3] for row in worded), holders, None)


def _reconciled(tally: _Tally, loaded: list[Loaded], evidence: Evidence, limit: int) -> _Tally:
    """Let the weighing decide on those that it saw. At a threshold, its rounding may differ."""
    counted, total = set(tally.first), tally.total
    for one, matches in zip(loaded, evidence.matches.tolist(), strict=True):
        if one.row.handle in counted:
            total -= not matches
        elif len(counted) < limit:  # Then the database found no others.
            total += matches
    return tally if tally.is_capped else tally._replace(total=total)
