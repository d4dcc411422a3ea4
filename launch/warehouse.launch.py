"""Starts memory_node beside a warehouse robot that runs Nav2, with config/warehouse.yaml."""

from pathlib import Path

from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, IncludeLaunchDescription
from launch.launch_description_sources import PythonLaunchDescriptionSource

HERE = Path(__file__).parent


def generate_launch_description():
    settings = str(HERE.parent / 'config' / 'warehouse.yaml')
    node = PythonLaunchDescriptionSource(str(HERE / 'memory_node.launch.py'))
    return LaunchDescription(
        [
            DeclareLaunchArgument(
                'params_file', default_value=settings, description='The parameter file'
            ),
            IncludeLaunchDescription(node),
        ]
    )
