"""The robot at one moment: where it was, its battery, and what it was doing."""

import math
from dataclasses import replace
from typing import Any

from memory_node.derived.evictions import Evictions
from memory_node.derived.logbook import BATTERY, RECORDING, BatteryReading, Logbook
from memory_node.derived.travel import OWN, History, Travel
from memory_node.episode import Episode
from memory_node.geometry import Geo, Pose
from memory_node.intervals import Span
from memory_node.places import Place
from memory_node.polygon import is_within
from memory_node.query import Filters
from memory_node.reader import Snapshot
from memory_node.recall import narration
from memory_node.results import Situation
from memory_node.text import wording

_SLACK = 1.5  # Poses are logged a little behind the clock.
_BATTERY_HOLDS = 65.0
_EPISODE_REACH = 60.0  # How far in time an episode's pose stands for the robot's
_MAX_READ = 256
_MAX_OPEN_ACTION = 3600.0


def situation(snapshot: Snapshot, at: float | None, namespaces: tuple[str, ...]) -> Situation:
    """Return the situation at a stored time; with None, the present one."""
    time = snapshot.now if at is None else at
    if len(snapshot.robots) > 1:
        return Situation(time, summary=wording.which_robot(snapshot.robots))
    history = snapshot.view(Travel).history(namespaces)
    own = OWN.where(namespaces=namespaces or snapshot.world())
    pose, geo, pose_stamp = _position(snapshot, history, own, time, is_now=at is None)
    around = (
        place
        for place in places_in(snapshot, own.namespaces)
        if any(is_within(position, *place.bounds()) for position in (pose, geo) if position)
    )
    place = min(around, key=lambda place: place.area, default=None)
    battery = battery_at(snapshot, history, time, math.inf if at is None else _BATTERY_HOLDS)
    ended = snapshot.select(own.where(until=time, has=('outcome',)), 'newest', _MAX_READ)
    last = snapshot.read([row for row in ended if row.last_seen <= time][:1])
    since = math.nextafter(last[0].last_seen, math.inf) if last else time
    if snapshot.view(Evictions).may_match(own.where(since=since, until=time, has=('outcome',))):
        last = []  # A later one may have been evicted.
    found = Situation(
        time,
        pose,
        geo,
        pose_stamp,
        place.name if place else '',
        battery.charge if battery else None,
        battery.time if battery else None,
        battery.charging if battery else None,
        _doing(snapshot, history, own, time),
        last[0] if last else None,
        _span_at(history.heard(RECORDING), time) is not None,
    )
    return replace(found, summary=narration.of_situation(found, snapshot.now, is_now=at is None))


def places_in(snapshot: Snapshot, namespaces: tuple[str, ...]) -> list[Place]:
    """Return the place of each name, as some namespaces have it."""
    places = snapshot.places
    named = places.current().values()
    return [*filter(None, (places.named(p.name, namespaces) if namespaces else p for p in named))]


def battery_at(
    snapshot: Snapshot, history: History, time: float, max_age: float
) -> BatteryReading | None:
    """Return the charge at a time, or when it was last heard before that."""
    heard = [
        (min(end, time), run.ordinal, origin, start)
        for origin, run in history.runs.items()
        for start, end in run.heard.get(BATTERY, ())
        if start <= time + _SLACK
    ]
    if not heard:
        return None
    stamp, _, origin, start = max(heard)
    reading = snapshot.view(Logbook).battery_at(origin, max(stamp, start))
    is_on = _span_at(history.runs[origin].heard.get(RECORDING, []), time) is not None
    is_fresh = time - stamp <= (max_age if is_on or max_age == math.inf else _SLACK)
    return reading._replace(time=stamp) if reading and is_fresh else None


def time_of_pose(episode: Episode) -> float:
    """Return when the robot was at an episode's pose. An action has that of its end."""
    return episode.last_seen if episode.outcome else episode.stamp


def _span_at(spans: list[Span], time: float) -> Span | None:
    return next((span for span in spans if span[0] - _SLACK <= time <= span[1] + _SLACK), None)


def _position(
    snapshot: Snapshot, history: History, own: Filters, time: float, *, is_now: bool
) -> tuple[Pose | None, Geo | None, float | None]:
    """Return the pose, the fix and their time, from the tracks or else from an episode."""
    known: dict[str, tuple[float, Any]] = {}
    for sense, stretches in history.stretches.items():
        nearest = ((min(max(time, one.start), one.end), one) for one in stretches)
        usable = (
            (stamp, one)
            for stamp, one in nearest
            if stamp <= time + _SLACK and (is_now or stamp >= time - _SLACK)
        )
        if best := min(usable, key=lambda pair: abs(pair[0] - time), default=None):
            stamp, stretch = best
            if path := stretch.path(stamp, stamp):
                known[sense] = stamp, path.at(stamp)
    newest = max((stamp for stamp, _ in known.values()), default=-math.inf)
    if time - newest > _SLACK:
        # Between two tracks the robot was off, or lost, whatever was stored just before.
        has_track = any(history.stretches.values())
        reach = 0.0 if is_now else _SLACK if has_track else _EPISODE_REACH
        since = newest + _SLACK if is_now else time - reach
        placed = [
            *_placed(snapshot, own.where(since=since, until=time), 'newest'),
            *_placed(snapshot, own.where(since=time, until=time + reach), 'oldest'),
        ]
        placed = [one for one in placed if since <= time_of_pose(one) <= time + reach]
        if episode := min(placed, key=lambda one: abs(time_of_pose(one) - time), default=None):
            return episode.pose, episode.geo, time_of_pose(episode)
    current = {sense: at for sense, (stamp, at) in known.items() if newest - stamp <= _SLACK}
    return current.get('pose'), current.get('gps'), newest if known else None


def _placed(snapshot: Snapshot, filters: Filters, order: Any) -> list[Episode]:
    """Return the first few episodes that say where the robot was."""
    found = []
    for among in (filters.where(has=('position',)), filters):  # A fix alone is no trait.
        rows = [row for row in snapshot.select(among, order, _MAX_READ) if row.positions]
        for start in range(0, len(rows), 8):
            if placed := [e for e in snapshot.read(rows[start : start + 8]) if e.pose or e.geo]:
                found += placed
                break
    return found


def _doing(snapshot: Snapshot, history: History, own: Filters, time: float) -> list[Episode]:
    actions = own.where(until=time, has=('action',))
    spanning = snapshot.select(actions.where(since=time), 'newest', _MAX_READ)
    found = snapshot.read(row for row in spanning if row.last_seen > time)
    run = history.runs.get(snapshot.origin)
    is_live = bool(run and _span_at(run.heard[RECORDING][-1:], time))
    running = snapshot.view(Logbook).running if is_live else ()
    recent = snapshot.select(actions, 'newest', _MAX_READ)
    for at, row in enumerate(recent):
        if row.outcome or row.last_seen > time or row.kind != 'action':
            continue
        theirs = history.runs.get(row.origin)
        recorded = _span_at(theirs.heard[RECORDING], time) if theirs else None
        for episode in snapshot.read([row]):
            if 'goal_id' in episode.attributes:
                # It was watched, so it ran until its run ended, unless its server went away.
                goes_on = bool(recorded) and not is_live and 'not seen' not in episode.text
            else:  # A planner may never say how it ended, so only its newest counts, for a while.
                is_same_run = bool(recorded) or (not theirs and row.origin == snapshot.origin)
                goes_on = not at and is_same_run and time - row.last_seen <= _MAX_OPEN_ACTION
            found += [episode] if goes_on else []
    for goal in running:
        stored = snapshot.find(goal.id) if goal.id else None
        if stored is None:
            stamp = snapshot.stored_time(goal.stamp)
            found += [replace(goal, id='', stamp=stamp, last_seen=stamp)] if stamp <= time else []
        elif stored.stamp <= time and all(one.id != goal.id for one in found):
            is_readable = not own.namespaces or stored.ns in own.namespaces
            found += snapshot.read([stored] if is_readable else [])
    return sorted(found, key=lambda one: (one.stamp, -one.last_seen))
