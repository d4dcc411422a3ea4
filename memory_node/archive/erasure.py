"""Forgetting in the archive itself, which also reaches what robots have evicted."""

from collections.abc import Callable
from typing import NoReturn

from memory_node.archive import attachments, database, storing
from memory_node.archive.database import ArchiveError
from memory_node.archive.reader import ArchiveReader
from memory_node.episode import CHANGE, OBJECT
from memory_node.query import EVERYTHING
from memory_node.reader import Rows, Snapshot, require
from memory_node.storage.runs import ranges_of


class ArchiveWriter:
    """What `Memory` needs of a writer in order to delete. Robots follow at their next pull."""

    def __init__(self, dsn: str, reader: ArchiveReader) -> None:
        self._dsn, self._reader = dsn, reader

    def forget(self, episode_id: str) -> None:
        """Delete one episode."""
        self.erase(
            lambda held: held.select(EVERYTHING.where(handles=[require(held, episode_id).handle]))
        )

    def erase(self, choose: Callable[[Snapshot], Rows]) -> int:
        """Delete the chosen episodes, with an object's changes, and return how many were chosen."""
        with self._reader.snapshot() as snapshot:
            chosen = list(choose(snapshot))
            of_objects = (row.id for row in chosen if row.kind == OBJECT)
            changes = (EVERYTHING.where(kinds=(CHANGE,), links_to=one) for one in of_objects)
            rows = [*chosen, *(row for one in changes for row in snapshot.select(one))]
        ranges = list(ranges_of(sorted({(row.origin, row.seq) for row in rows})))
        with database.connect(self._dsn) as connection, database.one_line_errors():
            storing.forget(connection, ranges)
            attachments.delete_doomed(connection)
        return len(chosen)

    def __getattr__(self, name: str) -> NoReturn:
        raise ArchiveError(
            'the archive is read-only, but for forget and erase: make the change on a robot, '
            'and push'
        )
