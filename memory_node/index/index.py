"""All the indexes of one store, changed together."""

import zlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from memory_node import signals, summary
from memory_node.arrays import Slots
from memory_node.config import Config
from memory_node.episode import OBJECT, OBJECT_MAP, SIGHTINGS, Episode, passage
from memory_node.images import IMAGE
from memory_node.index.columns import Columns, key_hash
from memory_node.index.postings import Postings
from memory_node.index.time_order import TimeOrder
from memory_node.index.uses import Uses
from memory_node.index.vector_segments import SegmentedVectors
from memory_node.places import KIND as PLACE
from memory_node.places import Places
from memory_node.storage import record as records
from memory_node.storage.record import Record
from memory_node.storage.runs import Id
from memory_node.text import phrases, terms
from memory_node.text.lexicon import Class
from memory_node.text.terms import Token

DRAWN = 'memory_node/language'  # The source of what a language model draws from notes
READ_AS = 'read_as'  # Of a note's record: its `note_digest` when that model read it
_GIST_BUCKETS = 2**16
_MAX_CACHED = 8192
_STILL_RARE = 3
_NUMBER = Class.NAME
_RECORD_BYTES = 1000  # With a text vector, for an estimate of what evicting it frees


class Index:
    """Columns, words, labels, links, places, vectors and uses. The caller keeps threads apart.

    `revision` rises whenever an episode is put or removed. `read` gives the episode of a slot,
    for the little that is not kept in arrays.
    """

    def __init__(self, read: Callable[[int], Episode | None] = lambda slot: None) -> None:
        self._read = read
        self.columns = Columns()
        self.places = Places()
        self.uses = Uses()
        self.revision = 0
        self.clear()

    def clear(self) -> None:
        """Take every episode out, but keep their uses."""
        self.places.clear()
        self.columns.reset()
        self.revision += 1
        self.words = Postings()
        self.labels = Postings()
        self.links = Postings()  # By the id that is linked to
        self.vectors: dict[str, SegmentedVectors] = {}
        self.summaries = 0  # How many slots stand for several episodes
        self.current: Slots | None = None  # The newest reports of states, until any report changes
        self.gists = np.zeros(_GIST_BUCKETS, np.uint32)  # How many episodes fall in each bucket
        # By slot, as far as they have been asked for: `summary.spans_of`, and the numbers of ids
        self._spans: dict[int, NDArray[np.float64]] = {}
        self._linked_to: dict[int, tuple[int, ...]] = {}
        self.order = TimeOrder(self.columns)

    def put(self, slot: int, record: Record, episode: Episode) -> None:
        """Index an episode that is new to its slot, or has changed. Its vectors stay."""
        if slot < self.columns.slots and self.columns['alive'][slot]:
            self._remove_terms(slot)
        elif not self.columns.lacks(slot):
            self.uses.reset(slot)
        self.revision += 1
        self.order.changed(slot)
        if episode.state and episode.source != OBJECT_MAP:
            self.current = None
        others, tokens = entry_of(record, episode)
        self.gists[others['gist'] % _GIST_BUCKETS] += 1
        self.columns.put(slot, episode, **others)
        self.places.put(slot, episode)
        self.summaries += self.columns['stands_for'].item(slot) > 1
        if tokens:
            self.words.add(slot, phrases.roles(tokens))
        if episode.labels:
            self.labels.add(slot, _once(map(terms.name_key, episode.labels)))
        if episode.links:
            self.links.add(slot, _once(link.id for link in episode.links))

    def move(self, slot: int, episode: Episode) -> None:
        """Take an indexed episode's times and position anew."""
        self.revision += 1
        self.current = None
        self.order.changed(slot)
        self.columns.move(slot, episode)
        self.places.put(slot, episode)
        self._spans.pop(slot, None)

    def attached(self) -> None:
        """Work out the rest, once the columns have been attached to their files."""
        columns = self.columns
        gists = np.bincount(columns['gist'].astype(np.uint16), minlength=_GIST_BUCKETS)
        gists[0] -= columns.slots - columns.count
        self.gists = gists.astype(np.uint32)
        self.summaries = int(np.count_nonzero(columns['stands_for'] > 1))
        self.uses.reset(columns.slots)
        for slot in np.flatnonzero(columns.any_of('kind', (PLACE,))).tolist():
            if episode := self._read(slot):
                self.places.put(slot, episode)

    def spans(self, slot: int) -> NDArray[np.float64]:
        """Return when a summary's episodes began and ended, as far as it has kept that."""
        if slot not in self._spans:
            episode = self._read(slot)
            found = np.array(summary.spans_of(episode) if episode else ()).reshape(-1, 2)
            _cache(self._spans, slot, found)
        return self._spans[slot]

    def remove(self, slot: int) -> None:
        """Take an episode out of every index."""
        self.revision += 1
        if self.columns['alive'][slot]:  # Or else it is only reserved.
            self._remove_terms(slot)
        self.uses.bonds.drop(self.columns['number'].item(slot))
        self.order.changed(slot)
        self.columns.clear(slot)
        self.places.remove(slot)
        for vectors in self.vectors.values():
            vectors.remove(slot)

    def unembedded(self, wanted: str, space: str, among: Slots | None = None) -> Slots:
        """Return the slots whose column `wanted` is set but that lack a vector in `space`."""
        column, vectors = self.columns[wanted], self.vectors.get(space)
        if vectors is not None and vectors.is_known_to_hold(among):
            return np.zeros(0, np.intp)
        slots = np.flatnonzero(column) if among is None else among[column.take(among)]
        if self.columns.unread_count:  # Their vectors may be on disk.
            slots = slots[self.columns.are_read(slots)]
        return slots if vectors is None else slots[~vectors.holds(slots)]

    def rarity(self, slots: Slots) -> NDArray[np.float64]:
        """Return 1 for an episode that is alone in what it says, falling as others say the same."""
        # Two gists may share a bucket by chance, so a few alike do not yet make a thing common.
        rarity: NDArray[np.float64] = _STILL_RARE / np.maximum(self.alike(slots), _STILL_RARE)
        return rarity

    def set_alike(self, gist: int, count: int) -> None:
        """Say how many episodes have a gist, in a memory of which this holds only a few."""
        self.gists[gist % _GIST_BUCKETS] = count

    def alike(self, slots: Slots) -> NDArray[np.uint32]:
        """Return for each slot at most how many episodes say the same, itself included."""
        counts: NDArray[np.uint32] = self.gists.take(
            self.columns['gist'].take(slots) % _GIST_BUCKETS
        )
        return counts

    def linked(self, slot: int) -> list[int]:
        """Return the slots that an episode links to, and those that link to it.

        Objects and changes are left out, unless it is one itself.
        """
        if not self.links.documents:
            return []
        outward = (self.columns.find('number', number) for number in self._outward(slot))
        (own_id,) = self.columns.ids(np.array([slot]))
        inward = self.links.find(own_id).slots.tolist() if own_id in self.links else []
        tracked = self.columns['tracked']
        found = (other for other in (*outward, *inward) if other is not None)
        return [other for other in found if tracked[slot] or not tracked[other]]

    def _outward(self, slot: int) -> tuple[int, ...]:
        if slot >= len(self.links.length) or not self.links.length[slot]:
            return ()
        if slot not in self._linked_to:
            episode = self._read(slot)
            ids = (Id.parse(link.id) for link in episode.links) if episode else ()
            _cache(self._linked_to, slot, tuple(one.number for one in ids if one))
        return self._linked_to[slot]

    def _remove_terms(self, slot: int) -> None:
        self.summaries -= self.columns['stands_for'].item(slot) > 1
        self.gists[self.columns['gist'][slot] % _GIST_BUCKETS] -= 1
        if self.columns['state'][slot] and not self.columns['tracked'][slot]:
            self.current = None
        self._linked_to.pop(slot, None)
        self._spans.pop(slot, None)
        for postings in (self.words, self.labels, self.links):
            postings.remove(slot)


@dataclass(slots=True)
class IndexAt:
    """The indexes, with the settings and the time of one query."""

    index: Index
    config: Config
    now: float


def entry_of(record: Record, episode: Episode) -> tuple[dict[str, Any], list[Token]]:
    """Return the columns that no field of an episode gives, and the tokens that it is found by."""
    tracked = episode.source == OBJECT_MAP
    identity = records.id_of(record)
    text = passage(episode)
    blobs = records.blobs(record).values() if episode.attachments else ()
    ours = not record.get('own_vector')
    # Tags only repeat what the image's vector says, which is the finer evidence.
    labels = [label for label in episode.labels if label not in record.get('tags', ())]
    tokens = terms.tokens(_searched(episode, text, labels)) if text or labels else []
    return {
        'number': identity.number,
        'seq': identity.seq,
        'key': key_hash(record['key']) if 'key' in record else 0,
        'size': min(2**32 - 1, _RECORD_BYTES + len(text) + sum(blob.size for blob in blobs)),
        'gist': _gist(episode, tokens),
        'measured': _measured(record, 'target' if episode.target else 'pose'),
        'amended_later': 'amendments' in record
        and any(records.id_of(one).origin != identity.origin for one in record['amendments']),
        'from_peer': 'peer' in record,
        'drawn': episode.source == DRAWN,
        'wants_reading': _wants_reading(record, episode),
        'witnessed': not (tracked or 'peer' in record or episode.source == DRAWN)
        and not (episode.target and (episode.state or episode.outcome)),
        'says': bool(text) and not tracked,
        'wants_text': ours and bool(text) and not (tracked and episode.kind == OBJECT),
        'has_image': ours and IMAGE in episode.attachments,
        'wants_regions': ours and IMAGE in episode.attachments and 'peer' not in record,
        'wants_object': bool(episode.target and episode.kind in SIGHTINGS)
        and not (tracked or 'peer' in record or records.SIGHTED in record),
        'has_sound': signals.sound_among(episode.attachments) is not None,
        'has_motion': record.get('has_motion', False),
    }, tokens


def is_free_note(episode: Episode) -> bool:
    """Tell whether an episode is a note whose writer gave no field that a model would draw."""
    is_free = not (episode.subject or episode.state or episode.outcome or episode.target)
    return episode.kind == 'note' and bool(episode.text) and is_free and episode.source != DRAWN


def note_digest(note: Episode) -> int:
    """Hash all that decides what is drawn from a note."""
    return zlib.crc32(f'{is_free_note(note)}\0{note.ns}\0{note.text}'.encode())


def _wants_reading(record: Record, episode: Episode) -> bool:
    if 'peer' in record:  # Its own robot reads it.
        return False
    return record[READ_AS] != note_digest(episode) if READ_AS in record else is_free_note(episode)


def _measured(record: Record, name: str) -> float:
    """Return when a record's 'pose' or 'target' was measured, or 0 if it was given."""
    if records.MEASURED not in record and 'amendments' not in record:
        return 0.0
    last = next((part for part in reversed(records.parts(record)) if name in part), record)
    return float(last.get(records.MEASURED, {}).get(name, (0, 0))[1])


def _gist(episode: Episode, tokens: list[Token]) -> int:
    """Hash what an episode says. 'Battery 41%' and 'Battery 87%' agree; aisles 3 and 4 do not."""
    said = [
        term
        for at, (_, term, kind) in enumerate(tokens)
        if kind is not _NUMBER or not phrases.is_measure(tokens, at)
    ]
    fields = (episode.kind, episode.ns, episode.source, episode.outcome, *sorted(episode.labels))
    return zlib.crc32('\0'.join((*fields, *said)).encode())


def _searched(episode: Episode, text: str, labels: list[str]) -> str:
    """Add the fields to the passage. A subject is a phrase of its own, whatever the text says."""
    return '\n'.join(filter(None, (text, episode.subject, episode.state, *labels)))


def _cache(cache: dict[int, Any], slot: int, value: Any) -> None:
    if len(cache) >= _MAX_CACHED:
        cache.clear()
    cache[slot] = value


def _once(names: Iterable[str]) -> dict[str, tuple[int, int]]:
    return dict.fromkeys(names, (1, phrases.FREE))
