"""Rigid motions in plain floats, which for one at a time are far faster than arrays."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from memory_node.geometry import Pose, Quaternion
from memory_node.perception.counts import UnusableError

Point = tuple[float, float, float]


class Rigid(NamedTuple):
    """Where a child frame is in its parent: a position and a unit quaternion (x, y, z, w)."""

    position: Point
    rotation: Quaternion

    @classmethod
    def checked(cls, position: Point, rotation: Quaternion) -> 'Rigid':
        """Make one from a message's numbers. An all-zero quaternion is taken as unset."""
        length = math.hypot(*rotation)
        if not (math.isfinite(length) and math.hypot(*position) < 1e9):
            raise UnusableError('pose is not finite')
        if length < 1e-6:
            return cls(position, IDENTITY.rotation)
        x, y, z, w = rotation
        return cls(position, (x / length, y / length, z / length, w / length))

    @classmethod
    def from_floats(cls, floats: Sequence[float]) -> 'Rigid':
        """Make one from a position and a quaternion, end to end."""
        px, py, pz, x, y, z, w = floats
        return cls.checked((px, py, pz), (x, y, z, w))

    @classmethod
    def of(cls, position: Any, rotation: Any) -> 'Rigid':
        """Make one from a Point or a Vector3, and a Quaternion."""
        return cls.checked(
            (position.x, position.y, position.z), (rotation.x, rotation.y, rotation.z, rotation.w)
        )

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

    def then(self, child: 'Rigid') -> 'Rigid':
        """Chain: if this is B in A and `child` is C in B, return C in A."""
        ax, ay, az, aw = self.rotation
        bx, by, bz, bw = child.rotation
        rotation = (
            aw * bx + ax * bw + ay * bz - az * by,
            aw * by - ax * bz + ay * bw + az * bx,
            aw * bz + ax * by - ay * bx + az * bw,
            aw * bw - ax * bx - ay * by - az * bz,
        )
        return Rigid(self.apply(child.position), rotation)

    def inverse(self) -> 'Rigid':
        """Return where the parent is in the child."""
        x, y, z, w = self.rotation
        back = Rigid(IDENTITY.position, (-x, -y, -z, w))
        px, py, pz = self.position
        return Rigid(back.apply((-px, -py, -pz)), back.rotation)

    def towards(self, other: 'Rigid', share: float) -> 'Rigid':
        """Return the motion that is `share` of the way to `other`, turning the short way round."""
        dot = sum(a * b for a, b in zip(self.rotation, other.rotation, strict=True))
        angle = math.acos(min(1.0, abs(dot)))
        own, theirs = 1 - share, share
        if angle > 1e-6:
            own, theirs = math.sin(own * angle), math.sin(theirs * angle)
        theirs = math.copysign(theirs, dot)
        x, y, z, w = (
            own * a + theirs * b for a, b in zip(self.rotation, other.rotation, strict=True)
        )
        px, py, pz = (
            a + (b - a) * share for a, b in zip(self.position, other.position, strict=True)
        )
        return Rigid.checked((px, py, pz), (x, y, z, w))

    def pose(self, frame: str, map_id: str = '') -> Pose:
        """Return it as a pose in `frame`."""
        return Pose(*self.position, frame=frame, map_id=map_id, orientation=self.rotation)


IDENTITY = Rigid((0.0, 0.0, 0.0), (0.0, 0.0, 0.0, 1.0))


def angle_between(a: Quaternion, b: Quaternion) -> float:
    """Return the radians of the rotation from one orientation to another."""
    return 2 * math.acos(min(1.0, abs(sum(p * q for p, q in zip(a, b, strict=True)))))
