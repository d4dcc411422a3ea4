"""What belongs with the best hits, and with what is in mind. It reorders, and never matches."""

import numpy as np

from memory_node.dynamics import spreading
from memory_node.dynamics.activation import Floats
from memory_node.index.arrays import Scores, Slots, pick
from memory_node.index.order import STEPS
from memory_node.knowledge.ground import Ground

SOURCES = 10
_FEEDBACK = 0.1
_STATED = 1.7  # A link that someone stated, beside one that was guessed
_BY_CONTEXT = 0.25  # A link from what is in mind, beside having its subject
_NEARLY_ALL = 0.99
_LEAST_GAIN = 1e-4


def feedback(ground: Ground, slots: Slots) -> Scores:
    """Return what planners' word on each candidate adds to its score, or takes from it."""
    uses = ground.views.uses
    judged = pick(uses.helped, slots).astype(np.float32) - pick(uses.misled, slots)
    return np.asarray(_FEEDBACK * np.tanh(judged / 2), np.float32)


def drawn(
    ground: Ground, slots: Slots, relevance: Scores, sources: Slots, in_order: Slots
) -> tuple[Slots, Floats]:
    """Draw each associate part of the way up to its source, so that none can pass it.

    All but `slots` are positions among them. Only the sources `in_order` draw their neighbours
    in time. Returns positions, which may repeat, and their gains.
    """
    origins, others, shares = _associates(ground, slots.take(sources), in_order)
    to = np.minimum(slots.searchsorted(others), len(slots) - 1)
    shares = np.minimum(shares * ground.config.association_weight, _NEARLY_ALL)
    gains = (relevance.take(sources).take(origins) - relevance.take(to)) * shares
    gaining = (gains > _LEAST_GAIN) & (slots.take(to) == others)
    return to[gaining], gains[gaining]


def context(ground: Ground, slots: Slots) -> Scores | None:
    """Return how much each candidate belongs with what is in mind, from 0 to 1, if anything is."""
    columns = ground.views.columns
    held = ground.views.uses.in_mind.items(ground.now)
    found = {slot: w for n, w in held.items() if (slot := columns.find('number', n)) is not None}
    subjects, in_mind = columns['subject'], np.array(list(found), np.intp)
    linked, weights = _linked(ground, in_mind), list(found.values())
    about = sorted((weight, slot) for slot, weight in found.items() if subjects.item(slot))
    if not (linked or about):
        return None
    belonging = np.zeros(columns.slots, np.float32)
    for weight, slot in about:
        own = belonging[slot]
        belonging[subjects == subjects[slot]] = weight
        belonging[slot] = own  # Being in mind is no reason to come up again.
    for at, other, share in linked:
        belonging[other] = max(belonging.item(other), _BY_CONTEXT * share * weights[at])
    return pick(belonging, slots)


def _associates(ground: Ground, sources: Slots, in_order: Slots) -> tuple[Slots, Slots, Floats]:
    """Return each link's source, as its index in `sources`, the slot it leads to, and its share."""
    others, seconds = ground.views.order().around(sources.take(in_order))
    links = in_order.repeat(len(STEPS)), others.ravel(), spreading.by_order(seconds, STEPS).ravel()
    if not (linked := _linked(ground, sources)):
        return links
    origins, slots, shares = (
        np.concatenate(both) for both in zip(links, zip(*linked, strict=True), strict=True)
    )
    return origins, slots, shares


def _linked(ground: Ground, sources: Slots) -> list[tuple[int, int, float]]:
    """Return the explicit and the Hebbian links, as `_associates` does."""
    views, found = ground.views, []
    bonds, columns = views.uses.bonds, views.columns
    if views.links.documents:
        for at, slot in enumerate(sources.tolist()):
            explicit = views.linked(slot)
            found += [(at, other, _STATED * spreading.by_link(len(explicit))) for other in explicit]
    for at, number in enumerate(columns['number'].take(sources).tolist() if bonds else ()):
        for bonded, weight in bonds.of(number, ground.now).items():
            if (other := columns.find('number', bonded)) is not None:
                found.append((at, other, weight))
    return found
