"""Replays a Nav2 bag into the launched node, and checks which goals it says have failed.

    python replay_nav2.py BAG [launch argument ...]

It needs ROS, our interfaces and mcap, which reads the bag in place of rosbag2.
"""

import importlib
import re
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from uuid import UUID

import rclpy
from action_msgs.msg import GoalStatus, GoalStatusArray
from mcap.reader import make_reader
from rclpy.qos import DurabilityPolicy, QoSProfile
from rclpy.serialization import deserialize_message
from rclpy.time import Time
from ros2_stand_in import ROS2
from rosgraph_msgs.msg import Clock

RATE = 5
TIMEOUT = 120
STATUS = '/navigate_to_pose/_action/status'


def read(bag):
    messages = []
    for path in sorted(Path(bag).glob('*.mcap')):
        with path.open('rb') as file:
            messages += make_reader(file).iter_messages()
    return messages


def outcomes(messages):
    """Return each navigation goal's outcome, by its id."""
    names = {GoalStatus.STATUS_SUCCEEDED: 'succeeded', GoalStatus.STATUS_CANCELED: 'canceled'}
    active = (GoalStatus.STATUS_ACCEPTED, GoalStatus.STATUS_EXECUTING)
    found = {}
    for data in (message.data for _, channel, message in messages if channel.topic == STATUS):
        goals = deserialize_message(data, GoalStatusArray).status_list
        # Nav2 aborts a goal that a newer one preempts, which is no failure.
        preempted = any(goal.status in active for goal in goals)
        names[GoalStatus.STATUS_ABORTED] = 'canceled' if preempted else 'failed'
        for goal in (goal for goal in goals if goal.status in names):
            found.setdefault(
                str(UUID(bytes=bytes(goal.goal_info.goal_id.uuid))), names[goal.status]
            )
    return found


def wait_for(condition, what, clock, now):
    deadline = time.monotonic() + TIMEOUT
    while not condition():
        assert time.monotonic() < deadline, f'timed out waiting for {what}'
        clock.publish(Clock(clock=Time(nanoseconds=now).to_msg()))
        time.sleep(0.1)


def play(node, clock, messages):
    qos = QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL)
    publishers = {}
    for topic, type_name in {channel.topic: schema.name for schema, channel, _ in messages}.items():
        with suppress(ImportError, AttributeError):  # As rosbag2 does, skip types not installed.
            module, _, name = type_name.replace('/', '.').rpartition('.')
            kind = getattr(importlib.import_module(module), name)
            publishers[topic] = node.create_publisher(kind, topic, qos)
    first = messages[0][2].log_time
    needed = [publishers[topic] for topic in (STATUS, '/tf', '/odom')]
    wait_for(lambda: all(one.get_subscription_count() for one in needed), 'the node', clock, first)
    began = time.monotonic()
    for _, channel, message in messages:
        if (early := began + (message.log_time - first) / 1e9 / RATE - time.monotonic()) > 0:
            time.sleep(early)
        else:  # After a stall, a burst would overflow the node's queues.
            began += max(-early - 0.1, 0)
        if channel.topic in publishers:
            clock.publish(Clock(clock=Time(nanoseconds=message.log_time).to_msg()))
            publishers[channel.topic].publish(message.data)


def call(service, request):
    """Print a service's answer, and return the ids of the goals in it."""
    command = ['service', 'call', f'/memory_node/{service.lower()}', f'memory_node/srv/{service}']
    output = subprocess.check_output([*ROS2, *command, request], text=True, timeout=TIMEOUT)
    summary = re.search(r"summary=(['\"])(.*?)\1, hits", output)[2]
    goals = list(dict.fromkeys(re.findall(r"key='goal_id', value='([^']+)'", output)))
    print(f'ros2 {" ".join(command)} "{request}"\n  {summary}\n  goals: {" ".join(goals)}')
    return goals


def main(bag, *arguments):
    messages = read(bag)
    truth = outcomes(messages)
    failed = [goal for goal in truth if truth[goal] == 'failed']
    print(f'The bag has {len(truth)} navigation goals. Failed: {" ".join(failed)}')
    print('ros2 is', 'the real command' if ROS2 == ['ros2'] else 'a stand-in: none is on PATH')
    assert failed, 'the bag must have a failed goal'
    rclpy.init(args=[])
    node = rclpy.create_node('player')
    clock = node.create_publisher(Clock, '/clock', 10)
    with tempfile.TemporaryDirectory() as folder:
        launch = ['launch', 'memory_node', 'warehouse.launch.py', 'use_sim_time:=true']
        process = subprocess.Popen(
            [*ROS2, *launch, f'store:={folder}/robot.mem', *arguments], stdin=subprocess.DEVNULL
        )
        try:
            play(node, clock, messages)
            every = '{labels: [navigate_to_pose], kinds: [action], k: 100}'
            end = messages[-1][2].log_time
            wait_for(lambda: len(call('Recall', every)) >= len(truth), 'the goals', clock, end)
            for outcome in ('succeeded', 'canceled', 'failed'):
                goals = call('Recall', f'{{labels: [navigate_to_pose], outcome: {outcome}}}')
                assert sorted(goals) == sorted(id for id in truth if truth[id] == outcome), truth
            assert call('Ask', '{question: Which navigation goals failed}')[0] in failed
        finally:
            process.send_signal(signal.SIGINT)
            process.wait(TIMEOUT)
            rclpy.shutdown()


if __name__ == '__main__':
    main(*sys.argv[1:])
