"""Whether `Memory.consolidate` finds planted patterns, and finds none once they are shuffled."""

import argparse
import random
import tempfile
import time
from collections.abc import Callable
from typing import Any

from memory_node import Config, Episode, Memory, Pose

DAYS = 14
START = time.mktime((2025, 6, 2, 0, 0, 0, 0, 0, -1))
USUAL, PLANTED = 0.05, 0.65
Fields = dict[str, Any]
Plant = tuple[
    str, str, Callable[[Episode], bool]
]  # Its name, its subject, and a test of an insight


class History:
    """Two weeks of a robot's work, with eleven patterns and three subjects that have none."""

    def __init__(self, seed: int) -> None:
        self.random = random.Random(seed)
        self.actions: list[Fields] = []
        self.events: list[Fields] = []
        self.plants: list[Plant] = []
        self._plant_hours()
        self._plant_places()
        self._plant_circumstances()
        self._plant_events()
        for subject in ('scan shelf', 'lift', 'report'):
            self._act(subject, lambda action: False)

    def shuffle(self) -> None:
        """Deal out again the outcomes of like subjects, and the times and poses of events."""
        for family in sorted({action['subject'].split()[0] for action in self.actions}):
            self._deal([a for a in self.actions if a['subject'].split()[0] == family], 'outcome')
        self._deal(self.events, 'stamp')
        self._deal(self.events, 'pose')

    def episodes(self) -> list[Fields]:
        """Return it all in order, with a burst of retries after one failure in ten."""
        retries = [
            action | {'stamp': action['stamp'] + 15 * n}
            for action in self.actions
            if action['outcome'] == 'failed' and self.random.random() < 0.1
            for n in range(1, 9)
        ]
        place = {'kind': 'place', 'subject': 'cold room', 'pose': Pose(10, 10), 'extent': 6}
        happened = sorted([*self.actions, *self.events, *retries], key=lambda one: one['stamp'])
        return [place | {'stamp': START}, *happened]

    def _plant_hours(self) -> None:
        first, night = self.random.randrange(1, 20), (22, 23, 0, 1)
        self._act('localise', lambda a: first <= _hour(a) < first + 3)
        self._expect('hours', 'localise', 'hour', from_hour=range(first - 1, first + 3))
        self._act('read gauge', lambda a: _hour(a) in night)
        self._expect('hours over midnight', 'read gauge', 'hour', from_hour=(21, 22, 23))
        day = START + 86_400 * self.random.randrange(DAYS) + 15 * 3600
        small = [day + 300 * n + 60 for n in range(11)]
        rest = [t for t in (self._time() for _ in range(200)) if time.localtime(t).tm_hour != 15]
        failing = self.random.sample(small, 9) + self.random.sample(rest[:140], 2)
        for stamp in small + rest[:140]:
            outcome = 'failed' if stamp in failing else 'succeeded'
            self.actions.append(self._anywhere(subject='dock 2', stamp=stamp, outcome=outcome))
        self._expect('9 of 11 in one hour', 'dock 2', 'hour', from_hour=(15,))

    def _plant_places(self) -> None:
        self._act('pick', lambda a: _metres(a['pose'], Pose(10, 10)) <= 6, 250)
        self._expect('named place', 'pick', 'place')
        spot = Pose(self.random.uniform(20, 35), self.random.uniform(5, 25))
        self._act('drive', lambda a: _metres(a['pose'], spot) <= 2, visits=spot)
        self.plants.append(('spot', 'drive', lambda e: _is_at(e, spot)))

    def _plant_circumstances(self) -> None:
        self._act('carry', lambda a: a['attributes']['load'] == 'drum')
        self._expect('attribute', 'carry', 'attribute', value=('drum',))
        self._act('grasp', lambda a: 'glossy' in a['labels'])
        self._expect('label', 'grasp', 'label', label=('glossy',))
        for number in (1, 2, 3):
            self._act(f'door {number}', lambda action, bad=number == 3: bad, 40)
        self._expect('sibling', 'door 3', 'sibling')
        washed = [self._time() for _ in range(20)]
        self.events += [self._anywhere(kind='event', text='Floor washed', stamp=t) for t in washed]
        self._act('climb ramp', lambda action: False)
        for stamp in washed:
            outcome = 'failed' if self.random.random() < PLANTED else 'succeeded'
            later = stamp + self.random.uniform(20, 280)
            self.actions.append(self._anywhere(subject='climb ramp', stamp=later, outcome=outcome))
        self._expect('after an event', 'climb ramp', 'after')

    def _plant_events(self) -> None:
        spot, hour = Pose(self.random.uniform(20, 35), 15), self.random.randrange(24)
        for n in range(16):
            bump = self._anywhere(kind='event', subject='bump', text=f'Bump of {n / 7:.1f} g')
            self.events.append(bump | ({'pose': self._near(spot)} if n < 10 else {}))
            drop = self._anywhere(kind='event', subject='wifi', text='Signal lost')
            daily = START + 86_400 * n + 3600 * (hour + self.random.random())
            self.events.append(drop | ({'stamp': daily} if n < 10 else {}))
        self.plants.append(('event at a spot', 'bump', lambda e: _is_at(e, spot)))
        self._expect(
            'event at an hour', 'wifi', 'hour', from_hour=[(hour - n) % 24 for n in (0, 1)]
        )
        self.events += [self._anywhere(kind='event', text='Person passed') for _ in range(300)]

    def _act(
        self, subject: str, bad: Callable[..., bool], count: int = 160, visits: Pose | None = None
    ) -> None:
        for n in range(count):
            action = self._anywhere(subject=subject)
            if visits and n % 8 == 0:
                action['pose'] = self._near(visits)
            failed = self.random.random() < (PLANTED if bad(action) else USUAL)
            self.actions.append(action | {'outcome': 'failed' if failed else 'succeeded'})

    def _expect(self, name: str, subject: str, by: str, **allowed: Any) -> None:
        def is_it(insight: Episode) -> bool:
            stated = insight.attributes
            return stated['by'] == by and all(stated[k] in map(str, v) for k, v in allowed.items())

        self.plants.append((name, subject, is_it))

    def _anywhere(self, **fields: Any) -> Fields:
        load = self.random.choice(('box', 'crate', 'drum', 'sack', 'tote', 'tray'))
        return {
            'stamp': self._time(),
            'pose': Pose(self.random.uniform(0, 40), self.random.uniform(0, 30)),
            'labels': [name for name in ('glossy', 'urgent') if self.random.random() < 0.15],
            'attributes': {'load': load},
            **fields,
        }

    def _time(self) -> float:
        return START + self.random.uniform(0, DAYS * 86_400)

    def _near(self, spot: Pose) -> Pose:
        return Pose(self.random.gauss(spot.x, 0.5), self.random.gauss(spot.y, 0.5))

    def _deal(self, episodes: list[Fields], field: str) -> None:
        values = [episode[field] for episode in episodes]
        self.random.shuffle(values)
        for episode, value in zip(episodes, values, strict=True):
            episode[field] = value


def _hour(action: Fields) -> int:
    return time.localtime(action['stamp']).tm_hour


def _metres(a: Pose, b: Pose) -> float:
    return abs(complex(a.x - b.x, a.y - b.y))


def _is_at(insight: Episode, spot: Pose) -> bool:
    return insight.target is not None and _metres(insight.target, spot) <= 2


def insights(history: History) -> list[Episode]:
    """Return what one cycle concludes from a history."""
    config = Config(text_model='none', image_model='none')
    with (
        tempfile.TemporaryDirectory() as store,
        Memory.open(store, config, clock=lambda: START + DAYS * 86_400) as memory,
    ):
        memory.remember_many(history.episodes(), durable=False)
        memory.consolidate()
        return [hit.episode for hit in memory.recall(kinds='insight', k=100).hits]


def measure(seed: int) -> tuple[dict[str, bool], list[Episode], list[Episode]]:
    """Return which plants were found, the other insights, and those of the shuffled history."""
    history = History(seed)
    stated = insights(history)
    right = {
        name: [one for one in stated if one.subject == subject and is_it(one)]
        for name, subject, is_it in history.plants
    }
    others = [one for one in stated if not any(one in found for found in right.values())]
    history.shuffle()
    return {name: bool(found) for name, found in right.items()}, others, insights(history)


def main() -> None:
    """Print the figures, and fail if they miss their targets."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--seeds', type=int, default=6)
    parser.add_argument('--first-seed', type=int, default=0)
    arguments = parser.parse_args()
    runs = [measure(arguments.first_seed + n) for n in range(arguments.seeds)]
    for name in runs[0][0]:
        print(f'{name:22} found in {sum(found[name] for found, _, _ in runs)} of {len(runs)}')
    planted = [was for found, _, _ in runs for was in found.values()]
    shuffled = [len(chance) for _, _, chance in runs]
    print(f'Planted patterns found: {sum(planted)} of {len(planted)} (target: 9 in 10)')
    print(f'Other insights beside them: {sum(len(others) for _, others, _ in runs)}')
    print(f'Insights in each shuffled history: {shuffled} (target: at most 1)')
    for insight in (one for _, others, chance in runs for one in (*others, *chance)):
        print(f'  not planted: {insight.text}')
    raise SystemExit(sum(planted) < 0.9 * len(planted) or max(shuffled) > 1)


if __name__ == '__main__':
    main()
