import math

import pytest
from robot import START, pose_stamped, scenery

from memory_node import Pose
from memory_node.simulation.messages import image, odometry, string

DAY = 86_400


def drive(robot, *, odom=lambda t: START + t, camera=lambda t: START + t, late=0.0, pace=1.0):
    """Drive along x at 1 m/s. Frame n is taken at x = n + 0.25. Returns each frame's x."""
    events = [(t / 10, '/odom', odometry(odom(t / 10), Pose(t / 10, 0))) for t in range(201)]
    for n in range(1, 17):
        events.append((n + 0.25 + late, '/camera', image(camera(n + 0.25), scenery(n))))
    for time, topic, message in sorted(events, key=lambda event: event[0]):
        robot.send(topic, message, START + time / pace)
    return [episode.pose.x - 0.25 for episode in robot.episodes()]


@pytest.mark.parametrize(
    ('faults', 'tolerance'),
    [
        ({}, 1e-5),
        ({'late': 2.0}, 1e-5),
        ({'late': -0.3}, 1e-5),
        ({'camera': lambda t: 0}, 1e-5),
        ({'camera': lambda t: 0 if int(t) % 3 == 0 else START + t}, 1e-5),
        ({'camera': lambda t: START + t - 3 * DAY}, 0.01),
        ({'odom': lambda t: START + t + 3 * DAY}, 0.01),
        ({'camera': lambda t: START + t - 5 * (t > 8)}, 0.01),
        ({'odom': lambda t: START + t - 100 * (t > 8)}, 0.01),
        ({'odom': lambda t: 7 + t, 'camera': lambda t: 7 + t, 'late': 0.4, 'pace': 0.5}, 0.01),
        ({'odom': lambda t: 7 + t, 'camera': lambda t: 7 + t, 'late': 0.4, 'pace': 4}, 0.01),
    ],
    ids=[
        'true clocks',
        'frames arrive late',
        'poses arrive late',
        'stamp 0',
        'stamp 0 now and then',
        'camera days behind',
        'odometry days ahead',
        'camera steps back',
        'odometry steps back',
        'slow simulator, wall arrival',
        'fast replay, wall arrival',
    ],
)
def test_a_frame_gets_the_pose_at_its_capture_time(robot, faults, tolerance):
    assert drive(robot, **faults) == pytest.approx(list(range(1, 17)), abs=tolerance)
    assert all(START <= episode.stamp <= START + 45 for episode in robot.episodes())


def test_a_turn_is_interpolated_the_short_way(robot):
    robot.send('/pose', pose_stamped(START, Pose(0, 0, yaw=3.0)), START)
    robot.send('/pose', pose_stamped(START + 1, Pose(0, 0, yaw=-3.0)), START + 1)
    robot.send('/camera', image(START + 0.5, scenery(0)), START + 1)
    assert abs(robot.episodes()[0].pose.yaw) == pytest.approx(math.pi)


def test_a_stale_or_nan_pose_is_absent_and_never_the_origin(robot):
    robot.send('/odom', odometry(START, Pose(3, 4, frame='odom')), START)
    broken = odometry(START + 60, Pose(0, 0, frame='odom'))
    broken.pose.pose.position.x = math.nan
    robot.send('/odom', broken, START + 60)
    robot.send('/notes', string('lost'), START + 60)
    assert robot.episodes()[0].pose is None
    assert robot.perception.counts['/odom'].skipped == {'pose is not finite': 1}


def test_a_map_pose_is_preferred_and_a_goal_is_no_pose(robot):
    robot.send('/goal_pose', pose_stamped(START, Pose(30, 30)), START)
    robot.send('/odom', odometry(START, Pose(1, 1, frame='odom')), START)
    robot.send('/pose', pose_stamped(START, Pose(7, 8)), START)
    robot.send('/notes', string('here'), START)
    assert robot.episodes()[0].pose == Pose(7, 8)


def test_odometry_that_starts_again_is_another_run(robot):
    for time, x in enumerate([0, 5, 10, 0, 5]):
        robot.send(
            '/odom', odometry(START + time * 0.6, Pose(x, 0, frame='odom')), START + time * 0.6
        )
        robot.send('/notes', string(f'note {time}'), START + time * 0.6)
    near = robot.episodes(near=Pose(5, 0, frame='odom'), radius=1)
    assert [episode.text for episode in near] == ['note 4']


def test_a_looped_bag_resets_the_buffers_with_a_warning(robot):
    for lap in (0, 100):
        for t in range(5):
            robot.send('/pose', pose_stamped(START + t, Pose(lap + t, 0)), START + t)
            robot.send('/notes', string(f'at {lap + t}'), START + t)
    assert all(episode.text == f'at {episode.pose.x:.0f}' for episode in robot.episodes())
    assert len(robot.warnings) == 1 and 'looped' in robot.warnings[0]


def test_repeats_extend_a_note_and_changes_do_not(robot):
    for n, text in enumerate(['open'] * 30 + ['shut', ' ', 'open']):
        robot.send('/door', string(text), START + n)
    assert [(e.text, e.seen_count, e.last_seen - e.stamp) for e in robot.episodes()] == [
        ('open', 30, 29),
        ('shut', 1, 0),
        ('open', 1, 0),
    ]


@pytest.mark.parametrize('flushed', [False, True])
def test_poses_that_are_held_up_correct_what_was_stored_meanwhile(robot, flushed):
    """As when reliable DDS waits to send one lost message again."""
    for tick in range(121):
        time = START + tick / 10
        due = range(21, 91) if tick == 90 else [] if 20 < tick < 90 else [tick]
        for sent in due:
            robot.send('/odom', odometry(START + sent / 10, Pose(sent / 10, 0)), time)
        if tick % 10 == 5:
            robot.send('/notes', string(f'at {tick / 10}'), time)
        if flushed and tick == 80:
            assert robot.episodes()[-1].pose is None
    assert [e.pose.x for e in robot.episodes()] == pytest.approx([n + 0.5 for n in range(12)])
    assert [e.text for e in robot.episodes(near=Pose(6.5, 0), radius=0.2)] == ['at 6.5']


def test_a_pose_of_the_next_lap_does_not_place_a_note_of_the_last(robot):
    robot.send('/notes', string('nowhere'), START + 5)
    for t in range(10):
        robot.send('/pose', pose_stamped(START + t, Pose(t, 0)), START + t)
    assert robot.episodes()[0].pose is None
