import asyncio
import math
import os
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from geometry_msgs.msg import Point
from geometry_msgs.msg import Pose as PoseMessage
from robot import scenery
from sensor_msgs.msg import CompressedImage
from waiting import until

from memory_node import Answer, Geo, Link, NotFoundError, Pose, UnavailableError, errors
from memory_node.msg import ErrorCode
from memory_node.ros.client import AsyncMemoryClient, MemoryClient
from memory_node.ros.conversions import messages
from memory_node.srv import Flush, Forget, Get, Recall, Remember

HOLD_THE_WRITE_LOCK = """
import lmdb, sys
with lmdb.open(sys.argv[1], max_dbs=64, map_size=0).begin(write=True):
    print('held', flush=True)
    sys.stdin.read()
"""


def test_a_request_at_its_defaults_equals_the_python_call(start_node, peer, open_memory, tmp_path):
    timeless_scores = {'activation_weight': 0, 'association_weight': 0}
    start_node(**timeless_scores)
    local = open_memory(path=tmp_path / 'local', **timeless_scores)
    for n in range(12):
        text = 'pallet' + ', far' * n
        assert peer.call(Remember, 'remember', text=text).error_code == 0
        local.remember(text)

    def timeless(answer):
        blank = {'id': '', 'stamp': 0, 'last_seen': 0}
        hits = [
            replace(hit, episode=replace(hit.episode, **blank), salience=0) for hit in answer.hits
        ]
        return replace(answer, hits=hits, summary='')

    remote = messages.read_result(peer.call(Recall, 'recall', text='pallet'), Answer)
    assert timeless(remote) == timeless(local.recall('pallet'))
    assert (len(remote.hits), remote.count) == (10, 12)


def test_the_client_carries_every_field_and_every_call(start_node, client):
    start_node()
    given = {
        'stamp': 12.3456789012,
        'pose': Pose(1, 2, yaw=1, map_id='site'),
        'target': Pose(3, 4, map_id='site'),
        'geo': Geo(48, 11),
        'extent': 0.0,
        'importance': 0.0,
        'pinned': True,
        'labels': ('a',),
        'rejected': ('b',),
        'attributes': {'c': 'd'},
        'links': (Link('follows', 'e'),),
    }
    id = client.remember('pallet', image=scenery(0), embedding=[1, 0], key='k', **given)
    episode = client.get(id)
    assert {name: getattr(episode, name) for name in given} == given | {'stamp': 12.345678901}
    assert client.remember('again', key='k') == id
    assert client.image(id).shape == scenery(0).shape
    assert client.recall(since=episode.stamp, until=episode.stamp).count == 1
    assert client.recall(near=Geo(48, 11), radius=1).count == 1
    assert client.recall(embedding=[1, 0], near=given['target'], radius=0).verdict == 'found'
    client.amend(id, reasoning='because', pinned=False)
    assert client.get(id) == replace(episode, reasoning='because', pinned=False)
    client.flush()
    client.forget(id)
    with pytest.raises(NotFoundError, match=id):
        client.get(id)


def test_bad_requests_get_a_code_and_a_cause_and_the_node_goes_on(start_node, peer):
    start_node()
    peer.call(Remember, 'remember', text='pallet', embedding=[1.0, 0.0])
    broken = CompressedImage(format='jpeg', data=messages.octets(b'\xff\xd8 no'))
    nowhere = PoseMessage(position=Point(x=math.nan))
    invalid, over = ErrorCode.INVALID_INPUT, ErrorCode.OVER_LIMIT
    for kind, fields, code, cause in [
        (Remember, {}, invalid, 'empty'),
        (Recall, {}, invalid, 'empty'),
        (Remember, {'text': 'x', 'has_pose': True, 'pose': nowhere}, invalid, 'NaN'),
        (Recall, {'embedding': [math.nan, 0.0]}, invalid, 'NaN'),
        (Remember, {'embedding': [1.0, 2.0, 3.0]}, invalid, 'dimension'),
        (Recall, {'embedding': [1.0]}, invalid, 'dimension'),
        (Get, {'id': 'nope'}, ErrorCode.NOT_FOUND, 'nope'),
        (Forget, {'id': ''}, ErrorCode.NOT_FOUND, 'unknown id'),
        (Recall, {'text': 'x', 'order': 'sideways'}, invalid, 'sideways'),
        (Remember, {'image': broken}, invalid, 'image'),
        (Recall, {'image': broken}, invalid, 'image'),
        (Remember, {'text': 'x' * 100_000}, over, 'limit'),
        (Recall, {'text': 'x', 'k': 10**6}, over, 'limit'),
        (Recall, {'text': 'x', 'k': -1}, invalid, 'k must'),
        (Flush, {'has_timeout': True, 'timeout': -1.0}, invalid, 'timeout'),
    ]:
        response = peer.call(kind, kind.__name__.lower(), **fields)
        assert (response.error_code, cause in response.error_msg) == (code, True), response
    assert peer.call(Recall, 'recall', text='pallet').count == 1


def test_the_error_codes_are_those_of_the_python_errors():
    ours = {kind.code for kind in vars(errors).values() if hasattr(kind, 'code')}
    assert {getattr(ErrorCode, name) for name in dir(ErrorCode) if name.isupper()} >= ours | {0}
    assert ErrorCode.TIMED_OUT == errors.TimedOutError.code == max(ours)


def test_recall_answers_while_a_commit_is_stalled(start_node, client, store):
    start_node()
    client.remember('pallet')
    command = [sys.executable, '-c', HOLD_THE_WRITE_LOCK, str(store)]
    with (
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder,
        AsyncMemoryClient(timeout=60) as other,
    ):
        assert holder.stdout.readline() == b'held\n'
        stalled = [other.remember(f'forklift {n}') for n in range(20)]
        until(lambda: client.recall('forklift').count)
        client.remember('from a planner in a hurry', durable=False)
        assert client.recall('pallet').verdict == 'found'
        assert not any(pending.done() for pending in stalled)
        holder.stdin.close()
        assert len({pending.result() for pending in stalled}) == 20


def test_recall_answers_while_the_image_model_is_busy_or_killed(start_node, client, models):
    node = start_node(**models)
    picture = client.remember(image=scenery(0))
    client.remember('dented pallet')
    client.flush()
    tasks = Path(f'/proc/{node.process.pid}/task').glob('*/children')
    (child,) = (int(pid) for file in tasks for pid in file.read_text().split())
    os.kill(child, signal.SIGSTOP)
    with AsyncMemoryClient(timeout=60) as other:
        slow = other.recall(image=scenery(1), deadline=50)
        answer = client.recall('dented pallet', deadline=0.5)  # Not in the vocabulary of tags
        assert (answer.verdict, answer.skipped[0][:6]) == ('found', 'visual')
        assert client.recall(order='latest').count == 2
        assert not slow.done()
        os.kill(child, signal.SIGKILL)
        assert 'visual' in ''.join(slow.result().skipped) or slow.result().hits
    assert client.recall('pallet').verdict == 'found'
    until(lambda: not client.recall(image=scenery(0)).skipped)
    assert client.recall(image=scenery(0)).hits[0].episode.id == picture


def test_the_async_client_can_be_awaited(start_node):
    async def plan(client):
        ids = await asyncio.gather(*(client.remember(f'note {n}') for n in range(50)))
        return ids, await client.recall('note')

    start_node()
    with AsyncMemoryClient() as client:
        ids, answer = asyncio.run(plan(client))
    assert len(set(ids)) == answer.count == 50


def test_an_absent_node_is_unavailable_and_not_a_time_out(ros_domain):
    with MemoryClient(timeout=0.2) as client, pytest.raises(UnavailableError, match='no service'):
        client.recall('pallet')
