"""Reads a store for export or import, and writes an export one episode at a time."""

import mimetypes
import secrets
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from memory_node.derived.tallies import Tallies
from memory_node.engine import RecordReader, Run
from memory_node.errors import InvalidInputError, StoreError
from memory_node.export.format import (
    ASSOCIATIONS,
    EPISODES,
    FIGURES,
    FORMAT,
    HEADER,
    PRODUCT,
    RUNS,
    USES,
    RecallHistory,
    write_lines,
)
from memory_node.fleet.sync_record import SyncRecord
from memory_node.storage import record as records

_DECIMALS = 8  # Enough to tell any two float16 values apart
_STORE_ONLY_FIELDS = ('change', 'ordinal', 'dropped', 'blobs')


def export(store: Path, folder: Path) -> dict[str, int]:
    """Export a store into an absent or empty folder. A node may be writing the store.

    Returns:
        The number of 'episodes', and of 'damaged' values that were left out.
    """
    if folder.is_relative_to(store):
        raise InvalidInputError(f'the export {folder} cannot be inside the store')
    try:
        with RecordReader.open(store) as stored:
            if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
                raise InvalidInputError(f'{folder} must be an absent or empty folder')
            folder.mkdir(0o700, parents=True, exist_ok=True)
            return _write(stored, folder)
    except OSError as error:
        raise StoreError(f'cannot write the export {folder}: {error.strerror or error}') from None


def _write(stored: RecordReader, folder: Path) -> dict[str, int]:
    source = StoreSource(stored)
    episodes = (_episode(item, folder) for item in source.episodes())
    counts = {EPISODES: write_lines(folder / EPISODES, episodes)}
    rest = {
        RUNS: (_run(*pair) for pair in sorted(source.runs().items())),
        FIGURES: ({'key': key, 'value': value} for key, value in _figures(stored)),
        USES: (
            RecallHistory(id, recalls, newest, practice, helped, misled)._asdict() | {'id': str(id)}
            for id, (recalls, *newest, practice, helped, misled) in stored.uses()
        ),
        ASSOCIATIONS: (
            {'source': str(source), 'target': str(target), 'weight': weight, 'time': time}
            for source, target, weight, time in stored.associations()
        ),
    }
    counts |= {name: write_lines(folder / name, rows) for name, rows in rest.items()}
    header = {
        'product': PRODUCT,
        'format': FORMAT,
        'id': secrets.token_hex(8),
        'simulated': source.simulated,
        'evicted': stored.evicted,
        'lines': counts,
    }
    write_lines(folder / HEADER, [header])  # Last, so that an unfinished export has none
    return {'episodes': counts[EPISODES], 'damaged': stored.damaged}


def _figures(stored: RecordReader) -> Iterator[tuple[list[Any], Any]]:
    """Leave out tallies of 0, in which the first release kept the names of forgotten actions."""
    return ((key, value) for key, value in stored.view_values() if value or key[0] != Tallies.name)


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

    def __init__(self, stored: RecordReader) -> None:
        self.simulated = bool(stored.is_simulated())
        self.runs, self._stored = stored.stored_runs, stored

    def episodes(self) -> Iterator[SyncRecord]:
        """Yield the episodes that existed when the store was opened and still do, in id order."""
        for row in self._stored.rows():
            if record := self._stored.read(row):
                item = SyncRecord(record, self._stored.vectors(row))
                for name, blob in records.blobs(record).items():
                    data = self._stored.attachment(row, name)
                    # With another CRC, a writer has just replaced it.
                    if data is not None and zlib.crc32(data) == blob.crc:
                        item.attachments[name] = data
                yield item
