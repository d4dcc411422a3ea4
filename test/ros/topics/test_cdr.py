import numpy as np
import pytest
from action_msgs.msg import GoalStatusArray
from nav_msgs.msg import Odometry, Path
from perception.actions.goal_messages import identity
from rclpy.serialization import deserialize_message, serialize_message
from robot import pose_stamped
from sensor_msgs.msg import Image, Imu, LaserScan
from tf2_msgs.msg import TFMessage

from memory_node import Pose
from memory_node.ros.topics import cdr
from memory_node.simulation import messages

_TYPES = Odometry, Image, Imu, LaserScan, TFMessage, Path, GoalStatusArray
KINDS = dict(zip(cdr.READERS, _TYPES, strict=True))


def sample(type_name, frame):
    pose = Pose(1.5, -2.25, 3, frame='map', orientation=(0.1, 0.7, -0.5, 0.5))
    if KINDS[type_name] is TFMessage:
        each = [messages.transform(7.25, pose, frame * n).transforms[0] for n in (1, 2, 3)]
        return messages.make(type_name, each)
    if KINDS[type_name] is Path:
        poses = [pose_stamped(n, Pose(n, 2, yaw=n, frame=f'm{frame}')) for n in range(4)]
        return messages.make(type_name, messages.header(7.25, frame), poses)
    if KINDS[type_name] is GoalStatusArray:
        stamp = messages.header(7.25).stamp
        infos = [messages.make('action_msgs/GoalInfo', identity(n), stamp) for n in (1, 2, 3)]
        listed = [messages.make('action_msgs/GoalStatus', info, 4) for info in infos]
        return messages.make(type_name, listed)
    message = {
        Odometry: messages.odometry(7.25, pose, 0.5, -0.25, frame),
        Image: messages.image(7.25, np.arange(45, dtype=np.uint8).reshape(3, 5, 3)),
        Imu: messages.imu(7.25, (1.0, 2.0, 3.0), 4.0),
        LaserScan: messages.laser_scan(7.25, np.array([1, np.inf, np.nan, 0.5])),
    }[KINDS[type_name]]
    message.header.frame_id = frame
    if KINDS[type_name] is Image:
        message.encoding, message.is_bigendian = f'bgr8{frame}', len(frame) % 2
    return message


def check_same(light, whole):
    if hasattr(light, '_fields'):
        for name in light._fields:
            check_same(getattr(light, name), getattr(whole, name))
    elif isinstance(light, bytes):
        assert light == bytes(whole)
    elif isinstance(light, list) or hasattr(light, '_stride'):
        for pair in zip(light, whole, strict=True):
            check_same(*pair)
    else:
        np.testing.assert_array_equal(light, whole)


@pytest.mark.parametrize('type_name', KINDS)
def test_light_messages_agree_with_rclpy_at_every_alignment(type_name):
    for frame in [*('x' * length for length in range(9)), 'überbau']:
        data = bytes(messages.TYPES.serialize_cdr(sample(type_name, frame), type_name))
        whole = deserialize_message(data, KINDS[type_name])
        light = cdr.read(type_name, serialize_message(whole))
        assert light is not None
        check_same(light, whole)


@pytest.mark.parametrize('type_name', KINDS)
def test_big_endian_or_truncated_bytes_are_left_to_rclpy(type_name):
    message, serialize = sample(type_name, 'base'), messages.TYPES.serialize_cdr
    assert cdr.read(type_name, bytes(serialize(message, type_name, little_endian=False))) is None
    data = bytes(serialize(message, type_name))
    assert not any(cdr.read(type_name, data[:length]) for length in range(len(data) - 4))


def test_a_path_in_several_frames_is_left_to_rclpy():
    poses = [pose_stamped(0, Pose(1, 2, frame=frame)) for frame in ('map', 'map', 'x' * 9, 'map')]
    path = messages.make('nav_msgs/Path', messages.header(0, 'map'), poses)
    data = bytes(messages.TYPES.serialize_cdr(path, 'nav_msgs/msg/Path'))
    assert cdr.read('nav_msgs/msg/Path', data) is None
