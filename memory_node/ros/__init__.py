"""The ROS 2 side: the node, its services and the client. Only this package imports rclpy."""

import importlib.util

from memory_node.errors import UnavailableError


def require_ros() -> None:
    """Refuse in one line where the package was installed without ROS."""
    for module in ('rclpy', 'memory_node.srv'):
        if importlib.util.find_spec(module) is None:
            raise UnavailableError(
                f'this needs ROS 2, and {module} is not installed; source your ROS setup and '
                'build with colcon (see docs/install.md)'
            )
