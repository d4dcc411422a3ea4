"""Advice on a live graph, and a middleware that says less about each message than Fast DDS."""

from types import SimpleNamespace

from rclpy.qos import QoSProfile
from std_msgs.msg import Bool, String
from waiting import until

from memory_node.config import Config
from memory_node.perception import Perception
from memory_node.ros.topics import listener
from memory_node.ros.topics.subscription import PolledSubscription


def test_the_rule_that_the_node_suggests_records_the_topic(start_node, peer, client, tmp_path):
    stop = peer.node.create_publisher(Bool, '/emergency_stop', 1)
    node = start_node()
    advice = until(lambda: peer.values('topics').get('advice: /emergency_stop'))
    peer.node.create_publisher(Bool, '/lamp', 1)
    until(lambda: 'left out: /lamp' in peer.values('topics'))
    assert node.stop() == 0 and node.log().count('is not read') == 1

    file = tmp_path / 'pasted.yaml'
    file.write_text(f'/**:\n  ros__parameters:\n    {advice.partition("parameters: ")[2]}\n')
    start_node('--params-file', str(file))
    until(lambda: '/emergency_stop' in peer.values('topics') and stop.get_subscription_count())
    stop.publish(Bool(data=True))
    until(lambda: client.state('emergency stop').value == 'true')
    assert not any(key.startswith('advice') for key in peer.values('topics'))


def test_a_type_that_is_not_installed_names_its_package(peer, memory, monkeypatch):
    types = {
        '/dock/_action/feedback': 'acme/action/Dock_FeedbackMessage',
        '/bump': 'acme/msg/Bump',
        '/accel': 'other/msg/Accel',
    }
    perception = Perception(memory, Config(), live=True, warn=print)
    arrivals = listener.ArrivalClock(lambda: 1.0, simulated=False, warn=print)
    topics = listener.TopicListener(peer.node, perception, arrivals)
    offers = [SimpleNamespace(qos_profile=QoSProfile(depth=1))]
    topics.graph = SimpleNamespace(
        types=types, unpublished=set(), refresh=lambda **_: {*types}, publishers=lambda _: offers
    )
    topics.tick()
    (advice,) = (pair.value for pair in topics.status().values if pair.key.startswith('advice'))
    assert 'cannot read /bump, /dock/_action/feedback' in advice and 'Install acme' in advice


class CycloneHandle(list):
    """Holds the times of sending, and gives neither a time of arrival nor a sequence number."""

    def __enter__(self):
        pass

    def __exit__(self, *exception):
        pass

    def take_message(self, kind, raw):
        return self and (kind(), {'source_timestamp': self.pop(0), 'received_timestamp': 0})


def test_without_times_of_arrival_topics_interleave_as_they_were_sent():
    def subscribe(topic, *seconds):
        handle = CycloneHandle(second * 10**9 for second in seconds)
        made = SimpleNamespace(handle=handle, msg_type=String)
        node = SimpleNamespace(create_subscription=lambda *_, **__: made)
        return PolledSubscription(node, String, topic, QoSProfile(depth=3))

    full, other = subscribe('/a', 1, 3, 5), subscribe('/b', 2, 4)
    batch = sorted(full.take(print) + other.take(print))
    assert [(round(one[0]), one[1]) for one in batch] == list(
        enumerate(['/a', '/b'] * 2 + ['/a'], 1)
    )
    assert (full.lost, full.overflows, other.overflows) == (0, 1, 0)
