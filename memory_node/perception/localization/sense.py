"""Reads the standard topics that tell the robot's pose: tf, poses, odometry and NavSatFix."""

import math
import re
from collections import deque
from typing import Any

from memory_node.config import Config
from memory_node.perception import names
from memory_node.perception.clocks import seconds
from memory_node.perception.localization.resolver import lat_lon_alt
from memory_node.perception.localization.transforms import sample_of
from memory_node.perception.pending import PendingEpisode
from memory_node.perception.robots import ANOTHER_ROBOT
from memory_node.perception.sense import PerceptionContext, Sense, TopicReader
from memory_node.perception.topics import TopicInfo, UnusableError, is_named

_POSES = (
    'nav_msgs/msg/Odometry',
    'geometry_msgs/msg/PoseStamped',
    'geometry_msgs/msg/PoseWithCovarianceStamped',
)
_TRANSFORMS = ('tf2_msgs/msg/TFMessage', 'tf/msg/tfMessage')
_FIX = 'sensor_msgs/msg/NavSatFix'
# MAVROS in any namespace: its inputs, and duplicates of its outputs
_MAVROS_EXTRA = re.compile(
    r'/(vision_pose/pose(_cov)?|fake_gps/.*|global_position/local|local_position/pose_cov)$'
    r'|mavros/(mocap|odometry)/'
)
_MAVROS_LOCAL = re.compile(r'/local_position/(pose|odom)$')
_RAW_FIX = '/global_position/raw/fix'
_POSE_WAIT = 3.0  # An episode that has no pose by then is explained.
_MAX_EXPLAINED_AGE = 30.0  # The poses of an older one may have left the buffers.
_MAX_UNCHECKED = 64
_CHECK_PERIOD = 1.0
_LASTING = 1.0  # An ambiguity that passes sooner was only the order of the first messages.

GOAL_POSES = ('/goal_pose', '/move_base_simple/goal')


class Localization(Sense):
    """Feeds `context.poses`. It emits no episodes, and says why one has no pose."""

    def __init__(self, context: PerceptionContext) -> None:
        super().__init__(context)
        self._tf_namespace = ''
        self._unchecked: deque[float] = deque(maxlen=_MAX_UNCHECKED)  # The stamps of episodes
        self._ambiguous_since = math.inf
        context.on_episode.append(self._on_episode)

    def readers(self, info: TopicInfo) -> list[TopicReader] | str:
        """Read tf, poses and fixes, unless the topic's name says that they are not the robot's."""
        kind: type[TopicReader]
        if info.type_name in _TRANSFORMS:
            kind, reason = _TfReader, self._why_not_tf(info)
        elif info.type_name in _POSES or info.type_name == _FIX:
            kind = _NavSatFixReader if info.type_name == _FIX else _PoseReader
            reason = self._why_not_pose(info)
        else:
            return []
        named = is_named_exactly(info.topic, self.context.config)
        if reason and not named:
            return reason
        if kind is not _NavSatFixReader:
            self.context.poses.expect(info.topic, named=named)
        if kind is _PoseReader and _MAVROS_LOCAL.search(info.topic):
            kind = _MavrosPoseReader
        return [kind(info.topic, self.context)]

    def tick(self) -> None:
        """Weigh the pose sources, and warn of what they leave unclear or unplaced."""
        context, now = self.context, self.context.now
        context.poses.tick(now)
        ambiguity = context.poses.ambiguity
        self._ambiguous_since = min(self._ambiguous_since, now) if ambiguity else math.inf
        if now - self._ambiguous_since >= _LASTING:
            context.warn(ambiguity)
        while self._unchecked and now - self._unchecked[0] > _POSE_WAIT:
            self._explain(self._unchecked.popleft())

    def flush(self) -> None:
        """Warn without waiting."""
        if ambiguity := self.context.poses.ambiguity:
            self.context.warn(ambiguity)
        while self._unchecked:
            self._explain(self._unchecked.popleft())

    def _on_episode(self, episode: PendingEpisode) -> None:
        if robot := self.context.neighbours.robot_of(episode.topic):
            # It is read because the user named it, but did not happen where this robot was.
            episode.fields.update(pose=None, geo=None)
            self.context.warn(f'episodes from {robot} have no pose, since that is another robot')
        elif not (self._unchecked and abs(episode.stamp - self._unchecked[-1]) < _CHECK_PERIOD):
            self._unchecked.append(episode.stamp)

    def _explain(self, stamp: float) -> None:
        poses = self.context.poses
        if poses.ambiguity or self.context.now - stamp > _MAX_EXPLAINED_AGE:
            return
        if not (poses.pose(stamp) or poses.geo(stamp)) and (why := poses.why_unplaced(stamp)):
            self.context.warn(f'some episodes have no pose: {why}')

    def _why_not_tf(self, info: TopicInfo) -> str:
        namespace, _, name = info.topic.rpartition('/')
        if name not in ('tf', 'tf_static'):
            return 'not named tf or tf_static'
        if not namespace:
            return ''
        # Robots with a tf topic each use the same frame names, so only one can be followed.
        named = (
            topic.rpartition('/')[0]
            for topic, type_name in sorted(info.others.items())
            if type_name in _TRANSFORMS and is_named(topic, self.context.config.topics)
        )
        ours = self._tf_namespace = self._tf_namespace or next(filter(None, named), namespace)
        return '' if namespace == ours else f"another robot's tf; {ours}/tf is followed"

    def _why_not_pose(self, info: TopicInfo) -> str:
        topic, neighbours = info.topic, self.context.neighbours
        if neighbours.robot_of(topic):
            return ANOTHER_ROBOT
        name = names.without(topic, frozenset(neighbours.namespace.split('/')))
        # A fix has no frame or motion to go by, so its name must do.
        is_others_fix = info.type_name == _FIX and names.is_of_another_body(name)
        if is_others_fix or names.is_not_the_robot(name):
            return "not the robot's own pose"
        if _MAVROS_EXTRA.search(topic):
            return "not the autopilot's own estimate"
        fused = topic.removesuffix(_RAW_FIX) + '/global_position/global'
        is_raw = topic.endswith(_RAW_FIX) and fused in info.others
        return f'{fused} is used instead' if is_raw else ''


def is_named_exactly(topic: str, config: Config) -> bool:
    """Tell whether `topics` has a topic's full name, so that it is used whatever it is called.

    A pattern is not enough: /mavros/* is not meant to make a setpoint the robot's pose.
    """
    named = topic in config.topics or topic.lstrip('/') in config.topics
    return named and not topic.endswith(GOAL_POSES)


class _PoseReader(TopicReader):
    """Odometry, PoseStamped and PoseWithCovarianceStamped."""

    def read(self, message: Any) -> str | None:
        poses, time = self.context.poses, self.time_of(message)
        pose = getattr(message.pose, 'pose', message.pose)
        try:
            sample = sample_of(pose.position, pose.orientation)
        except UnusableError:
            poses.lose(self.topic, time)
            raise
        child = getattr(message, 'child_frame_id', None)
        frame = message.header.frame_id.lstrip('/')
        if not frame:
            frame = self.context.config.map_frame if child is None else 'odom'
        covariance = getattr(message.pose, 'covariance', None)
        variance = 0.0 if covariance is None else max(covariance[0], covariance[7])
        speed = 0.0
        if child is not None and not (sample[0] or sample[1]):
            speed = math.hypot(message.twist.twist.linear.x, message.twist.twist.linear.y)
        return poses.add(self.topic, frame, time, sample, child, variance=variance, speed=speed)


class _MavrosPoseReader(_PoseReader):
    """Its frame is called `map`, but is fixed only if the drone always starts from one spot."""

    _has_read = False

    def read(self, message: Any) -> str | None:
        config = self.context.config
        is_first, self._has_read = not self._has_read, True
        if is_first and message.header.frame_id == config.map_frame and not config.map_id:
            self.context.warn(
                f'{self.topic}: its frame {config.map_frame} starts where the autopilot did. If '
                'that is always one spot, set map_id to its name. If not, positions of different '
                "flights are confused: set the local_position plugin's frame_id to odom"
            )
        return super().read(message)


class _TfReader(TopicReader):
    """TFMessage, and tfMessage of ROS 1."""

    def read(self, message: Any) -> None:
        """Add the transforms. A bad one raises only after the others have been added."""
        context, static = self.context, self.topic.endswith('_static')
        problem, time, last_stamp = None, 0.0, None
        for one in message.transforms:
            header, child = one.header, one.child_frame_id.lstrip('/')
            parent = header.frame_id.lstrip('/')
            if not parent or not child or parent == child:
                problem = UnusableError('transform does not join two frames', child or parent)
                continue
            try:
                sample = sample_of(one.transform.translation, one.transform.rotation)
            except UnusableError as error:
                problem = UnusableError(error.reason, child)
                continue
            if static:
                context.poses.add_static(parent, child, sample)
                continue
            if not (sample[6] or any(sample)) and context.poses.is_odometry(parent):
                continue  # Not even a rotation: the odometry is lost.
            stamp = seconds(header.stamp)
            if context.poses.is_odometry(child):  # A localiser stamps its correction in the future.
                time = context.clocks.time_if_recent(stamp, context.now) or context.now
                last_stamp = None
            elif stamp != last_stamp:  # Many nodes share the topic, each with its own clock.
                time, last_stamp = context.clocks.time(f'tf {child}', stamp, context.now), stamp
            context.poses.add_transform(parent, child, time, sample)
        if problem:
            raise problem


class _NavSatFixReader(TopicReader):
    """NavSatFix."""

    def read(self, message: Any) -> str | None:
        has_fix = message.status.status >= 0
        numbers = message.latitude, message.longitude, message.altitude
        where = lat_lon_alt(*numbers) if has_fix else None
        self.context.poses.add_geo(self.topic, self.time_of(message), where)
        return None if where else 'no fix'
