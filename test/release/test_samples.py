"""What a release exported, or sent to a peer, is taken whole. samples.py recorded both."""

import base64
import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import msgpack
import pytest
from release.samples import EXPORT, SYNC, SYNC_SETTINGS, episodes, golden_store, inbox_qos, memctl
from release.surface import ros_node, running_node
from waiting import until

from memory_node import Pose

NOW = 1_750_000_400.0
REPLY_TO = {'who': 'lineage', 'pull': 'offer', 'want': 'records', 'read': 'piece'}


@pytest.fixture
def original(open_memory, tmp_path):
    return open_memory(path=golden_store(tmp_path / 'golden'), read_only=True, clock=lambda: NOW)


def the_pallet(memory):
    (hit,) = memory.recall(labels='pallet', reinforce=False).hits
    return hit.episode


def test_a_released_export_is_restored_whole(original, store, open_memory):
    memctl('import', EXPORT, '--store', store)
    memory = open_memory(read_only=True, clock=lambda: NOW)

    assert len(memory) == 10
    assert episodes(memory) == episodes(original)
    pallet = the_pallet(memory)
    assert pallet.attachments.keys() == {'image', 'scan', 'later'}
    for name in pallet.attachments:
        assert memory.attachment(pallet.id, name) == original.attachment(pallet.id, name)
    assert memory.nearest([1, 0, 0, 0]) == [(pallet.id, pytest.approx(0.6, abs=0.01))]
    lesson = memory.lesson('dock')
    assert lesson.fix.links == (('follows', lesson.failure.id),)
    assert memory.outcomes() == original.outcomes()
    assert memory.outcomes('lift').failed == 1  # Its episode was evicted before the export.
    assert memory.state('north corridor') == original.state('north corridor')
    assert memory.recall('ladder', near=Pose(6, 0), radius=0.5).visited


def test_the_track_of_a_released_export_is_exported_again(store, tmp_path):
    def track(folder):
        lines = map(json.loads, (folder / 'figures.jsonl').read_text().splitlines())
        return [line for line in lines if line['key'][0] == 'track']

    memctl('import', EXPORT, '--store', store)
    memctl('export', tmp_path / 'again', '--store', store)
    assert track(tmp_path / 'again') == track(EXPORT) != []


def test_a_node_merges_what_a_released_peer_sends(original, ros_domain, store):
    from memory_node.msg import Sync

    sample = json.loads(SYNC.read_text())
    sender = sample['sender']
    recorded = {kind: base64.b64decode(data) for kind, data in sample['messages'].items()}
    with (
        running_node(store=store, **SYNC_SETTINGS) as client,
        ros_node() as (node, executor),
        ThreadPoolExecutor() as pool,
    ):
        own = client.remember('The receiver started')
        hellos = node.create_publisher(Sync, '/fleet', 10)
        replies = node.create_publisher(Sync, f'/fleet/run_{own[:16]}', inbox_qos())

        def answer(request):
            _, kind, serial, *_ = msgpack.unpackb(bytes(request.data))
            reply = msgpack.unpackb(recorded[REPLY_TO[kind]], strict_map_key=False)
            reply[2] = serial
            replies.publish(Sync(sender=sender, receiver=own[:16], data=msgpack.packb(reply)))

        def served(call):
            """Play the peer until a call, which runs on another thread, has returned."""
            future = pool.submit(call)
            while not future.done():
                executor.spin_once(0.05)
            return future.result()

        node.create_subscription(Sync, f'/fleet/run_{sender}', answer, inbox_qos())
        node.create_timer(0.5, lambda: hellos.publish(Sync(sender=sender, data=recorded['hello'])))
        served(lambda: until(lambda: episodes(client).keys() == {own, *sample['merged']}))

        merged, sent, pallet = episodes(client), episodes(original), the_pallet(original)
        elsewhere = merged[pallet.id].attributes['attachments_elsewhere']
        assert {*elsewhere.split(', ')} == pallet.attachments.keys()
        attributes = pallet.attributes | {'attachments_elsewhere': elsewhere}
        sent[pallet.id] = replace(pallet, attachments={}, attributes=attributes)
        assert [merged[id] for id in sample['merged']] == [sent[id] for id in sample['merged']]
        assert client.recall(embedding=[3, 4, 0, 0]).hits[0].episode.id == pallet.id
        scan = served(lambda: client.attachment(pallet.id, 'scan'))
        assert scan == original.attachment(pallet.id, 'scan')
