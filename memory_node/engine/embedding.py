"""What the models add to an episode: its vectors, an image's tags, and its weight by the drives."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from memory_node import signals
from memory_node.config import Config
from memory_node.config.memory import drive
from memory_node.draft import Draft
from memory_node.encoders.encoders import Encoders
from memory_node.encoders.server_text import ServerTextEncoder
from memory_node.encoders.spaces import cells_space
from memory_node.encoders.tagger import ZeroShotTagger
from memory_node.encoders.text import TextEncoder
from memory_node.encoders.waves import WaveEncoder
from memory_node.engine.backlog import Backlog, Job
from memory_node.engine.catalog import Catalog
from memory_node.engine.changes import Changes
from memory_node.engine.notes import NoteReader
from memory_node.episode import Episode, passage
from memory_node.errors import (
    InvalidInputError,
    ModelError,
    NotFoundError,
)
from memory_node.images import IMAGE
from memory_node.prepared_query import words_of
from memory_node.text import phrases, terms
from memory_node.validation import Vector

_RELATED = 0.75  # Of the model's match cosine: a drive is a theme, so it is looser than a query.


class Embedder:
    """Embeds a draft at once, or its episode later on the thread of each model's backlog."""

    def __init__(
        self,
        catalog: Catalog,
        changes: Changes,
        encoders: Encoders,
        tagger: ZeroShotTagger | None,
        config: Config,
        more: Iterable[Job],
    ) -> None:
        self._catalog, self._encoders, self._tagger = catalog, encoders, tagger
        self._changes = changes
        self._drives = Drives(encoders, tagger, config)
        notes = NoteReader(catalog, changes, encoders.language, self._wake_text)
        self.backlogs: dict[str, Backlog] = {}
        for job in (*notes.jobs(), *self._jobs(), *more):  # A flush waits for them in this order.
            self.backlogs[job.of] = Backlog(catalog, job)

    def embed_now(self, draft: Draft) -> None:
        """Embed text and sound on the caller's time. That is short, and saves a second commit."""
        encoders, work = self._encoders, list[tuple[str, Any, Any]]()
        if encoders.text and not (draft.own_vector or encoders.text_is_remote):
            work.append(('text', encoders.text, _passage_of(draft)))
        clip, media_type = draft.attachments.get(signals.AUDIO, (b'', ''))
        if media_type == signals.WAV:
            work.append((signals.AUDIO, encoders.sound, clip))
        for of, model, content in work:
            # The backlog tries again, and reports a failure.
            with suppress(ModelError, InvalidInputError):
                if content:
                    draft.vectors[model.space] = model.embed(content)
                    draft.made_of[model.space] = of

    def weigh_drives(self, draft: Draft) -> None:
        """Note in a draft how much its text matters to the mission's priorities."""
        if self._drives:
            model = self._encoders.text
            vector = draft.vectors.get(model.space) if model else None
            text = '\n'.join((_passage_of(draft), *draft.fields.get('labels', ())))
            draft.drive = self._drives.of_text(text, vector)

    def awaits(self, slot: int) -> bool:
        """Tell whether any model has yet to read a slot. The caller holds the catalog's lock."""
        return any(len(backlog.waiting(np.array([slot]))) for backlog in self.backlogs.values())

    def close(self) -> None:
        """Stop the threads and the models."""
        for backlog in self.backlogs.values():
            backlog.stop()
        self._encoders.close()
        for backlog in self.backlogs.values():
            backlog.join()

    def _wake_text(self) -> None:
        if texts := self.backlogs.get('text'):
            texts.wake()

    def _jobs(self) -> Iterator[Job]:
        encoders, attachment = self._encoders, self._catalog.attachment
        if text := encoders.text:
            job = self._job(
                'text', 'wants_text', text.space, self._text, _by(text), self._from_text
            )
            yield replace(job, remote=encoders.text_is_remote)
        if tagger := self._tagger:
            image, space = partial(attachment, name=IMAGE), tagger.model.space
            yield self._job(IMAGE, 'has_image', space, image, self._embed_image, self._from_image)
        sound, vibration = encoders.sound, encoders.vibration
        yield self._job(signals.AUDIO, 'has_sound', sound.space, self._clip, _by(sound))
        window = partial(attachment, name=signals.WINDOW)
        yield self._job(signals.WINDOW, 'has_motion', vibration.space, window, _by(vibration))

    def _job(
        self,
        of: str,
        wanted: str,
        space: str,
        read: Callable[[int], Any],
        embed: Callable[[Any], dict[str, Vector]],
        derive: Callable[[Any, Vector], dict[str, Any]] = lambda content, vector: {},
    ) -> Job:
        """`embed` gives vectors by space; `derive`, what a record gains from that in `space`."""

        def work(content: Any) -> tuple[dict[str, Vector], dict[str, Any]]:
            vectors = embed(content)
            return vectors, derive(content, vectors[space])

        def store(slot: int, _: Any, result: tuple[dict[str, Vector], dict[str, Any]]) -> None:
            self._changes.embed(slot, result[0], of, result[1])

        return Job(of, wanted, space, read, work, store)

    def _embed_image(self, data: bytes) -> dict[str, Vector]:
        assert self._tagger is not None
        space, (whole, cells) = self._tagger.model.space, self._tagger.embed(data)
        return {space: whole} if cells is None else {space: whole, cells_space(space): cells}

    def _text(self, slot: int) -> str:
        return passage(self._read(slot))

    def _clip(self, slot: int) -> bytes:
        name = signals.sound_among(self._read(slot).attachments)
        return self._catalog.attachment(slot, name or signals.AUDIO)

    def _read(self, slot: int) -> Episode:
        if episode := self._catalog.episodes([slot]).get(slot):
            return episode
        raise NotFoundError('an episode that waits to be embedded is damaged')

    def _from_text(self, text: str, vector: Vector) -> dict[str, Any]:
        drive = self._drives.of_text(text, vector) if self._drives else 0
        return {'drive': drive} if drive else {}

    def _from_image(self, data: bytes, vector: Vector) -> dict[str, Any]:
        assert self._tagger is not None
        frames = len(self._catalog.index.vectors.get(self._tagger.model.space) or ())
        gained = {
            'tags': self._tagger.tags(vector, frames),
            'drive': self._drives.of_image(vector, frames),
        }
        return {name: value for name, value in gained.items() if value}


class Drives:
    """Mission priorities. Each method returns the greatest weight of those that fit, or 0."""

    def __init__(self, encoders: Encoders, tagger: ZeroShotTagger | None, config: Config) -> None:
        self._encoders, self._tagger = encoders, tagger
        self._weights = dict(map(drive, config.drives))
        self._terms = {
            words: [w.token.term for w in words_of(terms.tokens(words, query=True)) if w.is_needed]
            for words in self._weights
        }
        self._seen: dict[str, Vector] = {}

    def __bool__(self) -> bool:
        return bool(self._weights)

    def of_text(self, text: str, vector: Vector | None = None) -> float:
        """Weigh a text by its words, and its meaning if it has a vector. 'No leak' is no leak."""
        held, model = phrases.roles(terms.tokens(text)), self._encoders.text
        fitting = [0.0]
        for words, weight in self._weights.items():
            roles = [held[term][1] for term in self._terms[words] if term in held]
            fits = bool(roles) and len(roles) == len(self._terms[words])
            # With some of its words and not others, a text is about one of its things alone.
            if not roles and model and vector is not None:
                fits = float(model.embed_query(words) @ vector) >= _RELATED * model.match_cosine
            if fits and max(roles, default=0) < phrases.NEGATED:
                fitting.append(weight)
        return max(fitting)

    def of_image(self, vector: Vector, frames: int) -> float:
        """Weigh an image, in a store of so many frames."""
        tagger = self._tagger
        if tagger is None or not tagger.model.reads_words:
            return 0.0
        for words in self._weights.keys() - self._seen.keys():
            known = tagger.known(words)
            self._seen[words] = tagger.model.embed_words(words) if known is None else known
        bar = tagger.threshold(frames)
        return max(
            (w for words, w in self._weights.items() if self._seen[words] @ vector >= bar),
            default=0.0,
        )


def _by(model: TextEncoder | ServerTextEncoder | WaveEncoder) -> Callable[[Any], dict[str, Vector]]:
    return lambda content: {model.space: model.embed(content)}


def _passage_of(draft: Draft) -> str:
    return passage(Episode('', **draft.defaults | draft.fields))
