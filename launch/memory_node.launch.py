"""Starts memory_node. `ros2 launch memory_node memory_node.launch.py -s` lists the arguments."""

from pathlib import Path

from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, OpaqueFunction
from launch.substitutions import LaunchConfiguration
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

CONFIG = Path(__file__).parent.parent / 'config'
# Left empty, these keep what the parameter file says.
OVERRIDES = {
    'store': (str, 'The folder of the store'),
    'preset': (str, 'Sets of defaults, such as warehouse,pi'),
    'disk_budget_mb': (float, 'The most that the store may hold'),
    'use_sim_time': (bool, 'Take the time from /clock'),
    'autostart': (bool, 'Configure and activate the node'),
}


def start(context):
    overrides = {
        name: ParameterValue(LaunchConfiguration(name), value_type=kind)
        for name, (kind, _) in OVERRIDES.items()
        if LaunchConfiguration(name).perform(context)
    }
    file = Path(LaunchConfiguration('params_file').perform(context)).expanduser()
    if not file.is_file():  # launch_ros would only warn, and start with the defaults.
        raise FileNotFoundError(f'params_file {file} does not exist')
    node = Node(
        package='memory_node',
        executable='memory_node',
        namespace=LaunchConfiguration('namespace'),
        parameters=[str(file), *([overrides] if overrides else [])],
        ros_arguments=['--log-level', LaunchConfiguration('log_level')],
        output='screen',
        sigterm_timeout='30',  # The last commit may be slow on an SD card.
    )
    return [node]


def generate_launch_description():
    arguments = {
        'namespace': ('', "The node's namespace"),
        'params_file': (str(CONFIG / 'memory_node.yaml'), 'The parameter file'),
        'log_level': ('info', 'debug, info, warn or error'),
    } | {name: ('', text) for name, (_, text) in OVERRIDES.items()}
    declared = [
        DeclareLaunchArgument(name, default_value=default, description=text)
        for name, (default, text) in arguments.items()
    ]
    return LaunchDescription([*declared, OpaqueFunction(function=start)])
