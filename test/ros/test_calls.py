"""A call is declared once, and its service, clients, command and tool follow."""

import argparse
import asyncio
import inspect
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from nav_msgs.msg import Path as PathMessage

import memory_node
from memory_node import InvalidInputError, Memory, Pose, msg, srv
from memory_node.calls import CALLS, Call
from memory_node.cli import arguments
from memory_node.geometry import Geo
from memory_node.query import Scope
from memory_node.ros.client import AsyncMemoryClient, MemoryClient
from memory_node.ros.conversions import messages
from memory_node.ros.conversions.calls import CALL_SERVICES, read_request, write_request

METHOD = '''
    def last_failures(
        self,
        goal: str = '',
        *,
        near: Pose | Geo | str | None = None,
        radius: float | None = None,
        namespaces: Names = None,
        k: int = 10,
    ) -> Answer:
        """Find the latest failures of a goal."""
        where = {'near': near, 'radius': radius, 'namespaces': namespaces}
        return self.recall(subject=goal, outcome='failed', order='latest', k=k, **where)
'''
DECLARATION = """
    last_failures = _call(
        Memory.last_failures, srv='Attempts', tool=('goal', 'near', 'radius', 'k')
    )
"""
PLANNER = """
from memory_node import Pose
from memory_node.ros.client import AsyncMemoryClient, MemoryClient

asked = {'near': Pose(0, 0), 'radius': 3, 'k': 1}
with MemoryClient(timeout=60) as waiting, AsyncMemoryClient(timeout=60) as other:
    for answer in (
        waiting.last_failures('dock', **asked),
        other.last_failures('dock', **asked).result(),
        waiting.scoped('task').last_failures('dock'),
    ):
        print(answer.count, *(hit.episode.text for hit in answer.hits))
"""


@pytest.fixture
def extra_call(tmp_path, monkeypatch):
    """Child processes import a copy of the package that has one more call."""
    package = tmp_path / 'extended' / 'memory_node'
    shutil.copytree(Path(memory_node.__file__).parent, package)
    for name, anchor, added in (
        ('calls.py', '    def _invoke(', DECLARATION),
        ('memory.py', '    def __enter__(', METHOD),
    ):
        file = package / name
        file.write_text(file.read_text().replace(anchor, added + anchor, 1))
    monkeypatch.setenv('PYTHONPATH', str(package.parent), prepend=os.pathsep)
    monkeypatch.chdir(package.parent)


def test_a_new_call_needs_only_its_declaration_and_its_method(
    extra_call, start_node, client, peer, store
):
    start_node()
    for text, x in (('skewed', 1), ('too fast', 2), ('far away', 50)):
        client.remember(text, subject='dock', outcome='failed', pose=Pose(x, 0))

    response = peer.call(srv.Attempts, 'last_failures', goal='dock')
    assert [hit.episode.text for hit in response.hits] == ['far away', 'too fast', 'skewed']

    printed = subprocess.check_output([sys.executable, '-c', PLANNER], text=True)
    assert printed.splitlines() == ['2 too fast', '2 too fast', '0']

    memctl = ['-m', 'memory_node.cli']
    common = ['--store', str(store), '--set', 'text_model=none', '--set', 'image_model=none']
    words = ['last_failures', 'dock', '--near', '0,0', '--radius', '3', '-k', '1', '--json']
    answer = json.loads(subprocess.check_output([sys.executable, *memctl, *words, *common]))
    assert (answer['count'], [hit['episode']['text'] for hit in answer['hits']]) == (
        2,
        ['too fast'],
    )

    mcp = pytest.importorskip('mcp', reason='the extra "mcp" is not installed')
    server = mcp.StdioServerParameters(
        command=sys.executable, args=[*memctl, 'mcp', *common], env=dict(os.environ)
    )

    async def use_the_tool():
        async with mcp.Client(server) as llm:
            sent = {'goal': 'dock', 'near': {'x': 0, 'y': 0}, 'radius': 3, 'k': 1}
            return (await llm.call_tool('last_failures', sent)).content[0].text

    reply = json.loads(asyncio.run(use_the_tool()))
    assert (reply['count'], [episode['text'] for episode in reply['episodes']]) == (2, ['too fast'])


def parameters(method):
    _, *found = inspect.signature(method).parameters.values()
    return [(one.name, one.kind, one.default) for one in found]


@pytest.mark.parametrize('name', CALLS)
def test_both_clients_take_the_arguments_that_memory_takes(name):
    for kind in (MemoryClient, AsyncMemoryClient):
        assert parameters(getattr(kind, name)) == parameters(getattr(Memory, name))
        assert inspect.getdoc(getattr(kind, name)).startswith(CALLS[name].description)


@pytest.mark.parametrize('name', CALL_SERVICES)
def test_a_request_has_a_field_for_each_argument_with_the_same_default(name):
    call = CALLS[name]
    given = read_request(call, CALL_SERVICES[name].Request())
    for argument in call.arguments.values():
        assert argument.required or given.get(argument.name, argument.default) == argument.default


@pytest.mark.parametrize(
    ('name', 'args', 'kwargs', 'cause'),
    [
        ('recall', (), {'kind': 'note'}, "did you mean 'kinds'"),
        ('state', (None,), {}, 'subject must be a string'),
        ('recall', (), {'near': ''}, 'empty name'),
        ('recall', (), {'since': '15m'}, 'since must be a number'),
        ('recall', (), {'k': 2**40}, 'limit'),
        ('recall', (), {'audio': b'noise'}, 'WAV'),
        ('state', ('\ud800',), {}, 'not valid Unicode'),
        ('ask', ('Where?',), {'here': 'dock'}, 'here must be a Pose'),
        ('feedback', ('id',), {'helped': 'false'}, 'true or false'),
        ('approve', ('id', 'automatic'), {'bounds': {'speed': 2}}, 'must be a string'),
        ('amend', ('',), {'text': 'x'}, 'needs the id'),
        ('remember', ('x',), {'id': 'mine'}, 'unknown episode field'),
        ('remember', ('x',), {'seen_count': 2}, 'cannot be set'),
        ('remember', (), {'pose': Pose(0, 0), 'target': Pose(0, 0, frame='odom')}, 'same frame'),
    ],
)
def test_a_bad_argument_is_refused_before_it_reaches_the_wire(name, args, kwargs, cause):
    with pytest.raises(InvalidInputError, match=cause):
        write_request(CALLS[name], CALLS[name].bind(args, kwargs), Scope())


def test_none_for_an_optional_text_means_no_text():
    call = CALLS['remember']
    request = write_request(call, call.bind((None,), {'subject': 'gate'}), Scope())
    assert request == srv.Remember.Request(subject='gate')


def test_a_negative_timeout_is_refused_without_a_node(client):
    with pytest.raises(InvalidInputError, match='timeout must be at least 0'):
        client.flush(-100)


def test_stamped_poses_keep_their_frames():
    poses, message = [Pose(1, 2, yaw=1), Pose(3, 4, frame='odom')], PathMessage()
    messages.write(message, 'poses', poses)
    assert messages.read(message, 'poses') == poses


def test_each_of_two_places_has_its_own_flag_for_the_earth():
    def between(self, *, here: Pose | Geo | None = None, near: Pose | Geo | str | None = None):
        pass

    parser, declared = argparse.ArgumentParser(), [*Call(between).arguments.values()]
    arguments.add(parser, declared)
    args = parser.parse_args(['--here', '-1,2', '--frame', 'odom', '--near-geo', '48,11'])
    read = arguments.read(args, declared, now=0)
    assert read == {'here': Pose(-1, 2, frame='odom'), 'near': Geo(48, 11)}


def test_an_argument_without_a_field_travels_in_extra(start_node, client, peer):
    start_node()
    client.remember(kind='place', subject='bay', pose=Pose(50, 0), geo=Geo(48, 11))
    client.remember('skewed', subject='dock', outcome='failed', pose=Pose(1, 0), stamp=1.7e9)
    client.remember('dark', subject='lift', outcome='failed', pose=Pose(50, 0), geo=Geo(48, 11))
    for state in ('open', 'shut'):
        client.remember(subject='door', state=state)

    assert client.lesson('*', near=Pose(0, 0), radius=2).failure.text == 'skewed'
    assert client.lesson('*', until=1.7e9).failure.text == 'skewed'
    assert client.outcomes(near='bay').failed == client.outcomes(near=Geo(48, 11)).failed == 1
    assert [hit.episode.state for hit in client.recall(state='Open').hits] == ['open']
    assert client.recall(not_kinds=['state', 'place']).count == 2

    typed = msg.KeyValue(key='near', value='{"x": 1, "y": 0}')
    assert peer.call(srv.Outcomes, 'outcomes', extra=[typed]).failed == 1
    for wrong in ('bay', '{"x": "far"}', '{"q": 1}', '[[]]'):
        response = peer.call(
            srv.Outcomes, 'outcomes', extra=[msg.KeyValue(key='near', value=wrong)]
        )
        assert response.error_code == msg.ErrorCode.INVALID_INPUT


@pytest.mark.parametrize(
    'fields',
    [{'like': 'an id'}, {'radius': 1.0}, {'extra': [msg.KeyValue(key='robot', value='a')]}],
)
def test_erase_refuses_a_field_that_it_would_ignore(fields):
    with pytest.raises(InvalidInputError):
        read_request(CALLS['erase'], CALL_SERVICES['erase'].Request(kinds=['note'], **fields))
