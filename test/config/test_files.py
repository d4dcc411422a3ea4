from pathlib import Path

import pytest
import rclpy

from memory_node import Config, InvalidInputError
from memory_node.cli.settings import load
from memory_node.config.rules import state_rule, watch_rule
from memory_node.ros.parameters import Parameters

TIDY = """\
memory_node:
  ros__parameters:
    commit_period: 2.0
    disk_budget_mb: 1000.0
    use_sim_time: true
    map_id: '3'
    topics: ['/notes']
"""
MEANT = Config(commit_period=2, disk_budget_mb=1000, use_sim_time=True, map_id='3', topics='/notes')
WAYS = {
    'tidy': TIDY.encode(),
    'whole numbers': TIDY.replace('.0', '').encode(),
    'an exponent': TIDY.replace('1000.0', '1e3').encode(),
    'quotes': TIDY.replace('2.0', '"2"').replace('true', '"True"').encode(),
    'a number for a name': TIDY.replace("'3'", '3').encode(),
    'a lone string': TIDY.replace("['/notes']", '/notes').encode(),
    'CRLF and a BOM': TIDY.replace('\n', '\r\n').encode('utf-8-sig'),
    'UTF-16': TIDY.encode('utf-16'),
    'no sections': '\n'.join(line.strip() for line in TIDY.splitlines()[2:]).encode(),
    "ROS's own parameters": f'{TIDY}    qos_overrides./tf.subscription.depth: 5\n'.encode(),
    'another node too': f'{TIDY}amcl:\n  ros__parameters:\n    alpha1: 0.2\n'.encode(),
}


@pytest.mark.parametrize('way', WAYS)
def test_a_file_means_the_same_however_it_is_written(tmp_path, way):
    (tmp_path / 'robot.yaml').write_bytes(WAYS[way])
    assert load(str(tmp_path / 'robot.yaml'), [])[0] == MEANT


@pytest.mark.parametrize(
    ('right', 'wrong', 'message'),
    [
        ('commit_period', 'comit_period', "'comit_period'; did you mean 'commit_period'"),
        ('ros__parameters', 'ros_parameters', "did you mean 'ros__parameters'"),
        ('2.0', '2 s', "commit_period must be a number, not '2 s'"),
        ("'3'", '1.10', 'map_id must be a string'),
        ('    topics', '\ttopics', 'line 7'),
    ],
)
def test_a_mistake_is_named(tmp_path, right, wrong, message):
    (tmp_path / 'robot.yaml').write_text(TIDY.replace(right, wrong))
    with pytest.raises(InvalidInputError, match=message):
        load(str(tmp_path / 'robot.yaml'), [])


NAMED = """\
/**:
  ros__parameters:
    watch:
      motor:
        above: 80
        topic: /motor
        field: effort[2]
        unit: 'N'
    states:
      door: {topic: /door, subject: door, target: [3.0, -4.5]}
      door.values: {on: lit, 1: 2, true: 'on', AUTO.LOITER: holding}
"""
IN_STRINGS = Config(
    watch=['{topic: /motor, field: effort[2], above: 80.0, unit: N}'],
    states=[
        '{topic: /door, field: data, subject: door, target: [3, -4.5], '
        'values: {true: on, on: lit, 1: 2, auto.loiter: holding}}'
    ],
)


@pytest.fixture
def read_in_memctl(tmp_path):
    def read(content, *assignments):
        (tmp_path / 'robot.yaml').write_text(content)
        return load(str(tmp_path / 'robot.yaml'), assignments)[0]

    return read


@pytest.fixture
def read_in_the_node(tmp_path, ros_domain):
    def read(content, *assignments):
        (tmp_path / 'robot.yaml').write_text(content)
        arguments = ['--ros-args', '--params-file', str(tmp_path / 'robot.yaml')]
        for assignment in assignments:
            arguments += ['-p', assignment.replace('=', ':=', 1)]
        context = rclpy.Context()
        context.init(args=[])
        node = rclpy.create_node('memory_node', context=context, cli_args=arguments)
        try:
            return Parameters(node).config()
        finally:
            node.destroy_node()
            context.shutdown()

    return read


@pytest.fixture(params=['read_in_memctl', 'read_in_the_node'])
def read(request):
    return request.getfixturevalue(request.param)


def test_named_rules_and_rules_in_strings_give_the_same_config(read):
    assert read(NAMED) == IN_STRINGS
    assert Config(**vars(IN_STRINGS)) == IN_STRINGS


def test_one_key_of_a_named_rule_can_be_overridden(read):
    config = read(NAMED, 'watch.motor.above=90', 'states.door.target=[1.0, 2.0]')
    assert watch_rule(config.watch[0]).above == 90
    assert state_rule(config.states[0]).target == (1, 2)


def test_rules_in_strings_are_added_to_named_ones(read):
    config = read(NAMED, 'watch=["{topic: /amps, z: 5}"]')
    assert config.watch == ('{topic: /amps, z: 5}', *IN_STRINGS.watch)


def test_a_list_may_lack_its_brackets_and_a_date_is_a_name(read):
    content = '/**:\n  ros__parameters:\n    topics: auto, /a\n    map_id: 2025-01-02\n'
    assert read(content) == Config(topics=['auto', '/a'], map_id='2025-01-02')


def test_null_leaves_a_setting_unset(read):
    assert read('/**: {ros__parameters: {map_id: null, disk_budget_mb: null}}') == Config()


@pytest.mark.parametrize(
    ('right', 'wrong', 'message'),
    [
        ('above', 'abov', "watch.motor: unknown key 'abov'; did you mean 'above'"),
        ('80', '80 C', "watch.motor: above must be a number, not '80 C'"),
        ('80', 'yes', 'watch.motor: above must be a number, not True'),
        ('subject: door, ', '', 'states.door: subject is missing'),
        ("'on'", 'on', 'states.door: values.true was read as true; put it in quotes'),
        ('[3.0, -4.5]', '3.0', r'states.door: target must be \[x, y\]'),
        ('      motor:\n', '', 'each rule needs a name of its own, as in watch:'),
        ('door.values', 'door.topic', 'states.door.*topic'),
    ],
)
def test_a_bad_named_rule_is_refused_with_its_name_and_the_cause(read, right, wrong, message):
    with pytest.raises(InvalidInputError, match=message):
        read(NAMED.replace(right, wrong))


@pytest.mark.parametrize(
    ('content', 'message'),
    [
        (f'{NAMED}      door: {{topic: /gate}}', 'gives states.door.topic twice'),
        ('watch: [{topic: /a, z: 5}]', 'each rule needs a name'),
        (f'{NAMED}  commit_period: 2', 'indent commit_period'),
        (f'/a/{TIDY}/b/{TIDY.replace("2.0", "3.0")}', 'a/memory_node and b/memory_node'),
    ],
)
def test_memctl_refuses_a_file_that_it_would_have_to_guess_at(read_in_memctl, content, message):
    with pytest.raises(InvalidInputError, match=message):
        read_in_memctl(content)


@pytest.mark.parametrize('name', ['memory_node', 'warehouse', 'drone', 'replay'])
def test_the_node_and_memctl_read_a_shipped_file_alike(read_in_memctl, read_in_the_node, name):
    content = (Path(__file__).parents[2] / 'config' / f'{name}.yaml').read_text()
    assert read_in_the_node(content) == read_in_memctl(content)
