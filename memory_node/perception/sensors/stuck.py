"""Detects a robot that is commanded to move and does not."""

import math
import re
from dataclasses import dataclass
from typing import Any

from memory_node.geometry import distance
from memory_node.perception.sense import PerceptionContext, Sense, TopicReader
from memory_node.perception.sensors.events import SEVERE, EventThrottle, bad_event, good_event
from memory_node.perception.topics import TopicInfo, UnusableError

_TWISTS = ('geometry_msgs/msg/Twist', 'geometry_msgs/msg/TwistStamped')
_COMMAND = re.compile(r'cmd_?vel|vel(ocity)?_?(cmd|command)')
_OTHER_DRIVE = re.compile(r'(?<![a-z])(arm|gripper|gimbal|head|ptu|ptz|servo|lift)(?![a-z])')
_COMMAND_TIMEOUT = 1.4
_MIN_SPEED, _MIN_TURN_RATE = 0.02, 0.05
_MOVED, _TURNED = 0.05, 0.1
_SHOULD_HAVE_MOVED = 3.0  # Times what counts as moving, so that creeping is not being stuck
_NEW_ATTEMPT_AFTER = 30.0
_CLEARLY_MOVED = 0.5  # By the robot's pose, which a localiser's noise moves too


@dataclass(slots=True)
class _Command:
    topic: str
    time: float
    speed: float
    turn_rate: float


class StuckDetector(Sense):
    """Compares all of the robot's velocity commands and odometry, so that a stall is one event."""

    def __init__(self, context: PerceptionContext) -> None:
        super().__init__(context)
        self.commands: dict[str, _Command] = {}
        self.attempt = 0  # Odometry measures from where it was when this last changed.
        self.stuck_since: float | None = None
        self._throttle: EventThrottle | None = None
        self._since: float | None = None
        self._last = self._expected = self._stalled_at = -math.inf

    def readers(self, info: TopicInfo) -> list[TopicReader] | str:
        """Read odometry, and twists whose name says that they are commands."""
        name = info.topic.lower()
        if info.type_name == 'nav_msgs/msg/Odometry':
            is_read = self.context.poses.expects(info.topic)
            return [_OdometryReader(info.topic, self)] if is_read else []
        if info.type_name not in _TWISTS:
            return []
        if not _COMMAND.search(name):
            return 'not a velocity command'
        if _OTHER_DRIVE.search(name) or self.context.neighbours.robot_of(info.topic):
            return "not a command to the robot's base"
        return [_CommandReader(info.topic, self)]

    def tick(self) -> None:
        """Store what the rate limit held back."""
        if self._throttle:
            self._throttle.tick()

    def flush(self) -> None:
        """Store the final condition."""
        if self._throttle:
            self._throttle.flush()

    def on_moved(self, time: float) -> None:
        """End a stall, since odometry shows that the robot has moved."""
        self._since = None
        self.attempt += 1
        if self.stuck_since is not None and self._throttle:
            lasted, self.stuck_since = round(time - self.stuck_since, 1), None
            text = f'Moving again after {lasted:.0f} s'
            fields = good_event('stuck_ended', 'drive', text, duration=lasted)
            self._throttle.change(time, 'moving', fields)

    def on_stationary(self, time: float) -> None:
        """Report a stall if the robot should have moved by now."""
        command = self._command(time)
        if command is None:
            self._since = None
            return
        if self._since is None or time - self._last > _COMMAND_TIMEOUT:
            self._since, self._last, self._expected = time, time, 0.0
            self.attempt += 1
        pace = max(command.speed / _MOVED, command.turn_rate / _TURNED)
        self._expected += pace * max(0.0, time - self._last)
        self._last = max(self._last, time)
        long_enough = time - self._since >= self.context.config.stuck_after
        if long_enough and self._expected >= _SHOULD_HAVE_MOVED:
            if self.stuck_since is None and self._has_moved(self._since, time):
                self._since = None
                return
            if self.stuck_since is None or time - self._stalled_at > _NEW_ATTEMPT_AFTER:
                self._report(time, self._since, command)
            self._stalled_at = time

    def _has_moved(self, start: float, end: float) -> bool:
        """Tell whether a better source has the robot moving, so that this odometry has frozen."""
        first, last = self.context.poses.pose(start), self.context.poses.pose(end)
        return bool(first and last and (distance(first, last) or 0.0) > _CLEARLY_MOVED)

    def _command(self, time: float) -> _Command | None:
        """Return the command in force, if it is to move."""
        self.commands = {t: c for t, c in self.commands.items() if time - c.time < _COMMAND_TIMEOUT}
        # The last topic of a chain decides: a collision monitor may stop the robot on purpose.
        final = [c for topic, c in self.commands.items() if topic.endswith('/cmd_vel')]
        for command in sorted(final or self.commands.values(), key=lambda c: c.topic):
            if command.speed >= _MIN_SPEED or command.turn_rate >= _MIN_TURN_RATE:
                return command
        return None

    def _report(self, time: float, since: float, command: _Command) -> None:
        self.stuck_since = since
        self._throttle = self._throttle or EventThrottle(self.context, command.topic)
        turning = command.speed < _MIN_SPEED
        order = f'turn at {command.turn_rate:.2f} rad/s' if turning else ''
        text = f'Stuck: commanded to {order or f"drive at {command.speed:.2f} m/s"} but not moving'
        attributes = {'speed': command.speed, 'turn_rate': command.turn_rate}
        fields = bad_event('stuck', 'drive', text, SEVERE, **attributes)
        self._throttle.change(time, 'stuck', fields)


class _CommandReader(TopicReader):
    def __init__(self, topic: str, detector: StuckDetector) -> None:
        super().__init__(topic, detector.context)
        self._detector = detector

    def read(self, message: Any) -> None:
        twist = getattr(message, 'twist', message)
        speed = math.hypot(twist.linear.x, twist.linear.y, twist.linear.z)
        turn_rate = abs(float(twist.angular.z))
        if not math.isfinite(speed + turn_rate):
            raise UnusableError('velocity is not a finite number')
        command = _Command(self.topic, self.time_of(message), speed, turn_rate)
        self._detector.commands[self.topic] = command
        self.context.poses.add_command(
            command.time, twist.linear.x, twist.linear.y, twist.angular.z
        )


class _OdometryReader(TopicReader):
    """Uses both the pose and the integrated twist, since a driver may fill in only one."""

    def __init__(self, topic: str, detector: StuckDetector) -> None:
        super().__init__(topic, detector.context)
        self._detector = detector
        self._attempt = -1
        self._time = 0.0
        self._start = self._summed = (0.0, 0.0, 0.0, 0.0)

    def read(self, message: Any) -> str | None:
        detector = self._detector
        if not self.context.poses.shows_motion(self.topic):
            self._attempt = -1
            return "not the robot's motion"
        if detector.commands or detector.stuck_since is not None:
            self._measure(message)
        else:
            self._attempt = -1
        return None

    def _measure(self, message: Any) -> None:
        detector = self._detector
        time, twist = self.time_of(message), message.twist.twist
        p, q = message.pose.pose.position, message.pose.pose.orientation
        yaw = math.atan2(2 * (q.w * q.z + q.x * q.y), 1 - 2 * (q.y * q.y + q.z * q.z))
        pose = (p.x, p.y, p.z, yaw)
        rates = (twist.linear.x, twist.linear.y, twist.linear.z, twist.angular.z)
        if not math.isfinite(sum(pose) + sum(rates)):
            return
        step, self._time = min(max(0.0, time - self._time), _COMMAND_TIMEOUT), time
        if self._attempt != detector.attempt:
            self._attempt, self._start, self._summed = detector.attempt, pose, (0.0, 0.0, 0.0, 0.0)
            step = 0.0
        x, y, z, turn = (so_far + r * step for so_far, r in zip(self._summed, rates, strict=True))
        self._summed = (x, y, z, turn)
        metres = max(math.hypot(x, y, z), math.dist(pose[:3], self._start[:3]))
        angle = max(abs(turn), abs(math.remainder(yaw - self._start[3], math.tau)))
        if metres > _MOVED or angle > _TURNED:
            detector.on_moved(time)
        else:
            detector.on_stationary(time)
