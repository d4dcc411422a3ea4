"""What a store's index files hold, and starting the indexes from them."""

import zlib
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import Stemmer

from memory_node.arrays import Mask
from memory_node.engine.corrected import Corrections
from memory_node.index import column_files
from memory_node.index.columns import TYPES
from memory_node.index.index import Index
from memory_node.index.segments import Segment, Segmented
from memory_node.index.vector_segments import SegmentedVectors
from memory_node.storage import index_files
from memory_node.storage.index_files import ArrayFile, DamagedIndexError
from memory_node.storage.journal import Position
from memory_node.storage.store import Store
from memory_node.text import lexicon, phrases, terms

_FORMAT = 1  # Raise it when the files, or what `Index.put` makes of a record, change.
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
        columns: A base, and the files of later rows.
        segments: By the name of their index, each with its live rows.
    """

    position: Position
    unsettled: list[int]
    corrections: Corrections
    moved: list[int]
    columns: list[ArrayFile] = field(default_factory=list)
    segments: dict[str, list[tuple[Segment, Mask]]] = field(default_factory=dict)

    @classmethod
    def read(cls, store: Store) -> 'Sealed | None':
        """Map and verify a store's files. Returns None if any is missing, stale or damaged."""
        for _ in range(_TRIES):  # A writer may replace them meanwhile.
            manifest = index_files.read_manifest(store.path)
            if manifest is None or manifest.get('version') != _version():
                return None
            try:
                if store.changed_since(Position(*manifest['position'])):
                    return cls._of(manifest, store.path / index_files.FOLDER)
            except DamagedIndexError:
                pass
            if index_files.read_manifest(store.path) == manifest:
                break
        return None

    @classmethod
    def _of(cls, manifest: dict[str, Any], folder: Path) -> 'Sealed':
        def segment(name: str, crc: int, bits: bytes) -> tuple[Segment, Mask]:
            file = ArrayFile(folder / name, crc)
            live = np.unpackbits(np.frombuffer(bits, np.uint8), count=len(file.arrays['slots']))
            return Segment(file.arrays, file), live.view(np.bool_)

        return cls(
            Position(*manifest['position']),
            manifest['unsettled'],
            {origin: (clock, poses) for origin, clock, poses in manifest['corrections']},
            manifest['moved'],
            [ArrayFile(folder / name, crc) for name, crc in manifest['columns']],
            {
                name: [segment(*one) for one in saved]
                for name, saved in manifest['segments'].items()
            },
        )

    def write(self, store: Store) -> None:
        """Make these the store's index files, and delete the others."""
        segments = {
            name: [
                (*one.file.entry, np.packbits(live).tobytes()) for one, live in saved if one.file
            ]
            for name, saved in self.segments.items()
        }
        manifest = {
            'version': _version(),
            'position': self.position,
            'unsettled': self.unsettled,
            'corrections': [(origin, *both) for origin, both in self.corrections.items()],
            'moved': self.moved,
            'columns': [file.entry for file in self.columns],
            'segments': segments,
        }
        index_files.write_manifest(store.path, manifest)
        index_files.keep_only(store.path, self.files())

    def files(self) -> list[ArrayFile]:
        """Return all of its files."""
        segments = (one for saved in self.segments.values() for one, _ in saved)
        return [*self.columns, *(one.file for one in segments if one.file)]

    def attach(self, index: Index, spaces: list[dict[str, Any]]) -> None:
        """Fill an empty index."""
        column_files.attach(index.columns, self.columns)
        for space in spaces:
            if self.segments.get(_SPACE + space['name']):
                index.vectors[space['name']] = SegmentedVectors(
                    space['dimension'], space.get('of', '')
                )
        for name, part in segmented(index).items():
            part.attach(self.segments.get(name, []))
        index.attached()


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
