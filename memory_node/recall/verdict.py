"""What an answer claims: found, uncertain or none, and why."""

from collections.abc import Sequence

from memory_node.results import Hit
from memory_node.text import wording

_FIRST_HIT = {'relevance': 'best', 'latest': 'latest', 'earliest': 'first', 'nearest': 'nearest'}
_ABSENT = {
    None: 'Nothing in memory matches.',
    True: 'The robot has been there, and did not see it.',
    False: 'The robot has never been there, so memory cannot say.',
}


def of_matches(hits: Sequence[Hit], count: int, order: str, now: float) -> str:
    """Sum up an answer that has matches."""
    first = next((hit for hit in hits if hit.matches), None)
    if first is None:
        above = wording.describe(hits[0].episode, now) if hits else 'others'
        return f'Found {count}, ranked below {above}.'
    described = wording.describe(first.episode, now) + (
        ', since superseded' if first.superseded else ''
    )
    return (
        f'Found {count}; the {_FIRST_HIT[order]} is {described}.'
        if count > 1
        else f'Found {described}.'
    )


def of_no_match(doubts: Sequence[str], visited: bool | None, *, timed: bool) -> tuple[str, str]:
    """Return the verdict and the summary. `doubts` are the reasons that a match could be missed."""
    if doubts:
        return 'uncertain', f'No sure match: {"; ".join(doubts)}.'
    if visited is False and timed:
        return 'none', 'The robot was not there at that time, so memory cannot say.'
    return 'none', _ABSENT[visited]
