import math

import numpy as np
import pytest
from perception.sensors.sensor_messages import battery, data, diagnostics, labels, play, texts
from robot import START, Robot

from memory_node import Config, Pose
from memory_node.errors import InvalidInputError

CORRIDOR = (
    '{topic: /north_corridor/blocked, field: data, subject: north corridor, '
    'values: {true: blocked, false: clear}, valid_for: 3600}'
)


@pytest.fixture
def robot_with(open_memory):
    return lambda **settings: Robot(open_memory(**settings))


def states(robot):
    return [episode.state for episode in robot.episodes(kinds='state')]


def test_an_unchanged_state_extends_its_episode(robot_with):
    robot = robot_with(states=[CORRIDOR], topics=['/camera'])
    play(robot, '/north_corridor/blocked', data('Bool'), [True] * 50 + [False] * 3, 1)
    blocked, clear = robot.episodes()
    assert (blocked.text, blocked.subject) == ('north corridor is blocked', 'north corridor')
    assert (blocked.kind, blocked.state, blocked.valid_for) == ('state', 'blocked', 3600)
    assert (blocked.last_seen, blocked.seen_count, clear.seen_count) == (START + 49, 50, 3)


@pytest.mark.parametrize('rate', [1000, math.inf])
def test_every_change_of_state_is_an_episode_however_fast(robot_with, rate):
    robot = robot_with(states=[CORRIDOR])
    play(robot, '/north_corridor/blocked', data('Bool'), [True, False] * 30, rate)
    assert states(robot) == ['blocked', 'clear'] * 30


def test_a_state_never_lapses_while_it_is_reported_and_is_new_after_a_silence(robot_with):
    robot = robot_with(states=['{topic: door, subject: door, valid_for: 2}'])
    for step in range(100):
        now = START + step / 10
        robot.send('/door', data('Bool')(now, True), now)
        if step > 10:
            assert now - robot.memory.recall(subject='door').hits[0].episode.last_seen < 2
    robot.send('/door', data('Bool')(0, True), START + 13)
    assert [episode.seen_count for episode in robot.episodes()] == [100, 1]


def test_a_state_whose_episode_was_forgotten_is_stored_again(robot_with):
    robot = robot_with(states=[CORRIDOR])
    play(robot, '/north_corridor/blocked', data('Bool'), [True], 1)
    robot.memory.forget(robot.episodes()[0].id)
    play(robot, '/north_corridor/blocked', data('Bool'), [True] * 20, 1, start=1)
    assert states(robot) == ['blocked']


@pytest.mark.parametrize(
    ('kind', 'rule', 'values', 'told'),
    [
        ('Bool', 'values: {true: on, false: no}', [True, False], ['on', 'no']),
        ('Bool', 'values: {On: lit, off: dark}', [True, False], ['lit', 'dark']),
        ('String', 'values: {on: lit}', ['ON', '', 'Broken '], ['lit', 'Broken']),
        ('UInt8', 'values: {0: free, 1: busy, 2: busy}', [0, 1, 2, 7], ['free', 'busy', '7']),
        ('Byte', 'values: {2: jammed}', [b'\2'], ['jammed']),
        ('Float32', 'below: 10', [12.0, 9.0, math.nan, 11.0], ['normal', 'low', 'normal']),
        (
            'Float32',
            'above: 0.5, hysteresis: 0.1, values: {true: open, false: shut}',
            [0.0, 0.51, 0.49, 0.52, 0.45, 0.3, 0.49],
            ['shut', 'open', 'shut'],
        ),
    ],
)
def test_fields_of_each_kind_become_states(robot_with, kind, rule, values, told):
    robot = robot_with(states=[f'{{topic: /bay, subject: bay, {rule}}}'])
    play(robot, '/bay', data(kind), values, 1)
    assert states(robot) == told


def test_a_state_may_say_where_the_thing_is(robot_with):
    robot = robot_with(states=['{topic: /door, subject: door, target: [3, -4.5], extent: 1}'])
    play(robot, '/door', data('Bool'), [True], 1)
    [door] = robot.episodes(near=Pose(3, -4), radius=1)
    assert (door.target.x, door.target.y, door.extent) == (3, -4.5, 1)


def test_a_watched_number_crosses_its_limits_with_hysteresis(robot_with):
    robot = robot_with(watch=['{topic: /motor/heat, above: 80, below: 0, unit: °C}'])
    values = [70, 81, 79, 82, math.nan, 78, 60, 60, -5]
    play(robot, '/motor/heat', data('Float64'), map(float, values), 1)
    assert texts(robot) == [
        'motor heat too high: 81 °C, above 80 °C',
        'motor heat back to normal: 60 °C',
        'motor heat too low: -5 °C, below 0 °C',
    ]


def test_a_watched_number_may_have_to_stay_over_its_limit(robot_with):
    robot = robot_with(watch=['{topic: /amps, above: 5, hold: 1.5, importance: 0.9}'])
    play(robot, '/amps', data('Int32'), [1, 9, 1, 9, 9, 9], 1)
    assert [(event.stamp - START, event.importance) for event in robot.episodes()] == [(3, 0.9)]


def test_a_z_score_finds_each_spike_and_follows_a_drift(robot_with):
    robot = robot_with(watch=['{topic: /amps, z: 5, window: 20}'])
    values = np.random.default_rng(0).normal(np.linspace(2, 4, 3000), 0.1)
    values[[1000, 1050]] += (100, 1.5)
    play(robot, '/amps', data('Float64'), values, 10)
    assert labels(robot) == ['anomaly', 'normal'] * 2
    assert [event.stamp - START for event in robot.episodes(labels='anomaly')] == [100, 105]


def test_a_path_reaches_into_lists(robot_with):
    robot = robot_with(states=['{topic: /health, field: status[0].message, subject: motor}'])
    play(robot, '/health', diagnostics, [0], 1)
    assert texts(robot) == ['motor is hot']


@pytest.mark.parametrize(
    ('field', 'advice'),
    [
        ('voltge', "did you mean 'voltage'?"),
        ('header', 'add one of its fields: stamp, frame_id'),
        ('cell_voltage.3', 'a list of 0'),
        ('location', 'is text, not a number'),
    ],
)
def test_a_wrong_field_is_reported_once_and_silences_nothing_else(robot_with, field, advice):
    rules = [f'{{topic: /battery, field: {name}, below: 30}}' for name in (field, 'voltage')]
    robot = robot_with(watch=rules)
    play(robot, '/battery', battery, [0.15] * 5, 1)
    [warning] = robot.warnings
    assert advice in warning and '/battery' in warning
    assert sorted(labels(robot)) == ['battery_low', 'threshold']


@pytest.mark.parametrize(
    ('name', 'entry', 'advice'),
    [
        ('watch', '{topic: /a, abov: 3}', "did you mean 'above'?"),
        ('watch', '{topic: /a}', 'give above, below or z'),
        ('watch', '{above: 3}', 'topic is missing'),
        ('watch', '{topic: /a, above: hot}', 'above must be a number'),
        ('watch', '{topic: /a, above: nan}', 'above must be finite'),
        ('watch', '{topic: /a, above: 1, below: 2}', 'below must be less'),
        ('watch', '{topic: /a', 'YAML map'),
        ('states', '{topic: /a}', 'subject is missing'),
        ('states', '{topic: /a, subject: [b]}', 'subject must be a string'),
        ('states', '{topic: /a, subject: b, target: 3}', 'target must be [x, y]'),
        ('states', '{topic: /a, subject: b, values: open}', 'values must be a map'),
        ('states', '{topic: /a, subject: b, above: 1, values: {high: up}}', "'true', 'false'"),
        ('translators', 'my_module:translate', 'my_pkg/msg/Type=my_module:function'),
    ],
)
def test_a_bad_rule_is_refused_with_its_entry(name, entry, advice):
    with pytest.raises(InvalidInputError) as raised:
        Config(**{name: [entry]})
    assert all(part in str(raised.value) for part in (name, entry, advice))
