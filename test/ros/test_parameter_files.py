from rcl_interfaces.srv import GetParameters
from rclpy.parameter import parameter_value_to_python
from std_msgs.msg import Bool
from waiting import until

AS_WRITTEN = """\
/**:
  ros__parameters:
    text_model: none
    image_model: none
    commit_period: 1
    near_radius: "4"
    topics: /notes
    map_id: 3
    drives: []
    stabilty_days: 3
"""


def test_the_node_reads_a_file_as_it_was_meant(start_node, peer, tmp_path):
    file = tmp_path / 'from windows.yaml'
    file.write_bytes(AS_WRITTEN.replace('\n', '\r\n').encode('utf-8-sig'))
    node = start_node('--params-file', str(file))
    names = ['commit_period', 'near_radius', 'topics', 'map_id']
    values = peer.call(GetParameters, 'get_parameters', names=names).values
    assert [*map(parameter_value_to_python, values)] == [1.0, 4.0, ['/notes'], '3']
    assert "'stabilty_days'; did you mean 'stability_days'" in node.log()


def test_the_keys_of_a_named_rule_are_parameters_and_take_effect(start_node, peer, client):
    start_node(states={'door': {'topic': '/door', 'subject': 'door', 'values': {True: 'open'}}})
    [value] = peer.call(GetParameters, 'get_parameters', names=['states.door.values.true']).values
    assert value.string_value == 'open'
    peer.publisher(Bool, '/door').publish(Bool(data=True))
    until(lambda: client.state('door').value == 'open')
