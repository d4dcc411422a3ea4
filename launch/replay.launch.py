"""Plays a bag into memory_node, which then stays up to answer questions."""

from ament_index_python.packages import get_package_share_path
from launch import LaunchDescription
from launch.actions import (
    DeclareLaunchArgument,
    ExecuteProcess,
    GroupAction,
    IncludeLaunchDescription,
    RegisterEventHandler,
    Shutdown,
)
from launch.event_handlers import OnProcessExit
from launch.launch_description_sources import PythonLaunchDescriptionSource
from launch.substitutions import LaunchConfiguration
from launch_ros.substitutions import ExecutableInPackage

WAIT_FOR_NODE = '60'  # Seconds. The node loads its models first.


def stop_if_failed(event, context):
    """Shut down if the node or the replay has failed."""
    if event.returncode and not context.is_shutdown:
        return [Shutdown(reason='the bag could not be played into the node')]
    return []


def generate_launch_description():
    share = get_package_share_path('memory_node')
    defaults = str(share / 'config' / 'replay.yaml')
    node = PythonLaunchDescriptionSource(str(share / 'launch' / 'memory_node.launch.py'))
    replay = [
        *(ExecutableInPackage('memctl', 'memory_node'), 'replay', LaunchConfiguration('bag')),
        *('--rate', LaunchConfiguration('rate'), '--wait', WAIT_FOR_NODE),
    ]
    actions = [
        DeclareLaunchArgument('bag', description='A bag folder or file'),
        DeclareLaunchArgument('rate', default_value='1', description='Times real speed'),
        DeclareLaunchArgument(
            'params_file', default_value=defaults, description='The parameter file'
        ),
        RegisterEventHandler(OnProcessExit(on_exit=stop_if_failed)),
        IncludeLaunchDescription(
            node, launch_arguments=[('memory_node_defaults', defaults), ('use_sim_time', 'true')]
        ),
        ExecuteProcess(cmd=replay, name='replay', output='screen'),
    ]
    return LaunchDescription([GroupAction(actions)])
