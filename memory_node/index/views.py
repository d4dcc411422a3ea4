"""All the views of one store, changed together."""

import numpy as np

from memory_node.episode import Episode
from memory_node.index import terms
from memory_node.index.arrays import Slots
from memory_node.index.columns import Columns, key_hash, subject_key
from memory_node.index.postings import Postings
from memory_node.index.uses import Uses
from memory_node.index.vectors import Vectors
from memory_node.storage import record as records
from memory_node.storage.record import Record

PICTURE = 'image'  # The attachment that the image model embeds
_RECORD_BYTES = 1000  # With a text vector, for an estimate of what evicting it frees


def passage(episode: Episode) -> str:
    """Return what the text model reads of an episode."""
    told = episode.text.casefold()
    untold = [
        word for word in (episode.subject, episode.state, episode.outcome)
        if word.casefold() not in told
    ]  # fmt: skip
    parts = (episode.text, ' '.join(untold), episode.reasoning, *episode.rejected)
    return '\n'.join(filter(None, parts)).strip()


class Views:
    """Columns, words, labels, vectors by space, and uses. The caller keeps threads apart."""

    def __init__(self) -> None:
        self.columns = Columns()
        self.words = Postings()
        self.labels = Postings()
        self.vectors: dict[str, Vectors] = {}
        self.uses = Uses()

    def put(self, slot: int, record: Record, episode: Episode) -> None:
        """Index an episode that is new to its slot, or has changed. Its vectors stay."""
        if slot < self.columns.slots and self.columns['alive'][slot]:
            self.words.remove(slot)
            self.labels.remove(slot)
        else:
            self.uses.reset(slot)
        identity = records.id_of(record)
        text = passage(episode)
        blobs = records.blobs(record).values() if episode.attachments else ()
        self.columns.put(
            slot,
            episode,
            number=identity.number,
            seq=identity.seq,
            key=key_hash(record['key']) if 'key' in record else 0,
            size=min(2**32 - 1, _RECORD_BYTES + len(text) + sum(blob.size for blob in blobs)),
            wants_text=bool(text) and not record.get('own_vector'),
            has_picture=PICTURE in episode.attachments and not record.get('own_vector'),
        )
        if text or episode.labels:
            self.words.add(slot, terms.of_document('\n'.join((text, *episode.labels))))
        if episode.labels:
            self.labels.add(slot, map(subject_key, episode.labels))

    def remove(self, slot: int) -> None:
        """Take an episode out of every view."""
        self.columns.clear(slot)
        self.words.remove(slot)
        self.labels.remove(slot)
        for vectors in self.vectors.values():
            vectors.remove(slot)

    def unembedded(self, wanted: str, space: str, among: Slots | None = None) -> Slots:
        """Return the slots whose column `wanted` is set but that lack a vector in `space`."""
        column = self.columns[wanted]
        slots = np.flatnonzero(column) if among is None else among[column.take(among)]
        vectors = self.vectors.get(space)
        return slots if vectors is None else slots[~vectors.holds(slots)]
