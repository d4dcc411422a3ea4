import pytest
from robot import START, Robot

from memory_node import Pose
from memory_node.simulation.messages import odometry, string

DAY = 86_400


def record(robot, wrong_by, x=lambda t: 1 + t / 2):
    """Drive for 20 s. For the first 10, the clock is `wrong_by` seconds behind."""
    for step in range(200):
        t = step / 10
        now = START + t - wrong_by * (t < 10)
        robot.send('/odom', odometry(now, Pose(x(t), 0, frame='odom')), now)
        if t in (3, 9.9, 17):
            robot.send('/notes', string(f'at {t}'), now)
    return robot.episodes()


@pytest.mark.parametrize('wrong_by', [START - 20, 25 * 365 * DAY, 400 * DAY, 600])
def test_a_clock_that_is_set_in_a_recording_moves_the_earlier_episodes(open_memory, wrong_by):
    robot = Robot(open_memory(use_sim_time=True))
    notes = record(robot, wrong_by)
    assert [one.pose.x for one in notes] == pytest.approx([2.5, 5.95, 9.5])
    assert [one.stamp - START for one in notes] == pytest.approx([3, 9.9, 17], abs=0.11)
    assert len({one.pose.map_id for one in notes}) == 1
    [warning] = robot.warnings
    assert 'the clock was set' in warning


@pytest.mark.parametrize(
    'x',
    [lambda t: 5, lambda t: 1 + t / 2 + 20 * (t >= 10), lambda t: 1 + max(t - 10, 0)],
    ids=['parked', 'drove on meanwhile', 'sets off'],
)
def test_a_pause_in_a_recording_stays_one(open_memory, x):
    robot = Robot(open_memory(use_sim_time=True))
    stamps = [one.stamp - START for one in record(robot, 400 * DAY, x)]
    assert stamps == pytest.approx([3 - 400 * DAY, 9.9 - 400 * DAY, 17], abs=0.01)
    assert not robot.warnings
