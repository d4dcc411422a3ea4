"""A bag of any kind as one stream of messages."""

import os
import sqlite3
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path

from memory_node.bags import mcap_file, ros1_file, sqlite_file
from memory_node.bags.compression import ZSTD_MAGIC, decompress, unpacked
from memory_node.bags.contents import ROS_ENCODINGS, BagFile, BagTopic, RawMessage, Warn
from memory_node.bags.folder import list_files
from memory_node.bags.order import in_time_order
from memory_node.bags.qos import strongest
from memory_node.errors import InvalidInputError

_FORMATS: dict[bytes, Callable[[Path, Warn], BagFile]] = {
    mcap_file.MAGIC: mcap_file.McapFile,
    sqlite_file.MAGIC: sqlite_file.SqliteFile,
    ros1_file.MAGIC: ros1_file.Ros1File,
}
# InvalidInputError is a ValueError. So is, with OverflowError, a seek to a damaged offset.
_UNREADABLE = (ValueError, OverflowError, OSError, sqlite3.Error)


class Bag:
    """A ROS 1 or ROS 2 bag, given as a folder or a file. Nothing is written beside it.

    Attributes:
        topics: Each topic by name.
        counts: The messages on each topic, by the files' own indexes.
        start_ns, end_ns: The first and the last log time; 0 in an empty bag.
        warnings: What was wrong with it. Reading the messages may add more.

    Raises:
        InvalidInputError: It is not a bag, or it should hold messages and none can be read.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        # No shell expands the ~ of bag:=~/run. Path's own method raises for an unknown ~name.
        self.path = Path(os.path.expanduser(path))  # noqa: PTH111
        self.topics: dict[str, BagTopic] = {}
        self.counts: Counter[str] = Counter()
        self.warnings: list[str] = []
        self._files: list[tuple[Path, BagFile]] = []
        try:
            self._survey()
        except _UNREADABLE as error:
            raise self._refusal(_cause(error)) from error
        blocks = [block for _, file in self._files for block in file.contents.blocks]
        self.start_ns = min((block.start_ns for block in blocks), default=0)
        self.end_ns = max((block.end_ns for block in blocks), default=0)

    def messages(self) -> Iterator[RawMessage]:
        """Yield every readable message in order of log time, then compare with the count."""
        count = 0
        for message in in_time_order(self._files, _start_ns, self._read_file):
            count += 1
            yield message
        for declared in (self._declared, self.counts.total()):
            if declared is not None and declared != count:
                self._warn(f'the bag declares {declared} messages, but {count} were read')
                break

    def select(self, patterns: Sequence[str]) -> set[str]:
        """Return the topics that fit the names or patterns, less those that fit a `!pattern`.

        With nothing to fit, start from all.

        Raises:
            InvalidInputError: No topic fits.
        """
        wanted = [pattern for pattern in patterns if not pattern.startswith('!')]
        chosen = set().union(*map(self._fitting, wanted)) if wanted else set(self.topics)
        chosen -= set().union(*(self._fitting(p[1:]) for p in patterns if p.startswith('!')))
        if patterns and not chosen:
            known = ', '.join(sorted(self.topics)[:12]) + (', ...' * (len(self.topics) > 12))
            raise self._refusal(f'no topic fits {", ".join(patterns)}; it has {known or "none"}')
        return chosen

    def _fitting(self, pattern: str) -> set[str]:
        rooted = pattern if pattern.startswith(('/', '*')) else f'/{pattern}'
        found = {name for name in self.topics if fnmatchcase(name, rooted)}
        if not found:
            self._warn(f'no topic in the bag fits {pattern}')
        return found

    def _survey(self) -> None:
        listing = list_files(self.path, self._warn)
        self._declared = listing.declared
        for path in listing.files:
            try:
                self._add(path)
            except _UNREADABLE as error:
                if len(listing.files) == 1:
                    raise
                self._warn(f'{path.name} is left out: {_cause(error)}')
        encodings = {topic.encoding for topic in self.topics.values()}
        if encodings and encodings.isdisjoint(ROS_ENCODINGS):
            raise InvalidInputError(f'its messages are {" and ".join(sorted(encodings))}, not ROS')
        if next(self.messages(), None) is None:
            if self.warnings:
                raise InvalidInputError(f'no message is readable ({self.warnings[0]})')
            self._warn('the bag is empty: it holds 0 messages')

    def _add(self, path: Path) -> None:
        warn = partial(self._warn, about=path)
        with unpacked(path, warn) as plain:
            file = _reader_for(plain)(plain, warn)
        self._files.append((path, file))
        contents = file.contents
        if unknown := sum(n for key, n in contents.counts.items() if key not in contents.topics):
            warn(f'{unknown} messages belong to no known topic')
        for number, topic in contents.topics.items():
            # A topic is listed once for each file and, in ROS 1, for each publisher.
            if self.counts[topic.name]:
                known = self.topics[topic.name]
                topic = replace(known, qos=strongest([known.qos, topic.qos]))
            self.topics[topic.name] = topic
            self.counts[topic.name] += contents.counts[number]

    def _read_file(self, entry: tuple[Path, BagFile]) -> Iterator[RawMessage]:
        path, file = entry
        warn = partial(self._warn, about=path)
        try:
            with unpacked(path, warn) as plain:
                for message in file.messages(plain):
                    # No CDR message starts like this, so metadata.yaml need not say it is packed.
                    if message.data[:4] == ZSTD_MAGIC and message.topic.encoding == 'cdr':
                        message = message._replace(data=decompress(message.data, 'zstd'))
                    yield message
        except _UNREADABLE as error:
            warn(f'reading stopped early: {_cause(error)}')

    def _warn(self, text: str, about: Path | None = None) -> None:
        text = one_line(f'{about.name}: {text}' if about else text)
        if text not in self.warnings:
            self.warnings.append(text)

    def _refusal(self, cause: str) -> InvalidInputError:
        return InvalidInputError(one_line(f'cannot read the bag {self.path}: {cause}'))


def one_line(text: str) -> str:
    """Escape line breaks, terminal codes and undecodable bytes, which any name may hold."""
    return ''.join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def _reader_for(path: Path) -> Callable[[Path, Warn], BagFile]:
    with path.open('rb') as file:
        start = file.read(16)
    for magic, reader in _FORMATS.items():
        if start.startswith(magic):
            return reader
    if start.startswith((b'#ROSBAG V1', b'#ROSRECORD')):
        raise InvalidInputError('it is a ROS 1 bag older than format 2.0; run rosbag fix first')
    raise InvalidInputError('it is not MCAP, SQLite or a ROS 1 bag' if start else 'it has 0 bytes')


def _start_ns(entry: tuple[Path, BagFile]) -> int:
    return min((block.start_ns for block in entry[1].contents.blocks), default=0)


def _cause(error: Exception) -> str:
    return (error.strerror if isinstance(error, OSError) else None) or str(error)
