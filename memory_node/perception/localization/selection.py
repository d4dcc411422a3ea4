"""Decides which pose topics are of the robot, from their names, their frames and their motion."""

import math
from collections import deque
from collections.abc import Callable, Iterable
from itertools import combinations

from memory_node.perception import names
from memory_node.perception.localization.base import TF, BaseFrame, Estimate
from memory_node.perception.localization.runs import OdometryRuns
from memory_node.perception.localization.sources import Claim, PoseSource
from memory_node.perception.localization.transforms import TfBuffer, TimeCache
from memory_node.perception.robots import Neighbours
from memory_node.transform import Point, Transform, angle_between

ONLY_VELOCITY = 'has a velocity and no position'
_ONLY_HEIGHT = 'has only a height'
_ONLY_ZEROS = 'has only zeros'
_ANOTHER_BODY = 'is of another body'
_UNPROVEN = 'has not been seen to move with the robot'
_AMBIGUOUS = 'is one of several bodies'
_WAITING = 'waits for the other pose topics'

_GRACE = 1.0  # Seconds in which every source that is there will have been heard
_STRIDE = 0.5  # Metres between two comparisons of motion
_PROVEN, _MAX_AGREEMENT = 2, 6
_SLACK, _SCALE_ERROR, _LEVER = 0.1, 0.15, 0.3  # Metres, a fraction, and metres for each radian
_APART = 1.0
_NEAR_IN_TIME = 0.3
_COMMAND_TIMEOUT = 1.0

_Mark = tuple[Point, Transform, tuple[str, ...]]  # A position, the robot's pose then, and whose


class SourceSelector:
    """Keeps the pose topics, and the order of those that are of the robot.

    Attributes:
        ranked: The sources that may place the robot, best first.
        ambiguity: A warning, while the choice is a guess or none can be made.
        has_doubts: Some source has to prove itself by its motion.
    """

    def __init__(
        self, tf: TfBuffer, base: BaseFrame, runs: OdometryRuns, neighbours: Neighbours
    ) -> None:
        self.sources: dict[str, PoseSource] = {}
        self.expected: dict[str, bool] = {}  # The pose and tf topics; True if named in full
        self.ranked: list[PoseSource] = []
        self.ambiguity = ''
        self.has_doubts = False
        self._tf, self._base, self._runs, self._neighbours = tf, base, runs, neighbours
        self._marks: dict[PoseSource, deque[_Mark]] = {}
        self._commanded = _DeadReckoning()

    def add(self, source: PoseSource) -> None:
        """Add a source, in place of its topic's earlier one."""
        if earlier := self.sources.get(source.topic):
            self._marks.pop(earlier, None)
        self.sources[source.topic] = source
        self._base.notice(source.child)

    def add_command(self, time: float, forward: float, left: float, turn_rate: float) -> None:
        """Take a velocity command, which shows how a robot without odometry has moved."""
        if self.has_doubts:
            self._commanded.add(time, forward, left, turn_rate)

    def weigh(self, read: Callable[[PoseSource, float], Estimate | None]) -> None:
        """Compare the sources' latest poses with those of the robot, and of each other."""
        if len(self.sources) + self._base.is_tracked < 2:
            return
        for source in self.sources.values():
            if source.claim > Claim.OWN:
                self._compare_motion(source, read)
        usable = [one for one in self.sources.values() if one.has_position and not one.objection]
        leaders: dict[str, PoseSource] = {}
        for source in self._in_order(usable):
            leader = leaders.setdefault(source.frame, source)
            by_tf = self._base.in_own_frame(source.cache.end) if source.restarts else None
            if by_tf and by_tf.frame == source.frame:
                if source.cache.end - by_tf.newest < _NEAR_IN_TIME:
                    own = read(source, source.cache.end)
                    source.apart_from = (
                        TF if own and _are_far(own.transform, by_tf.transform) else ''
                    )
            elif leader is not source:
                if (apart := _are_apart(leader, source)) is not None:
                    source.apart_from = leader.topic if apart else ''
            elif source.apart_from != TF:
                source.apart_from = ''

    def select(self, now: float) -> None:
        """Decide anew which sources are the robot's."""
        sources = list(self.sources.values())
        self.ambiguity = ''
        for source in sources:
            self._read_names(source)
        own = [one for one in sources if not one.objection and _is_presumed(one)]
        placed = self._base.is_tracked or any(one.has_position for one in own)
        for source in own:
            if placed and not source.has_position and source.claim != Claim.NAMED:
                if source.has_height and not source.restarts:
                    source.objection = _ONLY_HEIGHT
                elif source.samples > 2 and not source.restarts:
                    source.objection = _ONLY_ZEROS
        doubted = [one for one in sources if not one.objection and not _is_presumed(one)]
        self.has_doubts = bool(doubted)
        if self._base.is_tracked or any(one.samples and not one.objection for one in own):
            self._admit_proven(doubted)
        else:
            self._admit_one_body(doubted, now)
        usable = self._in_order(one for one in sources if not one.objection)
        self.ranked = [one for one in usable if not one.apart_from]
        self._warn_of_conflict(usable)
        for source in self.ranked:
            self._base.suggest(source.child)
            if source.restarts and source.first:
                self._runs.begin(source.frame, *source.first)
        for source in sources:
            source.restarts = source.restarts or self._runs.restarts(source.frame)

    def _read_names(self, source: PoseSource) -> None:
        """Set a source's claim, and any objection that its names and frames give."""
        own = self._neighbours.own_names
        topic, child = names.without(source.topic, own), names.without(source.child, own)
        ours = self._base.is_ours(source.child) if source.child else None
        source.body = names.body_words(topic) | names.body_words(child)
        if self.expected.get(source.topic):
            source.claim = Claim.NAMED
        elif ours or source.topic not in self.expected:
            source.claim = Claim.OWN
        elif source.body:
            source.claim = Claim.UNKNOWN
        else:
            is_own = names.is_localiser(topic) or _names_us(source.topic, topic)
            source.claim = Claim.OWN if is_own else Claim.PLAIN
        is_mounted = ours and source.child not in self._base.chain  # As a head's camera is
        by_name = source.topic in self.expected and names.is_of_another_body(f'{topic} {child}')
        foreign = ours is False or (by_name and not is_mounted)
        source.objection = ''
        if source.only_velocity and not source.has_position:
            source.objection = ONLY_VELOCITY
        elif self._moves_with_a_body(source):
            source.objection = f'is relative to {source.frame}, which moves'
        elif source.claim == Claim.NAMED:
            pass
        elif foreign:
            source.objection = _AMBIGUOUS if self._base.rivals else _ANOTHER_BODY
        elif not source.has_position and (
            names.is_height(topic) or (source.has_height and source.claim > Claim.OWN)
        ):
            source.objection = _ONLY_HEIGHT

    def _moves_with_a_body(self, source: PoseSource) -> bool:
        frame, tf = source.frame, self._tf
        if self._runs.restarts(frame) or tf.is_map(frame):
            return False
        if names.is_base(frame) or self._base.is_on_robot(frame):
            return True
        return source.claim != Claim.NAMED and names.is_on_a_body(tf.ancestors(frame)[-1])

    def _admit_proven(self, doubted: list[PoseSource]) -> None:
        """Beside a source that is the robot's, admit only those that have moved as it did."""
        for source in doubted:
            if source.agreement < _PROVEN:
                source.objection = _ANOTHER_BODY if source.agreement <= -_PROVEN else _UNPROVEN
        proven = [one for one in doubted if not one.objection]
        for pair in combinations(proven, 2):
            if pair[0].frame == pair[1].frame and _are_apart(*pair):
                self._refuse(list(pair))

    def _admit_one_body(self, doubted: list[PoseSource], now: float) -> None:
        """With nothing known to be the robot's, admit sources only if they are of one body."""
        if not doubted:
            return
        first = min((one.first[0] for one in doubted if one.first), default=now)
        if now - first < _GRACE and self.expected.keys() - self.sources.keys():
            for source in doubted:
                source.objection = _WAITING
            return
        if all(_are_one_body(*pair) for pair in combinations(doubted, 2)):
            return
        if any(one.agreement >= _PROVEN for one in doubted):
            self._admit_proven(doubted)
        else:
            self._refuse(doubted)

    def _refuse(self, sources: list[PoseSource]) -> None:
        for source in sources:
            source.objection = _AMBIGUOUS
        self.ambiguity = (
            f'{_listed(sources)} are poses of different bodies, and nothing says which is the '
            "robot, so none is used. Name the robot's in full in topics, beside auto"
        )

    def _warn_of_conflict(self, usable: list[PoseSource]) -> None:
        """Odometries drift apart, but two localisers, or two bodies, should not both claim it."""
        for source in usable:
            leader = self.sources.get(source.apart_from)
            if leader is None or (leader.claim == Claim.NAMED and source.claim != Claim.NAMED):
                continue
            if not source.restarts or (source.body and leader.body and source.body != leader.body):
                self.ambiguity = (
                    f'{leader.topic} and {source.topic} put the robot at different places in '
                    f'{source.frame}. {leader.topic} is used; if that is wrong, leave it out with '
                    f'!{leader.topic} in topics'
                )

    def _in_order(self, sources: Iterable[PoseSource]) -> list[PoseSource]:
        """Sort by rank. Of equals, the faster leads, by a margin so that they do not take turns."""
        places = {source: at for at, source in enumerate(self.ranked)}
        order = sorted(sources, key=lambda one: (_rank(one), places.get(one, len(places))))
        for at in range(1, len(order)):
            ahead, source = order[at - 1 : at + 1]
            if _rank(ahead) == _rank(source) and source.samples > 2 * ahead.samples + 2:
                order[at - 1 : at + 1] = source, ahead
        return order

    def _compare_motion(
        self, source: PoseSource, read: Callable[[PoseSource, float], Estimate | None]
    ) -> None:
        """Each time that either has gone a stride, check that both went equally far.

        Distances need no common frame, and hold for a source without an orientation.
        """
        last = source.cache.last_until(source.cache.end - _NEAR_IN_TIME)
        robot = self._reference(source, last[0], read) if last else None
        if last is None or robot is None or source.was_lost(last[0]):
            return
        runs = (self._runs.name(frame, last[0]) for frame in (robot.frame, source.frame))
        mark = last[1].position, robot.transform, (robot.source, robot.frame, *runs)
        marks = self._marks.setdefault(source, deque(maxlen=3))
        if marks and marks[-1][2] != mark[2]:
            marks.clear()
        if marks:
            if max(_distances(marks[-1], mark)) < _STRIDE:
                return
            agrees = all(_agree(earlier, mark) for earlier in marks)
            total = source.agreement + (1 if agrees else -1)
            source.agreement = min(max(total, -_PROVEN - 1), _MAX_AGREEMENT)
            if not agrees:
                marks.clear()
        marks.append(mark)

    def _reference(
        self, source: PoseSource, time: float, read: Callable[[PoseSource, float], Estimate | None]
    ) -> Estimate | None:
        """Return the robot's pose by a source with a better claim, or else by its commands."""
        better = [o for o in self.ranked if _is_presumed(o) and o.claim < source.claim]
        if not (better or self._base.is_tracked):
            return self._commanded.at(time) if source.claim == Claim.UNKNOWN else None
        better.sort(key=lambda one: not one.restarts)  # Odometry does not jump.
        estimates = (read(one, time) for one in better if one.has_position)
        estimate = self._base.in_own_frame(time) or next(filter(None, estimates), None)
        return estimate if estimate and estimate.newest >= time - _NEAR_IN_TIME else None


class _DeadReckoning:
    """Where velocity commands would have taken the robot."""

    def __init__(self) -> None:
        self._cache = TimeCache(1000)
        self._state = (0.0, 0.0, 0.0)
        self._command = (0.0, 0.0, 0.0)

    def add(self, time: float, forward: float, left: float, turn_rate: float) -> None:
        step = min(max(time - self._cache.end, 0.0), _COMMAND_TIMEOUT)
        (x, y, yaw), (ahead, aside, turn) = self._state, (v * step for v in self._command)
        cos, sin = math.cos(yaw + turn / 2), math.sin(yaw + turn / 2)
        x, y, yaw = x + ahead * cos - aside * sin, y + ahead * sin + aside * cos, yaw + turn
        self._state, self._command = (x, y, yaw), (forward, left, turn_rate)
        self._cache.add(time, (x, y, 0.0, 0.0, 0.0, math.sin(yaw / 2), math.cos(yaw / 2)))

    def at(self, time: float) -> Estimate | None:
        cache = self._cache
        transform = cache.at(time, _NEAR_IN_TIME)
        return transform and Estimate(transform, '', '', cache.start, cache.end, 'commands')


def _names_us(topic: str, shortened: str) -> bool:
    """Tell whether a topic has the robot's name further in than its namespace: /vicon/r1/pose."""
    return not topic.endswith(shortened)


def _is_presumed(source: PoseSource) -> bool:
    """Tell whether a source counts as the robot's without having proved it."""
    return source.claim <= Claim.OWN or (
        source.claim == Claim.PLAIN and source.agreement > -_PROVEN
    )


def _rank(source: PoseSource) -> tuple[bool, bool, Claim, bool]:
    weak = source.is_weak or source.is_vague
    return not source.has_position, weak, source.claim, not names.is_fused(source.topic)


def _distances(earlier: _Mark, later: _Mark) -> tuple[float, float]:
    return math.dist(earlier[0], later[0]), math.dist(earlier[1].position, later[1].position)


def _agree(earlier: _Mark, later: _Mark) -> bool:
    its, ours = _distances(earlier, later)
    turn = angle_between(earlier[1].rotation, later[1].rotation)
    return abs(its - ours) <= _SLACK + _SCALE_ERROR * max(its, ours) + _LEVER * turn


def _are_far(one: Transform, other: Transform) -> bool:
    return math.dist(one.position[:2], other.position[:2]) > _APART


def _are_apart(one: PoseSource, other: PoseSource) -> bool | None:
    """Tell whether two sources differed when both last had a pose; None if they never both had."""
    time = min(one.cache.end, other.cache.end)
    first, second = (source.cache.at(time, _NEAR_IN_TIME, gap=1.0) for source in (one, other))
    return _are_far(first, second) if first and second else None


def _are_one_body(one: PoseSource, other: PoseSource) -> bool:
    if one.body == other.body:
        return True
    if one.body < other.body or other.body < one.body:  # /cart and /cart_2, or /cart/smoothed
        return one.frame != other.frame or not _are_apart(one, other)
    # Two odometries, each in a world of its own, are taken to ride on one robot.
    return one.restarts and other.restarts and one.frame != other.frame


def _listed(sources: list[PoseSource]) -> str:
    topics = sorted(one.topic for one in sources)
    return f'{", ".join(topics[:-1][:4])} and {topics[-1] if len(topics) <= 5 else "others"}'
