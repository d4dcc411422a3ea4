"""The baseline of `benchmarks.load`: a plain rclpy node whose callbacks do nothing."""

import rclpy
from sensor_msgs.msg import Image, Imu, LaserScan
from tf2_msgs.msg import TFMessage

TOPICS = {'/camera/image_raw': Image, '/imu': Imu, '/tf': TFMessage, '/scan': LaserScan}

if __name__ == '__main__':
    rclpy.init()
    node = rclpy.create_node('plain')
    for topic, kind in TOPICS.items():
        node.create_subscription(kind, topic, lambda message: None, 30 if kind is Image else 400)
    rclpy.spin(node)
