"""Ingest says what to do about a topic that looks useful, and doing it works."""

import struct

import pytest
from bags.made_bags import START_NS, cdr, write_mcap_topics

from memory_node.bags.contents import RawMessage
from memory_node.bags.decoder import Decoder
from memory_node.bags.ingest import ingest
from memory_node.bags.installed_types import with_installed_definition
from memory_node.bags.reader import Bag
from memory_node.cli.settings import load
from memory_node.memory import Memory
from memory_node.simulation import messages

NO_MODELS = ['text_model=none', 'image_model=none']
CDR = b'\0\1\0\0'
NOTES = '/notes', 'std_msgs/msg/String', '', [(START_NS, cdr(messages.string('Shift begins')))]


def rows(*bodies):
    return [(START_NS + n * 10**9, CDR + body) for n, body in enumerate(bodies)]


@pytest.fixture(autouse=True)
def install(tmp_path, monkeypatch):
    monkeypatch.setenv('AMENT_PREFIX_PATH', str(tmp_path))

    def install(file, text):
        (tmp_path / 'share' / file).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / 'share' / file).write_text(text)

    return install


@pytest.fixture
def bag_of(tmp_path):
    return lambda *topics: write_mcap_topics(tmp_path / 'bag.mcap', [NOTES, *topics])


def warnings(bag, store, **options):
    return ingest(bag, store, load(None, NO_MODELS)[0], **options).warnings


def follow(advice, bag, store):
    """Paste the rules into a parameter file, ingest with it, and return what it adds."""
    file = store.with_name('robot.yaml')
    file.write_text(f'/**:\n  ros__parameters:\n    {advice.partition("parameters: ")[2]}')
    config = load(file, NO_MODELS)[0]
    assert ingest(bag, store, config).warnings == []
    with Memory.open(store, config) as memory:
        hits = memory.recall(kinds=('state', 'event'), order='earliest').hits
    return [hit.episode.text for hit in hits]


def test_a_bumper_without_a_definition_is_led_to_rules_that_work(bag_of, install, store):
    bag = bag_of(('/bump', 'acme/msg/Switches', '', rows(b'\0\0\7', b'\0\1\10')))
    (advice,) = warnings(bag, store.with_name('first'))
    assert 'cannot read /bump' in advice and 'Source a workspace that has acme' in advice
    install('acme/msg/Switches.msg', 'uint8 PRESSED=1\nSide left\nacme/Side y\nuint8 seq')
    install('acme/msg/Side.msg', '# One switch\nuint8 on')
    (advice,) = warnings(bag, store)
    stored = follow(advice, bag, store)
    assert sorted(stored) == ['bump left on is 0', 'bump y on is 0', 'bump y on is 1']


@pytest.mark.parametrize(
    ('topic', 'type_name', 'definition', 'bodies', 'expected'),
    [
        ('/e_stop/state', 'acme/msg/Flag', 'bool data', [b'\0', b'\1'], 'e stop state is true'),
        ('/base', 'acme/msg/MotorFault', 'uint8 code', [b'\0', b'\x2a'], 'base is 42'),
        (
            '/bumper',
            'acme/msg/Force',
            'float32 newtons',
            [struct.pack('<f', force) for force in [0, 1] * 20 + [50]],
            'bumper unusually high: 50',
        ),
    ],
)
def test_the_suggested_rule_records_the_topic(
    bag_of, store, topic, type_name, definition, bodies, expected
):
    bag = bag_of((topic, type_name, definition, rows(*bodies)))
    (advice,) = warnings(bag, store)
    assert follow(advice, bag, store)[-1].startswith(expected)


def test_a_list_of_faults_needs_a_translator(bag_of, store):
    (advice,) = warnings(bag_of(('/faults', 'acme/msg/L', 'uint8[] all', rows(bytes(4)))), store)
    assert advice.endswith('#translators')


def test_topics_that_are_rightly_ignored_get_no_advice(bag_of, store):
    byte = rows(b'\0')
    bag = bag_of(
        ('/accel', 'acme/msg/Accel', '', byte),
        ('/default_mode', 'acme/msg/Mode', 'uint8 mode', byte),
        ('/clear_errors', 'std_msgs/msg/Bool', '', byte),
        ('/bumper/led', 'acme/msg/Led', 'bool lit', byte),
        ('/tracking_error', 'std_msgs/msg/Float32', '', rows(bytes(4))),
        ('/bumper_points', 'geometry_msgs/msg/Polygon', '', rows(bytes(4))),
        ('/estop', 'acme/msg/Stop', '', byte),
    )
    assert warnings(bag, store, topics=['!/estop']) == []


def test_feedback_is_read_once_its_action_is_installed(bag_of, install, store):
    feedback = rows(bytes(16) + struct.pack('<f', 2.5))
    topic = '/dock/_action/feedback'
    bag = bag_of((topic, 'acme/action/Dock_FeedbackMessage', '', feedback))
    (advice,) = warnings(bag, store)
    assert f'cannot read {topic}' in advice and 'rule' not in advice
    install('acme/action/Dock.action', 'string dock\n---\nbool docked\n---\nGap gap')
    install('acme/msg/Gap.msg', 'float32 metres')
    raw = RawMessage(with_installed_definition(Bag(bag).topics[topic]), *feedback[0])
    assert Decoder().decode(raw).feedback.gap.metres == 2.5


def test_a_server_without_its_hidden_topics_gets_the_command(bag_of, store):
    name = b'robot1.bt_navigator\0'
    line = bytes(8) + b'\x14\0\0\0' + struct.pack('<I', len(name)) + name
    log = '/rosout', 'rcl_interfaces/msg/Log', '', rows(line + b'\1\0\0\0\0\0\0\0' * 3 + bytes(4))
    plan = '/robot1/plan', 'nav_msgs/msg/Path', '', []
    for trace, named in ((log, 'the log of robot1.bt_navigator'), (plan, '/robot1/plan')):
        (advice,) = warnings(bag_of(trace), store.with_name(trace[0][-4:]))
        assert named in advice and advice.endswith('ros2 bag record --all --include-hidden-topics')
    status = '/spin/_action/status', 'action_msgs/msg/GoalStatusArray', '', []
    assert warnings(bag_of(log, plan, status), store) == []
