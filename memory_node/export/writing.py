"""Reads a store for export or import, and writes an export one episode at a time."""

import mimetypes
import secrets
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from memory_node.engine.archive import Archive
from memory_node.errors import InvalidInputError, NotFoundError, StoreError
from memory_node.export.format import (
    ASSOCIATIONS,
    EPISODES,
    FIGURES,
    FORMAT,
    HEADER,
    PRODUCT,
    RUNS,
    USES,
    Association,
    RecallHistory,
    write_lines,
)
from memory_node.fleet import sync_record
from memory_node.fleet.sync_record import Run, SyncRecord
from memory_node.storage import record as records
from memory_node.storage import values
from memory_node.storage.layout import Table
from memory_node.storage.runs import Id, Runs
from memory_node.storage.store import Store

_DECIMALS = 8  # Enough to tell any two float16 values apart
_STORE_ONLY_FIELDS = ('change', 'ordinal', 'blobs')


def export(store: Path, folder: Path) -> dict[str, int]:
    """Export a store into an absent or empty folder. A node may be writing the store.

    Returns:
        The number of 'episodes', and of 'damaged' values that were left out.
    """
    if folder.is_relative_to(store):
        raise InvalidInputError(f'the export {folder} cannot be inside the store')
    opened = Store(store, None, read_only=True)
    try:
        if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
            raise InvalidInputError(f'{folder} must be an absent or empty folder')
        folder.mkdir(0o700, parents=True, exist_ok=True)
        return _write(Archive(opened, simulated=False), folder)
    except OSError as error:
        raise StoreError(f'cannot write the export {folder}: {error.strerror or error}') from None
    finally:
        opened.close()


def _write(archive: Archive, folder: Path) -> dict[str, int]:
    source = StoreSource(archive)
    episodes = (_episode(item, folder) for item in source.episodes())
    counts = {EPISODES: write_lines(folder / EPISODES, episodes)}
    rest = {
        RUNS: (_run(*pair) for pair in sorted(source.runs().items())),
        FIGURES: ({'key': key, 'value': value} for key, value in source.figures()),
        USES: (use._asdict() | {'id': str(use.id)} for use in source.uses()),
        ASSOCIATIONS: (
            one._asdict() | {'source': str(one.source), 'target': str(one.target)}
            for one in source.associations()
        ),
    }
    counts |= {name: write_lines(folder / name, rows) for name, rows in rest.items()}
    header = {
        'product': PRODUCT,
        'format': FORMAT,
        'id': secrets.token_hex(8),
        'simulated': source.simulated,
        'evicted': archive.evicted,
        'lines': counts,
    }
    write_lines(folder / HEADER, [header])  # Last, so that an unfinished export has none
    return {'episodes': counts[EPISODES], 'damaged': source.damaged}


def _episode(item: SyncRecord, folder: Path) -> dict[str, Any]:
    listed, files = records.listed(item.record), {}
    for number, (name, data) in enumerate(item.attachments.items()):
        # An attachment's name can be any text, so it stays out of the path.
        extension = mimetypes.guess_extension(listed[name][0], strict=False) or '.bin'
        origin, _, seq = item.record['id'].partition('-')
        files[name] = f'attachments/{origin}/{seq}-{number}{extension}'
        (folder / files[name]).parent.mkdir(parents=True, exist_ok=True)
        (folder / files[name]).write_bytes(data)
    vectors = {
        space: {'of': of, 'values': vector.astype(np.float64).round(_DECIMALS).tolist()}
        for space, (of, vector) in item.vectors.items()
    }
    return {'record': _portable(item.record), 'files': files, 'vectors': vectors}


def _run(origin: int, run: Run) -> dict[str, Any]:
    portable = _portable(run)
    if 'forgotten' in portable:
        portable['forgotten'] = [span[:2] for span in portable['forgotten']]
    return {'origin': f'{origin:016x}', 'run': portable}


def _portable(record: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in record.items() if name not in _STORE_ONLY_FIELDS}


class StoreSource:
    """Reads a store as `ExportSource` reads an export. Damaged values are left out."""

    def __init__(self, archive: Archive) -> None:
        self.simulated = is_simulated(archive)
        self._archive = archive
        columns = archive.views.columns
        slots = np.flatnonzero(columns['alive'])
        self._slots = slots[np.argsort(columns['number'].take(slots))]

    @property
    def damaged(self) -> int:
        """How many values have failed their CRC so far."""
        return len(self._archive.store.damaged)

    def runs(self) -> dict[int, Run]:
        """Return the runs' records by origin. They are re-read, as a writer may have added some."""
        runs = Runs(self._archive.store, simulated=False)
        return {origin: run for origin, run in runs.records.items() if origin != runs.origin}

    def episodes(self) -> Iterator[SyncRecord]:
        """Yield the episodes that existed when the store was opened and still do, in id order."""
        archive = self._archive
        for slot in self._slots.tolist():
            if record := sync_record.read(archive, slot):
                item = SyncRecord(record, sync_record.read_vectors(archive, slot))
                for name, blob in records.blobs(record).items():
                    try:
                        data = archive.attachment(slot, name)
                    except (NotFoundError, values.DamagedValueError):
                        continue
                    if zlib.crc32(data) == blob.crc:  # Else a writer has just replaced it.
                        item.attachments[name] = data
                yield item

    def uses(self) -> Iterator[RecallHistory]:
        """Yield the recall history of each episode that has one."""
        uses = self._archive.views.uses
        for slot in self._slots[(uses.count + uses.misled).take(self._slots) > 0].tolist():
            recalls, *newest, practice, helped, misled = uses.summary(slot)
            yield RecallHistory(self._id(slot), recalls, newest, practice, helped, misled)

    def associations(self) -> Iterator[Association]:
        """Yield the links between episodes that are still held."""
        views = self._archive.views
        for *numbers, weight, time in views.uses.bonds.all():
            source, target = (views.columns.find('number', int(number)) for number in numbers)
            if source is not None and target is not None:
                yield Association(self._id(source), self._id(target), weight, time)

    def figures(self) -> Iterator[tuple[list[Any], Any]]:
        """Yield the key and the value of each aggregate."""
        for key, packed in self._archive.store.scan(Table.FIGURES):
            if packed is not None:
                yield values.unpack(key), values.unpack(packed)

    def _id(self, slot: int) -> Id:
        columns = self._archive.views.columns
        return Id(columns.origin(slot), int(columns['seq'][slot]))


def is_simulated(archive: Archive) -> bool:
    """Tell whether a store's latest episode has a simulator's or a bag's time."""
    columns = archive.views.columns
    slots = np.flatnonzero(columns['alive'])
    if not len(slots):
        return False
    return archive.runs.is_simulated(columns.origin(slots[columns['last_seen'][slots].argmax()]))
