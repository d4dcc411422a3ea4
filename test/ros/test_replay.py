import json
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

pytest.importorskip('rclpy')

from bags.made_bags import START_NS, STRING, cdr, notes, write_mcap, write_mcap_topics, write_ros1
from rclpy.context import Context
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rclpy.time import Time
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import Range
from std_msgs.msg import String

from memory_node.bags.decoder import release_types
from memory_node.errors import InvalidInputError
from memory_node.ros.replay import replay
from memory_node.simulation import messages

COMMAND = """
import argparse, json
from memory_node.cli.bags import replay
from memory_node.config import Config
parser = argparse.ArgumentParser()
replay.add_arguments(parser)
print(json.dumps(replay.run(parser.parse_args(), Config()).data))
"""


class Listener:
    def __init__(self, context):
        self.node = Node('listener', context=context)
        self.executor = SingleThreadedExecutor(context=context)
        self.executor.add_node(self.node)

    def listen(self, topic, message_class=String, **policies):
        heard = []
        profile = QoSProfile(depth=1000, **policies)
        self.node.create_subscription(message_class, topic, heard.append, profile)
        return heard

    def spin_until(self, condition):
        for _ in range(3000):
            if condition():
                return
            self.executor.spin_once(timeout_sec=0.02)
        pytest.fail('what was waited for did not happen')


@pytest.fixture
def listener(ros_domain):
    context = Context()
    context.init(args=[])
    listener = Listener(context)
    yield listener
    listener.executor.shutdown()
    listener.node.destroy_node()
    context.shutdown()


@pytest.fixture
def start_replay(ros_domain):
    stop = threading.Event()
    with ThreadPoolExecutor() as pool:
        yield lambda path, **options: pool.submit(replay, path, stop=stop, **options)
        stop.set()


def test_a_late_subscriber_gets_every_message_under_the_replays_clock(
    tmp_path, listener, start_replay
):
    recorded_clock = cdr(messages.make('rosgraph_msgs/Clock', messages.header(5.0).stamp))
    path = write_mcap_topics(
        tmp_path / 'a.mcap',
        [
            ('/notes', STRING, '', notes(range(200))),
            ('/clock', 'rosgraph_msgs/msg/Clock', '', [(START_NS, recorded_clock)]),
            ('/bump', 'acme/msg/Bump', '', notes([1, 2])),
            ('/not a name', STRING, '', notes([1])),
            ('/nobody_listens', STRING, '', notes([1])),
        ],
    )
    ticks = listener.listen('/clock', Clock)
    playing = start_replay(path, rate=5, wait_for_subscribers=60)
    listener.spin_until(lambda: ticks)
    heard = listener.listen('/notes')
    listener.spin_until(lambda: playing.done() and len(heard) == 200)
    assert [int(note.data) for note in heard] == list(range(200))
    times = [Time.from_msg(tick.clock).nanoseconds for tick in ticks]
    assert times == sorted(times)
    assert times[0] == START_NS < times[-1]
    assert playing.result().used == 201
    assert playing.result().skipped == {
        "replaced by the replay's clock": 1,
        'type not installed': 2,
        'not a valid ROS 2 topic name': 1,
    }


def test_ros1_and_older_ros2_messages_are_converted(tmp_path, listener, start_replay):
    write_ros1(tmp_path / 'a.bag', [7])
    humble, name = release_types('ros2_humble'), 'sensor_msgs/msg/Range'
    old = humble.serialize_cdr(humble.types[name](messages.header(5.0), 0, 0.5, 0, 4, 2.5), name)
    write_mcap(tmp_path / 'b.mcap', [(START_NS, bytes(old))], '/range', name, '')
    heard, ranges = listener.listen('/notes'), listener.listen('/range', Range)
    start_replay(tmp_path)
    listener.spin_until(lambda: heard and ranges)
    assert (heard[0].data, ranges[0].range) == ('7', 2.5)


def test_qos_is_as_recorded_but_static_transforms_and_action_status_are_latched(
    tmp_path, listener, start_replay
):
    latched = ['/tf_static', '/dock/_action/status']
    topics = [(name, STRING, '', notes([0, 100_000])) for name in [*latched, '/scan']]
    steps = []
    start_replay(
        write_mcap_topics(tmp_path / 'a.mcap', topics, qos='- {reliability: 2, durability: 2}'),
        wait_for_subscribers=0,
        on_progress=lambda *step: steps.append(step),
    )
    listener.spin_until(lambda: ('Playing', 3, 6) in steps)
    heard = [listener.listen(name, durability=DurabilityPolicy.TRANSIENT_LOCAL) for name in latched]
    listener.spin_until(lambda: all(heard) and listener.node.count_publishers('/scan'))
    (scan,) = listener.node.get_publishers_info_by_topic('/scan')
    assert scan.qos_profile.reliability == ReliabilityPolicy.BEST_EFFORT


def test_a_loop_repeats_the_chosen_topics_until_ctrl_c(tmp_path, listener):
    topics = [(name, STRING, '', notes(range(3))) for name in ('/notes', '/other')]
    path = write_mcap_topics(tmp_path / 'a.mcap', topics)
    heard = listener.listen('/notes')
    arguments = [sys.executable, '-c', COMMAND, path, '--loop', '--topics', '/notes']
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        try:
            listener.spin_until(lambda: len(heard) >= 6 or process.poll() is not None)
        finally:
            process.send_signal(signal.SIGINT)
        output, errors = process.communicate(timeout=60)
    assert process.returncode == 0
    assert b'Traceback' not in errors
    assert [note.data for note in heard[:6]] == list('012012')
    data = json.loads(output)
    assert data['interrupted']
    assert data['topics']['/other']['published'] == 0


def test_a_bag_with_nothing_to_publish_is_refused(tmp_path, ros_domain):
    with pytest.raises(InvalidInputError, match='type not installed'):
        replay(write_mcap(tmp_path / 'a.mcap', notes([1]), type_name='acme/msg/Bump'))


@pytest.mark.parametrize('rate', [0, -1, float('nan'), float('inf')])
def test_a_rate_that_cannot_be_played_is_refused(tmp_path, rate):
    with pytest.raises(InvalidInputError, match='rate'):
        replay(write_mcap(tmp_path / 'a.mcap', notes([1])), rate=rate)
