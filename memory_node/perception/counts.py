"""What became of a topic's messages."""

from collections import Counter
from dataclasses import dataclass, field

from memory_node.errors import InvalidInputError


@dataclass
class Counts:
    """Messages received, new episodes stored, and messages skipped by reason."""

    received: int = 0
    stored: int = 0
    skipped: Counter[str] = field(default_factory=Counter)


class UnusableError(InvalidInputError):
    """A message cannot be used. `reason` is counted, so what varies belongs in `detail`."""

    def __init__(self, reason: str, detail: str = '') -> None:
        super().__init__(f'{reason} ({detail})' if detail else reason)
        self.reason = reason
