import cv2
import numpy as np
import pytest
from robot import pose_stamped
from rosbags.highlevel import AnyReader

from memory_node.geometry import Pose
from memory_node.simulation import messages
from memory_node.simulation.messages import BagWriter


def test_another_reader_finds_what_was_written(tmp_path):
    picture = np.full((8, 12, 3), (10, 120, 250), np.uint8)
    with BagWriter(tmp_path / 'bag') as bag:
        for topic, message in (
            ('/raw', messages.image(100.25, picture)),
            ('/jpeg', messages.compressed_image(100.25, picture)),
            ('/pose', pose_stamped(100.25, Pose(3, 4))),
        ):
            bag.add(topic, message.__msgtype__, 100.25, message)
    with AnyReader([tmp_path / 'bag']) as reader:
        found = {
            connection.topic: reader.deserialize(data, connection.msgtype)
            for connection, _, data in reader.messages()
        }
        assert reader.start_time == 100_250_000_000
    assert np.array_equal(found['/raw'].data.reshape(8, 12, 3), picture)
    assert cv2.imdecode(found['/jpeg'].data, 1)[0, 0] == pytest.approx((10, 120, 250), abs=4)
    assert (found['/pose'].header.frame_id, found['/pose'].pose.position.y) == ('map', 4)
    assert found['/pose'].header.stamp.nanosec == 250_000_000
