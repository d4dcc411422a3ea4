"""Sets of times, as sorted lists of spans that do not overlap."""

from bisect import bisect_left
from collections.abc import Iterable, Sequence

Span = tuple[float, float]


def union(spans: Iterable[Sequence[float]], gap: float = 0.0) -> list[Span]:
    """Join any spans that overlap, or are at most `gap` apart."""
    joined: list[Span] = []
    for start, end in sorted(map(tuple, spans)):
        if joined and start - joined[-1][1] <= gap:
            joined[-1] = joined[-1][0], max(end, joined[-1][1])
        else:
            joined.append((start, end))
    return joined


def within(spans: Iterable[Span], since: float, until: float) -> list[Span]:
    """Return the parts from `since` to `until`."""
    return [(max(a, since), min(b, until)) for a, b in spans if a <= until and b >= since]


def outside(span: Span, others: Sequence[Span]) -> list[Span]:
    """Return the parts of one span that are in none of the others."""
    (start, end), parts, is_cut = span, [], False
    for at in range(bisect_left(others, start, key=lambda other: other[1]), len(others)):
        first, last = others[at]
        if first > end:
            break
        if first > start:
            parts.append((start, first))
        start, is_cut = last, True
    return [*parts, (start, end)] if start < end or not is_cut else parts


def length(spans: Iterable[Span]) -> float:
    """Return their seconds in all."""
    return float(sum(end - start for start, end in spans))
