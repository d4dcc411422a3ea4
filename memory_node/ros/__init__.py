"""The ROS 2 side: the node, its services and the client. Only this package imports rclpy."""

import importlib.util
import os
import sys
from pathlib import Path

from memory_node.errors import UnavailableError

# The ROS wheels install into the Python prefix but, unlike a setup script, do not say so.
if Path(sys.prefix, 'share', 'ament_index').is_dir():
    os.environ.setdefault('AMENT_PREFIX_PATH', sys.prefix)


def require_ros() -> None:
    """Refuse in one line where the package was installed without ROS."""
    for module in ('rclpy', 'memory_node.srv'):
        if importlib.util.find_spec(module) is None:
            raise UnavailableError(
                f'this needs ROS 2, and {module} is not installed; source your ROS setup and '
                'build with colcon (see docs/install.md)'
            )
