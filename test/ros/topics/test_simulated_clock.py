import time

import pytest
import rclpy
from rclpy.node import Node
from rclpy.parameter import Parameter
from rclpy.time import Time
from rosgraph_msgs.msg import Clock

from memory_node import Config
from memory_node.perception import Perception
from memory_node.ros.topics.listener import ArrivalClock, TopicListener


@pytest.fixture
def node(ros_domain):
    context = rclpy.Context()
    context.init(args=[])
    simulated = Parameter('use_sim_time', value=True)
    node = Node('busy', context=context, parameter_overrides=[simulated])
    yield node
    node.destroy_node()
    context.try_shutdown()


def test_a_batch_is_timed_by_the_newest_clock_while_the_executor_is_behind(node, memory):
    """The node is never spun, so rclpy's own clock stays at 0."""
    warnings = []
    arrivals = ArrivalClock(
        lambda: node.get_clock().now().nanoseconds / 1e9, simulated=True, warn=warnings.append
    )
    perception = Perception(memory, Config(), live=True, warn=warnings.append)
    listener = TopicListener(node, perception, arrivals)
    publisher = node.create_publisher(Clock, '/clock', 1)
    for seconds in (100, 105, 50):
        until = time.monotonic() + 10
        while arrivals.now != seconds and time.monotonic() < until:
            publisher.publish(Clock(clock=Time(seconds=seconds).to_msg()))
            time.sleep(0.01)
            listener.tick()
        listener.tick()
        assert arrivals.now == seconds
    listener.close()
