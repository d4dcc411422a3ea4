"""How well each episode fits a query, and whether it passes as a match.

Every test here is absolute. A score that is scaled per query always has a winner, even for a
thing that was never seen.
"""

import math
from dataclasses import dataclass

import numpy as np

from memory_node.config import Config
from memory_node.index import bm25, terms
from memory_node.index.arrays import Mask, Scores, Slots
from memory_node.index.views import Views
from memory_node.query import Query
from memory_node.recall.probes import Probe, Probes

_WHOLE = 0.999  # Coverage is a sum of floats.
_WORDS_ALONE = 0.8  # What all the words are worth without a vector: about as much as with one
_UNRELATED = 0.3  # The relevance that unrelated episodes reach by chance
_CORROBORATION = 0.25
_CALIBRATED_FRAMES = 50


@dataclass
class Evidence:
    """For each candidate: the signals' shares of its relevance, and the tests that it passed.

    Relevance is about 0.5 at the edge of a match, for text and pictures alike.
    """

    parts: dict[str, Scores]
    judged: Mask  # Some signal applies to it
    matches: Mask
    close: Mask  # Near to matching: a reason for doubt

    @property
    def relevance(self) -> Scores:
        """The sum of the parts."""
        total: Scores = sum(self.parts.values(), np.zeros(len(self.judged), np.float32))
        return total


def weigh(views: Views, slots: Slots, query: Query, probes: Probes, config: Config) -> Evidence:
    """Compare the candidates with a query."""
    if not query.has_content:
        everything = np.ones(len(slots), np.bool_)
        return Evidence({}, everything, everything, ~everything)
    read = _by_text(views, slots, query.text, probes.meaning, config)
    if probes.described is None and probes.pictured is None:
        return read
    seen = _by_picture(views, slots, probes, config)
    # The better of the two counts in full and the other only as support, so that an episode is
    # not marked down for having no picture, or no text.
    read_relevance, seen_relevance = read.relevance, seen.relevance
    read_leads = read_relevance >= seen_relevance
    read_share = np.where(read_leads, 1, _support(read_relevance))
    seen_share = np.where(read_leads, _support(seen_relevance), 1)
    parts = {name: part * read_share for name, part in read.parts.items()}
    parts |= {name: part * seen_share for name, part in seen.parts.items()}
    return Evidence(
        parts, read.judged | seen.judged, read.matches | seen.matches, read.close | seen.close
    )


def _support(relevance: Scores) -> Scores:
    share = _CORROBORATION * (1 - _UNRELATED / np.maximum(relevance, _UNRELATED))
    return np.asarray(share, np.float32)


def _by_text(
    views: Views, slots: Slots, text: str, probe: Probe | None, config: Config
) -> Evidence:
    nothing = np.zeros(len(slots), np.bool_)
    found = Evidence({}, nothing, nothing, nothing)
    words_share = config.words_weight / (config.words_weight + config.vector_weight)
    embedded = nothing
    if probe is not None:
        cosines = _cosines(views, slots, probe)
        embedded = ~np.isnan(cosines)
        cosines[~embedded] = 0
        found.parts['vector'] = cosines * (1 - words_share) if text else cosines
        found.judged = embedded
        found.matches = cosines >= probe.threshold
        found.close = cosines >= 0.75 * probe.threshold
    if text:
        words = bm25.score(views.words, terms.of_query(text), views.columns.slots)
        coverage = words.coverage.take(slots)
        alone = _WORDS_ALONE if words_share or probe is None else 0
        weight = np.where(embedded, np.float32(words_share), np.float32(alone))
        found.parts['words'] = words.bm25.take(slots) * weight
        found.judged = embedded | views.words.holds_any(slots)
        # Where some episode has every word, one that lacks a word is about something else.
        literal = (words.coverage >= _WHOLE).any()
        found.matches = coverage >= _WHOLE if literal else found.matches & (coverage >= 0.6)
        found.close = nothing if literal else found.close | (coverage >= 0.6)
    return found


def _by_picture(views: Views, slots: Slots, probes: Probes, config: Config) -> Evidence:
    """Average the probes. With both words and a picture given, a frame must fit both."""
    margins = []
    for probe in filter(None, (probes.described, probes.pictured)):
        margins.append((_cosines(views, slots, probe) - probe.threshold) / probe.width)
        frames = len(views.vectors[probe.space])
    judged = ~np.isnan(margins[0])
    strength = np.mean([1 / (1 + np.exp(-4 * margin)) for margin in margins], axis=0)
    strength[~judged] = 0
    # The best of many unrelated frames scores higher than the best of a few.
    bar = 0.02 * math.log(max(1, frames / _CALIBRATED_FRAMES))
    least = np.min(margins, axis=0)
    parts = {'visual': strength * config.visual_weight}
    return Evidence(parts, judged, least >= bar, least >= bar - 0.05)


def _cosines(views: Views, slots: Slots, probe: Probe) -> Scores:
    vectors = views.vectors.get(probe.space)
    if vectors is None:
        return np.full(len(slots), np.nan, np.float32)
    return vectors.cosines(probe.vector, slots)
