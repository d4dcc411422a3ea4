"""The functions in kernels/. Arrays must be contiguous, and those named `out` are filled."""

from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

_Array = NDArray[Any]
_Part = tuple[Any, ...]  # See `index.vector_lists.Part`
_Runs = Sequence[tuple[_Array, _Array]]  # See `index.postings.Postings.runs`

VERSION: int

def limit_instructions(most: int, /) -> int:
    """Use at most 0, the baseline; 1, AVX2; or 2, AVX-512. Returns which is now in use."""

def row_crcs(codes: _Array, out: _Array, /) -> None:
    """Take the CRC-32C of each row."""

def encode_signs(part: _Part, dimension: int, first: int, end: int, /) -> None:
    """Fill in the signs and gains of some entries of a part's lists."""

def cosines(
    parts: Sequence[_Part],
    owner: _Array,
    tail_rows: _Array,
    query: _Array,
    slots: _Array,
    out: _Array,
    /,
) -> bool:
    """Compare some slots with a unit vector. Returns False if a row failed its CRC."""

def nearest(
    parts: Sequence[_Part],
    owner: _Array,
    allowed: _Array | None,
    query: _Array,
    floor: float,
    errors: float,
    min_rows: float,
    patience: float,
    out_slots: _Array,
    out_cosines: _Array,
    /,
) -> int:
    """Find the best slots. Returns how many there are, or -1 if a row failed its CRC."""

def tally(runs: _Runs, weight: int, totals: _Array, /) -> None:
    """Add a weight to the byte of each slot that holds a term."""

def restrict_to(
    runs: _Runs, slots: _Array, out_positions: _Array, out_counts: _Array, out_roles: _Array, /
) -> int:
    """Find which of some ascending slots hold a term. Returns how many do."""
