"""A `Memory` over the archive. It reads and deletes, and its calls may be of some robots alone."""

from collections.abc import Callable
from functools import partial, wraps
from pathlib import Path
from typing import Any, cast

from memory_node import validation
from memory_node.archive import database
from memory_node.archive.conditions import has
from memory_node.archive.erasure import ArchiveWriter
from memory_node.archive.reader import ArchiveReader
from memory_node.archive.schema import VERSION
from memory_node.archive.sql import all_of
from memory_node.config import Config
from memory_node.encoders.encoders import Encoders
from memory_node.encoders.spaces import holds_cells
from memory_node.encoders.tagger import ZeroShotTagger
from memory_node.engine import Engine
from memory_node.episode import OBJECT
from memory_node.errors import InvalidInputError
from memory_node.images import REGIONS
from memory_node.memory import Memory, engine_of
from memory_node.query import EVERYTHING, Names
from memory_node.questions import robots as by_robot
from memory_node.results import Answer


class ArchiveEngine:
    """What `Memory` needs of an `Engine` in order to read and to delete."""

    read_only = True

    def __init__(self, dsn: str, config: Config, clock: Callable[[], float] | None) -> None:
        self.config, self.address = config, database.address(dsn)
        self.path = Path(self.address)
        self.reader = ArchiveReader(dsn, config, clock)
        self.writer = ArchiveWriter(dsn, self.reader)
        try:
            self.encoders = Encoders(config)
        except BaseException:
            self.reader.close()
            raise
        self.language = self.encoders.language
        self.tagger = ZeroShotTagger(self.encoders.image, config) if self.encoders.image else None

    def stats(self) -> dict[str, Any]:
        """Return the figures that a store has too, and each robot's number of episodes."""
        with self.reader.snapshot() as snapshot:
            txn, count = snapshot.txn, snapshot.count
            earliest, latest = txn.span
            size = txn.value('SELECT pg_database_size(current_database())')
            sizes, lost = snapshot.spaces(), snapshot.evicted_until is not None
            return {
                'store': self.address,
                'format': VERSION,
                'episodes': count(EVERYTHING),
                'robots': dict.fromkeys(snapshot.robots, 0)
                | snapshot.count_by('robot', EVERYTHING),
                'kinds': snapshot.count_by('kind', EVERYTHING),
                'pictures': txn.total(all_of((has('image'), snapshot.scope))),
                'objects': count(EVERYTHING.where(kinds=(OBJECT,), has=('tracked',))),
                'pinned': count(EVERYTHING.where(has=('pinned',))),
                'earliest': earliest,
                'latest': latest,
                'simulated': self.reader.is_simulated(),
                'spaces': {
                    name: sizes[name]
                    for name, space in txn.spaces.items()
                    if not (holds_cells(name) or space.made_of in (REGIONS, OBJECT))
                },
                **dict.fromkeys(('backlog', 'unwritten', 'evicted', 'refused', 'damaged'), 0),
                'degraded': False,
                'used_mb': round(size / 2**20, 3),
                'disk_budget_mb': None,
                **self.encoders.status(),
                'warnings': ['a robot evicted episodes before it had sent them'] * lost
                + list(self.encoders.warnings()),
            }

    def close(self) -> None:
        """Release the connections and the models."""
        self.reader.close()
        self.encoders.close()


def _of_robots(method: Callable[..., Any]) -> Any:
    """Have a question run in one transaction, which sees only the robots that it names."""

    @wraps(method)
    def call(self: Memory, /, *args: Any, robots: Names = None, **kwargs: Any) -> Any:
        names = None if robots is None else tuple(sorted(validation.words('robots', robots)))
        with cast(ArchiveReader, engine_of(self).reader).snapshot(names):
            return method(self, *args, **kwargs)

    return call


def _ask(self: Memory, question: str, **options: Any) -> Answer:
    reader = cast(ArchiveReader, engine_of(self).reader)
    validation.text('question', question, validation.MAX_QUESTION_BYTES)
    return by_robot.answer(question, reader.snapshot, partial(Memory.ask, self, **options))


def _erase(self: Memory, /, *args: Any, robots: Names = None, **kwargs: Any) -> Answer:
    if robots is not None and not validation.words('robots', robots):
        raise InvalidInputError('the filter robots is empty')
    return cast(Answer, _of_robots(Memory.erase)(self, *args, robots=robots, **kwargs))


class ArchiveMemory(Memory):
    """See `Memory.open_archive`."""

    recall = _of_robots(Memory.recall)
    locate = _of_robots(Memory.locate)
    nearest = _of_robots(Memory.nearest)
    ask = _of_robots(wraps(Memory.ask)(_ask))
    state = _of_robots(Memory.state)
    situation = _of_robots(Memory.situation)
    story = _of_robots(Memory.story)
    lesson = _of_robots(Memory.lesson)
    outcomes = _of_robots(Memory.outcomes)
    attempts = _of_robots(Memory.attempts)
    route = _of_robots(Memory.route)
    erase = wraps(Memory.erase)(_erase)


def open_archive(dsn: str, config: Config, clock: Callable[[], float] | None) -> Memory:
    """See `Memory.open_archive`."""
    return ArchiveMemory(cast(Engine, ArchiveEngine(dsn, config, clock)))
