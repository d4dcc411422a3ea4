"""The writing half of an open memory."""

import contextlib
import time
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

from memory_node import signals
from memory_node.config import Config
from memory_node.draft import Draft
from memory_node.engine.archive import Archive
from memory_node.engine.backlog import Backlog, Job
from memory_node.engine.committer import Committer
from memory_node.engine.drives import Drives
from memory_node.engine.spaces import wrong_dimension
from memory_node.engine.usage import Usage
from memory_node.engine.writer import Writer
from memory_node.episode import Episode
from memory_node.errors import InvalidInputError, ModelError, NotFoundError
from memory_node.images import IMAGE
from memory_node.index.views import passage, sound_of
from memory_node.knowledge.ground import Ground
from memory_node.recall.probes import Prober
from memory_node.storage.write_queue import Write
from memory_node.validation import Vector


def no_peers(episode_id: str, names: Sequence[str]) -> None:
    """Fetch nothing."""


class Recorder:
    """Stores drafts, and runs the threads that embed and commit them.

    `fetch(id, names)` gets an episode's attachments from other robots, while sync is on.
    """

    def __init__(
        self, archive: Archive, prober: Prober, config: Config, ground: Callable[[], Ground]
    ) -> None:
        self.fetch: Callable[[str, Sequence[str]], None] = no_peers
        self._archive = archive
        self.encoders = prober.encoders
        self._sight = prober.sight
        self._drives = Drives(prober, config)
        self.writer = Writer(archive, ground)
        self.usage = Usage(archive)
        archive.store.shrink(self.writer)
        self.committer = Committer(archive.store, self.writer, self._save, config.commit_period)
        self.backlogs = {job.of: Backlog(archive, self.writer, job) for job in self._jobs()}

    def add(self, drafts: list[Draft], *, durable: bool) -> list[str]:
        """Store new episodes, with as few commits as their size allows."""
        self._check_dimensions(drafts)
        ids: list[str] = []
        writes: list[Write] = []
        for draft in drafts:
            if durable:
                self._embed_quickly(draft)
            if self._drives:
                self._weigh(draft)
            episode_id, write = self.writer.add(draft)
            ids.append(episode_id)
            writes += [write] if write else []
            if self.committer.is_behind:
                self._settle(writes, durable=durable)
                writes = []
        self._settle(writes, durable=durable)
        return ids

    def amend(self, episode_id: str, draft: Draft, *, durable: bool) -> None:
        """Add to an episode."""
        write = self.writer.amend(episode_id, draft)
        self._settle([write] if write else [], durable=durable)

    def restate(self, episode_id: str, draft: Draft) -> None:
        """Replace fields of a conclusion."""
        self.writer.restate(episode_id, draft)
        self._settle([], durable=False)

    def replace(self, slots: list[int], summary: Draft) -> None:
        """Put a summary in the place of some episodes."""
        self.writer.replace(slots, summary)
        self._settle([], durable=False)

    def forget(self, episode_id: str) -> None:
        """Delete an episode, on disk too."""
        self.writer.forget(episode_id)
        self.committer.commit()

    def keep_up(self) -> None:
        """After changes made through `writer`: commit if much is queued, and start embedding."""
        if self.committer.is_behind:
            self.committer.commit()
        self._settle([], durable=False)

    def flush(self, timeout: float | None) -> None:
        """Return when all that is stored now is embedded and on disk."""
        until = None if timeout is None else time.monotonic() + timeout
        pending = [(backlog, backlog.pending()) for backlog in self.backlogs.values()]
        self.committer.commit()  # Safe on disk even if a model then fails
        for backlog, numbers in pending:
            backlog.wait(numbers, until)
        self.committer.commit()

    def close(self) -> None:
        """Stop the threads and commit what is queued."""
        for backlog in self.backlogs.values():
            backlog.stop()
        self.encoders.close()
        for backlog in self.backlogs.values():
            backlog.join()
        self.committer.stop()
        self.committer.commit()

    def _settle(self, writes: list[Write], *, durable: bool) -> None:
        if durable:
            self.committer.commit(writes)
        elif self.committer.is_behind:
            self.committer.hurry()
        for backlog in self.backlogs.values():
            backlog.wake()

    def _check_dimensions(self, drafts: list[Draft]) -> None:
        """Refuse a batch before any of it is stored."""
        dimensions: dict[str, int] = {}
        for draft in drafts:
            for space, vector in draft.vectors.items():
                self._archive.spaces.check(space, len(vector))
                if dimensions.setdefault(space, len(vector)) != len(vector):
                    raise wrong_dimension(space, len(vector), dimensions[space])

    def _save(self) -> None:
        """Queue what is kept back between commits."""
        self.usage.save()
        with self._archive.lock:
            self._archive.figures.save()

    def _embed_quickly(self, draft: Draft) -> None:
        """Embed on the caller's time, which is short beside a commit's and saves a second one."""
        if self.writer.id_for(draft.key) or (draft.own_vector and not draft.attachments):
            return
        encoders, attachments = self.encoders, draft.attachments
        work: list[tuple[str, Any, Any]] = []
        if encoders.text and not draft.own_vector:
            work.append(
                ('text', encoders.text, passage(Episode('', **draft.defaults | draft.fields)))
            )
        if attachments.get(signals.AUDIO, (b'', ''))[1] == signals.WAV:
            work.append((signals.AUDIO, encoders.sound, attachments[signals.AUDIO][0]))
        for of, model, content in work:
            # The backlog tries again, and reports a failure.
            with contextlib.suppress(ModelError, InvalidInputError):
                if content:
                    draft.vectors[model.space], draft.made_of[model.space] = (
                        model.embed(content),
                        of,
                    )

    def _jobs(self) -> Iterable[Job]:
        encoders, attachment = self.encoders, self._archive.attachment
        if text := encoders.text:
            yield Job(
                'text',
                'wants_text',
                text.space,
                lambda s: passage(self._read(s)),
                text.embed,
                self._of_text,
            )
        if sight := self._sight:
            picture = partial(attachment, name=IMAGE)
            yield Job(
                IMAGE, 'has_picture', sight.model.space, picture, sight.embed, self._of_picture
            )
        sound, vibration = encoders.sound, encoders.vibration
        yield Job(
            signals.AUDIO,
            'has_sound',
            sound.space,
            lambda slot: attachment(slot, sound_of(self._read(slot)) or signals.AUDIO),
            sound.embed,
        )
        window = partial(attachment, name=signals.WINDOW)
        yield Job(signals.WINDOW, 'has_motion', vibration.space, window, vibration.embed)

    def _weigh(self, draft: Draft) -> None:
        model = self.encoders.text
        vector = draft.vectors.get(model.space) if model else None
        text = passage(Episode('', **draft.defaults | draft.fields))
        draft.drive = self._drives.of_text(
            '\n'.join((text, *draft.fields.get('labels', ()))), vector
        )

    def _of_text(self, text: str, vector: Vector) -> dict[str, Any]:
        drive = self._drives.of_text(text, vector) if self._drives else 0
        return {'drive': drive} if drive else {}

    def _of_picture(self, data: bytes, vector: Vector) -> dict[str, Any]:
        assert self._sight is not None
        frames = len(self._archive.views.vectors.get(self._sight.model.space) or ())
        derived = {
            'tags': self._sight.tags(vector, frames),
            'drive': self._drives.of_picture(vector, frames),
        }
        return {name: value for name, value in derived.items() if value}

    def _read(self, slot: int) -> Episode:
        episode = self._archive.episode(slot)
        if episode is None:
            raise NotFoundError('an episode that waits to be embedded is damaged')
        return episode
