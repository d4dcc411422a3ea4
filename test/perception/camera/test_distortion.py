"""A crate near the edge of a wide lens. OpenCV says where each lens puts it in the image."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from perception.camera.test_placing import (
    FRAME,
    OPTICAL,
    assert_placed,
    flat,
    info,
    mounted,
    rolled,
    run,
)
from robot import raw_image

from memory_node import images
from memory_node.objects.lens import Distortion, PinholeCamera
from memory_node.objects.looks import Calibration, Look, Visibility
from memory_node.simulation.messages import image

SIZE, CENTRE, FOCAL = (640, 480), (310, 230), (370, 372)
K = np.array([[FOCAL[0], 0, CENTRE[0]], [0, FOCAL[1], CENTRE[1]], [0, 0, 1.0]])
LENSES = {
    'plumb_bob': [-0.33, 0.068, -0.003, 0.005, 0.0],
    'rational_polynomial': [0.5, -0.1, 0.002, -0.001, 0.01, 0.9, 0.0, 0.0, *[0.0] * 6],
    'equidistant': [-0.01, 0.04, -0.04, 0.007],
}
IN_OPTICAL = np.array([2.5, -1.2, 3.0])


def pixel(model=None):
    project = cv2.fisheye.projectPoints if model == 'equidistant' else cv2.projectPoints
    coefficients = np.array(LENSES[model] if model else [0.0] * 5)
    return project(IN_OPTICAL.reshape(1, 1, 3), np.zeros(3), np.zeros(3), K, coefficients)[
        0
    ].ravel()


def camera(model, colour, depth, *, colour_bent, depth_bent):
    u, v = np.rint(pixel(model if depth_bent else None)).astype(int)
    millimetres = np.full(SIZE[::-1], 9000, np.uint16)
    millimetres[v - 12 : v + 12, u - 12 : u + 12] = 3000
    plain = info(SIZE, CENTRE, FOCAL)
    return {
        f'/c/color/{colour}': lambda time: image(time, np.zeros((480, 640, 3), np.uint8), FRAME),
        f'/c/{depth}': lambda time: raw_image('16UC1', millimetres, stamp=time),
        '/c/color/camera_info': lambda time: replace(
            plain(time), distortion_model=model, d=np.array(LENSES[model])
        ),
        '/seen': flat(*pixel(model if colour_bent else None), side=10),
    }


def in_world(mount):
    return np.add(mount.apply(IN_OPTICAL), (10, 5, 0))


@pytest.mark.parametrize('model', LENSES)
@pytest.mark.parametrize(
    ('colour', 'depth', 'colour_bent', 'depth_bent'),
    [
        ('image_raw', 'aligned_depth_to_color/image_raw', True, True),
        ('image_raw', 'depth_registered/image_rect', True, False),
        ('image_rect', 'depth_registered/image_rect', False, False),
    ],
)
def test_a_thing_is_placed_through_the_lens(robot, model, colour, depth, colour_bent, depth_bent):
    topics = camera(model, colour, depth, colour_bent=colour_bent, depth_bent=depth_bent)
    assert_placed(run(robot, mounted() | topics), tuple(in_world(OPTICAL)))


@pytest.mark.parametrize('degrees', [90, 180, 270])
def test_a_turned_keyframe_keeps_its_lens(robot, degrees):
    mount, model = rolled(degrees), 'plumb_bob'
    topics = camera(model, 'image_raw', 'depth/image_raw', colour_bent=True, depth_bent=True)
    [keyframe] = [one for one in run(robot, mounted(mount) | topics) if one.attachments]
    known = Calibration.from_bytes(robot.memory.attachment(keyframe.id, images.CAMERA))
    point = (known.mount.inverse() @ mount).apply(IN_OPTICAL)
    u, v = pixel(model) / SIZE
    for _ in range(round(degrees / 90) * 3):
        u, v = v, 1 - u
    assert known.camera.project(np.array(point)) == pytest.approx((u, v), abs=1e-4)


def test_a_spot_beside_the_view_is_not_folded_into_it():
    lens = PinholeCamera(0.8, 1.0, 0.5, 0.5, Distortion(-0.35))
    spots = np.array([OPTICAL.apply((x, 0, 2)) for x in (0.5, 3, 3.4, 20)])
    seen = Look('', 0, None, OPTICAL, lens).visibility(spots, np.full(4, 0.1))
    assert seen.tolist() == [Visibility.NO_DEPTH, *[Visibility.OUTSIDE] * 3]
