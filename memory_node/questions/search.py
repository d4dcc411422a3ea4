"""The episodes that show what a question seeks: by its words, or else by its meaning."""

import re
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from memory_node.episode import CONSEQUENCE, SIGHTINGS, Episode
from memory_node.errors import ModelError
from memory_node.query import Filters
from memory_node.questions import classifier, evidence
from memory_node.questions.classifier import OTHER
from memory_node.questions.evidence import Cosines, Support
from memory_node.questions.inquiry import MANY, Inquiry
from memory_node.questions.reading import WIDE, Reading
from memory_node.recall.search import IN_PART
from memory_node.results import Answer, Hit
from memory_node.validation import Vector

# Probabilities. From the first, 3% of the calibration's unanswerable questions would be found.
_SURE, _UNLIKELY = 0.6, 0.1
_SURE_OF_ANOTHER = 0.75  # For an episode that calls the thing by another name
_SURE_OF_A_USE = 0.5  # For a question that names no thing, but what it is wanted for
_RELATED = 0.4  # The cosine below which an episode is not about what is sought
_HINTED = 0.3  # And that below which it says nothing of a word that it lacks
_FOR_A_PURPOSE = re.compile(
    r'\b(?:(?:can|could|should) (?:i|we)|(?:i|we) (?:can|could'
    r'|want to|need to)|some(?:thing|where) to)'
    r' (?!(?:find|see|look|know|get to)\b(?! something))',
    re.I,
)
_READ, _CANDIDATES = 20, 8


class Candidate(NamedTuple):
    """An episode, how it bears on the question, and its vector and cosine to the whole question."""

    hit: Hit
    support: Support
    vector: Vector | None
    cosine: float

    @property
    def merit(self) -> float:
        """What they are ranked by."""
        return self.support.merit(self.cosine)


def search(inquiry: Inquiry, reading: Reading) -> Answer:
    """Return the verdict and the hits. If they are found, the caller words the summary."""
    literal = _by_words(inquiry, reading)
    weighed = _weigh(inquiry, reading, literal.hits)
    shown = _in_order(reading, [o for o in weighed if o.support.is_whole or _is_picture(o.hit)])
    unread = literal.count - len(literal.hits)
    is_counted = reading.form in ('count', 'list')
    if shown and (is_counted or reading.order or shown[0].support.in_role or not unread):
        hits = [one.hit for one in shown]
        return replace(literal, hits=hits[: inquiry.k], count=len(hits) + unread)
    ranked = _candidates(inquiry, reading, weighed)
    best = next((one for one in ranked if not one.support.objection), None)
    cosines = best and cosines_of(inquiry, reading, best, ranked)
    may_mean = best and cosines and evidence.says_more(reading, best.hit.episode)
    if best and (
        best.support.is_whole
        or (may_mean and cosines and _is_meant(reading, best.support, cosines))
    ):
        if best in weighed:  # The recall has matched it by a synonym, and has the order.
            hits = [one.hit for one in weighed if not one.support.objection]
            return replace(literal, hits=hits[: inquiry.k])
        if best.support.is_whole or not is_counted:
            others = (replace(one.hit, matches=False) for one in ranked if one is not best)
            hits = [replace(best.hit, matches=True), *others]
            return replace(literal, verdict='found', hits=hits[: inquiry.k], count=1, visited=None)
    return _not_found(inquiry, reading, literal, ranked, cosines or None)


def _in_order(reading: Reading, shown: list[Candidate]) -> list[Candidate]:
    """Put first those that have the thing as a thing. Keep the recall's order if it is meant."""
    if reading.form == 'count' and any(one.hit.episode.kind == 'event' for one in shown):
        return [one for one in shown if not _restates(one.hit.episode)]
    if reading.form in ('count', 'list'):
        return shown
    # Where the frame's own words tell the episodes apart, the newest may not be the one meant.
    is_told_apart = any(evidence.shares_frame(reading, one.hit.episode) for one in shown)
    is_described = reading.form == 'what' or is_told_apart or not evidence.is_name(reading)
    by_meaning = is_described and not reading.order
    return sorted(shown, key=lambda one: (not one.support.in_role, -one.cosine * by_meaning))


def _restates(episode: Episode) -> bool:
    """Tell what only follows from an event, as 'drone is landed' does from a landing."""
    return episode.kind == 'state' or CONSEQUENCE in episode.labels


def _is_meant(reading: Reading, support: Support, cosines: Cosines) -> bool:
    """Tell whether an episode that lacks some words says the same in others."""
    if reading.kind == OTHER or not support.in_relation:
        return False
    chance = evidence.probability(support.features(cosines, reading.form))
    if _FOR_A_PURPOSE.search(reading.question) and not reading.is_yes_or_no:
        return chance >= _SURE_OF_A_USE
    if cosines.sought < _RELATED:
        return False
    # To tell a thing's condition, or when something was done to it, having it is not enough.
    is_of_a_deed = reading.form == 'when' and any(t.word.endswith('ed') for t in support.missing)
    if (reading.is_yes_or_no or is_of_a_deed) and support.coverage and cosines.missing < _HINTED:
        return False
    return chance >= (_SURE if support.has_head else _SURE_OF_ANOTHER)


def _not_found(
    inquiry: Inquiry,
    reading: Reading,
    literal: Answer,
    ranked: list[Candidate],
    cosines: Cosines | None,
) -> Answer:
    """Say 'none' only of a plain name, which nothing in memory is close to."""
    answer = replace(literal, verdict='uncertain', hits=[], count=0)
    if literal.visited is False:
        return answer
    best = next((one.support for one in ranked if not one.support.objection), None)
    with inquiry.reader.snapshot() as snapshot:
        is_elsewhere = all(snapshot.has_word(reading.tokens[at].term) for at in reading.sought)
        # With no camera, detector or note, it was in no position to know of things.
        is_blind = not snapshot.count(Filters(kinds=SIGHTINGS, namespaces=inquiry.namespaces))
    if is_blind and literal.visited and not is_elsewhere:
        why = 'but memory has no sighting of anything, so it may have no way to see'
        return replace(answer, summary=f'The robot has been there and did not see it, {why}.')
    is_close = best is not None and not best.missing
    if best and cosines and not is_elsewhere:
        chance = evidence.probability(best.features(cosines, reading.form))
        is_close = chance >= _UNLIKELY and cosines.sought >= _RELATED
    # 'Is the lift electric?' asks after a condition, of which memory may just not know.
    is_of_the = [token.word for token in reading.tokens[:2]] in (['is', 'the'], ['are', 'the'])
    is_close = is_close or bool(is_of_the and best and best.coverage)
    spread = classifier.frames().spread  # Of 'your first trip', memory has no such word.
    is_close = is_close or all(spread[reading.tokens[at].term] >= WIDE for at in reading.sought)
    is_close = is_close or any(one.support.may_be for one in ranked)
    is_close = is_close or (is_blind and not is_elsewhere)
    # Something with quite another name may serve for 'where can I get a snack'.
    is_close = is_close or bool(_FOR_A_PURPOSE.search(reading.question))
    is_in_doubt = literal.verdict == 'uncertain' and not literal.summary.endswith(IN_PART + '.')
    if evidence.is_name(reading) and reading.kind != OTHER and not (is_close or is_in_doubt):
        summary = literal.summary if literal.verdict == 'none' else 'Nothing in memory matches.'
        return replace(answer, verdict='none', summary=summary)
    summary = literal.summary if is_in_doubt else f'Memory does not show "{reading.text}".'
    for first in ranked[:1]:
        lacks = ' '.join(token.word for token in first.support.missing)
        why = first.support.objection or (lacks and f'it says nothing of "{lacks}"')
        summary += f' The closest is {inquiry.describe(first.hit.episode)}{why and f", but {why}"}.'
    hits = [replace(one.hit, matches=False) for one in ranked[: inquiry.k]]
    return replace(answer, hits=hits, summary=summary)


def _candidates(inquiry: Inquiry, reading: Reading, known: list[Candidate]) -> list[Candidate]:
    """Return the episodes nearest to the whole question and those `known`, the best first."""
    options: dict[str, Any] = inquiry.bounds(reading) | {
        'deadline': inquiry.deadline,
        'k': _CANDIDATES,
    }
    if reading.order == 'nearest' and options['radius'] is None:
        options['near'] = None
    if reading.phrase and inquiry.encoder:
        options |= {'embedding': reading.phrase.whole, 'space': inquiry.encoder.space}
    options |= {'namespaces': inquiry.namespaces, 'not_kinds': 'place', 'reinforce': False}
    hits, ids = (
        inquiry.memory.recall(reading.text, **options).hits,
        {o.hit.episode.id for o in known},
    )
    new = _weigh(inquiry, reading, [hit for hit in hits if hit.episode.id not in ids])
    new = [one for one in new if one.vector is not None or one.support.coverage]
    return sorted([*known, *new], key=lambda one: -one.merit)


def cosines_of(
    inquiry: Inquiry, reading: Reading, best: Candidate, ranked: list[Candidate]
) -> Cosines | None:
    """Compare a candidate that lacks some words with the question; None without a text model."""
    if inquiry.encoder is None or best.vector is None or not best.support.missing:
        return None
    missing, text = ' '.join(token.word for token in best.support.missing), best.hit.episode.text
    rival = max((one.merit for one in ranked if one.hit.episode.text != text), default=None)
    with suppress(ModelError):  # What is sought is in the cache, since the recall has embedded it.
        sought, lacked = (
            inquiry.encoder.embed_query(one) @ best.vector for one in (reading.text, missing)
        )
        lead = 0.0 if rival is None else best.merit - rival
        return Cosines(best.cosine, float(sought), float(lacked), lead)
    return None


def _by_words(inquiry: Inquiry, reading: Reading) -> Answer:
    """Recall with a place's name in the text, so that an episode which only names it counts too."""
    bounds, order = inquiry.bounds(reading, in_place=False), reading.order or 'latest'
    text = reading.text
    if reading.place and not reading.is_outside:
        text = f'{text} at {reading.place}' if text else reading.place
    if order == 'nearest' and bounds['near'] is None:
        bounds['near'] = inquiry.position()
    is_sifted = reading.is_outside or reading.excluded or reading.form == 'count'
    k = max(inquiry.k, MANY if is_sifted else _READ)
    return inquiry.recall(text, **bounds, order=order, around=reading.where.around, k=k)


def _weigh(inquiry: Inquiry, reading: Reading, hits: list[Hit]) -> list[Candidate]:
    hits = [hit for hit in hits if inquiry.passes(reading, hit.episode)]
    space = inquiry.encoder.space if inquiry.encoder and reading.phrase else ''
    with inquiry.reader.snapshot() as snapshot:
        rows = [snapshot.find(hit.episode.id) if space else None for hit in hits]
        vectors = [snapshot.vectors(row).get(space) if row else None for row in rows]
    supports: dict[tuple[object, ...], Support] = {}
    found = []
    for hit, vector in zip(hits, vectors, strict=True):
        said = _said(hit.episode)
        if said not in supports:
            supports[said] = evidence.support(reading, hit.episode)
        cosine = (
            float(vector @ reading.phrase.whole) if vector is not None and reading.phrase else 0.0
        )
        found.append(Candidate(hit, supports[said], vector, cosine))
    return found


def _said(episode: Episode) -> tuple[object, ...]:
    return (
        episode.text,
        episode.subject,
        episode.state,
        episode.outcome,
        episode.reasoning,
        episode.labels,
    )


def _is_picture(hit: Hit) -> bool:
    return hit.matches and 'visual' in hit.parts and not hit.episode.text
