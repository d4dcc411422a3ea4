import numpy as np
import pytest
from robot import START, Robot

from memory_node import Pose
from memory_node.perception import pipeline
from memory_node.perception.sense import Sense, TopicReader
from memory_node.simulation import messages

ODOM, TF, IMAGE = 'nav_msgs/msg/Odometry', 'tf2_msgs/msg/TFMessage', 'sensor_msgs/msg/Image'
TEXT = 'std_msgs/msg/String'
TOPICS = {'/odom': ODOM, '/tf': TF, '/camera/image_raw': IMAGE, '/notes': TEXT}


def under(namespace):
    return {namespace + topic: kind for topic, kind in TOPICS.items()}


def chosen(robot, types, namespace):
    return {topic for topic, why in robot.perception.choose(types, namespace).items() if not why}


@pytest.mark.parametrize(
    ('ours', 'theirs', 'node'),
    [
        ('/robot2', '/robot1', '/robot2'),
        ('/bob', '/alice', '/bob'),
        ('/bob', '', '/bob'),
        ('/bob', '/alice', '/bob/memory'),
        ('/fleet/b', '/fleet/a', '/fleet/b'),
    ],
)
def test_another_robots_topics_are_left_out_and_the_sites_are_kept(memory, ours, theirs, node):
    kept = under(ours) | {'/door/status': TEXT, '/announcements': TEXT}
    assert chosen(Robot(memory), kept | under(theirs), node) == kept.keys()


def test_a_robot_named_like_ours_is_left_out_before_ours_is_up(memory):
    assert not chosen(Robot(memory), under('/robot2'), '/robot1')


def test_a_node_in_a_namespace_of_its_own_takes_the_one_robot(memory):
    types = TOPICS | {'/zed/odom': ODOM, '/memory/notes': TEXT}
    assert chosen(Robot(memory), types, '/memory') == types.keys()


def test_another_robots_topic_is_taken_when_it_is_named(open_memory):
    robot = Robot(open_memory(topics=['auto', '/robot2/notes']))
    assert chosen(robot, under('/robot2'), '/robot1') == {'/robot2/notes'}


def test_a_robot_that_proves_to_be_another_no_longer_gives_the_pose(memory):
    robot = Robot(memory)
    assert chosen(robot, {'/alice/odom': ODOM}, '/bob')
    robot.perception.feed('/alice/odom', messages.odometry(START, Pose(7, 7)), START)
    assert chosen(robot, under('/alice') | under('/bob'), '/bob') == under('/bob').keys()
    assert robot.perception.here() is None


@pytest.mark.parametrize(
    ('settings', 'kind'),
    [
        ({'states': ['{topic: /door, subject: door}']}, 'state'),
        ({'translators': [f'/door={__name__}:translate']}, 'event'),
    ],
)
def test_text_that_a_rule_explains_is_not_also_a_note(open_memory, settings, kind):
    robot = Robot(open_memory(**settings))
    robot.send('/door', messages.string('open'), START)
    assert [episode.kind for episode in robot.episodes()] == [kind]


def translate(message):
    return {'text': f'The door is {message.data}'}


def test_a_reader_that_fails_does_not_keep_a_message_from_the_others(open_memory):
    rule = '{topic: /odom, field: twist.twist.linear.x, above: 1}'
    robot = Robot(open_memory(watch=[rule]))
    message = messages.odometry(START, Pose(0, 0), speed=2.0)
    message.pose.pose.position.x = np.nan
    robot.send('/odom', message, START)
    assert [episode.labels for episode in robot.episodes()] == [('threshold',)]
    counts = robot.perception.counts['/odom']
    assert (counts.received, counts.skipped) == (1, {'pose is not finite': 1})


class Bumpers(Sense):
    def readers(self, info):
        is_bumper = info.type_name == 'std_msgs/msg/Bool' and 'bumper' in info.topic
        return [BumperReader(info.topic, self.context)] if is_bumper else []


class BumperReader(TopicReader):
    def read(self, message):
        if not message.data:
            return 'not pressed'
        self.emit(self.time_of(message), kind='event', text='Bumper pressed')
        return None


def test_a_new_sense_needs_only_to_be_listed(memory, monkeypatch):
    monkeypatch.setattr(pipeline, 'SENSES', [*pipeline.SENSES, Bumpers])
    robot = Robot(memory)
    robot.send('/odom', messages.odometry(START, Pose(3, 4, frame='odom')), START)
    for pressed in (False, True):
        robot.send('/bumper', messages.make('std_msgs/Bool', pressed), START)
    (event,) = robot.episodes()
    assert (event.text, event.source, event.pose.x) == ('Bumper pressed', '/bumper', 3)
    assert robot.perception.counts['/bumper'].skipped == {'not pressed': 1}
