"""The memory itself, without ROS."""

import os
import time
from collections.abc import Callable, Iterable, Mapping
from functools import partial, wraps
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar, cast

from memory_node import draft, erasing, images, signals, validation
from memory_node.config import Config
from memory_node.episode import OUTCOMES, Episode, check_position
from memory_node.errors import InvalidInputError, LimitError, MemoryNodeError, UnavailableError
from memory_node.geometry import Geo, Pose
from memory_node.images import IMAGE, BgrImage
from memory_node.query import (
    EVERYTHING,
    ORDERS,
    EpisodeId,
    Filters,
    Names,
    Query,
    Scope,
    Timestamp,
    VectorLike,
    WavBytes,
    check_k,
    check_space,
)
from memory_node.reader import Reader, Snapshot, not_found, require, resolve
from memory_node.results import (
    LEVELS,
    Answer,
    Consolidation,
    Context,
    Lesson,
    Outcomes,
    Procedure,
    Route,
    Situation,
    State,
    Story,
)


class _LazyModule:
    """A planner's client reads the signatures here with only NumPy, so the rest loads on use."""

    def __init__(self, name: str) -> None:
        self._name = f'memory_node.{name}'

    def __getattr__(self, name: str) -> Any:
        return vars(self).setdefault(name, getattr(import_module(self._name), name))


if TYPE_CHECKING:
    from memory_node import consolidation, derived, engine, language, recall
    from memory_node.prepared_query import PreparedQuery
    from memory_node.questions import asking
    from memory_node.storage import runs
else:
    consolidation, derived = _LazyModule('consolidation'), _LazyModule('derived')
    engine, recall = _LazyModule('engine'), _LazyModule('recall')
    language = _LazyModule('language')
    asking, runs = _LazyModule('questions.asking'), _LazyModule('storage.runs')


_Method = TypeVar('_Method', bound=Callable[..., Any])


def _even_while_rebuilding(method: _Method, *, by_id: bool = False) -> _Method:
    """Let a call answer while the indexes are being rebuilt. Any other waits for that to end."""

    @wraps(method)
    def call(self: 'Memory', /, *args: Any, **kwargs: Any) -> Any:
        waits = not by_id and kwargs.get('deadline') is None
        work = partial(method, self, *args, **kwargs)
        result, unread = engine_of(self).reader.attempt(work, waits=waits)
        return recall.doubted(result, unread) if unread else result

    return cast(_Method, call)


def _by_id(method: _Method) -> _Method:
    """An episode is found by its id whether or not it has been indexed."""
    return _even_while_rebuilding(method, by_id=True)


class Memory:
    """A store of episodes, and the ways to recall them. Threads may share one.

    Every method raises only `MemoryNodeError`s. For those in `calls.Calls`, the docstring is also
    memctl's help and what a language model reads; `calls.py` describes the common arguments.
    """

    def __init__(self, core: 'engine.Engine', scope: Scope | None = None) -> None:
        """Use `Memory.open`."""
        self._engine = core
        self._reader: Reader = core.reader
        self._encoder = recall.QueryEncoder(core.encoders, core.tagger, core.config)
        self._scope = scope or Scope()

    @classmethod
    def open(
        cls,
        path: str | os.PathLike[str],
        config: Config | None = None,
        *,
        read_only: bool = False,
        clock: 'engine.Clock | None' = None,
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
        return cls(engine.Engine(folder, config or Config(), read_only=read_only, clock=clock))

    @classmethod
    def open_archive(
        cls, dsn: str, config: Config | None = None, *, clock: 'engine.Clock | None' = None
    ) -> 'Memory':
        """Open a fleet's archive, to read, forget and erase.

        Hits name their robot, and `robots` narrows a call.

        Args:
            dsn: Such as postgresql://USER@HOST/DATABASE.
            config: The settings; by default, `Config()`. Its models must be the robots'.
            clock: Gives the time in seconds; by default, the system's.

        Raises:
            StoreError: It cannot be reached, is empty, or has a newer schema.
        """
        if config is not None and not isinstance(config, Config):
            raise InvalidInputError(f'config must be a Config, not {validation.shown(config)}')
        if not isinstance(dsn, str):  # It is not shown, as it may hold a password.
            raise InvalidInputError("the archive's DSN must be a string")
        import_module('memory_node.archive.database').require_libraries()  # A layer above this
        opened = import_module('memory_node.archive.memory').open_archive
        return cast(Memory, opened(dsn, config or Config(), clock))

    def close(self) -> None:
        """Put all on disk and release the store. Embedding goes on when it is next opened."""
        if not self._scope.own:
            self._engine.close()

    def scoped(self, ns: str, read: Names = None) -> 'Memory':
        """Return this memory for a caller that writes to `ns`, and reads it and `read` only.

        Closing what is returned does nothing.
        """
        return type(self)(self._engine, self._scope.narrowed(ns, read))

    def __enter__(self) -> 'Memory':
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __len__(self) -> int:
        readable = self._scope.readable
        with self._reader.snapshot() as snapshot:
            return snapshot.count(Filters(namespaces=readable) if readable else EVERYTHING)

    def __bool__(self) -> bool:
        return True

    def remember(self, /, text: str = '', *, durable: bool = True, **fields: Any) -> str:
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
        return self._engine.writer.add([self._draft({'text': text, **fields})], durable=durable)[0]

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
        return self._engine.writer.add(drafts, durable=durable)

    def amend(self, /, id: EpisodeId, *, durable: bool = True, **fields: Any) -> None:
        """Add to an episode, with the fields that `remember` takes.

        `labels`, `links`, `rejected`, `attributes` and `attachments` join those that it has. Any
        other field replaces its value.
        """
        writer = self._engine.writer
        changes = draft.refuse_grants(draft.of_changes(self._scope.writing(fields, new=False)))
        if not (changes.fields or changes.attachments or changes.vectors):
            raise InvalidInputError('the amendment is empty: give a field to add')
        self._require(id, self._scope.own)
        writer.amend(id, changes, durable=durable)

    def forget(self, id: EpisodeId) -> None:
        """Delete an episode for good, unless `Config.allow_forget` is off."""
        self._require_allowed('forget')
        self._require(id, self._scope.own)
        self._engine.writer.forget(id)

    def erase(
        self,
        text: str = '',
        *,
        near: Pose | Geo | str | None = None,
        radius: float | None = None,
        since: Timestamp = None,
        until: Timestamp = None,
        kinds: Names = None,
        labels: Names = None,
        subject: str | None = None,
        outcome: Annotated[str | None, OUTCOMES] = None,
        namespaces: Names = None,
        state: str | None = None,
        not_kinds: Names = None,
        robots: Names = None,
        k: int = 10,
        yes: bool = False,
    ) -> Answer:
        """Delete all that passes some filters, and leave none of its bytes in the store's folder.

        It forgets each episode, on other robots too, and then writes the store's file anew.
        `count` is how many pass. Without `yes` nothing is deleted, and the hits are the newest.

        Args:
            text: Only episodes with all of these words. No model is asked.
            radius: Metres around `near`; by default `near_radius`.
            labels: Only episodes with all of these labels.
            subject: Only episodes about this, such as 'north corridor' or 'dock'.
            outcome: Only actions that ended this way.
            state: Only reports of this value, such as 'open'.
            not_kinds: Only episodes of none of these kinds.
            k: The most episodes to show.
            yes: Really delete them.
        """
        if robots:
            raise _no_robots()
        given: dict[str, Any] = {
            'text': text,
            'near': near,
            'radius': radius,
            'since': since,
            'until': until,
        }
        given |= {'kinds': kinds, 'labels': labels, 'subject': subject, 'outcome': outcome}
        given |= {'namespaces': namespaces, 'state': state, 'not_kinds': not_kinds}
        filters, k = erasing.filters_of(given), check_k(k)
        own = Scope(self._scope.own, self._scope.own or self._scope.readable)
        filters.namespaces = own.reading(filters.namespaces) or self._reading(None)
        if validation.flag('yes', yes):
            self._require_allowed('erase')
            count = self._engine.writer.erase(lambda snapshot: erasing.select(snapshot, filters))
            return Answer('found' if count else 'none', [], count, f'Erased {_episodes(count)}.')
        with self._reader.snapshot() as snapshot:
            rows = erasing.select(snapshot, filters)
            hits, count = snapshot.as_hits(snapshot.read(rows[:k])), len(rows)
        return Answer('found' if count else 'none', hits, count, f'Would erase {_episodes(count)}.')

    def flush(self, timeout: float | None = None) -> None:
        """Return when all that was stored before this call is embedded and on disk.

        Raises:
            TimedOutError: Embedding took more than `timeout` seconds. It goes on.
            ModelError: A model keeps failing. The episodes are on disk.
        """
        seconds = None if timeout is None else validation.number('timeout', timeout, 0, 1e9)
        if not self._engine.read_only:
            self._engine.writer.flush(seconds)

    @_even_while_rebuilding
    def recall(
        self,
        text: str = '',
        *,
        image: BgrImage | bytes | None = None,
        audio: WavBytes = None,
        like: str | None = None,
        embedding: VectorLike = None,
        space: str | None = None,
        k: int = 10,
        near: Pose | Geo | str | None = None,
        radius: float | None = None,
        since: Timestamp = None,
        until: Timestamp = None,
        kinds: Names = None,
        labels: Names = None,
        subject: str | None = None,
        outcome: Annotated[str | None, OUTCOMES] = None,
        namespaces: Names = None,
        order: Annotated[str, ORDERS] = 'relevance',
        reinforce: bool = True,
        deadline: float | None = None,
        state: str | None = None,
        not_kinds: Names = None,
        around: bool = False,
        robots: Names = None,
    ) -> Answer:
        """Find what the robot saw, did or was told, by words, place and time.

        Filters alone are a whole query. For 'where did I last see it', use order 'latest'.

        Args:
            text: What to look for, in text and in images.
            image: An image to look for: a JPEG or PNG, or in Python a BGR array.
            audio: A WAV file to look for.
            like: The id of an episode to find others like: by its sound and its vibration if it
                has either, and else by its image and its text.
            embedding: The caller's own vector. No model then encodes `text`.
            space: The space of `embedding`; by default 'custom'.
            radius: Metres around `near`; by default `near_radius`, or any if ordered by nearest.
            labels: Only episodes with all of these labels.
            subject: Only episodes about this, such as 'north corridor' or 'dock'.
            outcome: Only actions that ended this way.
            order: 'relevance' returns the best, matching or not; the others, matches only.
            reinforce: Count this as a use of the hits that match.
            state: Only reports of this value, such as 'open'.
            not_kinds: Only episodes of none of these kinds.
            around: A place that `text` names reaches at least `near_radius`.
        """
        if robots:
            raise _no_robots()
        if audio is not None:
            signals.check_wav(audio)
        if like:
            self._require(like, self._scope.readable)
        named = self._scope.reading(namespaces)
        filters = Filters(
            near, radius, since, until, kinds, labels, subject, outcome, None, not_kinds
        )
        if state is not None and validation.word('state', state):
            filters.states = (state.strip().casefold(),)
        arguments = (
            '' if text is None else text,
            None if image is None else images.as_file(image)[0],
            None if embedding is None else validation.unit_vector(embedding),
            check_space(space, embedding),
            k,
            order,
            deadline,
            None if audio is None else bytes(audio),
            like or '',
            self._engine.config.near_radius if around else 0.0,
        )
        with self._reader.snapshot() as snapshot:
            filters.namespaces = named or snapshot.world()
            filters.robots = snapshot.named_robots
            query = Query(filters, *arguments)
            if not query.has_content:  # No model is waited for, so this snapshot serves.
                return self._recalled(snapshot, recall.without_content(snapshot, query), reinforce)
        prepared = self._encoder.prepare(self._reader, query)
        with self._reader.snapshot() as snapshot:
            return self._recalled(snapshot, prepared, reinforce)

    @_even_while_rebuilding
    def locate(
        self,
        text: str = '',
        *,
        here: Pose | Geo | None = None,
        near: Pose | Geo | str | None = None,
        radius: float | None = None,
        at: Timestamp = None,
        namespaces: Names = None,
        k: int = 10,
        deadline: float | None = None,
        robots: Names = None,
    ) -> Answer:
        """Tell where a thing is, how many there are, whether it is gone, and where to drive to it.

        Each hit is one object, with its position in `target`. Those that are present come first,
        and `count` counts them. `goal` is a pose that faces the first.

        Args:
            text: The thing's name, such as 'mug'. Empty means every thing that has a name.
            here: The robot's position. The nearest then comes first, and otherwise the surest.
            radius: Metres around `near`; by default `near_radius`.
            at: Tell how things stood at this earlier time.
        """
        if robots:
            raise _no_robots()
        asked = recall.Location(
            validation.text(
                'text', '' if text is None else text, validation.MAX_QUESTION_BYTES
            ).strip(),
            None if here is None else check_position('here', here),
            Filters(near, radius, namespaces=self._reading(namespaces)),
            None if at is None else validation.number('at', at),
            check_k(k),
            None if deadline is None else validation.number('deadline', deadline, 0, 86_400),
        )
        if not self._engine.read_only:
            self._engine.writer.objects.save()
        return recall.locate(self._reader, self._encoder, asked)

    def nearest(
        self,
        embedding: VectorLike,
        k: int = 10,
        *,
        space: str | None = None,
        near: Pose | Geo | str | None = None,
        radius: float | None = None,
        since: Timestamp = None,
        until: Timestamp = None,
        kinds: Names = None,
        labels: Names = None,
        subject: str | None = None,
        outcome: Annotated[str | None, OUTCOMES] = None,
        namespaces: Names = None,
        robots: Names = None,
    ) -> list[tuple[str, float]]:
        """Return the ids and cosines of the `k` most similar vectors, with `recall`'s filters."""
        if robots:
            raise _no_robots()
        vector, k = validation.unit_vector(embedding), check_k(k)
        space = check_space(space, vector)
        filters = Filters(near, radius, since, until, kinds, labels, subject, outcome)

        def search() -> list[tuple[str, float]]:
            with self._reader.snapshot() as snapshot:
                filters.namespaces = self._scope.reading(namespaces) or snapshot.world()
                return snapshot.nearest(vector, space, k, resolve(snapshot, filters))

        return self._engine.reader.retried(search)

    @_even_while_rebuilding
    def ask(
        self,
        question: str,
        *,
        here: Pose | Geo | None = None,
        namespaces: Names = None,
        k: int = 10,
        reinforce: bool = True,
        deadline: float | None = None,
        robots: Names = None,
    ) -> Answer:
        """Answer one short English question, such as 'Where did I last see a pallet?'.

        `understood` shows the call that it became. If that is not what you meant, make the call.

        Args:
            question: The question, in English.
            here: The robot's position, for 'here'.
        """
        if robots:
            raise _no_robots()
        if not validation.text('question', question, validation.MAX_QUESTION_BYTES).strip():
            raise InvalidInputError('the question is empty')
        here = None if here is None else check_position('here', here)
        deadline = None if deadline is None else validation.number('deadline', deadline, 0, 86_400)
        namespaces, k, started = self._reading(namespaces), check_k(k), time.monotonic()
        options = here, namespaces, k, reinforce, deadline
        encoder = asking.local_model(self._engine.encoders)
        with runs.times_as_stored():  # 'In the last hour' is counted from the store's present.
            answer = asking.answer(asking.Inquiry(self, self._reader, encoder, *options), question)
            if self._engine.language is None:
                return answer
            left = deadline and max(0.0, deadline + started - time.monotonic())
            return language.second_reading(
                self, question, answer, here=here, namespaces=namespaces, k=k, deadline=left
            )

    @_even_while_rebuilding
    def state(
        self, subject: str, *, at: Timestamp = None, namespaces: Names = None, robots: Names = None
    ) -> State:
        """Tell what holds for a subject now, or held `at` a time: a door open, a corridor blocked.

        The value is 'unknown' if it was never reported, or the last report is too old to trust.
        """
        if robots:
            raise _no_robots()
        with self._reader.snapshot() as snapshot:
            moment = None if at is None else snapshot.stored_time(validation.number('at', at))
            subject = _name('subject', subject)
            return snapshot.view(derived.States).state(subject, moment, self._reading(namespaces))

    def situation(
        self, at: Timestamp = None, *, namespaces: Names = None, robots: Names = None
    ) -> Situation:
        """Tell where the robot is, its battery and what it is doing, now or `at` a time.

        For now, the pose and the battery are the last known, and their stamps say how old they are.
        """
        if robots:
            raise _no_robots()
        with self._reader.snapshot() as snapshot:
            moment = None if at is None else snapshot.stored_time(validation.number('at', at))
            return recall.situation(snapshot, moment, self._scope.reading(namespaces))

    def story(
        self,
        *,
        since: Timestamp = None,
        until: Timestamp = None,
        namespaces: Names = None,
        robots: Names = None,
    ) -> Story:
        """Tell what happened on a shift: incidents, goals, distance, places and battery.

        An empty `impacts` means that there was none only while `heard` shows that 'imu' was.

        Args:
            since: The start of the span; by default, that of all that is stored.
            until: Its end.
        """
        if robots:
            raise _no_robots()
        span = Filters(since=since, until=until, namespaces=self._scope.reading(namespaces))
        return recall.story(self._reader, span)

    def lesson(
        self,
        subject: str,
        *,
        namespaces: Names = None,
        near: Pose | Geo | str | None = None,
        radius: float | None = None,
        since: Timestamp = None,
        until: Timestamp = None,
        robots: Names = None,
    ) -> Lesson | None:
        """Tell how an action last failed, what was tried in vain, and what fixed it.

        A `procedure` has steps that worked before. An operator has cleared it, within its
        `bounds`, only if its level is 'approved' or 'automatic'.

        Args:
            subject: The action's subject, such as 'dock'; '*' for any.
        """
        if robots:
            raise _no_robots()
        subject = '' if subject == '*' else _name('subject', subject)
        with self._reader.snapshot() as snapshot:
            filters = Filters(near, radius, since, until, namespaces=self._reading(namespaces))
            return snapshot.view(derived.Lessons).lesson(subject, resolve(snapshot, filters))

    def outcomes(
        self,
        subject: str = '',
        *,
        place: str = '',
        namespaces: Names = None,
        near: Pose | Geo | str | None = None,
        radius: float | None = None,
        since: Timestamp = None,
        until: Timestamp = None,
        robots: Names = None,
    ) -> Outcomes:
        """Count how actions ended, by subject and by place.

        Evicted actions count too, unless a position or a time is given.

        Args:
            subject: Only actions with this subject, such as 'dock'.
            place: Only actions in the place of this name.
        """
        if robots:
            raise _no_robots()
        subject, place = validation.word('subject', subject), validation.word('place', place)
        with self._reader.snapshot() as snapshot:
            lessons, namespaces = snapshot.view(derived.Lessons), self._reading(namespaces)
            if near is None and radius is None and since is None and until is None:
                return lessons.outcomes(subject, place, namespaces)
            filters = Filters(near or place or None, radius, since, until, namespaces=namespaces)
            actions = lessons.actions(subject, resolve(snapshot, filters))
            return derived.outcomes_of(snapshot.count_by('outcome', actions))

    @_even_while_rebuilding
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
        robots: Names = None,
    ) -> Answer:
        """Tell how similar attempts ended: those with the same goal, place and scene.

        Args:
            goal: Their subject, or words from their text.
            image: What the robot sees, as a JPEG or PNG image.
        """
        if robots:
            raise _no_robots()
        data = None if image is None else images.as_file(image)[0]
        filters = Filters(near, radius, namespaces=self._reading(namespaces))
        query = Query(filters, goal, data, k=k, deadline=deadline, text_in_images=False)
        prepared = self._encoder.prepare(self._reader, query)
        with self._reader.snapshot() as snapshot:
            return recall.Search(snapshot, prepared, self._engine.encoders).attempts()

    def route(self, place: str, *, namespaces: Names = None, robots: Names = None) -> Route | None:
        """Give the latest way to a place that succeeded, and what blocks it now.

        Args:
            place: A place's name, such as 'loading dock'.
        """
        if robots:
            raise _no_robots()
        with self._reader.snapshot() as snapshot:
            return snapshot.view(derived.Routes).route(
                _name('place', place), self._reading(namespaces)
            )

    def context(self, id: EpisodeId, *, k: int = 3, kinds: Names = None) -> Context:
        """Show what came just before and after an episode, and what it is linked to.

        Args:
            k: The most episodes on each side.
        """
        self._require(id, self._scope.readable)
        of_kinds = () if kinds is None else validation.words('kinds', kinds)
        with self._reader.snapshot() as snapshot:
            row = require(snapshot, id)
            return recall.context(snapshot, row, check_k(k), of_kinds, self._scope.readable)

    @_even_while_rebuilding
    def reminders(
        self, here: Pose | Geo | None = None, *, doing: str = '', namespaces: Names = None
    ) -> Answer:
        """Tell what is worth knowing at a position, or for a goal.

        Args:
            doing: The goal's subject.
        """
        filters = Filters(here, namespaces=self._reading(namespaces))
        doing = validation.word('doing', doing)
        with self._reader.snapshot() as snapshot:
            return recall.reminders(
                snapshot, resolve(snapshot, filters, default_radius=False), doing
            )

    def feedback(self, id: EpisodeId, *, helped: bool) -> None:
        """Say that a hit helped, which strengthens it, or misled, which makes it less reliable."""
        writer = self._engine.writer
        self._require(id, self._scope.readable)
        writer.judge(id, helped=validation.flag('helped', helped))

    def consolidate(self) -> Consolidation:
        """Run one sleep cycle: find insights and procedures, and merge routine episodes."""
        return consolidation.run(self._engine)

    def procedures(
        self, subject: str = '', *, failure: str = '', namespaces: Names = None
    ) -> list[Procedure]:
        """List the steps that have been learnt to fix failures.

        Args:
            subject: Only for this subject, such as 'dock'.
            failure: Only for this failure, in words.
        """
        subject, failure = validation.word('subject', subject), validation.text('failure', failure)
        with self._reader.snapshot() as snapshot:
            return snapshot.view(derived.Procedures).offered(
                subject, failure, self._reading(namespaces)
            )

    def approve(
        self,
        id: EpisodeId,
        level: Annotated[str, LEVELS],
        *,
        bounds: Mapping[str, str] | None = None,
    ) -> Procedure:
        """Set the level of a procedure, as its operator. A node needs `allow_approvals`.

        Args:
            id: The procedure's id.
            bounds: Limits on its use; 'automatic' needs at least one.
        """
        writer = self._engine.writer
        self._require(id, self._scope.own)
        with self._reader.snapshot() as snapshot:
            approval = snapshot.view(derived.Procedures).approval(id, level, bounds or {})
        writer.amend(id, draft.of_changes(approval), durable=True)
        with self._reader.snapshot() as snapshot:
            return snapshot.view(derived.Procedures).get(id)

    @_by_id
    def get(self, id: EpisodeId) -> Episode:
        """Return an episode.

        Raises:
            NotFoundError: It never existed, or was forgotten or evicted.
        """
        self._require(id, self._scope.readable)
        with self._reader.snapshot() as snapshot:
            return snapshot.get(id)

    @_by_id
    def attachment(self, id: EpisodeId, name: str) -> bytes:
        """Return the data of one of an episode's attachments."""
        self._require(id, self._scope.readable)
        with self._reader.snapshot() as snapshot:
            return snapshot.attachment(id, validation.word('attachment name', name))

    def image(self, id: EpisodeId) -> BgrImage:
        """Return an episode's image as a BGR array."""
        return images.decode(self.attachment(id, IMAGE))

    def stats(self) -> dict[str, Any]:
        """Return figures about the store and the models, and any warnings."""
        return self._engine.stats()

    def _recalled(self, snapshot: Snapshot, prepared: 'PreparedQuery', reinforce: bool) -> Answer:
        answer, used = recall.Search(snapshot, prepared, self._engine.encoders).answer()
        if reinforce and not self._engine.read_only:
            self._engine.writer.reinforce(used, together=prepared.query.has_content)
        return answer

    def _reading(self, namespaces: Names) -> tuple[str, ...]:
        if named := self._scope.reading(namespaces):
            return named
        with self._reader.snapshot() as snapshot:
            return snapshot.world()

    def _require_allowed(self, deleting: str) -> None:
        if not self._engine.config.allow_forget:
            raise UnavailableError(f'{deleting} is switched off: allow_forget is false')

    def _require(self, id: EpisodeId, namespaces: tuple[str, ...]) -> None:
        """Raise if the caller is limited to some namespaces, and this episode is in another."""
        if namespaces:
            ns = self._namespace_of(id)
            if ns not in self._scope.readable:
                raise not_found(id)
            if ns not in namespaces:
                raise InvalidInputError(f'{id} is in {ns!r}, which this caller may only read')

    @_by_id
    def _namespace_of(self, id: EpisodeId) -> str:
        with self._reader.snapshot() as snapshot:
            return require(snapshot, id).ns

    def _draft(self, arguments: Mapping[str, Any]) -> draft.Draft:
        new = draft.refuse_grants(draft.of_episode(self._scope.writing(arguments)))
        if not new.merges:
            new.key = draft.key_in(new.fields.get('ns') or self._engine.config.ns, new.key)
        return new


def _no_robots() -> InvalidInputError:
    """An archive takes `robots` before the call gets here."""
    return InvalidInputError("only an archive knows the robots' names; a store has namespaces")


def _episodes(count: int) -> str:
    return f'{count} episode{"s" * (count != 1)}'


def _name(what: str, value: str) -> str:
    if not validation.word(what, value).strip():
        raise InvalidInputError(f'the {what} is empty')
    return value


def engine_of(memory: Memory) -> 'engine.Engine':
    """Return a memory's engine, with its reader and its writer. This is not public."""
    return memory._engine  # noqa: SLF001
