from types import SimpleNamespace

import numpy as np
import pytest
from perception.sensors.sensor_messages import (
    battery,
    diagnostics,
    incidents,
    labels,
    log,
    play,
    run,
    texts,
)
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


def words(count, length=1):
    letters = np.random.default_rng(0).choice(list('ghjkmnpqsvwxz'), (count, length, 6))
    return [' '.join(map(''.join, line)) for line in letters]


@pytest.mark.parametrize('levels', [(2, 0), (0, 2)])
def test_an_ok_of_the_same_name_does_not_end_an_error(robot, levels):
    def both(stamp, t):
        message = diagnostics(stamp, levels[0])
        message.status += diagnostics(stamp, levels[1]).status
        return message

    run(robot, 20, 1, diagnostics=both)
    assert labels(robot) == ['diagnostic_error']


@pytest.mark.parametrize(('period', 'most'), [(1, 1), (2, 1), (10, 2), (45, 2)])
def test_flapping_ends_as_one_episode_and_then_recovers(robot, period, most):
    def flapping(stamp, t):
        return diagnostics(stamp, 2 * (t < 900 and t // period % 2 == 0))

    run(robot, 1200, 1, diagnostics=flapping)
    assert len(incidents(robot)) == most
    assert sum(one.seen_count for one in incidents(robot)) == 450 / period
    last = robot.episodes()[-1]
    assert (last.labels, last.stamp - START) == (('diagnostic_ok',), 900 - period)


def test_a_flapping_component_is_not_called_well_at_a_flush(robot):
    play(robot, '/diagnostics', diagnostics, [2, 0] * 10, 2)
    assert labels(robot) == ['diagnostic_error']


@pytest.mark.parametrize('flood', [[f'position error {n} mm' for n in range(300)], words(300)])
def test_a_new_cause_in_a_component_that_floods_is_stored(robot, flood):
    lines = [*flood, 'encoder cable is loose', *flood]
    play(robot, '/diagnostics', lambda stamp, text: diagnostics(stamp, 2, text=text), lines, 20)
    assert texts(robot).count('Diagnostic error: left motor: encoder cable is loose') == 1
    assert len(texts(robot)) <= 14


def test_slow_flapping_with_ever_new_words_is_bounded(robot):
    lines = words(100)
    run(
        robot,
        800,
        1,
        diagnostics=lambda s, t: diagnostics(s, 2 * (t % 8 < 4), text=lines[int(t // 8)]),
    )
    assert len(incidents(robot)) <= 10 + 800 / 30
    assert labels(robot).count('diagnostic_ok') <= len(incidents(robot))


def test_two_causes_of_one_name_that_last_are_stored_once_each(robot):
    lines = ['hot', 'stalled'] * 50
    play(robot, '/diagnostics', lambda stamp, text: diagnostics(stamp, 2, text=text), lines, 1)
    assert len(texts(robot)) == 2


@pytest.mark.parametrize(
    ('flood', 'new'),
    [
        ('Drive failed with code 17', 'Drive failed with code 42'),
        ('Fault 0x10 after {n} ms', 'Fault 0x20 after 5 ms'),
        ('Motor 1 is at {n}.5 C', 'Motor 2 is at 80.5 C'),
        ('Cannot open /dev/ttyUSB0, try {n}', 'Cannot open /dev/ttyUSB1, try 1'),
        ('Failed to load tile {word}', 'Failed to load motor firmware'),
        ('Lost {word}', 'Brake released'),
        ('Request id {n} timed out', 'Brake released'),
    ],
)
def test_a_flood_in_the_log_hides_no_other_cause_of_its_node(robot, flood, new):
    lines = [flood.format(n=n, word=word) for n, word in enumerate(words(400))]
    play(robot, '/rosout', log, [*lines[:200], new, *lines[200:]], 50)
    assert f'Error from planner: {new}' in texts(robot)
    assert len(texts(robot)) <= 11


def test_a_log_of_random_lines_is_bounded(robot):
    play(robot, '/rosout', log, words(1000, 5), 100)
    assert len(texts(robot)) < 70


def test_the_aggregators_groups_do_not_repeat_a_fault(robot):
    message = diagnostics(START, 2, '/Robot/Motors/left')
    for group in ('/Robot', '/Robot/Motors'):
        message.status += diagnostics(START, 2, group, '', 'Error').status
    robot.send('/diagnostics_agg', message, START)
    assert [one.subject for one in robot.episodes()] == ['/Robot/Motors/left']


@pytest.mark.parametrize(('name', 'count'), [('Battery', 1), ('left motor', 2)])
def test_a_flat_battery_and_its_diagnostic_are_one_incident(robot, name, count):
    play(robot, '/battery', battery, [0.105, 0.1, 0.095], 1)
    robot.send('/diagnostics', diagnostics(START + 3, 2, name), START + 3)
    assert len(incidents(robot)) == count
