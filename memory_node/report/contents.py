"""Gathers what the page shows as plain data: for a file, or for one request."""

import math
from collections import Counter
from dataclasses import asdict
from functools import cache
from typing import Any

from memory_node import intervals
from memory_node.derived.logbook import RECORDING, Logbook
from memory_node.derived.procedures.offering import Procedures
from memory_node.derived.states import States, blocking_states
from memory_node.derived.unread import UnreadTopic, UnreadTopics
from memory_node.episode import CONSEQUENCE, OUTCOMES
from memory_node.memory import Memory, engine_of
from memory_node.query import Filters
from memory_node.reader import GroupField, Snapshot
from memory_node.report import maps, objects
from memory_node.report.media import Media, media_links
from memory_node.report.rows import add_strengths, name_robots, row_of
from memory_node.report.selection import FAILED, SEVERE, Limits, select, select_tracked
from memory_node.text.terms import name_key

_OF_A_STATE = ('subject', 'value', 'known', 'since', 'previous')
_MAX_SPANS = 1000
_MAX_NAMES = 1000  # Of kinds, and of namespaces
_MAX_ROUTES = 100

IN_A_FILE = Limits(episodes=50_000, each=50_000, objects=5000, states=50_000, track_pages=None)
IN_A_WINDOW = Limits(episodes=2500, each=400, objects=400, states=100, track_pages=300)


def gather(memory: Memory, filters: Filters) -> dict[str, Any]:
    """Read a memory for a report, with its images. `filters` may give namespaces and a span."""
    return _gather(memory, filters, IN_A_FILE, is_file=True)


def window(memory: Memory, filters: Filters) -> dict[str, Any]:
    """Read the newest part of what passes some filters, for the live page.

    Episodes are not left out for lack of `filters.words`, since the page also finds parts of words.
    Those that have them are added and marked, from however long ago.
    """
    return _gather(memory, filters, IN_A_WINDOW, is_file=False)


def _gather(memory: Memory, asked: Filters, limits: Limits, *, is_file: bool) -> dict[str, Any]:
    engine = engine_of(memory)
    figures, filters = engine.stats(), asked.where(words='')
    namespaces = tuple(filters.namespaces or ())
    # A file must not even name what is in other namespaces.
    allowed = Filters(namespaces=namespaces if is_file else None)
    with engine.reader.snapshot() as snapshot:
        things, changes, tracked_left_out = select_tracked(
            memory, snapshot, filters.where(kinds=()), limits.objects
        )
        frames = [*filter(None, map(objects.best_frame, things))]
        shown = select(snapshot, asked, limits, frames if is_file else None)
        episodes, map_set = snapshot.read(shown.rows), maps.MapSet()
        media = Media(snapshot, episodes, frames) if is_file else None
        rows = [
            row_of(one, map_set) | (media.of(one) if media else media_links(one))
            for one in episodes
        ]
        worded = {row.id for row in shown.rows if row.handle in shown.worded}
        for row in (row for row in rows if row['id'] in worded):
            row['worded'] = True
        if is_file:  # A server gives it with the episode that is opened.
            add_strengths(snapshot, rows, shown.rows)
        tracked = [[row_of(one, map_set) for one in some] for some in (things, changes)]
        name_robots(snapshot, [*rows, *tracked[0], *tracked[1]])
        held = _counts(snapshot, allowed)
        # Each route searches the whole store, which a page that follows a large one cannot afford.
        routes = _MAX_ROUTES if is_file or held['episodes'] <= limits.episodes else 0
        maps.draw(
            map_set,
            snapshot,
            episodes,
            filters,
            max_routes=routes,
            max_track_pages=limits.track_pages,
        )
        known = _names(snapshot, 'ns', allowed)
        states, states_left_out = _states(snapshot, rows, filters, limits.states)
        return {
            'store': figures['store'] if snapshot.robots else engine.path.name,
            'now': snapshot.now,
            'simulated': figures['simulated'],
            'evicted': figures['evicted'],
            'lost_until': snapshot.evicted_until if snapshot.robots else None,
            'damaged': figures['damaged'],
            # `memctl report --json` prints these keys.
            'left_out': {
                'episodes': shown.left_out,
                'pictures': media.left_out if media else 0,
                'objects': tracked_left_out,
                **({'states': states_left_out} if states_left_out else {}),
            },
            'whole_since': shown.whole_since,
            'held': held,
            'passing': held if asked == allowed else _counts(snapshot, asked),
            'scope': {
                'namespaces': namespaces,
                'absent': [ns for ns in namespaces if not snapshot.count(_in_namespace(ns))],
                'since': filters.since,
                'until': filters.until,
            },
            'namespaces': known,
            'robots': snapshot.robots,
            'kinds': _names(snapshot, 'kind', allowed),
            'episodes': rows,
            'objects': tracked[0],
            'changes': tracked[1],
            'maps': map_set.maps,
            'states': states,
            'procedures': [
                asdict(procedure)
                for procedure in snapshot.view(Procedures).offered('', '', namespaces)
            ],
            'comparison': _comparison(snapshot, filters, known, is_file=is_file),
            **_recording(snapshot, filters, {row.origin for row in shown.rows}),
        }


def _in_namespace(ns: str) -> Filters:
    return Filters(namespaces=ns, tracked=True)


def _names(snapshot: Snapshot, field: GroupField, allowed: Filters) -> list[str]:
    counts = Counter(snapshot.count_by(field, allowed.where(tracked=True)))
    return sorted(name for name, _ in counts.most_common(_MAX_NAMES))


def _counts(snapshot: Snapshot, filters: Filters) -> dict[str, int]:
    among = filters.where(lacks=('tracked',)) if filters.kinds else filters
    incidents = sum(snapshot.count(among.where(**more)) for more in (FAILED, SEVERE))
    incidents -= snapshot.count(among.where(**FAILED, labels=(*among.labels, CONSEQUENCE)))
    return {'episodes': snapshot.count(among), 'incidents': incidents}


def _states(
    snapshot: Snapshot, rows: list[dict[str, Any]], filters: Filters, limit: int
) -> tuple[list[dict[str, Any]], int]:
    """Return the current states, and how many of those in `rows` were left out.

    What the filters ask for is the last to go, and before that what blocks.
    In an archive, each robot has its own of a state such as the battery's.
    """
    blocking = blocking_states(snapshot)

    @cache
    def owners(ns: str, key: str) -> dict[str, int]:
        reports = Filters(namespaces=ns, subjects=(key,), has=('state',))
        return snapshot.count_by('owner', reports) if snapshot.robots else {}

    def rank(row: dict[str, Any]) -> tuple[bool, bool, bool, float]:
        is_own = row.get('robot') in (filters.robots or ())
        return 'worded' in row, is_own, row['state'].casefold() in blocking, row['stamp']

    newest = {
        (row['ns'], name_key(row['subject']), row.get('robot', '')): row
        for row in rows
        if 'state' in row and 'subject' in row
    }
    subjects: dict[tuple[str, str, str], str] = {}
    left_out = set()
    for (ns, key, robot), row in sorted(newest.items(), key=lambda one: rank(one[1]), reverse=True):
        if len(subjects) == limit:  # It costs a query to learn whose state it is.
            left_out |= set() if (ns, key, '') in subjects else {(ns, key)}
            continue
        owner = robot if robot in owners(ns, key) else ''
        if not (owner and filters.robots) or owner in filters.robots:
            subjects[ns, key, owner] = row['subject']
    found = []
    for (ns, _, owner), subject in sorted(subjects.items()):
        states = (snapshot.of_robot(owner) if owner else snapshot).view(States)
        state = states.state(subject, None, (ns,))
        if state.history:  # Another process may just have forgotten it.
            found.append(
                {name: getattr(state, name) for name in _OF_A_STATE}
                | {'blocking': state.known and state.value.strip().casefold() in blocking}
                | {'history': [episode.id for episode in state.history]}
            )
    return found, len(left_out)


def _recording(snapshot: Snapshot, filters: Filters, shown: set[int]) -> dict[str, Any]:
    """Return when topics were recorded within the filters, and which topics were not read then.

    A run is in its own namespace, and in any that it has an episode in: `shown` are their origins.
    """
    since = -math.inf if filters.since is None else filters.since
    until = math.inf if filters.until is None else filters.until
    recorded: list[tuple[float, float]] = []
    unread: list[UnreadTopic] = []
    for robot in (robots := maps.followed_robots(snapshot, filters)):
        own = snapshot.of_robot(robot)
        by_run = {
            origin: intervals.within(run.heard.get(RECORDING, ()), since, until)
            for origin, run in own.view(Logbook).recordings().items()
            if not filters.namespaces or run.ns in filters.namespaces or origin in shown
        }
        recorded += [span for spans in by_run.values() for span in spans]
        unread += [
            one._replace(name=f'{one.name} of {robot}') if len(robots) > 1 else one
            for one in own.view(UnreadTopics).of([run for run, spans in by_run.items() if spans])
        ]
    return {
        'recorded': intervals.union(recorded, 0.0)[-_MAX_SPANS:],
        'unread': sorted(unread, key=lambda one: not one.is_alarm),
        'followed': bool(robots),
    }


def _comparison(
    snapshot: Snapshot, filters: Filters, known: list[str], *, is_file: bool
) -> dict[str, Any] | None:
    """Count each robot's episodes, incidents and outcomes in the filters' span of time."""
    field: GroupField = 'robot' if len(snapshot.robots) > 1 else 'ns'
    if len(known := [*snapshot.robots] if field == 'robot' else known) < 2:
        return None
    allowed = filters.namespaces if is_file or field == 'robot' else None
    among = Filters(since=filters.since, until=filters.until, namespaces=allowed)

    def by(**more: Any) -> Counter[str]:
        return Counter(snapshot.count_by(field, among.where(**more)))

    columns = {'episodes': by(), **{outcome: by(outcome=outcome) for outcome in OUTCOMES}}
    columns['incidents'] = columns['failed'] - by(**FAILED, labels=(CONSEQUENCE,)) + by(**SEVERE)
    rows = [{'name': name} | {k: counts[name] for k, counts in columns.items()} for name in known]
    return {'by': field, 'rows': rows}
