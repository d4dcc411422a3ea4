"""Vector search alone."""

import numpy as np

from memory_node.engine.archive import Archive
from memory_node.engine.engine import Engine
from memory_node.index import filtering
from memory_node.index.arrays import Scores, Slots, best
from memory_node.query import Filters
from memory_node.storage import layout, values
from memory_node.storage.layout import Table
from memory_node.validation import Vector

_CROWDED = 30_000  # Among so many, neighbours lie closer together than int8 can tell.
_MOST_REREAD = 100


def search(
    core: Engine, vector: Vector, k: int, space: str, filters: Filters
) -> list[tuple[str, float]]:
    """Return the ids and cosines of the `k` most similar vectors that pass the filters."""
    archive = core.archive()
    with archive.lock:
        archive.spaces.check(space, len(vector))
        vectors = archive.views.vectors.get(space)
        if vectors is None:
            return []
        among = None
        if filters:
            core.locate(filters, default_radius=True)
            among = filtering.select(archive.views, filters)
        rereads = len(vectors) >= _CROWDED and k <= _MOST_REREAD
        slots, cosines = vectors.nearest(vector, k + rereads * (k // 2 + 1), among)
        if rereads:
            _reread(archive, vector, space, slots, cosines)
            top = best(cosines, k)
            slots, cosines = slots[top], cosines[top]
        return list(zip(archive.views.columns.ids(slots), cosines.tolist(), strict=True))


def _reread(archive: Archive, query: Vector, space: str, slots: Slots, cosines: Scores) -> None:
    """Correct cosines by the float16 vectors on disk, where those are still there and sound."""
    number = archive.spaces.number(space, len(query), '')
    try:
        stored = archive.store.get_many(
            [(Table.VECTORS, layout.part_key(slot, number)) for slot in slots.tolist()]
        )
    except values.DamagedValueError:
        return
    owners = archive.views.columns['number'].take(slots).tolist()
    found = {at: one for at, one in enumerate(stored) if one and layout.owner_of(one) == owners[at]}
    if found:
        cosines[list(found)] = np.minimum(layout.unpack_vectors(list(found.values()))[1] @ query, 1)
