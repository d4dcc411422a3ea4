"""A crate at a known spot, seen through cameras and detectors as their drivers describe them."""

import math
from dataclasses import replace
from types import SimpleNamespace as Fields

import cv2
import numpy as np
import pytest
from robot import START, raw_image

from memory_node import Pose, images
from memory_node.memory import engine_of
from memory_node.objects.looks import Calibration, Look, Sighting
from memory_node.perception import Perception
from memory_node.perception.flight.sense import GIMBAL_FRAME
from memory_node.simulation.messages import header, image, make, odometry, transform
from memory_node.transform import Transform

OPTICAL = Transform((0, 0, 1), (-0.5, 0.5, -0.5, 0.5))
CRATE = (13, 5.6, 1.3)  # The robot is at (10, 5), and faces x.
IN_OPTICAL = (-0.6, -0.3, 3.0)
FRAME, FLAT = 'camera_optical', 'vision_msgs/msg/Detection2DArray'


def xyz(x=0.0, y=0.0, z=0.0):
    return Fields(x=x, y=y, z=z)


def rolled(degrees):
    half = math.radians(degrees) / 2
    return OPTICAL @ Transform((0, 0, 0), (0, 0, math.sin(half), math.cos(half)))


def mounted(mount=OPTICAL, frame=FRAME):
    return {'/tf_static': lambda _: transform(START, mount.pose('base_link'), frame)}


def info(size=(160, 120), centre=(70, 66), focal=(100, 110), roi=(0, 0, 0, 0), binning=0, tx=0):
    (fx, fy), (cx, cy) = focal, centre
    k, p = [fx, 0, cx, 0, fy, cy, 0, 0, 1], [fx, 0, cx, tx, 0, fy, cy, 0, 0, 0, 1, 0]
    window = make('sensor_msgs/RegionOfInterest', roi[0], roi[1], roi[3], roi[2], False)
    fields = *size[::-1], 'plumb_bob', np.zeros(5), k, np.eye(3).ravel(), p, binning, binning
    return lambda time: make('sensor_msgs/CameraInfo', header(time, FRAME), *fields, window)


def pixel(mount=OPTICAL):
    x, y, z = mount.inverse().apply((CRATE[0] - 10, CRATE[1] - 5, CRATE[2]))
    return round(70 + 100 * x / z), round(66 + 110 * y / z)


def camera(mount=OPTICAL, name='image_raw'):
    (u, v), picture = pixel(mount), np.zeros((120, 160, 3), np.uint8)
    millimetres = np.full((120, 160), 6000, np.uint16)
    picture[v - 8 : v + 8, u - 8 : u + 8], millimetres[v - 8 : v + 8, u - 8 : u + 8] = 255, 3000
    return {
        f'/c/color/{name}': lambda time: image(time, picture, FRAME),
        '/c/depth/image': lambda time: raw_image('16UC1', millimetres, stamp=time),
        '/c/color/camera_info': info(),
    }


def array(kind, *items, frame=FRAME, field='detections'):
    return lambda time: Fields(__msgtype__=kind, header=header(time, frame), **{field: items})


def result(*point):
    pose = Fields(pose=Fields(position=xyz(*point)))
    return Fields(hypothesis=Fields(class_id='crate', score=0.9), pose=pose)


def flat(u, v, side=16):
    bbox = Fields(center=Fields(position=xyz(u, v)), size_x=side, size_y=side)
    return array(FLAT, Fields(header=header(0), results=[result()], bbox=bbox))


def solid(centre, size, *points, frame=FRAME):
    bbox = Fields(center=Fields(position=xyz(*centre)), size=xyz(*size))
    item = Fields(header=header(0), results=[result(*points)], bbox=bbox)
    return array('vision_msgs/msg/Detection3DArray', item, frame=frame)


def yolo(*point):
    bbox = Fields(center=Fields(position=xyz(*pixel()), theta=0.0), size=xyz(16, 16))
    bbox3d = Fields(
        center=Fields(position=xyz(*point)), size=xyz(), frame_id='base_link' * any(point)
    )
    item = Fields(class_id=7, class_name='crate', score=0.9, bbox=bbox, bbox3d=bbox3d)
    return array('yolo_msgs/msg/DetectionArray', item)


def run(robot, topics, *, seconds=1, late=None, has_pose=True):
    """Send each topic's message five times a second. `late` has the seconds that some begin at."""
    pose = {'/odom': lambda time: odometry(time, Pose(10, 5, frame='odom'))} if has_pose else {}
    topics = pose | topics
    reasons = robot.perception.choose({t: make(START).__msgtype__ for t, make in topics.items()})
    for tick in range(seconds * 5):
        for topic, message_at in topics.items():
            if not reasons[topic] and tick / 5 >= (late or {}).get(topic, 0):
                robot.perception.feed(topic, message_at(START + tick / 5), START + tick / 5)
    return robot.episodes(kinds='observation')


def assert_placed(episodes, where=CRATE):
    (target,) = [episode.target for episode in episodes if episode.target]
    assert (target.x, target.y, target.z) == pytest.approx(where, abs=0.04)


@pytest.mark.parametrize('tf_lag', [0, 0.2, 2])
@pytest.mark.parametrize('degrees', [0, 90, 180, 270])
def test_a_rolled_camera_gives_an_upright_keyframe_that_places_things(robot, degrees, tf_lag):
    mount = rolled(degrees)
    (keyframe,) = run(robot, camera(mount) | mounted(mount), seconds=3, late={'/tf_static': tf_lag})
    bright = robot.memory.image(keyframe.id)[..., 0] > 128
    depth = images.decode(robot.memory.attachment(keyframe.id, 'depth'), cv2.IMREAD_UNCHANGED)
    assert bright.shape == ((160, 120) if degrees % 180 else (120, 160))
    assert ((depth == 3000) == bright).all()
    known = Calibration.from_bytes(robot.memory.attachment(keyframe.id, images.CAMERA))
    assert known.mount.apply((0, 1, 0)) == pytest.approx((0, 0, 0))  # Down in the image is down.
    x, y, width, height = np.divide(cv2.boundingRect(np.uint8(bright)), bright.shape[::-1] * 2)
    sighting, sensor = Sighting(box=(x, y, x + width, y + height)), Transform.of(keyframe.pose)
    Look('', 0, None, sensor @ known.mount, known.camera, depth / 1000, known.depth_camera).place(
        sighting
    )
    assert sighting.position == pytest.approx(CRATE, abs=0.04)


@pytest.mark.parametrize('degrees', [90, 180, 270])
def test_a_detection_in_a_rolled_camera_is_placed_and_boxed_in_the_upright_image(robot, degrees):
    mount = rolled(degrees)
    assert_placed(run(robot, mounted(mount) | camera(mount) | {'/seen': flat(*pixel(mount))}))
    crate = robot.memory.locate('crate').hits[0].episode
    picture = robot.memory.image(crate.links[0].id)
    box = np.array(str(crate.attributes['box']).strip('[]()').replace(',', ' ').split(), float)
    x0, y0, x1, y1 = np.rint(box * (picture.shape[1::-1] * 2)).astype(int)
    assert picture[y0:y1, x0:x1].mean() > 220


def test_a_camera_that_looks_down_is_not_turned(robot):
    down = Transform((0, 0, 1), (0.03, 0.999, 0.03, 0))
    (keyframe,) = run(robot, mounted(Transform.from_floats((0, 0, 1, *down.rotation))) | camera())
    u, v = pixel()
    assert robot.memory.image(keyframe.id)[v, u, 0] > 220


def test_a_camera_that_tf_lacks_is_on_the_gimbal(robot):
    left = Transform.of(Pose(0, 0, 1, yaw=math.pi / 2))
    episodes = run(robot, mounted(left, GIMBAL_FRAME) | camera() | {'/seen': flat(*pixel())})
    assert_placed(episodes, (9.4, 8, 1.3))
    assert robot.warnings == []


@pytest.mark.parametrize(
    ('described', 'name', 'aside'),
    [
        (info((640, 480), (280, 264), (400, 440), binning=4), 'image_raw', 0),
        (info((160, 120), (280, 264), (400, 440), binning=4), 'image_raw', 0),
        (info((1280, 720), (640, 332), (200, 220), (500, 200, 320, 240), 2), 'image_raw', 0),
        (info((320, 240), (140, 132), (200, 220)), 'image_raw', 0),
        (info(tx=-12), 'image_rect', 0.12),
        (info(tx=-12), 'image_raw', 0),
    ],
)
def test_a_keyframe_sees_a_point_where_image_geometry_projects_it(robot, described, name, aside):
    (keyframe,) = run(robot, mounted() | camera(name=name) | {'/c/color/camera_info': described})
    known = Calibration.from_bytes(robot.memory.attachment(keyframe.id, images.CAMERA))
    assert known.camera[:4] == pytest.approx((100 / 160, 110 / 120, 70 / 160, 66 / 120))
    assert known.mount.position == pytest.approx((0, -aside, 1))


@pytest.mark.parametrize(
    'topics',
    [
        {'/oak/nn/spatial_detections': solid((130, 150, 0), (60, 60, 0.01), -0.6, 0.3, 3)},
        {'/objects': solid((3, 0.6, 1.3), (0.5, 0.5, 0.5), 9, 9, 9, frame='base_link')},
        {'/yolo/detections': yolo()},
        {'/yolo/detections_3d': yolo(3, 0.6, 1.3)},
        {
            '/oak/nn/passthrough/camera_info': info((300, 300), (150, 150), (250, 250)),
            '/oak/nn/detections': flat(100, 125, 40),
        },
        {
            '/spatial': array(
                'depthai_ros_msgs/msg/SpatialDetectionArray',
                Fields(
                    results=[result().hypothesis],
                    bbox=Fields(center=xyz(130, 150), size_x=60, size_y=60),
                    position=xyz(-0.6, 0.3, 3),
                ),
            )
        },
        {
            '/zed/obj_det/objects': array(
                'zed_msgs/msg/ObjectsStamped',
                Fields(
                    label='crate',
                    sublabel='7',
                    confidence=90.0,
                    position=(3, 0.6, 1.3),
                    dimensions_3d=(0.5, 0.5, 0.5),
                    tracking_state=1,
                ),
                frame='base_link',
                field='objects',
            )
        },
    ],
    ids=lambda topics: list(topics)[-1],
)
def test_each_detector_puts_the_crate_where_it_is(robot, topics):
    episodes = run(robot, mounted() | camera() | topics)
    assert_placed(episodes)
    assert {episode.labels for episode in episodes} == {('crate',)}
    assert robot.warnings == []


def test_a_flat_box_on_the_floor_is_not_taken_for_pixels(robot):
    assert_placed(run(robot, {'/legs': solid((3, 1, 0), (4, 4, 0), frame='base_link')}), (13, 6, 0))


def test_an_oak_whose_boxes_show_y_to_be_down_is_believed(robot):
    def seen(time):
        y = -0.9 if time > START else 0.9
        return solid((150, 150 + 100 * y, 0), (60, 60, 0.01), 4 * y, y, 3)(time)

    assert run(robot, mounted() | {'/oak': seen})[-1].target.z == pytest.approx(1.9)


def test_the_stages_of_yolo_ros_are_one_detector(robot):
    stages = {'/y/detections': yolo(), '/y/tracking': yolo(), '/y/detections_3d': yolo(3, 0.6, 1.3)}
    episodes = run(robot, mounted() | camera() | stages, seconds=4)
    assert [(e.source, e.seen_count) for e in episodes if e.target] == [('/y/detections_3d', 20)]


def test_yolo_ros_in_2d_is_read_while_its_3d_stage_is_silent(robot):
    stages = {'/y/detections': yolo(), '/y/detections_3d': yolo(3, 0.6, 1.3)}
    assert_placed(
        run(robot, mounted() | camera() | stages, seconds=4, late={'/y/detections_3d': 9})
    )


MONO = {topic: message for topic, message in camera().items() if 'depth' not in topic}
SEEN = {'/seen': flat(*pixel())}


@pytest.mark.parametrize(
    ('topics', 'has_pose', 'why'),
    [
        ({'/seen': solid(IN_OPTICAL, (1, 1, 1))}, True, f'tf does not join {FRAME}'),
        ({'/seen': solid(IN_OPTICAL, (1, 1, 1), frame='')}, True, 'no frame_id'),
        (mounted() | camera() | SEEN, False, 'pose is not known'),
        (mounted() | {'/seen': solid((130, 150, 0), (60, 60, 0.01))}, True, 'no position'),
        (SEEN, True, 'no camera'),
        (mounted() | MONO | SEEN, True, 'has no depth'),
        (mounted() | camera() | {'/oak/nn/detections': flat(100, 100)}, True, 'passthrough'),
        (mounted() | camera() | SEEN | {'/c/color/camera_info': info((160, 90))}, True, '160 x 90'),
    ],
)
def test_what_cannot_be_placed_says_why_once(robot, topics, has_pose, why):
    assert not any(episode.target for episode in run(robot, topics, seconds=2, has_pose=has_pose))
    (warning,) = robot.warnings
    assert why in warning


def test_a_transform_that_is_only_late_draws_no_warning(robot):
    topics = mounted() | {'/seen': solid(IN_OPTICAL, (1, 1, 1))}
    assert_placed(run(robot, topics, seconds=4, late={'/tf_static': 2}))
    assert robot.warnings == []


@pytest.mark.parametrize(
    ('mount', 'warned'), [(OPTICAL, 1), (Transform((0, 0, 1), (1, 0, 0, 0)), 0)]
)
def test_a_camera_without_depth_says_so_unless_it_looks_at_the_ground(robot, mount, warned):
    config = replace(engine_of(robot.memory).config, image_model='siglip', region_model='owlvit')
    robot.perception = Perception(robot.memory, config, live=False, warn=robot.warnings.append)
    run(robot, mounted(mount) | MONO)
    assert ['no depth' in warning for warning in robot.warnings] == [True] * warned
