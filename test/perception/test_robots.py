import time
from types import SimpleNamespace

import pytest
from perception.sensors.sensor_messages import diagnostics, log
from robot import START

from memory_node.perception import robots

ODOM = 'nav_msgs/msg/Odometry'
STATUS = diagnostics(0, 0).__msgtype__
TYPES = {'/diagnostics': STATUS, '/rosout': log(0, '').__msgtype__}
TWINS = [('/robot1', 'lidar'), ('/robot2', 'lidar'), ('/robot1/base', 'arm'), ('/robot2', 'lift')]


def report(robot, name, hardware_id='m1', topic='/diagnostics'):
    robot.perception.feed(topic, diagnostics(START, 2, name, hardware_id=hardware_id), START)
    return [episode.subject for episode in robot.episodes()]


@pytest.mark.parametrize('namespace', ['/robot1', '/robot1/memory'])
@pytest.mark.parametrize(
    ('name', 'hardware_id', 'reason'),
    [
        ('arm: joints', 'm1', None),
        ('/robot1/lidar: rate', 'm1', None),
        ('lidar: rate', 'robot1_lidar', None),
        ('lidar: rate', 'robot10', 'may be of another robot'),
        ('lidar: rate', 'm1', 'may be of another robot'),
        ('left motor', 'm1', 'may be of another robot'),
        ('lift: load', 'm1', 'of another robot'),
        ('/robot2/lidar: rate', 'm1', 'of another robot'),
    ],
)
def test_a_shared_status_is_stored_only_if_it_is_ours(robot, namespace, name, hardware_id, reason):
    robot.perception.choose(TYPES, namespace)
    robot.perception.neighbours.hear_from('/diagnostics', TWINS)
    assert report(robot, name, hardware_id) == ([] if reason else [name])
    assert list(robot.perception.counts['/diagnostics'].skipped) == ([reason] if reason else [])


def test_a_peers_memory_node_neither_is_stored_nor_casts_doubt(robot):
    robot.perception.choose(TYPES | {'/robot2/odom': ODOM}, '/robot1')
    nodes = [('/robot1', 'base'), ('/robot2', 'memory_node')]
    robot.perception.neighbours.hear_from('/diagnostics', nodes)
    assert report(robot, 'memory_node: store', 'memory_node') == []
    assert report(robot, 'left motor') == ['left motor']


def test_a_status_waits_until_every_publisher_is_known(robot):
    robot.perception.choose(TYPES | {'/robot2/odom': ODOM}, '/robot1')
    hear_from = robot.perception.neighbours.hear_from
    hear_from('/diagnostics', [('_NODE_NAMESPACE_UNKNOWN_', '_NODE_NAME_UNKNOWN_')])
    assert report(robot, 'left motor') == []
    hear_from('/diagnostics', [('/robot1', 'base')])
    assert report(robot, 'left motor') == ['left motor']


def test_a_node_without_a_namespace_takes_every_status(robot):
    robot.perception.choose(TYPES)
    robot.perception.neighbours.hear_from('/diagnostics', TWINS)
    assert report(robot, 'lift: load') == ['lift: load']


def test_logs_are_told_apart_before_the_other_robot_has_a_topic(robot):
    robot.perception.choose(TYPES, '/robot1')
    for name in ('robot2.planner', 'robot10.nav.planner', 'robot1.planner', 'doors'):
        robot.perception.feed('/rosout', log(START, 'No path', name=name), START)
    assert {episode.subject for episode in robot.episodes()} == {'robot1.planner', 'doors'}


def test_an_undiscovered_publisher_casts_doubt_for_a_while_with_no_robot_known(robot, monkeypatch):
    robot.perception.choose(TYPES, '/robot1')
    unknown = [('_NODE_NAMESPACE_UNKNOWN_', '_NODE_NAME_UNKNOWN_')]
    robot.perception.neighbours.hear_from('/diagnostics', unknown)
    assert report(robot, 'lift: load') == []
    later = time.monotonic() + 6
    monkeypatch.setattr(robots, 'time', SimpleNamespace(monotonic=lambda: later))
    assert report(robot, 'lift: load') == ['lift: load']
