"""Turns the images of a camera that hangs upside down or on its side, and all that goes with them.

`turns` counts the quarter turns, anticlockwise, that make an image upright.
"""

import math
from typing import Any

import cv2
import numpy as np

from memory_node import images
from memory_node.objects.lens import PinholeCamera
from memory_node.objects.looks import Calibration, Corners
from memory_node.transform import IDENTITY, Transform

_MIN_UP = math.cos(math.radians(60))  # A camera that is pitched more steeply has no right way up.


def turns_of(optical: Transform) -> int | None:
    """Return the turns for an optical frame in one whose z is up; None if it looks up or down."""
    x, y, _ = Transform(IDENTITY.position, optical.rotation).inverse().apply((0.0, 0.0, 1.0))
    return round(math.atan2(x, -y) / (math.pi / 2)) % 4 if math.hypot(x, y) > _MIN_UP else None


def turned_pixels(values: Any, turns: int) -> Any:
    """Turn an image or a depth map."""
    return np.ascontiguousarray(np.rot90(values, turns))


def turned_file(data: bytes, turns: int) -> bytes:
    """Turn a stored image or depth map."""
    if not turns % 4:
        return data
    values = turned_pixels(images.decode(data, cv2.IMREAD_UNCHANGED), turns)
    is_depth = values.dtype == np.uint16
    return cv2.imencode('.png', values)[1].tobytes() if is_depth else images.encode(values)


def turned_box(box: Corners, turns: int) -> Corners:
    """Return where a box is in the turned image."""
    for _ in range(turns):
        box = (box[1], 1 - box[2], box[3], 1 - box[0])
    return box


def turned_camera(camera: PinholeCamera, turns: int) -> PinholeCamera:
    """Return the intrinsics of the turned image."""
    for _ in range(turns):
        fx, fy, cx, cy, lens = camera
        camera = PinholeCamera(fy, fx, cy, 1 - cx, lens and lens._replace(p1=-lens.p2, p2=lens.p1))
    return camera


def turned_frame(optical: Transform, turns: int) -> Transform:
    """Return the optical frame of the turned image."""
    half = turns * math.pi / 4
    return optical @ Transform(IDENTITY.position, (0.0, 0.0, math.sin(half), math.cos(half)))


def turned_calibration(calibration: Calibration, turns: int) -> Calibration:
    """Return the calibration of the turned image and depth."""
    camera, depth_camera, mount = calibration
    return Calibration(
        turned_camera(camera, turns), turned_camera(depth_camera, turns), turned_frame(mount, turns)
    )
