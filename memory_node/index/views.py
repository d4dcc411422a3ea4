"""All the views of one store, changed together."""

from collections.abc import Iterable

import numpy as np

from memory_node import signals
from memory_node.episode import Episode
from memory_node.index import phrases, terms
from memory_node.index.arrays import Slots
from memory_node.index.columns import Columns, key_hash
from memory_node.index.places import Places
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
        w for w in (episode.subject, episode.state, episode.outcome) if w.casefold() not in told
    ]
    parts = (episode.text, ' '.join(untold), episode.reasoning, *episode.rejected)
    return '\n'.join(filter(None, parts)).strip()


def sound_of(episode: Episode) -> str | None:
    """Return the name of the attachment that the sound model embeds: 'audio', or the first WAV."""
    clips = [name for name, media_type in episode.attachments.items() if media_type == signals.WAV]
    return signals.AUDIO if signals.AUDIO in clips else next(iter(clips), None)


class Views:
    """Columns, words, labels, links, places, vectors and uses. The caller keeps threads apart.

    `revision` rises whenever an episode is put or removed.
    """

    def __init__(self) -> None:
        self.columns = Columns()
        self.words = Postings()
        self.labels = Postings()
        self.links = Postings()  # By the id that is linked to
        self.places = Places()
        self.vectors: dict[str, Vectors] = {}
        self.uses = Uses()
        self.revision = 0

    def put(self, slot: int, record: Record, episode: Episode) -> None:
        """Index an episode that is new to its slot, or has changed. Its vectors stay."""
        if slot < self.columns.slots and self.columns['alive'][slot]:
            self._remove_terms(slot)
        else:
            self.uses.reset(slot)
        self.revision += 1
        identity = records.id_of(record)
        text = passage(episode)
        blobs = records.blobs(record).values() if episode.attachments else ()
        ours = not record.get('own_vector')
        self.columns.put(
            slot,
            episode,
            number=identity.number,
            seq=identity.seq,
            key=key_hash(record['key']) if 'key' in record else 0,
            size=min(2**32 - 1, _RECORD_BYTES + len(text) + sum(blob.size for blob in blobs)),
            wants_text=ours and bool(text),
            has_picture=ours and PICTURE in episode.attachments,
            has_sound=sound_of(episode) is not None,
            has_motion=record.get('has_motion', False),
        )
        self.places.put(slot, episode)
        # Tags only repeat what the picture's vector says, which is the finer evidence.
        labels = [label for label in episode.labels if label not in record.get('tags', ())]
        if text or labels:
            self.words.add(slot, phrases.roles(terms.tokens(_searched(episode, text, labels))))
        if episode.labels:
            self.labels.add(slot, _once(map(terms.name_key, episode.labels)))
        if episode.links:
            self.links.add(slot, _once(link.id for link in episode.links))

    def remove(self, slot: int) -> None:
        """Take an episode out of every view."""
        self.revision += 1
        self.columns.clear(slot)
        self.places.remove(slot)
        self._remove_terms(slot)
        for vectors in self.vectors.values():
            vectors.remove(slot)

    def unembedded(self, wanted: str, space: str, among: Slots | None = None) -> Slots:
        """Return the slots whose column `wanted` is set but that lack a vector in `space`."""
        column = self.columns[wanted]
        slots = np.flatnonzero(column) if among is None else among[column.take(among)]
        vectors = self.vectors.get(space)
        return slots if vectors is None else slots[~vectors.holds(slots)]

    def _remove_terms(self, slot: int) -> None:
        for postings in (self.words, self.labels, self.links):
            postings.remove(slot)


def _searched(episode: Episode, text: str, labels: list[str]) -> str:
    """Add the fields to the passage. A subject is a phrase of its own, whatever the text says."""
    return '\n'.join(filter(None, (text, episode.subject, episode.state, *labels)))


def _once(names: Iterable[str]) -> dict[str, tuple[int, int]]:
    return dict.fromkeys(names, (1, phrases.FREE))
