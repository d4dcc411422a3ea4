"""A source that is lost, jumps or starts again."""

import math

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
)
from robot import START, Robot, pose_stamped

from memory_node import Config, Memory, Pose
from memory_node.simulation.messages import header, make, string

DAY = 86_400
DRIVE = line(5, 3, 0.3)


def is_lost(t):
    return 4 <= t < 10


def losing(instead):
    return lambda t: instead if is_lost(t) else DRIVE(t)


def huge_while_lost(t):
    return 9999 if is_lost(t) else 0.01


@pytest.mark.parametrize(
    'stream',
    [
        odometry_topic('/odom', losing((0, 0, 0, 0.0)), variance=huge_while_lost),
        odometry_topic('/odom', losing((0, 0, 0, 0.0))),
        odometry_topic('/odom', losing((0, 0)), variance=huge_while_lost),
        odometry_topic('/odom', losing((0, 0))),
        odometry_topic('/odom', losing(DRIVE(4)), variance=huge_while_lost),
        odometry_topic('/odom', losing((40, 40)), 'map', variance=huge_while_lost),
        odometry_topic('/odom', losing((1, 1, 0, math.nan))),
        pose_topic('/mocap/pose', 'world', losing((0, 0))),
    ],
    ids=['null', 'no rotation', 'origin', 'bare origin', 'frozen', 'wild', 'nan', 'occluded'],
)
def test_a_lost_source_gives_no_place_and_no_stall_and_goes_on_in_its_run(robot, stream):
    poses = play(robot, stream, commands(0.3), notes=(3, 4.5, 9.5, 11), seconds=13)
    assert [pose and pose[1:] for pose in poses] == [(5.9, 3), None, None, (8.3, 3)]
    first, *_, last = robot.episodes()
    assert first.pose.map_id == last.pose.map_id and not stalls(robot)
    assert f'some episodes have no pose: {stream[0]} had lost tracking' in robot.warnings


def test_odometry_that_is_lost_from_the_start_gives_no_place(robot):
    stream = odometry_topic('/odom', still(2, 2), variance=lambda t: 9999)
    assert play(robot, stream, commands(0.3)) == [None] and not stalls(robot)


@pytest.mark.parametrize('variance', [lambda t: 1e6, lambda t: 50 + 30 * t], ids=['set', 'grown'])
def test_odometry_whose_variance_is_always_large_still_places(robot, variance):
    assert play(robot, odometry_topic('/odom', DRIVE, variance=variance)) == [('odom', 7.1, 3)]


@pytest.mark.parametrize(('wheels', 'pose'), [(DRIVE, ('odom', 7.1, 3)), (line(1, 9, 0.3), None)])
def test_a_second_odometry_stands_in_only_if_it_shares_the_origin(robot, wheels, pose):
    best = odometry_topic('/odometry/filtered', losing((0, 0, 0, 0.0)))
    assert play(robot, odometry_topic('/wheel/odom', wheels), best) == [pose]


@pytest.mark.parametrize('waiting', [(0, 0), (0, 0, 0, 0.0)], ids=['standing', 'lost'])
def test_odometry_that_drives_off_from_zeros_is_in_a_new_run(robot, waiting):
    def path(t):
        return DRIVE(t) if t < 4 else waiting if t < 7.15 else ((t - 7) / 2, 0)

    poses = play(robot, odometry_topic('/odom', path), notes=(3, 6, 9))
    assert poses == [('odom', 5.9, 3), None if waiting[3:] else ('odom', 0, 0), ('odom', 1, 0)]
    first, _, last = robot.episodes()
    assert first.pose.map_id != last.pose.map_id


def jumping(t):
    return 1 + t / 5 + 3 * (t >= 5), 2


@pytest.mark.parametrize(
    'streams',
    [
        [pose_topic('/pose', 'map', jumping)],
        [tf_topic(('map', 'base_link', jumping))],
        [odometry_topic('/odometry/filtered', jumping, 'map')],
    ],
    ids=['pose', 'tf', 'odometry'],
)
@pytest.mark.parametrize('rate', [1, 10])
def test_a_jump_between_two_samples_gives_one_side_or_the_other(robot, streams, rate):
    poses = play(robot, *streams, notes=(3.55, 5 - 0.6 / rate, 5 - 0.4 / rate), rate=rate)
    assert [x for _, x, _ in poses] == pytest.approx([1.71, 2 - 0.2 / rate, 5])


def test_a_jump_of_heading_is_not_halved_either(robot):
    for step, yaw in enumerate([0, 0, 3, 3]):
        time = START + step / 5
        robot.send('/pose', pose_stamped(time, Pose(1, 1, yaw=yaw)), time)
        if step == 1:
            robot.send('/notes', string('here'), time + 0.11)
    assert robot.episodes()[0].pose.yaw == pytest.approx(3)


def test_a_fast_vehicle_is_still_interpolated(robot):
    stream = pose_topic('/pose', 'map', line(1, 1, 30))
    assert play(robot, stream, notes=(4.5,), rate=1) == [('map', 136, 1)]


def from_origin(t):
    return t % DAY / 2, 0


def midway(t):
    return 4 + t % DAY / 2, 1


@pytest.mark.parametrize(
    ('stream', 'restarts'),
    [
        (odometry_topic('/Odometry', midway, 'camera_init', 'body'), True),
        (odometry_topic('/vins_estimator/odometry', midway, 'world', 'world'), True),
        (odometry_topic('/ov_msckf/odomimu', midway, 'global', 'imu'), True),
        (odometry_topic('/state', midway, 'anything', 'trunk'), True),
        (pose_topic('/orb_slam3/camera_pose', 'world', midway), True),
        (pose_topic('/pose', 'anything', from_origin), True),
        (tf_topic(('camera_init', 'body', midway)), True),
        (tf_topic(('anything', 'base_link', from_origin)), True),
        (pose_topic('/pose', 'world', midway), False),
        (tf_topic(('world', 'base_link', midway)), False),
        (pose_topic('/vicon/pose', 'world', from_origin), False),
        (odometry_topic('/ground_truth/odom', from_origin, 'world'), False),
        (odometry_topic('/odometry/gps', midway, 'utm'), False),
        (odometry_topic('/odometry/global', from_origin, 'map'), False),
    ],
)
def test_places_of_two_days_are_compared_only_in_a_fixed_frame(open_memory, stream, restarts):
    memory = open_memory()
    for start in (0, DAY):
        robot = Robot(memory)
        play(robot, stream, start=start)
    today = robot.episodes()[-1].pose
    assert len(robot.episodes(near=today, radius=1)) == (1 if restarts else 2)
    assert ('starts anew' in robot.perception.pose_source()) == restarts
    assert not robot.warnings


def test_a_frame_that_restarts_is_fixed_once_it_is_the_map_frame(open_memory):
    robot = Robot(open_memory(map_frame='camera_init'))
    play(robot, odometry_topic('/Odometry', midway, 'camera_init', 'body'))
    assert robot.episodes()[0].pose == Pose(7.5, 1, frame='camera_init')


def test_a_localiser_carries_such_a_frame_into_the_map(robot):
    correction = tf_topic(('map', 'camera_init', still(100, 0)))[1]
    streams = (
        odometry_topic('/Odometry', midway, 'camera_init', 'body'),
        ('/tf', lambda t: t == 1 and correction(t)),
    )
    assert play(robot, *streams) == [('map', 107.5, 1)]


def test_a_trajectory_corrects_the_poses_of_a_run(open_memory):
    robot = Robot(open_memory(trajectory_topic='/path'))
    poses = [pose_stamped(START + t, Pose(4 + t / 2, 1 + t / 10, frame='world')) for t in range(9)]
    path = make('nav_msgs/Path', header(START + 9, 'world'), poses)
    streams = odometry_topic('/odometry', midway, 'world'), ('/path', lambda t: t == 9 and path)
    assert play(robot, *streams) == [('world', 7.5, 1.7)]


def test_a_pose_without_a_run_means_the_last_run_of_such_a_frame(store):
    config = Config(text_model='none', image_model='none')
    near = {'near': Pose(7.5, 1, frame='camera_init'), 'radius': 1}
    with Memory.open(store, config) as memory:
        memory.remember('told', pose=near['near'], stamp=START - DAY)
    with Memory.open(store, config) as memory:
        assert [hit.episode.text for hit in memory.recall(**near).hits] == ['told']
        for start in (0, DAY):
            robot = Robot(memory)
            play(robot, odometry_topic('/Odometry', midway, 'camera_init', 'body'), start=start)
        assert [one.stamp for one in robot.episodes(**near)] == [START + DAY + 7]
    with Memory.open(store, config, read_only=True) as memory:
        assert [hit.episode.stamp for hit in memory.recall(**near).hits] == [START + DAY + 7]
