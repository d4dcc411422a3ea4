"""Rigid transforms, in plain floats, which for one at a time are far faster than arrays."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from memory_node.errors import InvalidInputError
from memory_node.geometry import Pose, Quaternion

Point = tuple[float, float, float]


class Transform(NamedTuple):
    """A child frame in its parent: a translation and a unit quaternion (x, y, z, w)."""

    position: Point
    rotation: Quaternion

    @classmethod
    def of(cls, pose: Pose) -> 'Transform':
        """Return the position and the orientation of a pose."""
        return cls((pose.x, pose.y, pose.z), pose.orientation)

    @classmethod
    def from_floats(cls, floats: Sequence[float]) -> 'Transform':
        """Make one from a position and a quaternion. An all-zero quaternion is taken as unset."""
        px, py, pz, x, y, z, w = floats
        position, length = (px, py, pz), math.hypot(x, y, z, w)
        if not (math.isfinite(length) and math.hypot(*position) < 1e9):
            raise InvalidInputError('pose is not finite')
        if length < 1e-6:
            return cls(position, IDENTITY.rotation)
        return cls(position, (x / length, y / length, z / length, w / length))

    def apply(self, point: Point) -> Point:
        """Return a point of the child frame in the parent frame."""
        x, y, z, w = self.rotation
        px, py, pz = point
        tx, ty, tz = 2 * (y * pz - z * py), 2 * (z * px - x * pz), 2 * (x * py - y * px)
        return (
            self.position[0] + px + w * tx + y * tz - z * ty,
            self.position[1] + py + w * ty + z * tx - x * tz,
            self.position[2] + pz + w * tz + x * ty - y * tx,
        )

    def __matmul__(self, child: 'Transform') -> 'Transform':
        """Compose: if this is B in A and `child` is C in B, return C in A."""
        ax, ay, az, aw = self.rotation
        bx, by, bz, bw = child.rotation
        rotation = (
            aw * bx + ax * bw + ay * bz - az * by,
            aw * by - ax * bz + ay * bw + az * bx,
            aw * bz + ax * by - ay * bx + az * bw,
            aw * bw - ax * bx - ay * by - az * bz,
        )
        return Transform(self.apply(child.position), rotation)

    def inverse(self) -> 'Transform':
        """Return where the parent is in the child."""
        x, y, z, w = self.rotation
        back = Transform(IDENTITY.position, (-x, -y, -z, w))
        px, py, pz = self.position
        return Transform(back.apply((-px, -py, -pz)), back.rotation)

    def interpolate(self, other: 'Transform', ratio: float) -> 'Transform':
        """Return the transform that is `ratio` of the way to `other`, by slerp."""
        dot = sum(a * b for a, b in zip(self.rotation, other.rotation, strict=True))
        angle = math.acos(min(1.0, abs(dot)))
        own, theirs = 1 - ratio, ratio
        if angle > 1e-6:
            own, theirs = math.sin(own * angle), math.sin(theirs * angle)
        theirs = math.copysign(theirs, dot)
        rotation = (
            own * a + theirs * b for a, b in zip(self.rotation, other.rotation, strict=True)
        )
        position = (a + (b - a) * ratio for a, b in zip(self.position, other.position, strict=True))
        return Transform.from_floats((*position, *rotation))

    def pose(self, frame: str, map_id: str = '') -> Pose:
        """Return it as a pose in `frame`."""
        return Pose(*self.position, frame=frame, map_id=map_id, orientation=self.rotation)


IDENTITY = Transform((0.0, 0.0, 0.0), (0.0, 0.0, 0.0, 1.0))


def angle_between(a: Quaternion, b: Quaternion) -> float:
    """Return the radians of the rotation from one orientation to another."""
    return 2 * math.acos(min(1.0, abs(sum(p * q for p, q in zip(a, b, strict=True)))))
