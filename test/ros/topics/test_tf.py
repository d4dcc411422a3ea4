from geometry_msgs.msg import TransformStamped
from rclpy.qos import DurabilityPolicy, QoSProfile
from std_msgs.msg import String
from tf2_msgs.msg import TFMessage
from waiting import until

from memory_node import Pose


def transform(node, parent, child, x):
    message = TransformStamped(child_frame_id=child)
    message.header.frame_id, message.header.stamp = parent, node.get_clock().now().to_msg()
    message.transform.translation.x = x
    return TFMessage(transforms=[message])


def test_static_transforms_sent_once_before_the_node_started_are_used(start_node, peer, client):
    latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
    for edge in [('map', 'odom', 100.0), ('base_footprint', 'base_link', 0.5)]:
        static = peer.node.create_publisher(TFMessage, '/tf_static', latched)
        static.publish(transform(peer.node, *edge))
    start_node()
    moving, notes = peer.publisher(TFMessage, '/tf'), peer.publisher(String, '/notes')
    until(lambda: '/tf_static' in peer.values('topics'))
    moving.publish(transform(peer.node, 'odom', 'base_footprint', 2.0))
    notes.publish(String(data='a pallet'))
    assert until(lambda: client.recall('pallet').hits)[0].episode.pose == Pose(102.5, 0)
