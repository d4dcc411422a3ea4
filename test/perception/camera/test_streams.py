import itertools

import cv2
import numpy as np
import pytest
from robot import START, Robot, compressed, raw_image, scenery

from memory_node.simulation.messages import compressed_image, image


def types(topics):
    packed = ('compressed', 'compressedDepth', 'zstd')
    return {t: f'sensor_msgs/msg/{"Compressed" * t.endswith(packed)}Image' for t in topics}


def taken(robot, topics):
    return {topic for topic, why in robot.perception.choose(types(topics)).items() if not why}


def stored_depth(robot, episode):
    data = np.frombuffer(robot.memory.attachment(episode.id, 'depth'), np.uint8)
    return cv2.imdecode(data, cv2.IMREAD_UNCHANGED)


def depth_image(millimetres, stamp):
    return raw_image('16UC1', np.full((120, 160), millimetres, np.uint16), stamp=stamp)


@pytest.mark.parametrize(
    ('chosen', 'others'),
    [
        ('/c/image_raw/compressed /c/image_raw', '/c/image_raw/compressedDepth /c/image_raw/zstd'),
        (
            '/oak/rgb/image_rect /oak/stereo/image_raw',
            '/oak/stereo/image_raw/compressed /oak/stereo/image_raw/compressedDepth '
            '/oak/left/image_raw /oak/right/image_raw /oak/rgb/preview/image_raw '
            '/oak/nn/passthrough/image_raw',
        ),
        (
            '/zed/rgb/image_rect_color /zed/depth/depth_registered',
            '/zed/rgb_raw/image_raw_color /zed/rgb/image_rect_gray /zed/left/image_rect_color '
            '/zed/stereo/image_rect_color /zed/stereo_raw/image_raw_color '
            '/zed/confidence/confidence_map /zed/depth/depth_registered/compressed',
        ),
        (
            '/zed/rgb/color/rect/image',
            '/zed/rgb/color/raw/image /zed/stereo/color/rect/image /zed/left/gray/rect/image',
        ),
        ('/rgb/image_raw /depth_to_rgb/image_raw', '/depth/image_raw /rgb_to_depth/image_raw'),
        ('/c/color/image /c/thermal/image', '/c/thermal/image/compressed'),
        ('/c/image_raw', '/c/image_rect /c/image_color /c/image_mono /c/image_rect_color'),
        (
            '/camera/color/image_raw /camera/aligned_depth_to_color/image_raw',
            '/camera/infra1/image_rect_raw /camera/infra2/image_rect_raw/compressed '
            '/camera/depth/image_rect_raw /camera/aligned_depth_to_color/image_raw/compressed',
        ),
        ('/stereo/left/image_raw', '/stereo/right/image_raw /stereo/right/image_raw/compressed'),
        ('/zed/rgb/image_rect_color', '/zed/left/image_rect_color /zed/right_raw/image_raw_color'),
        ('/camera/image', '/yolo/dbg_image /camera/image_annotated /detector/debug/image'),
        ('/front/image_raw /rear/image_raw /left_camera/image /right_camera/image', ''),
        ('/spot/camera/left/image /spot/camera/right/image /spot/camera/back/image', ''),
        ('/cam0/image_raw /cam1/image_raw /camera_1/image /camera_2/image', ''),
        ('/thermal/ir/image_raw', ''),
    ],
)
def test_auto_takes_one_stream_of_each_camera(robot, chosen, others):
    assert taken(robot, chosen.split() + others.split()) == set(chosen.split())


@pytest.mark.parametrize(
    'order',
    list(
        itertools.permutations(['/c/color/image', '/c/color/image/compressed', '/c/infra1/image'])
    ),
)
def test_one_colour_stream_is_stored_in_whatever_order_topics_appear(robot, order):
    for count in (1, 2, 3):
        topics = taken(robot, order[:count])
    for topic in topics:
        make = compressed_image if topic.endswith('compressed') else image
        robot.perception.feed(topic, make(START, scenery(0)), START)
    assert ['color' in episode.source for episode in robot.episodes()] == [True]


def test_named_topics_are_taken_and_auto_adds_no_second_stream(open_memory):
    named = ['/c/image_raw', '/c/image_mono', '/c/debug_image']
    robot = Robot(open_memory(topics=['auto', *named]))
    assert taken(robot, [*named, '/c/image_raw/compressed']) == set(named)


@pytest.mark.parametrize('lag', [-0.05, 0.05, 0.7])
def test_a_keyframe_gets_the_depth_of_its_own_moment_and_camera(robot, lag):
    taken(robot, ['/a/color/image', '/a/depth/image', '/b/image'])
    messages = [
        (START, topic, image(START, scenery(0))) for topic in ('/a/color/image', '/b/image')
    ]
    for n in range(-3, 4):
        stamp = START + n / 30
        messages.append((stamp + lag, '/a/depth/image', depth_image(2500 + n, stamp)))
    for arrival, topic, message in sorted(messages, key=lambda one: one[0]):
        robot.send(topic, message, arrival)
    a, b = sorted(robot.episodes(), key=lambda episode: episode.source)
    assert (stored_depth(robot, a) == 2500).all()
    assert 'depth' not in b.attachments


def test_a_camera_with_only_depth_keeps_changes_and_not_its_flickering_holes(robot):
    random = np.random.default_rng(0)
    for tick in range(110):
        metres = np.full((120, 160), 2.5, np.float32)
        metres[40:80, 40:80] = 2.5 if tick < 100 else 1.0
        metres[:30] = np.nan if tick and random.random() < 0.5 else 2.5
        time = START + tick / 5
        robot.send('/tof/image', raw_image('32FC1', metres, stamp=time), time)
    first, second = robot.episodes()
    assert list(first.attachments) == ['depth']
    assert [stored_depth(robot, one)[60, 60] for one in (first, second)] == [2500, 1000]


def test_bad_depth_is_counted_by_reason_beside_a_photo(robot):
    topic = '/c/depth/image/compressedDepth'
    taken(robot, ['/c/color/image', topic])
    png = cv2.imencode('.png', np.ones((9, 9), np.uint16))[1].tobytes()
    robot.send(topic, compressed('16UC1; compressedDepth rvl', bytes(40)), START)
    robot.send(topic, compressed('16UC1; compressedDepth', bytes(12) + png[:-20]), START)
    robot.send('/c/color/image', image(START, scenery(0)), START)
    skipped = robot.perception.counts[topic].skipped
    assert skipped == {'unsupported compression RVL': 1, 'broken image': 1}
    assert [list(episode.attachments) for episode in robot.episodes()] == [['image']]


def play(robot, messages):
    """Offer all the topics at once, as a bag does, and feed those that are taken."""
    reasons = robot.perception.choose({topic: m.__msgtype__ for _, topic, m in messages})
    for time, topic, message in messages:
        if not reasons[topic]:
            robot.perception.feed(topic, message, time)
    return robot.episodes()


def grey_jpeg(picture):
    return cv2.imencode('.jpg', cv2.cvtColor(picture, cv2.COLOR_BGR2GRAY))[1]


@pytest.mark.parametrize('raw_first', [True, False])
@pytest.mark.parametrize(
    ('form', 'data', 'source'),
    [
        ('rgb8; jpeg compressed bgr8', lambda view: cv2.imencode('.jpg', view)[1], '/compressed'),
        ('mono8; jpeg compressed mono8', grey_jpeg, '/compressed'),
        ('bayer_rggb8; jpeg compressed mono8', grey_jpeg, ''),
        ('yuv422_yuy2; jpeg compressed mono8', grey_jpeg, ''),
        ('mono16; jpeg compressed mono8', grey_jpeg, ''),
        ('nv12; jpeg compressed bgr8', lambda _: b'', ''),
        ('h264', lambda _: b'\0\0\0\1gB', ''),
        (None, None, ''),
    ],
)
def test_the_raw_stream_stands_in_for_a_compressed_one_that_is_spoilt_or_silent(
    robot, form, data, source, raw_first
):
    taken(robot, ['/c/image', '/c/image/compressed'])
    for tick in range(20):
        time, view = START + tick / 5, scenery(tick // 10)
        pair = [('/c/image', image(time, view))]
        pair += [('/c/image/compressed', compressed(form, data(view), time))] if form else []
        for topic, message in pair if raw_first else pair[::-1]:
            robot.perception.feed(topic, message, time)
    found = [(episode.stamp - START, episode.source) for episode in robot.episodes()]
    assert found == [(0, f'/c/image{source}'), (2, f'/c/image{source}')]
    assert all('no CameraInfo' in warning for warning in robot.warnings)


def test_a_camera_that_pauses_keeps_its_compressed_stream(robot):
    messages = []
    for number in range(4):
        time, view = START + 5 * number, scenery(number)
        pair = [
            (time, '/c/image/compressed', compressed_image(time, view)),
            (time, '/c/image', image(time, view)),
        ]
        messages += pair[::-1] if number % 2 else pair
    assert [episode.source for episode in play(robot, messages)] == ['/c/image/compressed'] * 4


def test_a_colour_camera_that_can_be_had_only_in_grey_says_so(robot):
    message = compressed('bayer_rggb8; jpeg compressed mono8', grey_jpeg(scenery(0)))
    (episode,) = play(robot, [(START, '/c/image/compressed', message)])
    assert np.ptp(robot.memory.image(episode.id), axis=2).max() == 0
    assert 'raw topic' in robot.warnings[0]


def png(values):
    return cv2.imencode('.png', values)[1].tobytes()


WALL = np.full((120, 160), 2500, np.uint16)


@pytest.mark.parametrize('depth_first', [True, False])
@pytest.mark.parametrize(
    ('topic', 'message'),
    [
        ('/c/stereo/image_raw', raw_image('16UC1', WALL)),
        ('/c/stereo/image_raw/compressed', compressed('16UC1; png compressed ', png(WALL))),
        ('/c/depth/depth_registered', raw_image('mono16', WALL)),
        ('/c/depth/image/compressed', compressed('mono16; png compressed ', png(WALL))),
    ],
)
def test_depth_joins_its_camera_by_its_encoding_or_by_its_name(robot, topic, message, depth_first):
    pair = [(START, '/c/rgb/image_raw', image(START, scenery(0))), (START, topic, message)]
    (episode,) = play(robot, pair[::-1] if depth_first else pair)
    assert episode.attachments.keys() == {'image', 'depth'}
    assert (stored_depth(robot, episode) == 2500).all()


def test_depth_that_jpeg_has_spoilt_is_not_stored_as_an_image(robot):
    message = compressed('16UC1; jpeg compressed mono8', grey_jpeg(scenery(0)))
    assert play(robot, [(START, '/oak/stereo/image_raw/compressed', message)]) == []
    assert 'compressedDepth' in robot.warnings[0]
