"""Readers of the standard messages that tell a place."""

from typing import Any

from memory_node.config import Config
from memory_node.geometry import is_odometry
from memory_node.perception.clocks import seconds
from memory_node.perception.counts import UnusableError
from memory_node.perception.place.fixes import position
from memory_node.perception.scene import Reader
from memory_node.perception.trail import floats

GOAL_POSES = ('/goal_pose', '/move_base_simple/goal')


def is_vouched_for(topic: str, config: Config) -> bool:
    """Tell whether the user has said that a topic is of the robot's place, whatever its name.

    That takes its full name: a pattern such as /mavros/* is not meant to make a setpoint a pose.
    """
    named = topic in config.topics or topic.lstrip('/') in config.topics
    return named and not topic.endswith(GOAL_POSES)


class PoseReader(Reader):
    """Odometry, PoseStamped and PoseWithCovarianceStamped."""

    def read(self, message: Any) -> None:
        """Pass the pose on. It is no episode itself."""
        pose = getattr(message.pose, 'pose', message.pose)
        sample = floats(pose.position, pose.orientation)
        child = getattr(message, 'child_frame_id', None)
        frame = message.header.frame_id.lstrip('/')
        if not frame:
            frame = self.scene.config.map_frame if child is None else 'odom'
        self.scene.whereabouts.add(self.topic, frame, self.time_of(message), sample, child or '')


class TransformReader(Reader):
    """TFMessage, and tfMessage of ROS 1."""

    def read(self, message: Any) -> None:
        """Pass the transforms on. A bad one is reported after the others have been."""
        scene, static = self.scene, self.topic.endswith('_static')
        problem, time, last_stamp = None, 0.0, None
        for one in message.transforms:
            header, child = one.header, one.child_frame_id.lstrip('/')
            parent = header.frame_id.lstrip('/')
            if not parent or not child or parent == child:
                problem = UnusableError('transform does not join two frames', child or parent)
                continue
            try:
                sample = floats(one.transform.translation, one.transform.rotation)
            except UnusableError as error:
                problem = UnusableError(error.reason, child)
                continue
            if static:
                scene.whereabouts.add_static(parent, child, sample)
                continue
            stamp = seconds(header.stamp)
            if is_odometry(child):  # A localiser dates its correction ahead.
                time, last_stamp = scene.clocks.placed(stamp, scene.now) or scene.now, None
            elif stamp != last_stamp:  # Many nodes share the topic, each with its own clock.
                time, last_stamp = scene.clocks.time(f'tf {child}', stamp, scene.now), stamp
            scene.whereabouts.add_transform(parent, child, time, sample)
        if problem:
            raise problem


class FixReader(Reader):
    """NavSatFix."""

    def read(self, message: Any) -> str | None:
        """Pass the position on, or that there is none."""
        has_fix = message.status.status >= 0
        where = position(message.latitude, message.longitude, message.altitude) if has_fix else None
        self.scene.whereabouts.add_geo(self.topic, self.time_of(message), where)
        return None if where else 'no fix'
