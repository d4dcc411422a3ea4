"""The memory itself, without ROS."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from memory_node import draft, images, signals, validation
from memory_node.config import Config
from memory_node.engine import advising, nearest, recalling, stats
from memory_node.engine.archive import not_found
from memory_node.engine.asking import Asking
from memory_node.engine.engine import Engine
from memory_node.engine.timeline import Clock
from memory_node.episode import Episode, check_pose
from memory_node.errors import InvalidInputError, LimitError, MemoryNodeError, UnavailableError
from memory_node.geometry import Geo, Pose
from memory_node.images import IMAGE, BgrImage
from memory_node.index import filtering
from memory_node.knowledge import lessons, procedures, routes, sequence, states
from memory_node.query import Filters, Names, Query, Scope, check_k, check_space
from memory_node.results import (
    Answer,
    Consolidation,
    Context,
    Lesson,
    Outcomes,
    Procedure,
    Route,
    State,
)
from memory_node.sleep import cycle


class Memory:
    """A store of episodes, and the ways to recall them. Threads may share one.

    Every method raises only `MemoryNodeError`s.
    """

    def __init__(self, core: Engine, scope: Scope | None = None) -> None:
        """Use `Memory.open`."""
        self._core = core
        self._scope = scope or Scope()

    @classmethod
    def open(
        cls,
        path: str | os.PathLike[str],
        config: Config | None = None,
        *,
        read_only: bool = False,
        clock: Clock | None = None,
    ) -> 'Memory':
        """Open the store in the folder `path`, or make one if that is absent or empty.

        Args:
            path: The store's folder.
            config: The settings; by default, `Config()`.
            read_only: Open beside a writer. Nothing is then stored, embedded or reinforced.
            clock: Gives the time in seconds; by default, the system's.

        Raises:
            StoreError: The folder is not a store, has a newer format, is damaged, or has a writer.
        """
        if not isinstance(path, str | os.PathLike) or not os.fspath(path) or '\0' in str(path):
            raise InvalidInputError(f'the store must be the path of a folder, not {path!r}')
        if config is not None and not isinstance(config, Config):
            raise InvalidInputError(f'config must be a Config, not {validation.shown(config)}')
        folder = Path(path).expanduser().resolve()
        return cls(Engine(folder, config or Config(), read_only=read_only, clock=clock))

    def close(self) -> None:
        """Put all on disk and release the store. Embedding goes on when it is next opened."""
        if not self._scope.own:
            self._core.close()

    def scoped(self, ns: str, read: Names = None) -> 'Memory':
        """Return this memory for a caller that writes to `ns`, and reads it and `read` only.

        Closing what is returned does nothing.
        """
        return Memory(self._core, self._scope.narrowed(ns, read))

    def __enter__(self) -> 'Memory':
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __len__(self) -> int:
        archive = self._core.archive()
        if not self._scope.readable:
            return archive.views.columns.count
        with archive.lock:
            return len(filtering.select(archive.views, Filters(namespaces=self._scope.readable)))

    def __bool__(self) -> bool:
        return True

    def remember(self, text: str = '', *, durable: bool = True, **fields: Any) -> str:
        """Store one episode and return its id.

        Args:
            text: What happened.
            durable: Return only when it is on disk. Otherwise it is found at once, and is on disk
                within `Config.commit_period`.
            **fields: Any field of `Episode` but `id`, and these:
                `image`, a BGR array or the bytes of a JPEG or PNG;
                `audio`, the bytes of a WAV file;
                `embedding`, the caller's own vector, in `space` (by default 'custom');
                `attachments`, names to bytes or to (bytes, media type);
                `key`, which makes a repeat return the first id and store nothing;
                `goal_id`, the UUID of an action's goal, whose one episode these fields join.
        """
        return self._add([self._draft({'text': text, **fields})], durable)[0]

    def remember_many(
        self, episodes: Iterable[Mapping[str, Any]], *, durable: bool = True
    ) -> list[str]:
        """Store many, each a dict of `remember`'s arguments. One bad dict stores none."""
        if isinstance(episodes, str | Mapping) or not isinstance(episodes, Iterable):
            raise InvalidInputError('episodes must be a list of dicts')
        drafts = []
        for at, arguments in enumerate(episodes):
            if at == validation.MAX_BATCH:
                raise LimitError(f'a batch may have at most {validation.MAX_BATCH} episodes')
            try:
                drafts.append(self._draft(arguments))
            except MemoryNodeError as error:
                raise type(error)(f'episode {at}: {error}') from None
        return self._add(drafts, durable)

    def amend(self, id: str, *, durable: bool = True, **fields: Any) -> None:
        """Add to an episode, with the fields that `remember` takes.

        `labels`, `links`, `rejected`, `attributes` and `attachments` join those that it has. Any
        other field replaces its value.
        """
        recorder = self._core.recorder()
        changes = draft.refuse_grants(draft.of_changes(self._scope.writing(fields, new=False)))
        if not (changes.fields or changes.attachments or changes.vectors):
            raise InvalidInputError('the amendment is empty: give a field to add')
        self._core.complete([changes], new=False)
        self._require(id, self._scope.own)
        recorder.amend(id, changes, durable=durable)

    def forget(self, id: str) -> None:
        """Delete an episode for good, unless `Config.allow_forget` is off."""
        if not self._core.config.allow_forget:
            raise UnavailableError('forget is switched off: allow_forget is false')
        self._require(id, self._scope.own)
        self._core.recorder().forget(id)

    def flush(self, timeout: float | None = None) -> None:
        """Return when all that was stored before this call is embedded and on disk.

        Raises:
            TimedOutError: Embedding took more than `timeout` seconds. It goes on.
            ModelError: A model keeps failing. The episodes are on disk.
        """
        seconds = None if timeout is None else validation.number('timeout', timeout, 0, 1e9)
        if not self._core.store.read_only:
            self._core.recorder().flush(seconds)

    def recall(
        self,
        text: str = '',
        *,
        image: BgrImage | bytes | None = None,
        audio: bytes | None = None,
        like: str | None = None,
        embedding: Any = None,
        space: str | None = None,
        k: int = 10,
        near: Pose | Geo | str | None = None,
        radius: float | None = None,
        since: float | None = None,
        until: float | None = None,
        kinds: Names = None,
        labels: Names = None,
        subject: str | None = None,
        outcome: str | None = None,
        namespaces: Names = None,
        order: str = 'relevance',
        reinforce: bool = True,
        deadline: float | None = None,
    ) -> Answer:
        """Find episodes by words, picture or embedding, among those that pass the filters.

        Args:
            text: Words to look for, in text and in pictures.
            image: A picture to look for: a BGR array, or the bytes of a JPEG or PNG.
            audio: A sound to look for: the bytes of a WAV file.
            like: The id of an episode to find others like: by its sound and its vibration if it
                has either, and else by its picture and its text.
            embedding: The caller's own vector. No model then encodes `text`.
            space: The space of `embedding`; by default 'custom'.
            k: The most hits to return.
            near: Only episodes within `radius` of this position, or of the place of this name.
            radius: In metres; by default `Config.near_radius`, or any when ordering by nearest.
            since: Only episodes last seen at or after this time.
            until: Only episodes that began at or before this time.
            kinds: Only episodes of any of these kinds.
            labels: Only episodes with all of these labels.
            subject: Only episodes about this.
            outcome: Only actions that ended so.
            namespaces: Only episodes in any of these.
            order: 'relevance' returns the best `k`, matching or not. 'latest', 'earliest' and
                'nearest' return matches only.
            reinforce: Count this as a use of the hits that match.
            deadline: Seconds after which a model is skipped instead of waited for.
        """
        if audio is not None:
            signals.check_wav(audio)
        if like:
            self._require(like, self._scope.readable)
        namespaces = self._reading(namespaces)
        query = Query(
            Filters(near, radius, since, until, kinds, labels, subject, outcome, namespaces),
            '' if text is None else text,
            None if image is None else images.as_file(image)[0],
            None if embedding is None else validation.unit_vector(embedding),
            check_space(space, embedding),
            k,
            order,
            deadline,
            None if audio is None else bytes(audio),
            like or '',
        )
        return recalling.recall(self._core, query, reinforce=reinforce)

    def nearest(
        self,
        embedding: Any,
        k: int = 10,
        *,
        space: str | None = None,
        near: Pose | Geo | str | None = None,
        radius: float | None = None,
        since: float | None = None,
        until: float | None = None,
        kinds: Names = None,
        labels: Names = None,
        subject: str | None = None,
        outcome: str | None = None,
        namespaces: Names = None,
    ) -> list[tuple[str, float]]:
        """Return the ids and cosines of the `k` most similar vectors, with `recall`'s filters."""
        vector, k = validation.unit_vector(embedding), check_k(k)
        space, namespaces = check_space(space, vector), self._reading(namespaces)
        filters = Filters(near, radius, since, until, kinds, labels, subject, outcome, namespaces)
        return nearest.search(self._core, vector, k, space, filters)

    def ask(
        self,
        question: str,
        *,
        here: Pose | Geo | None = None,
        namespaces: Names = None,
        k: int = 10,
        reinforce: bool = True,
        deadline: float | None = None,
    ) -> Answer:
        """Answer an English question by one of the other calls. `here` is the robot's position.

        The episode that answers is the first hit. `Answer.understood` shows the call.
        """
        if not validation.text('question', question, validation.MAX_QUESTION_BYTES).strip():
            raise InvalidInputError('the question is empty')
        here = here if here is None or isinstance(here, Geo) else check_pose('here', here)
        deadline = None if deadline is None else validation.number('deadline', deadline, 0, 86_400)
        asking = Asking(
            self._core, here, self._reading(namespaces), check_k(k), reinforce, deadline
        )
        return asking.answer(question)

    def state(self, subject: str, *, at: float | None = None, namespaces: Names = None) -> State:
        """Return what holds for a subject now, or what held `at` an earlier time."""
        moment = None if at is None else self._core.stored_time(validation.number('at', at))
        with self._core.ground() as ground:
            return states.state(
                ground, _name('subject', subject), moment, self._reading(namespaces)
            )

    def lesson(self, subject: str, *, namespaces: Names = None) -> Lesson | None:
        """Return a subject's latest run of failures and what ended it; None if it never failed."""
        with self._core.ground() as ground:
            return advising.lesson(
                ground, _name('subject', subject), Filters(namespaces=self._reading(namespaces))
            )

    def outcomes(self, subject: str = '', *, place: str = '', namespaces: Names = None) -> Outcomes:
        """Count how actions ended: all, a subject's, or a named place's. Evicted ones count."""
        subject, place = validation.word('subject', subject), validation.word('place', place)
        with self._core.ground() as ground:
            return lessons.outcomes(ground, subject, place, self._reading(namespaces))

    def attempts(
        self,
        goal: str = '',
        *,
        image: BgrImage | bytes | None = None,
        near: Pose | Geo | str | None = None,
        radius: float | None = None,
        namespaces: Names = None,
        k: int = 10,
        deadline: float | None = None,
    ) -> Answer:
        """Return the ended actions most like one about to be tried; `.outcomes` counts them.

        Args:
            goal: Their subject, or words of theirs.
            image: What the robot sees now.
            near: Where the robot is, or is going.
        """
        picture = None if image is None else images.as_file(image)[0]
        filters = Filters(near, radius, namespaces=self._reading(namespaces))
        query = Query(filters, goal, picture, k=k, deadline=deadline, text_in_pictures=False)
        return recalling.similar_attempts(self._core, query)

    def route(self, place: str, *, namespaces: Names = None) -> Route | None:
        """Return the latest way to a named place that succeeded, and what blocks it now."""
        with self._core.ground() as ground:
            return routes.route(ground, _name('place', place), self._reading(namespaces))

    def context(self, id: str, *, k: int = 3, kinds: Names = None) -> Context:
        """Return the `k` episodes just before and after one, of `kinds`, and its chain of links."""
        archive = self._core.archive()
        with self._core.ground(archive) as ground:
            slot, episode = archive.slot_of(id), self.get(id)
            of_kinds = () if kinds is None else validation.words('kinds', kinds)
            return sequence.context(
                ground, slot, episode, check_k(k), of_kinds, self._scope.readable
            )

    def reminders(
        self, here: Pose | Geo | None = None, *, doing: str = '', namespaces: Names = None
    ) -> Answer:
        """Return what is worth knowing at a position, and for a goal's subject, without a query."""
        filters = Filters(here, namespaces=self._reading(namespaces))
        return advising.reminders(self._core, filters, validation.word('doing', doing))

    def feedback(self, id: str, *, helped: bool) -> None:
        """Say that a hit helped, which strengthens it, or misled, which makes it less reliable."""
        recorder = self._core.recorder()
        self._require(id, self._scope.readable)
        recorder.usage.judge(id, self._core.now(), helped=validation.flag('helped', helped))
        recorder.committer.commit()

    def consolidate(self) -> Consolidation:
        """Run one sleep cycle. Other threads can recall and remember meanwhile."""
        return cycle.run(self._core)

    def procedures(
        self, subject: str = '', *, failure: str = '', namespaces: Names = None
    ) -> list[Procedure]:
        """Return what has been learnt to fix a subject's failures, or one in words; best first."""
        subject, failure = validation.word('subject', subject), validation.text('failure', failure)
        with self._core.ground() as ground:
            return procedures.offered(ground, subject, failure, self._reading(namespaces))

    def approve(self, id: str, level: str, *, bounds: Mapping[str, str] | None = None) -> Procedure:
        """Set a procedure's level. This is an operator's call; 'automatic' needs `bounds`."""
        self._require(id, self._scope.own)
        return advising.approve(self._core, self.get(id), level, bounds or {})

    def get(self, id: str) -> Episode:
        """Return an episode.

        Raises:
            NotFoundError: It never existed, or was forgotten or evicted.
        """
        self._require(id, self._scope.readable)
        archive = self._core.archive()
        with archive.lock:
            episode = archive.episode(archive.slot_of(id), strict=True)
        if episode is None:
            raise not_found(id)
        return episode

    def attachment(self, id: str, name: str) -> bytes:
        """Return the data of one of an episode's attachments."""
        self._require(id, self._scope.readable)
        archive = self._core.archive()
        with archive.lock:
            return archive.attachment(archive.slot_of(id), validation.word('attachment name', name))

    def image(self, id: str) -> BgrImage:
        """Return an episode's picture as a BGR array."""
        return images.decode(self.attachment(id, IMAGE))

    def stats(self) -> dict[str, Any]:
        """Return figures about the store and the models, and any warnings."""
        return stats.gather(self._core)

    def _reading(self, namespaces: Names) -> tuple[str, ...]:
        return self._scope.reading(namespaces) or self._core.world()

    def _require(self, id: str, namespaces: tuple[str, ...]) -> None:
        """Take an episode outside some namespaces, if there are any, to be absent."""
        if namespaces:
            archive = self._core.archive()
            with archive.lock:
                columns = archive.views.columns
                ns = columns.name(columns['ns'][archive.slot_of(id)])
            if ns not in self._scope.readable:
                raise not_found(id)
            if ns not in namespaces:
                raise InvalidInputError(f'{id} is in {ns!r}, which this caller may only read')

    def _draft(self, arguments: Mapping[str, Any]) -> draft.Draft:
        new = draft.refuse_grants(draft.of_episode(self._scope.writing(arguments)))
        if not new.merges:
            new.key = self._core.key_in(new.fields.get('ns'), new.key)
        return new

    def _add(self, drafts: list[draft.Draft], durable: bool) -> list[str]:
        recorder = self._core.recorder()
        self._core.complete(drafts, new=True)
        return recorder.add(drafts, durable=durable)


def _name(what: str, value: str) -> str:
    if not validation.word(what, value).strip():
        raise InvalidInputError(f'the {what} is empty')
    return value


def engine_of(memory: Memory) -> Engine:
    """Give the package's own node and perception what the public calls do not."""
    return memory._core
