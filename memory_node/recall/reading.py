"""The evidence of text: its words, and its meaning."""

from collections.abc import Callable

import numpy as np

from memory_node.config import Config
from memory_node.index import bm25
from memory_node.index.arrays import Mask, Scores, Slots, pick
from memory_node.index.views import Views
from memory_node.recall.evidence import Evidence, cosines
from memory_node.recall.probes import Probes
from memory_node.recall.sought import Sought, Word, holding
from memory_node.text.lexicon import Class

_WORDS_ALONE = 0.8  # What all the words are worth without a vector: about as much as with one
_MATCH_BONUS = np.float32(0.15)
# As shares of the model's match cosine: how near an unknown word must be to a text for it to be
# another way of saying it, and for that to be in doubt.
_SYNONYM, _MAYBE_SYNONYM = 0.9, 0.8
_SENTENCE = 4  # From this many words, a query may well have some that its answer lacks.
_VERBS = (Class.VERB, Class.PARTICIPLE, Class.LIGHT_NOUN)
_DISTINGUISHING = (Class.ADJECTIVE, Class.NAME)


def read(views: Views, slots: Slots, sought: Sought, probes: Probes, config: Config) -> Evidence:
    """Compare the candidates' text with a query.

    Texts about look-alikes are close in meaning, so words decide what matches: all of them, bound
    to each other as in the query. Meaning stands in only for words that the store has never seen.
    """
    found = Evidence.uniform(len(slots), passes=False)
    words_share = config.words_weight / (config.words_weight + config.vector_weight)
    meaning = np.zeros(len(slots), np.float32)
    if probe := probes.meaning:
        raw = cosines(views, slots, probe.space, probe.vector)
        found.judged = raw == raw  # NaN where there is no vector
        if not found.judged.all():
            raw[~found.judged] = 0
        found.parts['vector'] = raw * np.float32(1 - words_share) if sought.words else raw
        meaning = raw * np.float32(1 / probe.threshold)
        found.matches, found.close = meaning >= 1, meaning >= 0.85
    if not sought.words:
        return found
    holders = {word.token.term: views.words.find(word.token.term) for word in sought.words}
    scores = bm25.score(views.words, list(holders.values()), views.columns.slots)

    def having(words: list[Word]) -> Mask:
        return pick(holding(words, holders, views.columns.slots)[1], slots)

    surely, loosely = holding(sought.needed, holders, views.columns.slots)
    own_vector = probes.meaning is not None and probes.meaning.is_callers
    if loosely.any():
        literal = pick(surely if surely.any() else loosely, slots)
        found.matches, found.close = literal, np.zeros(len(slots), np.bool_)
    elif not own_vector:
        unknown = _unknown_likeness(views, slots, probes)
        found.matches, found.close = _by_meaning(sought, views, having, meaning, unknown, probes)
    alone = _WORDS_ALONE if words_share or probe is None else 0
    by_words = pick(scores, slots) + _MATCH_BONUS * found.matches
    if found.judged.all():
        by_words *= words_share
    else:
        by_words *= np.where(found.judged, np.float32(words_share), np.float32(alone))
        found.judged = found.judged | views.words.holds_any(slots)
    found.parts['words'] = np.asarray(by_words, np.float32)
    return found


def _unknown_likeness(views: Views, slots: Slots, probes: Probes) -> Scores | None:
    if probes.meaning is None or probes.unknown_words is None:
        return None
    raw = cosines(views, slots, probes.meaning.space, probes.unknown_words)
    return raw / np.float32(probes.meaning.threshold)


def _by_meaning(
    sought: Sought,
    views: Views,
    having: Callable[[list[Word]], Mask],
    meaning: Scores,
    unknown_likeness: Scores | None,
    probes: Probes,
) -> tuple[Mask, Mask]:
    """Return who matches and who is close, when no text has all the words."""
    needed, unknown = sought.needed, sought.unknown(views.words)
    known = [word for word in needed if word not in unknown or word.token.kind in _DISTINGUISHING]
    things = [word for word in needed if word.token.kind not in _VERBS]
    matches = np.zeros(len(meaning), np.bool_)
    in_part = len(things) < len(needed)  # Otherwise it is known that no text has them all.
    close = having(things) if things and in_part else matches
    if unknown_likeness is not None:
        has_the_rest = having(known)
        matches = has_the_rest & (meaning >= 1) & (unknown_likeness >= _SYNONYM)
        close = close | (has_the_rest & (unknown_likeness >= _MAYBE_SYNONYM))
    if len(needed) >= _SENTENCE and probes.meaning and (alike := meaning >= 1).any():
        distinguishing = [word for word in needed if word.token.kind in _DISTINGUISHING]
        close = close | (having(distinguishing) & alike)
    return matches, close
