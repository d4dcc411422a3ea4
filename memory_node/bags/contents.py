"""What every bag format shares: topics, messages, blocks, and their order and compression."""

import bz2
import heapq
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import lru_cache, partial
from operator import attrgetter
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, BinaryIO, NamedTuple, TypeVar

import lz4.frame
import yaml
import zstandard

from memory_node.errors import InvalidInputError

Warn = Callable[[str], None]

ROS_ENCODINGS = ('cdr', 'ros1')

_Part = TypeVar('_Part')

# Bounds the memory for a bag whose parts all overlap in time. Order is then only approximate.
_MAX_OPEN_PARTS = 64

ZSTD_MAGIC = b'\x28\xb5\x2f\xfd'
_READ_BYTES = 64 * 1024
_MAX_PLAIN_BYTES = 2**31

_DECOMPRESSORS: dict[str, Callable[[], Any]] = {
    'zstd': lambda: zstandard.ZstdDecompressor().decompressobj(),
    'lz4': lz4.frame.LZ4FrameDecompressor,
    'bz2': bz2.BZ2Decompressor,
}


@dataclass(frozen=True)
class Qos:
    """The two policies that decide whether a subscriber matches. `latched` is transient local."""

    reliable: bool = True
    latched: bool = False


def merge_qos(profiles: Iterable[Qos]) -> Qos:
    """Return the QoS that matches every subscriber that any of `profiles` matched."""
    profiles = list(profiles) or [Qos()]
    return Qos(any(qos.reliable for qos in profiles), any(qos.latched for qos in profiles))


@lru_cache(maxsize=256)
def parse_qos(text: str) -> Qos:
    """Read rosbag2's `offered_qos_profiles`. What cannot be read gets ROS's defaults."""
    try:
        profiles = yaml.safe_load(text)
    except (yaml.YAMLError, ValueError):
        return Qos()
    # Policies are rmw's numbers up to Iron, and names from Jazzy on.
    return merge_qos(
        Qos(
            reliable=profile.get('reliability') not in (2, 'best_effort'),
            latched=profile.get('durability') in (1, 'transient_local'),
        )
        for profile in (profiles if isinstance(profiles, list) else [])
        if isinstance(profile, dict)
    )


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
        """Make one from what a recorder wrote, with names in their ROS 2 form."""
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
    """A part of a file that is read at once: its span of log time, and its place in the file."""

    start_ns: int
    end_ns: int
    first: int
    last: int


@dataclass
class FileContents:
    """One file's index. Topics and counts are keyed by the file's own channel ids."""

    topics: dict[int, BagTopic] = field(default_factory=dict)
    counts: Counter[int] = field(default_factory=Counter)
    blocks: list[Block] = field(default_factory=list)

    def add_block(self, first: int, last: int, messages: list[tuple[int, int]]) -> None:
        """Add a block, given the channel id and the log time of each message in it."""
        if messages:
            numbers, times = zip(*messages, strict=True)
            self.counts.update(numbers)
            self.blocks.append(Block(min(times), max(times), first, last))


class BagFile:
    """Reads one format. It is given the path again, as a zstd file is unpacked for each use."""

    contents: FileContents

    def messages(self, path: Path) -> Iterator[RawMessage]:
        """Yield every readable message in order of log time."""
        with path.open('rb') as file:
            yield from in_time_order(
                self.contents.blocks, attrgetter('start_ns'), partial(self._read, file)
            )

    def _read(self, file: BinaryIO, block: Block) -> list[RawMessage]:
        raise NotImplementedError


def in_time_order(
    parts: Sequence[_Part],
    start_ns: Callable[[_Part], int],
    read: Callable[[_Part], Iterable[RawMessage]],
) -> Iterator[RawMessage]:
    """Merge sorted parts by log time, opening each only when it is due. Ties are stable."""
    waiting = sorted(((start_ns(part), rank) for rank, part in enumerate(parts)), reverse=True)
    heads: list[tuple[int, int, RawMessage, Iterator[RawMessage]]] = []

    def advance(rank: int, rest: Iterator[RawMessage]) -> None:
        if (message := next(rest, None)) is not None:
            heapq.heappush(heads, (message.log_time_ns, rank, message, rest))

    while waiting or heads:
        if waiting and (not heads or (waiting[-1] < heads[0][:2] and len(heads) < _MAX_OPEN_PARTS)):
            _, rank = waiting.pop()
            advance(rank, iter(read(parts[rank])))
        else:
            _, rank, message, rest = heapq.heappop(heads)
            yield message
            advance(rank, rest)


def decompress(data: bytes, method: str) -> bytes:
    """Return the data up to the first truncation or damage, which may be nothing.

    Raises:
        InvalidInputError: The method is unknown.
    """
    if method in ('', 'none'):
        return data
    if method not in _DECOMPRESSORS:
        raise InvalidInputError(f'its compression, {method[:20]!r}, is not zstd, lz4 or bz2')
    decompressor = _DECOMPRESSORS[method]()
    pieces: list[bytes] = []
    size = 0
    with suppress(zstandard.ZstdError, RuntimeError, OSError, EOFError):
        for at in range(0, len(data), _READ_BYTES):
            pieces.append(decompressor.decompress(data[at : at + _READ_BYTES]))
            size += len(pieces[-1])
            if size > _MAX_PLAIN_BYTES:
                break
    return b''.join(pieces)


@contextmanager
def unpacked(path: Path, warn: Warn) -> Iterator[Path]:
    """Yield the path itself or, if the whole file is zstd, a temporary decompressed copy."""
    with path.open('rb') as packed:
        if packed.read(4) != ZSTD_MAGIC:
            yield path
            return
        packed.seek(0)
        with TemporaryDirectory(prefix='memory_node_') as folder:
            copy = Path(folder, 'unpacked')
            stream = zstandard.ZstdDecompressor().stream_reader(packed, read_across_frames=True)
            with copy.open('wb') as plain:
                try:
                    while piece := stream.read(_READ_BYTES):
                        plain.write(piece)
                except zstandard.ZstdError:
                    warn('its zstd compression is damaged; reading what comes before the fault')
            yield copy
