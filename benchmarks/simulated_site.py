"""A site of upright things and walls, and a robot whose noisy detector feeds `Perception`."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from types import SimpleNamespace as Fields
from typing import Any, NamedTuple

import numpy as np

from memory_node import Memory, Pose
from memory_node.memory import engine_of
from memory_node.perception import Perception
from memory_node.simulation.messages import header, image, make, transform
from memory_node.transform import IDENTITY, Transform

START = 1_750_000_000.0
SENSORS = ('3d', 'camera', 'depth')  # 3D boxes alone; with a CameraInfo; 2D boxes with depth
RANGE = 8.0
KINDS = {  # Radius and height
    'pallet': (0.5, 1.1),
    'box': (0.25, 0.5),
    'barrel': (0.3, 0.9),
    'cart': (0.4, 1.0),
    'cone': (0.18, 0.6),
    'person': (0.25, 1.75),
}
Wall = tuple[float, float, float, float]  # x0, y0, x1, y1

_WIDTH, _HEIGHT, _FOCAL, _MOUNT = 128, 96, 80.0, 0.8  # It sees 77 degrees across.
_RIGHT = (np.arange(_WIDTH) + 0.5 - _WIDTH / 2) / _FOCAL
_DOWN = ((np.arange(_HEIGHT) + 0.5 - _HEIGHT / 2) / _FOCAL)[:, None]
_MAX_DEPTH = 12.0
_MIN_SHOWN = 0.5
_DETECTIONS = {True: 'vision_msgs/msg/Detection2DArray', False: 'vision_msgs/msg/Detection3DArray'}


@dataclass(eq=False)
class Thing:
    """An upright cylinder on the floor."""

    label: str
    x: float
    y: float
    radius: float = 0.5
    height: float = 1.1

    @classmethod
    def of(cls, label: str, x: float, y: float) -> 'Thing':
        """Make one of the usual size for its kind."""
        return cls(label, x, y, *KINDS.get(label, (0.3, 0.9)))


class Detector(NamedTuple):
    """The shares of sightings that it misses and of messages with a false one, and its noise.

    Attributes:
        noise: Scales the standard deviation of positions, which is 3 cm and 2% of the range.
        streak: The chance that a message repeats the last one's hit or miss of a thing.
    """

    misses: float = 0.2
    false: float = 0.05
    noise: float = 1.0
    streak: float = 0.0


PERFECT = Detector(0.0, 0.0, 0.0)


def planar(x: float, y: float = 0.0, yaw: float = 0.0) -> Transform:
    """Return a pose on the floor."""
    return Transform.of(Pose(x, y, yaw=yaw))


def render(
    at: Transform, things: Sequence[Thing], walls: Iterable[Wall]
) -> tuple[Any, list[tuple[Thing, Any]]]:
    """Return the depth image, and each thing that shows by half or more with its pixels' box."""
    (x, y, _), yaw = at.position, at.pose('').yaw
    cos, sin = math.cos(yaw), math.sin(yaw)
    dx, dy, nearest = cos + _RIGHT * sin + 1e-9, sin - _RIGHT * cos + 1e-9, np.full(_WIDTH, np.inf)
    for x0, y0, x1, y1 in walls:
        ax, bx, ay, by = (x0 - x) / dx, (x1 - x) / dx, (y0 - y) / dy, (y1 - y) / dy
        enter = np.maximum(np.minimum(ax, bx), np.minimum(ay, by))
        leave = np.minimum(np.maximum(ax, bx), np.maximum(ay, by))
        nearest = np.where((enter > 0) & (enter < leave), np.minimum(nearest, enter), nearest)
    depth = np.minimum(nearest, np.where(_DOWN > 0, _MOUNT / _DOWN, np.inf))
    owner, drawn, lengths = np.full(depth.shape, -1), [], 1 + _RIGHT**2
    for number, one in enumerate(things):
        ahead = (one.x - x) * cos + (one.y - y) * sin
        right = (one.x - x) * sin - (one.y - y) * cos
        if not (one.radius < ahead < _MAX_DEPTH and abs(right) < ahead + one.radius):
            continue
        middle = (ahead + right * _RIGHT) / lengths
        squares = middle**2 - (ahead**2 + right**2 - one.radius**2) / lengths
        if not len(hit := np.flatnonzero(squares > 0)):
            continue
        span = slice(hit[0], hit[-1] + 1)
        half = np.sqrt(squares[span])
        top = (_MOUNT - one.height) / _DOWN
        z = np.maximum(middle[span] - half, np.where(_DOWN > 0, top, 0))
        inside = (z <= middle[span] + half) & (
            abs(_MOUNT - _DOWN * z - one.height / 2 - 1e-6) <= one.height / 2
        )
        front = inside & (z < depth[:, span])
        depth[:, span][front], owner[:, span][front] = z[front], number
        if math.hypot(ahead, right) <= RANGE and abs(right) < ahead * _RIGHT[-1]:
            drawn.append((number, span, inside.sum()))
    shown = []
    for number, span, whole in drawn:
        rows, columns = np.nonzero(owner[:, span] == number)
        if len(rows) >= max(_MIN_SHOWN * whole, 4):
            columns = columns + span.start
            box = np.array([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1], float)
            shown.append((things[number], box))
    return np.where(depth < _MAX_DEPTH, depth, 0), shown


class Robot:
    """Publishes tf and what its sensor gives.

    Attributes:
        localiser: The transform from map to odom.
        detected: The label and the position on the map of each of its last detections.
        sightings: How often it has detected each thing.
    """

    def __init__(
        self, memory: Memory, sensor: str, detector: Detector, seed: int = 0, time: float = START
    ) -> None:
        self.sensor, self.detector, self.time = sensor, detector, time
        self.localiser = IDENTITY
        self.detected: list[tuple[str, float, float]] = []
        self.sightings = Counter[Thing]()
        self._random = np.random.default_rng(seed)
        self._missed: dict[Thing, bool] = {}
        self.attach(memory)

    def attach(self, memory: Memory) -> None:
        """Start the node, on a store."""
        self.memory, self.warnings = memory, list[str]()
        config = engine_of(memory).config
        self.perception = Perception(memory, config, live=False, warn=self.warnings.append)
        topics = {'/tf': 'tf2_msgs/msg/TFMessage', '/tf_static': 'tf2_msgs/msg/TFMessage'}
        topics['/detections'] = _DETECTIONS[self.sensor == 'depth']
        if self.sensor != '3d':
            topics['/c/color/camera_info'] = 'sensor_msgs/msg/CameraInfo'
        if self.sensor == 'depth':
            topics |= dict.fromkeys(('/c/color/image', '/c/depth/image'), 'sensor_msgs/msg/Image')
        if config.trajectory_topic:
            topics[config.trajectory_topic] = 'nav_msgs/msg/Path'
        assert not any(self.perception.choose(topics).values())
        mount = Transform((0.0, 0.0, _MOUNT), (-0.5, 0.5, -0.5, 0.5)).pose('base_link')
        self.send('/tf_static', transform(self.time, mount, 'optical'))

    def send(self, topic: str, message: Any) -> None:
        """Publish a message now."""
        self.perception.feed(topic, message, self.time)

    def send_pose(self, odometry: Transform) -> None:
        """Publish tf."""
        self.send('/tf', transform(self.time, self.localiser.pose('map'), 'odom'))
        self.send('/tf', transform(self.time, odometry.pose('odom'), 'base_link'))

    def send_path(self, poses: Iterable[tuple[float, Transform]]) -> None:
        """Publish SLAM's trajectory."""
        stamped = [
            Fields(header=header(time, 'map'), pose=_pose(*pose.position, pose.rotation))
            for time, pose in poses
        ]
        topic = engine_of(self.memory).config.trajectory_topic
        self.send(topic, Fields(header=header(self.time, 'map'), poses=stamped))

    def look(
        self,
        at: Transform,
        things: Sequence[Thing],
        walls: Iterable[Wall] = (),
        *,
        odometry: Transform | None = None,
        period: float = 0.2,
        quiet: bool = False,
    ) -> None:
        """Publish one frame from a true pose. A `quiet` detector publishes no empty array."""
        self.time += period
        self.send_pose(odometry or at)
        (depth, shown), stamp = render(at, things, walls), header(self.time, 'optical')
        if self.sensor != '3d':
            k = [_FOCAL, 0, _WIDTH / 2, 0, _FOCAL, _HEIGHT / 2, 0, 0, 1]
            self.send(
                '/c/color/camera_info', Fields(header=stamp, width=_WIDTH, height=_HEIGHT, k=k)
            )
        if self.sensor == 'depth':
            grey = np.repeat((depth * 20).astype(np.uint8)[..., None], 3, axis=2)
            self.send('/c/color/image', image(self.time, grey, 'optical'))
            noise = self._random.standard_normal(depth.shape, np.float32) * self.detector.noise
            data = (depth * (1000 + 2 * depth * noise)).astype('<u2').view(np.uint8).ravel()
            layout = _HEIGHT, _WIDTH, '16UC1', 0, 2 * _WIDTH
            self.send('/c/depth/image', make('sensor_msgs/Image', stamp, *layout, data))
        self.detected = []
        believed = self.localiser @ (odometry or at)
        found = [self._message(*one, at, believed) for one in self._detect(at, shown)]
        if found or not quiet:
            stamp = header(self.time, 'base_link') if self.sensor == '3d' else stamp
            self.send('/detections', Fields(header=stamp, detections=found))

    def _detect(self, at: Transform, shown: list[tuple[Thing, Any]]) -> Iterator[tuple[Thing, Any]]:
        random, detector, before, self._missed = self._random, self.detector, self._missed, {}
        for one, box in shown:
            repeats = one in before and random.random() < detector.streak
            self._missed[one] = before[one] if repeats else random.random() < detector.misses
            if not self._missed[one]:
                self.sightings[one] += 1
                yield one, box
        if random.random() < detector.false:
            ahead = random.uniform(1.5, RANGE - 1)
            x, y, _ = at.apply((ahead, ahead * random.uniform(-0.5, 0.5), 0.0))
            yield from render(at, [Thing.of(str(random.choice(list(KINDS))), x, y)], ())[1]

    def _message(self, one: Thing, box: Any, at: Transform, believed: Transform) -> Any:
        random, noise = self._random, self.detector.noise
        point = np.array(at.inverse().apply((one.x, one.y, one.height / 2)))
        point += random.normal(0, noise * (0.03 + 0.02 * math.hypot(*point[:2])), 3) * (1, 1, 0.5)
        x, y, z = point.tolist()
        self.detected.append((one.label, *believed.apply((x, y, z))[:2]))
        if self.sensor == 'depth':
            x0, y0, x1, y1 = box + random.normal(0, noise * 0.05, 4) * np.tile(box[2:] - box[:2], 2)
            centre = _pose((x0 + x1) / 2, (y0 + y1) / 2, 0.0)
            bbox = Fields(center=centre, size_x=x1 - x0, size_y=y1 - y0)
        else:
            wide = 2 * one.radius * (1 + random.normal(0, noise * 0.1))
            centre, size = (x, y, z), (wide, wide, one.height)
            if self.sensor == 'camera':
                centre, size = (-y, _MOUNT - z, x), (wide, one.height, wide)
            bbox = Fields(center=_pose(*centre), size=_pose(*size).position)
        hypothesis = Fields(class_id=one.label, score=random.uniform(0.55, 0.95))
        result = Fields(hypothesis=hypothesis, pose=Fields(pose=_pose(0.0, 0.0, 0.0)))
        return Fields(header=header(0), results=[result], bbox=bbox)


def _pose(x: float, y: float, z: float, rotation: Sequence[float] = IDENTITY.rotation) -> Any:
    turn = Fields(**dict(zip('xyzw', rotation, strict=True)))
    return Fields(position=Fields(x=x, y=y, z=z), orientation=turn)
