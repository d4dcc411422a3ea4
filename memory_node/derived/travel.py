"""The tracks and the logbook put together: when the position is known, and what it shows."""

import math
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from memory_node import intervals
from memory_node.corrections import PoseCorrection
from memory_node.derived.logbook import RECORDING, Logbook, Recording
from memory_node.derived.path import Path
from memory_node.derived.track import GeoTrack, ThinnedTrack, Track
from memory_node.derived.view import DerivedView, ViewKey, ViewTable
from memory_node.episode import CONCLUSIONS, DEFAULT_NAMESPACE, is_simulated
from memory_node.intervals import Span
from memory_node.places import KIND, Place
from memory_node.query import Filters
from memory_node.reader import Snapshot

# What this robot did and witnessed. The other kinds have times and poses that are not its own.
OWN = Filters(not_kinds=(KIND, *CONCLUSIONS), lacks=('from_peer',))
_HOUR = 3600.0
_MAX_CACHED = 20_000


class Stretch(NamedTuple):
    """A span in which positions kept coming, and the pages of its run, in order of time."""

    start: float
    end: float
    track: ThinnedTrack
    keys: list[ViewKey]
    firsts: list[float]
    marks_rests: bool

    def path(self, since: float, until: float) -> Path:
        """Read the part around a span."""
        first, last = bisect_left(self.firsts, since), bisect_right(self.firsts, until)
        keys = self.keys[max(first - 2, 0) : last + 1]
        return Path(self.track, keys, (self.start, self.end), marks_rests=self.marks_rests)

    def hours(self, since: float, until: float) -> Iterator[Span]:
        """Cut its part of a span at each full hour in which the robot moved."""
        for start, end in intervals.within([(self.start, self.end)], since, until):
            while (at := bisect_right(self.firsts, start)) < len(self.firsts):
                if (cut := (self.firsts[at] // _HOUR + 1) * _HOUR) >= end:
                    break
                yield start, cut
                start = cut
            yield start, end


class Leg(NamedTuple):
    """What a part of a stretch shows: the distance, and the spans by place and by frame."""

    metres: float
    stays: dict[str, list[Span]]
    frames: dict[str, list[Span]]


class History(NamedTuple):
    """The runs that a caller may read.

    Attributes:
        runs: By origin, the newest first.
        stretches: By sense, in order. Where runs overlap, as when a bag is read twice, the
            newest counts.
        cut_until: Pages up to this time were dropped to make room.
    """

    runs: dict[int, Recording]
    stretches: dict[str, list[Stretch]]
    cut_until: float

    def heard(self, sense: str) -> list[Span]:
        """Return when any run heard a sense."""
        spans = (span for run in self.runs.values() for span in run.heard.get(sense, ()))
        # A simulator's clock reads 0 until its first message.
        return [(a, b) for a, b in intervals.union(spans) if a < b or sense != RECORDING]


class Travel(DerivedView):
    """It stores nothing, and keeps in RAM what each hour that it has read showed."""

    name = 'travel'

    def __init__(self, table: ViewTable, snapshot: Snapshot) -> None:
        super().__init__(table, snapshot)
        self._legs: dict[tuple[Any, ...], Leg] = {}
        self._places: Sequence[Place] = ()
        self._unlogged: dict[int, Recording] = {}
        self._laps: dict[str, tuple[Any, dict[int, list[Stretch]]]] = {}

    def history(self, namespaces: tuple[str, ...]) -> History:
        """Return the runs in some namespaces; with none, the real ones or the simulated."""
        snapshot = self.snapshot
        logbook = snapshot.view(Logbook)
        laps = {kind.sense: self._laps_of(snapshot.view(kind)) for kind in (Track, GeoTrack)}
        runs = logbook.recordings()
        runs |= self._without_logbook({o: v for o, v in laps['pose'].items() if o not in runs})
        simulated = is_simulated(snapshot.config.ns)
        runs = {
            origin: run
            for origin, run in sorted(runs.items(), key=lambda pair: -pair[1].ordinal)
            if (run.ns in namespaces if namespaces else is_simulated(run.ns) == simulated)
        }
        cut = [
            first
            for (origin, number), (first, _) in logbook.spans.items()
            if number > 1 and origin in runs and (origin, number - 1) not in logbook.spans
        ]
        stretches = {sense: _stretches(sense, runs, of, cut) for sense, of in laps.items()}
        return History(runs, stretches, max(cut, default=-math.inf))

    def leg(self, stretch: Stretch, span: Span, places: Sequence[Place]) -> Leg:
        """Return what one of a stretch's `hours` shows."""
        if places is not self._places and places != self._places:
            self._legs = {}
        self._places, key = places, (stretch.track.name, stretch.keys[-1][0], *span)
        if leg := self._legs.get(key):
            return leg
        if not (path := stretch.path(*span)):
            return Leg(0.0, {}, {})
        leg = Leg(path.metres(*span), path.stays(places, *span), path.frames(*span))
        if key[1] != self.snapshot.origin or span[1] < stretch.firsts[-1]:  # It will not grow.
            if len(self._legs) >= _MAX_CACHED:
                self._legs = {}
            self._legs[key] = leg
        return leg

    def correct(self, low: float, high: float, offset: float) -> None:
        self._laps = {}
        self.begin_epoch()

    def correct_poses(self, correction: PoseCorrection) -> None:
        self.begin_epoch()

    def reindexed(self) -> None:
        self._unlogged = {}

    def begin_epoch(self) -> None:
        self._legs = {key: leg for key, leg in self._legs.items() if key[1] != self.snapshot.origin}

    def _laps_of(self, track: ThinnedTrack) -> dict[int, list[Stretch]]:
        """Return each run's pages, in a new lap each time that its clock went back."""
        version = len(track.spans), next(reversed(track.spans), None)
        if track.name not in self._laps or self._laps[track.name][0] != version:
            laps: dict[int, list[Stretch]] = defaultdict(list)
            for key, (first, _) in sorted(track.spans.items()):
                run = laps[key[0]]
                if not run or first < track.spans[run[-1].keys[-1]][1]:
                    run.append(Stretch(first, first, track, [], [], marks_rests=True))
                run[-1].keys.append(key)
                run[-1].firsts.append(first)
            self._laps[track.name] = version, laps
        return {
            origin: [lap._replace(end=track.spans[lap.keys[-1]][1]) for lap in run]
            for origin, run in self._laps[track.name][1].items()
        }

    def _without_logbook(self, laps: dict[int, list[Stretch]]) -> dict[int, Recording]:
        """Take a run of the first release to last from its first point to its last episode."""
        starts = sorted((min(lap.start for lap in run), origin) for origin, run in laps.items())
        for at, (start, origin) in enumerate(starts):
            if origin in self._unlogged:
                continue
            end = max(lap.end for lap in laps[origin])
            limit = max(end, starts[at + 1][0]) if at + 1 < len(starts) else math.inf
            rows = self.snapshot.select(OWN.where(since=start, until=limit))
            fields = zip(*map(rows.field, ('number', 'seq', 'last_seen', 'ns')), strict=True)
            own = [(seen, ns) for number, seq, seen, ns in fields if number - seq == origin]
            end = max([end, *(seen for seen, _ in own if seen <= limit)])
            ns = Counter(ns for _, ns in own).most_common(1)[0][0] if own else DEFAULT_NAMESPACE
            self._unlogged[origin] = Recording(ns, 0, {'pose': [(start, end)]})
        found = {origin: self._unlogged[origin] for origin in laps}
        return {
            origin: run._replace(heard=dict.fromkeys((RECORDING, 'pose'), run.heard['pose']))
            for origin, run in found.items()
        }


def _stretches(
    sense: str, runs: dict[int, Recording], laps: dict[int, list[Stretch]], cut: list[float]
) -> list[Stretch]:
    """Return the stretches of one track, and add to `cut` the times up to which it was dropped."""
    found: list[Stretch] = []
    covered: list[Span] = []
    for origin, run in runs.items():
        if origin not in laps:
            cut += [end for _, end in run.heard.get(sense, ())]
            continue
        if laps[origin][0].keys[0][1] > 1:
            cut.append(laps[origin][0].start)
        last = max(lap.end for lap in laps[origin])
        for name in (sense, RECORDING):  # After a crash, the track may go on beyond the logbook.
            *earlier, (start, end) = run.heard.get(name) or [(laps[origin][0].start, last)]
            run.heard[name] = [*earlier, (start, max(end, last))]
        for lap in reversed(laps[origin]):
            until = math.inf if lap.end == last else lap.end
            for span in intervals.within(run.heard[sense], lap.start, until):
                for start, end in intervals.outside(span, covered):
                    found.append(lap._replace(start=start, end=end, marks_rests=run.ordinal > 0))
                    covered.insert(bisect_left(covered, (start, end)), (start, end))
    return sorted(found, key=lambda stretch: stretch.start)
