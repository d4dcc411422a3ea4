"""From a bag to a store, through the same perception as live topics."""

import os
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from memory_node.bags.contents import ROS_ENCODINGS, RawMessage
from memory_node.bags.decoder import Decoder
from memory_node.bags.installed_types import with_installed_definition
from memory_node.bags.reader import Bag
from memory_node.bags.report import OTHER_TYPE, BagReport, OnProgress
from memory_node.config import Config
from memory_node.errors import InvalidInputError, TimedOutError
from memory_node.memory import Memory, engine_of
from memory_node.perception import ALREADY_STORED, Perception
from memory_node.perception.advice import advise, advise_on_actions
from memory_node.places_file import PlacesFile

_LOG = 'rcl_interfaces/msg/Log'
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
        choice = _TopicChoice(bag, perception)
        _feed(bag, choice, perception, _Pacer(memory, perception), clock, report, progress)
        for name, counts in perception.counts.items():
            report.topics[name].used = counts.stored
            report.topics[name].skipped += counts.skipped
        report.pose_source = perception.pose_source() if report.read else ''
        if report.read and not report.used:
            report.warn(f'nothing new was stored: {_why_nothing(report)}')
        unfed = partial(Perception, memory, config, live=False, warn=lambda text: None)
        report.warn(*choice.advice(unfed))
        _await_embedding(memory, progress)
        report.warn(*bag.warnings, *memory.stats()['warnings'])
    return report


class _TopicChoice:
    """Which of a bag's topics are read, how they are decoded, and what to do about the others.

    Attributes:
        unwanted: For each topic that has messages, why they are not used, or ''.
    """

    def __init__(self, bag: Bag, perception: Perception) -> None:
        self._bag = bag
        self._decoder = decoder = Decoder()
        self._installed = {
            topic: with_installed_definition(topic)
            for topic in bag.topics.values()
            if decoder.why_not(topic)
        }
        self._types = {name: bag.topics[name].type_name for name in +bag.counts}
        topics = (bag.topics[name] for name in self._types)
        why_not = {t.name: decoder.why_not(self._installed.get(t, t)) for t in topics}
        # A topic that is silent or unreadable must not win over its camera's other streams.
        offered = {name: kind for name, kind in self._types.items() if not why_not[name]}
        self._declined = perception.choose(offered)
        self.unwanted = why_not | self._declined
        perception.note_unread(self._types, self.unwanted)
        self._undefined = {
            name
            for name in self._types.keys() - offered.keys()
            if bag.topics[name].encoding in ROS_ENCODINGS
        }
        self._first_skipped: dict[str, RawMessage] = {}
        self._loggers: set[str] = set()

    def decode(self, raw: RawMessage) -> Any:
        """Return the message, or raise `InvalidInputError`."""
        if self._installed and raw.topic in self._installed:
            raw = raw._replace(topic=self._installed[raw.topic])
        message = self._decoder.decode(raw)
        if raw.topic.type_name == _LOG:
            self._loggers.add(getattr(message, 'name', ''))
        return message

    def skip(self, raw: RawMessage) -> None:
        """Keep a topic's first message, since advice names its fields."""
        self._first_skipped.setdefault(raw.topic.name, raw)

    def advice(self, unfed: Callable[[], Perception]) -> list[str]:
        """Return what to do about the topics that look useful. `unfed` makes a new Perception."""
        unread = {name: why for name, why in self._declined.items() if why}
        if self._undefined:
            if_defined = unfed().choose(self._types)
            unread |= {name: if_defined[name] for name in self._undefined}
        # A topic whose first message is damaged has a definition, but no fields to name.
        unread = {name: why for name, why in unread.items() if not self._is_damaged(name)}
        texts = [*advise(unread, self._types, self._sample, live=False).values()]
        ros2 = {t.name: t.type_name for t in self._bag.topics.values() if t.encoding == 'cdr'}
        return texts + advise_on_actions(ros2, self._loggers)

    def _is_damaged(self, name: str) -> bool:
        return name not in self._undefined and self._sample(name) is None

    def _sample(self, name: str) -> Any:
        with suppress(KeyError, InvalidInputError):
            return self.decode(self._first_skipped[name])
        return None


def _feed(
    bag: Bag,
    choice: _TopicChoice,
    perception: Perception,
    pacer: _Pacer,
    clock: _LogClock,
    report: BagReport,
    progress: OnProgress,
) -> None:
    total, unwanted = bag.counts.total(), choice.unwanted
    for done, raw in enumerate(bag.messages(), start=1):
        name, counts = raw.topic.name, report.topics[raw.topic.name]
        counts.read += 1
        clock.now = max(clock.now, raw.log_time)
        if why := unwanted.get(name) or (raw.topic.type_name != counts.type_name and OTHER_TYPE):
            counts.skipped[why] += 1
            choice.skip(raw)
        else:
            try:
                message = choice.decode(raw)
            except InvalidInputError as error:
                counts.skipped[str(error)] += 1
                report.warn(f'{name}: some messages cannot be read: {error}')
            else:
                perception.feed(name, message, raw.log_time)
        progress('Reading', done, total)
        pacer.wait(clock.now)
    perception.finish()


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
