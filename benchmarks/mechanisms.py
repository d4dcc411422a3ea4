"""What each mechanism of recall gives a planner, with it off and on.

Each made-up case is one that its mechanism is meant for, among 1,000 other notes. LoCoMo, asked
in order with every recall counted, shows what each does to questions that were not made for it.
"""

import random
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from statistics import mean
from typing import Any

from benchmarks import notes, public_data
from memory_node import Config, Memory, Pose

_CASES = 60
_HOUR = 3600
_SAYINGS = ('Saw {}', '{} is on the floor', 'Passed {} on the way back', 'Someone left {} here')
_FAULTS = ('overheating fault', 'fault, no reply', 'belt fault again', 'sensor fault at start')


class World:
    """A memory of warehouse notes, with a clock that moves as it is used."""

    def __init__(self) -> None:
        self.time = 1_750_000_000.0
        self.random = random.Random(0)
        self.memory: Memory

    def tell(self, text: str, **fields: Any) -> str:
        """Store an episode at some time of the last week."""
        stamp = self.time - self.random.uniform(0, 168 * _HOUR)
        return self.memory.remember(text, **{'stamp': stamp, **fields})

    def ids(self, text: str, k: int, *, wait: float = _HOUR) -> list[str]:
        """Recall, a while later."""
        self.time += wait
        return [hit.episode.id for hit in self.memory.recall(text, k=k).hits]


@contextmanager
def _world(**settings: Any) -> Iterator[World]:
    world, config = World(), Config(image_model='none', **settings)
    with (
        tempfile.TemporaryDirectory() as store,
        Memory.open(store, config, clock=lambda: world.time) as world.memory,
    ):
        stamps = (world.time - n * 600 for n in range(1000))
        texts = notes.warehouse(1000, seed=3)
        world.memory.remember_many(
            {'text': t, 'stamp': s} for t, s in zip(texts, stamps, strict=True)
        )
        yield world


def activation(on: bool) -> Iterator[bool]:
    """Activation: a tool's newest sighting comes first."""
    with _world(**{} if on else {'activation_weight': 0}) as world:
        for case in range(_CASES):
            ages = sorted(10 ** world.random.uniform(2, 6) for _ in _SAYINGS)
            said = zip(world.random.sample(_SAYINGS, len(ages)), ages, strict=True)
            ids = [
                world.tell(s.format(f'toolbox {case}'), stamp=world.time - age) for s, age in said
            ]
            yield world.ids(f'toolbox {case}', 1, wait=0) == ids[:1]


def feedback(on: bool) -> Iterator[bool]:
    """Feedback: the one right tip of four comes first, the fifth time."""
    with _world() as world:
        for case in range(_CASES):
            tips = ('press twice', 'wait a minute', 'use the side panel', 'call the lead')
            right = world.random.choice(
                [world.tell(f'To open hatch {case}, {tip}') for tip in tips]
            )
            for _ in range(4):
                (first,) = world.ids(f'open hatch {case}', 1)
                if on:
                    world.memory.feedback(first, helped=first == right)
            yield world.ids(f'open hatch {case}', 1) == [right]


def links(on: bool) -> Iterator[bool]:
    """Explicit links: a stop's cause is among the ten hits."""
    with _world(**{} if on else {'association_weight': 0}) as world:
        for case, told in enumerate(notes.warehouse(_CASES, seed=4)):
            cause = world.tell(told)
            world.tell(f'Motor stalled in lane {case}', links=[('caused_by', cause)])
            yield cause in world.ids(f'stalled in lane {case}', 10)


def bonds(on: bool) -> Iterator[bool]:
    """Hebbian links: what was often recalled with a hit is among the ten."""
    with _world(**{} if on else {'association_weight': 0}) as world:
        for case in range(_CASES):
            world.tell(f'Order {case} has glassware')
            partner = world.tell(f'Order {case} goes by the smooth floor')
            for _ in range(6):
                world.ids(f'order {case}', 2)
            yield partner in world.ids(f'glassware of order {case}', 10)


def context(on: bool) -> Iterator[bool]:
    """Working memory: 'fault' means that of the machine just asked about."""
    with _world(**{} if on else {'context_weight': 0}) as world:
        names = ('press', 'lathe', 'mixer', 'kiln')
        for name in names:
            world.tell(f'The {name} was serviced', subject=name)
        faults = {n: world.tell(f, subject=n) for n, f in zip(names, _FAULTS, strict=True)}
        for _ in range(_CASES):
            world.ids(f'{(name := world.random.choice(names))} serviced', 1)
            yield world.ids('fault', 1, wait=5) == [faults[name]]


def reliability(on: bool) -> Iterator[bool]:
    """Reliability: the most reliable of five reports, each 70% right, is right."""
    with _world() as world:
        for case in range(_CASES):
            for _ in range(5):
                is_right = world.random.random() < 0.7
                world.tell(
                    f'Beacon {case} found',
                    pose=Pose(0 if is_right else world.random.uniform(9, 99), 0),
                )
            hits = world.memory.recall(f'beacon {case}', order='latest').hits
            hit = max(hits, key=lambda one: one.reliability) if on else hits[0]
            yield hit.episode.pose == Pose(0, 0)


def _docking(choose: Callable[[Memory, str], bool]) -> Iterator[bool]:
    """Dock 600 times. One of three docks is broken at a time, and is avoided if `choose` says."""
    docks = ('dock 1', 'dock 2', 'dock 3')
    with _world(text_model='none') as world:
        for attempt in range(600):
            world.time += 8 * _HOUR
            tried = world.random.sample(docks, 3)
            dock = next((one for one in tried if choose(world.memory, one)), tried[0])
            works = world.random.random() < (0.1 if dock == docks[attempt // 100 % 3] else 0.97)
            world.memory.remember(subject=dock, outcome='succeeded' if works else 'failed')
            yield works


def trends(on: bool) -> Iterator[bool]:
    """Trends: docking works, if a dock with a bad trend is avoided."""
    return _docking(lambda memory, dock: not on or (memory.outcomes(dock).trend or 0) >= -0.5)


def reminders(on: bool) -> Iterator[bool]:
    """Reminders: docking works, if a dock that has a reminder is avoided."""
    return _docking(lambda memory, dock: not (on and memory.reminders(doing=dock).hits))


def _locomo(**settings: Any) -> float:
    shares = []
    for talk in public_data.read('locomo.json')[::2]:
        world, config = World(), Config(image_model='none', **settings)
        with (
            tempfile.TemporaryDirectory() as store,
            Memory.open(store, config, clock=lambda: world.time) as world.memory,  # noqa: B023
        ):
            start = world.time - 10 * len(talk['turns'])
            ids = world.memory.remember_many(
                {'text': turn, 'stamp': start + 10 * at} for at, turn in enumerate(talk['turns'])
            )
            for question in talk['questions']:
                found = world.ids(question['question'], 10, wait=60)
                shares.append(mean(ids[at] in found for at in question['evidence']))
    return mean(shares)


def main() -> None:
    """Print the share of cases that go right."""
    print(f'{"":76}off    on')
    for case in (activation, feedback, links, bonds, context, reliability, trends, reminders):
        print(f'{case.__doc__:74}{mean(case(False)):5.2f} {mean(case(True)):5.2f}', flush=True)
    with_all = _locomo()
    for name in ('activation_weight', 'association_weight', 'context_weight'):
        print(
            f'{f"LoCoMo evidence recall@10, {name}":73}{_locomo(**{name: 0}):6.3f}{with_all:6.3f}'
        )


if __name__ == '__main__':
    main()
