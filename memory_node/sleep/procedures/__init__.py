"""The pass of a sleep cycle that finds procedures."""

from collections.abc import Iterator

from memory_node.sleep.sleeper import Sleeper


def run(sleeper: Sleeper) -> Iterator[None]:
    """Find procedures."""
    yield
