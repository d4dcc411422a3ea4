"""The real node with a real archive."""

import socket

import pytest
import rclpy
from archive.archives import column, memctl, push, query, result_of
from peer import Peer
from rcl_interfaces.msg import Parameter, ParameterValue
from rcl_interfaces.srv import GetParameters, SetParameters
from waiting import until

from memory_node.archive import database
from memory_node.archive import link as archive_link
from memory_node.memory import engine_of
from memory_node.ros.client import MemoryClient
from memory_node.ros.process import NodeProcess


@pytest.fixture
def settings(ros_domain, store):
    return {'store': str(store), 'text_model': 'none', 'image_model': 'none'}


@pytest.fixture
def peer(ros_domain):
    context = rclpy.Context()
    context.init(args=[])
    yield (peer := Peer(context))
    peer.close()
    context.try_shutdown()


def test_it_pushes_and_pulls_and_an_archive_that_stands_still_holds_nothing_up(
    settings, dsn, link, peer, open_memory, tmp_path, store
):
    other = open_memory(path=tmp_path / 'other')
    other.remember(subject='door 3', state='closed')
    push(dsn, other, 'other')
    with NodeProcess(settings | {'archive': link.dsn, 'robot': 'amr 7'}) as node:
        node.wait_until_active()
        with MemoryClient(timeout=30) as client:
            until(lambda: client.state('door 3').known)
            first = client.remember('hit a rack', importance=0.9)
            until(lambda: column(dsn, 'id', "robot = 'amr 7'") == [first])
            until(lambda: peer.values('archive').get('pushed') == '1')
            link.flowing.clear()
            for n in range(3):
                client.remember(f'hit rack {n}', importance=0.9)
            until(lambda: peer.values('archive')['behind_episodes'] == '3')
            assert client.recall('rack').count == 4
            assert peer.values('archive')['evicted_unsent'] == 'False'
        assert node.stop() == 0
    link.close()
    pushed = result_of(memctl('archive', 'push', '--archive', dsn, '--store', store))
    assert (pushed['robot'], pushed['episodes']) == ('amr 7', 3)


def test_a_connection_that_never_answers_is_given_up_and_made_anew(dsn, open_memory, monkeypatch):
    memory = open_memory(archive=dsn)
    pushing = archive_link.ArchiveLink(engine_of(memory), 'amr 7', pytest.fail)
    push(dsn, memory, 'amr 7')
    with database.connect(dsn) as other, other.transaction():
        other.execute('LOCK memory.episodes')
        id = memory.remember('a pallet')
        pushing.start()
        until(lambda: query(dsn, 'SELECT count(*) FROM pg_locks WHERE NOT granted') != [(0,)])
        monkeypatch.setattr(archive_link, '_GIVE_UP_AFTER', 0.0)
        pushing.end_if_silent()
        until(lambda: pushing.problem)
    until(lambda: column(dsn, 'id') == [id] and not pushing.problem)
    pushing.stop()


def test_a_refusal_is_named_the_password_is_not_and_the_node_tries_again(
    settings, dsn, postgres, peer
):
    name = dsn.partition('?')[0].rpartition('/')[2] + '_later'
    secret = f'postgresql://memory:{postgres.password}@127.0.0.1:{postgres.port}/{name}'
    with NodeProcess(settings | {'archive': secret}) as node:
        node.wait_until_active()
        until(lambda: 'does not exist' in str(peer.statuses.get('memory_node: archive')))
        shown = peer.call(GetParameters, 'get_parameters', names=['archive']).values[0].string_value
        assert shown == secret.replace(postgres.password, '***')
        change = Parameter(name='archive', value=ParameterValue(type=4, string_value=secret))
        (refused,) = peer.call(SetParameters, 'set_parameters', parameters=[change]).results
        assert postgres.password not in f'{node.log()}{peer.statuses}{refused}'
        with MemoryClient(timeout=30) as client:
            client.remember('a pallet')
        made = postgres.create(name)
        until(lambda: column(made, 'robot') == [socket.gethostname()])
