"""How a disk budget is divided between data and the room that LMDB needs to work."""

from dataclasses import dataclass

MIB = 2**20
_SMALL_FILES = 2**16  # The marker and the two lock files; also a multiple of any page size


@dataclass(frozen=True)
class Budget:
    """The byte limits that follow from `disk_budget_mb`."""

    mb: float

    @property
    def file(self) -> int:
        """The most that the data file may grow to."""
        return (int(self.mb * MIB) // _SMALL_FILES - 1) * _SMALL_FILES

    @property
    def reserve(self) -> int:
        """Kept free: a commit copies each page that it changes, so even deleting needs room."""
        return max(self.file // 10, min(8 * MIB, self.file * 3 // 10))

    @property
    def data(self) -> int:
        """Eviction keeps the pages in use below this."""
        return self.file - self.reserve

    @property
    def commit(self) -> int:
        """The most that one commit should change. Pages are reusable two commits later."""
        return min(self.reserve // 4, 16 * MIB)

    def holding(self, file: int) -> 'Budget':
        """Return this budget, or a larger one if a data file of that size does not fit."""
        return self if file <= self.file else Budget(float(file // MIB + 2))

    def grown(self, needed: int) -> int:
        """Return the size to preallocate when `needed` bytes are, so that growth is rare."""
        step = min(max(needed // 4, MIB), 64 * MIB)
        return min(self.file, (needed + step) // _SMALL_FILES * _SMALL_FILES)
