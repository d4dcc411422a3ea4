"""Bringing an export, or another robot's store, into a store."""

from collections import Counter, defaultdict, deque
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from memory_node.config import Config
from memory_node.engine.archive import Archive
from memory_node.engine.engine import Engine
from memory_node.errors import InvalidInputError, StoreError
from memory_node.export import lines
from memory_node.export.contents import Contents, StoreContents, is_simulated
from memory_node.export.reading import Export
from memory_node.export.restoring import Restoring
from memory_node.fleet import parcel as parcels
from memory_node.fleet import vetting
from memory_node.fleet.intake import Intake
from memory_node.fleet.parcel import Run
from memory_node.memory import Memory, engine_of
from memory_node.storage.folder import DATA, SecondWriterError
from memory_node.storage.store import Store
from memory_node.storage.write_queue import Write


class Imported(NamedTuple):
    """Whether the store was restored and not merged into, and `Intake`'s counts."""

    restored: bool
    counts: Counter[str]


def import_into(store: Path, source: Path, config: Config, *, as_peer: bool = False) -> Imported:
    """Restore an export into a store with no episodes, unless `as_peer`. Merge anything else.

    Raises:
        InvalidInputError: The source cannot be used. Nothing of an export was stored.
        StoreError: The store has a writer, or no room.
    """
    if source == store:
        raise InvalidInputError(f'{source} is the store itself')
    with ExitStack() as stack:
        try:
            contents = _open(source, stack)
            core = engine_of(stack.enter_context(_open_target(store, config)))
            if isinstance(contents, Export) and not as_peer:
                restoring = Restoring(core, contents)
                if restoring.is_due():
                    _commit(core, restoring.run())
                    return Imported(True, restoring.counts)
            return Imported(False, _merge(core, contents))
        except OSError as error:
            raise StoreError(f'cannot read {error.filename or source}: {error.strerror}') from None


def _open(source: Path, stack: ExitStack) -> Contents:
    if (source / lines.HEADER).exists():
        export = Export(source)
        export.verify()
        return export
    if (source / lines.EPISODES).exists():
        raise InvalidInputError(f'the export {source} is unfinished: it has no {lines.HEADER}')
    if not (source / DATA).exists():
        raise InvalidInputError(f'{source} is neither an export nor a store')
    opened = Store(source, None, read_only=True)
    stack.callback(opened.close)
    return StoreContents(Archive(opened, simulated=False))


def _open_target(store: Path, config: Config) -> Memory:
    """Open without models. Whatever lacks a vector is embedded when the store is next opened."""
    try:
        return Memory.open(store, replace(config, text_model='none', image_model='none'))
    except SecondWriterError as error:
        if not error.address:
            raise
        raise StoreError(
            f'a node is writing the store {store}; stop it or clean it up, and import again'
        ) from None


def _merge(core: Engine, contents: Contents) -> Counter[str]:
    archive = core.archive()
    held = is_simulated(archive) if archive.views.columns.count else contents.simulated
    intake = Intake(core, simulated=held or core.config.use_sim_time)
    if not intake.suits(contents.simulated):
        theirs, ours = ('simulated', 'real') if contents.simulated else ('real', 'simulated')
        raise InvalidInputError(
            f'the source is of {theirs} time and the store of {ours} time; '
            'to mix them, set sync_mix_simulated=true'
        )
    _commit(core, _merging(intake, contents))
    return intake.counts


def _merging(intake: Intake, contents: Contents) -> Iterator[Write | None]:
    runs: dict[int, Run] = defaultdict(dict)
    for origin, run in contents.runs().items():
        runs[origin] = parcels.run_of(vetting.run(run))
        intake.forget(origin, map(vetting.span, run.get('forgotten', ())))
        intake.correct(origin, runs[origin])
    for parcel in contents.episodes():
        try:
            parcel.record = vetting.record(parcel.record)
        except InvalidInputError:
            intake.counts['unfit'] += 1
        else:
            yield intake.take(parcel, runs)


def _commit(core: Engine, writes: Iterator[Write | None]) -> None:
    """Put writes on disk as they come, and stop at the first that the store has no room for."""
    recorder = core.recorder()
    waiting: deque[Write] = deque()
    for write in filter(None, writes):
        waiting.append(write)
        recorder.keep_up()
        while waiting and waiting[0].done:
            if error := waiting.popleft().error:
                raise error
    recorder.committer.commit(waiting)
