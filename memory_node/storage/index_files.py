"""The folder `index/`: immutable files of arrays, and the manifest that lists those in use.

A file is written and synced before a manifest names it, and the manifest is replaced in one step.
So a crash leaves the old set or the new one, and at worst some files that nothing names.
"""

import contextlib
import errno
import mmap
import os
import secrets
import shutil
import zlib
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from memory_node.errors import UnavailableError
from memory_node.storage import folder, values

Arrays = Mapping[str, NDArray[Any]]
FOLDER = 'index'
_MANIFEST = 'manifest'
_CLOSED = 'closed'
_ALIGNMENT = 64
_LENGTH_BYTES = 8
_POPULATE_READ = 22  # For madvise, since Linux 5.14


class DamagedIndexError(UnavailableError):
    """An index file is missing, cannot be read, or fails a CRC."""


class ArrayFile(Mapping[str, NDArray[Any]]):
    """Named arrays, mapped read-only. Each is checked against its CRC when it is first used.

    The file holds the arrays, a table of them with their CRCs, and that table's length.
    """

    def __init__(self, path: Path, crc: int) -> None:
        """Map a file. `crc` is that of its table."""
        self.path, self.crc, self.is_damaged = path, crc, False
        try:
            with path.open('rb') as file:
                self._map = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
                self._modified = _modified(os.fstat(file.fileno()))
        except (OSError, ValueError) as error:
            raise DamagedIndexError(f'{path} cannot be read: {error}') from None
        self.size = len(self._map)
        length = int.from_bytes(self._bytes(self.size - _LENGTH_BYTES, _LENGTH_BYTES), 'little')
        self._table_at = self.size - _LENGTH_BYTES - length, length
        self._check(*self._table_at, crc)
        self._table: dict[str, list[Any]] = values.unpack(bytes(self._bytes(*self._table_at)))
        self._unchecked = self._arrays_in(self._map)
        self._checked: dict[str, NDArray[Any]] = {}

    @classmethod
    def write(cls, store: Path, arrays: Iterable[tuple[str, NDArray[Any]]]) -> 'ArrayFile':
        """Write a new file durably, one array at a time."""
        (store / FOLDER).mkdir(0o700, exist_ok=True)
        path, table = store / FOLDER / f'{secrets.token_hex(8)}.seg', {}
        with open(path, 'xb', opener=_private) as file:
            for name, array in arrays:
                file.write(bytes(-file.tell() % _ALIGNMENT))
                data = np.ascontiguousarray(array).reshape(-1).view(np.uint8).data
                table[name] = array.dtype.str, array.shape, file.tell(), zlib.crc32(data)
                file.write(data)
            packed = values.pack(table)
            file.write(packed + len(packed).to_bytes(_LENGTH_BYTES, 'little'))
            file.flush()
            os.fsync(file.fileno())
        written = cls(path, zlib.crc32(packed))
        written._checked = dict(written._unchecked)
        return written

    def __getitem__(self, name: str) -> NDArray[Any]:
        if (array := self._checked.get(name)) is None:
            self._check_array(name)
            array = self._checked[name] = self._unchecked[name]
        return array

    def __contains__(self, name: object) -> bool:
        return name in self._table

    def __iter__(self) -> Iterator[str]:
        return iter(self._table)

    def __len__(self) -> int:
        return len(self._table)

    def __eq__(self, other: object) -> bool:
        return self is other

    @property
    def entry(self) -> tuple[str, int]:
        """Its name and its CRC, for the manifest."""
        return self.path.name, self.crc

    def unchecked(self, name: str) -> NDArray[Any]:
        """Return an array whose rows the caller checks as it reads them, by CRCs of their own."""
        return self._unchecked[name]

    def check(self) -> None:
        """Check the arrays that have not been used yet."""
        if self.is_damaged:
            raise self._damage()
        dict(self)

    def verify(self) -> None:
        """Check all of it anew, so that damage is never copied under a new CRC."""
        self._check(*self._table_at, self.crc)
        for name in self._table:
            self._check_array(name)
        self._checked = dict(self._unchecked)

    def is_sound(self) -> bool:
        """Tell whether `verify` passes."""
        with contextlib.suppress(DamagedIndexError):
            self.verify()
        return not self.is_damaged

    def seems_sound(self) -> bool:
        """Tell the same quickly: it is verified only if something has written to it."""
        try:
            modified = _modified(os.stat(self.path))  # noqa: PTH116
        except OSError:  # What is mapped outlives its name.
            return not self.is_damaged
        was, self._modified = self._modified, modified
        return not self.is_damaged if was == modified else self.is_sound()

    def writable_arrays(self) -> Arrays:
        """Map the arrays again, copy-on-write: only the pages that are changed take memory."""
        checked = dict(self)
        try:
            with self.path.open('rb') as file:
                return self._arrays_in(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY))
        except OSError:  # It has been deleted since.
            return {name: array.copy() for name, array in checked.items()}

    def _arrays_in(self, mapped: mmap.mmap) -> Arrays:
        return {
            name: np.ndarray(shape, dtype, mapped, offset)
            for name, (dtype, shape, offset, _) in self._table.items()
        }

    def _check_array(self, name: str) -> None:
        *_, offset, crc = self._table[name]
        self._check(offset, self._unchecked[name].nbytes, crc)

    def _check(self, offset: int, size: int, crc: int) -> None:
        if zlib.crc32(self._bytes(offset, size)) != crc:
            raise self._damage()

    def _bytes(self, offset: int, size: int) -> memoryview:
        """Have the pages read first: a bad sector is then an error, and not a SIGBUS."""
        if self.is_damaged or offset < 0 or self._map.size() != self.size:
            raise self._damage()
        before = offset % mmap.PAGESIZE
        try:
            self._map.madvise(_POPULATE_READ, offset - before, before + size)
        except OSError as error:
            if error.errno in (errno.EFAULT, errno.EIO):
                raise self._damage() from None
        return memoryview(self._map)[offset : offset + size]

    def _damage(self) -> DamagedIndexError:
        self.is_damaged = True
        return DamagedIndexError(f'the index file {self.path} is damaged, and is being rebuilt')


def read_manifest(store: Path) -> dict[str, Any] | None:
    """Return the manifest, or None if it is missing or damaged."""
    with contextlib.suppress(OSError, zlib.error):
        manifest: dict[str, Any] = values.unpack(
            zlib.decompress((store / FOLDER / _MANIFEST).read_bytes())
        )
        return manifest
    return None


def write_manifest(store: Path, manifest: dict[str, Any]) -> None:
    """Replace the manifest durably. zlib's stream carries its checksum."""
    new = store / FOLDER / f'{_MANIFEST}.new'
    with open(new, 'wb', opener=_private) as file:
        file.write(zlib.compress(values.pack(manifest)))
    folder.sync(new)
    folder.sync(new.parent)
    new.replace(new.with_name(_MANIFEST))
    folder.sync(new.parent)


def manifest_version(store: Path) -> tuple[int, int] | None:
    """Return something that changes whenever the manifest is replaced; None without one."""
    try:
        found = (store / FOLDER / _MANIFEST).stat()
    except OSError:
        return None
    return found.st_ino, found.st_mtime_ns


def keep_only(store: Path, files: Collection[ArrayFile]) -> None:
    """Delete all but the manifest and some files. Those who have mapped one can still read it."""
    kept = {_MANIFEST, *(file.path.name for file in files)}
    with contextlib.suppress(OSError):
        for path in (store / FOLDER).iterdir():
            if path.name not in kept:
                path.unlink()


def discard(store: Path) -> None:
    """Delete the folder."""
    if (store / FOLDER).exists():
        shutil.rmtree(store / FOLDER)
        folder.sync(store)


def size_of(store: Path) -> int:
    """Return the bytes of the folder's files."""
    with contextlib.suppress(OSError):
        return sum(path.stat().st_size for path in (store / FOLDER).iterdir())
    return 0


def note_closed(store: Path) -> None:
    """Record the size and the time of a sound data file, if the store has index files."""
    with contextlib.suppress(OSError):
        if not is_as_closed(store):
            (store / FOLDER / _CLOSED).write_bytes(_data_version(store))


def is_as_closed(store: Path) -> bool:
    """Tell whether nothing has written to the data file since `note_closed`."""
    with contextlib.suppress(OSError):
        return (store / FOLDER / _CLOSED).read_bytes() == _data_version(store)
    return False


def _data_version(store: Path) -> bytes:
    found = (store / folder.DATA).stat()
    return f'{found.st_size} {found.st_mtime_ns}'.encode()


def _modified(status: os.stat_result) -> tuple[int, int]:
    return status.st_size, status.st_ctime_ns


def _private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)
