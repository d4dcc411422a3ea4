"""Feeds made-up messages to perception, as a node or a bag would."""

import numpy as np

from memory_node.memory import engine_of
from memory_node.perception import Perception
from memory_node.simulation.messages import header, make

START = 1_750_000_000.0


class Robot:
    def __init__(self, memory, *, live=False):
        self.memory = memory
        self.warnings = []
        config = engine_of(memory).config
        self.perception = Perception(memory, config, live=live, warn=self.warnings.append)

    def send(self, topic, message, arrival):
        assert self.perception.choose({topic: message.__msgtype__}) == {topic: ''}
        self.perception.feed(topic, message, arrival)

    def episodes(self, **filters):
        self.perception.finish()
        answer = self.memory.recall(order='earliest', k=10_000, reinforce=False, **filters)
        return [hit.episode for hit in answer.hits]


def scenery(seed, size=(120, 160)):
    """An image of random blocks: another seed is another view."""
    blocks = np.random.default_rng(seed).integers(30, 220, (6, 8, 3), np.uint8)
    return np.repeat(np.repeat(blocks, size[0] // 6, 0), size[1] // 8, 1)


def raw_image(encoding, values, *, height=None, step=None, big_endian=False, stamp=START):
    data = np.frombuffer(np.ascontiguousarray(values).tobytes(), np.uint8)
    return make(
        'sensor_msgs/Image',
        header(stamp, 'camera'),
        values.shape[0] if height is None else height,
        values.shape[1],
        encoding,
        int(big_endian),
        values[0].nbytes if step is None else step,
        data,
    )


def compressed(form, data, stamp=START):
    data = np.frombuffer(bytes(data), np.uint8)
    return make('sensor_msgs/CompressedImage', header(stamp, 'camera'), form, data)


def pose_stamped(stamp, pose):
    position = make('geometry_msgs/Point', pose.x, pose.y, pose.z)
    orientation = make('geometry_msgs/Quaternion', *pose.orientation)
    placed = make('geometry_msgs/Pose', position, orientation)
    return make('geometry_msgs/PoseStamped', header(stamp, pose.frame), placed)
