"""An open memory: the store, the models, and the reader and the writer over them."""

from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import numpy as np

from memory_node.config import Config
from memory_node.derived.tallies import Trends
from memory_node.encoders.encoders import Encoders
from memory_node.encoders.spaces import holds_cells
from memory_node.encoders.tagger import ZeroShotTagger
from memory_node.engine import rebuilding
from memory_node.engine.clock import Clock, Timeline
from memory_node.engine.reader import EpisodeReader
from memory_node.engine.sealing import Sealer
from memory_node.engine.snapshot import RunState
from memory_node.engine.writer import EpisodeWriter
from memory_node.episode import OBJECT
from memory_node.errors import StoreError
from memory_node.images import REGIONS
from memory_node.query import EVERYTHING
from memory_node.storage.budget import MIB
from memory_node.storage.folder import FORMAT
from memory_node.storage.store import Store

_WANTED = ('wants_text', 'has_image', 'wants_regions')


class Engine:
    """Opens and closes its parts together. `language` is the user's chat model, or None."""

    def __init__(
        self, path: Path, config: Config, *, read_only: bool, clock: Clock | None, fault: str = ''
    ) -> None:
        """With a `fault`, a store that could not be opened to write is read as far as it can be."""
        self.path = path
        self.read_only = read_only
        self._writer: EpisodeWriter | None = None
        self._sealer: Sealer | None = None
        with ExitStack() as undo:
            self.encoders = Encoders(config)
            undo.callback(self.encoders.close)
            self.language = self.encoders.language
            self.tagger = (
                ZeroShotTagger(self.encoders.image, config) if self.encoders.image else None
            )
            budget = None if fault else config.disk_budget_mb
            self._store = Store(path, budget, read_only=read_only, fault=fault)
            undo.callback(self._store.close)
            self._run = RunState(config, Timeline(simulated=config.use_sim_time))
            self.reader = EpisodeReader(self._store, self._run, clock)
            self._fix_text_dimension()
            if not read_only:
                self._sealer = Sealer(self.reader._local().catalog)
                self._writer = EpisodeWriter(self.reader, self.encoders, self.tagger)
                self._sealer.after_damage = self.reader.rebuilder.start
                self.reader.rebuilder.after_step = self._sealer.keep_up
                self._sealer.start()
            if self.reader.unread:
                self.reader.rebuilder.start()
            undo.pop_all()

    @property
    def config(self) -> Config:
        """The settings. They may be replaced by ones that differ in what can change at run time."""
        return self._run.config

    @config.setter
    def config(self, config: Config) -> None:
        self._run.config = config

    @property
    def writer(self) -> EpisodeWriter:
        """The only way to change the store. Raises `StoreError` if it is read-only or closed."""
        if self._run.closed:
            raise StoreError(f'the memory at {self.path} is closed')
        if self._writer is None:
            raise StoreError(self._store.fault or f'the store {self.path} is open read-only')
        return self._writer

    def announce(self, address: str) -> None:
        """Tell other processes that try to write the store where its writer can be reached."""
        self._store.writer_lock.announce(address)

    def stats(self) -> dict[str, Any]:
        """Return figures about the store and the models as plain data."""
        return self.reader.attempt(self._stats, waits=True)[0]

    def _stats(self) -> dict[str, Any]:
        encoders, store = self.encoders, self._store
        warnings, trouble = encoders.warnings(), store.trouble()
        with self.reader.snapshot(), self.reader._local() as snapshot:
            catalog, index = snapshot.catalog, snapshot.catalog.index
            if self._writer:
                of_commit, of_models = self._writer.errors()
                trouble, warnings = of_commit or trouble, [*warnings, *of_models]
            slots, unread = index.columns.untracked(), catalog.unread
            latest = catalog.latest() if len(slots) else None
            models = encoders.text, encoders.image, encoders.regions
            waiting = [
                index.unembedded(wanted, model.space)
                for wanted, model in zip(_WANTED, models, strict=True)
                if model
            ]
            internal = {
                s
                for s, held in index.vectors.items()
                if holds_cells(s) or held.made_of in (REGIONS, OBJECT)
            }
            figures = {
                'store': str(store.path),
                'format': FORMAT,
                'episodes': len(slots) + catalog.reserved,
                'kinds': index.columns.count_by('kind', slots),
                'pictures': int(index.columns['has_image'].sum()),
                'objects': snapshot.count(EVERYTHING.where(kinds=(OBJECT,), has=('tracked',))),
                'pinned': int(index.columns['pinned'].take(slots).sum()),
                'earliest': float(index.columns['stamp'].take(slots).min()) if latest else None,
                'latest': latest and latest.last_seen,
                'simulated': self.reader.is_simulated(),
                'spaces': {s: n for s, n in snapshot.spaces().items() if s not in internal},
                'backlog': len(np.unique(np.concatenate(waiting))) if waiting else 0,
                'unwritten': len(store.queue),
                'evicted': catalog.evicted['count'],
                'refused': catalog.refused,
                'damaged': len(store.damaged),
                'degraded': bool(trouble),
            }
            warnings = [*warnings, *snapshot.view(Trends).warnings(snapshot.now)]
        if unread:
            warnings.append(f'answers are incomplete: {rebuilding.progress(unread)}')
        if self._sealer and self._sealer.last_error:
            warnings.append(self._sealer.last_error)
        if store.damaged:
            warnings.append(f'{len(store.damaged)} damaged values were left out; see memctl check')
        return figures | {
            'used_mb': round(store.used_bytes() / MIB, 3),
            'disk_budget_mb': store.budget.mb,
            **encoders.status(),
            'warnings': list(dict.fromkeys([trouble, *warnings] if trouble else warnings)),
        }

    def _fix_text_dimension(self) -> None:
        """Have a server's model fail if it no longer fits the vectors that it made before."""
        if (text := self.encoders.text) and self.encoders.text_is_remote:
            with self.reader._local() as snapshot:
                spaces = snapshot.catalog.spaces
                if text.space in spaces.numbers:
                    text.dimension = spaces.all[spaces.numbers[text.space]]['dimension']

    def close(self) -> None:
        """Commit what is queued, and release the models and the store."""
        if self._run.closed:
            return
        rebuilder = self.reader.rebuilder
        try:
            if self._writer and rebuilder.is_worth_waiting_for(self.reader.unread):
                with suppress(StoreError):
                    rebuilder.finish()  # So that the next start has whole files
        finally:
            self._run.closed = True
            rebuilder.stop()
            self._release()

    def _release(self) -> None:
        try:
            if self._writer:
                self._writer.close()
        finally:
            with ExitStack() as rest:
                rest.callback(self._store.close)
                rest.callback(self.encoders.close)
                if self._sealer:
                    self._sealer.close()
