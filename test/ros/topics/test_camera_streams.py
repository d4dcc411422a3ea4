import cv2
import numpy as np
from sensor_msgs.msg import CompressedImage, Image
from waiting import until

RAW, COMPRESSED = '/camera/image_raw', '/camera/image_raw/compressed'


def test_the_raw_stream_is_subscribed_to_only_once_the_compressed_one_is_grey(
    start_node, peer, client
):
    raw = peer.node.create_publisher(Image, RAW, 1)
    compressed = peer.node.create_publisher(CompressedImage, COMPRESSED, 1)
    start_node()
    jpeg = cv2.imencode('.jpg', np.zeros((48, 64), np.uint8))[1].tobytes()
    red = np.tile(np.uint8([[255, 0], [0, 0]]), (24, 32)).tobytes()

    def settled(encoding, topic):
        compressed.publish(CompressedImage(format=f'{encoding}; jpeg compressed mono8', data=jpeg))
        raw.publish(Image(height=48, width=64, step=64, encoding='bayer_rggb8', data=red))
        heard = [name for name in (RAW, COMPRESSED) if peer.node.count_subscribers(name)]
        hits = client.recall(kinds='observation', order='latest').hits
        return heard == [topic] and hits and hits[0].episode.source == topic and hits[0].episode

    until(lambda: settled('mono8', COMPRESSED))
    keyframe = until(lambda: settled('bayer_rggb8', RAW))
    assert client.image(keyframe.id)[24, 32].argmax() == 2
