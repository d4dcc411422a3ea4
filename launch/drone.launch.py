"""Starts memory_node beside a PX4 or MAVROS drone, with config/drone.yaml."""

from pathlib import Path

from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, IncludeLaunchDescription
from launch.launch_description_sources import PythonLaunchDescriptionSource

HERE = Path(__file__).parent


def generate_launch_description():
    settings = str(HERE.parent / 'config' / 'drone.yaml')
    node = PythonLaunchDescriptionSource(str(HERE / 'memory_node.launch.py'))
    return LaunchDescription(
        [
            DeclareLaunchArgument(
                'params_file', default_value=settings, description='The parameter file'
            ),
            IncludeLaunchDescription(node),
        ]
    )
