"""The LMDB environment of one folder, shared by every user of it in this process."""

import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, ClassVar

import lmdb

from memory_node import kernels
from memory_node.errors import StoreError
from memory_node.storage import folder, values
from memory_node.storage.layout import Table
from memory_node.storage.recovery.guard import PageGuard

_MAX_TABLES = 64
_CHUNKS_PER_TRANSACTION = 250
_BYTES_PER_COPY = 16 * 2**20
_TOUCH = values.pack('touch')
_DAMAGE = (lmdb.InvalidError, lmdb.CorruptedError, lmdb.PageNotFoundError, lmdb.IncompatibleError)
# LMDB 1.0 files do not open in the py-lmdb that ROS distributions ship.
_OLD_FILE_FORMAT: dict[str, Any] = (
    {'lib_version': 0} if hasattr(lmdb.Environment, 'lib_version') else {}
)


def open_lmdb(path: Path, map_size: int | None, **options: Any) -> Any:
    """Open a folder's file for writing with `map_size`, or with None for reading."""
    folder.allocate_reader_table(path)
    return lmdb.open(
        str(path),
        map_size=map_size or 0,
        readonly=map_size is None,
        create=False,
        mode=0o600,
        readahead=False,
        writemap=False,
        max_dbs=_MAX_TABLES,
        max_spare_txns=0,
        **_OLD_FILE_FORMAT,
        **options,
    )


def _new_lmdb(file: Path, map_size: int) -> Any:
    """Create an LMDB file under any name. With `subdir=False`, its header would say so for good."""
    file.unlink(missing_ok=True)
    with TemporaryDirectory(prefix='memory_node_') as beside:
        Path(beside, folder.DATA).symlink_to(file.absolute())
        return lmdb.open(
            beside,
            map_size=map_size,
            mode=0o600,
            max_dbs=_MAX_TABLES,
            lock=False,
            sync=False,
            **_OLD_FILE_FORMAT,
        )


class Environment:
    """An open LMDB file. LMDB allows one per path and process, so readers share the writer's."""

    _open: ClassVar[dict[Path, 'Environment']] = {}
    _open_lock: ClassVar[Any] = threading.RLock()

    def __init__(self, path: Path) -> None:
        self.path = path
        self._data = str(path / folder.DATA)
        self.page_size = 0
        self.tables: dict[Table, Any] = {}
        self.guard: PageGuard | None = None  # While its pages have not all been checked
        self._env: Any = None
        self._file = 0, 0
        self._successor: tuple[int, int] | None = None  # A copy that is about to replace it
        self._map_size: int | None = None
        self._users = 0
        self._reading = threading.RLock()

    @classmethod
    def acquire(cls, path: Path, map_size: int | None) -> 'Environment':
        """Open for writing with `map_size`, or with None for reading."""
        with cls._open_lock:
            environment = cls._open.get(path) or cls(path)
            if map_size is not None or not environment._users:  # noqa: SLF001
                environment.reopen(map_size)
            environment._users += 1  # noqa: SLF001
            cls._open[path] = environment
            return environment

    @classmethod
    def is_open(cls, path: Path) -> bool:
        """Tell whether this process already has a store open."""
        return path in cls._open

    @classmethod
    @contextmanager
    def snapshot(cls, path: Path) -> Iterator[None]:
        """Hold a read transaction that reads nothing, and so is safe on damaged pages."""
        with cls._open_lock, ExitStack() as stack:
            if path in cls._open:
                stack.enter_context(cls._open[path].reading())
            else:
                with suppress(lmdb.Error, OSError):
                    stack.enter_context(stack.enter_context(open_lmdb(path, None)).begin())
            yield

    def release(self) -> None:
        """Close, if nobody else in this process has it open."""
        with self._open_lock, self._reading:
            self._users -= 1
            if not self._users:
                del self._open[self.path]
                self._env.close()
                self.drop_guard()

    def drop_guard(self) -> None:
        """Trust the pages from now on."""
        with self._reading:
            if self.guard:
                self.guard.close()
            self.guard = None

    def reopen(self, map_size: int | None) -> None:
        """Open the file anew. `set_mapsize` is avoided: it breaks handles in py-lmdb 2.2."""
        with self._reading:
            if self._env is not None:
                self._env.close()
            writable, opened = map_size is not None, _identity(self._data)
            try:
                self._env = open_lmdb(self.path, map_size)
                self.tables = {t: self._env.open_db(t.value, create=writable) for t in Table}
                self.page_size = self._env.stat()['psize']
            except lmdb.Error as error:
                if self._env is not None:
                    self._env.close()
                if isinstance(error, _DAMAGE):
                    raise folder.DamagedStoreError(self.path, str(error)) from None
                if isinstance(error, lmdb.ReadonlyError) or not folder.is_writable(self.path):
                    raise folder.UnwritableStoreError(
                        f'cannot open the store {self.path}: it is read-only ({error})'
                    ) from None
                raise StoreError(f'cannot open the store {self.path}: {error}') from None
            self._file, self._successor, self._map_size = (
                opened or _identity(self._data) or (0, 0),
                None,
                map_size,
            )

    @contextmanager
    def reading(self, *, buffers: bool = False) -> Iterator[Any]:
        """Open a read transaction. Keep it short: the writer reuses no page while it lasts."""
        with self._reading:
            try:
                with self._begin(buffers) as txn:
                    yield txn
            except lmdb.Error as error:
                raise self._unreadable(error) from None

    def get_many(self, keys: Sequence[tuple[Table, bytes]]) -> list[bytes | None]:
        """Return several values, as of one moment."""
        with self._reading:  # As `reading` does, which would take as long as reading five values
            try:
                with self._begin(False) as txn:  # A chunk is quicker to copy than to view.
                    if self.guard:
                        self._check(txn, keys)
                    return self._values(txn, keys)
            except lmdb.Error as error:
                raise self._unreadable(error) from None

    def blob(self, record_key: bytes, key: bytes) -> tuple[bytes | None, bytes | None]:
        """Return a record, and a blob unchecked: the record has a CRC of the whole of it."""
        with self.reading(buffers=True) as txn:
            if self.guard:
                self._check(txn, [(Table.EPISODES, record_key), (Table.BLOBS, key)])
            record = values.get(txn, self.tables[Table.EPISODES], record_key)
            return record, values.get_unchecked(txn, self.tables[Table.BLOBS], key)

    @contextmanager
    def writing(self) -> Iterator[Any]:
        """Hold the write transaction, first freeing the pages that killed readers hold."""
        self.require_in_place()
        if self._successor and self._successor == _identity(self._data):  # It failed halfway.
            self.reopen(self._map_size)
        self._env.reader_check()
        with self._env.begin(write=True) as txn:
            yield txn
        self.require_in_place()

    def displaced(self) -> str:
        """Return a message if the open file is no longer the one at the store's path; or ''."""
        with self._reading:
            found = _identity(self._data)
            in_place = found is not None and found in (self._file, self._successor)
        return '' if in_place else folder.displacement(self.path)

    def require_in_place(self) -> None:
        """Raise if it is `displaced`. LMDB would go on writing a file that nobody can find."""
        if message := self.displaced():
            raise folder.DisplacedStoreError(message)

    def has_old_reader(self) -> bool:
        """Tell whether an older read transaction keeps the writer from reusing pages."""
        self._env.reader_check()
        states = (line.split()[-1] for line in self._env.readers().splitlines())
        last = self._env.info()['last_txnid']
        return any(int(state) < last for state in states if state.isdigit())

    def scan(self, table: Table, prefix: bytes = b'') -> Iterator[tuple[bytes, bytes | None]]:
        """Yield the values whose keys start so, over many short transactions. Damaged is None."""
        if self.guard:
            with self.reading() as txn:
                self._check(txn, [(table, prefix)])
        return values.join(self._chunks(table.value, prefix))

    def version(self) -> tuple[int, int]:
        """Return the inode and the last transaction id. A replaced file is reopened first."""
        with self._reading:
            replaced = _identity(self._data) not in (None, self._file)
            if replaced and self.path not in folder.WriterLock.held:
                self.reopen(None)
            return self._file[1], self._env.info()['last_txnid']

    def used_bytes(self) -> int:
        """Return the size of the pages that hold data."""
        with self.reading() as txn:
            stats = [txn.stat(table) for table in self.tables.values()]
        pages = sum(s['branch_pages'] + s['leaf_pages'] + s['overflow_pages'] for s in stats)
        return int(pages * self.page_size)

    def reached_bytes(self) -> int:
        """Return the high-water mark: how far into the file LMDB has ever written."""
        self.require_in_place()  # The caller is about to grow the file at the path.
        return int((self._env.info()['last_pgno'] + 1) * self.page_size)

    def copy_compacted(self, file: Path) -> None:
        """Write the data alone to a new file that can take this one's place. Nobody may commit.

        LMDB's own compacting copy would keep deleted keys in its branch pages.
        """
        self.require_in_place()
        with _new_lmdb(file, 2 * self.reached_bytes() + _BYTES_PER_COPY) as copy:
            with self.reading() as txn:
                names = list(txn.cursor().iternext(values=False))
            for name in names:
                chunks, table = self._chunks(name), copy.open_db(name)
                while batch := list(islice(chunks, _BYTES_PER_COPY // self.page_size)):
                    with copy.begin(write=True) as txn:
                        txn.cursor(table).putmulti(batch, append=True)
            self._match_transactions(copy)
            os.truncate(file, (copy.info()['last_pgno'] + 1) * copy.stat()['psize'])
        self._successor = _identity(str(file))

    def _match_transactions(self, copy: Any) -> None:
        """Make a copy fit the lock file, which lives on while another process has it open.

        LMDB numbers the next transaction from the lock file, and picks one of a file's two meta
        pages by that number's parity. So both must have all the data, the parity must agree, and
        the copy must not be ahead.
        """

        def last(env: Any) -> int:
            return int(env.info()['last_txnid'])

        def touch(env: Any) -> None:
            table = env.open_db(Table.META.value)
            with env.begin(write=True) as txn:
                values.put(txn, table, _TOUCH, b'', self.page_size)

        touch(copy)
        while last(self._env) < last(copy):
            touch(self._env)
        if (last(self._env) - last(copy)) % 2:
            touch(copy)

    def _unreadable(self, error: Exception) -> StoreError:
        return StoreError(f'cannot read the store {self.path}: {error}')

    def _values(self, txn: Any, keys: Sequence[tuple[Table, bytes]]) -> list[bytes | None]:
        found: list[Any] = [False] * len(keys)
        if kernels.enabled:
            found = kernels.compiled.short_values(txn.get, self.tables, keys)
            if False not in found:
                return found
        return [
            values.get(txn, self.tables[table], key) if value is False else value
            for (table, key), value in zip(keys, found, strict=True)
        ]

    def _check(self, txn: Any, prefixes: Sequence[tuple[Table, bytes]]) -> None:
        if self.guard and self.guard.reads != (self._file, txn.id()):
            self.drop_guard()  # A writer checks every page before it commits.
        for table, prefix in prefixes:
            if self.guard:
                self.guard.check(table, prefix)

    def _table(self, name: bytes, txn: Any) -> Any:
        try:
            return self.tables[Table(name)]
        except ValueError:  # A later release's
            return self._env.open_db(name, txn=txn, create=False)

    def _begin(self, buffers: bool) -> Any:
        try:
            return self._env.begin(buffers=buffers)
        except lmdb.MapResizedError:
            self.reopen(None)
            return self._env.begin(buffers=buffers)

    def _chunks(self, name: bytes, prefix: bytes = b'') -> Iterator[tuple[bytes, bytes]]:
        resume: bytes | None = prefix or b'\0'
        while resume is not None:
            batch: list[tuple[bytes, bytes]] = []
            with self.reading() as txn, txn.cursor(self._table(name, txn)) as cursor:
                found, resume = cursor.set_range(resume), None
                for key, chunk in cursor if found else ():
                    if prefix and not key.startswith(prefix):
                        break
                    # A value is never split between transactions.
                    if len(batch) >= _CHUNKS_PER_TRANSACTION and key.endswith(b'\0\0'):
                        resume = key
                        break
                    batch.append((key, chunk))
            yield from batch


def _identity(file: str) -> tuple[int, int] | None:
    """Return a file's device and inode, or None if it is absent."""
    try:
        found = os.stat(file)  # noqa: PTH116
    except OSError:
        return None
    return found.st_dev, found.st_ino
