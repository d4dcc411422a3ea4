from pathlib import Path
from types import SimpleNamespace

import pytest
from robot import START, Robot

from memory_node.cli.settings import load
from memory_node.memory import Memory
from memory_node.simulation.patrol import docking_stream

CONFIG = Path(__file__).parents[2] / 'config'
NO_MODELS = ['text_model=none', 'image_model=none']


@pytest.mark.parametrize('namespace', ['', '/robot1'])
def test_the_warehouse_file_names_the_dock_in_any_namespace(store, namespace):
    config, _ = load(str(CONFIG / 'warehouse.yaml'), NO_MODELS)
    with Memory.open(store, config) as memory:
        robot = Robot(memory)
        for entry in docking_stream():
            robot.send(f'{namespace}/dock_robot/_action/status', entry.message, START + entry.time)
        assert [goal.subject for goal in robot.episodes()] == ['dock', 'dock']


def test_the_drone_files_rules_do_not_read_another_drone(store):
    config, _ = load(str(CONFIG / 'drone.yaml'), NO_MODELS)
    topics = dict.fromkeys(['/uav1/mavros/state', '/uav2/mavros/state'], 'mavros_msgs/msg/State')
    with Memory.open(store, config) as memory:
        robot = Robot(memory)
        assert list(robot.perception.choose(topics, '/uav1').values()) == ['', 'of another robot']
        state = SimpleNamespace(armed=True, mode='GUIDED')
        robot.perception.feed('/uav1/mavros/state', state, START)
        assert {episode.state for episode in robot.episodes()} == {'armed', 'GUIDED'}
