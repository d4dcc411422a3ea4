from types import SimpleNamespace as Fields

import numpy as np
import pytest
from robot import START, raw_image, scenery

from memory_node import Pose
from memory_node.simulation.messages import header, image, make, odometry

FLAT, SOLID = 'vision_msgs/msg/Detection2DArray', 'vision_msgs/msg/Detection3DArray'
INFO = 'sensor_msgs/msg/CameraInfo'


def at(x=0.0, y=0.0, z=0.0):
    return Fields(position=Fields(x=x, y=y, z=z))


def flat(label, score=0.9, x=80, y=60, *, old=False):
    pose = Fields(pose=at())
    if old:
        result, centre = Fields(id=label, score=score, pose=pose), Fields(x=x, y=y)
    else:
        result, centre = Fields(hypothesis=Fields(class_id=label, score=score), pose=pose), at(x, y)
    return Fields(
        header=header(0), results=[result], bbox=Fields(center=centre, size_x=20, size_y=20)
    )


def solid(label, *point):
    return Fields(header=header(0), results=flat(label).results, bbox=Fields(center=at(*point)))


def array(stamp, *detections, kind=FLAT, frame='camera'):
    return Fields(__msgtype__=kind, header=header(stamp, frame), detections=detections)


def watch(robot, seconds, detect, lag=0.0, rate=30):
    robot.perception.choose({'/c/image': 'sensor_msgs/msg/Image', '/detections': FLAT})
    messages = []
    for tick in range(seconds * rate):
        time = START + tick / rate
        messages.append((time + 0.1, '/c/image', image(time, scenery(0))))
        messages.append((time + 0.1 + lag, '/detections', array(time, *detect(tick))))
    for arrival, topic, message in sorted(messages, key=lambda one: one[0]):
        robot.send(topic, message, arrival)


def stand(robot, time):
    robot.send('/odom', odometry(time, Pose(10, 5, frame='odom')), time)


@pytest.mark.parametrize('lag', [-0.05, 0.01, 0.8])
def test_a_new_thing_makes_its_own_frame_a_labelled_keyframe(robot, lag):
    watch(robot, 4, lambda n: [flat('Pallet'), flat('cat', 0.2)] + [flat('person')] * (n > 49), lag)
    found = [(round((e.stamp - START) * 30), set(e.labels)) for e in robot.episodes()]
    assert found == [(0, {'pallet'}), (50, {'pallet', 'person'})]


def test_a_flickering_detection_makes_one_keyframe(robot):
    watch(robot, 120, lambda n: [flat('cone')] * (n % 40 == 7), rate=2)
    assert [episode.labels for episode in robot.episodes()] == [(), ('cone',)]


def test_numeric_classes_are_named_by_label_info(robot):
    names = [Fields(class_id=3, class_name='fire_extinguisher')]
    robot.send('/labels', Fields(__msgtype__='vision_msgs/msg/LabelInfo', class_map=names), START)
    watch(robot, 1, lambda _: [flat(3, 91, old=True), flat('17'), flat('x', float('nan'))])
    assert [set(e.labels) for e in robot.episodes()] == [{'fire extinguisher', 'class 17'}]


def test_detections_label_only_the_camera_that_they_came_from(robot):
    for name in ('front', 'rear'):
        robot.send(f'/{name}/image', image(START, scenery(0), frame=name), START)
    robot.send('/detections', array(START, flat('box'), frame='rear'), START + 0.1)
    labels = {episode.source: episode.labels for episode in robot.episodes()}
    assert labels == {'/front/image': (), '/rear/image': ('box',)}


@pytest.mark.parametrize('matrix', ['k', 'K'])
def test_depth_and_camera_info_place_each_thing_once(robot, matrix):
    optical = make(
        'geometry_msgs/Transform',
        make('geometry_msgs/Vector3', 0.0, 0.0, 1.0),
        make('geometry_msgs/Quaternion', -0.5, 0.5, -0.5, 0.5),
    )
    mount = make('geometry_msgs/TransformStamped', header(START, 'base_link'), 'camera', optical)
    robot.perception.choose({'/detections': FLAT, '/c/color/image': 'sensor_msgs/msg/Image'})
    robot.send('/tf_static', make('tf2_msgs/TFMessage', [mount]), START)
    info = Fields(__msgtype__=INFO, header=header(START, 'camera'), width=160, height=120)
    setattr(info, matrix, [100, 0, 80, 0, 100, 60, 0, 0, 1])
    robot.send('/c/color/camera_info', info, START)
    millimetres = np.full((60, 80), 2500, np.uint16)
    millimetres[:, 50:], millimetres[:, :20], millimetres[::2, ::3] = 4000, 0, 0
    boxes = flat('pallet'), flat('pallet', x=130), flat('glass', x=15)
    for tick in range(150):
        time = START + tick / 30
        stand(robot, time)
        robot.send('/c/color/image', image(time, scenery(0)), time)
        robot.send('/detections', array(time, *boxes), time)
        robot.send('/c/depth/image', raw_image('16UC1', millimetres, stamp=time), time)
    things = sorted((e for e in robot.episodes() if e.target), key=lambda e: e.target.x)
    places = [(e.target.x, e.target.y, e.target.z) for e in things]
    assert np.allclose(places, [(12.5, 5, 1), (14, 3, 1)], atol=0.01)
    assert all(e.seen_count > 20 and e.last_seen > START + 4.5 for e in things)
    assert {(e.labels, round(e.confidence, 2)) for e in things} == {(('pallet',), 0.9)}
    assert len(robot.episodes()) == 3


def test_a_thing_in_a_new_place_is_a_new_episode_with_no_camera_at_all(robot):
    for tick in range(60):
        time = START + tick / 30
        stand(robot, time)
        cart = solid('cart', 2 + tick % 2 / 10, 3 * (tick >= 30), 0)
        robot.send('/objects', array(time, cart, kind=SOLID, frame='base_link'), time)
    assert [round(episode.target.y) for episode in robot.episodes(labels='cart')] == [5, 8]


def test_a_detection_in_a_bad_frame_is_survived(robot):
    robot.send('/c/image', raw_image('hsv9', scenery(0)), START)
    robot.send('/detections', array(START + 0.1, flat('box')), START + 0.1)
    assert robot.episodes() == []
    assert not robot.perception.counts['/detections'].skipped
