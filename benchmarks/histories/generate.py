"""Several days of a robot's life, the same for each seed."""

import random

from benchmarks.histories import setting
from benchmarks.histories.history import HOUR, NOW, PLACE_EXTENT, SPACING, START, History
from benchmarks.histories.setting import a, forms, rows, sentence, the
from memory_node import Pose

COLOURS, UNSEEN_COLOURS = ('red', 'blue', 'yellow', 'white'), ('green', 'purple', 'pink')
NUMBERS, UNSEEN_NUMBERS = (3, 7, 12, 17, 21), (2, 13, 71)
_WAYPOINTS, _SECONDS_APART = 13, 5.0
_TASK_SECONDS = 2.0


def generate(name: str, seed: int, episodes: int) -> History:
    """Return a history, with its facts oldest first."""
    history = History(setting.load(name), random.Random(f'{name} {seed}'))
    for part in (_routes, _places, _states, _actions, _incidents):
        part(history)
    _sightings(history, (episodes - len(history.facts)) // 2)
    while len(history.facts) < episodes:
        text = sentence(history.pick('routine'), n=history.random.randint(22, 70))
        history.add(text, _anywhere(history, history.setting['places']), kind='event')
    history.facts.sort(key=lambda fact: fact.stamp)
    return history


def _anywhere(history: History, places: list[str]) -> str:
    return history.random.choice(places) if history.random.random() < 0.5 else ''


def _places(history: History) -> None:
    centres = {name: history.centre(name) for name in history.setting['places']}
    centres |= {
        name: Pose(at * SPACING, 300) for at, name in enumerate(history.setting['unvisited'])
    }
    for at, (name, centre) in enumerate(centres.items()):
        fields = {'kind': 'place', 'subject': name, 'target': centre, 'extent': PLACE_EXTENT}
        history.add(name, stamp=START - 100 + at, **fields)


def _routes(history: History) -> None:
    """To each place: an old way from the north, a newer one by a passage, then one that failed."""
    ways = zip(history.setting['places'], history.setting['passages'], strict=True)
    for at, (place, passage) in enumerate(ways):
        end = history.centre(place)
        for day, (north, outcome) in enumerate(
            ((5, 'succeeded'), (-5, 'succeeded'), (5, 'failed'))
        ):
            start = START + (4 + 30 * day + at) * HOUR
            steps = range(_WAYPOINTS - 1, -1 if outcome == 'succeeded' else 5, -1)
            poses = [Pose(end.x, north * step, end.z) for step in steps]
            for step, pose in enumerate(poses):
                text = sentence(history.pick('routine'), n=30 + step)
                history.add(text, kind='event', pose=pose, stamp=start + 1 + step * _SECONDS_APART)
            finish = start + len(poses) * _SECONDS_APART
            history.busy.append((start - 60, finish + 60))
            action = history.add(
                sentence(history.pick(f'route {outcome}'), place=the(place)),
                place if outcome == 'succeeded' else '',
                kind='action',
                subject='navigate',
                outcome=outcome,
                pose=poses[-1],
                stamp=start,
                last_seen=finish,
            )
            if north < 0:
                history.routes[place] = (action, poses, passage)


def _states(history: History) -> None:
    for at, passage in enumerate(history.setting['passages']):
        end = history.centre(history.setting['places'][at])
        values = ['blocked', 'clear'] if at % 2 else ['clear', 'blocked']
        _reports(history, passage, values, target=Pose(end.x, -30, end.z), extent=2.0)
    for heading, fields in (('states', {}), ('lapsing', {'valid_for': HOUR / 2})):
        for subject, *values in rows(history.setting, heading):
            history.random.shuffle(values)
            _reports(history, subject, values, target=Pose(len(history.facts), 90), **fields)


def _reports(history: History, subject: str, values: list[str], **fields: object) -> None:
    for at in range(8):
        latest = NOW - (2 + 12 * (7 - at)) * HOUR
        value, stamp = values[at % 2], history.moment(latest - 4 * HOUR, latest)
        text = sentence(history.pick('report'), subject=the(subject), value=value)
        report = history.add(
            text, kind='state', subject=subject, state=value, stamp=stamp, **fields
        )
        # A late report arrives after the one that replaced it.
        report.delay = 20 * HOUR if at % 2 == 0 and history.random.random() < 0.5 else 0


def _actions(history: History) -> None:
    for at, (subject, doing, _) in enumerate(rows(history.setting, 'tasks')):
        outcomes = []
        while len(outcomes) < 50:
            outcomes += ['succeeded'] * history.random.randint(2, 9)
            outcomes += ['canceled', 'succeeded'] * (history.random.random() < 0.4)
            outcomes += ['failed'] * history.random.randint(1, 4)
        outcomes += ['succeeded'] * (4 if at else 0)  # The first task is still failing.
        before = ''
        for outcome, stamp in zip(
            outcomes, sorted(history.moment() for _ in outcomes), strict=True
        ):
            form = f'{outcome} again' if before == 'failed' else outcome
            slots = {'reason': history.pick('reasons'), 'remedy': history.pick('remedies')}
            text = sentence(history.pick(form), doing=doing, **slots)
            fields = {'kind': 'action', 'subject': subject, 'outcome': outcome, 'stamp': stamp}
            # Done on the spot. With no duration, it could pass for a way of getting there.
            history.busy.append((stamp, stamp + _TASK_SECONDS))
            history.add(text, history.pick('places'), last_seen=stamp + _TASK_SECONDS, **fields)
            before = outcome


def _incidents(history: History) -> None:
    for phrase, *texts in rows(history.setting, 'incidents'):
        start = history.moment(START + HOUR, NOW - 3 * HOUR)
        # Minutes apart, so that a cause is seldom merely the episode before.
        stamps = [history.moment(start + 900 * at, start + 900 * at + 400) for at in range(3)]
        cause, event, effect = (
            history.add(text, kind='event', stamp=stamp)
            for text, stamp in zip(texts, stamps, strict=True)
        )
        event.cause, effect.cause = cause, event
        history.incidents[phrase] = (cause, event, effect)


def _sightings(history: History, count: int) -> None:
    """Each thing has one kind of look-alike, so that a miss points to its cause."""
    things = rows(history.setting, 'things')
    haunts = {noun: history.random.sample(history.setting['places'], 5) for noun, *_ in things}
    for _ in range(count):
        noun, trap, *compounds = history.random.choice(things)
        place, tricky = _anywhere(history, haunts[noun]), history.random.random() < 0.3
        name, aside = noun, ''
        if trap.startswith('colour'):
            colour, other = history.random.sample(COLOURS, 2)
            name, aside = f'{colour} {noun}', history.pick('colour aside').format(other)
        elif trap.startswith('number'):
            number, another = history.random.sample(NUMBERS, 2)
            name, aside = f'{noun} {number}', history.pick('number aside').format(another)
        elif trap == 'place role':
            elsewhere = [one for one in history.setting['places'] if one != place]
            aside = history.pick('place aside').format(the(history.random.choice(elsewhere)))
        elif trap == 'compound' and tricky:
            name = noun = history.random.choice(compounds)
        history.traps |= {name: trap, noun: trap if name == noun else 'plain'}
        if trap == 'negated' and tricky:
            history.add(sentence(history.pick('negated'), **forms(name)), place)
            continue
        text = sentence(history.pick('sighting'), **forms(name))
        if trap.endswith('role') and tricky:
            text += aside
        elif place and history.random.random() < 0.15:
            text = sentence(history.pick('sighting in place'), a=a(name), place=the(place))
        history.add(text, place, (name, noun))
    for name in history.setting['only denied']:
        for form in history.setting['negated']:
            history.add(sentence(form, **forms(name)))
