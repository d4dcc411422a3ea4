"""Generated bad input is refused with one of our errors, or is read. Nothing else may happen."""

import contextlib
import os
import struct

import cv2
import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from robot import compressed, scenery

from memory_node import Config, InvalidInputError, Memory, NotFoundError, Pose, images, validation
from memory_node.perception.camera.decoding import decode_depth, decode_image, is_depth
from memory_node.simulation.messages import header, make

ROUNDS = int(os.environ.get('MEMORY_NODE_ROUNDS', '1'))
seeded = settings(
    max_examples=300 * ROUNDS,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
DEPTH_PNG = cv2.imencode('.png', np.full((12, 16), 900, np.uint16))[1].tobytes()
FILES = [
    cv2.imencode('.jpg', scenery(0, (12, 16)))[1].tobytes(),
    cv2.imencode('.jpg', scenery(0, (12, 16)), [cv2.IMWRITE_JPEG_PROGRESSIVE, 1])[1].tobytes(),
    cv2.imencode('.png', scenery(0, (12, 16)))[1].tobytes(),
    DEPTH_PNG,
    struct.pack('<iff', 0, 100.0, -1.0) + DEPTH_PNG,
]
FORMATS = ['', 'jpeg', 'png', 'bgr8; jpeg compressed bgr8', 'rgb8; png compressed rgb8']
FORMATS += ['16UC1; compressedDepth png', '32FC1; compressedDepth', '16UC1; compressedDepth rvl']
ENCODINGS = ['rgb8', 'bgra8', 'mono8', 'mono16', 'rgb16', '16UC1', '32FC1', '64FC3', '8SC2', '']
ENCODINGS += [
    'yuv422',
    'yuv422_yuy2',
    'nv21',
    'nv12',
    'nv24',
    'bayer_rggb8',
    'bayer_bggr16',
    '8UC0',
]
PHRASES = """
where did I|when did you|what happened|how many|how often|is the|was the|did|why|which way to|what
worked|what did I try when|last|first|see|fail|failed|still|not|never|a pallet|the north corridor|
dock|docking|blocked|within|near|of here|here|at|between|and|or|since|before|after|until|ago|in the
last|on|yesterday|today|this morning|last week|monday|February 30|2026-13-45|0000-01-01|9999-12-31|
25:61|13 pm|12:00|noon|half|an hour|minutes|seconds|days|years|m|km|feet|0|-1|3|1e999|nan|1/0|3.5.1|
99999999999999999999|two|a hundred|²|½|٣|(1, 2)|(|,|?|'s|"|-|%|success rate|route to|top|the
"""


@st.composite
def spoilt_files(draw):
    data = bytearray(draw(st.sampled_from(FILES)))
    for _ in range(draw(st.integers(0, 4))):
        at = draw(st.integers(0, len(data)))
        data[at : at + draw(st.sampled_from((0, 1, 2, 4, 9999)))] = draw(st.binary(max_size=4))
    return bytes(data)


@seeded
@given(spoilt_files() | st.binary(max_size=40))
def test_a_file_is_refused_or_is_an_image(data):
    with contextlib.suppress(InvalidInputError):
        image = images.decode(images.as_file(data)[0])
        assert image.dtype == np.uint8 and image.shape[2] == 3
        assert 0 < image[..., 0].size <= validation.MAX_IMAGE_PIXELS


@seeded
@given(spoilt_files(), st.sampled_from(FORMATS), st.sampled_from((0, 4)))
def test_a_compressed_image_is_refused_or_read(data, form, min_side):
    read(compressed(form, data), min_side)


@settings(seeded, max_examples=1000 * ROUNDS)
@given(
    size=st.tuples(*[st.integers(0, 8) | st.sampled_from((2**16, 2**32 - 1))] * 2),
    encoding=st.sampled_from(ENCODINGS),
    bytes_per_pixel=st.integers(0, 8),
    slack=st.tuples(*[st.sampled_from((0, 0, 0, 1, -1, 24))] * 2),
    fill=st.binary(min_size=1, max_size=5),
    min_side=st.sampled_from((0, 2)),
)
def test_a_raw_image_is_refused_or_read(size, encoding, bytes_per_pixel, slack, fill, min_side):
    step = (size[1] * bytes_per_pixel + slack[0]) % 2**32
    data = np.resize(np.frombuffer(fill, np.uint8), min(max(step * size[0] + slack[1], 0), 9999))
    message = make('sensor_msgs/Image', header(1.0), *size, encoding, fill[0] % 2, step, data)
    read(message, min_side)


def read(message, min_side):
    with contextlib.suppress(InvalidInputError):
        if is_depth(message):
            metres = decode_depth(message, min_side)
            assert metres.ndim == 2 and metres.size and not (metres <= 0).any()
        else:
            image = decode_image(message, min_side)
            assert image.dtype == np.uint8 and image.shape[2] == 3 and image.size


@pytest.fixture(scope='module')
def patrol(tmp_path_factory):
    config = Config(text_model='none', image_model='none')
    with Memory.open(tmp_path_factory.mktemp('questions') / 'robot.mem', config) as memory:
        memory.remember('A pallet across the aisle', pose=Pose(1, 2))
        memory.remember(kind='place', subject='dock', pose=Pose(5, 5))
        memory.remember(subject='north corridor', state='blocked', pose=Pose(3, 2))
        for outcome in ('failed', 'succeeded'):
            memory.remember(subject='docking', outcome=outcome, pose=Pose(5, 5))
        yield memory


words = st.sampled_from([phrase.strip().replace('\n', ' ') for phrase in PHRASES.split('|')])


@settings(seeded, max_examples=1000 * ROUNDS)
@given(
    question=st.lists(words | words | words | st.text(max_size=4), max_size=9).map(' '.join),
    here=st.sampled_from((None, Pose(0, 0))),
)
def test_a_question_is_refused_or_is_answered(patrol, question, here):
    with contextlib.suppress(InvalidInputError, NotFoundError):
        answer = patrol.ask(question, here=here, reinforce=False)
        assert answer.verdict in ('found', 'uncertain', 'none') and answer.summary
