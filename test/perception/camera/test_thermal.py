import cv2
import numpy as np
import pytest
from robot import START, compressed, raw_image


def room(*, person=True, seed=0):
    degrees = np.random.default_rng(seed).normal(22, 0.05, (120, 160))
    degrees[30:100, 20:60] += 15 * person
    return degrees


def centikelvin(degrees):
    return np.uint16((degrees + 273.15) * 100)


def stored(robot, topic, message):
    robot.send(topic, message, START)
    (episode,) = robot.episodes()
    assert list(episode.attachments) == ['image']
    return robot.memory.image(episode.id)[..., 0].astype(int)


@pytest.mark.parametrize(
    ('topic', 'message'),
    [
        ('/optris/thermal_image', raw_image('mono16', np.uint16(room() * 10 + 1000))),
        ('/thermal/image_raw', raw_image('16UC1', np.uint16(room() * 10 + 1000))),
        ('/flir_boson/image_raw', raw_image('16UC1', np.uint16(room() * 40 + 7000))),
        ('/camera/ir/image_raw', raw_image('16UC1', np.uint16(room() * 4))),
        ('/camera/image_raw', raw_image('16UC1', centikelvin(room()))),
        ('/camera/image_raw', raw_image('mono16', centikelvin(room()))),
        ('/oak/thermal/raw_data/image_raw', raw_image('32FC1', np.float32(room() - 30))),
        (
            '/lepton/image/compressed',
            compressed('16UC1; png compressed ', cv2.imencode('.png', centikelvin(room()))[1]),
        ),
    ],
)
def test_a_person_stands_out_from_the_room(robot, topic, message):
    grey = stored(robot, topic, message)
    assert grey[60, 40] - grey[60, 120] > 150


def test_a_stove_and_dead_pixels_do_not_hide_a_person(robot):
    degrees = room()
    degrees[:30, 120:], degrees[::40, ::40] = 300, -273
    grey = stored(robot, '/thermal', raw_image('mono16', centikelvin(degrees)))
    assert grey[10, 140] > grey[60, 45] > grey[60, 100] + 35


def test_noise_makes_no_keyframes_and_a_person_does(robot):
    for tick in range(60):
        time, values = START + tick / 5, centikelvin(room(person=tick >= 50, seed=tick))
        robot.send('/thermal', raw_image('16UC1', values, stamp=time), time)
    empty, visited = robot.episodes()
    assert visited.stamp == START + 10
    assert robot.memory.image(empty.id).std() < 8


@pytest.mark.parametrize(
    ('topic', 'hole'),
    [('/down/depth/image', 20_001), ('/oak/stereo/image', 20_001), ('/down/image', 0)],
)
def test_far_ground_is_still_depth_by_its_name_or_by_its_holes(robot, topic, hole):
    millimetres = np.full((120, 160), 20_001, np.uint16)
    millimetres[:4, :4] = hole
    robot.send(topic, raw_image('16UC1', millimetres), START)
    assert [list(episode.attachments) for episode in robot.episodes()] == [['depth']]
