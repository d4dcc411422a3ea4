import math
from types import SimpleNamespace

import numpy as np
import pytest
from robot import START, Robot, pose_stamped

from memory_node import Geo, Pose
from memory_node.perception.localization.px4 import Px4Localization
from memory_node.perception.localization.sense import Localization
from memory_node.perception.topics import TopicInfo
from memory_node.simulation.messages import header, make, string

NAN = math.nan
FIX = 'sensor_msgs/msg/NavSatFix'
POSE = 'geometry_msgs/msg/PoseStamped'
ODOMETRY = 'nav_msgs/msg/Odometry'
LEVEL_NORTH = (1, 0, 0, 0)


def send_fix(robot, t, latitude, longitude, altitude=10.0, status=0, topic='/fix'):
    state = make('sensor_msgs/NavSatStatus', status, 1)
    fields = header(START + t), state, latitude, longitude, altitude, np.zeros(9), 0
    robot.send(topic, make('sensor_msgs/NavSatFix', *fields), START + t)


def send_px4(robot, t, name, *, boot=-40, **fields):
    kind = 'px4_msgs/msg/Vehicle' + name.title().replace('_', '')
    message = SimpleNamespace(__msgtype__=kind, timestamp=round((t - boot) * 1e6), **fields)
    robot.send(f'/fmu/out/vehicle_{name}_v1', message, START + t)


def send_px4_odometry(robot, t, position, q=LEVEL_NORTH, pose_frame=1, **more):
    position, q = np.float32(position), np.float32(q)
    send_px4(robot, t, 'odometry', position=position, q=q, pose_frame=pose_frame, **more)


def note(robot, t, text='note'):
    robot.send('/notes', string(text), START + t)


def notes(robot, **filters):
    return [episode for episode in robot.episodes(**filters) if episode.source == '/notes']


def test_episodes_are_recalled_by_latitude_longitude_and_radius(robot):
    for t in range(4):
        send_fix(robot, t, 48 + t * 0.001, 11.0)
        note(robot, t + 0.25, f'note {t}')
    [found] = notes(robot, near=Geo(48.00125, 11.0), radius=20)
    assert (found.text, found.pose) == ('note 1', None)
    assert (found.geo.latitude, found.geo.altitude) == pytest.approx((48.00125, 10), abs=1e-7)


@pytest.mark.parametrize(
    ('latitude', 'longitude', 'status'),
    [(NAN, NAN, 0), (48.0, NAN, 2), (48.0, 11.0, -1), (0.0, 0.0, 0), (480.0, 11.0, 0)],
)
def test_a_fix_that_is_none_gives_no_position(robot, latitude, longitude, status):
    send_fix(robot, 0, 48.0, 11.0)
    send_fix(robot, 1, latitude, longitude, status=status)
    note(robot, 1.1)
    send_fix(robot, 1.2, 48.0, 11.0)
    assert notes(robot)[0].geo is None


def test_a_nan_altitude_is_unknown_and_an_old_fix_is_absent(robot):
    send_fix(robot, 0, 48.0, 11.0, NAN)
    note(robot, 0, 'fresh')
    note(robot, 30, 'stale')
    assert [episode.geo for episode in notes(robot)] == [Geo(48, 11), None]


def test_the_date_line_is_crossed_the_short_way(robot):
    send_fix(robot, 0, -17.0, 179.9999)
    note(robot, 0.3)
    send_fix(robot, 0.4, -17.0, -179.9999)
    assert notes(robot)[0].geo.longitude == pytest.approx(-179.99995, abs=1e-7)


def test_a_fused_fix_is_preferred(robot):
    send_fix(robot, 0, 48.0, 11.0)
    send_fix(robot, 0, 48.5, 11.0, topic='/gps/filtered')
    note(robot, 0)
    assert notes(robot)[0].geo.latitude == 48.5


@pytest.mark.parametrize(
    ('q', 'flu'),
    [
        (LEVEL_NORTH, Pose(0, 0, yaw=math.pi / 2).orientation),
        ((math.sqrt(0.5), 0, 0, math.sqrt(0.5)), (0, 0, 0, 1)),
        # Facing east with the nose 60 degrees up, which in FLU is a negative pitch
        ((0.612372, -0.353553, 0.353553, 0.612372), (0, -0.5, 0, 0.866025)),
        # Facing east and rolled 60 degrees to the right
        ((0.612372, 0.353553, 0.353553, 0.612372), (0.5, 0, 0, 0.866025)),
    ],
    ids=['north', 'east', 'nose up', 'rolled'],
)
def test_px4_odometry_becomes_enu_and_flu(robot, q, flu):
    send_px4_odometry(robot, 0, (1, 2, -3), q)
    pose = robot.perception.here()
    assert (pose.x, pose.y, pose.z, pose.frame) == (2, 1, 3, 'px4_odom')
    assert pose.orientation == pytest.approx(flu, abs=1e-5)


def test_px4_odometry_with_an_arbitrary_heading_becomes_flu(robot):
    send_px4_odometry(robot, 0, (1, 2, -3), (math.cos(0.2), 0, 0, math.sin(0.2)), pose_frame=2)
    pose = robot.perception.here()
    assert (pose.x, pose.y, pose.z, pose.yaw) == pytest.approx((1, -2, 3, -0.4))
    assert pose.frame == 'px4_odom_flu'


def test_the_older_layout_of_px4_odometry_is_read(robot):
    send_px4(robot, 0, 'odometry', x=1.0, y=2.0, z=-3.0, q=LEVEL_NORTH, local_frame=0)
    pose = robot.perception.here()
    assert (pose.x, pose.y, pose.z) == (2, 1, 3)


def test_what_px4_calls_invalid_gives_no_place(robot):
    send_px4_odometry(robot, 0, (NAN, NAN, 0))
    send_px4_odometry(robot, 0, (1, 2, 3), (NAN, 0, 0, 0))
    send_px4_odometry(robot, 0, (1, 2, 3), pose_frame=0)
    send_px4(robot, 0, 'local_position', x=1, y=2, z=3, heading=0, xy_valid=False, z_valid=True)
    send_px4(robot, 0, 'global_position', lat=47.0, lon=8.0, lat_lon_valid=False)
    note(robot, 0)
    assert (notes(robot)[0].pose, notes(robot)[0].geo) == (None, None)


def test_px4_local_position_takes_the_attitude_or_else_its_heading(robot):
    local = {'x': 1.0, 'y': 2.0, 'z': -3.0, 'heading': 0.5, 'xy_valid': True, 'z_valid': True}
    send_px4(robot, 0, 'local_position', **local)
    assert robot.perception.here().yaw == pytest.approx(math.pi / 2 - 0.5)
    send_px4(robot, 1, 'attitude', q=(0.612372, 0.353553, 0.353553, 0.612372))
    send_px4(robot, 1, 'local_position', **local)
    assert robot.perception.here().orientation == pytest.approx((0.5, 0, 0, 0.866025), abs=1e-5)


def test_px4_global_position_gives_the_height_above_the_ellipsoid(robot):
    send_px4(robot, 0, 'global_position', lat=47.0, lon=8.0, alt=400.0, alt_ellipsoid=448.0)
    note(robot, 0)
    assert notes(robot)[0].geo == Geo(47, 8, 448)


@pytest.mark.parametrize(
    ('first', 'second'),
    [
        ({'boot': -40}, {'boot': 15}),
        ({'boot': -START, 'reset_counter': 9}, {'boot': -START, 'reset_counter': 2}),
    ],
    ids=['time since boot', 'synchronised time'],
)
def test_each_boot_of_px4_is_another_run(robot, first, second):
    for t, boot in [(0, first), (1, first), (20, second)]:
        send_px4_odometry(robot, t, (0.5, 0.5, 0), **boot)
        note(robot, t, f'note {t}')
    runs = [episode.pose.map_id for episode in notes(robot)]
    assert runs[0] == runs[1] != runs[2]


def test_an_autopilots_inputs_and_duplicates_are_left_out(robot):
    used = {
        '/uav/fmu/out/vehicle_odometry': 'px4_msgs/msg/VehicleOdometry',
        '/uav/fmu/out/vehicle_local_position_v1': 'px4_msgs/msg/VehicleLocalPosition',
        '/mavros/local_position/pose': POSE,
        '/mavros/local_position/odom': ODOMETRY,
        '/mavros/global_position/global': FIX,
    }
    unused = {
        '/uav/fmu/in/vehicle_visual_odometry': 'px4_msgs/msg/VehicleOdometry',
        '/uav/fmu/in/aux_global_position': 'px4_msgs/msg/VehicleGlobalPosition',
        '/uav/fmu/out/vehicle_attitude': 'px4_msgs/msg/VehicleAttitude',
        '/mavros/setpoint_position/local': POSE,
        '/mavros/vision_pose/pose': POSE,
        '/mavros/mocap/pose': POSE,
        '/mavros/odometry/out': ODOMETRY,
        '/mavros/global_position/local': ODOMETRY,
        '/mavros/global_position/raw/fix': FIX,
    }
    for topic, type_name in (used | unused).items():
        info = TopicInfo(topic, type_name, False, used | unused)
        answers = [
            robot.perception.sense(kind).readers(info) for kind in (Localization, Px4Localization)
        ]
        assert any(isinstance(a, list) and a for a in answers) == (topic in used), topic


@pytest.mark.parametrize(
    ('frame', 'map_id', 'warnings'), [('map', '', 1), ('map', 'hangar', 0), ('odom', '', 0)]
)
def test_a_map_that_starts_with_the_autopilot_is_warned_of(open_memory, frame, map_id, warnings):
    robot = Robot(open_memory(map_id=map_id))
    for time in (START, START + 1):
        robot.send('/mavros/local_position/pose', pose_stamped(time, Pose(1, 2, frame=frame)), time)
    assert sum('different flights' in one for one in robot.warnings) == warnings


def test_mavros_is_in_enu_already(robot):
    robot.send('/mavros/local_position/pose', pose_stamped(START, Pose(1, 2, 3)), START)
    send_fix(robot, 0, 47.0, 8.0, topic='/mavros/global_position/global')
    note(robot, 0)
    assert (notes(robot)[0].pose, notes(robot)[0].geo) == (Pose(1, 2, 3), Geo(47, 8, 10))
