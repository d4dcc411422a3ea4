"""What an import reads: a store, or an export of one."""

import zlib
from collections.abc import Iterator
from typing import Any, NamedTuple, Protocol

import numpy as np

from memory_node.engine.archive import Archive
from memory_node.errors import NotFoundError
from memory_node.fleet import parcel as parcels
from memory_node.fleet.parcel import Parcel, Run
from memory_node.storage import record as records
from memory_node.storage import values
from memory_node.storage.layout import Table
from memory_node.storage.runs import Id, Runs


class Use(NamedTuple):
    """An episode's history of recalls."""

    id: Id
    recalls: int
    newest: list[float]
    practice: float
    helped: int
    misled: int


class Association(NamedTuple):
    """One direction of a link between episodes that were recalled together."""

    source: Id
    target: Id
    weight: float
    time: float


class Contents(Protocol):
    """All that a merge needs. `simulated` is true if the latest episode is of simulated time."""

    simulated: bool

    def runs(self) -> dict[int, Run]:
        """Return the runs' records by origin."""

    def episodes(self) -> Iterator[Parcel]:
        """Yield the episodes, those of each run in order."""


class StoreContents:
    """A store that is open to read. `damaged` counts the values that were left out."""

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
        """Return the runs as they are now, since a writer may be at work."""
        runs = Runs(self._archive.store, simulated=False)
        return {origin: run for origin, run in runs.records.items() if origin != runs.origin}

    def episodes(self) -> Iterator[Parcel]:
        """Yield the episodes that were there at first and still are."""
        archive = self._archive
        for slot in self._slots.tolist():
            if record := parcels.readable(archive, slot):
                parcel = Parcel(record, parcels.vectors_in(archive, slot))
                for name, blob in records.blobs(record).items():
                    try:
                        data = archive.attachment(slot, name)
                    except (NotFoundError, values.DamagedValueError):
                        continue
                    if zlib.crc32(data) == blob.crc:  # Else a writer has just replaced it.
                        parcel.attachments[name] = data
                yield parcel

    def uses(self) -> Iterator[Use]:
        """Yield the history of each episode that has one."""
        uses = self._archive.views.uses
        for slot in self._slots[(uses.count + uses.misled).take(self._slots) > 0].tolist():
            recalls, *newest, practice, helped, misled = uses.summary(slot)
            yield Use(self._id(slot), recalls, newest, practice, helped, misled)

    def associations(self) -> Iterator[Association]:
        """Yield the links between episodes that are still held."""
        views = self._archive.views
        for *numbers, weight, time in views.uses.bonds.all():
            source, target = (views.columns.find('number', int(number)) for number in numbers)
            if source is not None and target is not None:
                yield Association(self._id(source), self._id(target), weight, time)

    def figures(self) -> Iterator[tuple[list[Any], Any]]:
        """Yield the key and the value of each figure."""
        for key, packed in self._archive.store.scan(Table.FIGURES):
            if packed is not None:
                yield values.unpack(key), values.unpack(packed)

    def _id(self, slot: int) -> Id:
        columns = self._archive.views.columns
        return Id(columns.origin(slot), int(columns['seq'][slot]))


def is_simulated(archive: Archive) -> bool:
    """Tell whether a store's latest episode was timed by a simulator or a bag."""
    columns = archive.views.columns
    slots = np.flatnonzero(columns['alive'])
    if not len(slots):
        return False
    return archive.runs.is_simulated(columns.origin(slots[columns['last_seen'][slots].argmax()]))
