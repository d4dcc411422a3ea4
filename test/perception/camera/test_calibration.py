import math

import numpy as np
import pytest
from robot import START, raw_image, scenery

from memory_node import Pose, images
from memory_node.objects.looks import Calibration
from memory_node.simulation.messages import header, image, make, odometry, transform
from memory_node.transform import Transform

IMAGE, INFO = 'sensor_msgs/msg/Image', 'sensor_msgs/msg/CameraInfo'
OPTICAL = (-0.5, 0.5, -0.5, 0.5)


def info(
    focal=100.0, rectified=100.0, frame='camera', size=(160, 120), roi=(0, 0, 0, 0), binning=0
):
    x, y = size[0] / 2, size[1] / 2
    k = np.array([focal, 0, x, 0, focal, y, 0, 0, 1])
    p = np.array([rectified, 0, x, 0, 0, rectified, y, 0, 0, 0, 1, 0])
    window = make('sensor_msgs/RegionOfInterest', roi[0], roi[1], roi[3], roi[2], False)
    matrices = np.zeros(5), k, np.eye(3).ravel(), p
    return make(
        INFO, header(START, frame), *size[::-1], 'plumb_bob', *matrices, binning, binning, window
    )


def mounted(orientation=OPTICAL, frame='camera', stamp=START):
    return transform(stamp, Pose(0.2, 0, 1, frame='base_link', orientation=orientation), frame)


def record(robot, others, topic='/c/image', frame='camera', seconds=0.1):
    """Send a new view each second, and `others` as (seconds after the start, topic, message)."""
    events = list(others)
    for tick in range(round(seconds * 10)):
        time = START + tick / 10
        events.append((tick / 10, '/odom', odometry(time, Pose(0, 0, frame='odom'))))
        events.append((tick / 10, topic, image(time, scenery(tick // 10), frame)))
    assert not any(robot.perception.choose({t: m.__msgtype__ for _, t, m in events}).values())
    for after, name, message in sorted(events, key=lambda event: event[0]):
        robot.perception.feed(name, message, START + after)
    return robot.episodes(kinds='observation')


def calibration(robot, episode):
    return Calibration.from_bytes(robot.memory.attachment(episode.id, images.CAMERA))


def looks_along(mount):
    return Transform((0, 0, 0), mount.rotation).apply((0, 0, 1))


@pytest.mark.parametrize(('info_lag', 'tf_lag'), [(0, 0), (2.5, 0), (0, 2.5)])
def test_every_keyframe_gets_its_camera_even_if_that_comes_late(robot, info_lag, tf_lag):
    others = [(info_lag, '/c/camera_info', info()), (tf_lag, '/tf_static', mounted())]
    keyframes = record(robot, others, seconds=4)
    assert len(keyframes) == 4
    for keyframe in keyframes:
        camera, depth_camera, mount = calibration(robot, keyframe)
        assert camera == depth_camera == pytest.approx((100 / 160, 100 / 120, 0.5, 0.5, None))
        assert [*mount.position, *mount.rotation] == pytest.approx([0.2, 0, 1, *OPTICAL])
        assert list(keyframe.attachments) == ['image']
    assert robot.warnings == []


@pytest.mark.parametrize(
    ('topic', 'message', 'expected'),
    [
        ('/c/image_raw', info(100, 80), (100 / 160, 100 / 120, 0.5, 0.5)),
        ('/c/image_rect_color', info(100, 80), (80 / 160, 80 / 120, 0.5, 0.5)),
        ('/c/image_rect', info(100, 0), (100 / 160, 100 / 120, 0.5, 0.5)),
        ('/c/image_raw', info(400, size=(640, 480), binning=4), (100 / 160, 100 / 120, 0.5, 0.5)),
        ('/c/image_raw', info(size=(640, 480), roi=(320, 180, 160, 120)), (5 / 8, 5 / 6, 0, 0.5)),
    ],
)
def test_intrinsics_are_those_of_the_recorded_stream(robot, topic, message, expected):
    others = [(0, '/c/camera_info', message), (0, '/tf_static', mounted())]
    (keyframe,) = record(robot, others, topic)
    assert calibration(robot, keyframe).camera[:4] == pytest.approx(expected)


def test_depth_that_is_not_aligned_has_its_own_intrinsics(robot):
    depth = raw_image('16UC1', np.ones((120, 160), np.uint16))
    depth.header.frame_id = 'depth'
    others = [
        (0, '/c/color/camera_info', info()),
        (0, '/tf_static', mounted()),
        (0, '/c/depth/image', depth),
        (0.5, '/c/depth/camera_info', info(80, frame='depth')),
    ]
    (keyframe,) = record(robot, others, '/c/color/image', seconds=0.9)
    assert [one.fx for one in calibration(robot, keyframe)[:2]] == [100 / 160, 80 / 160]


@pytest.mark.parametrize(
    ('frame', 'orientation', 'expected'),
    [
        ('camera_link', (0, 0, 0, 1), (1, 0, 0)),
        ('camera_link', (0, math.sqrt(0.5), 0, math.sqrt(0.5)), (0, 0, -1)),
        ('camera_link', OPTICAL, (1, 0, 0)),
        ('camera', (0, 0, 1, 0), (-1, 0, 0)),
        ('camera', (1, 0, 0, 0), (0, 0, -1)),
        ('ceiling_optical_frame', (0, 0, 0, 1), (0, 0, 1)),
    ],
)
def test_a_body_frame_in_the_header_is_turned_into_an_optical_one(
    robot, frame, orientation, expected
):
    others = [
        (0, '/c/camera_info', info(frame=frame)),
        (0, '/tf_static', mounted(orientation, frame)),
    ]
    (keyframe,) = record(robot, others, frame=frame)
    assert looks_along(calibration(robot, keyframe).mount) == pytest.approx(expected, abs=1e-6)


def test_a_gimbal_is_taken_at_the_time_of_the_frame_though_its_transform_lags(robot):
    others = [(0, '/c/camera_info', info())]
    for tick in range(-5, 30):
        pan = Transform.of(Pose(0, 0, yaw=tick / 20)) @ Transform((0, 0, 0), OPTICAL)
        others.append((tick / 10 + 0.3, '/tf', mounted(pan.rotation, stamp=START + tick / 10)))
    keyframes = record(robot, others, seconds=3)
    rays = [looks_along(calibration(robot, keyframe).mount) for keyframe in keyframes]
    assert [math.atan2(y, x) for x, y, _ in rays] == pytest.approx([0, 0.5, 1], abs=0.01)


@pytest.mark.parametrize(
    ('others', 'advice'),
    [
        ([(0, '/tf_static', mounted())], 'Publish /c/camera_info'),
        ([(n, '/c/camera_info', info(0, 0)) for n in range(9)], 'Calibrate'),
        ([(0, '/c/camera_info', info(math.nan, 1))], 'Calibrate'),
        ([(0, '/c/camera_info', info())], 'tf does not join camera'),
    ],
)
def test_a_camera_that_cannot_place_things_keeps_its_keyframes_and_says_so_once(
    robot, others, advice
):
    assert len(record(robot, others, seconds=14)) == 14
    (warning,) = robot.warnings
    assert 'not placed' in warning
    assert advice in warning


def test_frames_with_no_depth_are_kept_and_reported_once(robot):
    depth = raw_image('16UC1', np.ones((120, 160), np.uint16))
    others = [(0, '/c/camera_info', info()), (0, '/tf_static', mounted()), (0, '/c/depth', depth)]
    keyframes = record(robot, others, seconds=6)
    assert ['depth' in keyframe.attachments for keyframe in keyframes] == [True] + [False] * 5
    (warning,) = robot.warnings
    assert 'no depth' in warning


def test_a_broken_camera_info_does_not_replace_a_sound_one(robot):
    others = [(n, '/c/camera_info', info(0, 0) if n else info()) for n in range(3)]
    keyframes = record(robot, [*others, (0, '/tf_static', mounted())], seconds=3)
    assert [calibration(robot, keyframe).camera.fx for keyframe in keyframes] == [100 / 160] * 3
    assert len(robot.warnings) == 1


def test_a_camera_does_not_take_the_camera_info_of_its_neighbour(robot):
    others = [(0, '/front_info', info()), (0, '/front', image(START, scenery(5)))]
    record(robot, [*others, (0, '/tf_static', mounted())], '/rear', 'rear')
    assert [warning.split(',')[0] for warning in robot.warnings] == ['/rear: no CameraInfo']


def test_camera_info_is_read_only_for_what_is_recorded(robot):
    assert robot.perception.choose({'/c/color/camera_info': INFO})['/c/color/camera_info']
    streams = ('color', 'infra1', 'depth', 'aligned_depth_to_color')
    types = {
        f'/c/{s}/{n}': t for s in streams for n, t in (('image', IMAGE), ('camera_info', INFO))
    }
    reasons = robot.perception.choose(types)
    assert [s for s in streams if not reasons[f'/c/{s}/camera_info']] == [streams[0], streams[3]]
