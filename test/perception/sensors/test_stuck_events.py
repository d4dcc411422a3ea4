import numpy as np
import pytest
from perception.sensors.sensor_messages import labels, twist
from robot import START

from memory_node import Pose
from memory_node.simulation.messages import header, make, odometry

CHAIN = ('/cmd_vel_nav', '/cmd_vel_smoothed', '/cmd_vel')


def drive(robot, legs, topics=('/cmd_vel',), jitter=0.0, with_twist=True):
    """Each leg is seconds, the speed commanded on each topic, and the true speed."""
    random, x, step = np.random.default_rng(0), 0.0, 0
    for seconds, commands, speed in legs:
        for _ in range(seconds * 10):
            now, x, step = START + step / 10, x + speed / 10, step + 1
            for topic, command in zip(topics, np.broadcast_to(commands, len(topics)), strict=True):
                if not np.isnan(command):
                    robot.send(topic, twist(command), now + random.uniform(0, jitter))
            measured = speed + random.normal(0, 0.01) if with_twist else 0.0
            robot.send('/odom', odometry(now, Pose(x, 0, frame='odom'), measured), now + jitter)


@pytest.mark.parametrize('jitter', [0, 0.1])
def test_a_stall_on_a_chain_of_command_topics_is_one_event(robot, jitter):
    drive(robot, [(3, 0.3, 0.3), (8, 0.3, 0), (2, 0.3, 0.3)], CHAIN, jitter)
    stuck, moving = robot.episodes()
    assert stuck.text == 'Stuck: commanded to drive at 0.30 m/s but not moving'
    assert stuck.stamp == pytest.approx(START + 6, abs=0.25) and stuck.importance >= 0.8
    assert moving.text == 'Moving again after 8 s'


@pytest.mark.parametrize(
    'legs',
    [
        [(10, 0, 0)],
        [(2, 0.5, 0), (5, 0.5, 0.5)],
        [(20, 0.025, 0.02)],
        [(1, 0.3, 0), (10, np.nan, 0)],
        [(10, (0.3, 0.3, 0), 0)],
    ],
    ids=['parked', 'slow to start', 'creeping', 'command not repeated', 'held by a monitor'],
)
@pytest.mark.parametrize('with_twist', [True, False])
def test_ordinary_driving_is_not_being_stuck(robot, legs, with_twist):
    drive(robot, legs, CHAIN, with_twist=with_twist)
    assert labels(robot) == []


def test_giving_up_is_not_moving_again_and_a_later_try_is_a_new_event(robot):
    drive(robot, [(5, 0.3, 0), (40, 0, 0), (5, 0.3, 0)])
    assert labels(robot) == ['stuck', 'stuck']


def test_a_stamped_command_to_turn_counts(robot):
    for now in START + np.arange(50) / 10:
        robot.send('/cmd_vel', make('geometry_msgs/TwistStamped', header(now), twist(0, 0.5)), now)
        robot.send('/odom', odometry(now, Pose(0, 0, frame='odom')), now)
    assert 'turn at 0.50 rad/s' in robot.episodes()[0].text
