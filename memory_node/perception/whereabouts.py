"""Where the robot was at a given moment, from the best source that knows."""

import math
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from memory_node.config import Config
from memory_node.geometry import Geo, Pose, is_odometry
from memory_node.perception.place.body import Body, Fix
from memory_node.perception.place.fixes import Fixes, Position
from memory_node.perception.place.odometry_runs import OdometryRuns
from memory_node.perception.place.tree import Tree
from memory_node.perception.rigid import Point, Rigid
from memory_node.perception.trail import Sample, Trail

_FUSED = re.compile(r'filtered|fused|ekf|global_position(/global|_v\d+)?$')
_DENSE = 0.25  # Poses that come this often need no help from odometry.
_LATEST_ANCHOR = 20.0


@dataclass(eq=False)
class _Source:
    """A pose topic. `anchor` is the time of its last pose, and what odometry said then."""

    frame: str
    child: str
    odometric: bool
    rank: int
    trail: Trail = field(default_factory=Trail)
    samples: int = 0
    anchor: tuple[float, Fix] | None = None


class Whereabouts:
    """The robot's place, from tf, pose topics and satellite fixes.

    Samples are only stored as they come. The geometry is done when a place is asked for.
    """

    def __init__(self, config: Config, on_odometry_run: Callable[[str, str], None]) -> None:
        self._config = config
        self._max_age = config.pose_max_age
        self._on_odometry_run = on_odometry_run
        self._runs = OdometryRuns(on_odometry_run)
        self._tree = Tree(config.map_frame, self._max_age, self._runs.span)
        self._body = Body(self._tree, config.base_frame)
        self._sources: dict[str, _Source] = {}
        self._ranked: list[_Source] = []
        self._receivers: dict[str, Fixes] = {}

    def afresh(self) -> 'Whereabouts':
        """Return one that knows only the static transforms, which are not sent a second time."""
        fresh = Whereabouts(self._config, self._on_odometry_run)
        fresh._tree.edges |= {child: e for child, e in self._tree.edges.items() if e.fixed}
        return fresh

    def add(
        self,
        topic: str,
        frame: str,
        time: float,
        sample: Sample,
        child: str = '',
        *,
        restarted: bool = False,
        spare: bool = False,
    ) -> None:
        """Take in a pose of the robot. A `spare` source is used only when no other knows."""
        source = self._sources.get(topic)
        if source is None or source.frame != frame:
            rank = 2 if spare else 0 if _FUSED.search(topic) else 1
            new = self._sources[topic] = _Source(frame, child.lstrip('/'), is_odometry(frame), rank)
            others = (other for other in self._ranked if other is not source)
            self._ranked, source = sorted([*others, new], key=lambda one: one.rank), new
            self._body.suggest(source.child)
        if source.odometric:
            self._runs.watch(frame, source.trail, time, sample, restarted=restarted)
        source.trail.add(time, sample)
        source.samples += 1

    def add_transform(self, parent: str, child: str, time: float, sample: Sample) -> None:
        """Take in a transform of /tf."""
        trail = self._tree.trail_for(parent, child, time)
        if trail is not None:
            if is_odometry(parent) and child in self._body.spine:
                self._runs.watch(parent, trail, time, sample)
            trail.add(time, sample)

    def add_static(self, parent: str, child: str, sample: Sample) -> None:
        """Take in a transform of /tf_static."""
        self._tree.fix(parent, child, sample)

    def add_geo(self, topic: str, time: float, where: Position | None) -> None:
        """Take in a position on the Earth, or None for a lost fix."""
        if topic not in self._receivers:
            receivers = [*self._receivers.items(), (topic, Fixes())]
            self._receivers = dict(sorted(receivers, key=lambda r: (not _FUSED.search(r[0]), r[0])))
        self._receivers[topic].add(time, where)

    def tick(self, now: float) -> None:
        """Tie silent localisers to odometry while it is remembered, and favour steady topics."""
        ranked = self._ranked
        for at, source in enumerate(ranked):
            end = source.trail.end
            due = not source.odometric and _DENSE < now - end < _LATEST_ANCHOR
            if due and not (source.anchor and source.anchor[0] == end <= source.anchor[1].heard):
                odometry = self._odometry(end)
                source.anchor = (end, odometry) if odometry else None
            # By a wide margin, so that topics of one rate do not take turns.
            ahead = ranked[max(at - 1, 0)]
            if ahead.rank == source.rank and source.samples > 2 * ahead.samples + 2:
                ranked[at - 1], ranked[at] = source, ahead

    def pose(self, time: float) -> Pose | None:
        """Return the robot's pose, or None if no source knows it."""
        fix = self._fix(time)
        return fix.rigid.pose(fix.frame, self._runs.name(fix.frame, time)) if fix else None

    def locate(self, frame: str, point: Point, time: float) -> Pose | None:
        """Return a point of any tf frame in the frame of `pose(time)`, if tf joins the two."""
        frame, fix = frame.lstrip('/'), self._fix(time)
        outer = fix.frame if fix else self._config.map_frame
        if fix and frame != outer and (mount := self._tree.between(fix.body, frame, time)):
            rigid: Rigid | None = fix.rigid.then(mount)
        else:
            rigid = self._tree.between(outer, frame, time)
        if rigid is None or not math.hypot(*point) < 1e8:
            return None
        return Pose(*rigid.apply(point), frame=outer, map_id=self._runs.name(outer, time))

    def geo(self, time: float) -> Geo | None:
        """Return where on the Earth the robot was, or None if no source knows it."""
        known = (fixes.at(time, self._max_age) for fixes in self._receivers.values())
        return next(filter(None, known), None)

    def is_settled(self, time: float) -> bool:
        """Tell whether the best source has got as far as `time`, so that waiting gains nothing."""
        if fix := self._fix(time):
            return fix.heard >= time
        only_geo = not self._sources and len(self._body.spine) == 1
        return only_geo and any(fixes.end >= time for fixes in self._receivers.values())

    def _fix(self, time: float) -> Fix | None:
        """Return the best pose in the map, else in another fixed frame, else by odometry."""
        map_frame = self._config.map_frame
        if fix := self._body.in_map(map_frame, time):
            return fix
        elsewhere = []
        for fix in self._candidates(time):
            if into_map := self._tree.between(map_frame, fix.frame, time):
                return fix._replace(rigid=into_map.then(fix.rigid), frame=map_frame)
            elsewhere.append(fix)
        return min(
            elsewhere,
            key=lambda fix: (not self._tree.is_map(fix.frame), is_odometry(fix.frame)),
            default=None,
        )

    def _candidates(self, time: float) -> Iterator[Fix]:
        if fix := self._body.in_own_frame(time):
            yield fix
        for source in self._ranked:
            if source.odometric:
                fix = self._read(source, time)
            elif self._body.carries(source.frame):  # Then it is a pose of something else.
                continue
            else:
                fix = self._carried(source, time) or self._read(source, time)
            if fix:
                yield fix

    def _read(self, source: _Source, time: float) -> Fix | None:
        rigid = source.trail.at(time, self._max_age, self._runs.span(source.frame, time))
        if rigid is None:
            return None
        return Fix(rigid, source.frame, source.child or self._body.spine[0], source.trail.end)

    def _carried(self, source: _Source, time: float) -> Fix | None:
        """Return a sparse source's last pose, moved on by what odometry has measured since."""
        if source.trail.at(time, 0, gap=_DENSE) or not (last := source.trail.last_until(time)):
            return None
        then, rigid = last
        anchored = source.anchor[1] if source.anchor and source.anchor[0] == then else None
        start, end = self._odometry(then) or anchored, self._odometry(time)
        if not (start and end) or (start.frame, start.body) != (end.frame, end.body):
            return None
        if self._runs.name(end.frame, then) != self._runs.name(end.frame, time):
            return None
        moved = rigid.then(start.rigid.inverse()).then(end.rigid)
        return Fix(moved, source.frame, source.child or self._body.spine[0], end.heard)

    def _odometry(self, time: float) -> Fix | None:
        fix = self._body.in_own_frame(time)
        if fix and is_odometry(fix.frame):
            return fix
        return next(filter(None, (self._read(s, time) for s in self._ranked if s.odometric)), None)
