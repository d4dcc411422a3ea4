import io
import math
import os
import signal
import wave
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from geometry_msgs.msg import PoseStamped
from rclpy.serialization import deserialize_message, serialize_message
from robot import scenery
from sensor_msgs.msg import NavSatFix, NavSatStatus
from waiting import until

from memory_node import Geo, InvalidInputError, Link, NotFoundError, Pose, srv
from memory_node.calls import CALLS
from memory_node.msg import ErrorCode
from memory_node.results import Procedure
from memory_node.ros.client import AsyncMemoryClient
from memory_node.ros.conversions import messages
from memory_node.ros.conversions.calls import read_response

# With simulated time and no /clock, the node's present stands still, and so does its wording.
STILL = {'use_sim_time': True, 'activation_weight': 0}
LESSON = 'What did I try when docking last failed, and what worked?'
QUESTIONS = (
    'Where did I last see a pallet?',
    'Is the north corridor still blocked?',
    LESSON,
    'How do I get to the loading bay?',
    'How often does docking succeed?',
    'Did I see a giraffe within 2 m of 90, 90?',
    'What happened within 3 m of here?',
)


@pytest.fixture
def history(open_memory):
    """Fills the store, and gives its ids by text."""
    corridor = {'subject': 'north corridor', 'target': Pose(5, 0), 'extent': 1}
    dock = {'kind': 'action', 'subject': 'dock', 'pose': Pose(20, 5)}
    drive = {'kind': 'action', 'subject': 'navigate', 'outcome': 'succeeded', 'pose': Pose(20, 0)}
    episodes = [
        {'text': 'loading bay', 'kind': 'place', 'pose': Pose(20, 0), 'extent': 6},
        {'text': 'way free', 'state': 'clear', **corridor},
        {'text': 'pallet by the wall', 'pose': Pose(0, 0)},
        {'text': 'pallet on a rack', 'pose': Pose(10, 0, yaw=1)},
        {'text': 'drove over', **drive},
        {'text': 'too fast', 'outcome': 'failed', **dock},
        {'text': 'skewed', 'outcome': 'failed', **dock},
        {'text': 'slowly', 'outcome': 'succeeded', **dock},
        {'text': 'crate in the way', 'state': 'blocked', **corridor},
    ]
    with open_memory(use_sim_time=True) as memory:
        ids = memory.remember_many([e | {'stamp': 10 * n + 10} for n, e in enumerate(episodes)])
        memory.amend(ids[7], links=[Link('follows', ids[6])])
    return {episode['text']: id for episode, id in zip(episodes, ids, strict=True)}


def tone(hertz):
    samples = 9000 * np.sin(np.arange(16000) * math.tau * hertz / 16000)
    file = io.BytesIO()
    with wave.open(file, 'wb') as out:
        out.setparams((1, 2, 16000, 0, 'NONE', ''))
        out.writeframes(samples.astype('<i2').tobytes())
    return file.getvalue()


def test_each_request_at_its_defaults_equals_the_python_call(
    history, start_node, peer, open_memory
):
    start_node(**STILL)
    local = open_memory(read_only=True, clock=lambda: 0.0, **STILL)
    for name, fields in [
        *(('ask', {'question': question}) for question in QUESTIONS),
        ('state', {'subject': 'north corridor'}),
        ('state', {'subject': 'the moon'}),
        ('lesson', {'subject': 'dock'}),
        ('outcomes', {}),
        ('outcomes', {'subject': 'dock'}),
        ('attempts', {'goal': 'dock'}),
        ('route', {'place': 'loading bay'}),
        ('context', {'id': history['skewed']}),
    ]:
        response = peer.call(getattr(srv, name.title()), name, **fields)
        result = read_response(CALLS[name], response)
        assert (response.error_msg, result) == ('', getattr(local, name)(**fields)), fields
    route = peer.call(srv.Route, 'route', place='loading bay')
    assert (route.has_path, route.path.header.frame_id) == (True, 'map')
    assert [step.pose.position.x for step in route.path.poses] == [0, 10, 20]
    assert [state.value for state in route.blocked_by] == ['blocked']
    lesson = peer.call(srv.Ask, 'ask', question=LESSON)
    assert [hit.episode.text for hit in lesson.hits] == ['too fast', 'skewed', 'slowly']
    assert (lesson.has_lesson, lesson.lesson.has_fix, lesson.has_state) == (True, True, False)


def test_the_client_carries_each_argument_and_each_finding(history, start_node, client):
    start_node(**STILL)
    assert client.state('north corridor', at=20).value == 'clear'
    assert not client.state('north corridor', namespaces='elsewhere').known
    assert client.lesson('dock').fix.text == 'slowly'
    assert client.lesson('navigate') is client.route('the moon') is None
    assert client.route('loading bay').poses[1] == Pose(10, 0, yaw=1)
    assert client.outcomes('dock', place='loading bay').success_rate == pytest.approx(1 / 3)
    assert client.attempts('dock', near='loading bay', k=1).outcomes.failed == 2
    assert client.attempts('dock', near=Pose(0, 0), radius=1).verdict == 'none'
    around = client.context(history['skewed'], k=1, kinds='action')
    assert [e.text for e in (*around.before, *around.chain)] == ['too fast', 'slowly']
    assert client.ask('What happened within 1 m of here?', here=Pose(10, 0)).count == 1
    assert [hit.superseded for hit in client.recall('north corridor').hits[:2]] == [False, True]
    assert client.recall('giraffe', near=Pose(90, 90)).visited is False
    assert client.recall(near='loading bay', outcome='failed').count == 2
    hum, _, again = (client.remember(audio=tone(hertz)) for hertz in (200, 3000, 200))
    client.flush()
    assert {hit.episode.id for hit in client.recall(audio=tone(200), k=2).hits} == {hum, again}
    assert client.recall(like=hum).hits[0].episode.id == again
    with pytest.raises(NotFoundError, match='attic'):
        client.recall(near='attic')
    with pytest.raises(InvalidInputError, match='subject'):
        client.state(7)


def test_a_lessons_procedure_survives_the_wire(history, open_memory):
    procedure = Procedure(
        'id',
        'dock',
        'skewed',
        ['back off'],
        ['contact'],
        ['push'],
        3,
        1,
        'approved',
        {'tries': '2'},
        ['a'],
        'Back off.',
    )
    lesson = replace(open_memory(read_only=True).lesson('dock'), procedure=procedure)
    response = srv.Lesson.Response()
    messages.write_result(response, lesson)
    received = deserialize_message(serialize_message(response), srv.Lesson.Response)
    assert read_response(CALLS['lesson'], received) == lesson


def test_here_is_the_robots_fix_until_it_has_a_pose(start_node, client, peer):
    start_node()
    client.remember('mast', geo=Geo(48, 11))
    client.remember('crate', pose=Pose(7, 0))
    question = 'What happened within 3 m of here?'
    assert 'not known' in client.ask(question).summary
    pose = PoseStamped()
    pose.header.frame_id, pose.pose.position.x = 'map', 8.0
    for topic, message, text in [
        ('/fix', NavSatFix(latitude=48.0, longitude=11.0, status=NavSatStatus(status=0)), 'mast'),
        ('/pose', pose, 'crate'),
    ]:
        publisher = peer.publisher(type(message), topic)

        def is_near(publisher=publisher, message=message, text=text):
            message.header.stamp = peer.node.get_clock().now().to_msg()
            publisher.publish(message)
            return text in [hit.episode.text for hit in client.ask(question).hits]

        assert until(is_near)


def test_bad_questions_get_a_code_and_a_cause_and_the_node_goes_on(start_node, peer):
    start_node()
    invalid, absent = ErrorCode.INVALID_INPUT, ErrorCode.NOT_FOUND
    noise = messages.octets(b'not a sound')
    for kind, fields, code, cause in [
        (srv.Ask, {}, invalid, 'empty'),
        (srv.Ask, {'question': 'x' * 2000}, ErrorCode.OVER_LIMIT, 'limit'),
        (srv.Ask, {'question': 'x', 'has_here': True, 'has_here_geo': True}, invalid, 'only one'),
        (srv.Ask, {'question': 'x', 'has_deadline': True, 'deadline': math.nan}, invalid, 'NaN'),
        (srv.State, {}, invalid, 'empty'),
        (srv.Lesson, {'subject': ' '}, invalid, 'empty'),
        (srv.Outcomes, {'place': 'x' * 300}, ErrorCode.OVER_LIMIT, 'limit'),
        (srv.Attempts, {'goal': 'x', 'near_place': 'attic'}, absent, 'attic'),
        (srv.Attempts, {'goal': 'x', 'has_radius': True}, invalid, 'needs near'),
        (srv.Route, {}, invalid, 'empty'),
        (srv.Context, {'id': 'nope'}, absent, 'nope'),
        (srv.Recall, {'like': 'nope'}, absent, 'nope'),
        (srv.Recall, {'audio': noise}, invalid, 'WAV'),
        (srv.Recall, {'has_near': True, 'near_place': 'attic'}, invalid, 'only one'),
        (srv.Remember, {'audio': noise}, invalid, 'WAV'),
    ]:
        response = peer.call(kind, kind.__name__.lower(), **fields)
        assert (response.error_code, cause in response.error_msg) == (code, True), (kind, fields)
    peer.call(srv.Remember, 'remember', text='a crate')  # An empty memory could not say no.
    assert peer.call(srv.Ask, 'ask', question='Have I seen a pallet?').verdict == 'none'


def test_questions_that_wait_for_the_image_model_hold_up_no_other(start_node, client, models):
    node = start_node(**models)
    client.remember(image=scenery(0))
    client.remember(subject='gate', state='open')
    client.flush()
    tasks = Path(f'/proc/{node.process.pid}/task').glob('*/children')
    (child,) = (int(pid) for file in tasks for pid in file.read_text().split())
    os.kill(child, signal.SIGSTOP)
    try:
        with AsyncMemoryClient(timeout=60) as other:
            other.state('gate').result()
            slow = [
                other.ask('Where did I last see a purple zeppelin?'),
                other.ask('What happened within 2 m of the striped gazebo?'),
                other.attempts('dock', image=scenery(1)),
            ]
            assert other.ask('Is the gate still open?').result().state.value == 'open'
            assert other.ask('Have I seen a green narwhal?', deadline=0.2).result().skipped
            assert not any(pending.done() for pending in slow)
    finally:
        os.kill(child, signal.SIGKILL)
