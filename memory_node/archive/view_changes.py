"""Which values of a store's derived views the archive lacks: its track, its logbook, its maps."""

import hashlib
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from memory_node.archive.session import Session
from memory_node.archive.sql import Connection, sql
from memory_node.archive.storing import STORED_VIEWS
from memory_node.derived import VIEWS
from memory_node.derived.view import PagedView, ViewKey
from memory_node.storage import values

_PAGED = [view for view in VIEWS if view.name in STORED_VIEWS and issubclass(view, PagedView)]
_WHOLE = sorted({*STORED_VIEWS} - {view.name for view in _PAGED})


class _Sent(NamedTuple):
    span: tuple[float, float]
    digest: bytes


class ViewChanges:
    """Views number no changes, so it compares a page by its span, and the rest by a digest."""

    def __init__(self, session: Session, connection: Connection, robot: str, store: str) -> None:
        self._session = session
        oldest = min((span[1] for _, _, span in self._pages()), default=math.inf)
        held = """
            SELECT view, key, first, last, sha256(value) FROM memory.views
            WHERE store = (SELECT id FROM memory.stores WHERE robot = {} AND store = {})
            AND (last >= {} OR view = ANY({}))
        """
        self._sent = {
            (name, *values.unpack(key)): _Sent((first, last), digest)
            for name, key, first, last, digest in connection.execute(
                sql(held, robot, store, oldest, _WHOLE)
            )
        }
        session.spend(100 * len(self._sent))

    def take(self, moved_from: float | None) -> Iterator[tuple[ViewKey, Any, int]]:
        """Yield each changed value with its key and size. A page that was dropped is no change.

        Args:
            moved_from: Pages from this time on may have been corrected within their spans.
        """
        for key, span, packed in self._candidates(math.inf if moved_from is None else moved_from):
            now = _Sent(span, hashlib.sha256(packed).digest())
            if now != self._sent.get(key):
                self._sent[key] = now
                yield key, values.unpack(packed), len(packed)

    def _candidates(self, moved: float) -> Iterator[tuple[ViewKey, tuple[float, float], bytes]]:
        for kind, key, span in self._pages():
            sent = self._sent.get((kind.name, *key))
            if not sent or sent.span != span or span[1] >= moved:
                with self._session.store(), self._session.engine.reader.snapshot() as snapshot:
                    page, now = snapshot.view(kind).page(key), snapshot.view(kind).spans.get(key)
                    packed = values.pack([*now, page]) if now and page else b''
                if now and packed:
                    yield (kind.name, *key), now, packed
        for name in _WHOLE:
            with self._session.store() as stored:
                held = list(stored.view_values(name))
            yield from ((tuple(key), (0, 0), values.pack(value)) for key, value in held)

    def _pages(self) -> list[tuple[type[PagedView], ViewKey, tuple[float, float]]]:
        with self._session.store(), self._session.engine.reader.snapshot() as snapshot:
            return [(kind, *page) for kind in _PAGED for page in snapshot.view(kind).spans.items()]
