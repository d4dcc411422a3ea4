"""What a peer with a fault, or of a later release, may send."""

import copy
import math
import random

import msgpack
import numpy as np
import pytest
from rows import row_of

from memory_node.fleet import wire
from memory_node.fleet.replica import Replica
from memory_node.memory import engine_of

PEER = 0x0123456789ABCDEF
RUNS = [[PEER, {'simulated': False}]]
UNIT = np.array([0.6, 0.8], '<f2').tobytes()


def record(seq=1, **fields):
    return {'id': f'{PEER:016x}-{seq}', 'stamp': 1.7e9, 'text': 'pallet', **fields}


def amendment(**fields):
    return [{'id': f'{PEER:016x}-99', 'turn': 1, 'fields': fields}]


class Script:
    """Plays the peer, up to where the robot wants the records that it was offered."""

    def __init__(self, memory):
        self.now, self.asked = 0.0, []
        self.replica = Replica(engine_of(memory), self._note, lambda: self.now)

    def offer(self, *seqs, forgotten=()):
        self.now += 100
        self.send(msgpack.packb([1, 'hello', 0, 9, 9, False, 0, 0]))
        if self.asked[-1][1] == 'who':
            self.reply('lineage', [PEER])
        self.reply('offer', 5, [[PEER, *seqs]], forgotten, [])

    def reply(self, kind, *fields):
        self.send(msgpack.packb([1, kind, self.asked[-1][2], *fields]))

    def send(self, data):
        self.replica.receive(PEER, data)
        self.now += 0.2
        self.replica.step()

    def _note(self, receiver, data):
        if receiver:
            self.asked.append(msgpack.unpackb(data))


@pytest.fixture
def script(memory):
    return Script(memory)


@pytest.mark.parametrize(
    ('data', 'reason'),
    [
        (b'', 'not msgpack'),
        (b'\xc1', 'not msgpack'),
        (b'\x91' * 5000, 'not msgpack'),
        (b'\xdd\xff\xff\xff\xff', 'not msgpack'),
        (bytes(wire.MAX_BYTES + 1), 'the limit is'),
        (msgpack.packb({'type': 'hello'}), 'must be a list'),
        (msgpack.packb([2, 'hello', 0]), 'version 2'),
        (msgpack.packb([1, 'shout', 0]), 'unknown type'),
        (msgpack.packb([1, 'hello', 0, 1]), 'cannot have 1 items'),
        (msgpack.packb([1, 'pull', 0, -1, [0, [], []], '']), 'after must be'),
        (msgpack.packb([1, 'offer', 0, 1, [], [[PEER, [[5, 4]]]], []]), 'end of a range'),
    ],
    ids=lambda value: value if isinstance(value, str) else '',
)
def test_a_malformed_message_is_refused_and_counted(script, data, reason):
    script.send(data)
    assert script.replica.stats()['refused'] == 1 and reason in script.replica.problem


@pytest.mark.parametrize(
    ('bad', 'vectors', 'reason'),
    [
        (record(2, id='../x'), {}, 'is not an id'),
        (record(2, stamp=math.nan), {}, 'must be finite'),
        (record(2, text='x' * 70_000), {}, 'the limit is'),
        (record(2, importance=7), {}, 'importance must be'),
        (record(2, pose=[1, 2]), {}, 'pose cannot be'),
        (record(2, labels='abc'), {}, 'labels cannot be'),
        (record(2, attachments={'a': ['x/y', -1, 0]}), {}, 'size of an attachment'),
        (record(2, amendments=amendment(id='other')), {}, 'cannot change an id'),
        (record(2, amendments=amendment(state=3)), {}, 'state must be'),
        (record(2, mood=msgpack.ExtType(1, b'x')), {}, 'not plain data'),
        (record(2, id='0000000000000001-1'), {}, 'without its run'),
        (record(2), {'custom': ['', np.full(2, np.nan, '<f2').tobytes()]}, 'NaN'),
        (record(2), {'custom': ['', b'\0']}, '16-bit'),
        (
            record(
                2, attributes={'ledger': '{"key":"","code":"","words":[],"trigger":"","steps":5}'}
            ),
            {},
            'in a ledger',
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else '',
)
def test_one_bad_record_stores_nothing_of_its_message(script, memory, bad, vectors, reason):
    script.offer(1, 2)
    script.reply('records', 2, [[record(1), {}], [bad, vectors]], RUNS)
    assert script.replica.stats()['refused'] == 1 and reason in script.replica.problem
    assert len(memory) == 0


def test_a_record_that_is_always_refused_does_not_keep_the_others_out(script, memory):
    stored = {seq: record(seq, outcome='postponed' if seq == 3 else '') for seq in range(1, 8)}
    script.offer(*stored)
    while script.asked[-1][1] == 'want':
        _, *seqs = script.asked[-1][3][0]
        script.reply('records', len(seqs), [[stored[seq], {}] for seq in seqs], RUNS)
        assert script.now < 110
    assert len(memory) == 6


def test_records_that_were_not_asked_for_are_not_stored(script, memory):
    script.send(msgpack.packb([1, 'records', 7, 1, [[record(1), {}]], RUNS]))
    script.offer(1)
    script.reply('records', 1, [[record(2), {}]], RUNS)
    assert len(memory) == 0


def test_a_peer_can_neither_approve_nor_pass_off_its_episode_as_ours(script, memory):
    grant = {'approval': 'automatic'}
    sent = record(attributes=grant | {'a': 'b'}, amendments=amendment(attributes=grant), peer=False)
    script.offer(1)
    script.reply('records', 1, [[sent, {}]], [[PEER, {'simulated': False, 'local': True}]])
    assert memory.get(sent['id']).attributes == {'a': 'b'}
    assert row_of(memory, sent['id']).from_peer


def test_a_peer_cannot_forget_what_this_run_has_yet_to_record(script, memory):
    script.offer(forgotten=[[script.replica.origin, [[1, 10**14]]]])
    runs = engine_of(memory).writer._catalog.runs
    assert not runs.is_gone(runs.next_id())


def test_an_attachment_that_fails_its_crc_is_refused(script, memory):
    sent = record(attachments={'log': ['text/plain', 4, 1234]})
    script.offer(1)
    script.reply('records', 1, [[sent, {}]], RUNS)
    script.reply('offer', 9, [], [], [])
    order = script.replica.download(sent['id'], ['log'])
    script.replica.step()
    script.reply('piece', b'data')
    assert order.done.is_set() and 'CRC' in script.replica.problem
    assert memory.get(sent['id']).attachments == {}


def test_fields_of_a_later_release_are_kept_and_passed_on(script):
    sent = record(mood={'calm': [b'\0', 1]}, amendments=amendment(colour='red'))
    script.offer(1)
    script.reply('records', 1, [[sent, {}, 'more']], RUNS, 'more')
    script.send(msgpack.packb([1, 'want', 3, [[PEER, 1]], []]))
    assert [one[4] for one in script.asked if one[1] == 'records'] == [[[sent, {}]]]


def test_generated_faults_never_raise_and_leave_a_store_that_opens(open_memory):
    pick, memory = random.Random(0), open_memory()
    script = Script(memory)
    junk = [None, True, -1, 2**63, 0.5, math.inf, '', 'x', b'x', [], [[]], [1] * 9, {}, {'a': 1}]
    fields = {
        'pose': [1.0, 2.0, 0.0, 0.0, 0.0, 0.0, 1.0, 'odom', ''],
        'geo': [1.0, 2.0, None],
        'links': [['follows', 'x']],
        'attachments': {'image': ['image/png', 3, 4]},
        'attributes': {'a': 'b'},
        'subject': 'dock',
        'outcome': 'failed',
    }
    others = {'tags': ['x'], 'drive': 0.5, 'revision': [1, 2], 'key': 'k', 'kind': 'insight'}
    run = {'simulated': False, 'revision': 1, 'corrections': [[0.0, 9.0, 5.0, math.inf]]}
    for seq in range(100, 1100):
        sent = record(seq, **fields, **others, amendments=amendment(**fields, embeddings={'s': 1}))
        message = copy.deepcopy([1, [[sent, {'custom': ['', UNIT]}]], [[PEER, run]]])
        holder, key = pick.choice(list(places(message)))
        holder[key] = pick.choice(junk)
        script.offer(seq)
        script.reply('records', *message)
    assert script.replica.stats()['refused'] > 500 and len(memory) > 20
    memory.consolidate()
    count = len(memory)
    memory.close()
    assert len(open_memory().recall(order='latest', k=1000).hits) == count


def places(data):
    for key in data if isinstance(data, dict) else range(len(data)):
        yield data, key
        if isinstance(data[key], dict | list):
            yield from places(data[key])
