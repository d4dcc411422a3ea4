"""Python values as ROS messages, and back. The node and its clients share these."""
