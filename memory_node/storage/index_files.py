"""The folder `index/`: immutable files of arrays, and the manifest that lists those in use.

A file is written and synced before a manifest names it, and the manifest is replaced in one step.
So a crash leaves the old set or the new one, and at worst some files that nothing names.
"""

import contextlib
import mmap
import os
import secrets
import shutil
import zlib
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from memory_node.storage import folder, values

Arrays = Mapping[str, NDArray[Any]]
FOLDER = 'index'
_MANIFEST = 'manifest'
_CLOSED = 'closed'
_ALIGNMENT = 64
_LENGTH_BYTES = 8


class DamagedIndexError(Exception):
    """An index file is missing, cannot be read, or fails its CRC."""


class ArrayFile:
    """Named arrays, mapped read-only. The file holds them, a table of them, and its length."""

    def __init__(self, path: Path, crc: int | None) -> None:
        """Map a file and verify it. `crc` is None for one that has just been written."""
        self.path = path
        try:
            with path.open('rb') as file:
                self._map = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
                self.crc = _crc_of(file.fileno())
        except (OSError, ValueError) as error:
            raise DamagedIndexError(f'{path} cannot be read: {error}') from None
        if crc not in (None, self.crc):
            raise DamagedIndexError(f'{path} fails its CRC')
        self.size = len(self._map)
        length = int.from_bytes(self._map[-_LENGTH_BYTES:], 'little')
        self._table = values.unpack(self._map[-_LENGTH_BYTES - length : -_LENGTH_BYTES])
        self.arrays = self._arrays_in(self._map)

    @classmethod
    def write(cls, store: Path, arrays: Iterable[tuple[str, NDArray[Any]]]) -> 'ArrayFile':
        """Write a new file durably, one array at a time."""
        (store / FOLDER).mkdir(0o700, exist_ok=True)
        path, table = store / FOLDER / f'{secrets.token_hex(8)}.seg', []
        with open(path, 'xb', opener=_private) as file:
            for name, array in arrays:
                file.write(bytes(-file.tell() % _ALIGNMENT))
                table.append((name, array.dtype.str, array.shape, file.tell()))
                file.write(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
            packed = values.pack(table)
            file.write(packed + len(packed).to_bytes(_LENGTH_BYTES, 'little'))
            file.flush()
            os.fsync(file.fileno())
        return cls(path, None)

    @property
    def entry(self) -> tuple[str, int]:
        """Its name and its CRC, for the manifest."""
        return self.path.name, self.crc

    def verify(self) -> None:
        """Raise if what is mapped has changed, so that damage is never copied under a new CRC."""
        if self._map.size() != self.size or zlib.crc32(self._map) != self.crc:
            raise DamagedIndexError(f'{self.path} fails its CRC')

    def writable_arrays(self) -> Arrays:
        """Map the arrays again, copy-on-write: only the pages that are changed take memory."""
        try:
            with self.path.open('rb') as file:
                return self._arrays_in(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY))
        except OSError:  # It has been deleted since.
            return {name: array.copy() for name, array in self.arrays.items()}

    def _arrays_in(self, mapped: mmap.mmap) -> Arrays:
        return {
            name: np.ndarray(shape, dtype, mapped, offset)
            for name, dtype, shape, offset in self._table
        }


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


def _crc_of(descriptor: int) -> int:
    """Read rather than map: a sector that cannot be read is then an error, and not a SIGBUS."""
    crc, buffer = 0, memoryview(bytearray(2**18))
    while count := os.readv(descriptor, [buffer]):
        crc = zlib.crc32(buffer[:count], crc)
    return crc


def _private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)
