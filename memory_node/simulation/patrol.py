"""The simulated patrol as a bag: one function for each of its sources of messages."""

import heapq
import math
import os
import uuid
from collections.abc import Iterator
from functools import partial
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from memory_node.geometry import Pose
from memory_node.simulation import messages, script, world
from memory_node.simulation.detector import SimulatedDetector
from memory_node.simulation.messages import BagWriter
from memory_node.simulation.sensors import (
    CAMERA_HEIGHT,
    COLUMNS,
    FOCAL_LENGTH,
    ROWS,
    SCANNER_AHEAD,
    SimulatedCamera,
    scan_ranges,
)

CAMERA_TOPIC, CAMERA_RATE = '/camera/image/compressed', 5
_INFO_TOPIC, _DEPTH_TOPIC, _DETECTIONS_TOPIC = DETECTOR_TOPICS = (
    '/camera/camera_info',
    '/camera/depth',
    '/camera/detections',
)
_DEPTH_STEP = 4  # Pixels of the image to one of depth
ODOM_TOPIC, ODOM_RATE = '/odom', 20
NOTES_TOPIC = '/notes'
_SCAN_RATE, _IMU_RATE, _BATTERY_RATE, _CORRIDOR_RATE = 5, 25, 2, 1

# tf and odometry
_LOCALISED_EVERY = 4  # Odometry samples
_OPTICAL = (-0.5, 0.5, -0.5, 0.5)  # z ahead, x to the right
_MOUNTS = {
    'camera': Pose(0, 0, CAMERA_HEIGHT, frame='base_link', orientation=_OPTICAL),
    'laser': Pose(SCANNER_AHEAD, 0, 0.2, frame='base_link'),
}
_ODOM_ORIGIN = script.ROUTE.at(0).pose

# The occupancy map, in metres
_MAP_CELL, _MAP_MARGIN = 0.1, 0.5

# The IMU, in m/s²
_GRAVITY = 9.81
_IMU_NOISE = 0.05
_BUMP = -18.0
_BUMPS_AT = script.DOCKING_FAILED - 0.3

# The battery
_CHARGE_AT_START, _CHARGE_AT_DOCK = 0.26, 0.18
_CHARGING, _DISCHARGING = 1, 2

# A sensor that tells whether the north corridor is blocked, and the rule that reads it
_CORRIDOR_TOPIC = '/north_corridor/blocked'
_PALLET = next(seen.item for seen in script.SIGHTINGS if seen.item.until == script.PALLET_MOVED)
_CORRIDOR_RULE = (
    f'{{topic: {_CORRIDOR_TOPIC}, subject: north corridor, '
    'values: {true: blocked, false: clear}, '
    f'target: [{_PALLET.x}, {_PALLET.y}], extent: 1.2}}'
)

# The docking action: one goal that fails, and one that succeeds
_DOCK_ACTION = '/dock'
_DOCK_STATUS = f'{_DOCK_ACTION}/_action/status'
_ACCEPTED, _EXECUTING, _SUCCEEDED, _ABORTED = 1, 2, 4, 6
_GOALS = (
    (script.FIRST_APPROACH, script.DOCKING_FAILED, _ABORTED),
    (script.SECOND_APPROACH, script.DOCKED, _SUCCEEDED),
)
_REASONS = ('came straight in at 0.9 m/s', 'backed off, then approached at 0.4 m/s')

_NOTES = (
    (script.SETS_OFF, 'Starting the night patrol of the warehouse'),
    (script.TURNS_BACK, 'The north corridor is blocked; going round by the south corridor'),
    (script.AT_FORKLIFT, 'Oil spill on the floor at the loading bay; maintenance has been told'),
    (script.CORRIDOR_CLEAR, 'The north corridor is clear again'),
    (script.DOCKING_FAILED, 'Docking failed: came in too fast and missed the contacts'),
    (script.DOCKED, 'Docking succeeded after backing off and approaching slowly'),
)

# The arguments of `Config` that give the patrol's own topics their meaning
PATROL_SETTINGS: dict[str, Any] = {
    'states': [_CORRIDOR_RULE],
    'actions': [f'{_DOCK_ACTION}=dock'],
}


class _Message(NamedTuple):
    """A message, and the time at which it is published."""

    time: float
    topic: str
    message: Any
    latched: bool = False


def write_patrol(path: str | os.PathLike[str], *, detector: bool = False) -> None:
    """Write about a minute of a warehouse patrol, the same each time, to a new folder.

    With `detector`, it also has the `DETECTOR_TOPICS`: calibration, depth and detections. It
    then has the site's `/map` too, on which goals for the objects are chosen.

    Raises:
        InvalidInputError: The path exists, or cannot be created.
    """
    camera = partial(camera_stream, detector=detector)
    sensors = _tf, _odometry, camera, _scans, _imu, _battery, _corridor
    streams = [stream() for stream in (*sensors, docking_stream, _notes)]
    entries = heapq.merge(*streams, _map() if detector else (), key=attrgetter('time'))
    with BagWriter(path) as bag:
        for time, topic, message, latched in entries:
            bag.add(topic, message.__msgtype__, script.START + time, message, latched=latched)


def _tf() -> Iterator[_Message]:
    """Yield the mounts once, and then what a localiser and a base controller publish."""
    mounts = [messages.transform(script.START, at, name) for name, at in _MOUNTS.items()]
    together = messages.make('tf2_msgs/TFMessage', [mount.transforms[0] for mount in mounts])
    yield _Message(0.0, '/tf_static', together, latched=True)
    for index, time in enumerate(script.ticks(ODOM_RATE)):
        stamp, pose = script.START + time, _in_odom(script.ROUTE.at(time).pose)
        if index % _LOCALISED_EVERY == 0:
            yield _Message(time, '/tf', messages.transform(stamp, _ODOM_ORIGIN, 'odom'))
        yield _Message(time, '/tf', messages.transform(stamp, pose, 'base_link'))


def _map() -> Iterator[_Message]:
    """Yield the floor plan once, as a map server does."""
    cells, corner = world.occupancy(_MAP_CELL, _MAP_MARGIN), Pose(-_MAP_MARGIN, -_MAP_MARGIN)
    grid = messages.occupancy_grid(script.START, cells, _MAP_CELL, corner)
    yield _Message(0.0, '/map', grid, latched=True)


def _in_odom(pose: Pose) -> Pose:
    """Return a pose of the floor plan in the `odom` frame."""
    east, north = pose.x - _ODOM_ORIGIN.x, pose.y - _ODOM_ORIGIN.y
    cos, sin = math.cos(_ODOM_ORIGIN.yaw), math.sin(_ODOM_ORIGIN.yaw)
    x, y = east * cos + north * sin, north * cos - east * sin
    return Pose(x, y, yaw=pose.yaw - _ODOM_ORIGIN.yaw, frame='odom')


def _odometry() -> Iterator[_Message]:
    """Yield odometry that starts where the robot does, and does not drift."""
    for time in script.ticks(ODOM_RATE):
        pose, speed, turn_rate = script.ROUTE.at(time)
        message = messages.odometry(script.START + time, _in_odom(pose), speed, turn_rate)
        yield _Message(time, ODOM_TOPIC, message)


def camera_stream(*, detector: bool = False) -> Iterator[_Message]:
    """Yield the frames, as JPEG, and with `detector` the messages of `DETECTOR_TOPICS`."""
    camera, finder = SimulatedCamera(), SimulatedDetector()
    for time in script.ticks(CAMERA_RATE):
        stamp, view = script.START + time, camera.view(time)
        yield _Message(time, CAMERA_TOPIC, messages.compressed_image(stamp, view.image))
        if detector:
            sampled = slice(_DEPTH_STEP // 2, None, _DEPTH_STEP)
            info = messages.camera_info(stamp, COLUMNS, ROWS, FOCAL_LENGTH)
            yield _Message(time, _INFO_TOPIC, info)
            yield _Message(
                time, _DEPTH_TOPIC, messages.depth_image(stamp, view.depth[sampled, sampled])
            )
            yield _Message(time, _DETECTIONS_TOPIC, finder.detect(stamp, view))


def _scans() -> Iterator[_Message]:
    """Yield the scans."""
    for time in script.ticks(_SCAN_RATE):
        ranges = scan_ranges(script.ROUTE.at(time).pose, time)
        scan = messages.laser_scan(script.START + time, ranges)
        yield _Message(time, '/scan', scan)


def _imu() -> Iterator[_Message]:
    """Yield the accelerations of the route, and a bump as the first docking fails."""
    noise, before = np.random.RandomState(0), 0.0
    for time in script.ticks(_IMU_RATE):
        _, speed, turn_rate = script.ROUTE.at(time)
        bump = _BUMP if 0 <= time - _BUMPS_AT < 1 / _IMU_RATE else 0
        ahead = (speed - before) * _IMU_RATE + bump
        felt = noise.normal((ahead, 0.0, _GRAVITY), _IMU_NOISE).tolist()
        before = speed
        yield _Message(time, '/imu', messages.imu(script.START + time, felt, turn_rate))


def _battery() -> Iterator[_Message]:
    """Yield a battery that runs low on the way back, and charges on the dock."""
    for time in script.ticks(_BATTERY_RATE):
        docked = time >= script.DOCKED
        elapsed = min(time / script.DOCKED, 1)
        share = _CHARGE_AT_START + (_CHARGE_AT_DOCK - _CHARGE_AT_START) * elapsed
        state = messages.make(
            'sensor_msgs/BatteryState',
            messages.header(script.START + time),
            voltage=22 + 6 * share,
            temperature=math.nan,
            current=8.0 if docked else -4.0,
            charge=math.nan,
            capacity=math.nan,
            design_capacity=math.nan,
            percentage=share,
            power_supply_status=_CHARGING if docked else _DISCHARGING,
            power_supply_health=0,
            power_supply_technology=0,
            present=True,
            cell_voltage=np.empty(0, np.float32),
            cell_temperature=np.empty(0, np.float32),
            location='',
            serial_number='',
        )
        yield _Message(time, '/battery_state', state)


def _corridor() -> Iterator[_Message]:
    """Yield true while the pallet stands there."""
    for time in script.ticks(_CORRIDOR_RATE):
        yield _Message(time, _CORRIDOR_TOPIC, messages.make('std_msgs/Bool', time < _PALLET.until))


def docking_reasons() -> dict[uuid.UUID, str]:
    """Return what the robot's planner would say of each goal, which is on no topic."""
    return {_goal_id(goal[0]): reason for goal, reason in zip(_GOALS, _REASONS, strict=True)}


def docking_stream() -> Iterator[_Message]:
    """Yield each change. As from a real server, a message also lists the goals that are over."""
    over: list[Any] = []
    for start, end, outcome in _GOALS:
        name = _goal_id(start)
        goal = messages.make(
            'action_msgs/GoalInfo',
            messages.make('unique_identifier_msgs/UUID', np.frombuffer(name.bytes, np.uint8)),
            messages.header(script.START + start).stamp,
        )
        for time, code in ((start, _ACCEPTED), (start + 0.01, _EXECUTING), (end, outcome)):
            status = messages.make('action_msgs/GoalStatus', goal, code)
            message = messages.make('action_msgs/GoalStatusArray', [*over, status])
            yield _Message(time, _DOCK_STATUS, message, latched=True)
        over.append(status)


def _goal_id(start: float) -> uuid.UUID:
    return uuid.uuid5(uuid.NAMESPACE_OID, f'{_DOCK_ACTION} {start:.2f}')


def _notes() -> Iterator[_Message]:
    """Yield what the robot's planner says along the patrol."""
    return (_Message(time, NOTES_TOPIC, messages.string(text)) for time, text in _NOTES)
