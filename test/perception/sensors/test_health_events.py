from types import SimpleNamespace

import pytest
from perception.sensors.sensor_messages import diagnostics, labels, log, play, texts
from robot import START

from memory_node.simulation.messages import header


@pytest.mark.parametrize('form', [int, lambda level: bytes([level])], ids=['rosbags', 'rclpy'])
def test_only_changes_of_diagnostic_level_are_events(robot, form):
    play(robot, '/diagnostics', diagnostics, map(form, [0, 0, 1, 1, 2, 2, 3, 0, 0]), 1)
    events = robot.episodes()
    assert labels(robot) == [f'diagnostic_{end}' for end in ('warning', 'error', 'stale', 'ok')]
    assert [event.importance >= 0.8 for event in events] == [False, True, False, False]
    assert (events[1].text, events[1].subject) == (
        'Diagnostic error: left motor: hot',
        'left motor',
    )
    assert events[1].attributes == {'text': '91', 'hardware_id': 'm1'}


def test_a_flapping_component_hides_neither_its_first_error_nor_another_component(robot):
    play(robot, '/diagnostics', diagnostics, [1, 0] * 50 + [2], 10)
    robot.send('/diagnostics', diagnostics(START + 11, 1, 'lidar'), START + 11)
    robot.perception.tick(START + 13)
    latest = robot.memory.recall(order='latest', k=2).hits
    assert [hit.episode.subject for hit in latest] == ['lidar', 'left motor']
    assert latest[1].episode.labels == ('diagnostic_error',)
    assert len(robot.memory) < 16


def test_the_node_does_not_remember_its_own_complaints(robot):
    robot.send('/diagnostics', diagnostics(START, 2, hardware_id='memory_node'), START)
    robot.send('/rosout', log(START, 'Disk full', name='robot1.memory_node'), START)
    assert robot.episodes() == []


def test_aggregated_diagnostics_are_left_out_beside_the_original(robot):
    topics = dict.fromkeys(['/diagnostics', '/diagnostics_agg'], diagnostics(0, 0).__msgtype__)
    assert list(robot.perception.choose(topics).values()) == ['', 'repeats /diagnostics']


def ros1_log(stamp, text, level):
    kind = 'rosgraph_msgs/msg/Log'
    fields = {'level': level, 'name': '/planner', 'msg': text, 'file': '', 'line': 0}
    return SimpleNamespace(__msgtype__=kind, header=header(stamp), **fields)


@pytest.mark.parametrize(
    ('maker', 'levels'), [(log, [10, 20, 30, 40, 50]), (ros1_log, [1, 2, 4, 8, 16])]
)
def test_errors_and_fatals_are_kept_and_lesser_lines_are_not(robot, maker, levels):
    play(robot, '/rosout', lambda stamp, level: maker(stamp, 'No path', level), levels, 1)
    assert labels(robot) == ['log_error', 'log_fatal']
    assert [event.importance >= 0.8 for event in robot.episodes()] == [False, True]


def test_errors_that_differ_only_in_numbers_are_one_episode_until_they_pause(robot):
    lines = [f'Goal 3fa{n:03x} is {(n - 9) * 0.37:.2f} m off' for n in range(100)]
    play(robot, '/rosout', log, lines, 10)
    play(robot, '/rosout', log, [lines[0], 'No path'], 1, start=600)
    first, again, other = robot.episodes()
    assert (first.seen_count, first.last_seen) == (100, pytest.approx(START + 9.9))
    assert (again.seen_count, other.text) == (1, 'Error from planner: No path')


def test_a_flood_of_different_errors_is_counted_and_lets_a_fatal_through(robot):
    play(robot, '/rosout', log, [f'Bad {"x" * n}' for n in range(200)], 100)
    robot.send('/rosout', log(START + 2, 'Out of memory', 50), START + 2)
    assert texts(robot)[-1] == 'Fatal error from planner: Out of memory'
    assert len(robot.memory) < 35
    assert sum(event.seen_count for event in robot.episodes()) == 201
