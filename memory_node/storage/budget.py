"""How a disk budget is divided between data and the room that LMDB needs to work."""

from dataclasses import dataclass
from functools import cached_property

MIB = 2**20
_SMALL_FILES = 2**16  # The marker and the two lock files; also a multiple of any page size


@dataclass(frozen=True)
class DiskBudget:
    """The byte limits that follow from `disk_budget_mb`, with `index` bytes for the index files."""

    mb: float
    index: int = 0

    @property
    def total(self) -> int:
        """The maximum size of the data file and the index files together."""
        return (int(self.mb * MIB) // _SMALL_FILES - 1) * _SMALL_FILES

    @property
    def file(self) -> int:
        """The maximum size of the data file."""
        return (self.total - self.index) // _SMALL_FILES * _SMALL_FILES

    @property
    def reserve(self) -> int:
        """Kept free: a commit copies each page that it changes, so even deleting needs room."""
        return max(self.file // 10, min(8 * MIB, self.file * 3 // 10))

    @cached_property
    def data(self) -> int:
        """Eviction keeps the pages in use below this."""
        return self.file - self.reserve

    @property
    def commit(self) -> int:
        """The maximum bytes of one commit. Pages are reusable two commits later."""
        return min(self.reserve // 4, 16 * MIB)

    def holding(self, file: int) -> 'DiskBudget':
        """Return this budget, or a larger one if a data file of that size does not fit."""
        return self if file <= self.file else DiskBudget(float(file // MIB + 2))

    def grown(self, needed: int) -> int:
        """Return the size to preallocate for `needed` bytes, with headroom for later ones."""
        step = min(max(needed // 4, MIB), 64 * MIB)
        return min(self.file, (needed + step) // _SMALL_FILES * _SMALL_FILES)
