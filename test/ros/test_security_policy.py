"""Reads the policy as DDS would, against the endpoints that the real node and client make."""

from fnmatch import fnmatchcase
from pathlib import Path
from xml.etree import ElementTree

import pytest
from rclpy.node import Node
from waiting import until

from memory_node.errors import InvalidInputError, UnavailableError
from memory_node.ros.client import MemoryClient
from memory_node.ros.sync import inbox_of

POLICY = ElementTree.parse(Path(__file__).parents[2] / 'config' / 'sros2_policy.xml')
OPERATOR_ONLY = {'forget', 'erase', 'approve', 'consolidate', 'change_state', 'set_parameters'}


def may(who, verb, name):
    (profile,) = POLICY.findall(f'.//enclave[@path="/memory/{who}"]//profile')
    patterns = [one.text for rule in profile if rule.get(verb) == 'ALLOW' for one in rule]
    return any(fnmatchcase(name, p.replace('~', f'/{profile.get("node")}')) for p in patterns)


def endpoints(node, name):
    asked = {
        'publish': node.get_publisher_names_and_types_by_node,
        'subscribe': node.get_subscriber_names_and_types_by_node,
        'reply': node.get_service_names_and_types_by_node,
        'request': node.get_client_names_and_types_by_node,
    }
    return {(verb, found) for verb, ask in asked.items() for found, _ in ask(name, '/')}


def test_the_policy_fits_the_node_and_its_client(start_node, client, peer):
    start_node(keepout_resolution=0.1, sync_topic='/fleet')
    client.subscribe('spills')
    topic = '/memory_node/notifications/spills'

    def with_the_topic(verb, prefix):
        for name in peer.node.get_node_names():
            try:
                found = endpoints(peer.node, name) if name.startswith(prefix) else ()
            except RuntimeError:  # It has just left.
                continue
            if (verb, topic) in found:
                return found
        return None

    of_node = until(lambda: with_the_topic('publish', 'memory_node'))
    of_client = until(lambda: with_the_topic('subscribe', 'memory_client'))
    assert [one for one in of_node if not may('node', *one)] == []
    assert [one for one in of_client if not may('operator', *one)] == []
    denied = {name.rpartition('/')[2] for verb, name in of_client if not may('planner', verb, name)}
    assert denied == {'forget', 'erase', 'approve', 'consolidate'}
    for service in OPERATOR_ONLY:
        name = f'/memory_node/{service}'
        assert ('reply', name) in of_node
        assert may('operator', 'request', name) and not may('planner', 'request', name)
    assert not may('planner', 'publish', '/fleet')  # A peer's message can forget, too.
    assert may('node', 'publish', inbox_of('/fleet', 1))
    assert may('node', 'request', '/robot/dock/_action/get_result')
    assert not may('node', 'request', '/robot/dock/_action/send_goal')


def test_a_client_starts_although_a_service_is_denied_to_it(ros_domain, monkeypatch):
    create = Node.create_client

    def as_a_planner(node, kind, name, **options):
        if not may('planner', 'request', name):
            raise RuntimeError('not found in allow rule')
        return create(node, kind, name, **options)

    monkeypatch.setattr(Node, 'create_client', as_a_planner)
    with MemoryClient(timeout=0) as planner:
        with pytest.raises(UnavailableError, match=r'refused this client the use of .*/forget'):
            planner.forget('an id')
        with pytest.raises(UnavailableError, match='found no service'):
            planner.get('an id')


@pytest.mark.parametrize('name', ['two words', '/a//b', '/1st'])
def test_a_bad_node_name_is_not_taken_for_a_denial(name):
    with pytest.raises(InvalidInputError, match='not the name of a node'):
        MemoryClient(name)
