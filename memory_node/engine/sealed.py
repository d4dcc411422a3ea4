"""What a store's index files hold, and starting the indexes from them."""

import zlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import Stemmer

from memory_node.arrays import Mask
from memory_node.engine.corrected import Corrections
from memory_node.index import column_files
from memory_node.index.columns import LACKS_RECORD, LACKS_VECTORS, TYPES
from memory_node.index.index import Index
from memory_node.index.segments import Segment, Segmented
from memory_node.index.vector_segments import SegmentedVectors
from memory_node.storage import index_files
from memory_node.storage.index_files import ArrayFile, DamagedIndexError
from memory_node.storage.journal import Position
from memory_node.storage.store import Store
from memory_node.text import lexicon, phrases, terms

_FORMAT = 2  # Raise it when the files, or what `Index.put` makes of a record, change.
_SPACE = 'space '
_TRIES = 3


@dataclass
class Sealed:
    """The indexes as they were when they were last sealed.

    Attributes:
        position: All that has changed since is in the journal after this.
        unsettled: The slots that were not as on disk, and must be read anew.
        corrections: Those that the times and the positions were read under.
        moved: The slots whose times and positions may not have been.
        unread: `Columns.unread`, if they were being rebuilt.
        columns: A base, and the files of later rows.
        segments: By the name of their index, each with its live rows.
        lost: For each segment that is missing or damaged: that name, and its first and last slot.
    """

    position: Position
    unsettled: list[int]
    corrections: Corrections
    moved: list[int]
    unread: bytes
    columns: list[ArrayFile] = field(default_factory=list)
    segments: dict[str, list[tuple[Segment, Mask]]] = field(default_factory=dict)
    lost: list[tuple[str, int, int]] = field(default_factory=list)

    @classmethod
    def read(cls, store: Store, earlier: 'Sealed | None' = None) -> 'Sealed | None':
        """Map a store's files. Returns None if they are stale, or the columns are not sound.

        Those that an `earlier` set has too are not checked again.
        """
        sealed, known = None, {file.entry: file for file in earlier.files()} if earlier else {}

        def mapped(name: str, crc: int) -> ArrayFile:
            file = known.get((name, crc))
            return ArrayFile(store.path / index_files.FOLDER / name, crc) if file is None else file

        for _ in range(_TRIES):  # A writer may replace them meanwhile.
            manifest, sealed = index_files.read_manifest(store.path), None
            if manifest is None or manifest.get('made_by') != _version():
                break
            with suppress(DamagedIndexError):
                if store.changed_since(Position(*manifest['position'])):
                    sealed = cls._of(manifest, mapped)
            if (sealed and not sealed.lost) or index_files.read_manifest(store.path) == manifest:
                break
        return sealed

    @classmethod
    def _of(cls, manifest: dict[str, Any], mapped: Callable[[str, int], ArrayFile]) -> 'Sealed':
        sealed = cls(
            Position(*manifest['position']),
            manifest['unsettled'],
            {origin: (clock, poses) for origin, clock, poses in manifest['corrections']},
            manifest['moved'],
            manifest['unread'],
            [mapped(name, crc) for name, crc in manifest['column_files']],
        )
        for file in sealed.columns:
            file.check()
        for name, saved in manifest['segment_files'].items():
            sealed.segments[name] = []
            for file_name, crc, first, last, bits in saved:
                try:
                    file = mapped(file_name, crc)
                    if not name.startswith(_SPACE):  # A write reads these, and cannot stop halfway.
                        file.check()
                    live = np.unpackbits(np.frombuffer(bits, np.uint8), count=len(file['slots']))
                    sealed.segments[name].append((Segment(file, file), live.view(np.bool_)))
                except DamagedIndexError:
                    sealed.lost.append((name, first, last))
        return sealed

    def write(self, store: Store) -> None:
        """Make these the store's index files, and delete the others."""
        segments = {
            name: [
                (*one.file.entry, *one.span, np.packbits(live).tobytes())
                for one, live in saved
                if one.file
            ]
            for name, saved in self.segments.items()
        }
        manifest = {
            'made_by': _version(),
            'position': self.position,
            'unsettled': self.unsettled,
            'corrections': [(origin, *both) for origin, both in self.corrections.items()],
            'moved': self.moved,
            'unread': self.unread,
            'column_files': [file.entry for file in self.columns],
            'segment_files': segments,
        }
        index_files.write_manifest(store.path, manifest)
        index_files.keep_only(store.path, self.files())

    def files(self) -> list[ArrayFile]:
        """Return all of its files."""
        segments = (one for saved in self.segments.values() for one, _ in saved)
        return [*self.columns, *(one.file for one in segments if one.file)]

    def attach(self, index: Index, spaces: list[dict[str, Any]]) -> None:
        """Fill an empty index. What the lost segments held becomes unread."""
        columns = index.columns
        column_files.attach(columns, self.columns)
        for space in spaces:
            if self.segments.get(_SPACE + space['name']):
                index.vectors[space['name']] = SegmentedVectors(
                    space['dimension'], space.get('of', '')
                )
        parts = segmented(index)
        try:
            for name, part in parts.items():
                part.attach(self.segments.get(name, []))
        except DamagedIndexError:
            self._set_aside_damaged()
            index.clear()
            self.attach(index, spaces)
            return
        index.attached()
        if self.unread:
            flags = np.frombuffer(self.unread, np.uint8)
            columns.mark_unread(np.flatnonzero(flags), flags[flags != 0])
        for name, first, last in self.lost:
            slots = first + np.flatnonzero(columns['alive'][first : last + 1])
            slots = slots[parts[name].segments.owners(slots) == 0] if name in parts else slots
            columns.mark_unread(slots, _lacking(name))

    def drop_damaged_segments(self, index: Index) -> None:
        """Take them out of an index that is in use. What they held becomes unread."""
        for name, part in segmented(index).items():
            for segment in list(part.segments.all.values()):
                if segment.file and segment.file.is_damaged:
                    slots = part.segments.slots_of(segment)
                    for slot in slots.tolist():
                        part.remove(slot)
                    del part.segments.all[segment.number]
                    index.columns.mark_unread(slots, _lacking(name))
        index.revision += 1
        self._set_aside_damaged()

    def _set_aside_damaged(self) -> None:
        for name, saved in self.segments.items():
            damaged = [one for one, _ in saved if one.file and one.file.is_damaged]
            self.lost += [(name, *one.span) for one in damaged]
            self.segments[name] = [(one, live) for one, live in saved if one not in damaged]


def _lacking(name: str) -> int:
    return LACKS_VECTORS if name.startswith(_SPACE) else LACKS_RECORD


def segmented(index: Index) -> dict[str, Segmented]:
    """Return the indexes that have segments, by name."""
    spaces = {_SPACE + name: vectors for name, vectors in index.vectors.items()}
    return {'words': index.words, 'labels': index.labels, 'links': index.links, **spaces}


@cache
def _version() -> list[Any]:
    """Describe the code that makes indexes. Words that were cut up otherwise would not be found."""
    sources = (Path(str(module.__file__)).read_bytes() for module in (lexicon, phrases, terms))
    columns = [f'{name} {np.dtype(dtype).str}' for name, dtype in TYPES.items()]
    return [_FORMAT, Stemmer.version(), zlib.crc32(b''.join(sources)), columns]
