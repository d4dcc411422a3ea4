"""Reads the standard topics that tell the robot's pose: tf, poses, odometry and NavSatFix."""

import re
from typing import Any

from memory_node.config import Config
from memory_node.geometry import is_odometry
from memory_node.perception.clocks import seconds
from memory_node.perception.localization.resolver import lat_lon_alt
from memory_node.perception.localization.transforms import sample_of
from memory_node.perception.sense import PerceptionContext, Sense, TopicReader
from memory_node.perception.topics import TopicInfo, UnusableError, is_named

_POSES = (
    'nav_msgs/msg/Odometry',
    'geometry_msgs/msg/PoseStamped',
    'geometry_msgs/msg/PoseWithCovarianceStamped',
)
_TRANSFORMS = ('tf2_msgs/msg/TFMessage', 'tf/msg/tfMessage')
_FIX = 'sensor_msgs/msg/NavSatFix'
_NOT_THE_ROBOT = re.compile(
    r'goal|target|setpoint|initial|waypoint|command|cmd|desired|staging|dock|clicked|lookahead'
    r'|tag(?!e)|marker|aruco|object|detect|grasp|effector|home|origin|datum|base_?station'
)
# MAVROS in any namespace: its inputs, and duplicates of its outputs
_MAVROS_EXTRA = re.compile(
    r'/(vision_pose/pose(_cov)?|fake_gps/.*|global_position/local|local_position/pose_cov)$'
    r'|mavros/(mocap|odometry)/'
)
_RAW_FIX = '/global_position/raw/fix'

GOAL_POSES = ('/goal_pose', '/move_base_simple/goal')


class Localization(Sense):
    """Feeds `context.poses`. It emits no episodes."""

    def __init__(self, context: PerceptionContext) -> None:
        super().__init__(context)
        self._tf_namespace = ''

    def readers(self, info: TopicInfo) -> list[TopicReader] | str:
        """Read tf, poses and fixes, unless the topic's name says that they are not the robot's."""
        kind: type[TopicReader]
        if info.type_name in _TRANSFORMS:
            kind, reason = _TfReader, self._why_not_tf(info)
        elif info.type_name in _POSES or info.type_name == _FIX:
            kind = _NavSatFixReader if info.type_name == _FIX else _PoseReader
            reason = _why_not_pose(info)
        else:
            return []
        if reason and not is_named_exactly(info.topic, self.context.config):
            return reason
        return [kind(info.topic, self.context)]

    def tick(self) -> None:
        """Rank the pose sources again."""
        self.context.poses.tick(self.context.now)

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


def _why_not_pose(info: TopicInfo) -> str:
    topic = info.topic
    if _NOT_THE_ROBOT.search(topic.lower()):
        return "not the robot's own pose"
    if _MAVROS_EXTRA.search(topic):
        return "not the autopilot's own estimate"
    fused = topic.removesuffix(_RAW_FIX) + '/global_position/global'
    return f'{fused} is used instead' if topic.endswith(_RAW_FIX) and fused in info.others else ''


def is_named_exactly(topic: str, config: Config) -> bool:
    """Tell whether `topics` has a topic's full name, so that it is used whatever it is called.

    A pattern is not enough: /mavros/* is not meant to make a setpoint the robot's pose.
    """
    named = topic in config.topics or topic.lstrip('/') in config.topics
    return named and not topic.endswith(GOAL_POSES)


class _PoseReader(TopicReader):
    """Odometry, PoseStamped and PoseWithCovarianceStamped."""

    def read(self, message: Any) -> None:
        pose = getattr(message.pose, 'pose', message.pose)
        sample = sample_of(pose.position, pose.orientation)
        child = getattr(message, 'child_frame_id', None)
        frame = message.header.frame_id.lstrip('/')
        if not frame:
            frame = self.context.config.map_frame if child is None else 'odom'
        self.context.poses.add(self.topic, frame, self.time_of(message), sample, child or '')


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
            stamp = seconds(header.stamp)
            if is_odometry(child):  # A localiser stamps its correction in the future.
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
