"""From a sensor's frame to the robot's sides, through tf."""

import math

from memory_node.perception.sense import PerceptionContext
from memory_node.transform import Point, Transform

STEEP = math.sin(math.radians(45))  # The z of a unit vector that counts as up or down
_SIDES = (
    *('ahead', 'ahead on the left', 'on the left', 'behind on the left'),
    *('behind', 'behind on the right', 'on the right', 'ahead on the right'),
)


def mount_of(context: PerceptionContext, frame: str, time: float) -> Transform | None:
    """Return a sensor's frame in the robot's base frame, or None if tf does not join them."""
    mount = context.poses.mount(frame, time) if frame else None
    # The pose may be of a frame that stays level, such as base_footprint, or of another sensor.
    base = mount and context.poses.mount(context.config.base_frame or 'base_link', time)
    return base.inverse() @ mount if mount and base else mount


def rotated(mount: Transform, vector: Point) -> Point:
    """Return a direction of the sensor's frame in the robot's."""
    return Transform((0.0, 0.0, 0.0), mount.rotation).apply(vector)


def side_of(direction: Point) -> tuple[str, int]:
    """Return the side of the robot that a direction points to, and its bearing in degrees."""
    bearing = math.atan2(direction[1], direction[0])
    return _SIDES[round(bearing / math.tau * 8) % 8], round(math.degrees(bearing))


def degrees_between(a: Point, b: Point) -> float:
    """Return the angle between two vectors; 0 if either has no length."""
    lengths = math.hypot(*a) * math.hypot(*b)
    cosine = (a[0] * b[0] + a[1] * b[1] + a[2] * b[2]) / lengths if lengths else 1.0
    return math.degrees(math.acos(max(-1.0, min(1.0, cosine))))
