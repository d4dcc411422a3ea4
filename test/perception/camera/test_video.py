from fractions import Fraction
from functools import cache
from types import SimpleNamespace as Fields

import cv2
import numpy as np
import pytest
from robot import START, compressed, scenery

from memory_node.perception.camera import sense, video
from memory_node.simulation.messages import header, image

av = pytest.importorskip('av')
FOXGLOVE = 'foxglove_msgs/msg/CompressedVideo'
FFMPEG = 'ffmpeg_image_transport_msgs/msg/FFMPEGPacket'
RATE, FRAMES = 10, 60


def view(number):
    """A new scene every two seconds, which slides, so that a missing frame leaves a smear."""
    return np.roll(scenery(number // 20), number % 20 * 2, axis=1)


@cache
def encoded(encoder='libx264', gop=20, b_frames=0, frames=FRAMES, extra=''):
    """Return each packet's frame number and bytes, in the order that they are sent."""
    codec = av.CodecContext.create(encoder, 'w')
    codec.width, codec.height, codec.pix_fmt = 160, 120, 'yuv420p'
    codec.time_base, codec.gop_size, codec.thread_count = Fraction(1, RATE), gop, 1
    shared = f'scenecut=0:bframes={b_frames}:b-adapt=0{extra}'
    codec.options = {
        'libx264': {'x264-params': shared},
        'libx265': {'x265-params': f'{shared}:log-level=none:pools=none', 'preset': 'ultrafast'},
        'libvpx-vp9': {'deadline': 'realtime', 'lag-in-frames': '0', 'b': '1M'},
    }[encoder]
    packets = []
    for number in range(frames):
        frame = av.VideoFrame.from_ndarray(view(number), 'bgr24')
        frame.pts = number
        packets += codec.encode(frame)
    return [(packet.pts, bytes(packet)) for packet in packets + codec.encode(None)]


def foxglove(form, data, time):
    stamp = header(time).stamp
    return Fields(__msgtype__=FOXGLOVE, timestamp=stamp, frame_id='camera', data=data, format=form)


def ffmpeg(encoding, data, time):
    return Fields(__msgtype__=FFMPEG, header=header(time, 'camera'), encoding=encoding, data=data)


def error_of(picture, number):
    return cv2.absdiff(picture, view(number)).mean()


def decoded(packets, codec='h264', period=0.0):
    """Return the numbers of the frames that a decoder gives, having checked each."""
    decoder, numbers = video.VideoDecoder(period), []
    for sent, data in packets:
        for time, frame in decoder.decode(codec, sent / RATE, data):
            numbers.append(round(time * RATE))
            assert error_of(frame.bgr(1), numbers[-1]) < 6
    return numbers


@pytest.mark.parametrize(
    ('wrap', 'form', 'encoder'),
    [
        (compressed, 'h264', 'libx264'),
        (compressed, 'H.265', 'libx265'),
        (compressed, '', 'libx264'),
        (foxglove, 'h265', 'libx265'),
        (foxglove, 'vp9', 'libvpx-vp9'),
        (ffmpeg, 'h264;yuv420p;bgr8;rgb8', 'libx264'),
        (ffmpeg, 'hevc_nvenc', 'libx265'),
        (ffmpeg, 'libx264', 'libx265'),
    ],
)
def test_video_that_is_joined_midway_gives_true_keyframes(robot, wrap, form, encoder):
    for number, data in encoded(encoder)[7:]:
        time = START + number / RATE
        robot.send('/c/video', wrap(form, data, time), time)
    frames = {round((e.stamp - START) * RATE): robot.memory.image(e.id) for e in robot.episodes()}
    assert min(frames) == 20
    assert {number // 20 for number in frames} == {1, 2}
    assert max(error_of(picture, number) for number, picture in frames.items()) < 7


@pytest.mark.parametrize(
    ('encoder', 'codec'), [('libx264', 'h264'), ('libx265', 'hevc'), ('libvpx-vp9', 'vp9')]
)
@pytest.mark.parametrize(('lost', 'back'), [(9, 20), (20, 40)])
def test_no_frame_is_given_from_a_lost_packet_to_the_next_key_frame(encoder, codec, lost, back):
    packets = [packet for packet in encoded(encoder) if packet[0] != lost]
    assert decoded(packets, codec) == [*range(lost), *range(back, FRAMES)]


@pytest.mark.parametrize(('encoder', 'codec'), [('libx264', 'h264'), ('libx265', 'hevc')])
def test_frames_that_are_sent_out_of_order_keep_their_own_stamps(encoder, codec):
    assert decoded(encoded(encoder, b_frames=2), codec)[:55] == list(range(55))


@pytest.mark.parametrize(('encoder', 'codec'), [('libx264', 'h264'), ('libx265', 'hevc')])
@pytest.mark.parametrize('b_frames', [0, 2])
def test_frequent_key_frames_are_nearly_all_that_is_decoded(encoder, codec, b_frames):
    numbers = decoded(encoded(encoder, 10, b_frames), codec, period=1.1)
    assert [number for number in numbers if number >= 20] == [20, 30, 40, 50]


def test_stamps_that_go_back_with_b_frames_are_not_taken_for_another_clock(robot):
    for sent, (number, data) in enumerate(encoded(b_frames=6)):
        message = foxglove('h264', data, START + number / RATE)
        robot.send('/c/video', message, START + 1 + sent / RATE)
    frames = {round((e.stamp - START) * RATE): robot.memory.image(e.id) for e in robot.episodes()}
    assert {number // 20 for number in frames} == {0, 1, 2}
    assert max(error_of(picture, number) for number, picture in frames.items()) < 7


def test_packets_that_were_set_aside_are_decoded_if_the_key_frames_stop():
    packets = encoded(gop=5)[:20] + encoded(gop=20)[20:]
    assert [n for n in decoded(packets, period=1.1) if n >= 10] == [10, 15, *range(20, FRAMES)]


def test_video_that_is_refreshed_bit_by_bit_comes_back_after_a_loss():
    packets = encoded(frames=140, extra=':intra-refresh=1')
    assert decoded(packets[:9] + packets[10:])[-1] == 139


def test_a_damaged_packet_is_survived():
    packets = list(encoded())
    packets[5] = 5, packets[5][1][:5] + b'\xff' * 40
    assert decoded(packets) == [*range(5), *range(20, FRAMES)]


def test_video_with_no_key_frame_says_what_to_do(robot):
    for number, data in encoded()[1:20]:
        robot.send('/c/video', foxglove('h264', data, START + number / RATE), START + number / RATE)
    assert robot.episodes() == []
    assert 'no key frame' in robot.warnings[0]


def test_an_incident_gets_frames_of_the_video(robot):
    for number, data in encoded()[:15]:
        robot.send('/c/video', foxglove('h264', data, START + number / RATE), START + number / RATE)
    context = robot.perception.sense(sense.Cameras).context
    context.emit('/bumper', START + 1.4, kind='event', text='Bump', importance=0.9)
    (incident,) = robot.episodes(kinds='event')
    assert error_of(robot.memory.image(incident.id), 14) < 7


def test_images_are_preferred_to_video(robot):
    types = {'/c/image_raw': 'sensor_msgs/msg/Image', '/c/image_raw/ffmpeg': FFMPEG}
    reasons = robot.perception.choose(types | {'/c/image_raw/foxglove': FOXGLOVE})
    assert [topic for topic, why in reasons.items() if not why] == ['/c/image_raw']


def test_without_pyav_the_raw_stream_is_used_or_the_user_is_told_what_to_install(
    robot, monkeypatch
):
    for module in (video, sense):
        monkeypatch.setattr(module, 'has_pyav', lambda: False)
    packet = compressed('h264', encoded()[0][1])
    messages = {'/a/image/compressed': packet, '/a/image': image(START, view(0)), '/b/h264': packet}
    types = {topic: message.__msgtype__ for topic, message in messages.items()}
    assert '[video]' in robot.perception.choose(types | {'/c/video': FOXGLOVE})['/c/video']
    for topic, message in messages.items():
        robot.perception.feed(topic, message, START)
    assert [episode.source for episode in robot.episodes()] == ['/a/image']
    told = [warning.split(':')[0] for warning in robot.warnings if '[video]' in warning]
    assert told == ['/c/video', '/b/h264']
