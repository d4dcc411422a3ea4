from functools import partial

import numpy as np
import pytest
from robot import START, Robot, scenery

from memory_node import Config, Pose
from memory_node.perception.camera.keyframes import KeyframeSelector
from memory_node.simulation.messages import image, odometry


def noisy(picture, random, sigma=12):
    exposure = random.uniform(0.95, 1.05)
    noise = random.standard_normal(picture.shape, np.float32) * sigma
    return np.clip(picture * exposure + noise, 0, 255).astype(np.uint8)


@pytest.mark.parametrize('size', [(48, 64), (120, 160)])
def test_ten_still_noisy_minutes_give_few_frames_and_an_object_one_within_a_second(robot, size):
    random, view = np.random.default_rng(0), scenery(1, size)
    entered = view.copy()
    entered[10 : 10 + size[0] // 5, 20 : 20 + size[1] // 6] = (0, 0, 255)
    for tick in range(3010):
        time = START + tick / 5
        jitter = random.normal(0, 0.003, 2)
        robot.send('/odom', odometry(time, Pose(*jitter, frame='odom')), time)
        robot.send('/camera', image(time, noisy(view if tick < 3000 else entered, random)), time)
    stamps = [episode.stamp - START for episode in robot.episodes()]
    assert len([stamp for stamp in stamps if stamp < 600]) <= 5
    assert [stamp for stamp in stamps if 600 <= stamp <= 601]


def test_a_moving_robot_keeps_a_frame_each_metre(robot):
    for tick in range(101):
        time = START + tick / 10
        robot.send('/odom', odometry(time, Pose(tick / 16, 0, frame='odom')), time)
        robot.send('/camera', image(time, scenery(0)), time)
    assert [episode.pose.x for episode in robot.episodes()] == [0, 1, 2, 3, 4, 5, 6]


def test_each_of_a_quick_run_of_different_views_is_kept(robot):
    for n in range(30):
        robot.send('/camera', image(START + n / 10, scenery(n)), START + n / 10)
    assert len(robot.episodes()) == 30


def test_a_restless_corner_earns_few_frames(robot):
    for tick in range(600):
        view = scenery(0)
        view[:30, :40] = scenery(tick + 1)[:30, :40]
        robot.send('/camera', image(START + tick / 10, view), START + tick / 10)
    assert len(robot.episodes()) <= 20


def test_the_backlog_stays_bounded_behind_a_slow_model():
    keyframes, backlog, kept = KeyframeSelector(Config(max_backlog=20)), 0.0, 0
    for tick in range(6000):
        backlog = max(0.0, backlog - 0.1 / 3)
        pose = Pose(tick / 5, 0)
        if not keyframes.why_skip(scenery(tick), tick / 10, pose, partial(int, backlog)):
            backlog, kept = backlog + 1, kept + 1
        assert backlog <= 21
    assert kept >= 190


def test_a_large_frame_is_scaled_down(open_memory):
    robot = Robot(open_memory(keyframe_max_side=80))
    robot.send('/camera', image(START, scenery(0)), START)
    assert robot.memory.image(robot.episodes()[0].id).shape == (60, 80, 3)
