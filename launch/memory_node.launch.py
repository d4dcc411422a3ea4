"""Starts memory_node. `ros2 launch memory_node memory_node.launch.py -s` lists the arguments."""

from pathlib import Path

import yaml
from ament_index_python.packages import get_package_share_path
from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, GroupAction, LogInfo, OpaqueFunction
from launch.substitutions import LaunchConfiguration
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

DEFAULTS = str(get_package_share_path('memory_node') / 'config' / 'memory_node.yaml')
# Left empty, these keep what the parameter file says.
OVERRIDES = {
    'store': (str, 'The folder of the store'),
    'preset': (str, "Sets of defaults, such as pi, added to the launch file's own"),
    'disk_budget_mb': (float, "The size limit of the store's folder, in MiB"),
    'use_sim_time': (bool, 'Take the time from /clock'),
    'autostart': (bool, 'Configure and activate the node'),
}


def sections(content, node=''):
    """Yield the name and the parameters of each node in a parameter file."""
    for name, value in content.items() if isinstance(content, dict) else ():
        if name == 'ros__parameters':
            yield node, value if isinstance(value, dict) else {}
        else:
            yield from sections(value, f'{node}/{name}')


def read(file):
    """Return a parameter file's sections for memory_node, and whether it is another node's file."""
    try:  # launch_ros would only warn of a missing file, and start with the defaults.
        with file.open('rb') as stream:  # An error then quotes no line, which may have a password.
            content = yaml.load(stream, yaml.BaseLoader)
    except (OSError, yaml.YAMLError) as error:
        raise ValueError(f'cannot read params_file {file}: {error}') from None
    found = dict(sections(content))
    if content and not found:
        raise ValueError(f'params_file {file} has no ros__parameters section')
    ours = [found[node] for node in found if node.endswith(('*', '/memory_node'))]
    named = any(node.endswith('/memory_node') for node in found)
    return ours, not named and len(ours) < len(found)


def start(context):
    # The other launch files name their own YAML in memory_node_defaults.
    defaults = Path(LaunchConfiguration('memory_node_defaults', default=DEFAULTS).perform(context))
    file = Path(LaunchConfiguration('params_file').perform(context) or defaults).expanduser()
    ours, foreign = read(file)
    files, notes = [file], []
    if foreign:
        # Launch arguments are global, so after Nav2's launch files, params_file is Nav2's file.
        files = [defaults, file] if ours else [defaults]
        notes.append(LogInfo(msg=f'{file} has no section for memory_node, which loads {defaults}'))
    overrides = {
        name: ParameterValue(LaunchConfiguration(name), value_type=kind)
        for name, (kind, _) in OVERRIDES.items()
        if LaunchConfiguration(name).perform(context)
    }
    # The launch file's own preset comes first, unless the user's file is what names the preset.
    own = [section['preset'] for section in read(defaults)[0] if 'preset' in section]
    given = LaunchConfiguration('preset').perform(context).split(',')
    if own and (any(given) or not any('preset' in section for section in ours)):
        overrides['preset'] = ','.join(filter(None, [n for n in own if n not in given] + given))
    node = Node(
        package='memory_node',
        executable='memory_node',
        namespace=LaunchConfiguration('namespace'),
        parameters=[*map(str, files), *([overrides] if overrides else [])],
        ros_arguments=['--log-level', LaunchConfiguration('log_level')],
        output='screen',
        sigterm_timeout='30',  # The last commit may be slow on an SD card.
    )
    return [*notes, node]


def generate_launch_description():
    arguments = {
        'namespace': ('', "The node's namespace"),
        'params_file': (DEFAULTS, 'The parameter file'),
        'log_level': ('info', 'debug, info, warn or error'),
    } | {name: ('', text) for name, (_, text) in OVERRIDES.items()}
    declared = [
        DeclareLaunchArgument(name, default_value=default, description=text)
        for name, (default, text) in arguments.items()
    ]
    # The group keeps these defaults from a launch file that is included later, such as Nav2's.
    return LaunchDescription([GroupAction([*declared, OpaqueFunction(function=start)])])
