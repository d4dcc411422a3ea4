"""Patrols a simulated site with a noisy detector: changes reported, and objects after a closure.

The baseline gets the same detections, always with 3D positions. It joins each to the nearest object
of its label, keeps those seen three times, and calls one gone when a lap does not see it.
"""

import argparse
import math
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks.simulated_site import (
    RANGE,
    SENSORS,
    START,
    Detector,
    Robot,
    Thing,
    Wall,
    planar,
    render,
)
from memory_node import Config, Memory
from memory_node.text import lexicon
from memory_node.transform import Transform

_COMMON = ['pallet'] * 5 + ['box'] * 3 + ['barrel'] * 2 + ['cart', 'cone']
_UNIQUE = sorted(
    lexicon.words(
        'ladder forklift toolbox generator compressor printer bicycle fan heater drill scale pump '
        'chair table cabinet bucket suitcase trolley speaker mixer'
    )
)
_STEP = 0.2  # Metres between looks, at 1 m/s
_NEAR = 1.0  # An object or a change is of a thing if it is within so many metres of its outline.
_CHANGES = 8  # Of each kind, after each lap


class Layout(NamedTuple):
    """The corners of the first lap and of the later ones, which leave a part out."""

    walls: list[Wall]
    route: list[tuple[float, float]]
    later_route: list[tuple[float, float]]
    aside: tuple[float, float]  # How far from the route things stand
    things: int


class Event(NamedTuple):
    """A change, or with `what` empty an object. A move has both its ends in `spots`."""

    what: str
    label: str
    spots: list[tuple[float, float]]
    radius: float = 0.0
    is_clear: bool = False  # Each spot is in view for two seconds, both before and after.


def warehouse(aisles: int = 6, length: float = 36.0) -> Layout:
    """Aisles between racks, with things along both sides."""
    racks = [(3.0, 6.0 * n - 3.4, length - 3, 6.0 * n - 2.6) for n in range(aisles + 1)]
    top = 6.0 * aisles
    walls = [(-9, -4, -8, top), (length + 4, -4, length + 5, top), (-9, -5, length + 5, -4)]
    bends = [(x, 6.0 * n) for n in range(aisles) for x in (0.0, length)[:: -1 if n % 2 else 1]]
    short = bends[:-4] if aisles > 2 else bends
    routes = ([*one, (-4.0, one[-1][1]), (-4.0, 0.0)] for one in (bends, short))
    return Layout([*racks, *walls], *routes, (1.1, 2.2), round(aisles * length * 1.4))


def hall() -> Layout:
    """An open floor with pillars and screens, crossed at all angles, with things far and near."""
    route = [(0, 0), (28, -4), (50, 8), (44, 26), (62, 40), (40, 56), (26, 34), (8, 46), (-10, 24)]
    later = [*route[:4], *route[6:]]
    points = np.vstack([_along(one)[:, :2] for one in (route, later)])
    spots = [(x, y) for x in range(-14, 66, 7) for y in range(-8, 62, 7)]
    walls = [(x, y, x + (3.0 if (x + y) % 3 else 0.6), y + 0.6) for x, y in spots]
    return Layout([w for w in walls if _gaps(points, w).min() > 1.2], route, later, (1.1, 3.5), 300)


LAYOUTS = {'warehouse': warehouse, 'hall': hall}


def _along(corners: Sequence[tuple[float, float]]) -> Any:
    """Return x, y and yaw at each step round a loop, with its corners rounded."""
    loop = np.array([*corners, corners[0]], float)
    metres = np.concatenate(([0], np.cumsum(np.linalg.norm(np.diff(loop, axis=0), axis=1))))
    points = np.column_stack(
        [np.interp(np.arange(0, metres[-1], _STEP), metres, c) for c in loop.T]
    )
    points = np.mean([np.roll(points, by, axis=0) for by in range(-5, 6)], axis=0)
    dx, dy = (np.roll(points, -1, axis=0) - np.roll(points, 1, axis=0)).T
    return np.column_stack((points, np.arctan2(dy, dx)))


def _gaps(points: Any, wall: Wall) -> Any:
    return np.linalg.norm(points - np.clip(points, wall[:2], wall[2:]), axis=-1)


class Site:
    """The things of a layout, and laps among them."""

    def __init__(self, layout: Layout, seed: int) -> None:
        self.layout, self.random, self.things = layout, np.random.default_rng(seed), list[Thing]()
        self.first, self.later = _along(layout.route), _along(layout.later_route)
        self._driven = np.vstack((self.first, self.later))[:, :2]
        self._shared = self.later[[self._is_on(self.first, *step) for step in self.later]]
        self._vacated: list[Thing] = []
        for number in range(layout.things):
            is_unique = number < min(len(_UNIQUE), layout.things // 10)
            self._put(_UNIQUE[number] if is_unique else self._label(), self.first)

    def change(self, count: int) -> list[Event]:
        """Move, remove and add things beside the part of the route that every lap takes."""
        before, made = self.things, []
        passed = [one for one in self.things if self._is_passed(one)]
        chosen = [passed[at] for at in self.random.permutation(len(passed))[: 2 * count]]
        self.things = [one for one in self.things if one not in chosen]
        self._vacated = chosen
        for old in chosen[:count]:
            made.append(('gone', [old]))
            new = self._put(self._label(), self._shared)
            made.append(('appeared', [new]))
        for number, old in enumerate(chosen[count:]):  # Half stay close by.
            close = np.linalg.norm(self._shared[:, :2] - (old.x, old.y), axis=1) < 6
            new = self._put(old.label, self._shared[close] if number % 2 else self._shared)
            made.append(('moved', [old, new]))
        return [
            Event(
                what,
                ends[0].label,
                [(one.x, one.y) for one in ends],
                ends[0].radius,
                all(self.is_clear(one, among) for one in ends for among in (before, self.things)),
            )
            for what, ends in made
        ]

    def is_clear(self, one: Thing, among: list[Thing], steps: Any = None) -> bool:
        """Tell whether a thing would show for two seconds of a lap, with nobody in the way."""
        steps = (self._shared if steps is None else steps)[::2]
        dx, dy = ((one.x, one.y) - steps[:, :2]).T
        ahead = (np.hypot(dx, dy) < RANGE) & (np.cos(np.arctan2(dy, dx) - steps[:, 2]) > 0.75)
        near, count = [one, *(o for o in among if o is not one and _gap(one, o) < RANGE)], 0
        for x, y, yaw in steps[ahead][::-1]:
            between = [
                o
                for o in near
                if math.hypot(o.x - x, o.y - y) + math.hypot(o.x - one.x, o.y - one.y)
                < math.hypot(one.x - x, one.y - y) + 2
            ]
            count += any(
                o is one for o, _ in render(planar(x, y, yaw), between, self.layout.walls)[1]
            )
            if count == 5:
                return True
        return False

    def lap(self, steps: Any) -> Iterator[tuple[Transform, list[Thing]]]:
        """Yield each true pose of a lap that weaves, and the things and people around it."""
        random, count = self.random, len(steps)
        aside, turned = (self.wave(count, size) for size in (0.25, 0.06))
        spots = np.array([(one.x, one.y) for one in self.things])
        walkers = []  # Each crosses the route ahead, walks along it, or stands about.
        for at in random.integers(0, count, count // 60):
            x, y, yaw = steps[at] + (*random.uniform(-0.9, 0.9, 2), random.uniform(0, math.tau))
            pace = random.choice([0.0, 0.1, 0.25])
            walkers.append((at - 20, x, y, pace * math.cos(yaw), pace * math.sin(yaw)))
        for at, (x, y, yaw) in enumerate(steps):
            x, y = x - aside[at] * math.sin(yaw), y + aside[at] * math.cos(yaw)
            near = np.flatnonzero(np.linalg.norm(spots - (x, y), axis=1) < 13)
            people = [
                Thing.of('person', px + vx * (at - when), py + vy * (at - when))
                for when, px, py, vx, vy in walkers
                if abs(at - when) < 40
            ]
            yield planar(x, y, yaw + turned[at]), [self.things[n] for n in near] + people

    def wave(self, count: int, size: float) -> Any:
        """Return a smooth random curve that is 0 at both ends, and within about `size`."""
        cycles = self.random.integers(2, max(count // 50, 3), 3)
        phases = np.linspace(0, math.pi, count)[:, None] * cycles
        return size / 2 * np.sin(phases) @ self.random.uniform(-1, 1, 3)

    def _label(self) -> str:
        return str(self.random.choice(_COMMON))

    def _is_on(self, steps: Any, x: float, y: float, yaw: float) -> bool:
        close = np.linalg.norm(steps[:, :2] - (x, y), axis=1) < 0.3
        return bool((close & (np.cos(steps[:, 2] - yaw) > 0.99)).any())

    def _is_passed(self, one: Thing) -> bool:
        gaps = (
            np.linalg.norm(s[:, :2] - (one.x, one.y), axis=1) for s in (self._shared, self.first)
        )
        return bool(next(gaps).min() <= next(gaps).min() + 0.01)

    def _put(self, label: str, steps: Any) -> Thing:
        for attempt in range(100_000):
            steps = steps if attempt < 500 else self._shared
            x, y, yaw = steps[self.random.integers(len(steps))]
            aside = self.random.uniform(*self.layout.aside) * self.random.choice([-1, 1])
            one = Thing.of(label, x - aside * math.sin(yaw), y + aside * math.cos(yaw))
            at = np.array([one.x, one.y])
            if (
                all(_gap(one, o) > 0.2 for o in self.things)
                and all(_gap(one, o) > 0.2 for o in self._vacated if o.label == label)
                and np.linalg.norm(self._driven - at, axis=1).min() > one.radius + 0.6
                and all(_gaps(at, wall) > one.radius for wall in self.layout.walls)
            ):
                self.things.append(one)
                return one
        raise ValueError('the site is full')


def _gap(one: Thing, other: Thing) -> float:
    return math.hypot(one.x - other.x, one.y - other.y) - one.radius - other.radius


class LabelTracker:
    """The baseline."""

    def __init__(self) -> None:
        self._tracks: dict[str, list[list[float]]] = defaultdict(list)  # x, y, count, count before

    def add(self, label: str, x: float, y: float) -> None:
        """Take a detection."""
        tracks = self._tracks[label]
        near = min(tracks, key=lambda one: math.hypot(one[0] - x, one[1] - y), default=None)
        if near is None or math.dist(near[:2], (x, y)) > 0.7:
            tracks.append(near := [x, y, 0, 0])
        near[2] += 1
        near[:2] = near[0] + (x - near[0]) / near[2], near[1] + (y - near[1]) / near[2]

    def end_lap(self) -> list[Event]:
        """Return the changes since the last lap."""
        events = []
        self._tracks.pop('person', None)
        for label, tracks in self._tracks.items():
            events += [Event('gone', label, [(x, y)]) for x, y, n, was in tracks if n == was]
            events += [
                Event('appeared', label, [(x, y)]) for x, y, n, was in tracks if n >= 3 > was
            ]
            tracks[:] = [[x, y, n, n] for x, y, n, was in tracks if n >= 3 and n > was]
        return events

    def objects(self) -> list[Event]:
        """Return what it takes to be there."""
        tracks = ((label, one) for label, some in self._tracks.items() for one in some)
        return [Event('', n, [(t[0], t[1])]) for n, t in tracks if t[2] >= 3 and n != 'person']


def changes_in(memory: Memory, since: float = 0.0) -> list[Event]:
    """Return the changes that the memory has reported."""
    events = []
    for hit in memory.recall(kinds='change', since=since, k=10_000, reinforce=False).hits:
        said = hit.episode
        before = [
            tuple(map(float, one.split()[:2])) for one in [said.attributes.get('from')] if one
        ]
        events.append(
            Event(said.labels[0], said.subject, [*before, (said.target.x, said.target.y)])
        )
    return events


def objects_in(memory: Memory) -> list[Event]:
    """Return the things that `locate` counts as present."""
    found = [hit.episode for hit in memory.locate(k=10_000).hits if hit.matches]
    found = [one for one in found if one.state == 'present' and one.subject != 'person']
    return [Event('', one.subject, [(one.target.x, one.target.y)]) for one in found if one.target]


def pair(truths: Sequence[Event], reports: Sequence[Event]) -> dict[int, int]:
    """Pair like events of one spot each, the closest first."""
    gaps = [
        (gap, at, other)
        for at, one in enumerate(truths)
        for other, said in enumerate(reports)
        if one[:2] == said[:2] and (gap := math.dist(*one.spots, *said.spots)) < _NEAR + one.radius
    ]
    pairs: dict[int, int] = {}
    for _, at, other in sorted(gaps):
        if at not in pairs and other not in pairs.values():
            pairs[at] = other
    return pairs


def _ends(events: Sequence[Event]) -> tuple[list[Event], list[int]]:
    """Split each move into a thing gone and one that has appeared. Also returns whose each is."""
    ends = [
        (one._replace(what=what, spots=[spot]), at)
        for at, one in enumerate(events)
        for what, spot in zip(
            ('gone', 'appeared') if one.what == 'moved' else [one.what], one.spots, strict=True
        )
    ]
    return [end for end, _ in ends], [at for _, at in ends]


def score_changes(
    truths: Sequence[Event], reports: Sequence[Event], so_far: Sequence[Event]
) -> Counter[str]:
    """Count a move as reported only if both ends are. A late report is neither that nor false."""
    (ends, owners), (said, speakers) = _ends(truths), _ends(reports)
    pairs, score = pair(ends, said), Counter[str]()
    for at, one in enumerate(truths):
        told = [speakers[pairs[n]] if n in pairs else None for n, o in enumerate(owners) if o == at]
        for group in ('all', 'clear', one.what) if one.is_clear else ('all',):
            score.update({group: 1, f'{group} reported': int(None not in told)})
        score['as moved'] += one.is_clear and len(told) == 2 and None is not told[0] == told[1]
    ends, owners = _ends(so_far)
    right = {other: owners[at] for at, other in pair(ends, said).items()}
    score['false'] = len({by for other, by in enumerate(speakers) if other not in right})
    for at, one in enumerate(reports):  # Both ends are right, but of two things.
        of = {right.get(other) for other, by in enumerate(speakers) if by == at}
        score['mispaired'] += one.what == 'moved' and None not in of and len(of) == 2
    return score


def score_objects(site: Site, robot: Robot, objects: Sequence[Event], sensor: str) -> Counter[str]:
    """Score the things that were detected three times or more, and the objects of no thing.

    Depth gives a thing's near side, so with it the error is the distance from the outline.
    """
    truths = [Event('', one.label, [(one.x, one.y)], one.radius) for one in site.things]
    pairs, score = pair(truths, objects), Counter[str]()
    score['objects'] = score['extra'] = len(objects) - len(pairs)
    for at, one in enumerate(site.things):
        score['things'] += robot.sightings[one] >= 3
        if robot.sightings[one] >= 3 and at in pairs:
            error = math.dist((one.x, one.y), *objects[pairs[at]].spots)
            error = max(0, error - one.radius * (sensor == 'depth'))
            score.update({'objects': 1, 'paired': 1, 'error': error, 'within': int(error <= 0.5)})
    return score


def patrol(
    memory: Memory,
    site: Site,
    sensor: str,
    detector: Detector,
    laps: int = 4,
    count: int = _CHANGES,
) -> tuple[Counter[str], Counter[str]]:
    """Score the memory and the baseline. Each change has one lap in which to be reported."""
    robot, baseline = Robot(memory, sensor, detector, site.random.integers(2**32)), LabelTracker()
    ours, theirs = Counter[str](), Counter[str]()
    so_far: list[Event] = []
    for lap in range(laps):
        truths, began = site.change(count) if lap else [], robot.time
        steps = site.later if lap else site.first
        errors = np.column_stack([site.wave(len(steps), size) for size in (0.08, 0.08, 0.01)])
        for (at, things), error in zip(site.lap(steps), errors, strict=True):
            robot.look(at, things, site.layout.walls, odometry=at @ planar(*error))
            for one in robot.detected:
                baseline.add(*one)
        robot.perception.finish()
        memory.flush()
        robot.time += 60
        so_far += truths
        ours.update(score_changes(truths, changes_in(memory, began + 0.1), so_far))
        theirs.update(score_changes(truths, baseline.end_lap() * bool(lap), so_far))
    ours.update(score_objects(site, robot, objects_in(memory), sensor))
    theirs.update(score_objects(site, robot, baseline.objects(), '3d'))
    return ours, theirs


def close_loop(
    memory: Memory, site: Site, sensor: str, detector: Detector, *, by_path: bool, known: bool
) -> tuple[Counter[str], Counter[str]]:
    """Drift by 2 m in a lap and 20 m, then close the loop. If `known`, a true lap is first."""
    robot, baseline = Robot(memory, sensor, detector, site.random.integers(2**32)), LabelTracker()
    walls, path = site.layout.walls, []
    drifting = list(site.lap(np.vstack((site.first, site.first[:100]))))
    sound = list(site.lap(site.first)) if known else []
    believed = [*(at for at, _ in sound), *_drifted([at for at, _ in drifting], site.random)]
    for (at, things), odometry in zip(sound + drifting, believed, strict=True):
        robot.look(at, things, walls, odometry=odometry)
        path.append((robot.time, at))
        for one in robot.detected:
            baseline.add(*one)
    robot.localiser = at @ odometry.inverse()
    for step in range(15):
        robot.look(at, things, walls, odometry=odometry)
        if by_path and step == 1:
            robot.send_path([*path[::5], (robot.time, at)])
    robot.perception.finish()
    memory.flush()
    ours = score_objects(site, robot, objects_in(memory), sensor)
    ours['false'] = len(changes_in(memory))
    return ours, score_objects(site, robot, baseline.objects(), '3d')


def _drifted(poses: list[Transform], random: Any) -> list[Transform]:
    """Return odometry that ends 2 m off: by a bias of heading, a steady slip and a random walk."""
    count, bias, way = len(poses), random.normal(0, 0.02), random.uniform(0, math.tau)
    slips = np.array([math.cos(way), math.sin(way)]) + random.normal(
        0, 0.1 * math.sqrt(count), (count, 2)
    )

    def integrate(scale: float) -> list[Transform]:
        odometry = poses[:1]
        for before, after, slip in zip(poses, poses[1:], slips * scale / count, strict=False):
            leg = before.inverse() @ after @ planar(0, 0, bias * scale / count)
            odometry.append(planar(*slip) @ odometry[-1] @ leg)
        return odometry

    scale = 1.0
    for _ in range(3):
        scale *= 2 / math.dist(integrate(scale)[-1].position, poses[-1].position)
    return integrate(scale)


def _row(name: str, s: Counter[str]) -> str:
    row = f'{name:22}{s["objects"] / s["things"]:9.3f}{s["within"] / s["things"]:9.1%}'
    row += f'{s["error"] / s["paired"]:8.2f}{100 * s["false"] / s["things"]:8.2f}'
    if s['all']:
        row += (
            ''.join(f'{s[f"{group} reported"] / s[group]:10.1%}' for group in ('all', 'clear'))
            + '  '
        )
        row += ', '.join(f'{w} {s[f"{w} reported"]}/{s[w]}' for w in ('gone', 'appeared', 'moved'))
        row += f' ({s["as moved"]} as moved; {s["mispaired"]} mispaired)'
    return row


def main() -> None:
    """Print a row for each trial and sensor, over all the seeds."""
    trials = ('changes', 'jump', 'path', 'jump-known', 'path-known')
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--trials', nargs='+', choices=trials, default=trials)
    parser.add_argument('--sensors', nargs='+', choices=SENSORS, default=SENSORS)
    parser.add_argument('--layout', choices=LAYOUTS, default='warehouse')
    parser.add_argument('--seeds', nargs='+', type=int, default=[0, 1, 2])
    parser.add_argument('--streak', type=float, default=0.0, help='makes misses come in runs')
    args = parser.parse_args()
    detector = Detector(streak=args.streak)
    print(f'{"":22}  objects   within   error   false  reported  of those')
    print(f'{"":22}  a thing    0.5 m       m  in 100    of all   in view')
    for trial in args.trials:
        by_path, known = 'path' in trial, 'known' in trial
        topic = '/slam/path' * by_path
        config = Config(text_model='none', image_model='none', trajectory_topic=topic)
        for sensor in args.sensors:
            ours, theirs = Counter[str](), Counter[str]()
            for seed in args.seeds:
                site = Site(LAYOUTS[args.layout](), seed)
                with (
                    tempfile.TemporaryDirectory() as folder,
                    Memory.open(Path(folder, 'store'), config, clock=lambda: START) as memory,
                ):
                    if trial == 'changes':
                        scores = patrol(memory, site, sensor, detector)
                    else:
                        scores = close_loop(
                            memory, site, sensor, detector, by_path=by_path, known=known
                        )
                ours.update(scores[0])
                theirs.update(scores[1])
            print(_row(f'{trial}, {sensor}', ours), flush=True)
        print(_row(f'{trial}, baseline', theirs), flush=True)


if __name__ == '__main__':
    main()
