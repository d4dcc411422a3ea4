"""Plays a bag into memory_node, which then stays up to answer questions."""

from pathlib import Path

from launch import LaunchDescription
from launch.actions import (
    DeclareLaunchArgument,
    ExecuteProcess,
    IncludeLaunchDescription,
    RegisterEventHandler,
    Shutdown,
)
from launch.event_handlers import OnProcessExit
from launch.launch_description_sources import PythonLaunchDescriptionSource
from launch.substitutions import LaunchConfiguration
from launch_ros.substitutions import ExecutableInPackage

HERE = Path(__file__).parent
WAIT_FOR_NODE = '60'  # Seconds. It loads its models first.


def stop_if_failed(event, context):
    """Neither a node without its bag nor a bag without its node is of any use."""
    if event.returncode and not context.is_shutdown:
        return [Shutdown(reason='the bag could not be played into the node')]
    return []


def generate_launch_description():
    settings = str(HERE.parent / 'config' / 'replay.yaml')
    node = PythonLaunchDescriptionSource(str(HERE / 'memory_node.launch.py'))
    replay = [
        *(ExecutableInPackage('memctl', 'memory_node'), 'replay', LaunchConfiguration('bag')),
        *('--rate', LaunchConfiguration('rate'), '--wait', WAIT_FOR_NODE),
    ]
    return LaunchDescription(
        [
            DeclareLaunchArgument('bag', description='A bag folder or file'),
            DeclareLaunchArgument('rate', default_value='1', description='Times real speed'),
            DeclareLaunchArgument(
                'params_file', default_value=settings, description='The parameter file'
            ),
            RegisterEventHandler(OnProcessExit(on_exit=stop_if_failed)),
            IncludeLaunchDescription(node, launch_arguments=[('use_sim_time', 'true')]),
            ExecuteProcess(cmd=replay, name='replay', output='screen'),
        ]
    )
