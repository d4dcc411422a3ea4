"""Who the server answers, and what it makes of bad requests. Nothing listens beyond loopback."""

import json
import signal
import socket
import subprocess
import sys

import pytest
from pages import call

from memory_node.cli import serve as serve_command
from memory_node.cli.main import main
from memory_node.errors import UnavailableError

NO_MODELS = ['--set', 'text_model=none', '--set', 'image_model=none']
TOKEN = 'sixteen letters!'
CHANGES = ('forget', 'approve', 'place')


@pytest.fixture
def id(open_memory):
    with open_memory() as memory:
        return memory.remember('A pallet', attachments={'page': (b'<script>', 'text/html')})


@pytest.fixture
def listened(monkeypatch):
    """The hosts that memctl serve would have listened on. It stops there."""
    hosts = []

    def refuse(host, port):
        hosts.append(host)
        raise UnavailableError('stopped')

    monkeypatch.setattr(serve_command, '_listen', refuse)
    monkeypatch.delenv('MEMORY_NODE_TOKEN', raising=False)
    return hosts


def test_other_sites_are_refused(id, serve):
    url = serve()
    for headers in (
        {'origin': 'https://other.example'},
        {'origin': 'http://127.0.0.1:1'},
        {'origin': 'null'},
        {'sec_fetch_site': 'cross-site'},
        {'sec_fetch_site': 'same-site'},
        {'host': 'other.example', 'origin': 'http://other.example'},
        {'host': '127.0.0.1.other.example'},
        {'host': '['},
    ):
        assert call(f'{url}api/window', **headers)[0] == 403, headers
        assert call(f'{url}api/forget', {'id': id}, **headers)[0] == 403, headers
    assert call(f'{url}api/forget', {'id': id}, content_type='text/plain')[0] == 415
    assert call(f'{url}api/forget?id={id}')[0] == 405
    status, page, headers = call(url, sec_fetch_site='cross-site')  # A link to it
    assert status == 200 and b'pallet?' in page and b'A pallet' not in page
    assert headers['content-security-policy'] == "frame-ancestors 'none'"
    for own in ({'origin': url.rstrip('/')}, {'host': 'localhost:9'}, {'host': '[::1]:9'}):
        assert call(f'{url}api/episode?id={id}', **own)[0] == 200


def test_with_a_token_all_of_the_api_needs_it(id, serve):
    url, far = serve(token=TOKEN), {'host': 'robot.example:8420'}
    for wrong in ({}, {'authorization': f'Bearer {TOKEN}x'}, {'authorization': 'Bearer é'}):
        for path in ('revision', 'window', 'episode', 'episodes', 'image'):
            assert call(f'{url}api/{path}?id={id}', **far, **wrong)[0] == 401
        for path in ('ask', *CHANGES):
            assert call(f'{url}api/{path}', {'id': id}, **far, **wrong)[0] == 401
    assert call(f'{url}api/window', authorization=f'Bearer {TOKEN}', **far)[0] == 200
    cookie = call(f'{url}api/session', {'token': TOKEN}, **far)[2]['set-cookie']
    assert TOKEN not in cookie and 'HttpOnly' in cookie and 'SameSite=strict' in cookie
    signed = {'cookie': cookie.partition(';')[0], **far}
    assert call(f'{url}api/window', **signed)[0] == 200
    assert call(f'{url}api/window', origin='http://other.example', **signed)[0] == 403


def test_a_read_only_server_answers_but_changes_nothing(id, serve):
    url = serve(read_only=True)
    assert [call(f'{url}api/{path}', {'id': id})[0] for path in CHANGES] == [403] * 3
    assert call(f'{url}api/ask', {'question': 'Did I see a pallet?'})[1]['hits'][0]['id'] == id


def test_forgetting_obeys_its_setting(id, serve):
    status, reply, _ = call(f'{serve(allow_forget=False)}api/forget', {'id': id})
    assert status == 503 and 'allow_forget' in reply['error']


def test_a_bad_request_gets_its_reason(id, serve):
    url, triangle = serve(), [[0, 0], [1, 0], [0, 1]]
    for path, body, expected in (
        ('window?since=soon', None, 400),
        ('window?since=nan', None, 400),
        ('window?since=9&until=1', None, 400),
        ('episode?id=nonsense', None, 404),
        ('episodes?' + 'id=1&' * 101, None, 413),
        (f'image?id={id}', None, 404),
        (f'image?id={id}&name=page', None, 400),
        ('ask', b'{', 400),
        ('ask', b'[' * 60_000, 400),
        ('ask', b' ' * 70_000, 413),
        ('ask', [], 400),
        ('ask', {'question': ' '}, 400),
        ('ask', {'question': '\ud800'}, 400),
        ('ask', {'question': 'Where?', 'ns': 3}, 400),
        ('approve', {'id': id, 'level': 'approved'}, 400),
        ('forget', {'id': ['a']}, 400),
        ('place', {'name': '?', 'frame': 'map', 'corners': triangle}, 400),
        ('place', {'name': 'bay', 'frame': 3, 'corners': triangle}, 400),
        ('place', {'name': 'bay', 'frame': 'map', 'corners': [[0, 0], [1, 'a'], [2]]}, 400),
        ('place', {'name': 'bay', 'frame': 'map'}, 400),
    ):
        status, reply, _ = call(f'{url}api/{path}', body)
        assert (status, bool(reply['error'])) == (expected, True), (path[:40], reply)


@pytest.mark.parametrize('host', ['0.0.0.0', '::', '', '192.0.2.7', 'robot.example'])
def test_any_host_but_loopback_needs_a_token(id, store, host, listened, monkeypatch, capsys):
    command = ['serve', '--store', str(store), '--host', host, *NO_MODELS]
    assert main(command) == 1 and 'needs a token' in capsys.readouterr().err
    monkeypatch.setenv('MEMORY_NODE_TOKEN', 'short')
    assert main(command) == 1 and '16 or more' in capsys.readouterr().err and not listened
    monkeypatch.setenv('MEMORY_NODE_TOKEN', TOKEN)
    main(command)
    assert listened == [host]


def test_it_listens_on_loopback_unless_told_otherwise(id, store, listened):
    main(['serve', '--store', str(store), *NO_MODELS])
    assert listened == ['127.0.0.1']


def test_an_absent_store_and_a_busy_port_get_one_line(open_memory, store, capsys):
    with socket.create_server(('127.0.0.1', 0)) as busy:
        command = ['serve', '--store', str(store), '--port', str(busy.getsockname()[1]), *NO_MODELS]
        assert main(command) == 1 and str(store) in capsys.readouterr().err and not store.exists()
        open_memory().close()
        assert main(command) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert 'already in use; try another --port' in line


def test_the_command_serves_with_a_token_file_until_it_is_interrupted(id, store, tmp_path):
    (file := tmp_path / 'token').write_text(f'{TOKEN}\n')
    words = ['serve', '--store', store, '--port', '0', '--token-file', file, '--json', *NO_MODELS]
    command = [sys.executable, '-m', 'memory_node.cli', *words]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
        try:
            url = json.loads(server.stdout.readline())['url']
            assert call(f'{url}api/window')[0] == 401
            reply = call(f'{url}api/window', authorization=f'Bearer {TOKEN}')[1]
            assert [one['id'] for one in reply['episodes']] == [id]
        finally:
            server.send_signal(signal.SIGINT)
    assert server.returncode == 0
