"""One look of a sensor: where the things that it shows are, and which spots it shows empty."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from memory_node.episode import DEFAULT_NAMESPACE
from memory_node.geometry import Geo, Pose
from memory_node.objects import lens
from memory_node.objects.lens import PinholeCamera
from memory_node.transform import Transform
from memory_node.validation import Vector

Floats = NDArray[np.float64]
Corners = tuple[float, float, float, float]  # x0, y0, x1, y1, as fractions of the image

_IDEAL = PinholeCamera(1.0, 1.0, 0.0, 0.0)  # Its image is the plane z = 1.
_MIN_READINGS = 0.25  # The share of a patch that must have depth
_MIN_FRAME = 0.1  # The share of each half of a box that a thing with holes must fill
_EDGE = 0.01
_ROUNDNESS = 0.85  # How far behind its surface a thing's middle is, over half its lesser side
_MIN_RANGE = 0.3
# The ground plane
_STRAIGHT_DOWN, _LOOKS_DOWN, _RAY_DOWN = (math.sin(math.radians(d)) for d in (70, 40, 20))
_AIRBORNE = 3.0  # Metres. Any lower, a tilted camera may be looking at a table.
_HIGH_ABOVE = 10.0
# A spot is probed with rays through a grid on its upper half, which keeps them off the floor.
_ACROSS, _UP = (one.ravel() for one in np.meshgrid(np.linspace(-1, 1, 7), np.linspace(0, 1, 4)))


class Calibration(NamedTuple):
    """What a keyframe keeps of its camera. `mount` is the optical frame in the robot's body."""

    camera: PinholeCamera
    depth_camera: PinholeCamera
    mount: Transform

    def to_bytes(self) -> bytes:
        """Serialise it, for the attachment `images.CAMERA`."""
        numbers = lens.to_floats(self.camera, self.depth_camera)
        numbers[8:8] = [*self.mount.position, *self.mount.rotation]
        return json.dumps([float(number) for number in numbers]).encode()

    @classmethod
    def from_bytes(cls, data: bytes) -> 'Calibration | None':
        """Undo `to_bytes`. Returns None for anything else, which a peer or an export may hold."""
        try:
            numbers = [float(number) for number in json.loads(data)]
            cameras = lens.from_floats(numbers[:8] + numbers[15:])
            mount = Transform.from_floats(numbers[8:15])
        except (ValueError, TypeError):
            return None
        return cls(*cameras, mount) if math.isfinite(sum(numbers)) else None


@dataclass(eq=False)
class Sighting:
    """One thing in one look. Give what is known; `Look.place` works out the rest.

    Attributes:
        name: A detector's label or a caller's name; '' for a region.
        position: In the frame of the look's pose.
        radius: Half its size, in metres.
        score: A detector's; for a region, its best logit for a common name.
        region: Its vector from the region model, and `crop`, that from the image model.
        direction: The unit vector from the sensor to it.
        angle: Its radius over its distance.
        sunk: How far `position` is behind the surface that depth has measured.
    """

    name: str = ''
    score: float = 1.0
    box: Corners | None = None
    position: Floats | None = None
    radius: float | None = None
    region: Vector | None = field(default=None, repr=False)
    crop: Vector | None = field(default=None, repr=False)
    direction: Floats | None = None
    angle: float = 0.0
    sunk: float = 0.0

    @property
    def inward(self) -> Floats:
        """The offset from its measured surface to `position`."""
        return np.zeros(3) if self.direction is None else self.direction * self.sunk

    @property
    def is_cut(self) -> bool:
        """Whether it runs off the image, so that its middle and its size are not the thing's."""
        return bool(self.box and (min(self.box) < _EDGE or max(self.box) > 1 - _EDGE))


class Visibility(IntEnum):
    """What a look says of a spot."""

    OUTSIDE = 0
    HIDDEN = 1
    NO_DEPTH = 2
    EMPTY = 3
    OCCUPIED = 4
    FLAT = 5  # Occupied by a level surface, which is the same with or without a thing lying on it


@dataclass(frozen=True, eq=False)
class Look:
    """A keyframe, one message of a detector, or a caller's report.

    Attributes:
        source: The topic.
        time: On the stored timeline.
        pose: The robot's. It gives the frame of all positions, unless `frame` does.
        sensor: The camera's optical frame, in that frame. Without a `camera`, the robot's body.
        depth: Metres along the optical axis, and NaN for no reading.
        evidence: The id of the episode that shows it, if there is one.
        epoch: Names the poses that a loop closure would correct together; '' if none would.
        is_silent: The detector published nothing, so only depth speaks.
    """

    source: str
    time: float
    pose: Pose | None = None
    sensor: Transform | None = None
    camera: PinholeCamera | None = None
    depth: NDArray[Any] | None = None
    depth_camera: PinholeCamera | None = None
    geo: Geo | None = None
    ns: str = DEFAULT_NAMESPACE
    evidence: str = ''
    frame: Pose | None = None
    epoch: str = ''
    is_silent: bool = False

    @cached_property
    def origin(self) -> Floats | None:
        """Where the sensor was, or else the robot."""
        if self.sensor:
            return np.array(self.sensor.position)
        return position_of(self.pose) if self.pose else None

    @cached_property
    def axes(self) -> Floats:
        """The sensor's axes as rows."""
        assert self.sensor is not None
        turn = Transform((0.0, 0.0, 0.0), self.sensor.rotation)
        return np.array([turn.apply(axis) for axis in ((1, 0, 0), (0, 1, 0), (0, 0, 1))])

    @property
    def is_aerial(self) -> bool:
        """Whether the camera looks down on the ground from high above."""
        return self._sees_ground() and bool(self.sensor and self.sensor.position[2] >= _HIGH_ABOVE)

    def in_sensor(self, points: Floats) -> Floats:
        """Return points in the sensor's frame."""
        assert self.origin is not None
        return (points - self.origin) @ self.axes.T

    def place(self, sighting: Sighting, others: Sequence[Sighting] = ()) -> None:
        """Fill in a sighting's direction, and its position by depth or else by the ground plane.

        A labelled thing is put at its middle, which is the same from all sides. `others` may be
        in front of it.
        """
        origin, camera = self.origin, self.camera
        if origin is None:
            return
        if sighting.box and camera and self.sensor:
            x0, y0, x1, y1 = _carried(np.array([sighting.box]), camera, _IDEAL)[0].tolist()
            x, y, half = (x0 + x1) / 2, (y0 + y1) / 2, ((x1 - x0) / 2, (y1 - y0) / 2)
            ray = np.array([x, y, 1.0]) @ self.axes
            length = math.hypot(x, y, 1)
            sighting.direction = ray / length
            sighting.angle = max(math.hypot(*half) / math.sqrt(2) / length, 1e-4)
            if sighting.position is None:
                rivals = [one.box for one in others if one.name and one.box and one is not sighting]
                measured = self._depth_of(sighting.box, rivals, is_labelled=bool(sighting.name))
                if z := measured or self._ground(ray):
                    if measured and sighting.name:
                        sighting.sunk = _ROUNDNESS * min(half) * z / length
                        sighting.radius = sighting.radius or sighting.angle * z * length
                    sighting.position = origin + z * ray + sighting.inward
        if sighting.position is not None and (metres := math.dist(origin, sighting.position)):
            sighting.direction = (sighting.position - origin) / metres
            sighting.radius = sighting.radius or sighting.angle * metres or None

    def visibility(
        self, positions: Floats, radii: Floats, sunk: Floats | None = None
    ) -> NDArray[np.int_]:
        """Return the `Visibility` of some spots. With no camera, each has `NO_DEPTH`.

        With `sunk` they are the middles of things, at least that far behind their surfaces. Only
        their cores are then probed, so that a neighbour does not seem to fill the spot.
        """
        seen = np.full(len(positions), Visibility.NO_DEPTH.value)
        if self.camera is None:
            return seen
        points = self.in_sensor(positions)
        z = np.maximum(points[:, 2], 1e-6)
        u, v = self.camera.project(points)
        inside = (z > _MIN_RANGE) & (abs(u - 0.5) + radii / 2 / z * self.camera.fx < 0.48)
        inside &= abs(v - 0.5) + radii / 2 / z * self.camera.fy < 0.48
        seen[~inside] = Visibility.OUTSIDE
        if self.depth is not None and inside.any():
            seen[inside] = self._probe(
                positions[inside],
                radii[inside, None],
                z[inside, None],
                None if sunk is None else sunk[inside, None],
            )
        return seen

    def is_blocked(self, position: Floats, others: Sequence[tuple[Floats, float]]) -> bool:
        """Tell whether any of some things, by position and radius, is in the line of sight."""
        assert self.origin is not None
        line = (position - self.origin)[:2]
        length = math.hypot(*line)
        for other, radius in others if length else ():
            x, y = (other - self.origin)[:2]
            along, aside = (
                (x * line[0] + y * line[1]) / length,
                (x * line[1] - y * line[0]) / length,
            )
            if 0 < along < length - radius and abs(aside) < radius + 0.1:
                return True
        return False

    def _probe(
        self, positions: Floats, radii: Floats, z: Floats, sunk: Floats | None
    ) -> NDArray[np.int_]:
        """Compare depth with where some things should be. The margins allow for errors of pose."""
        assert self.origin is not None
        assert self.depth is not None
        camera = self.depth_camera or self.camera
        assert camera is not None
        sight = positions - self.origin
        across = np.cross(sight, (1e-6, 0.0, 1.0))
        up = np.cross(across, sight)
        across, up = (one / np.linalg.norm(one, axis=1, keepdims=True) for one in (across, up))
        reach = (radii / 2 + 0.03 + 0.02 * z if sunk is None else radii / 3 + 0.03)[:, :, None]
        grid = _ACROSS[:, None] * across[:, None] + _UP[:, None] * up[:, None]
        aimed = positions[:, None] + reach * grid
        points = self.in_sensor(aimed)
        u, v = camera.project(points)
        rows, columns = self.depth.shape
        row, column = (np.clip(a * n, 0, n - 1).astype(int) for a, n in ((v, rows), (u, columns)))
        read = np.where(
            (abs(u - 0.5) < 0.5) & (abs(v - 0.5) < 0.5), self.depth[row, column], np.nan
        )
        beyond, error = read - points[..., 2], 0.06 + 0.03 * z
        heights = self.origin[2] + (aimed - self.origin)[..., 2] * read / points[..., 2]
        near, far = (-2 * radii, 0.15 * radii) if sunk is None else (-1.2 * radii, -0.8 * sunk)
        enough = 2 if sunk is None else _ACROSS.size // 4
        in_front = beyond < near - error
        there = ~in_front & (beyond < far + error)
        # What is lower than the thing's middle may be what it stood on.
        occupied = (there & (heights > positions[:, 2:] - 0.02 - 0.01 * z)).sum(axis=1) >= enough
        level = (np.nan_to_num(abs(heights - positions[:, 2:])) < 0.02 + 0.01 * z).all(axis=1)
        return np.select(
            [
                occupied & level,
                occupied,
                in_front.mean(axis=1) >= (0.2 if sunk is None else 0.4),
                np.isfinite(read).mean(axis=1) >= 0.8,
            ],
            [Visibility.FLAT, Visibility.OCCUPIED, Visibility.HIDDEN, Visibility.EMPTY],
            Visibility.NO_DEPTH,
        )

    def _depth_of(self, box: Corners, rivals: list[Corners], *, is_labelled: bool) -> float | None:
        """Return the median depth of the middle half of a box. Its rim is background.

        A detector's box may be of a frame, such as a ladder. If its middle is as far as what is
        around it, and something nearer runs all through it, the depth is that of the nearer.
        """
        x0, y0, x1, y1 = box
        wide, high = (x1 - x0) / 4, (y1 - y0) / 4
        middle = _median(self._patch((x0 + wide, y0 + high, x1 - wide, y1 - high), rivals))
        if not (is_labelled and middle):
            return middle
        sides = (x0, y0 - high, x1, y0), (x0 - wide, y0, x0, y1), (x1, y0, x1 + wide, y1)
        whole = self._patch(box, rivals)
        near = whole < 0.85 * middle
        halves = (part for axis in (0, 1) for part in np.array_split(near, 2, axis))
        if all(part.size and part.mean() >= _MIN_FRAME for part in halves) and any(
            middle > 0.9 * (_median(self._patch(side, [])) or math.inf) for side in sides
        ):
            return _median(whole[near])
        return middle

    def _patch(self, box: Corners, rivals: list[Corners]) -> NDArray[Any]:
        """Return the depth in a box, less what `rivals` cover unless that is nearly all of it."""
        own, camera = self.camera, self.depth_camera or self.camera
        if self.depth is None or camera is None or own is None:
            return np.zeros((0, 0))
        corners = _carried(np.array([box, *rivals]), own, camera).reshape(-1, 2, 2)
        pixels = np.floor(corners * self.depth.shape[::-1]).astype(int)
        pixels[:, 1] += 1
        (left, top), (right, bottom) = np.maximum(pixels[0], 0)
        patch = self.depth[top:bottom, left:right]
        rest = patch.copy()
        for (x0, y0), (x1, y1) in np.maximum(pixels[1:] - (left, top), 0).tolist():
            rest[y0:y1, x0:x1] = np.nan
        return rest if np.isfinite(rest).sum() > _MIN_READINGS * patch.size else patch

    def _sees_ground(self) -> bool:
        if not (self.sensor and self.camera):
            return False
        down, height = -self.axes[2, 2], self.sensor.position[2]
        return bool(height >= _AIRBORNE if down < _STRAIGHT_DOWN else height > 0.1) and bool(
            down >= _LOOKS_DOWN
        )

    def _ground(self, ray: Floats) -> float | None:
        """Return the depth at which a ray meets the plane z = 0, for a camera that looks down."""
        if self.sensor and self._sees_ground() and -ray[2] >= _RAY_DOWN * math.hypot(*ray):
            return float(self.sensor.position[2] / -ray[2])
        return None


def _carried(boxes: Floats, camera: PinholeCamera, other: PinholeCamera) -> Floats:
    """Return one camera's boxes in the image of another at the same spot."""
    if camera.distortion == other.distortion:  # Then the lens bends both images alike.
        ours, theirs = np.array(camera[:4]).reshape(2, 2), np.array(other[:4]).reshape(2, 2)
        corners = (boxes.reshape(-1, 2) - ours[1]) / ours[0] * theirs[0] + theirs[1]
        return np.asarray(corners.reshape(-1, 4))
    x0, y0, x1, y1 = boxes.T
    x, y = (x0 + x1) / 2, (y0 + y1) / 2
    u, v = other.pixels(*camera.rays(np.array([x0, x, x1, x]), np.array([y, y0, y, y1])))
    return np.stack([u[0], v[1], u[2], v[3]], axis=1)  # By the middles of their sides


def _median(patch: NDArray[Any]) -> float | None:
    readings = patch[np.isfinite(patch)]
    if readings.size <= _MIN_READINGS * patch.size:
        return None
    return float(np.partition(readings, readings.size // 2)[readings.size // 2])


def position_of(pose: Pose) -> Floats:
    """Return a pose's position as an array."""
    return np.array([pose.x, pose.y, pose.z])


def pose_at(position: Floats, like: Pose) -> Pose:
    """Return a position as a pose, in the frame and on the map of another."""
    x, y, z = position.tolist()
    return Pose(x, y, z, frame=like.frame, map_id=like.map_id)
