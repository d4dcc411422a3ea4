"""What a bag holds, in the same terms for every file format."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Protocol

from memory_node.bags.qos import Qos

Warn = Callable[[str], None]

ROS_ENCODINGS = ('cdr', 'ros1')


@dataclass(frozen=True)
class BagTopic:
    """A recorded topic. `definition` is the text of its type, or empty if none was recorded."""

    name: str
    type_name: str
    encoding: str
    definition: str = field(repr=False)
    qos: Qos

    @classmethod
    def recorded(
        cls, name: str, type_name: str, encoding: str, definition: str, qos: Qos
    ) -> 'BagTopic':
        """Make one from the names as a recorder spelled them."""
        if type_name == 'tf/tfMessage':  # The same fields, under their name from before tf2.
            type_name = 'tf2_msgs/TFMessage'
        if type_name.count('/') == 1:
            type_name = type_name.replace('/', '/msg/')
        name = '/' + '/'.join(part for part in name.split('/') if part)
        return cls(name, type_name, encoding, definition, qos)


class RawMessage(NamedTuple):
    """A message that is still serialised."""

    topic: BagTopic
    log_time_ns: int
    data: bytes

    @property
    def log_time(self) -> float:
        """When the recorder received it, in seconds."""
        return self.log_time_ns / 1e9


class Block(NamedTuple):
    """A part of a file that is read at once: its span of log time, and where it lies."""

    start_ns: int
    end_ns: int
    first: int
    last: int


@dataclass
class Contents:
    """One file's table of contents. Topics and counts are keyed by the file's own numbers."""

    topics: dict[int, BagTopic] = field(default_factory=dict)
    counts: Counter[int] = field(default_factory=Counter)
    blocks: list[Block] = field(default_factory=list)

    def add_block(self, first: int, last: int, messages: list[tuple[int, int]]) -> None:
        """Note a block, given the topic number and the log time of each message in it."""
        if messages:
            numbers, times = zip(*messages, strict=True)
            self.counts.update(numbers)
            self.blocks.append(Block(min(times), max(times), first, last))


class BagFile(Protocol):
    """A file format's reader. It takes the path anew, as a packed file is unpacked for each use."""

    contents: Contents

    def messages(self, path: Path) -> Iterator[RawMessage]:
        """Yield every readable message in order of log time."""
