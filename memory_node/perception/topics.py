"""Topics: their names and patterns, the fields of their messages, and what became of those."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, is_dataclass
from fnmatch import fnmatchcase
from typing import Any

from memory_node.errors import InvalidInputError

AUTO = 'auto'
# The suffixes that image_transport gives to an image topic, in lower case
TRANSPORTS = {'compressed', 'compresseddepth', 'theora', 'ffmpeg', 'zstd', 'h264', 'h265'}


@dataclass(frozen=True)
class TopicInfo:
    """A topic that perception could read.

    Attributes:
        named: The user asked for it by name or pattern, so it is read whatever its name.
        others: All the candidate topics, with their types.
    """

    topic: str
    type_name: str
    named: bool
    others: Mapping[str, str]


@dataclass
class TopicCounts:
    """Messages received, new episodes stored, and messages skipped by reason."""

    received: int = 0
    stored: int = 0
    skipped: Counter[str] = field(default_factory=Counter)


class UnusableError(InvalidInputError):
    """A message cannot be used. `reason` is counted, so what varies belongs in `detail`."""

    def __init__(self, reason: str, detail: str = '') -> None:
        super().__init__(f'{reason} ({detail})' if detail else reason)
        self.reason = reason


def matches(topic: str, pattern: str) -> bool:
    """Tell whether a topic matches a name or a pattern. The first slash is optional."""
    return fnmatchcase(_absolute(topic), _absolute(pattern))


def is_named(topic: str, wanted: Sequence[str]) -> bool:
    """Tell whether a name or a pattern of the `topics` setting asks for a topic."""
    return any(matches(topic, p) for p in wanted if p != AUTO and not p.startswith('!'))


def is_excluded(topic: str, wanted: Sequence[str]) -> bool:
    """Tell whether a `!pattern` of the `topics` setting leaves a topic out."""
    return any(matches(topic, pattern[1:]) for pattern in wanted if pattern.startswith('!'))


def _absolute(name: str) -> str:
    return name if name.startswith(('/', '*')) else f'/{name}'


def common_depth(a: str, b: str) -> int:
    """Count the leading parts that two topics share."""
    pairs = list(zip(a.strip('/').split('/'), b.strip('/').split('/'), strict=False))
    return next((at for at, (one, other) in enumerate(pairs) if one != other), len(pairs))


def camera_namespace(topic: str) -> str:
    """Return the namespace of an image topic, which is where its CameraInfo is."""
    parent, _, last = topic.rpartition('/')
    return parent.rpartition('/')[0] if last.lower() in TRANSPORTS else parent


def field_names(message: Any) -> list[str]:
    """Return the fields of a message from rclpy or from a bag; none for a plain value."""
    if hasattr(message, 'get_fields_and_field_types'):
        return list(message.get_fields_and_field_types())
    names = [one.name for one in fields(message)] if is_dataclass(message) else []
    names = names or list(getattr(message, '__dict__', ()))
    return [name for name in names if name[0].islower() and not name.startswith('structure_needs')]
