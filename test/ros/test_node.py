import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from lifecycle_msgs.msg import Transition
from lifecycle_msgs.srv import ChangeState, GetState
from rcl_interfaces.srv import DescribeParameters, SetParameters
from rclpy.duration import Duration
from rclpy.parameter import Parameter
from rclpy.qos import qos_profile_sensor_data
from std_msgs.msg import String
from waiting import until

from memory_node import Config, UnavailableError

CONFIG = Path(__file__).parents[2] / 'config'


def change(peer, name):
    transition = Transition(id=getattr(Transition, f'TRANSITION_{name.upper()}'))
    return peer.call(ChangeState, 'change_state', transition=transition).success


def set_parameter(peer, name, value):
    parameters = [Parameter(name, value=value).to_parameter_msg()]
    return peer.call(SetParameters, 'set_parameters', parameters=parameters).results[0]


def test_the_lifecycle_gates_the_services_and_the_store(start_node, peer, client, open_memory):
    start_node(autostart=False, wait=False)
    assert peer.call(GetState, 'get_state').current_state.label == 'unconfigured'
    with pytest.raises(UnavailableError, match='not active'):
        client.recall('pallet')
    assert change(peer, 'configure') and change(peer, 'activate')
    id = client.remember('pallet', durable=False)
    assert change(peer, 'deactivate')
    with pytest.raises(UnavailableError, match='not active'):
        client.recall('pallet')
    assert change(peer, 'cleanup')
    with open_memory() as memory:
        assert memory.get(id).text == 'pallet'
        assert not change(peer, 'configure')
    assert change(peer, 'configure') and change(peer, 'activate')
    assert client.recall('pallet').count == 1


def test_parameters_are_described_checked_and_applied(start_node, peer, client):
    node = start_node(commit_period=1, topics='/notes', disk_budget=5)
    assert "did you mean 'disk_budget_mb'" in node.log()
    names = ['store', 'topics', 'preset', 'disk_budget_mb']
    described = peer.call(DescribeParameters, 'describe_parameters', names=names).descriptors
    assert [bool(descriptor.description) for descriptor in described] == [True] * 4
    assert 'at least 0' in set_parameter(peer, 'activation_weight', -1.0).reason
    assert 'clean the node up' in set_parameter(peer, 'store', 'elsewhere').reason
    client.remember('pallet')
    assert set_parameter(peer, 'activation_weight', 0).successful
    assert client.recall('pallet').hits[0].parts['activation'] == 0


def test_ctrl_c_loses_nothing_that_arrived(start_node, peer, open_memory):
    node = start_node(commit_period=3600)
    publisher = peer.publisher(String, '/notes', 300)
    for n in range(300):
        publisher.publish(String(data=f'note {n}'))
    assert publisher.wait_for_all_acked(Duration(seconds=30))
    assert node.stop() == 0
    assert 'Traceback' not in node.log()
    assert len(open_memory()) == 300


def test_a_late_best_effort_publisher_is_heard_and_listed(start_node, peer, client):
    start_node()
    reliable = peer.publisher(String, '/notes')
    reliable.publish(String(data='reliable'))
    until(lambda: client.recall('reliable').count)
    loose = peer.node.create_publisher(String, '/notes', qos_profile_sensor_data)
    until(lambda: loose.publish(String(data='best effort')) or client.recall('effort').count)
    until(lambda: 'stored 2' in peer.values('topics')['/notes'])
    assert peer.values('store')['episodes'] == '2'


def test_simulated_time_without_a_clock_is_named(start_node, peer, client):
    node = start_node(use_sim_time=True)
    peer.publisher(String, '/notes').publish(String(data='pallet'))
    until(lambda: client.recall('pallet').count)
    assert 'nothing publishes /clock' in node.log()


def test_memctl_works_beside_the_node_and_a_second_node_is_refused(start_node, client, store):
    def memctl(*words):
        command = [sys.executable, '-m', 'memory_node.cli', *words, '--store', store, '--json']
        return json.loads(subprocess.check_output([*command, '--set', 'text_model=none']))

    start_node()
    id = memctl('remember', 'pallet', '--pose', '-3,4')['id']
    assert client.get(id).pose.x == -3
    assert memctl('recall', 'pallet')['hits'][0]['episode']['id'] == id
    second = start_node('-r', '__node:=second', wait=False)
    assert second.process.wait(60) == 1
    assert 'another writer' in second.log() and 'Traceback' not in second.log()


@pytest.mark.parametrize('file', sorted(CONFIG.glob('*.yaml')), ids=lambda file: file.name)
def test_each_shipped_parameter_file_starts_the_node(start_node, file):
    assert 'unknown parameter' not in start_node('--params-file', str(file)).log()


def test_the_commented_config_shows_the_true_defaults():
    lines = re.findall(r'^ +# (\w+: \S+)$', (CONFIG / 'memory_node.yaml').read_text(), re.M)
    shown = yaml.safe_load('\n'.join(lines))
    assert shown.pop('store').endswith('robot.mem') and shown.pop('disk_budget_mb') == 2048
    assert len(shown) > 5 and Config(**shown) == Config()
