"""What an answer claims: found, uncertain or none, and why."""

from collections.abc import Sequence

from memory_node.query import Hit
from memory_node.recall import wording

_FIRST_HIT = {'relevance': 'best', 'latest': 'latest', 'earliest': 'first', 'nearest': 'nearest'}


def judge(
    hits: Sequence[Hit], count: int, order: str, doubts: Sequence[str], now: float
) -> tuple[str, str]:
    """Return the verdict and its summary. `doubts` are the reasons that a match could be missed."""
    if count:
        first = next((hit for hit in hits if hit.matches), None)
        if first is None:
            return 'found', f'Found {count}, ranked below the hits returned.'
        described = wording.describe(first.episode, now)
        if count == 1:
            return 'found', f'Found {described}.'
        return 'found', f'Found {count}; the {_FIRST_HIT[order]} is {described}.'
    if doubts:
        return 'uncertain', f'No sure match: {"; ".join(doubts)}.'
    return 'none', 'Nothing in memory matches.'
