"""Episodes that a language model draws out of notes. They last as long as the note says so."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from memory_node import draft
from memory_node.draft import Draft
from memory_node.encoders.server import ChatModel
from memory_node.engine import facts
from memory_node.engine.backlog import Job
from memory_node.engine.catalog import Catalog
from memory_node.engine.changes import Change, Changes
from memory_node.episode import Episode, Link
from memory_node.errors import InvalidInputError
from memory_node.geometry import Pose
from memory_node.index.index import DRAWN, READ_AS, is_free_note, note_digest
from memory_node.storage.write_queue import Write
from memory_node.text.terms import name_key

_CONFIDENCE = 0.6  # Of the note's own
_VALID_FOR = 3600.0  # Nobody has promised to say when the state ends.


class _Note(NamedTuple):
    """What the model is shown. A note that is only repeated meanwhile need not be read again."""

    text: str
    digest: int


class NoteReader:
    """Stores what a model draws. With or without one, it retracts what has lost its note."""

    def __init__(
        self,
        catalog: Catalog,
        changes: Changes,
        model: ChatModel | None,
        after_store: Callable[[], None],
    ) -> None:
        self._catalog, self._changes, self._model = catalog, changes, model
        self._after_store = after_store
        earlier = changes.after_forget

        def after_forget(episode: Episode) -> None:
            earlier(episode)
            self._retract(episode.id)

        changes.after_forget = after_forget
        catalog.watchers.append(self)

    def jobs(self) -> Iterator[Job]:
        """Yield the work that is done in the background."""
        if self._model:
            steps = self._note, self._read, self._store
            yield Job('notes', 'wants_reading', '', *steps, in_order=True, remote=True)

    def after_put(self, handle: int) -> None:
        """Retract what was drawn from a note that has been amended. See `Watcher`."""
        index = self._catalog.index
        if index.columns['wants_reading'][handle] and index.links.documents:
            self._retract(index.columns.ids(np.array([handle]))[0])

    def before_remove(self, handle: int) -> None:
        """See `Watcher`. What was drawn outlives eviction, as any conclusion does."""

    def _episode(self, slot: int) -> Episode:
        if episode := self._catalog.episodes([slot]).get(slot):
            return episode
        raise InvalidInputError('the note is damaged')

    def _note(self, slot: int) -> _Note:
        note = self._episode(slot)
        is_read = is_free_note(note) and len(note.text) <= facts.MAX_NOTE
        return _Note(note.text if is_read else '', note_digest(note))

    def _read(self, note: _Note) -> list[facts.Fact]:
        if not (note.text and self._model):
            return []
        data = {'note': note.text}
        reply = self._model.fill_in(facts.INSTRUCTIONS, facts.EXAMPLES, data, facts.SCHEMA)
        return facts.grounded(note.text, reply)

    def _store(self, slot: int, read: _Note, found: list[facts.Fact]) -> None:
        note, before = self._episode(slot), self._catalog.record(slot)
        assert before is not None
        self._retract(note.id)  # Of a try that was broken off
        self._end_states(note, found)
        for fact in found:
            if not (fact.state and self._is_reported(fact.subject, note.ns)):
                self._changes.insert([self._draft(note, fact)])
        self._changes.apply(
            Change(slot, before | {READ_AS: read.digest}, Write(), before, own=False)
        )
        self._after_store()

    def _end_states(self, note: Episode, found: list[facts.Fact]) -> None:
        """End the drawn states that a later note speaks of in words that give no new state."""
        columns, words = self._catalog.index.columns, set(name_key(note.text).split())
        restated = {name_key(fact.subject) for fact in found if fact.state}
        held = columns['alive'] & columns['drawn'] & ~columns['from_peer'] & (columns['state'] != 0)
        held &= columns.any_of('ns', [note.ns]) & (columns['stamp'] <= note.stamp)
        held &= columns['last_seen'] + columns['valid_for'] > note.stamp
        for row in map(columns.row, np.flatnonzero(held).tolist()):
            if row.subject not in restated and words.issuperset(row.subject.split()):
                lasted = max(0.0, note.stamp - row.last_seen)
                self._changes.amend(row.id, draft.of_changes({'valid_for': lasted}))

    def _is_reported(self, subject: str, ns: str) -> bool:
        """Tell whether a caller or a topic reports a subject's state, which is then theirs."""
        columns = self._catalog.index.columns
        same = columns.any_of('subject', [name_key(subject)]) & columns.any_of('ns', [ns])
        reports = columns['alive'] & (columns['state'] != 0) & ~columns['tracked']
        return bool((same & reports & ~columns['drawn']).any())

    def _draft(self, note: Episode, fact: facts.Fact) -> Draft:
        assert self._model is not None
        fields: dict[str, Any] = {
            'subject': fact.subject,
            'stamp': note.stamp,
            'last_seen': note.last_seen,
            'ns': note.ns,
            'source': DRAWN,
            'links': [Link('evidence', note.id)],
            'confidence': _CONFIDENCE * note.confidence,
            'attributes': {'model': self._model.name}
            | ({'place': fact.place} if fact.place else {}),
        }
        # A state gets no position: a closed cupboard in an aisle must not bar that aisle.
        if fact.state:
            valid_for = _VALID_FOR if note.valid_for is None else note.valid_for
            return draft.of_episode(fields | {'state': fact.state, 'valid_for': valid_for})
        fields |= {'kind': 'observation', 'text': f'{fact.subject} in {fact.place}'}
        if place := self._catalog.index.places.named(fact.place, (note.ns,)):
            fields['target' if isinstance(place.centre, Pose) else 'geo'] = place.centre
        return draft.of_episode(fields)

    def _retract(self, note_id: str) -> None:
        index = self._catalog.index
        if note_id in index.links:
            slots = index.links.find(note_id).slots
            drawn = self._catalog.episodes(slots[index.columns['drawn'][slots]].tolist())
            for episode in drawn.values():
                if episode.links[0].id == note_id:  # Any other link is a caller's.
                    self._changes.forget(episode.id, own=True)
