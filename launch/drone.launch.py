"""Starts memory_node beside a PX4 or MAVROS drone, with config/drone.yaml."""

from ament_index_python.packages import get_package_share_path
from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, GroupAction, IncludeLaunchDescription
from launch.launch_description_sources import PythonLaunchDescriptionSource


def generate_launch_description():
    share = get_package_share_path('memory_node')
    defaults = str(share / 'config' / 'drone.yaml')
    node = PythonLaunchDescriptionSource(str(share / 'launch' / 'memory_node.launch.py'))
    actions = [
        DeclareLaunchArgument(
            'params_file', default_value=defaults, description='The parameter file'
        ),
        IncludeLaunchDescription(node, launch_arguments=[('memory_node_defaults', defaults)]),
    ]
    return LaunchDescription([GroupAction(actions)])
