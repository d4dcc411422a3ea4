"""What came just before and after an episode, and what it is linked to."""

import numpy as np

from memory_node.episode import Episode
from memory_node.index import filtering
from memory_node.index.arrays import Slots, best
from memory_node.knowledge.ground import Ground
from memory_node.query import Filters
from memory_node.results import Context

_LONGEST_CHAIN = 100


def context(
    ground: Ground,
    slot: int,
    episode: Episode,
    k: int,
    kinds: tuple[str, ...],
    readable: tuple[str, ...] = (),
) -> Context:
    """Return `k` neighbours each side, in the episode's namespace, and its readable chain."""
    columns = ground.views.columns
    slots = filtering.select(
        ground.views, Filters(kinds=kinds, namespaces=episode.ns, happenings=not kinds)
    )
    slots = slots[slots != slot]
    # An action counts from its end: what came before a failure is what led up to it.
    moments = np.where(columns['outcome'] != 0, columns['last_seen'], columns['stamp'])
    gaps = moments.take(slots) - moments[slot]
    order = columns['seq'].take(slots) - columns['seq'][slot]
    earlier = (gaps < 0) | ((gaps == 0) & (order < 0))
    before, after = (
        ground.episodes(_closest(slots[side], np.abs(gaps[side]), np.abs(order[side]), k))
        for side in (earlier, ~earlier)
    )
    chain = [one for one in _chain(ground, slot, episode) if not readable or one.ns in readable]
    return Context(before, after, chain)


def causes(episode: Episode, chain: list[Episode]) -> list[Episode]:
    """Return what `caused_by` links lead back to within an episode's chain, the nearest first."""
    unvisited = {one.id: one for one in chain}
    found = [episode]
    for current in found:  # It grows while it is walked.
        linked = (link.id for link in current.links if link.type == 'caused_by')
        found += [unvisited.pop(id) for id in linked if id in unvisited]
    return found[1:]


def _closest(slots: Slots, gaps: np.ndarray, ties: np.ndarray, k: int) -> Slots:
    if len(slots) > k:
        near = gaps <= gaps[best(-gaps, k)[-1]]
        slots, gaps, ties = slots[near], gaps[near], ties[near]
    closest: Slots = slots[np.lexsort((ties, gaps))[:k]]
    return closest


def _chain(ground: Ground, slot: int, episode: Episode) -> list[Episode]:
    reached, frontier = {slot: episode}, [slot]
    for current in frontier:  # It grows while it is walked, so the nearest links come first.
        for other in ground.views.linked(current):
            is_new = other not in reached and len(reached) <= _LONGEST_CHAIN
            if is_new and (found := ground.read(other)):
                reached[other] = found
                frontier.append(other)
    return sorted((reached[other] for other in frontier[1:]), key=lambda one: one.stamp)
