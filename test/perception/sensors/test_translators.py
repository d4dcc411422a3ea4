import sys
from types import ModuleType

import pytest
from perception.sensors.sensor_messages import data, play, texts
from robot import Robot, scenery

from memory_node.errors import InvalidInputError


@pytest.fixture
def robot_using(open_memory, monkeypatch):
    def make(translator, source='std_msgs/msg/Int32', **settings):
        module = ModuleType('my_translators')
        module.translate = translator
        monkeypatch.setitem(sys.modules, 'my_translators', module)
        return Robot(open_memory(translators=[f'{source}=my_translators:translate'], **settings))

    return make


def leak(message):
    return {'text': 'Leak', 'labels': ['leak']} if message.data else None


@pytest.mark.parametrize('source', ['std_msgs/msg/Int32', 'std_msgs/Int32', '/hull/*'])
def test_a_function_makes_events_and_its_unbroken_repeats_are_one(robot_using, source):
    robot = robot_using(leak, source)
    play(robot, '/hull/leak', data('Int32'), [0, 1, 1, 1, 0, 1], 10)
    assert [(e.kind, e.labels, e.seen_count) for e in robot.episodes()] == [
        ('event', ('leak',), 3),
        ('event', ('leak',), 1),
    ]


def test_a_class_is_made_once_for_each_topic(robot_using):
    class Total:
        total = 0

        def __call__(self, message):
            self.total += message.data
            return {'text': f'Total {self.total}'}

    robot = robot_using(Total)
    play(robot, '/a', data('Int32'), [1, 2], 1)
    play(robot, '/b', data('Int32'), [5], 1, start=2)
    assert texts(robot) == ['Total 1', 'Total 3', 'Total 5']


def test_a_list_of_states_is_followed_subject_by_subject(robot_using):
    def bays(message):
        return [{'subject': f'bay {n}', 'state': str(message.data >> n & 1)} for n in range(2)]

    robot = robot_using(bays)
    play(robot, '/bays', data('Int32'), [0, 1, 1, 0], 1)
    assert [e.text for e in robot.episodes(subject='bay 0')] == [f'bay 0 is {n}' for n in '010']
    assert [e.seen_count for e in robot.episodes(subject='bay 1', kinds='state')] == [4]


def test_a_translator_may_return_a_picture(robot_using):
    robot = robot_using(lambda message: {'image': scenery(message.data)})
    play(robot, '/a', data('Int32'), [1], 1)
    assert robot.memory.image(robot.episodes()[0].id).shape == scenery(1).shape


@pytest.mark.parametrize(
    ('failure', 'told'),
    [
        (lambda: 1 / 0, 'raised ZeroDivisionError'),
        (lambda: 'Leak', 'must be a dict'),
        (lambda: {'txt': 'Leak'}, "did you mean 'text'?"),
        (lambda: {'text': 'Leak', 'importance': 'high'}, 'importance must be a number'),
    ],
)
def test_a_translators_failures_are_counted_and_survived(robot_using, failure, told):
    robot = robot_using(lambda message: leak(message) or failure())
    play(robot, '/a', data('Int32'), [0, 0, 1], 1)
    [warning] = robot.warnings
    assert told in warning and 'my_translators:translate' in warning
    assert (texts(robot), robot.perception.counts['/a'].skipped.total()) == (['Leak'], 2)


@pytest.mark.parametrize(
    ('target', 'told'),
    [('no_such_module:f', 'PYTHONPATH'), ('math:nope', 'no attribute'), ('math:pi', 'not a func')],
)
def test_a_translator_that_cannot_be_loaded_is_an_error_that_names_it(open_memory, target, told):
    with pytest.raises(InvalidInputError, match=f'{target}.*{told}'):
        Robot(open_memory(translators=[f'a/msg/B={target}']))
