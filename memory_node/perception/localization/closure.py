"""Loop closure: corrects earlier poses from jumps of map-to-odom, or from SLAM's trajectory."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from memory_node.corrections import INSTANT, TOLERANCE, Floats, PoseCorrection
from memory_node.geometry import is_odometry
from memory_node.perception.localization.drift import DrivenPath, PoseHistory
from memory_node.perception.localization.jumps import MIN_SHIFT, MIN_TURN, Jump, size_of
from memory_node.perception.localization.trajectory import onto_trajectory, stamped_poses
from memory_node.perception.sense import CallbackReader, PerceptionContext, Sense, TopicReader
from memory_node.perception.topics import TopicInfo, UnusableError, matches
from memory_node.transform import Point, Transform

_PATH = 'nav_msgs/msg/Path'
_INITIAL_POSE = 'geometry_msgs/msg/PoseWithCovarianceStamped'
_SAMPLE_PERIOD = 0.2
_RESET_SLACK = 0.5
_INITIAL_POSE_ECHO = 10.0  # How long a localiser may take to act on one
_FLIP_TIME = 60.0  # A jump that is taken back within this was a mistake.
_LOST_SHIFT, _LOST_TURN = 1.0, 0.5  # No later drift is traced back past a relocalisation this big.
_PATH_PERIOD = 1.0
_MAX_PATH_AGE = 86_400.0


class LoopClosures(Sense):
    """Corrects stored poses. It emits no episodes.

    A trajectory says where the robot was, so it corrects only the error that is left. Once one has
    been read, jumps are left to it.
    """

    def __init__(self, context: PerceptionContext) -> None:
        super().__init__(context)
        self.begin_epoch()

    def begin_epoch(self) -> None:
        """Forget the poses so far, which no later correction is of."""
        self.context.poses.correction = PoseCorrection.none()
        self._frame = self._run = ''
        self._history = PoseHistory()
        self._began = self.context.now  # Earlier poses are of another epoch.
        self._next_sample = self._next_path = -math.inf
        self._floor = self._initialised_at = -math.inf  # No drift is traced back past `_floor`.
        self._last_closure: tuple[Jump, PoseCorrection] | None = None
        self._path: Floats | None = None
        self._path_is_news = False
        self._path_offset = 0.0  # From its stamps to our time
        self._measured: dict[float, tuple[float, ...]] = {}  # By stamp: the time, and our pose
        self._followed = PoseCorrection.none()  # What the last path to change anything gave

    def asks_for(self, topic: str) -> bool:
        """Ask for `trajectory_topic`."""
        wanted = self.context.config.trajectory_topic
        return bool(wanted) and matches(topic, wanted)

    def readers(self, info: TopicInfo) -> list[TopicReader] | str:
        """Read the trajectory, and the poses that an operator gives the localiser."""
        if self.asks_for(info.topic):
            if info.type_name != _PATH:
                return f'trajectory_topic must be a {_PATH}'
            return [CallbackReader(info.topic, self.context, self._read_path)]
        if info.type_name == _INITIAL_POSE and info.topic.endswith('/initialpose'):
            return [CallbackReader(info.topic, self.context, self._read_initial_pose)]
        return []

    def tick(self) -> None:
        """Note where the robot is, and act on a jump that has settled or a path that has come."""
        now = self.context.now
        if now >= self._next_sample:
            self._next_sample = now + _SAMPLE_PERIOD
            self._sample(now - _SAMPLE_PERIOD)
        if jump := self.context.poses.jumps.settled(now):
            self._take_jump(jump)
        if now >= self._next_path:
            self._follow_path()

    def flush(self) -> None:
        """Act on what has come, without waiting."""
        if jump := self.context.poses.jumps.settled(None):
            self._take_jump(jump)
        self._follow_path()

    def _sample(self, time: float) -> None:
        poses = self.context.poses
        time = min(time, poses.span(time)[1])
        pose = poses.uncorrected(time)
        if pose is None or is_odometry(pose.frame) or time < self._began:
            return
        if (pose.frame, pose.map_id) != (self._frame, self._run) and not poses.correction:
            self._frame, self._run = pose.frame, pose.map_id
            self._history, self._measured = PoseHistory(), {}
        if (pose.frame, pose.map_id) == (self._frame, self._run):
            self._history.add(time, Transform.of(pose))

    def _uncorrected(self, time: float) -> Transform | None:
        pose = self.context.poses.uncorrected(time)
        is_ours = pose and (pose.frame, pose.map_id) == (self._frame, self._run)
        return Transform.of(pose) if pose and is_ours else None

    def _correct(self, correction: PoseCorrection) -> None:
        correction = replace(correction, map_id=self._run)
        self.context.poses.correction = self.context.pending.correct_poses(correction)

    def _read_initial_pose(self, topic: str, message: Any) -> None:
        self._floor = self._initialised_at = self.context.now

    def _take_jump(self, jump: Jump) -> None:
        first, last = jump.steps[0].time, jump.steps[-1].time
        if jump.is_reset:  # While only one of the two had jumped, the poses were far off.
            times = first, last, self.context.poses.jumps.reset_at
            self._history.drop(min(times) - _RESET_SLACK, max(times) + _RESET_SLACK)
            return
        before, after = self._uncorrected(first - INSTANT), self._uncorrected(last)
        if before is None or after is None or first < self._began:
            self._floor = last
            return
        self._history.drop(first, last)
        self._history.insert(first - INSTANT, before)
        self._history.insert(last, after)
        shift, turn = size_of(jump.motion(), before.position)
        if self._path is not None:
            self._path_is_news = True
        elif first - self._initialised_at <= _INITIAL_POSE_ECHO:
            self._floor, self._last_closure = last, None
        elif shift >= MIN_SHIFT or turn >= MIN_TURN:
            undoing = self._undoing(jump, before.position)
            closing = None if undoing else self._closing(jump)
            if correction := undoing or closing:
                correction = correction.then(self._between_steps(jump, before.position))
                self._correct(correction)
            if correction or shift >= _LOST_SHIFT or turn >= _LOST_TURN:
                self._floor = last
                self._last_closure = (jump, correction) if closing and correction else None

    def _closing(self, jump: Jump) -> PoseCorrection | None:
        """Return the correction of the drift that a jump shows, or None if it is not drift."""
        poses = self.context.poses
        times, positions = self._history.until(jump.steps[0].time - INSTANT)
        path = DrivenPath(times, poses.correction.move(times, positions), jump.motion())
        floor = path.index(self._floor)
        start = None if poses.has_fixed_map else path.loop_start(floor)
        # Without a loop, or on known ground, the localiser's last correction is trusted.
        if start is None or path.retraces(start):
            start = max(start or floor, path.index(jump.quiet_since))
        return path.spread(self._frame, start) if path.could_drift(start) else None

    def _undoing(self, jump: Jump, position: Point) -> PoseCorrection | None:
        """Return the correction for a jump that takes the last closure back, if this one does."""
        if self._last_closure is None:
            return None
        (earlier, correction), now = self._last_closure, jump.steps[0].time
        shift, turn = size_of(jump.motion() @ earlier.motion(), position)
        if now - earlier.steps[-1].time > _FLIP_TIME or shift >= MIN_SHIFT or turn >= MIN_TURN:
            return None
        since = self._rigid(earlier.steps[-1].time, now - INSTANT, jump.motion(), position)
        return correction.inverse().then(since)

    def _between_steps(self, jump: Jump, position: Point) -> PoseCorrection:
        """Return the correction of the poses that had only some of a jump's steps."""
        whole = PoseCorrection.none(self._frame)
        for at in range(1, len(jump.steps)):
            start, end = jump.steps[at - 1].time, jump.steps[at].time - INSTANT
            whole = whole.then(self._rigid(start, end, jump.motion(at), position))
        return whole

    def _rigid(self, start: float, end: float, motion: Transform, about: Point) -> PoseCorrection:
        columns = ([one] * 2 for one in (about, motion.apply(about), motion.rotation))
        return PoseCorrection.of(self._frame, [start, end], *columns)

    def _read_path(self, topic: str, message: Any) -> None:
        context = self.context
        if not len(message.poses):
            return
        frame = (message.header.frame_id or message.poses[0].header.frame_id).lstrip('/')
        ours = self._frame or context.config.map_frame
        if frame != ours:
            raise UnusableError('the path is in another frame', f'{frame!r}, not {ours!r}')
        path = stamped_poses(message)
        if self._path is not None and np.array_equal(path, self._path):
            return
        newest = context.clocks.time_if_recent(path[-1, 0], context.now, _MAX_PATH_AGE)
        if newest is None:
            raise UnusableError("the stamps of the path are not on the robot's clock")
        self._path, self._path_offset, self._path_is_news = path, newest - path[-1, 0], True
        if context.now >= self._next_path:
            self._follow_path()

    def _follow_path(self) -> None:
        path, poses, now = self._path, self.context.poses, self.context.now
        if path is None or not self._path_is_news:
            return
        self._next_path = now + _PATH_PERIOD
        stamps, span = path[:, 0].tolist(), poses.span(now)
        found = ((stamp, self._measured_at(stamp, span)) for stamp in stamps)
        self._measured = {stamp: row for stamp, row in found if row}
        # A path that is ahead of tf is followed again when tf has caught up.
        self._path_is_news = now - _PATH_PERIOD < stamps[-1] + self._path_offset > span[1]
        if not self._measured:
            return
        measured = np.array(list(self._measured.values()))
        optimised = path[[stamp in self._measured for stamp in stamps]]
        unbroken = poses.jumps.continuous_until
        until = unbroken if unbroken >= measured[-1, 0] else now
        wanted = onto_trajectory(self._frame, measured, optimised, poses.jumps.steps, until)
        # What is stored may lack knots that the last path gave, and would again.
        if self._followed and not _change(self._followed, wanted):
            return
        if correction := _change(poses.correction, wanted):
            self._followed = wanted
            self._correct(correction)

    def _measured_at(self, stamp: float, span: tuple[float, float]) -> tuple[float, ...] | None:
        """Return the time of a path's stamp and the uncorrected pose then, if that is known."""
        time = float(stamp + self._path_offset)
        if stamp in self._measured or not self._began <= time <= span[1]:
            return self._measured.get(stamp)
        pose = (self._uncorrected(time) if time >= span[0] else None) or self._history.at(time)
        return (time, *pose.position, *pose.rotation) if pose else None


def _change(before: PoseCorrection, after: PoseCorrection) -> PoseCorrection:
    """Return what takes poses from one correction to another, where that has anything to say."""
    change = before.inverse().then(after).during(after.times[0], after.times[-1])
    return change.trimmed(2 * TOLERANCE)
