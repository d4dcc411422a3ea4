"""All the views of one store, changed together."""

from collections.abc import Callable, Iterable

import numpy as np
from numpy.typing import NDArray

from memory_node import signals, summary
from memory_node.episode import Episode
from memory_node.images import IMAGE
from memory_node.index import gist
from memory_node.index.arrays import Slots
from memory_node.index.columns import Columns, key_hash
from memory_node.index.order import Order
from memory_node.index.postings import Postings
from memory_node.index.uses import Uses
from memory_node.index.vectors import Vectors
from memory_node.places import Places
from memory_node.storage import record as records
from memory_node.storage.record import Record
from memory_node.storage.runs import Id
from memory_node.text import phrases, terms

_GIST_BUCKETS = 2**16
_STILL_RARE = 3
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
        self.spans: dict[int, NDArray[np.float64]] = {}  # By slot: `summary.spans_of`
        self.revision = 0
        self.after_put: list[Callable[[int], None]] = []  # These two are called with the slot.
        self.before_remove: list[Callable[[int], None]] = []
        self._gists = np.zeros(_GIST_BUCKETS, np.uint32)
        self._linked_to: dict[int, tuple[int, ...]] = {}  # By slot: the numbers of ids
        self._order: tuple[int, Order] | None = None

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
        # Tags only repeat what the picture's vector says, which is the finer evidence.
        labels = [label for label in episode.labels if label not in record.get('tags', ())]
        tokens = terms.tokens(_searched(episode, text, labels)) if text or labels else []
        meaning = gist.of(episode, tokens)
        self._gists[meaning % _GIST_BUCKETS] += 1
        self.columns.put(
            slot,
            episode,
            number=identity.number,
            seq=identity.seq,
            key=key_hash(record['key']) if 'key' in record else 0,
            size=min(2**32 - 1, _RECORD_BYTES + len(text) + sum(blob.size for blob in blobs)),
            gist=meaning,
            foreign='peer' in record,
            witnessed='peer' not in record
            and not (episode.target and (episode.state or episode.outcome)),
            says=bool(text),
            wants_text=ours and bool(text),
            has_picture=ours and IMAGE in episode.attachments,
            has_sound=sound_of(episode) is not None,
            has_motion=record.get('has_motion', False),
        )
        self.places.put(slot, episode)
        if summary.count_of(episode) > 1:
            self.spans[slot] = np.array(summary.spans_of(episode)).reshape(-1, 2)
        if tokens:
            self.words.add(slot, phrases.roles(tokens))
        if episode.labels:
            self.labels.add(slot, _once(map(terms.name_key, episode.labels)))
        if episode.links:
            self.links.add(slot, _once(link.id for link in episode.links))
            ids = (Id.parse(link.id) for link in episode.links)
            self._linked_to[slot] = tuple(one.number for one in ids if one)
        for call in self.after_put:
            call(slot)

    def remove(self, slot: int) -> None:
        """Take an episode out of every view."""
        for call in self.before_remove:
            call(slot)
        self.revision += 1
        self.columns.clear(slot)
        self.places.remove(slot)
        self._remove_terms(slot)
        for vectors in self.vectors.values():
            vectors.remove(slot)

    def unembedded(self, wanted: str, space: str, among: Slots | None = None) -> Slots:
        """Return the slots whose column `wanted` is set but that lack a vector in `space`."""
        column, vectors = self.columns[wanted], self.vectors.get(space)
        if vectors is not None and vectors.is_known_to_hold(among):
            return np.zeros(0, np.intp)
        slots = np.flatnonzero(column) if among is None else among[column.take(among)]
        return slots if vectors is None else slots[~vectors.holds(slots)]

    def rarity(self, slots: Slots) -> NDArray[np.float64]:
        """Return 1 for an episode that is alone in what it says, falling as others say the same."""
        # Two gists may share a bucket by chance, so a few alike do not yet make a thing common.
        rarity: NDArray[np.float64] = _STILL_RARE / np.maximum(self.alike(slots), _STILL_RARE)
        return rarity

    def alike(self, slots: Slots) -> NDArray[np.uint32]:
        """Return for each slot at most how many episodes say the same, itself included."""
        counts: NDArray[np.uint32] = self._gists.take(
            self.columns['gist'].take(slots) % _GIST_BUCKETS
        )
        return counts

    def linked(self, slot: int) -> list[int]:
        """Return the slots that an episode links to, and those that link to it."""
        if not self.links.documents:
            return []
        outward = (self.columns.find('number', number) for number in self._linked_to.get(slot, ()))
        (own_id,) = self.columns.ids(np.array([slot]))
        inward = self.links.find(own_id).slots.tolist() if own_id in self.links else []
        return [other for other in (*outward, *inward) if other is not None]

    def order(self) -> Order:
        """Return the texts in the order of time."""
        if self._order is None or self._order[0] != self.revision:
            self._order = self.revision, Order(self.columns)
        return self._order[1]

    def _remove_terms(self, slot: int) -> None:
        self._gists[self.columns['gist'][slot] % _GIST_BUCKETS] -= 1
        self._linked_to.pop(slot, None)
        self.spans.pop(slot, None)
        for postings in (self.words, self.labels, self.links):
            postings.remove(slot)


def _searched(episode: Episode, text: str, labels: list[str]) -> str:
    """Add the fields to the passage. A subject is a phrase of its own, whatever the text says."""
    return '\n'.join(filter(None, (text, episode.subject, episode.state, *labels)))


def _once(names: Iterable[str]) -> dict[str, tuple[int, int]]:
    return dict.fromkeys(names, (1, phrases.FREE))
