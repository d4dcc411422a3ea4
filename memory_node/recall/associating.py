"""What belongs with the best hits, and with what is in mind. It reorders, and never matches."""

from collections.abc import Iterator

import numpy as np

from memory_node.dynamics import spreading
from memory_node.index.arrays import Scores, Slots, best
from memory_node.knowledge.ground import Ground
from memory_node.recall.evidence import Evidence

_SOURCES = 10
_FEEDBACK = 0.1
_SAME_SUBJECT = 0.5


def add_to(evidence: Evidence, ground: Ground, slots: Slots, *, by_order: bool) -> None:
    """Give the candidates their shares from associations, the context and feedback."""
    config, uses = ground.config, ground.views.uses
    if config.association_weight and len(slots):
        drawn = _drawn(ground, slots, evidence, by_order=by_order)
        if drawn.any():
            evidence.parts['association'] = drawn
            evidence.judged = evidence.judged | (drawn > 0)
    if config.context_weight and (in_mind := uses.in_mind.items(ground.now)):
        context = _context(ground, in_mind).take(slots)
        if context.any():
            evidence.parts['context'] = context * np.float32(config.context_weight)
    if uses.has_feedback:
        judged = uses.helped.take(slots).astype(np.float32) - uses.misled.take(slots)
        evidence.parts['feedback'] = np.asarray(_FEEDBACK * np.tanh(judged / 2), np.float32)


def _drawn(ground: Ground, slots: Slots, evidence: Evidence, *, by_order: bool) -> Scores:
    """Draw each associate part of the way up to its source, so that none can pass it."""
    relevance = evidence.relevance
    # Frames in a row look alike anyway, so order passes on only what was read.
    read = sum(evidence.parts.get(name, 0) for name in ('vector', 'words'))
    drawn = np.zeros(len(slots), np.float32)
    for at in best(relevance, _SOURCES).tolist():
        slot = int(slots[at])
        associates = list(_linked(ground, slot))
        if by_order and isinstance(read, np.ndarray) and read[at] > relevance[at] / 2:
            associates += _next_in_order(ground, slot)
        for other, share in associates:
            to = min(int(np.searchsorted(slots, other)), len(slots) - 1)
            if slots[to] == other:
                gain = ground.config.association_weight * share * (relevance[at] - relevance[to])
                drawn[to] = max(drawn[to], gain)
    return drawn


def _context(ground: Ground, in_mind: dict[int, float]) -> Scores:
    """Return, by slot, how much each episode belongs with those in mind."""
    columns = ground.views.columns
    context = np.zeros(columns.slots, np.float32)
    for number, weight in in_mind.items():
        if (slot := columns.find('number', number)) is None:
            continue
        own = context[slot]
        if subject := columns['subject'][slot]:
            np.maximum(
                context, _SAME_SUBJECT * weight, out=context, where=columns['subject'] == subject
            )
        context[slot] = own  # Being in mind is no reason to come up again.
        for other, share in (*_linked(ground, slot), *_next_in_order(ground, slot)):
            context[other] = max(context[other], share * weight)
    return context


def _linked(ground: Ground, slot: int) -> Iterator[tuple[int, float]]:
    """Yield the slots that explicit and Hebbian links lead to, each with its share."""
    views = ground.views
    explicit = views.linked(slot)
    yield from ((other, spreading.by_link(len(explicit))) for other in explicit)
    if views.uses.bonds:
        bonds = views.uses.bonds.of(int(views.columns['number'][slot]), ground.now)
        for number, weight in bonds.items():
            if (other := views.columns.find('number', number)) is not None:
                yield other, weight


def _next_in_order(ground: Ground, slot: int) -> list[tuple[int, float]]:
    stamps = ground.views.columns['stamp']
    before, after = ground.views.neighbours(slot)
    return [
        (other, spreading.by_order(direction * (abs(stamps[other] - stamps[slot]) + 1e-9)))
        for other, direction in ((before, -1), (after, 1))
        if other is not None
    ]
