"""Hits come as messages, or as one string to a client that asks for that."""

import json

import pytest
from rclpy.serialization import deserialize_message, serialize_message

from memory_node import Geo, Pose, srv
from memory_node.calls import CALLS
from memory_node.query import Scope
from memory_node.ros.conversions.calls import read_response, write_request, write_response

RECALL = CALLS['recall']


@pytest.fixture
def answer(memory):
    first = memory.remember('a pallet', stamp=1.75e9)
    memory.remember(
        'a "blue" pallet, größer',
        stamp=1.75e9 + 0.5,
        pose=Pose(1, 2, 3, frame='odom', map_id='run'),
        geo=Geo(50, 8, 120),
        target=Pose(4, 5),
        extent=0.5,
        subject='dock',
        state='blocked',
        valid_for=60,
        labels=['a', 'b'],
        rejected=['wait'],
        attributes={'key': 'value'},
        links={'follows': first},
        attachments={'log': b'data'},
    )
    return memory.recall('pallet')


def sent(request, answer):
    response = srv.Recall.Response()
    write_response(RECALL, request, response, answer)
    return deserialize_message(serialize_message(response), srv.Recall.Response)


def test_a_plain_request_gets_messages(answer):
    response = sent(srv.Recall.Request(text='pallet'), answer)
    assert len(response.hits) == 2 and not response.extra
    assert read_response(RECALL, response) == answer


def test_our_client_gets_the_same_answer_from_one_string(answer):
    response = sent(write_request(RECALL, {'text': 'pallet'}, Scope()), answer)
    assert not response.hits
    assert repr(read_response(RECALL, response)) == repr(answer)


def test_fields_that_a_later_release_adds_are_ignored(answer):
    response = sent(write_request(RECALL, {'text': 'pallet'}, Scope()), answer)
    hits = json.loads(response.extra[0].value)
    response.extra[0].value = json.dumps([[[*hit[0], 'new'], *hit[1:], 'new'] for hit in hits])
    assert read_response(RECALL, response) == answer
