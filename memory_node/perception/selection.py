"""What the `topics` setting says about a topic."""

from collections.abc import Sequence
from fnmatch import fnmatchcase

AUTO = 'auto'


def fits(topic: str, pattern: str) -> bool:
    """Tell whether a topic has a name, or fits a pattern. The first slash is optional."""
    return fnmatchcase(_absolute(topic), _absolute(pattern))


def is_named(topic: str, wanted: Sequence[str]) -> bool:
    """Tell whether a name or a pattern asks for a topic."""
    return any(fits(topic, p) for p in wanted if p != AUTO and not p.startswith('!'))


def is_excluded(topic: str, wanted: Sequence[str]) -> bool:
    """Tell whether a `!pattern` leaves a topic out."""
    return any(fits(topic, pattern[1:]) for pattern in wanted if pattern.startswith('!'))


def _absolute(name: str) -> str:
    return name if name.startswith(('/', '*')) else f'/{name}'
