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

def stored_cosines(
    packed: Sequence[bytes | None], owners: _Array, query: _Array, out: _Array, /
) -> None:
    """Compare packed vectors with a unit vector. One that is another's leaves `out` as it is."""

def nearest(
    parts: Sequence[_Part],
    owner: _Array | None,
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
    """Find the best slots. Returns how many there are, or -1 if a row failed its CRC.

    Without `owner`, every row is live.
    """

def tally(runs: _Runs, weight: int, totals: _Array, /) -> None:
    """Add a weight to the byte of each slot that holds a term."""

def weigh_words(
    terms: Sequence[tuple[_Runs, float, Any]],
    slots: _Array,
    lengths: _Array,
    bm25: tuple[float, float, float, float],
    out_scores: _Array,
    out_surely: _Array,
    out_loosely: _Array,
    /,
) -> None:
    """See `index.query_words.QueryWords`. Each term has a weight and, if it is needed, a rule."""

def join_signals(ours: _Array, judged: _Array, theirs: _Array, out: _Array, /) -> None:
    """See `index.matching.Evidence.joined`. `out` has a row of shares for each of the two."""

def passing(tests: Sequence[tuple[int, _Array, Any]], out: _Array, /) -> int:
    """Find the rows that pass some tests of `index.filtering`. Returns how many do."""

def highest(scores: _Array, out: _Array, /) -> None:
    """See `arrays.best`. The scores are floats."""

def first_in_time(
    slots: _Array, sign: int, first: _Array, second: _Array, seq: _Array, out: _Array, /
) -> None:
    """Find the positions of the slots that are highest by three columns, each times `sign`."""

def around_in_time(
    slots: _Array,
    stamp: _Array,
    alive: _Array,
    says: _Array,
    lows: _Array,
    highs: _Array,
    out: _Array,
    /,
) -> None:
    """See `index.time_order.TimeOrder`."""

def activations(
    slots: _Array,
    now: float,
    weight: float,
    stamp: _Array,
    last_seen: _Array,
    recalls: _Array,
    newest: _Array,
    out: _Array,
    /,
) -> None:
    """See `index.ranking.activation`."""

def strengths(
    slots: _Array,
    now: float,
    stability: float,
    failed: int,
    columns: Sequence[_Array],
    uses: Sequence[_Array],
    gists: _Array,
    by_kind: _Array,
    fixes: _Array | None,
    out: _Array,
    /,
) -> None:
    """See `index.strength.strengths`."""

def repeats(slots: _Array, columns: Sequence[_Array], gists: _Array, out: _Array, /) -> bool:
    """See `index.strength`. Returns False if it has left -1 for a slot with only a GPS fix."""

def short_values(get: Any, tables: Any, keys: Sequence[tuple[Any, bytes]], /) -> list[Any]:
    """Read values with a transaction's `get`. One that is long or damaged is given as False."""

def hits(
    layout: tuple[Any, ...],
    episodes: list[Any],
    matches: list[bool],
    parts: dict[str, _Array],
    reliability: list[float],
    superseded: list[bool],
    salience: _Array,
    labelling: tuple[Any, ...],
    /,
) -> list[Any]:
    """Make a `Hit` for each episode. See `engine.searching`."""

def plain_episodes(
    packed: Sequence[bytes | None],
    slots: Sequence[int],
    numbers: _Array,
    runs: dict[int, Any],
    plain: tuple[Any, ...],
    /,
) -> dict[int, Any]:
    """See `storage.record.plain_episodes`."""
