"""Sets of sequence numbers, as sorted ranges that include both ends.

A range is a list that starts with its first and last number, and may carry a mark after them.
"""

import bisect
import math

Ranges = list[list[int]]


def holds(ranges: Ranges, first: int, last: int | None = None) -> bool:
    """Tell whether a number, or all from `first` to `last`, is in the set."""
    at = bisect.bisect_right(ranges, [first, math.inf])
    return at > 0 and ranges[at - 1][1] >= (first if last is None else last)


def add(ranges: Ranges, first: int, last: int, *mark: int) -> None:
    """Add a range. It absorbs those that it touches, and its mark replaces theirs."""
    start = bisect.bisect_left(ranges, [first])
    if start and ranges[start - 1][1] >= first - 1:
        start -= 1
    end = bisect.bisect_right(ranges, [last + 1, math.inf])
    if start < end:
        first, last = min(first, ranges[start][0]), max(last, ranges[end - 1][1])
    ranges[start:end] = [[first, last, *mark]]


def coarsen(ranges: Ranges, most: int) -> None:
    """Close the lowest gaps until at most `most` ranges are left."""
    if (excess := len(ranges) - most) > 0:
        ranges[: excess + 1] = [[ranges[0][0], ranges[excess][1]]]
