"""How well each candidate fits a query, and whether it passes as a match.

Every test here is absolute. A score that is scaled per query always has a winner, even for a
thing that was never seen.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from memory_node import kernels
from memory_node.arrays import Mask, Scores, Slots, best
from memory_node.config import Config
from memory_node.index import filtering
from memory_node.index.index import Index
from memory_node.index.postings import Corpus, holding
from memory_node.index.query_words import QueryWords
from memory_node.prepared_query import (
    ParsedQuery,
    PreparedQuery,
    QueryEmbedding,
    QueryEmbeddings,
    Word,
)
from memory_node.text import phrases
from memory_node.text.lexicon import Class
from memory_node.text.terms import name_key

_UNRELATED = np.float32(0.3)  # The relevance that unrelated episodes reach by chance
_CORROBORATION = np.float32(0.25)
_DOUBTFUL_MARGIN = -0.05
_RERANKED = 100
_ELSEWHERE = np.float32(0.5)  # What relevance is worth outside the place that the query names
_TAGGED = np.float32(0.6)
_THERE, _NAMED = np.float32(0.5), np.float32(0.3)
_WORDS_ALONE = 0.8  # What all the words are worth without a vector: about as much as with one
_MATCH_BONUS = np.float32(0.15)
# As shares of the model's match cosine: how near an unknown word must be to a text for it to be
# another way of saying it, and for that to be in doubt.
_SYNONYM, _MAYBE_SYNONYM = 0.9, 0.8
_CLOSE = 0.85  # Of that too: from where a text is close in meaning
_ROUNDING = 1e-4
_SENTENCE = 4  # From this many words, a query may well have some that its answer lacks.
_VERBS = (Class.VERB, Class.PARTICIPLE, Class.LIGHT_NOUN)
_DISTINGUISHING = (Class.ADJECTIVE, Class.NAME)


@dataclass
class Evidence:
    """For each candidate: the signals' shares of its relevance, and the tests that it passed.

    Relevance is about 0.5 at the edge of a match, for text and images alike.
    """

    parts: dict[str, Scores]
    judged: Mask  # Some signal applies to it
    matches: Mask
    close: Mask  # Near to matching: a reason for doubt

    @classmethod
    def uniform(cls, count: int, *, passes: bool) -> 'Evidence':
        """Make the evidence of a query that tells no candidate from another."""
        fill = np.ones if passes else np.zeros
        return cls({}, fill(count, np.bool_), fill(count, np.bool_), np.zeros(count, np.bool_))

    @property
    def relevance(self) -> Scores:
        """The sum of the parts."""
        parts = list(self.parts.values()) or [np.zeros(len(self.judged), np.float32)]
        return sum(parts[1:], parts[0])

    def followed_by(self, other: 'Evidence', order: Slots) -> 'Evidence':
        """Add the evidence on more candidates, and then put all in an order."""

        def both(ours: Any, theirs: Any) -> Any:
            return np.concatenate((ours, theirs)).take(order)

        def part(of: 'Evidence', name: str) -> Scores:
            return of.parts[name] if name in of.parts else np.zeros(len(of.judged), np.float32)

        return Evidence(
            {name: both(part(self, name), part(other, name)) for name in self.parts | other.parts},
            both(self.judged, other.judged),
            both(self.matches, other.matches),
            both(self.close, other.close),
        )

    def joined(self, other: 'Evidence') -> 'Evidence':
        """Add another kind of signal.

        The better of the two counts in full and the other only as support, so that an episode is
        not marked down for having no image, or no text.
        """
        ours, theirs = self.relevance, other.relevance
        if kernels.enabled:
            our_share, their_share = both = np.empty((2, len(ours)), np.float32)
            kernels.compiled.join_signals(ours, self.judged, theirs, both)
        else:
            leads = (ours >= theirs) & self.judged
            our_share = np.where(leads, 1, _support(ours))
            their_share = np.where(leads, _support(theirs), 1)
        parts = {name: part * our_share for name, part in self.parts.items()}
        parts |= {name: part * their_share for name, part in other.parts.items()}
        return Evidence(
            parts,
            self.judged | other.judged,
            self.matches | other.matches,
            self.close | other.close,
        )


Cosine = tuple[str, Scores, float]  # A space, a vector, and the least cosine to it


class Way(NamedTuple):
    """A way to pass: having some words, at least loosely, and reaching some cosines."""

    words: list[Word]
    cosines: list[Cosine]


def ways(prepared: PreparedQuery, corpus: Corpus) -> tuple[list[Way], list[Way]]:
    """Return the ways in which `weigh` finds a match, and a near miss, for a database to seek.

    Having all the words, a tag and the place are left to the caller.
    """
    _, parsed, embeddings = prepared
    matches, close = [], []
    for some in embeddings.alike.values():
        matches.append(Way([], [(p.space, p.vector, p.threshold) for p in some]))
        close.append(
            Way([], [(p.space, p.vector, p.threshold + _DOUBTFUL_MARGIN * p.width) for p in some])
        )
    if corpus.held_surely is not None:
        return matches, close
    meaning, unknown = embeddings.meaning, embeddings.unknown_words
    is_worded = parsed.words and not (meaning and meaning.is_callers)
    if is_worded and (things := _things_in_part(parsed)):
        close.append(Way(things, []))
    if meaning is None:
        return matches, close
    space, vector, threshold = whole = meaning.space, meaning.vector, meaning.threshold
    if not is_worded:
        matches.append(Way([], [whole]))
        close.append(Way([], [(space, vector, _CLOSE * threshold)]))
    elif unknown is not None:
        known = _known(parsed, corpus.holders.__contains__)
        matches.append(Way(known, [whole, (space, unknown, _SYNONYM * threshold)]))
        close.append(Way(known, [(space, unknown, _MAYBE_SYNONYM * threshold)]))
    if is_worded and len(parsed.needed) >= _SENTENCE:
        close.append(Way(_distinguishing(parsed), [whole]))
    return matches, close


def words_of(index: Index, prepared: PreparedQuery) -> QueryWords | None:
    """Look a query's words up, if it has any."""
    parsed = prepared.parsed
    return QueryWords(index.words, parsed, index.columns.slots) if parsed.words else None


def weigh(
    index: Index, slots: Slots, prepared: PreparedQuery, config: Config, words: QueryWords | None
) -> Evidence:
    """Compare some ascending candidates with a query."""
    query, parsed, embeddings = prepared
    if not (parsed.thing or embeddings.meaning or embeddings.alike):
        evidence = Evidence.uniform(len(slots), passes=bool(parsed.place) or not query.has_content)
    else:
        evidence = _by_text(index, slots, prepared, config, words)
    for signal, some in embeddings.alike.items():
        weight = config.visual_weight if signal == 'visual' else 1.0
        evidence = evidence.joined(_by_likeness(index, slots, signal, some, weight))
    if parsed.thing and 'visual' not in embeddings.alike and index.labels.documents:
        evidence = evidence.joined(_by_tag(index, slots, parsed.thing))
    if parsed.place:
        _confine(evidence, index, slots, parsed, query.place_radius)
    if index.summaries:  # A summary that did not keep its times may or may not be in the span.
        untimed = np.isnan(filtering.counts(index, slots, query.filters))
        evidence.close = evidence.close | (evidence.matches & untimed)
        evidence.matches = evidence.matches & ~untimed
    return evidence


def deciding(
    index: Index, prepared: PreparedQuery, words: QueryWords | None, passing: Mask, limit: int
) -> tuple[list[Slots], float] | None:
    """Return all the slots that `weigh` may find to match or be close, or give more than text.

    With them comes a cosine in meaning that no other slot reaches. Returns None if all this takes
    a look at every slot, or at more than about `limit`.
    """
    _, parsed, embeddings = prepared
    if not (parsed.thing or embeddings.meaning or embeddings.alike):
        return None
    spaces = (index.vectors.get(some[0].space) for some in embeddings.alike.values())
    found = [vectors.slots() for vectors in spaces if vectors]
    if parsed.thing and 'visual' not in embeddings.alike and index.labels.documents:
        tagged = index.labels.find(name_key(parsed.thing)).slots
        found += [tagged] if len(tagged) else []
    if words and words.are_held:
        return [words.candidates, *found], math.inf
    if words and (things := _things_in_part(parsed)):
        found.append(words.may_have(things))
    meaning, unknown = embeddings.meaning, embeddings.unknown_words
    if not (meaning and (vectors := index.vectors.get(meaning.space))):
        return found, math.inf
    close, synonym = (share * meaning.threshold - _ROUNDING for share in (_CLOSE, _MAYBE_SYNONYM))
    sought = [(meaning.vector, synonym if unknown is meaning.vector else close)]
    if unknown is not None and unknown is not meaning.vector:
        sought.append((unknown, synonym))
    for vector, least in sought:
        found.append(vectors.reaching(vector, least, limit, passing))
        if len(found[-1]) == limit:
            return None
    return found, sought[0][1]


def shares(
    parsed: ParsedQuery, embeddings: QueryEmbeddings, config: Config
) -> tuple[float, float, float]:
    """Return what a text's cosine and its BM25 are worth, and its BM25 if it has no vector."""
    by_words = config.words_weight / (config.words_weight + config.vector_weight)
    alone = _WORDS_ALONE if by_words or embeddings.meaning is None else 0
    return (1 - by_words, by_words, alone) if parsed.words else (1, 0, 0)


def cosines(index: Index, slots: Slots, space: str, vector: Scores) -> Scores:
    """Return each slot's cosine to a vector; NaN where it has none in that space."""
    vectors = index.vectors.get(space)
    if vectors is None:
        return np.full(len(slots), np.nan, np.float32)
    return vectors.cosines(vector, slots)


def _by_text(
    index: Index, slots: Slots, prepared: PreparedQuery, config: Config, words: QueryWords | None
) -> Evidence:
    """Compare the candidates' text with a query.

    Texts about look-alikes are close in meaning, so words decide what matches: all of them, bound
    to each other as in the query. Meaning stands in only for words that the store has never seen.
    """
    _, parsed, embeddings = prepared
    found = Evidence.uniform(len(slots), passes=False)
    vector_share, words_share, alone = shares(parsed, embeddings, config)
    raw, threshold = np.zeros(len(slots), np.float32), 1.0
    if embedding := embeddings.meaning:
        raw, threshold = (
            cosines(index, slots, embedding.space, embedding.vector),
            embedding.threshold,
        )
        found.judged = raw == raw  # NaN where there is no vector
        if np.count_nonzero(found.judged) < len(slots):
            raw[~found.judged] = 0
        found.parts['vector'] = raw * np.float32(vector_share)
    if words and words.are_held:
        found.matches = words.literal(slots)
    else:
        meaning = raw * np.float32(1 / threshold)
        found.matches, found.close = meaning >= 1, meaning >= _CLOSE
        if words and not (embedding and embedding.is_callers):
            unknown = _unknown_likeness(index, slots, embeddings, raw)
            found.matches, found.close = _by_meaning(
                parsed, index, partial(words.having, slots=slots), meaning, unknown, embeddings
            )
    if not words:
        return found
    by_words = words.scores(slots) + _MATCH_BONUS * found.matches
    if np.count_nonzero(found.judged) == len(slots):
        by_words *= words_share
    else:
        by_words *= np.where(found.judged, np.float32(words_share), np.float32(alone))
        found.judged = found.judged | index.words.holds_any(slots)
    found.parts['words'] = np.asarray(by_words, np.float32)
    return found


def _unknown_likeness(
    index: Index, slots: Slots, embeddings: QueryEmbeddings, of_meaning: Scores
) -> Scores | None:
    meaning, unknown = embeddings.meaning, embeddings.unknown_words
    if meaning is None or unknown is None:
        return None
    raw = of_meaning if unknown is meaning.vector else cosines(index, slots, meaning.space, unknown)
    return raw / np.float32(meaning.threshold)


def _things_in_part(parsed: ParsedQuery) -> list[Word]:
    """Return the needed words without the verbs, if it has any."""
    things = [word for word in parsed.needed if word.token.kind not in _VERBS]
    return things if len(things) < len(parsed.needed) else []


def _distinguishing(parsed: ParsedQuery) -> list[Word]:
    return [word for word in parsed.needed if word.token.kind in _DISTINGUISHING]


def _known(parsed: ParsedQuery, has_word: Callable[[str], bool]) -> list[Word]:
    """Return the needed words for which meaning cannot stand in."""
    unknown = parsed.unknown(has_word)
    return [w for w in parsed.needed if w not in unknown or w.token.kind in _DISTINGUISHING]


def _by_meaning(
    parsed: ParsedQuery,
    index: Index,
    having: Callable[[list[Word]], Mask],
    meaning: Scores,
    unknown_likeness: Scores | None,
    embeddings: QueryEmbeddings,
) -> tuple[Mask, Mask]:
    """Return who matches and who is close, when no text has all the words."""
    matches = np.zeros(len(meaning), np.bool_)
    close = having(things) if (things := _things_in_part(parsed)) else matches
    if unknown_likeness is not None:
        has_the_rest = having(_known(parsed, index.words.__contains__))
        matches = has_the_rest & (meaning >= 1) & (unknown_likeness >= _SYNONYM)
        close = close | (has_the_rest & (unknown_likeness >= _MAYBE_SYNONYM))
    if len(parsed.needed) >= _SENTENCE and embeddings.meaning and (alike := meaning >= 1).any():
        close = close | (having(_distinguishing(parsed)) & alike)
    return matches, close


def _by_likeness(
    index: Index, slots: Slots, signal: str, some: list[QueryEmbedding], weight: float
) -> Evidence:
    """Average the embeddings. With both words and an image given, a frame must fit both."""
    margins = [(cosines(index, slots, p.space, p.vector) - p.threshold) / p.width for p in some]
    judged = margins[0] == margins[0]
    ranked = [np.tanh(2 * _by_cells(index, slots, *one)) for one in zip(some, margins, strict=True)]
    strength = sum(ranked[1:], ranked[0]) * np.float32(0.5 * weight / len(some))
    strength += np.float32(0.5 * weight)
    strength[~judged] = 0
    least = reduce(np.minimum, margins)
    return Evidence({signal: strength}, judged, least >= 0, least >= _DOUBTFUL_MARGIN)


def _by_cells(index: Index, slots: Slots, embedding: QueryEmbedding, margins: Scores) -> Scores:
    """Reorder the best images by their cosine plus that of their cells.

    They only swap margins, on their own side of the threshold. So scores stay calibrated, and an
    image that has no cells keeps its rank.
    """
    if embedding.cells is None:
        return margins
    top = best(np.nan_to_num(margins, nan=-np.inf), _RERANKED)
    merit = margins[top] * embedding.width + cosines(index, slots[top], *embedding.cells)
    top, merit = top[~np.isnan(merit)], merit[~np.isnan(merit)]
    swapped = margins.copy()
    swapped[top[np.lexsort((merit, margins[top] >= 0))]] = np.sort(margins[top])
    return swapped


def _by_tag(index: Index, slots: Slots, thing: str) -> Evidence:
    """Stand in for an image model that is absent or late, with the tags that it gave earlier."""
    labelled = index.labels.find(name_key(thing)).slots
    if not len(labelled):
        return Evidence.uniform(len(slots), passes=False)
    tagged = index.columns.marked(labelled).take(slots)
    tagged &= index.columns['has_image'].take(slots)
    parts = {'visual': tagged * _TAGGED} if tagged.any() else {}
    return Evidence(parts, tagged, tagged, tagged)


def _confine(
    evidence: Evidence, index: Index, slots: Slots, parsed: ParsedQuery, around: float
) -> None:
    """Keep the matches that are in the place, or that name it."""
    assert parsed.place is not None
    words = list(parsed.place_words)
    holders = {word.token.term: index.words.find(word.token.term) for word in words}
    names_it = holding(words, holders, index.columns.slots)[1].take(slots)
    near, reach = parsed.place.bounds(around)
    metres = filtering.distances(index.columns, slots, near, reach)
    # 'On the way to the dock' is not at the dock, if the episode's position says otherwise.
    held = holders[words[-1].token.term]
    passing = index.columns.marked(held.slots[held.roles & phrases.ELSEWHERE != 0]).take(slots)
    there = (metres <= reach) | (names_it & ~(passing & ~np.isnan(metres)))
    evidence.matches, evidence.close = evidence.matches & there, evidence.close & there
    if evidence.parts:
        share = np.where(there, np.float32(1), _ELSEWHERE)
        evidence.parts = {name: part * share for name, part in evidence.parts.items()}
    else:
        evidence.parts = {'place': there * _THERE, 'words': names_it * _NAMED}


def _support(relevance: Scores) -> Scores:
    share = _CORROBORATION * (1 - _UNRELATED / np.maximum(relevance, _UNRELATED))
    return np.asarray(share, np.float32)
