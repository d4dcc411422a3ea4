"""Where each camera and detector has looked from, and how far it saw.

A thing has appeared only if an earlier look showed its spot empty, and this is what is kept of
those looks: for each viewpoint, the present visit and the one before.
"""

import itertools
import math
import zlib
from collections.abc import Iterator
from typing import Any

from memory_node import validation
from memory_node.corrections import PoseCorrection
from memory_node.derived.view import PagedView, ViewKey, ViewTable
from memory_node.geometry import Pose, frame_key
from memory_node.reader import Snapshot
from memory_node.transform import Transform, angle_between

VISIT_GAP = 10.0  # Seconds without a look that end a visit
_LONGEST_VISIT = 600.0
_TILE = 2.0
_TURN = math.radians(15)
_MAX_COUNT = 32
_MAX_CACHED = 64
_MAX_EPOCHS = 8
_NOTES = 'notes'

# `since` the viewpoint was first used; this visit's `first`, `last` and `count`; the `sensor` as
# seven floats; and what its caller keeps of the visit's first look
Visit = dict[str, Any]


class Viewpoints(PagedView):
    """Pages of visits, by source, frame and tile."""

    name = 'viewpoints'

    def __init__(self, table: ViewTable, snapshot: Snapshot) -> None:
        super().__init__(table, snapshot)
        self._cached: dict[ViewKey, Any] = {}
        self._in_epoch: dict[ViewKey, float] = {}  # When each page was first used in it

    def around(self, source: str, sensor: Pose, metres: float) -> list[Visit]:
        """Return a source's visits within some distance of a pose, whichever way they faced."""
        at = (sensor.x, sensor.y, sensor.z)
        visits = (visit for _, page in self._near(source, sensor, metres) for visit in page)
        return [visit for visit in visits if math.dist(visit['sensor'][:3], at) <= metres]

    def used_since(self, source: str, sensor: Pose, metres: float) -> float:
        """Return when a viewpoint was first used; infinity if it is new."""
        visits = self.around(source, sensor, metres)
        return min((one['since'] for one in visits if _faces(one, sensor)), default=math.inf)

    def add(self, source: str, sensor: Pose, metres: float, time: float) -> Visit | None:
        """Count a look. Returns its visit, for the caller to add to, unless that has had enough."""
        at = (sensor.x, sensor.y, sensor.z)
        same = [
            (visit, key, page)
            for key, page in self._near(source, sensor, metres)
            for visit in page
            if math.dist(visit['sensor'][:3], at) <= metres and _faces(visit, sensor)
        ]
        same.sort(key=lambda found: -found[0]['last'])
        if same:
            visit, key, _ = same[0]
            if 0 <= time - visit['last'] <= VISIT_GAP and time - visit['first'] <= _LONGEST_VISIT:
                visit['last'] = time
                if visit['count'] >= _MAX_COUNT:  # A robot that stands must not wear the disk.
                    return None
                visit['count'] += 1
                self._touch(key, time)
                return visit
        for old, key, page in same[1:]:
            page.remove(old)
            self._touch(key, time)
        since = min([time, *(visit['since'] for visit, _, _ in same)])
        visit = {'since': since, 'first': time, 'last': time, 'count': 1}
        self._insert(source, sensor, visit)
        return visit

    def drop_look(self, source: str, pose: Pose, time: float) -> None:
        """Forget the visit that began with a keyframe."""
        for key, page in self._near(source, pose, _TILE):
            for visit in [one for one in page if one['first'] == time]:
                page.remove(visit)
                self._touch(key, time)

    def is_replay(self, source: str, epoch: str, time: float, origin: list[float]) -> bool:
        """Note a look, and tell whether an earlier epoch began the same and got this far."""
        spans = self.note(source).setdefault('epochs', [])
        if not spans or spans[-1]['name'] != epoch:
            start = [time, *origin]
            until = max((one['last'] for one in spans if one['start'] == start), default=time - 1)
            spans[:] = [*spans[-_MAX_EPOCHS:], {'name': epoch, 'start': start, 'known': until}]
        spans[-1]['last'] = max(time, spans[-1]['known'])
        self.keep_note(source)
        return bool(time <= spans[-1]['known'])

    def note(self, source: str) -> dict[str, Any]:
        """Return what is known of a source as a whole. Call `keep_note` after changing it."""
        return self._open((_NOTES, _code(source)), {})

    def keep_note(self, source: str) -> None:
        """Have a source's note saved. It counts as newer than any visit, so that it goes last."""
        self.write((_NOTES, _code(source)), self.note(source), 2.0**33, 2.0**33)

    def correct_poses(self, correction: PoseCorrection) -> None:
        moved = []
        for key, start in list(self._in_epoch.items()):
            page = self._open(key, {'visits': []})
            if key not in self.spans or not correction.affects(*self.spans[key]):
                continue
            for visit in [one for one in page['visits'] if one['first'] >= start]:
                pose = Transform.from_floats(visit['sensor']).pose(page['frame'], page['map_id'])
                if (corrected := correction.apply(visit['first'], pose)) is not pose:
                    page['visits'].remove(visit)
                    self._touch(key, visit['first'])
                    moved.append((page['source'], corrected, visit))
        for one in moved:
            self._insert(*one)

    def correct(self, low: float, high: float, offset: float) -> None:
        for key in list(self._in_epoch):
            for visit in self._open(key, {'visits': []})['visits']:
                for name in ('since', 'first', 'last'):
                    visit[name] += offset * (low <= visit[name] <= high)
                self._touch(key, visit['last'])
            self._in_epoch[key] += offset * (low <= self._in_epoch[key] <= high)

    def begin_epoch(self) -> None:
        self._in_epoch = {}

    @classmethod
    def check(cls, key: list[Any], value: Any) -> None:
        page = cls.checked_page(value)
        for visit in validation.as_list('visits', page.get('visits', [])):
            visit = validation.as_map('a visit', visit)
            validation.as_numbers([visit.get(n) for n in ('since', 'first', 'last', 'count')], 4)
            validation.as_numbers(visit.get('sensor'), 7)

    def _insert(self, source: str, sensor: Pose, visit: Visit) -> None:
        visit['sensor'] = [sensor.x, sensor.y, sensor.z, *sensor.orientation]
        key = _key(source, sensor, math.floor(sensor.x / _TILE), math.floor(sensor.y / _TILE))
        page = self._open(key, {'visits': []})
        page.update(source=source, frame=sensor.frame, map_id=sensor.map_id)
        page['visits'].append(visit)
        self._in_epoch[key] = min(self._in_epoch.get(key, math.inf), visit['first'])
        self._touch(key, visit['first'])

    def _near(
        self, source: str, pose: Pose, metres: float
    ) -> Iterator[tuple[ViewKey, list[Visit]]]:
        metres = min(metres, 2 * _TILE)
        spans = (
            range(math.floor((at - metres) / _TILE), math.floor((at + metres) / _TILE) + 1)
            for at in (pose.x, pose.y)
        )
        for x, y in itertools.product(*spans):
            if (key := _key(source, pose, x, y)) in self.spans:
                yield key, self._open(key, {'visits': []})['visits']

    def _open(self, key: ViewKey, blank: dict[str, Any]) -> dict[str, Any]:
        page = self._cached[key] = self._cached.pop(key, None) or self.page(key) or blank
        if len(self._cached) > _MAX_CACHED:
            del self._cached[next(iter(self._cached))]
        return page

    def _touch(self, key: ViewKey, time: float) -> None:
        self.write(key, self._open(key, {'visits': []}), time, time)


def _faces(visit: Visit, sensor: Pose) -> bool:
    return angle_between(visit['sensor'][3:], sensor.orientation) <= _TURN


def _key(source: str, pose: Pose, x: int, y: int) -> ViewKey:
    return _code(f'{source}\0{frame_key(pose)}'), x, y


def _code(name: str) -> int:
    return zlib.crc32(name.encode())
