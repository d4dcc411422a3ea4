"""The objects and changes that people are shown, in the report and as markers."""

import math
from collections.abc import Iterator

from memory_node.engine import RecordReader
from memory_node.episode import CHANGE, OBJECT, Episode
from memory_node.geometry import Pose
from memory_node.query import Filters
from memory_node.reader import Row, Rows, Snapshot
from memory_node.storage.record import TENTATIVE


def named_objects(snapshot: Snapshot, stored: RecordReader, filters: Filters) -> Iterator[Row]:
    """Yield the objects that have a name and are borne out, the last seen first."""
    rows = snapshot.select(filters.where(kinds=(OBJECT,), has=('tracked',)), 'newest')
    for at, name in enumerate(rows.field('subject')):
        if name != OBJECT and not (stored.read(row := rows[at]) or {}).get(TENTATIVE):
            yield row


def changes(snapshot: Snapshot, filters: Filters, limit: int | None = None) -> Rows:
    """Return the changes, the newest first."""
    return snapshot.select(filters.where(kinds=(CHANGE,), has=('tracked',)), 'newest', limit)


def count_changes(snapshot: Snapshot, filters: Filters) -> int:
    """Return how many changes there are."""
    return snapshot.count(filters.where(kinds=(CHANGE,), has=('tracked',)))


def best_frame(thing: Episode) -> str:
    """Return the id of the episode that shows an object best, or ''."""
    return next((link.id for link in thing.links if link.type == 'evidence'), '')


def box_of(thing: Episode) -> list[float]:
    """Return an object's x0, y0, x1 and y1 as fractions of its best frame, or nothing."""
    return _numbers(thing, 'box', 4, 1.0)


def moved_from(change: Episode) -> Pose | None:
    """Return where a thing stood before it moved."""
    if not (change.target and (position := _numbers(change, 'from', 3, 1e8))):
        return None
    x, y, z = position
    return Pose(x, y, z, frame=change.target.frame, map_id=change.target.map_id)


def _numbers(episode: Episode, name: str, count: int, limit: float) -> list[float]:
    """A caller may amend an attribute to any text."""
    try:
        numbers = [float(word) for word in episode.attributes.get(name, '').split()]
    except ValueError:
        return []
    is_sound = len(numbers) == count and all(math.fabs(one) <= limit for one in numbers)
    return numbers if is_sound else []
