"""A bag of any format as one stream of messages, and how its files are found."""

import os
import re
import sqlite3
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

import yaml

from memory_node.bags import mcap_file, ros1_file, sqlite_file, ulog_file
from memory_node.bags.compression import ZSTD_MAGIC, decompress_message, unpacked
from memory_node.bags.contents import (
    ROS_ENCODINGS,
    BagFile,
    BagTopic,
    RawMessage,
    Warn,
    in_time_order,
    merge_qos,
)
from memory_node.errors import InvalidInputError

_FORMATS: dict[bytes, Callable[[Path, Warn], BagFile]] = {
    mcap_file.MAGIC: mcap_file.McapFile,
    sqlite_file.MAGIC: sqlite_file.SqliteFile,
    ros1_file.MAGIC: ros1_file.Ros1File,
    ulog_file.MAGIC: ulog_file.UlogFile,
}
# InvalidInputError is a ValueError. So is, with OverflowError, a seek to a damaged offset.
_UNREADABLE = (ValueError, OverflowError, OSError, sqlite3.Error)

_METADATA = 'metadata.yaml'
_BAG_FILE = re.compile(r'[^.].*\.(mcap|db3|bag)(\.active)?(\.zstd?)?', re.IGNORECASE | re.DOTALL)


class Bag:
    """A ROS 1 or ROS 2 bag, as a folder or a file, or a PX4 log. Nothing is written beside it.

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
            self._open_files()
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
        """Return the topics that match the names or patterns, less those of a `!pattern`.

        If there are only exclusions, they are taken from all topics.

        Raises:
            InvalidInputError: No topic fits.
        """
        wanted = [pattern for pattern in patterns if not pattern.startswith('!')]
        chosen = set().union(*map(self._matching, wanted)) if wanted else set(self.topics)
        chosen -= set().union(*(self._matching(p[1:]) for p in patterns if p.startswith('!')))
        if patterns and not chosen:
            known = ', '.join(sorted(self.topics)[:12]) + (', ...' * (len(self.topics) > 12))
            raise self._refusal(f'no topic fits {", ".join(patterns)}; it has {known or "none"}')
        return chosen

    def _matching(self, pattern: str) -> set[str]:
        rooted = pattern if pattern.startswith(('/', '*')) else f'/{pattern}'
        found = {name for name in self.topics if fnmatchcase(name, rooted)}
        if not found:
            self._warn(f'no topic in the bag fits {pattern}')
        return found

    def _open_files(self) -> None:
        files, self._declared = _list_files(self.path, self._warn)
        for path in files:
            try:
                self._add(path)
            except _UNREADABLE as error:
                if len(files) == 1:
                    raise
                self._warn(f'{path.name} is left out: {_cause(error)}')
        encodings = {topic.encoding for topic in self.topics.values()}
        if encodings and encodings.isdisjoint((*ROS_ENCODINGS, ulog_file.ENCODING)):
            raise InvalidInputError(f'its messages are {" and ".join(sorted(encodings))}, not ROS')
        if next(self.messages(), None) is None:
            if self.warnings:
                cause = next((one for one in self.warnings if 'left out:' in one), self.warnings[0])
                raise InvalidInputError(f'no message is readable ({cause})')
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
                topic = replace(known, qos=merge_qos([known.qos, topic.qos]))
            self.topics[topic.name] = topic
            self.counts[topic.name] += contents.counts[number]

    def _read_file(self, entry: tuple[Path, BagFile]) -> Iterator[RawMessage]:
        path, file = entry
        warn = partial(self._warn, about=path)
        try:
            with unpacked(path, warn) as plain:
                for message in file.messages(plain):
                    # No CDR message starts like this, so metadata.yaml is not needed to tell.
                    if message.data[:4] == ZSTD_MAGIC and message.topic.encoding == 'cdr':
                        try:
                            message = message._replace(data=decompress_message(message.data))
                        except InvalidInputError as error:
                            warn(f'a message on {message.topic.name} is left out: {error}')
                            continue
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
    if start.startswith(b'ULogEnc'):
        raise InvalidInputError('it is an encrypted ULog; decrypt it first')
    unknown = 'it is not MCAP, SQLite or a ROS 1 bag, nor a ULog'
    raise InvalidInputError(unknown if start else 'it has 0 bytes')


def _start_ns(entry: tuple[Path, BagFile]) -> int:
    return min((block.start_ns for block in entry[1].contents.blocks), default=0)


def _cause(error: Exception) -> str:
    return (error.strerror if isinstance(error, OSError) else None) or str(error)


def _list_files(path: Path, warn: Warn) -> tuple[list[Path], int | None]:
    """List the bag that `path` names: a folder, its metadata.yaml, or one file.

    Returns its files in natural order, and the number of messages that its metadata declares.
    metadata.yaml is only a hint, since it is often absent, stale or wrong.

    Raises:
        InvalidInputError: There is no bag file there.
    """
    if path.name == _METADATA and path.is_file():
        path = path.parent
    if path.is_file():
        return [path], None
    if not path.is_dir():
        raise InvalidInputError('it is not a file' if path.exists() else 'no such file or folder')
    metadata = _read_metadata(path / _METADATA, warn)
    names = metadata.get('relative_file_paths')
    names = [str(name) for name in names] if isinstance(names, list) else []
    files = _choose_files(path, names, warn)
    if not files:
        raise InvalidInputError(_why_empty(path, names))
    declared = metadata.get('message_count')
    return sorted(files, key=_natural_order), declared if isinstance(declared, int) else None


def _read_metadata(path: Path, warn: Warn) -> dict[str, Any]:
    if not path.is_file():
        return {}
    try:
        return dict(yaml.safe_load(path.read_bytes())['rosbag2_bagfile_information'])
    except (OSError, yaml.YAMLError, LookupError, TypeError, ValueError):
        warn(f'{_METADATA} cannot be read; going by the files in the folder')
        return {}


def _choose_files(folder: Path, names: list[str], warn: Warn) -> set[Path]:
    # `ros2 bag play` leaves a decompressed copy beside a compressed file. One is enough.
    present = {_plain_name(file.name): file for file in sorted(_bag_files(folder))}
    listed, missing = set(), []
    for name in names:
        # Foxy and earlier put the folder's own name in front of each file.
        base = PurePosixPath(name.replace('\\', '/')).name
        places = (present.get(_plain_name(base)), folder / base, folder / name)
        if found := next((place for place in places if place and place.is_file()), None):
            listed.add(found)
        else:
            missing.append(base)
    others = set(present.values()) - listed
    if missing:
        instead = (
            f'; reading {_first_names([file.name for file in others])} instead' if others else ''
        )
        warn(f'{_METADATA} lists files that are missing: {_first_names(missing)}{instead}')
    elif listed:
        # A later split belongs to the bag. Anything else may be a converted copy of it.
        series = {_series(file) for file in listed}
        if unrelated := {file for file in others if _series(file) not in series}:
            warn(
                f'left out, as {_METADATA} omits them: {_first_names([f.name for f in unrelated])}'
            )
            others -= unrelated
    return listed | others


def _bag_files(folder: Path) -> list[Path]:
    files = [file for file in folder.iterdir() if _BAG_FILE.fullmatch(file.name) and file.is_file()]
    # `rosbag reindex` keeps the damaged original beside the mended bag.
    originals = {f'{file.stem}.orig{file.suffix}' for file in files}
    return [file for file in files if file.name not in originals]


def _why_empty(folder: Path, names: list[str]) -> str:
    if names:
        return f'the files that its {_METADATA} lists are missing: {_first_names(names)}'
    if logs := [file.name for file in folder.glob('*.ulg')]:
        return f'each flight log is read by itself; name one: {_first_names(logs)}'
    inner = {file.parent.name for file in folder.glob('*/*') if _BAG_FILE.fullmatch(file.name)}
    hint = f'; name one of the bags inside it: {_first_names(list(inner))}' if inner else ''
    return f'the folder holds no .mcap, .db3 or .bag file{hint}'


def _plain_name(name: str) -> str:
    return re.sub(r'\.zstd?$', '', name)


def _series(file: Path) -> str:
    return re.sub(r'_\d+\.', '.', _plain_name(file.name))


def _natural_order(file: Path) -> list[str | int]:
    parts = re.split(r'([0-9]+)', file.name)
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]


def _first_names(names: list[str]) -> str:
    more = f' and {len(names) - 3} more' if len(names) > 3 else ''
    return ', '.join(sorted(names)[:3]) + more
