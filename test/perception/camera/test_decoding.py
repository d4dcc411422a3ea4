import struct

import cv2
import numpy as np
import pytest
from robot import START, compressed, raw_image, scenery

from memory_node.perception.camera.decoding import decode_depth, decode_image, is_depth

BGR = np.zeros((24, 32, 3), np.uint8)
BGR[:, :16], BGR[:, 16:] = (20, 40, 220), (200, 90, 30)
GREY = cv2.cvtColor(BGR, cv2.COLOR_BGR2GRAY)
GREY_BGR = cv2.cvtColor(GREY, cv2.COLOR_GRAY2BGR)


def file(extension, picture):
    return cv2.imencode(extension, picture)[1].tobytes()


def wide(values):
    return values.astype(np.uint16) * 257


def mosaic(pattern):
    values = np.zeros(GREY.shape, np.uint8)
    for at, colour in enumerate(pattern):
        values[at // 2 :: 2, at % 2 :: 2] = BGR[at // 2 :: 2, at % 2 :: 2, 'bgr'.index(colour)]
    return values


def yuv():
    planes = cv2.cvtColor(BGR, cv2.COLOR_BGR2YUV_I420)
    return planes[:24], planes[24:30].reshape(12, 16), planes[30:].reshape(12, 16)


def packed(luma_first):
    y, u, v = yuv()
    chroma = np.dstack([u, v]).reshape(12, 32).repeat(2, 0)
    return np.dstack([y, chroma] if luma_first else [chroma, y])


def planar(encoding, **more):
    y, u, v = yuv()
    chroma = np.dstack([u, v] if encoding == 'nv12' else [v, u]).reshape(12, 32)
    return raw_image(encoding, np.vstack([y, chroma]), height=24, **more)


def padded():
    message = raw_image('bgr8', np.pad(BGR, ((0, 0), (0, 3), (0, 0))))
    message.width = 32
    return message


COLOUR = {
    'bgr8': raw_image('bgr8', BGR),
    '8UC3': raw_image('8UC3', BGR),
    'rgb8': raw_image('rgb8', BGR[..., ::-1]),
    'bgra8': raw_image('bgra8', cv2.cvtColor(BGR, cv2.COLOR_BGR2BGRA)),
    'rgba8': raw_image('rgba8', cv2.cvtColor(BGR, cv2.COLOR_BGR2RGBA)),
    'rgb16': raw_image('rgb16', wide(BGR[..., ::-1])),
    'padded rows': padded(),
    'step 0': raw_image('bgr8', BGR, step=0),
    'big-endian 8 bits': raw_image('bgr8', BGR, big_endian=True),
    **{name: raw_image(name, packed(False)) for name in ('yuv422', 'uyvy')},
    **{name: raw_image(name, packed(True)) for name in ('yuv422_yuy2', 'yuyv')},
    **{name: planar(name) for name in ('nv12', 'nv21')},
    'nv12 with both planes in step': planar('nv12', step=48),
    **{
        f'bayer_{pattern}{bits}': raw_image(f'bayer_{pattern}{bits}', widen(mosaic(pattern)))
        for pattern in ('rggb', 'bggr', 'gbrg', 'grbg')
        for bits, widen in ((8, np.asarray), (16, wide))
    },
    **{
        form: compressed(form, file('.jpg', BGR))
        for form in ('jpeg', 'jpg', 'JPEG', '', 'rgb8; jpeg compressed bgr8')
    },
    'png': compressed('png', file('.png', BGR)),
    'codec given rgb': compressed('rgb8; png compressed rgb8', file('.png', BGR[..., ::-1])),
    'compressed mosaic': compressed('bayer_rggb8; png compressed ', file('.png', mosaic('rggb'))),
}
MONO = {
    'mono8': raw_image('mono8', GREY),
    '8UC1': raw_image('8UC1', GREY),
    'mono16': raw_image('mono16', wide(GREY)),
    'big-endian': raw_image('mono16', (GREY.astype(np.uint16) << 8).astype('>u2'), big_endian=True),
    'compressed': compressed('mono8; jpeg compressed ', file('.jpg', GREY)),
}


@pytest.mark.parametrize('name', [*COLOUR, *MONO])
def test_every_encoding_is_stored_as_the_same_picture(robot, name):
    robot.send('/camera', (COLOUR | MONO)[name], START)
    (episode,) = robot.episodes()
    expected = BGR if name in COLOUR else GREY_BGR
    error = np.abs(robot.memory.image(episode.id).astype(int) - expected)
    assert error[4:20, [4, 6, 25, 27]].max() <= 10


MILLIMETRES = np.array([[2500, 0]] * 2, np.uint16)
INVERSE = struct.pack('<iff', 0, 10100.0, -1009.0)


@pytest.mark.parametrize(
    'message',
    [
        raw_image('16UC1', MILLIMETRES),
        raw_image('16UC1', MILLIMETRES.astype('>u2'), big_endian=True),
        raw_image('32FC1', np.array([[2.5, np.nan]] * 2, np.float32)),
        raw_image('32FC1', np.array([[2.5, np.inf]] * 2, np.float32)),
        compressed('16UC1; compressedDepth', bytes(12) + file('.png', MILLIMETRES)),
        compressed('16UC1; compressedDepth png', file('.png', MILLIMETRES)),
        compressed(
            '32FC1; compressedDepth', INVERSE + file('.png', np.array([[3031, 0]] * 2, np.uint16))
        ),
    ],
)
def test_depth_is_in_metres_and_is_told_from_an_image(message):
    assert is_depth(message)
    assert np.allclose(decode_depth(message), [[2.5, np.nan]] * 2, equal_nan=True)


def resized(height, width):
    message = raw_image('bgr8', BGR)
    message.height, message.width = height, width
    return message


@pytest.mark.parametrize(
    ('message', 'reason'),
    [
        (resized(25, 32), 'fewer bytes than height * step'),
        (resized(0, 0), 'empty frame'),
        (resized(100_000, 100_000), 'frame too large'),
        (raw_image('hsv9', BGR), "unsupported encoding 'hsv9'"),
        (compressed('jpeg', b''), 'empty frame'),
        (compressed('jpeg', b'\xff\xd8 not really'), 'broken image'),
        (compressed('webp', b'RIFF'), 'unsupported compression WEBP'),
    ],
)
def test_a_bad_frame_is_counted_logged_once_and_survived(robot, message, reason):
    for n in range(3):
        robot.send('/camera', message, START + n)
    robot.send('/camera', raw_image('bgr8', scenery(0), stamp=START + 3), START + 3)
    assert robot.perception.counts['/camera'].skipped == {reason: 3}
    assert len(robot.warnings) == len(robot.episodes()) == 1


@pytest.mark.parametrize(
    ('encoding', 'values'),
    [
        ('rgb8', lambda bgr: bgr[..., ::-1]),
        ('bgr16', lambda bgr: bgr.astype(np.uint16) << 8),
        ('bayer_rggb8', lambda bgr: bgr[..., 1] // np.uint8([[1, 2] * 320, [2, 4] * 320] * 240)),
        ('yuyv', lambda bgr: np.dstack([bgr[..., 0], np.uint8([[90, 170] * 320] * 480)])),
        ('nv12', lambda bgr: np.vstack([bgr[..., 0], np.uint8([[90, 170] * 320] * 240)])),
    ],
)
def test_a_thumbnail_has_the_colours_of_the_whole_picture(encoding, values):
    message = raw_image(encoding, values(scenery(0, (480, 640))), height=480)
    small, whole = decode_image(message, 120), decode_image(message)
    assert 120 <= len(small) <= 160
    blocks = [cv2.resize(one, (8, 6), interpolation=cv2.INTER_AREA) for one in (small, whole)]
    assert cv2.absdiff(*blocks).max() <= 8


def test_a_jpeg_in_a_padded_buffer_is_stored_without_the_padding(robot):
    robot.send('/camera', compressed('jpeg', file('.jpg', scenery(0)) + bytes(10**6)), START)
    assert len(robot.memory.attachment(robot.episodes()[0].id, 'image')) < 20_000


def test_rvl_depth_is_refused_by_name():
    with pytest.raises(ValueError, match='RVL'):
        decode_depth(compressed('16UC1; compressedDepth rvl', bytes(40)))
