"""Merging the blocks of a file, or the files of a bag, by log time."""

import heapq
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

from memory_node.bags.contents import RawMessage

Part = TypeVar('Part')

# Bounds the memory for a bag whose parts all overlap in time. Order is then only approximate.
MOST_OPEN = 64


def in_time_order(
    parts: Sequence[Part],
    start_ns: Callable[[Part], int],
    read: Callable[[Part], Iterable[RawMessage]],
) -> Iterator[RawMessage]:
    """Merge parts that are each in order, opening none before its time. Ties keep their order."""
    waiting = sorted(((start_ns(part), rank) for rank, part in enumerate(parts)), reverse=True)
    heads: list[tuple[int, int, RawMessage, Iterator[RawMessage]]] = []

    def advance(rank: int, rest: Iterator[RawMessage]) -> None:
        if (message := next(rest, None)) is not None:
            heapq.heappush(heads, (message.log_time_ns, rank, message, rest))

    while waiting or heads:
        if waiting and (not heads or (waiting[-1] < heads[0][:2] and len(heads) < MOST_OPEN)):
            _, rank = waiting.pop()
            advance(rank, iter(read(parts[rank])))
        else:
            _, rank, message, rest = heapq.heappop(heads)
            yield message
            advance(rank, rest)
