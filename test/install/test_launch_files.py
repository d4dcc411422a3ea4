"""Starts the installed launch files, with `ros2 launch` or else with its stand-in."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import rclpy
from install.ros2_stand_in import ROS2
from peer import Peer
from rcl_interfaces.srv import GetParameters
from rclpy.parameter import parameter_value_to_python
from rosbags.rosbag2 import Writer
from rosbags.typesys import Stores, get_typestore
from waiting import until

from memory_node.ros.client import MemoryClient

NAV2_PARAMETERS = """\
/**: {ros__parameters: {use_sim_time: true}}
amcl: {ros__parameters: {alpha1: 0.2}}
"""
# Nav2's launch files declare the same arguments as ours.
BRINGUP = """
from ament_index_python.packages import get_package_share_path
from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, IncludeLaunchDescription, LogInfo
from launch.launch_description_sources import PythonLaunchDescriptionSource
from launch.substitutions import LaunchConfiguration

def generate_launch_description():
    file = str(get_package_share_path('memory_node') / 'launch' / 'warehouse.launch.py')
    memory = [IncludeLaunchDescription(PythonLaunchDescriptionSource(file))]
    nav2 = [
        DeclareLaunchArgument('params_file', default_value='nav2.yaml', description=''),
        LogInfo(msg=LaunchConfiguration('params_file')),
    ]
    return LaunchDescription(ORDER)
"""


@pytest.fixture(autouse=True)
def environment(ros_domain, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv('AMENT_PREFIX_PATH', os.environ.get('AMENT_PREFIX_PATH') or sys.prefix)
    monkeypatch.setenv('ROS_HOME', str(tmp_path))
    monkeypatch.setenv('MEMORY_NODE_MODELS', str(tmp_path / 'no models'))


@pytest.fixture
def launch():
    started = []

    def start(*words):
        with Path('output').open('w') as log:
            streams = {'stdin': subprocess.DEVNULL, 'stdout': log, 'stderr': log}
            started.append(subprocess.Popen([*ROS2, 'launch', *words], **streams))
        return started[-1]

    yield start
    for process in started:
        process.send_signal(signal.SIGINT)
        process.wait(60)
        print(Path('output').read_text())


def assert_parameters(expected, node='/memory_node'):
    context = rclpy.Context()
    context.init(args=[])
    peer = Peer(context)
    try:
        client = peer.node.create_client(GetParameters, f'{node}/get_parameters')
        until(client.service_is_ready)
        values = client.call(GetParameters.Request(names=list(expected))).values
    finally:
        peer.close()
        context.shutdown()
    assert dict(zip(expected, map(parameter_value_to_python, values), strict=True)) == expected


@pytest.mark.parametrize(
    ('name', 'expected'),
    [
        ('memory_node', {'preset': 'default', 'topics': ['auto']}),
        ('warehouse', {'preset': 'warehouse', 'stability_days': 3, 'keyframe_distance': 1.5}),
        ('drone', {'preset': 'drone', 'near_radius': 20, 'battery_low': 0.3}),
    ],
)
def test_each_file_loads_its_own_yaml_and_preset(launch, name, expected):
    launch('memory_node', f'{name}.launch.py')
    assert_parameters(expected)


def test_arguments_override_the_file(launch):
    Path('mine.yaml').write_text('/**: {ros__parameters: {store: other, preset: pi, map_id: b}}')
    given = {'store': '1.10', 'preset': 'jetson', 'disk_budget_mb': 50}
    given |= {'use_sim_time': True, 'autostart': False}
    words = ['params_file:=mine.yaml', 'namespace:=robot1', 'log_level:=warn']
    launch('memory_node', 'drone.launch.py', *words, *(f'{k}:={v}' for k, v in given.items()))
    assert_parameters(
        given | {'preset': 'drone,jetson', 'map_id': 'b', 'battery_low': 0.2}, '/robot1/memory_node'
    )


@pytest.mark.parametrize(('content', 'preset'), [('map_id: b', 'warehouse'), ('preset: pi', 'pi')])
def test_a_users_file_replaces_the_yaml_and_may_replace_the_preset(launch, content, preset):
    Path('mine.yaml').write_text(
        f'{NAV2_PARAMETERS}memory_node: {{ros__parameters: {{{content}}}}}'
    )
    launch('memory_node', 'warehouse.launch.py', 'params_file:=mine.yaml')
    assert_parameters({'preset': preset, 'keyframe_distance': 1})


@pytest.mark.parametrize('order', ['nav2 + memory', 'memory + nav2'])
def test_beside_nav2_each_keeps_its_own_parameter_file(launch, order):
    Path('nav2.yaml').write_text(NAV2_PARAMETERS)
    Path('bringup.launch.py').write_text(BRINGUP.replace('ORDER', order))
    launch('bringup.launch.py')
    shared = order.startswith('nav2')
    assert_parameters({'preset': 'warehouse', 'keyframe_distance': 1.5, 'use_sim_time': shared})
    assert any(line.endswith('nav2.yaml') for line in Path('output').read_text().splitlines())


@pytest.mark.parametrize('content', [None, 'a: [', 'store: robot.mem'])
def test_an_unusable_parameter_file_is_named(launch, content):
    if content:
        Path('mine.yaml').write_text(content)
    assert launch('memory_node', 'memory_node.launch.py', 'params_file:=mine.yaml').wait(60)
    assert 'params_file mine.yaml' in Path('output').read_text()


def test_replay_plays_a_bag_into_the_node(launch, store):
    types, name = get_typestore(Stores.ROS2_JAZZY), 'std_msgs/msg/String'
    with Writer('bag', version=8) as bag:
        notes = bag.add_connection('/notes', name, typestore=types)
        for second, text in ((1000, 'a pallet'), (1004, 'the end')):
            bag.write(notes, second * 10**9, types.serialize_cdr(types.types[name](text), name))
    launch('memory_node', 'replay.launch.py', 'bag:=bag', 'rate:=2', f'store:={store}')
    until(lambda: 'Published' in Path('output').read_text())
    with MemoryClient(timeout=60) as client:
        assert until(lambda: client.recall('pallet').hits)[0].episode.stamp == pytest.approx(
            1000, abs=2
        )


def test_replay_stops_the_node_if_the_bag_cannot_be_played(launch, store):
    launch('memory_node', 'replay.launch.py', 'bag:=absent.mcap', f'store:={store}').wait(60)
    assert 'absent.mcap' in Path('output').read_text()


def test_the_launched_node_knows_which_of_nav2s_goals_failed():
    program = Path(__file__).with_name('replay_nav2.py')
    bag = program.parents[1] / 'data' / 'nav2_warehouse'
    assert subprocess.call([sys.executable, program, bag]) == 0
