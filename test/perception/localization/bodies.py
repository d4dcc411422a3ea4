"""Plays several bodies' poses at once, as a bag would."""

import math

import numpy as np
from perception.localization.test_tf import tf
from robot import START, pose_stamped

from memory_node import Pose
from memory_node.simulation.messages import make, odometry, string


def pose_topic(topic, frame, path):
    """`path` gives x, y and perhaps z from the time, or None for no message."""

    def message(t):
        stamped = (at := path(t)) and pose_stamped(START + t, Pose(*at))
        if stamped:
            stamped.header.frame_id = frame
        return stamped

    return topic, message


def odometry_topic(topic, path, frame='odom', child='base_link', variance=None, speed=0.0):
    def message(t):
        if (at := path(t)) is None:
            return None
        made = odometry(START + t, Pose(*at[:3], frame=frame), speed, child=child)
        if at[3:]:
            made.pose.pose.orientation.w = at[3]
        if variance:
            made.pose.covariance[:] = np.eye(6).ravel() * variance(t)
        return made

    return topic, message


def tf_topic(*edges):
    """Each edge is a parent, a child and a path."""
    return '/tf', lambda t: tf(START + t, *((a, b, *path(t)) for a, b, path in edges))


def commands(speed, topic='/cmd_vel'):
    def message(t):
        vectors = (make('geometry_msgs/Vector3', x, 0.0, 0.0) for x in (speed, 0.0))
        return make('geometry_msgs/Twist', *vectors)

    return topic, message


def still(*at):
    return lambda t: at


def line(x, y, speed=0.5):
    return lambda t: (x + speed * t, y)


def wander(t):
    return 20 + 3 * math.sin(t / 2), 20 + 3 * math.cos(t / 2)


def play(robot, *streams, notes=(7,), seconds=10, start=0, namespace='/', rate=10):
    """Return the pose of each note as (frame, x, y), or None."""
    steps = [start + step / rate for step in range(seconds * rate)]
    rows = [(t, topic, sent) for t in steps for topic, message in streams if (sent := message(t))]
    rows += [(start + t, '/notes', string(f'note at {start + t}')) for t in notes]
    reasons = robot.perception.choose({t: m.__msgtype__ for _, t, m in rows}, namespace)
    for t, topic, message in sorted(rows, key=lambda row: row[0]):
        if not reasons[topic]:
            robot.perception.feed(topic, message, START + t)
    poses = [one.pose for one in robot.episodes(kinds=['note']) if one.stamp >= START + start]
    return [pose and (pose.frame, round(pose.x, 2), round(pose.y, 2)) for pose in poses]


def stalls(robot):
    return [one for one in robot.episodes() if 'stuck' in one.labels]
