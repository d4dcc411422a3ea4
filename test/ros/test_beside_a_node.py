"""memctl mcp, report, serve and erase, as a node comes and goes on their store."""

import json
import os
import subprocess
import sys

import pytest
from pages import call, served
from std_msgs.msg import Bool
from waiting import until

from memory_node import InvalidInputError, Pose

MEMCTL = ['-m', 'memory_node.cli']
NO_MODELS = ['--set', 'text_model=none', '--set', 'image_model=none']


def test_the_mcp_server_works_before_beside_and_after_a_node(start_node, client, store):
    mcp = pytest.importorskip('mcp', reason='the extra "mcp" is not installed')
    from anyio.from_thread import start_blocking_portal

    command = mcp.StdioServerParameters(
        command=sys.executable,
        args=[*MEMCTL, 'mcp', '--store', str(store), '--namespace', 'llm', *NO_MODELS],
        env=dict(os.environ),  # The SDK would pass almost none of it, nor the discovery range.
    )
    with (
        start_blocking_portal() as portal,
        portal.wrap_async_context_manager(mcp.Client(command)) as llm,
    ):

        def use(tool, **arguments):
            result = portal.call(llm.call_tool, tool, arguments)
            assert not result.is_error, result.content
            return json.loads(result.content[0].text)

        before = use('remember', text='The lift is broken', subject='lift', state='broken')
        assert use('state', subject='lift')['value'] == 'broken'

        node = start_node()
        assert client.get(before['id']).ns == 'llm'
        beside = use('remember', text='The lift is working', subject='lift', state='working')
        assert client.get(beside['id']).ns == 'llm'
        assert use('state', subject='lift')['value'] == 'working'

        assert node.stop() == 0
        use('remember', text='The lift is full', subject='lift', state='full')
        assert use('recall', text='lift')['count'] == 3


def test_a_report_is_written_while_the_node_runs(start_node, client, store, tmp_path):
    start_node()
    client.remember('Pallet across the aisle')
    out = tmp_path / 'report.html'
    command = [sys.executable, *MEMCTL, 'report', out, '--store', store, '--json', *NO_MODELS]
    assert json.loads(subprocess.check_output(command))['episodes'] == 1
    assert 'Pallet across the aisle' in out.read_text()
    assert client.get(client.remember('Still writing')).text == 'Still writing'


def test_memctl_erases_through_the_node(start_node, client, store):
    start_node()
    client.remember('zqx came', labels=['private'], pose=Pose(1, 1), ns='a')
    client.remember('a pallet', pose=Pose(1, 1))

    def erase(*words):
        command = [sys.executable, *MEMCTL, 'erase', *words, '--store', store, '--json', *NO_MODELS]
        return json.loads(subprocess.check_output(command))

    for refused in ({}, {'subject': '', 'kinds': 'note'}, {'namespaces': 'a'}):
        with pytest.raises(InvalidInputError):
            client.scoped('b', read='a').erase(yes=True, **refused)
    assert client.scoped('b', read='a').erase('zqx', yes=True).count == 0
    assert client.erase('zqx').count == 1
    assert erase('--label', 'private')['episodes'][0]['text'] == 'zqx came'
    assert erase('--label', 'private', '--near', '1,1', '--since', '1h', '--yes')['count'] == 1
    assert not any(b'zqx' in file.read_bytes() for file in store.rglob('*') if file.is_file())
    client.remember('another pallet')
    assert client.recall('pallet').count == 2


def test_the_page_reads_beside_a_node_and_writes_through_it(start_node, client, store):
    start_node()
    id = client.remember('Pallet across the aisle', pose=Pose(1, 1))
    with served(str(store)) as url:
        outline = {'name': 'bay', 'frame': 'map', 'corners': [[0, 0], [4, 0], [0, 4]]}
        assert call(f'{url}api/place', outline)[0] == 200
        assert client.recall('pallet', near='bay').count == 1
        refused = call(f'{url}api/approve', {'id': id, 'level': 'approved'})[1]
        assert 'allow_approvals' in refused['error']
        assert call(f'{url}api/forget', {'id': id})[0] == 200
        client.flush()
        window = call(f'{url}api/window')[1]
    assert [episode['subject'] for episode in window['episodes']] == ['bay']


def test_the_page_names_the_topics_that_the_node_does_not_read(start_node, client, peer, store):
    peer.node.create_publisher(Bool, '/emergency_stop', 1)
    start_node()
    until(lambda: 'advice: /emergency_stop' in peer.values('topics'))
    client.flush()
    with served(str(store)) as url:
        unread = until(lambda: call(f'{url}api/window')[1]['unread'])
    assert [(name, is_alarm) for name, _, is_alarm in unread] == [('/emergency_stop', True)]
