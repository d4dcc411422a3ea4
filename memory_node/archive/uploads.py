"""Putting episodes' attachments in the archive, and taking out those that must go.

The database lists a key before its data is put, and until after that is deleted. So a kill at any
moment leaves no data that a later `erase` would miss.
"""

import hashlib
import math
import secrets
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from memory_node.archive import attachments
from memory_node.archive.outbox import News
from memory_node.archive.rows import TRAITS, unpacked
from memory_node.archive.session import Session
from memory_node.archive.sql import Connection, Sql, among, any_of, sql, unescaped
from memory_node.archive.storing import Item
from memory_node.geometry import EARTH_RADIUS, Pose
from memory_node.images import INTERNAL
from memory_node.places import Place
from memory_node.private_places import PrivatePlaces, is_image
from memory_node.storage import record as records

_AT_ONCE = 200
_SUFFIXES = {'image/jpeg': '.jpg', 'image/png': '.png', 'audio/wav': '.wav'}
_HEADERS = 700  # The bytes of a request, beside its data


class Uploads:
    """Serves one connection of one `pusher`, a name that no other process is using.

    Attributes:
        counts: 'attachments' that were put, and 'attachments_dropped' before they could be.
    """

    def __init__(
        self, session: Session, connection: Connection, pusher: str, default: Path | None
    ) -> None:
        self.counts: Counter[str] = Counter()
        self._session, self._connection = session, connection
        self._pusher, self._default = pusher, default

    def items(self, batch: Sequence[News]) -> list[Item]:
        """Put the data that the archive lacks, and return the episodes with their keys."""
        listing = [news.row.number for news in batch if records.listed(news.record)]
        read = sql(
            'SELECT number, name, key FROM memory.attachments WHERE {}', among('number', listing)
        )
        rows = self._connection.execute(read) if listing else ()
        held = {(number, unescaped(name)): key for number, name, key in rows}
        private = self.private_places()
        return [self._item(news, held, private) for news in batch]

    def private_places(self) -> PrivatePlaces:
        """Return the robot's, as they are now."""
        with self._session.store(), self._session.engine.reader.snapshot() as snapshot:
            return PrivatePlaces(snapshot)

    def withdrawals(self, robot: str, private: PrivatePlaces, since: float) -> Iterator[list[Item]]:
        """Yield the items that take a robot's images out of private places, evicted ones too."""
        read = """
            SELECT number, record, local FROM memory.episodes
            WHERE robot = {} AND last_seen >= {} AND traits & {} <> 0 AND {} AND number > {}
            ORDER BY number LIMIT {}
        """
        near, after = any_of(map(_may_be_in, private.places)), 0
        given = robot, since, TRAITS['attachments'], near
        while rows := self._connection.execute(sql(read, *given, after, _AT_ONCE)).fetchall():
            self._session.spend(sum(len(record) for _, record, _ in rows))
            after, items = rows[-1][0], []
            for _, record, local in rows:
                whole, episode = unpacked(record, local)
                names = [name for name, kind in episode.attachments.items() if is_image(name, kind)]
                if names and private.hold(episode):
                    whole.pop('corrected', None)
                    items.append(Item(whole, withdrawn=names))
            if items:
                yield items

    def tidy(self) -> None:
        """Delete the data that no episode has: of forgotten ones, and of a push that broke off."""
        abandon = """
            WITH put AS (DELETE FROM memory.uploads WHERE pusher = {} RETURNING number, key)
            INSERT INTO memory.doomed_attachments SELECT key FROM put WHERE NOT EXISTS (
                SELECT FROM memory.attachments a WHERE (a.number, a.key) = (put.number, put.key)
            ) ON CONFLICT DO NOTHING
        """
        self._connection.execute(sql(abandon, self._pusher))
        attachments.delete_doomed(self._connection, lambda n: self._session.spend(_HEADERS * n))

    def _item(self, news: News, held: dict[tuple[int, str], str], private: PrivatePlaces) -> Item:
        episode, blobs = news.episode, records.blobs(news.record)
        is_outside = private.is_outside(episode.pose, episode.geo, episode.target)
        keys, withdrawn = {}, []
        for name, (media_type, size, crc, *_) in records.listed(news.record).items():
            stem = _stem(episode.id, name, size, crc)
            is_archived = held.get((news.row.number, name), '').startswith(stem)
            if media_type == INTERNAL or (is_archived and is_outside is not False):
                continue
            data = None
            if name in blobs:
                with self._session.store() as stored:
                    data = stored.attachment(news.row, name)
            if not is_outside and (data is None or is_image(name, media_type, data)):
                withdrawn += [name] if is_outside is False else []
            elif is_archived:
                continue
            elif data is None:
                self.counts['attachments_dropped'] += not news.record.get('peer')
            elif zlib.crc32(data) == crc:  # Otherwise it has been replaced, which is a new change.
                keys[name] = self._put(news.row.number, stem, data, media_type)
        return Item(news.record, news.vectors, keys, withdrawn)

    def _put(self, number: int, stem: str, data: bytes, media_type: str) -> str:
        """No key is used twice, so that another robot's `tidy` cannot take data that is new."""
        place = attachments.of(self._connection, self._default)
        key = f'{stem}{secrets.token_hex(4)}{_SUFFIXES.get(media_type, "")}'
        self._session.spend(len(data) + _HEADERS)
        note = 'INSERT INTO memory.uploads VALUES ({}, {}, {})'
        self._connection.execute(sql(note, self._pusher, key, number))
        place.put(key, data, media_type)
        self.counts['attachments'] += 1
        return key


def _stem(episode_id: str, name: str, size: int, crc: int) -> str:
    """Return how the keys of one version of an attachment start."""
    version = hashlib.sha256(f'{name}\0{size}\0{crc}'.encode()).hexdigest()[:12]
    return f'{episode_id.replace("-", "/")}-{version}-'


def _may_be_in(place: Place) -> Sql:
    """Test for the box around a place. The columns of an episode with a target lack its pose."""
    centre, reach = place.centre, place.extent
    if isinstance(centre, Pose):
        box = 'abs(x - {0}) <= {2} AND abs(y - {1}) <= {2} OR traits & {3} <> 0'
        return sql(f'({box})', centre.x, centre.y, reach, TRAITS['target'])
    return sql('abs(latitude - {}) <= {}', centre.latitude, math.degrees(reach / EARTH_RADIUS))
