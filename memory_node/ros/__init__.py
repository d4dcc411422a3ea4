"""The ROS 2 side: the node, its services and the client. Only this package imports rclpy."""
