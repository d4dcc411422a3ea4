"""Thirty simulated days in a store with a tenth of the room that they need; or a whole year."""

import argparse
import random
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from statistics import mean
from typing import Any

from benchmarks import notes
from memory_node import Config, Memory, Pose
from memory_node.config.memory import NEW_STORE_BUDGET_MB

_START, _DAY = 1_750_032_000.0, 86_400
_FRAME_BYTES = 12_000
_FRAMES, _NOTES, _BEATS, _GOALS = 500, 150, 200, 60  # A day
_INCIDENTS = ('collision', 'emergency stop', 'dropped load', 'wheel slip', 'near miss')
_TASKS = ('dock', 'pick', 'navigate', 'lift')
_WAYS = {
    'by strength, with sleep': ({}, True),
    '  and the drive "leaks"': ({'drives': 'leaks=0.7'}, True),
    'by strength, no sleep': ({}, False),
    'oldest first': ({'eviction': 'oldest'}, False),
}
Fields = dict[str, Any]


class Month:
    """The stream, and the truth about it. Each incident, failure and leak has a name of its own."""

    def __init__(self, seed: int, days: int = 30, things: int = 0) -> None:
        """Make `days` of routine, with `things` new objects in each."""
        self._random, self._things = random.Random(seed), things
        self._notes = iter(notes.warehouse(_NOTES * days, seed))
        self.beats = _BEATS * days
        self.objects: dict[str, Pose] = {}
        self.incidents: list[str] = []
        self.failures: list[str] = []
        self.leaks: list[str] = []
        self.days = [self._timed(day, list(self._day(day))) for day in range(days)]
        stream = [fields for day in self.days for fields in day]
        self.states = {one['subject']: one['state'] for one in stream if 'state' in one}
        self.outcomes = Counter(
            (one['subject'], one['outcome']) for one in stream if 'outcome' in one
        )

    def _day(self, day: int) -> Iterator[Fields]:
        luck = self._random
        frame = {'attachments': {'frame': bytes(_FRAME_BYTES)}}
        yield from ({'kind': 'observation', **frame} for _ in range(_FRAMES))
        yield from ({'text': next(self._notes)} for _ in range(_NOTES))
        for _ in range(_BEATS):
            yield {'text': f'Battery at {luck.randint(20, 99)}%', 'pose': Pose(1, 1)}
        for _ in range(_GOALS):
            task = luck.choice(_TASKS)
            if luck.random() < 0.08:
                self.failures.append(text := f'{task} failed with error {len(self.failures)}')
                yield {'text': text, 'subject': task, 'outcome': 'failed', **frame}
            else:
                yield {'text': f'{task} finished', 'subject': task, 'outcome': 'succeeded'}
        for _ in range(luck.randint(1, 5)):
            self.incidents.append(text := f'{luck.choice(_INCIDENTS)} {len(self.incidents)}')
            window = {'attachments': {f'frame {n}': bytes(_FRAME_BYTES) for n in range(5)}}
            yield {'kind': 'event', 'text': text, 'importance': luck.uniform(0.8, 1), **window}
        for _ in range(3):
            self.leaks.append(text := f'Leak under valve {len(self.leaks)}')
            yield {'text': text}
        for _ in range(self._things):
            name = f'pallet {len(self.objects)}'
            self.objects[name] = Pose(3 * (len(self.objects) % 20), 3 * (len(self.objects) // 20))
            yield {'text': name, 'target': self.objects[name]}
        for _ in range(20):  # Some doors are last reported on the first days.
            yield {
                'subject': f'door {luck.randrange(min(day, 30), 60)}',
                'state': luck.choice(('open', 'shut')),
            }

    def _timed(self, day: int, episodes: list[Fields]) -> list[Fields]:
        luck = self._random
        luck.shuffle(episodes)
        stamps = sorted(_START + (day + luck.random()) * _DAY for _ in episodes)
        return [
            {'stamp': stamp, 'pose': Pose(luck.uniform(0, 60), luck.uniform(0, 40)), **fields}
            for stamp, fields in zip(stamps, episodes, strict=True)
        ]


def live(month: Month, folder: Path, settings: Fields, *, sleeps: bool) -> Memory:
    """Store the month, and return the memory as it is after a restart."""
    now = _START
    config = Config(text_model='none', image_model='none', **settings)
    with Memory.open(folder, config, clock=lambda: now) as memory:
        for day in month.days:
            for at in range(0, len(day), 100):
                now = day[at : at + 100][-1]['stamp']
                memory.remember_many(day[at : at + 100])
            if sleeps:
                memory.consolidate()
    return Memory.open(folder, config, clock=lambda: now)


def examine(month: Month, memory: Memory) -> dict[str, list[bool]]:
    """Return which questions of each kind are still answered."""

    def is_found(text: str) -> bool:
        hits = memory.recall(text, order='latest', reinforce=False).hits
        return any(hit.episode.text == text for hit in hits)

    def is_located(name: str, place: Pose) -> bool:
        answer = memory.locate(name)
        return answer.verdict == 'found' and answer.hits[0].episode.target == place

    counted = memory.recall('battery', near=Pose(1, 1), radius=0, reinforce=False).count
    return {
        'incidents': [is_found(text) for text in (*month.incidents, *month.failures)],
        'states': [memory.state(name).value == value for name, value in month.states.items()],
        'rates': [
            getattr(memory.outcomes(task), outcome) == count
            for (task, outcome), count in month.outcomes.items()
        ],
        'objects': [is_located(name, place) for name, place in month.objects.items()],
        'routine': [n < counted for n in range(month.beats)],
        'leaks': [is_found(text) for text in month.leaks],
    }


def year(seed: int) -> None:
    """Print what is still answered after a year on the default budget."""
    stream = Month(seed, 365, things=1)
    with tempfile.TemporaryDirectory() as folder:
        with live(stream, Path(folder), {}, sleeps=False) as memory:
            right, kept = examine(stream, memory), len(memory)
        size = sum(file.stat().st_size for file in Path(folder).rglob('*') if file.is_file())
    total = sum(map(len, stream.days))
    print(f'{kept:,} of {total:,} episodes in {size / 2**20:.2f} of {NEW_STORE_BUDGET_MB} MiB')
    for kind in ('incidents', 'states', 'objects', 'rates'):
        print(f'{kind:10}{sum(right[kind]):6} of {len(right[kind])}')


def main() -> None:
    """Print the share of questions answered under each policy."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--seed', type=int, default=0)
    parser.add_argument('--year', action='store_true', help='simulate 365 days')
    args = parser.parse_args()
    if args.year:
        year(args.seed)
        return
    month = Month(args.seed)
    with tempfile.TemporaryDirectory() as folder:
        with live(
            month, Path(folder), {'eviction': 'none', 'disk_budget_mb': 400}, sleeps=False
        ) as whole:
            needed, count = whole.stats()['used_mb'], len(whole)
        print(f'{count:,} episodes take {needed:.0f} MiB; the budget is {needed / 10:.1f} MiB')
    print(f'{"":26}incidents    states      both     rates     leaks   routine      kept')
    for name, (settings, sleeps) in _WAYS.items():
        with tempfile.TemporaryDirectory() as folder:
            budget = {'disk_budget_mb': needed / 10}
            with live(month, Path(folder), settings | budget, sleeps=sleeps) as memory:
                right, kept = examine(month, memory), len(memory)
        right['both'] = right['incidents'] + right['states']
        shares = (
            mean(right[kind])
            for kind in ('incidents', 'states', 'both', 'rates', 'leaks', 'routine')
        )
        print(f'{name:25}{"".join(f"{share:10.1%}" for share in shares)}{kept:10,}', flush=True)


if __name__ == '__main__':
    main()
