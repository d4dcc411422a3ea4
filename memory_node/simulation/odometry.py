"""The patrol's odometry. It starts where the robot does, and does not drift."""

import math
from collections.abc import Iterator

from memory_node.geometry import Pose
from memory_node.simulation import messages, script

TOPIC = '/odom'
RATE = 20
ORIGIN = script.ROUTE.at(0).pose


def measured(pose: Pose) -> Pose:
    """Return a pose of the floor plan in the `odom` frame."""
    east, north = pose.x - ORIGIN.x, pose.y - ORIGIN.y
    cos, sin = math.cos(ORIGIN.yaw), math.sin(ORIGIN.yaw)
    x, y = east * cos + north * sin, north * cos - east * sin
    return Pose(x, y, yaw=pose.yaw - ORIGIN.yaw, frame='odom')


def stream() -> Iterator[script.Entry]:
    """Yield the pose and the twist."""
    for time in script.ticks(RATE):
        pose, speed, turn_rate = script.ROUTE.at(time)
        message = messages.odometry(script.START + time, measured(pose), speed, turn_rate)
        yield script.Entry(time, TOPIC, message)
