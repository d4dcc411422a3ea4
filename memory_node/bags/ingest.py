"""From a bag to a store, through the same perception as live topics."""

import os
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

from memory_node.bags.decoder import Decoder
from memory_node.bags.reader import Bag
from memory_node.bags.report import OTHER_TYPE, BagReport, OnProgress
from memory_node.config import Config
from memory_node.errors import InvalidInputError, TimedOutError
from memory_node.memory import Memory, engine_of
from memory_node.perception import ALREADY_STORED, Perception
from memory_node.places_file import PlacesFile

_MAX_TOPICS_NAMED = 5
_MAX_KEYFRAMES_AHEAD = 16
_PACING_PERIOD = 0.25  # Of the bag's time
_POLL_PERIOD = 0.01
_STALLED_AFTER = 60.0


@dataclass
class _LogClock:
    now: float

    def __call__(self) -> float:
        return self.now


class _Pacer:
    """Keeps reading from running far ahead of the models.

    The image of a keyframe that repeats an earlier one is dropped once the models have read it. If
    a whole bag were stored first, the store's file would have grown by all of them.
    """

    def __init__(self, memory: Memory, perception: Perception) -> None:
        self._errors = engine_of(memory).writer.errors
        self._waiting = perception.keyframes_waiting
        self._failed = 0  # Keyframes that the models are not expected to get through
        self._next_check = 0.0

    def wait(self, now: float) -> None:
        """If many keyframes wait, return when none does, since the oldest are embedded last."""
        if now < self._next_check:
            return
        self._next_check, waiting = now + _PACING_PERIOD, self._waiting()
        self._failed = min(self._failed, waiting)
        if waiting <= self._failed + _MAX_KEYFRAMES_AHEAD:
            return
        progressed = time.monotonic()
        while waiting > self._failed:
            if self._errors()[1] or time.monotonic() - progressed > _STALLED_AFTER:
                self._failed = waiting
                return
            time.sleep(_POLL_PERIOD)
            before, waiting = waiting, self._waiting()
            if waiting < before:
                progressed = time.monotonic()


def ingest(
    bag_path: str | os.PathLike[str],
    store: str | os.PathLike[str],
    config: Config | None = None,
    *,
    topics: Sequence[str] = (),
    on_progress: OnProgress | None = None,
) -> BagReport:
    """Remember what a bag holds, and return when all of it is embedded and on disk.

    `topics`, names or patterns, take the place of the setting. `on_progress` is called with a
    stage (`Reading`, `Embedding`), the number done and the total.

    Raises:
        InvalidInputError: The bag or `places_file` is refused, or no topic fits. No store is
            created.
        StoreError: The store cannot be opened or written.
    """
    bag = Bag(bag_path)
    config = config or Config()
    if topics:
        bag.select(['*' if pattern == 'auto' else pattern for pattern in topics])
        only_exclusions = all(pattern.startswith('!') for pattern in topics)
        config = replace(config, topics=('auto', *topics) if only_exclusions else tuple(topics))
    places = PlacesFile.read(config.places_file, config) if config.places_file else None
    progress = on_progress or (lambda stage, done, total: None)
    report = BagReport.of(bag)
    clock = _LogClock(bag.start_ns / 1e9)
    with Memory.open(store, replace(config, use_sim_time=True), clock=clock) as memory:
        if places and (warning := places.load(engine_of(memory).reader, memory).warning):
            report.warn(warning)
        perception = Perception(memory, config, live=False, warn=report.warn)
        _feed(bag, perception, _Pacer(memory, perception), clock, report, progress)
        for name, counts in perception.counts.items():
            report.topics[name].used = counts.stored
            report.topics[name].skipped += counts.skipped
        if report.read and not report.used:
            report.warn(f'nothing new was stored: {_why_nothing(report)}')
        _await_embedding(memory, progress)
        report.warn(*bag.warnings, *memory.stats()['warnings'])
    return report


def _feed(
    bag: Bag,
    perception: Perception,
    pacer: _Pacer,
    clock: _LogClock,
    report: BagReport,
    progress: OnProgress,
) -> None:
    decoder = Decoder()
    unwanted = _choose(bag, perception, decoder)
    total = bag.counts.total()
    for done, raw in enumerate(bag.messages(), start=1):
        name, counts = raw.topic.name, report.topics[raw.topic.name]
        counts.read += 1
        clock.now = max(clock.now, raw.log_time)
        if why := unwanted.get(name) or (raw.topic.type_name != counts.type_name and OTHER_TYPE):
            counts.skipped[why] += 1
        else:
            try:
                message = decoder.decode(raw)
            except InvalidInputError as error:
                counts.skipped[str(error)] += 1
                report.warn(f'{name}: some messages cannot be read: {error}')
            else:
                perception.feed(name, message, raw.log_time)
        progress('Reading', done, total)
        pacer.wait(clock.now)
    perception.finish()


def _choose(bag: Bag, perception: Perception, decoder: Decoder) -> dict[str, str]:
    """Return, for each topic that has messages, why they are not used, or ''."""
    # A topic that is silent or unreadable must not win over its camera's other streams.
    unwanted = {name: decoder.why_not(bag.topics[name]) for name in +bag.counts}
    offered = {name: bag.topics[name].type_name for name, why in unwanted.items() if not why}
    return unwanted | perception.choose(offered)


def _why_nothing(report: BagReport) -> str:
    if report.skipped[ALREADY_STORED]:
        return 'the store already holds what is in this bag'
    used = [name for name, topic in report.topics.items() if topic.read > topic.skipped.total()]
    if not used:
        return 'every message was skipped. A states rule or a translator can read other types'
    names = ', '.join(used[:_MAX_TOPICS_NAMED]) + (', ...' if len(used) > _MAX_TOPICS_NAMED else '')
    return (
        f'{names} had no image, text, goal or unusual reading. '
        "Poses make no episodes: they place the others, and make the robot's track"
    )


def _await_embedding(memory: Memory, progress: OnProgress) -> None:
    total = memory.stats()['backlog']
    while True:
        try:
            memory.flush(timeout=0.5)
        except TimedOutError:
            progress('Embedding', max(total - memory.stats()['backlog'], 0), total)
        else:
            return
