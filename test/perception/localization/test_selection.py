"""Which of several bodies is the robot."""

import numpy as np
import pytest
from perception.localization.bodies import (
    commands,
    line,
    odometry_topic,
    play,
    pose_topic,
    stalls,
    still,
    tf_topic,
    wander,
)
from perception.localization.test_tf import send_tf
from robot import START, Robot

from memory_node.simulation.messages import header, imu, make

WHEELS = odometry_topic('/odom', line(3, 4))
BY_WHEELS = ('odom', 6.5, 4)
BODIES = (
    pose_topic('/vrpn_mocap/crate/pose', 'world', still(9, 9)),
    pose_topic('/vrpn_mocap/kermit/pose', 'world', line(1, 2)),
    pose_topic('/vrpn_mocap/wand/pose', 'world', wander),
)
BY_MOCAP = ('world', 4.5, 2)


@pytest.mark.parametrize(
    'other',
    [
        pose_topic('/person/pose_filtered', 'map', line(5, 4)),
        pose_topic('/forklift/pose', 'map', wander),
        pose_topic('/forklift/pose', 'map', line(9, 9, 0.8)),
        pose_topic('/pallet', 'map', still(9, 9)),
        pose_topic('/pose', 'map', wander),
        pose_topic('/ee_pose', 'world', line(3.5, 4)),
        pose_topic('/franka/current_pose', 'panda_link0', still(0.4, 0.1)),
        pose_topic('/pose', 'camera_color_optical_frame', still(0.4, 0.1)),
        odometry_topic('/cart/odom', wander, 'map', 'cart'),
        odometry_topic('/tracker/odom', line(9, 9), 'map', 'pedestrian_3'),
        odometry_topic('/peer/odom', line(9, 9), 'map', 'peer/base_link'),
        pose_topic('/depth_data', '', lambda t: (0, 0, -1 - t)),
        pose_topic('/pressure/pose', 'odom', lambda t: (0, 0, -1 - t)),
        odometry_topic('/odometry/z', lambda t: (0, 0, t), 'map'),
        pose_topic('/localization/pose', 'map', still(0, 0)),
    ],
    ids=lambda stream: stream[0],
)
@pytest.mark.parametrize('ours', [WHEELS, tf_topic(('odom', 'base_link', line(3, 4)))])
def test_another_body_or_half_a_pose_never_outranks_odometry(robot, other, ours):
    assert play(robot, other, ours) == [BY_WHEELS]
    assert not robot.warnings


def test_another_body_does_not_take_over_when_odometry_ends(robot):
    ends = odometry_topic('/odom', lambda t: (3 + t / 2, 4) if t < 3 else None)
    assert play(robot, pose_topic('/forklift/pose', 'map', wander), ends) == [None]
    [warning] = robot.warnings
    assert '/odom was silent' in warning and '/forklift/pose is of another body' in warning


def test_of_several_bodies_the_one_that_moves_as_odometry_does_is_the_robot(robot):
    assert play(robot, *BODIES, WHEELS, notes=(0.5, 7)) == [('odom', 3.25, 4), BY_MOCAP]
    assert robot.perception.pose_source().startswith('/vrpn_mocap/kermit/pose, in world; /odom')
    assert not robot.warnings


def test_without_odometry_it_is_the_one_that_obeys_the_commands(robot):
    assert play(robot, *BODIES, commands(0.5), notes=(1, 7)) == [('world', 1.5, 2), BY_MOCAP]


def test_bodies_that_cannot_be_told_apart_give_no_pose_and_a_warning(robot):
    assert play(robot, *BODIES, notes=(0, 7)) == [None, None]
    [warning] = robot.warnings
    assert all(topic in warning for topic, _ in BODIES)
    assert robot.perception.pose_source().startswith('none: ')


def test_two_bodies_that_both_move_as_the_robot_does_are_both_refused(robot):
    convoy = pose_topic('/vrpn_mocap/gonzo/pose', 'world', line(4, 2))
    assert play(robot, convoy, *BODIES, WHEELS) == [BY_WHEELS]
    assert 'gonzo' in robot.warnings[0] and 'kermit' in robot.warnings[0]


@pytest.mark.parametrize(
    ('settings', 'namespace'),
    [
        ({'topics': ['auto', '/vrpn_mocap/kermit/pose']}, '/'),
        ({'base_frame': 'kermit'}, '/'),
        ({}, '/kermit'),
    ],
)
def test_the_settings_or_the_namespace_say_which_body_it_is(open_memory, settings, namespace):
    robot = Robot(open_memory(**settings))
    assert play(robot, *BODIES, namespace=namespace) == [BY_MOCAP]
    assert not robot.warnings


def test_a_lone_body_is_the_robot(robot):
    assert play(robot, BODIES[1], notes=(0, 7)) == [('world', 1, 2), BY_MOCAP]
    assert robot.perception.pose_source() == '/vrpn_mocap/kermit/pose, in world'
    assert not robot.warnings


@pytest.mark.parametrize(
    ('stream', 'why'),
    [
        (pose_topic('/depth_data', '', still(0, 0, -2)), '/depth_data has only a height'),
        (pose_topic('/bar30/pose', 'odom', still(0, 0, -2)), '/bar30/pose has only a height'),
        (odometry_topic('/baro/odom', still(0, 0, 30)), '/baro/odom has only a height'),
        (odometry_topic('/dvl/odom', still(0, 0), speed=0.5), 'a velocity and no position'),
        (pose_topic('/tcp_pose', 'base', still(1, 1)), 'is relative to base, which moves'),
        (tf_topic(('world', 'kermit', line(1, 2))), 'set base_frame'),
    ],
)
def test_what_cannot_be_placed_says_why(robot, stream, why):
    assert play(robot, stream) == [None]
    [warning] = robot.warnings
    assert why in warning and why in robot.perception.pose_source()


def test_a_robot_with_no_pose_topic_gets_no_warning(robot):
    assert play(robot) == [None] and not robot.warnings
    assert robot.perception.pose_source() == 'none: no tf, odometry or pose topic was heard'


def test_a_drone_may_climb_straight_up_from_its_origin(robot):
    play(robot, pose_topic('/mavros/local_position/pose', 'map', lambda t: (0, 0, t)))
    assert robot.episodes()[0].pose.z == pytest.approx(7)


def test_two_localisers_that_disagree_are_warned_of(robot):
    streams = (
        pose_topic('/zed/zed_node/pose', 'map', line(0, 1)),
        pose_topic('/amcl_pose', 'map', line(10, 5)),
    )
    assert play(robot, *streams, WHEELS) == [('map', 13.5, 5)]
    [warning] = robot.warnings
    assert '/amcl_pose is used' in warning and '/zed/zed_node/pose' in warning


def test_the_odometry_of_a_sensor_gives_the_pose_of_the_base(robot):
    send_tf(robot, 0, ('base_link', 'head_camera', 0.5), topic='/tf_static')
    assert play(robot, odometry_topic('/head/odom', line(3.5, 4), child='head_camera')) == [
        BY_WHEELS
    ]


@pytest.mark.parametrize(
    'streams',
    [
        [odometry_topic('/cart/odom', still(9, 9), 'map', 'cart'), commands(0.5), WHEELS],
        [odometry_topic('/depth/odom', still(0, 0, -2)), commands(0.5)],
        [odometry_topic('/dvl/odom', still(0, 0), speed=0.5), commands(0.5)],
        [odometry_topic('/odom', still(3, 4)), commands(0.5, '/gimbal/cmd_vel')],
        [
            odometry_topic('/odom', still(3, 4)),
            commands(0.5),
            pose_topic('/amcl_pose', 'map', wander),
        ],
    ],
    ids=['parked cart', 'height', 'only a twist', "a gimbal's command", 'frozen odometry'],
)
def test_what_is_not_the_robots_motion_is_no_stall(robot, streams):
    play(robot, *streams)
    assert not stalls(robot)


def test_another_body_that_moves_does_not_hide_a_stall(robot):
    cart = odometry_topic('/cart/odom', wander, 'map', 'cart')
    play(robot, cart, odometry_topic('/odom', still(3, 4)), commands(0.5))
    [stall] = stalls(robot)
    assert (stall.pose.x, stall.pose.y) == (3, 4)


def fleet_member(name, x, *, bumped=False):
    frames = f'{name}/odom', f'{name}/base_link'
    return (
        tf_topic(('map', frames[0], still(0, 0)), (*frames, still(x, 0))),
        odometry_topic(f'/{name}/odom', still(x, 0), *frames),
        (f'/{name}/imu', lambda t: imu(START + t, (30 * (bumped and 4 <= t < 4.2), 0, 9.81))),
    )


@pytest.mark.parametrize('names', [('robot1', 'robot2'), ('alice', 'bob'), ('site/a1', 'site/a2')])
def test_of_two_robots_one_is_followed_and_the_warning_says_how_to_get_the_other(robot, names):
    ours, theirs = fleet_member(names[0], 1), fleet_member(names[1], 30, bumped=True)
    assert play(robot, *theirs, *ours, commands(0.5, f'/{names[1]}/cmd_vel')) == [('map', 1, 0)]
    assert len(robot.episodes()) == 1
    [warning] = robot.warnings
    assert f'/{names[0]} is followed' in warning and f"'/{names[1]}/*'" in warning


@pytest.mark.parametrize(
    ('settings', 'namespace'),
    [
        ({'topics': ['auto', '/robot2/*']}, '/'),
        ({'topics': ['/robot2/*', '/tf', '/notes']}, '/'),
        ({'topics': ['auto', '!/robot1/*']}, '/'),
        ({'base_frame': 'robot2/base_link'}, '/memory'),
        ({}, '/robot2'),
    ],
)
def test_the_second_robot_can_be_followed(open_memory, settings, namespace):
    robot = Robot(open_memory(**settings))
    streams = *fleet_member('robot1', 1), *fleet_member('robot2', 30, bumped=True)
    play(robot, *streams, namespace=namespace, rate=25)
    assert [(one.source, one.pose.x) for one in robot.episodes()] == [
        ('/robot2/imu', 30),
        ('/notes', 30),
    ]
    assert not robot.warnings


def test_an_episode_of_another_robot_that_is_asked_for_has_no_pose(open_memory):
    robot = Robot(open_memory(topics=['auto', '/robot2/*']))
    streams = *fleet_member('robot1', 1), *fleet_member('robot2', 30, bumped=True)
    assert play(robot, *streams, namespace='/robot1', rate=25) == [('map', 1, 0)]
    assert [one.pose for one in robot.episodes() if one.source == '/robot2/imu'] == [None]
    assert 'another robot' in robot.warnings[0]


def test_a_robot_without_a_namespace_is_followed_beside_one_with(robot):
    ours = WHEELS, ('/imu', lambda t: imu(START + t, (0, 0, 9.81)))
    assert play(robot, *fleet_member('robot2', 30, bumped=True), *ours) == [BY_WHEELS]
    assert len(robot.episodes()) == 1


@pytest.mark.parametrize(
    ('namespace', 'pose'), [('/', None), ('/robot2', ('map', 30, 0)), ('/robot3', None)]
)
def test_on_a_shared_tf_only_the_namespace_says_which_frames_are_ours(robot, namespace, pose):
    streams = fleet_member('robot1', 1)[0], fleet_member('robot2', 30)[0]
    assert play(robot, *streams, namespace=namespace) == [pose]
    assert ['base_frame' in warning for warning in robot.warnings] == [True] * (not pose)


def test_the_base_of_an_arm_is_no_second_robot(robot):
    edges = ('odom', 'r1/base_link', line(3, 4)), ('r1/base_link', 'arm/base_link', still(1, 0))
    assert play(robot, tf_topic(*edges)) == [BY_WHEELS]


@pytest.mark.parametrize(
    'spaces',
    [
        ('/camera1', '/camera2'),
        ('/zed_top', '/zed_low'),
        ('', '/vectornav'),
        ('', '/husky_controller'),
    ],
)
def test_two_sensors_with_an_odometry_each_are_one_robot(robot, spaces):
    kinds = {'odom': 'nav_msgs/msg/Odometry', 'imu': 'sensor_msgs/msg/Imu'}
    types = {f'{space}/{name}': kind for space in spaces for name, kind in kinds.items()}
    assert not any(robot.perception.choose(types).values()) and not robot.warnings


def test_a_robot_in_a_namespace_may_share_tf_and_relay_its_odometry(robot):
    kinds = {'odom': 'nav_msgs/msg/Odometry', 'tf': 'tf2_msgs/msg/TFMessage'}
    types = {f'{space}/{name}': kind for space in ('', '/robot1') for name, kind in kinds.items()}
    types['/robot1/imu'] = 'sensor_msgs/msg/Imu'
    assert not any(robot.perception.choose(types).values()) and not robot.warnings


def test_bodies_with_like_names_are_still_two(robot):
    carts = (pose_topic(f'/vicon/{n}/pose', 'world', still(len(n), 1)) for n in ('cart', 'cart_2'))
    assert play(robot, *carts) == [None]
    assert 'different bodies' in robot.warnings[0]


def test_the_fix_of_a_person_is_not_the_robots(robot):
    def fix(latitude):
        status = make('sensor_msgs/NavSatStatus', 0, 1)
        rest = status, latitude, 11.0, 0.0, np.zeros(9), 0
        return lambda t: make('sensor_msgs/NavSatFix', header(START + t), *rest)

    play(robot, ('/person/fix', fix(47.0)), ('/ublox/fix', fix(48.0)))
    assert robot.episodes(kinds=['note'])[0].geo.latitude == 48
