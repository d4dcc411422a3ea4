"""The store's folder: the marker that says what it is, the writer's lock, and disk space."""

import contextlib
import errno
import fcntl
import json
import os
from dataclasses import asdict, dataclass
from pathlib import Path

from memory_node.errors import StoreError, StoreFullError

FORMAT = 1
DATA = 'data.mdb'
SPARE = 'data.mdb.new'
_PRODUCT = 'memory_node'
_MARKER = 'store.json'
_MARKER_BYTES = 256
_WRITER_LOCK = 'writer.lock'
_READER_TABLE = 'lock.mdb'
_READER_TABLE_BYTES = 8192
_PID_LINE = 11
_NOT_CONTENT = {_WRITER_LOCK, 'lost+found'}


@dataclass(frozen=True)
class Marker:
    """What is known of a store before LMDB opens it. `allocated` is 0 until it is whole."""

    allocated: int
    budget_mb: float


def failure(path: Path, doing: str, error: OSError) -> StoreError:
    """Turn an error of the system into one of ours that names the store."""
    kind = StoreFullError if error.errno in (errno.ENOSPC, errno.EDQUOT) else StoreError
    return kind(f'cannot {doing} the store {path}: {error.strerror or error}')


def read_marker(path: Path) -> Marker | None:
    """Return the marker of a whole store, or None where a new one may be made.

    Raises:
        StoreError: The folder holds something else, a newer format, or a truncated store.
    """
    if not path.exists():
        return None
    if not path.is_dir():
        raise StoreError(f'{path} is not a store: it is a file, and a store is a folder')
    names = {entry.name for entry in path.iterdir()} - _NOT_CONTENT
    if not names or (names == {_MARKER} and not (path / _MARKER).stat().st_size):
        return None
    if _MARKER not in names:
        raise StoreError(f'{path} is not a store: it holds {min(names)!r} but no {_MARKER}')
    marker = _parse_marker(path)
    if not marker.allocated:
        return None
    size = (path / DATA).stat().st_size if DATA in names else 0
    if size < marker.allocated:
        raise StoreError(
            f'the store {path} is damaged: {DATA} is truncated or missing '
            f'({size} of {marker.allocated} bytes)'
        )
    return marker


def write_marker(path: Path, marker: Marker) -> None:
    """Overwrite the marker. It fits one sector, so this is atomic and works on a full disk."""
    content = json.dumps({'product': _PRODUCT, 'format': FORMAT, **asdict(marker)})
    descriptor = _open_private(path / _MARKER, os.O_RDWR | os.O_CREAT)
    try:
        os.pwrite(descriptor, f'{content:<{_MARKER_BYTES - 1}}\n'.encode(), 0)
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def replace(path: Path, new: str, old: str) -> None:
    """Rename one of the folder's files over another, durably."""
    (path / new).replace(path / old)
    sync(path)


def sync(path: Path) -> None:
    """Put a file, or a folder's list of names, on the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def allocate(file: Path, size: int) -> None:
    """Reserve disk blocks, so that a full disk is an error here and not a fault inside LMDB."""
    descriptor = _open_private(file, os.O_RDWR | os.O_CREAT)
    try:
        os.posix_fallocate(descriptor, 0, size)
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def allocate_reader_table(path: Path) -> None:
    """Give LMDB's lock file its blocks: LMDB maps it, so a full disk would be a SIGBUS."""
    # A file that is in use must be left alone: closing it would release LMDB's own locks.
    table = path / _READER_TABLE
    if os.access(path, os.W_OK) and (not table.exists() or not table.stat().st_size):
        allocate(table, _READER_TABLE_BYTES)


class WriterLock:
    """The right to write. The file holds the writer's process id until it closes cleanly."""

    def __init__(self, path: Path) -> None:
        self._file = _open_private(path / _WRITER_LOCK, os.O_RDWR | os.O_CREAT)
        try:
            fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            error = SecondWriterError(
                f'the store {path} is locked by another writer '
                f'(process {self._holder() or "unknown"}); stop it, or open the store read-only'
            )
            error.address = os.pread(self._file, 4096, _PID_LINE).decode(errors='replace')
            os.close(self._file)
            raise error from None
        self.was_unclean = bool(self._holder())

    def mark_in_use(self) -> None:
        """Note on disk that a writer is at work."""
        os.pwrite(self._file, f'{os.getpid():<10}\n'.encode(), 0)
        os.ftruncate(self._file, _PID_LINE)
        os.fsync(self._file)

    def announce(self, address: str) -> None:
        """Tell other would-be writers how to reach this one."""
        with contextlib.suppress(OSError):
            os.pwrite(self._file, address.encode(), _PID_LINE)

    def release(self, *, clean: bool) -> None:
        """Let the next writer in. Unless `clean`, it checks the pages first."""
        try:
            if clean:
                os.pwrite(self._file, b' ' * 10, 0)
        finally:
            os.close(self._file)

    def _holder(self) -> str:
        return os.pread(self._file, 10, 0).decode(errors='replace').strip()


class SecondWriterError(StoreError):
    """Another writer has the store open. `address` is what it announced, if anything."""

    address = ''


def _open_private(path: str | Path, flags: int) -> int:
    return os.open(path, flags, 0o600)


def _parse_marker(path: Path) -> Marker:
    try:
        content = json.loads((path / _MARKER).read_bytes())
        if content.get('product') != _PRODUCT:
            raise StoreError(f'{path} is not a store: its {_MARKER} belongs to something else')
        if content['format'] > FORMAT:
            raise StoreError(
                f'the store {path} has format {content["format"]}, newer than this release '
                f'reads (format {FORMAT}); upgrade memory_node'
            )
        return Marker(int(content['allocated']), float(content['budget_mb']))
    except (ValueError, KeyError, TypeError, AttributeError):
        raise StoreError(f'the store {path} is damaged: {_MARKER} cannot be read') from None
