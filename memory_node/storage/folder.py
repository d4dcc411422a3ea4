"""The store's folder: the marker that says what it is, the writer's lock, and disk space."""

import contextlib
import errno
import fcntl
import json
import os
import zlib
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import ClassVar

from memory_node.errors import StoreError, StoreFullError, UnavailableError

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
_OURS = {DATA, SPARE, _READER_TABLE}


@dataclass(frozen=True)
class Marker:
    """The content of store.json. `allocated` is the data file's size, or 0 during creation."""

    allocated: int
    budget_mb: float

    @property
    def crc(self) -> int:
        """Its checksum. A flipped digit of the budget would otherwise evict most of the store."""
        return zlib.crc32(f'{self.allocated} {float(self.budget_mb)!r}'.encode())


class DamagedStoreError(StoreError):
    """The folder is a store, but a damaged one. `damage` says what is wrong."""

    def __init__(self, path: Path, damage: str) -> None:
        super().__init__(
            f'the store {path} is damaged: {damage}; memctl check --repair saves what is readable'
        )
        self.damage = damage


class UnwritableStoreError(StoreError):
    """The store's files, or its disk, are read-only."""


class DisplacedStoreError(StoreError, UnavailableError):
    """The open store is no longer at its path. Perception counts what it refuses, and goes on."""


def failure(path: Path, doing: str, error: OSError) -> StoreError:
    """Convert an `OSError` into a `StoreError` that names the store."""
    kind = StoreError
    if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        kind = StoreFullError
    elif error.errno == errno.EROFS or (
        error.errno in (errno.EACCES, errno.EPERM) and os.access(path / DATA, os.R_OK)
    ):
        kind = UnwritableStoreError
    return kind(f'cannot {doing} the store {path}: {error.strerror or error}')


def displacement(path: Path) -> str:
    """Say that an open store is no longer at its path."""
    return f'the store {path} was removed, moved or replaced while it was open'


def read_marker(path: Path, *, whole: bool = True) -> Marker | None:
    """Return the marker of an existing store, or None if a new store may be created here.

    Raises:
        StoreError: The folder holds something else, or a newer format.
        DamagedStoreError: The marker is damaged or, if it must be `whole`, the data is cut short.
    """
    if not path.exists():
        return None
    if not path.is_dir():
        raise StoreError(f'{path} is not a store: it is a file, and a store is a folder')
    names = contents(path)
    if not names or (names == {_MARKER} and not (path / _MARKER).stat().st_size):
        return None
    if _MARKER not in names and (path / _WRITER_LOCK).exists() and names <= _OURS:
        raise DamagedStoreError(path, f'{_MARKER} is missing')
    if _MARKER not in names:
        raise StoreError(f'{path} is not a store: it holds {min(names)!r} but no {_MARKER}')
    marker = _parse_marker(path)
    if not marker.allocated:
        return None
    size = (path / DATA).stat().st_size if DATA in names else 0
    if whole and size < marker.allocated:
        raise DamagedStoreError(
            path, f'{DATA} is truncated or missing ({size} of {marker.allocated} bytes)'
        )
    return marker


def contents(path: Path) -> set[str]:
    """Return the names in a folder, except the lock file and lost+found."""
    return {entry.name for entry in path.iterdir()} - _NOT_CONTENT


def remove(path: Path, *, keep_folder: bool) -> None:
    """Delete a store that could not be finished."""
    with contextlib.suppress(OSError):
        for name in (_MARKER, *_OURS, _WRITER_LOCK):
            (path / name).unlink(missing_ok=True)
        if not keep_folder:
            path.rmdir()


def write_marker(path: Path, marker: Marker) -> None:
    """Overwrite the marker. It fits one sector, so this is atomic and works on a full disk."""
    content = json.dumps(
        {'product': _PRODUCT, 'format': FORMAT, **asdict(marker), 'crc': marker.crc}
    )
    descriptor = _open_private(path / _MARKER, os.O_RDWR | os.O_CREAT)
    try:
        os.pwrite(descriptor, f'{content:<{_MARKER_BYTES - 1}}\n'.encode(), 0)
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def sync(path: Path) -> None:
    """Flush a file or a folder to the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def allocate(file: Path, size: int) -> None:
    """Reserve disk blocks, so that a full disk is an error here and not a fault inside LMDB."""
    descriptor = _open_private(file, os.O_RDWR | os.O_CREAT)
    try:
        before = os.fstat(descriptor).st_size
        try:
            os.posix_fallocate(descriptor, 0, size)
        except OSError:
            os.ftruncate(descriptor, before)  # Give back a partial allocation.
            raise
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def allocate_reader_table(path: Path) -> None:
    """Give LMDB's lock file its blocks: LMDB maps it, so a full disk would be a SIGBUS."""
    # A file that is in use must be left alone: closing it would release LMDB's own locks.
    table = path / _READER_TABLE
    if os.access(path, os.W_OK) and (
        not table.exists() or table.stat().st_size < _READER_TABLE_BYTES
    ):
        allocate(table, _READER_TABLE_BYTES)


def make_private(path: Path) -> None:
    """Create a store's folder if it is absent, and restrict it to its owner."""
    path.mkdir(0o700, parents=True, exist_ok=True)
    with contextlib.suppress(OSError):  # It may be another user's, or on a FAT file system.
        path.chmod(0o700)


def is_writable(path: Path) -> bool:
    """Tell whether LMDB may write a store's files."""
    files = (path / name for name in (DATA, _READER_TABLE))
    return all(os.access(file if file.exists() else path, os.W_OK) for file in files)


def free_bytes(path: Path) -> int:
    """Return the room that is left on a folder's disk."""
    disk = os.statvfs(path)
    return (disk.f_bavail if os.geteuid() else disk.f_bfree) * disk.f_frsize


def has_writer(path: Path) -> bool:
    """Tell whether a writer has the store open. No file is changed."""
    try:
        with (path / _WRITER_LOCK).open('rb') as lock:
            if lock.read(_PID_LINE).strip():
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


class WriterLock:
    """The one writer's lock. Its file holds the writer's process id until a clean close."""

    held: ClassVar[set[Path]] = set()  # By this process

    def __init__(self, path: Path) -> None:
        self._path = path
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
        if path in self.held:  # Its lock file is gone, and it would share the new store's LMDB.
            os.close(self._file)
            raise StoreError(f'{displacement(path)}; close it before opening it again')
        self.held.add(path)
        self.was_unclean = bool(self._holder())

    def mark_in_use(self) -> None:
        """Write this process's id, so that a crash is detected at the next open."""
        os.pwrite(self._file, f'{os.getpid():<10}\n'.encode(), 0)
        os.ftruncate(self._file, _PID_LINE)
        os.fsync(self._file)

    def announce(self, address: str) -> None:
        """Record this writer's address, so that a second writer can call it instead."""
        with contextlib.suppress(OSError):
            os.pwrite(self._file, address.encode(), _PID_LINE)

    def release(self, *, clean: bool) -> None:
        """Unlock. Unless `clean`, the next writer checks every page first."""
        with contextlib.suppress(OSError):  # The disk may have turned read-only.
            if clean:
                os.pwrite(self._file, b' ' * 10, 0)
        self.held.discard(self._path)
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
        if content.get('product') != _PRODUCT and not {'allocated', 'budget_mb'} <= set(content):
            raise StoreError(f'{path} is not a store: its {_MARKER} belongs to something else')
        if content['format'] > FORMAT:
            raise StoreError(
                f'the store {path} has format {content["format"]}, newer than this release '
                f'reads (format {FORMAT}); upgrade memory_node'
            )
        marker = Marker(int(content['allocated']), float(content['budget_mb']))
        if content.get('crc', marker.crc) != marker.crc:
            raise DamagedStoreError(path, f'{_MARKER} fails its CRC')
        return marker
    except (ValueError, KeyError, TypeError, AttributeError, OverflowError):
        raise DamagedStoreError(path, f'{_MARKER} cannot be read') from None
