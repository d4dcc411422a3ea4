"""What the models add to an episode: its vectors, an image's tags, and its weight by the drives.

The backlog is not a list of its own. It is whatever wants a vector in the model's space and has
none, so it survives a restart, and a change of model refills it.
"""

import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from memory_node import signals
from memory_node.arrays import Slots
from memory_node.config import Config
from memory_node.config.memory import drive
from memory_node.draft import Draft
from memory_node.encoders.encoders import Encoders
from memory_node.encoders.spaces import cells_space
from memory_node.encoders.tagger import ZeroShotTagger
from memory_node.encoders.text import TextEncoder
from memory_node.encoders.waves import WaveEncoder
from memory_node.engine.catalog import Catalog
from memory_node.engine.changes import Changes
from memory_node.episode import INCIDENT_IMPORTANCE, Episode, passage
from memory_node.errors import (
    InvalidInputError,
    MemoryNodeError,
    ModelError,
    NotFoundError,
    TimedOutError,
)
from memory_node.images import IMAGE
from memory_node.prepared_query import words_of
from memory_node.text import phrases, terms
from memory_node.validation import Vector

_RELATED = 0.75  # Of the model's match cosine: a drive is a theme, so it is looser than a query.
_TRIES = 3
_PAUSE_AFTER_FAILURE = 1.0
_RETRY_FAILED_AFTER = 300.0


@dataclass(frozen=True)
class Job:
    """One model's work: the column that marks who wants it, what to read, and the model.

    `embed` gives vectors by space, one of them in `space`. `derive` gives what else a record
    gains from that one.
    """

    of: str
    wanted: str
    space: str
    read: Callable[[int], Any]
    embed: Callable[[Any], dict[str, Vector]]
    derive: Callable[[Any, Vector], dict[str, Any]] = lambda content, vector: {}


class Embedder:
    """Embeds a draft at once, or its episode later on the thread of each model's backlog."""

    def __init__(
        self,
        catalog: Catalog,
        changes: Changes,
        encoders: Encoders,
        tagger: ZeroShotTagger | None,
        config: Config,
    ) -> None:
        self._catalog, self._encoders, self._tagger = catalog, encoders, tagger
        self._drives = Drives(encoders, tagger, config)
        self.backlogs = {job.of: Backlog(catalog, changes, job) for job in self._jobs()}

    def embed_now(self, draft: Draft) -> None:
        """Embed text and sound on the caller's time. That is short, and saves a second commit."""
        encoders, work = self._encoders, list[tuple[str, Any, Any]]()
        if encoders.text and not draft.own_vector:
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

    def _jobs(self) -> Iterator[Job]:
        encoders, attachment = self._encoders, self._catalog.attachment
        if text := encoders.text:
            yield Job('text', 'wants_text', text.space, self._text, _by(text), self._from_text)
        if tagger := self._tagger:
            image, space = partial(attachment, name=IMAGE), tagger.model.space
            yield Job(IMAGE, 'has_image', space, image, self._embed_image, self._from_image)
        sound, vibration = encoders.sound, encoders.vibration
        yield Job(signals.AUDIO, 'has_sound', sound.space, self._clip, _by(sound))
        window = partial(attachment, name=signals.WINDOW)
        yield Job(signals.WINDOW, 'has_motion', vibration.space, window, _by(vibration))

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


def _by(model: TextEncoder | WaveEncoder) -> Callable[[Any], dict[str, Vector]]:
    return lambda content: {model.space: model.embed(content)}


def _passage_of(draft: Draft) -> str:
    return passage(Episode('', **draft.defaults | draft.fields))


class Backlog:
    """Embeds what a `flush` waits for first, then what came in this run, then what it inherited.

    Within each, incidents go first and then the newest.
    """

    def __init__(self, catalog: Catalog, changes: Changes, job: Job) -> None:
        self.last_error = ''
        self._catalog = catalog
        self._changes = changes
        self._job = job
        self._changed = threading.Condition(catalog.lock)
        self._work = threading.Event()
        self._stopped = threading.Event()
        self._failures: Counter[int] = Counter()
        self._awaited: list[Any] = []
        self._inherited = self._numbers_by_slot()
        self._thread = threading.Thread(target=self._run, name=f'memory-{job.of}', daemon=True)
        self._work.set()
        self._thread.start()

    def __len__(self) -> int:
        """Count what came in this run. A store that is embedded anew must not slow the camera."""
        with self._changed:
            return int(self._is_fresh(self.waiting()).sum())

    def wake(self) -> None:
        """Say that there may be new work."""
        if self._catalog.index.columns[self._job.wanted].any():
            self._work.set()

    def pending(self) -> Any:
        """Return the numbers of the episodes that wait now, and try the failed ones again."""
        with self._changed:
            self._failures.clear()
            return self._numbers(self.waiting())

    def wait(self, numbers: Any, until: float | None) -> None:
        """Return when the episodes that `pending` gave are embedded.

        Raises:
            TimedOutError: `time.monotonic()` reached `until` first.
            ModelError: The model keeps failing on one of them.
        """
        with self._changed:
            self._awaited.append(numbers)
            self.wake()
            try:
                while len(left := np.intersect1d(numbers, self._numbers(self.waiting()))):
                    things = f'{len(left)} episodes still wait for the {self._job.of} model'
                    if self._stopped.is_set() or np.isin(left, self._given_up()).any():
                        raise ModelError(f'{things}: {self.last_error or "the memory was closed"}')
                    if until is not None and time.monotonic() >= until:
                        raise TimedOutError(f'flush timed out: {things}')
                    self._changed.wait(1 if until is None else min(1, until - time.monotonic()))
            finally:
                self._awaited = [other for other in self._awaited if other is not numbers]

    def stop(self) -> None:
        """Take no more work. What is left waits in the store."""
        self._stopped.set()
        self._work.set()
        with self._changed:
            self._changed.notify_all()

    def join(self) -> None:
        """Wait for the thread to end."""
        self._thread.join()

    def _run(self) -> None:
        while not self._stopped.is_set():
            if not self._work.wait(_RETRY_FAILED_AFTER):
                self.pending()
            self._work.clear()
            while not self._stopped.is_set() and self._embed_next():
                pass

    def _embed_next(self) -> bool:
        job, columns = self._job, self._catalog.index.columns
        with self._changed:
            slot = self._next()
            if slot is None:
                return False
            number = int(columns['number'][slot])
        try:
            with self._changed:
                content = job.read(slot) if columns['number'][slot] == number else None
            vectors = {} if content is None else job.embed(content)
            derived = job.derive(content, vectors[job.space]) if vectors else {}
            with self._changed:
                # It may have been forgotten, evicted or amended while the model ran.
                still_wanted = columns['number'][slot] == number and len(
                    self.waiting(np.array([slot]))
                )
                if vectors and still_wanted and job.read(slot) == content:
                    self._changes.embed(slot, vectors, job.of, derived)
                self.last_error = ''
                self._changed.notify_all()
        except InvalidInputError:  # Such as a clip of silence. No model will do better later.
            with self._changed:
                if columns['number'][slot] == number:
                    columns[job.wanted][slot] = False
                self._changed.notify_all()
        except MemoryNodeError as error:
            with self._changed:
                self.last_error = str(error)
                self._failures[number] += 1
                self._changed.notify_all()
            self._stopped.wait(_PAUSE_AFTER_FAILURE * self._failures[number])
        return True

    def _next(self) -> int | None:
        columns = self._catalog.index.columns
        slots = self.waiting()
        if self._failures:
            slots = slots[~np.isin(self._numbers(slots), self._given_up())]
        if not len(slots):
            return None
        if self._awaited:
            awaited = np.isin(self._numbers(slots), self._awaited[0])
            slots = slots[awaited] if awaited.any() else slots
        fresh = self._is_fresh(slots)
        slots = slots[fresh] if fresh.any() else slots
        incidents = columns['importance'].take(slots) >= np.float32(INCIDENT_IMPORTANCE)
        slots = slots[incidents] if incidents.any() else slots
        return int(slots[columns['stamp'].take(slots).argmax()])

    def waiting(self, among: Slots | None = None) -> Slots:
        """Return the slots that lack a vector. The caller holds the catalog's lock."""
        return self._catalog.index.unembedded(self._job.wanted, self._job.space, among)

    def _numbers_by_slot(self) -> Any:
        """Return the number of each slot that waits, and 0 for the others up to the last."""
        with self._changed:
            slots = self.waiting()
            numbers = self._numbers(slots)
        by_slot = np.zeros(slots.max(initial=0) + 1, numbers.dtype)
        by_slot[slots] = numbers
        return by_slot

    def _is_fresh(self, slots: Slots) -> Any:
        return self._numbers(slots) != self._inherited.take(slots, mode='clip')

    def _numbers(self, slots: Slots) -> Any:
        return self._catalog.index.columns['number'].take(slots)

    def _given_up(self) -> list[int]:
        return [number for number, count in self._failures.items() if count >= _TRIES]
