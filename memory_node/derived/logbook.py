"""When each run was recording, which senses it heard, and its battery's charge."""

import math
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from memory_node import intervals, validation
from memory_node.derived.track import MAX_GAP
from memory_node.derived.view import PagedView, ViewKey, ViewTable
from memory_node.episode import DEFAULT_NAMESPACE, Episode
from memory_node.geometry import Geo, Pose
from memory_node.intervals import Span
from memory_node.reader import Snapshot

RECORDING = ''  # In place of a sense
BATTERY = 'battery'
_MAX_SILENCE = {BATTERY: 130.0, 'imu': 5.0, 'scan': 5.0, 'range': 5.0}
_MAX_LATENESS = 1.0
_WRITE_PERIOD = 300.0  # While nothing changes but the time. A crash loses at most this.
_ENTRIES_PER_PAGE = 48
_CHARGE_STEP = 0.00995
_CHARGE_PERIOD = 30.0  # A noisy gauge is logged only this often, unless it leaps or sinks.
_CHARGE_LEAP = 0.05


class BatteryReading(NamedTuple):
    """A charge from 0 to 1. It holds, to a point or two, until the next."""

    time: float
    charge: float
    charging: bool | None


class Recording(NamedTuple):
    """One run. `ordinal` counts the runs, and `heard` has the spans of each sense."""

    ns: str
    ordinal: int
    heard: dict[str, list[Span]]


class _Outline(NamedTuple):
    """What stays in RAM of a page."""

    ns: str
    ordinal: int
    heard: dict[str, list[list[float]]]
    lowest: float


class Logbook(PagedView):
    """Pages by a run's origin and a number.

    Attributes:
        running: The goals under way, with the clock's own stamps. They are only in RAM.
    """

    name = 'logbook'
    share_of_budget = 0.01

    def __init__(self, table: ViewTable, snapshot: Snapshot) -> None:
        super().__init__(table, snapshot)
        self.running: Sequence[Episode] = ()
        self._outlines: dict[ViewKey, _Outline] = {}
        self._pages = self._entries = self._ordinal = 0
        self._page: dict[str, Any] = {}
        self._written = -math.inf
        self._is_behind = False
        self._open: dict[str, list[float]] = {}  # The span that each sense is in
        self._battery_topic = ''
        self._logged: BatteryReading | None = None
        self._latest: BatteryReading | None = None
        self._trough = math.inf  # The lowest charge in this page

    def recordings(self) -> dict[int, Recording]:
        """Return the runs by their origin."""
        runs: dict[int, Recording] = {}
        for key in self.spans:
            one = self._outlines[key]
            run = runs.setdefault(key[0], Recording(one.ns, one.ordinal, defaultdict(list)))
            for sense, spans in one.heard.items():
                run.heard[sense] += spans  # type: ignore[arg-type]
        for run in runs.values():
            for sense, heard in run.heard.items():
                run.heard[sense] = intervals.union(heard, _MAX_SILENCE.get(sense, MAX_GAP))
        return runs

    def battery_at(self, origin: int, time: float) -> BatteryReading | None:
        """Return a run's last reading up to a time."""
        if origin == self.snapshot.origin and self._latest and self._latest.time <= time:
            return self._latest
        keys = (k for k, (first, _) in self.spans.items() if k[0] == origin and first <= time)
        for key in sorted(keys, reverse=True):
            if earlier := [one for one in self._readings(key) if one.time <= time]:
                return max(earlier, key=lambda one: one.time)
        return None

    def lowest_charge(self, origins: Collection[int], since: float, until: float) -> float:
        """Return the lowest reading of some runs in a span; infinity if there is none."""
        lowest = math.inf
        for key, (first, last) in self.spans.items():
            if key[0] not in origins or first > until or last < since:
                continue
            if since <= first and last <= until:
                lowest = min(lowest, self._outlines[key].lowest)
            else:
                inside = (one.charge for one in self._readings(key) if since <= one.time <= until)
                lowest = min([lowest, *inside])
        return lowest

    def hear(self, sense: str, time: float) -> None:
        """Note that a sense had a message."""
        span, silence = self._open.get(sense), _MAX_SILENCE.get(sense, MAX_GAP)
        if span and span[1] - _MAX_LATENESS <= time <= span[1] + silence:
            span[1], self._is_behind = max(span[1], time), True
            if time - self._written >= _WRITE_PERIOD:
                self._write()
            return
        self._make_room()
        self._open[sense] = [time, time]
        self._page['heard'].setdefault(sense, []).append(self._open[sense])
        self._write()

    def add_battery(self, topic: str, time: float, charge: float, charging: bool | None) -> None:
        """Take a reading. Of several batteries, the first is followed until it falls silent."""
        latest, new = self._latest, BatteryReading(time, charge, charging)
        goes_on = latest and abs(time - latest.time) <= _MAX_SILENCE[BATTERY]
        if goes_on and topic != self._battery_topic:
            return
        if latest and not goes_on:
            self._log(latest)
        self.hear(BATTERY, time)
        self._battery_topic, self._latest = topic, new
        if not goes_on or self._is_news(new):
            self._log(new)

    def add_position(self, time: float, position: Pose | Geo) -> None:
        self.hear('gps' if isinstance(position, Geo) else 'pose', time)

    def load(self, key: ViewKey, value: Any, size: int) -> None:
        super().load(key, value, size)
        self._outline(key, value[2])

    def save(self) -> None:
        super().save()
        if len(self._outlines) > len(self.spans):
            self._outlines = {key: self._outlines[key] for key in self.spans}

    def finish(self) -> None:
        if self._latest and self._logged and self._latest[1:] != self._logged[1:]:
            self._log(self._latest)
        if self._is_behind:
            self._write()

    def correct(self, low: float, high: float, offset: float) -> None:
        self.finish()
        for number in range(1, self._pages + 1):
            key = self.snapshot.origin, number
            if key in self.spans and (page := self._page_of(key)):
                for span in (span for spans in page['heard'].values() for span in spans):
                    # After a small step, a span has gone on into times that were right already.
                    span[:] = sorted(t + offset * (low <= t <= high) for t in span)
                for reading in page['battery']:
                    reading[0] += offset if low <= reading[0] <= high else 0
                del self.spans[key]
                self._keep(key, page)
        self._open, self._latest = {}, None

    @classmethod
    def check(cls, key: list[Any], value: Any) -> None:
        page = cls.checked_page(value)
        for number in (*validation.as_list('key', key, 2, 2), page.get('ordinal')):
            validation.as_int('the number of a run or a page', number, 0, 2**63)
        validation.word('ns', page.get('ns'))
        for sense, spans in validation.as_map('heard', page.get('heard')).items():
            for span in validation.as_list(validation.word('a sense', sense), spans):
                start, end = validation.as_numbers(span, 2)
                validation.number("a span's end", end, validation.number('a time', start), 2.0**33)
        for reading in validation.as_list('battery', page.get('battery')):
            time, charge, charging = validation.as_list('a reading', reading, 3, 3)
            validation.number('a time', time)
            validation.number('a charge', charge, 0, 1)
            if charging is not None:
                validation.flag('charging', charging)

    def _is_news(self, new: BatteryReading) -> bool:
        logged = self._logged
        if logged is None or new.charging != logged.charging:
            return True
        change, is_due = abs(new.charge - logged.charge), new.time - logged.time >= _CHARGE_PERIOD
        is_new_low = new.charge <= self._trough - _CHARGE_STEP
        return change >= _CHARGE_LEAP or (change >= _CHARGE_STEP and (is_due or is_new_low))

    def _log(self, reading: BatteryReading) -> None:
        if reading != self._logged:
            self._make_room()
            self._page['battery'].append(list(reading))
            self._logged, self._trough = reading, min(self._trough, reading.charge)
            self._write()

    def _make_room(self) -> None:
        """Count one more entry, in a new page if this one is full."""
        if not self._pages:
            self._ordinal = 1 + max((one.ordinal for one in self._outlines.values()), default=0)
        if not self._pages or self._entries >= _ENTRIES_PER_PAGE:
            if self._is_behind:
                self._write()
            # A sense that has fallen silent must not tie a new page to an old time.
            newest = max((end for _, end in self._open.values()), default=0.0)
            self._open = {
                sense: [end, end]
                for sense, (_, end) in self._open.items()
                if newest - end <= _MAX_SILENCE.get(sense, MAX_GAP)
            }
            self._pages, self._entries, self._trough = self._pages + 1, 0, math.inf
            self._page = {
                'ns': self.snapshot.config.ns or DEFAULT_NAMESPACE,
                'ordinal': self._ordinal,
                'heard': {sense: [span] for sense, span in self._open.items()},
                'battery': [],
            }
        self._entries += 1

    def _write(self) -> None:
        self._written = self._keep((self.snapshot.origin, self._pages), self._page)
        self._is_behind = False

    def _keep(self, key: ViewKey, page: dict[str, Any]) -> float:
        """Have a page saved, and return its last time."""
        times = [time for spans in page['heard'].values() for span in spans for time in span]
        times += [reading[0] for reading in page['battery']]
        self.write(key, page, min(times), max(times))
        self._outline(key, page)
        return float(max(times))

    def _outline(self, key: ViewKey, page: dict[str, Any]) -> None:
        lowest = min((reading[1] for reading in page['battery']), default=math.inf)
        self._outlines[key] = _Outline(page['ns'], page['ordinal'], page['heard'], lowest)

    def _page_of(self, key: ViewKey) -> Any:
        return self._page if key == (self.snapshot.origin, self._pages) else self.page(key)

    def _readings(self, key: ViewKey) -> list[BatteryReading]:
        return [BatteryReading(*one) for one in (self._page_of(key) or {}).get('battery', ())]
