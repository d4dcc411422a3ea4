"""The tables of a store."""

from enum import Enum


class Table(Enum):
    """The named databases of format 1. A file that lacks one of them is damaged."""

    META = b'meta'
    RUNS = b'runs'
    EPISODES = b'episodes'
    VECTORS = b'vectors'
    BLOBS = b'blobs'
    USES = b'uses'
    FIGURES = b'figures'

    __hash__ = object.__hash__  # Enum's own is slow, and tables are keys on every write.
