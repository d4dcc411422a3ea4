"""Saving what is readable of a damaged store as a new one. The old one is only read."""

import zlib
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from memory_node import signals
from memory_node.storage import commit_log, folder, layout, values
from memory_node.storage import record as records
from memory_node.storage.layout import Table
from memory_node.storage.record import Record
from memory_node.storage.recovery.backup import NewStore, create_store
from memory_node.storage.recovery.check import pinned_pages
from memory_node.storage.recovery.salvage import SalvageReader
from memory_node.storage.runs import in_ranges
from memory_node.storage.store import Store


@dataclass
class Repair:
    """What was saved.

    Attributes:
        episodes: All that the new store holds.
        unsure: Those of them that came from pages which may be stale.
        lost_attachments: The attachments of saved episodes that could not be read.
    """

    episodes: int = 0
    unsure: int = 0
    lost_attachments: int = 0


def repair(path: Path, target: Path) -> Repair:
    """Write a sound store at `target`, with all that passes its CRC in the one at `path`."""
    with (
        pinned_pages(path),
        closing(Store(path, None, read_only=True, fault='it is being repaired')) as store,
        create_store(target, path, store.budget.holding(_size_of(path))) as new,
    ):
        assert store.salvage is not None
        return _Repairer(store.salvage, store.log.logged, new).run()


def _size_of(path: Path) -> int:
    data = path / folder.DATA
    return data.stat().st_size if data.exists() else 0


class _Repairer:
    def __init__(self, source: SalvageReader, logged: commit_log.Logged, new: NewStore) -> None:
        self._source, self._logged = source, logged
        self._new = new
        self._saved = Repair()
        self._owners: dict[int, int] = {}  # By slot
        self._latest = 0.0
        self._runs = {
            int.from_bytes(key, 'big'): values.unpack(value)
            for key, value in self._newest(Table.RUNS)
        }
        self._meta = dict(self._newest(Table.META))

    def run(self) -> Repair:
        for key, packed in self._scan(Table.EPISODES):
            if packed is not None:
                self._save_episode(layout.slot_of(key), values.unpack(packed))
        self._save_doubtful_episodes()
        self._save_vectors()
        self._mark_incomplete()
        runs = ((at.to_bytes(8, 'big'), values.pack(run)) for at, run in self._runs.items())
        # An old piece of the use log would count twice, beside the checkpoint that replaced it.
        uses = ((key, value) for key, value in self._source.scan(Table.USES) if value is not None)
        rest = {Table.META: self._meta.items(), Table.RUNS: runs, Table.USES: uses}
        for table, pairs in (*rest.items(), (Table.FIGURES, self._newest(Table.FIGURES))):
            for key, value in pairs:
                self._new.put(table, key, value)
        return self._saved

    def _scan(self, table: Table) -> Iterator[tuple[bytes, bytes | None]]:
        return commit_log.over(self._source.scan(table), self._logged, table)

    def _newest(self, table: Table) -> Iterator[tuple[bytes, bytes]]:
        """Yield a table's values. These only grow, so of several versions the largest is newest."""
        sure = set()
        for key, value in self._source.scan(table):
            if value is not None:
                sure.add(key)
                yield key, value
        for key in self._source.in_doubt(table):
            if key not in sure and (versions := list(self._source.versions(table, key))):
                yield key, max(versions, key=lambda version: (len(version), version))

    def _versions(self, table: Table, key: bytes) -> Iterator[bytes]:
        if (table, key) in self._logged:
            yield self._logged[table, key]
            return
        yield from filter(None, self._source.get_many([(table, key)]))
        yield from self._source.versions(table, key)

    def _save_doubtful_episodes(self) -> None:
        known = set(self._owners.values())
        for key in self._source.in_doubt(Table.EPISODES):
            found = list(_records_in(self._source.versions(Table.EPISODES, key)))
            if not found or layout.slot_of(key) in self._owners:
                continue
            record = max(found, key=lambda one: (one.get('change', 0), len(one)))
            identity = records.id_of(record)
            if identity.number not in known and not self._is_forgotten(*identity):
                known.add(identity.number)
                self._saved.unsure += 1
                self._save_episode(layout.slot_of(key), record)

    def _is_forgotten(self, origin: int, seq: int) -> bool:
        runs = map(values.unpack, self._versions(Table.RUNS, origin.to_bytes(8, 'big')))
        return any(in_ranges(run.get('forgotten', []), seq) for run in runs)

    def _save_episode(self, slot: int, record: Record) -> None:
        for name, blob in records.blobs(record).items():
            key = layout.part_key(slot, blob.number)
            versions = self._versions(Table.BLOBS, key) if blob.size else [b'']
            data = next((one for one in versions if zlib.crc32(one) == blob.crc), None)
            if data is not None:
                self._new.put(Table.BLOBS, key, data)
                continue
            self._saved.lost_attachments += 1
            del record['blobs'][name]
            if 'peer' not in record:
                record['shed'] = True
            if name == signals.WINDOW:
                record.pop('has_motion', None)
        identity = records.id_of(record)
        self._runs.setdefault(identity.origin, {'local': 'peer' not in record})
        self._new.put(Table.EPISODES, layout.slot_key(slot), values.pack(record))
        self._owners[slot] = identity.number
        self._saved.episodes += 1
        seen: list[float] = [record[name] for name in ('stamp', 'last_seen') if name in record]
        self._latest = max(self._latest, *seen)

    def _save_vectors(self) -> None:
        """Copy the vectors of saved episodes. Lost ones are embedded again later."""
        spaces: list[dict[str, Any]] = values.unpack(self._meta.get(layout.SPACES, b'\x90'))
        sure = (key for key, _ in self._scan(Table.VECTORS))
        dimensions: dict[int, int] = {}  # Of the spaces that the list has lost, by their number
        for key in sorted({*sure, *self._source.in_doubt(Table.VECTORS)}):
            owner, number = self._owners.get(layout.slot_of(key)), layout.part_of(key)
            own = {v for v in self._versions(Table.VECTORS, key) if layout.owner_of(v) == owner}
            if len(own) == 1:
                (packed,) = own
                self._new.put(Table.VECTORS, key, packed)
                if number >= len(spaces):
                    dimensions[number] = layout.unpack_vectors([packed])[1].shape[1]
        for number in range(len(spaces), max(dimensions, default=-1) + 1):
            spaces.append({'name': f'recovered-{number}', 'dimension': dimensions.get(number, 1)})
            spaces[-1]['of'] = ''
        self._meta[layout.SPACES] = values.pack(spaces)

    def _mark_incomplete(self) -> None:
        """Make answers about the past report that they are incomplete, as after eviction."""
        saved = self._meta.get(layout.EVICTED)
        evicted = values.unpack(saved) if saved else {'count': 0, 'until': 0.0}
        until = max(evicted['until'] or 0.0, self._latest)
        self._meta[layout.EVICTED] = values.pack(evicted | {'until': until})


def _records_in(versions: Iterator[bytes]) -> Iterator[Record]:
    for packed in versions:
        try:
            record = values.unpack(packed)
            records.id_of(record)
        except (ValueError, TypeError, KeyError):  # Chunks of two versions were joined.
            continue
        yield record
