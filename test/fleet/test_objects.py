"""Objects, changes and regions between robots."""

import msgpack
import numpy as np
import pytest
from robot import scenery
from rows import record_of, row_of
from tracked import SPACE, add_change, add_keyframe, add_object, add_unnamed, revise

from memory_node import Pose, images
from memory_node.fleet import wire
from memory_node.fleet.feed import Feed
from memory_node.memory import engine_of
from memory_node.storage import record as records
from memory_node.storage.runs import Id


def vector_of(memory, id):
    return engine_of(memory).reader.records.vectors(row_of(memory, id))[SPACE]


def test_an_object_and_its_revisions_are_relayed_with_its_vector_but_not_its_tracking(fleet):
    a, b, c = map(fleet.robot, 'abc')
    fleet.only((a, b), (b, c))
    mug = add_object(a, 'mug', vector=[1, 0])
    fleet.run(12)
    assert c.get(mug) == a.get(mug) and 'tracking' not in record_of(c, mug)
    c.amend(mug, labels='fragile')
    revise(a, mug, target=Pose(5, 5), vector=[0, 1])
    fleet.run(60)
    assert c.get(mug) == a.get(mug)
    assert (a.get(mug).target.x, a.get(mug).labels) == (5, ('fragile',))
    assert vector_of(c, mug).of == 'object'
    assert vector_of(c, mug).vector.tolist() == vector_of(a, mug).vector.tolist() == [0, 1]
    assert 'tracking' in record_of(a, mug)
    before = fleet.messages.total()
    fleet.run(20)
    assert fleet.messages.total() - before <= 4 * 5  # Hellos alone


def test_a_thing_that_one_robot_was_told_of_is_located_once_by_another(fleet):
    a, b = map(fleet.robot, 'ab')
    a.remember('mug', pose=Pose(0, 0), target=Pose(1, 2))
    fleet.run(15)
    b.flush()
    (ours,), (theirs,) = (robot.locate('mug').hits for robot in (a, b))
    assert ours.episode == theirs.episode and theirs.episode.target == Pose(1, 2)
    assert b.recall(kinds='object').count == 1


def test_a_change_brings_its_object_at_once(fleet):
    a, b = map(fleet.robot, 'ab')
    mug = add_object(a, 'mug')
    fleet.run(3)
    revise(a, mug, state='gone')
    gone = add_change(a, mug, 'gone')
    fleet.run(1)
    assert b.get(gone) == a.get(gone) and b.get(mug).state == 'gone'
    a.forget(gone)
    a.forget(mug)
    fleet.run(3)
    assert row_of(b, mug) is row_of(b, gone) is None


def test_a_tentative_object_stays_on_its_robot_until_it_is_borne_out(fleet):
    a, b = map(fleet.robot, 'ab')
    cat = add_object(a, 'cat', tentative=True)
    fleet.run(15)
    asked = wire.RecordsRequest([Id.parse(cat)], [])
    assert not row_of(b, cat) and not Feed(engine_of(a), 32_768).answer(asked).items
    revise(a, cat, seen_count=3)
    fleet.run(15)
    assert b.get(cat) == a.get(cat) and 'tentative' not in record_of(b, cat)


def test_objects_in_view_take_a_share_of_the_link_and_hold_up_nothing(fleet):
    settings = {'sync_bandwidth_kb': 20, 'sync_attachments': True}
    a, b = (fleet.robot(name, **settings) for name in 'ab')
    noise = np.random.default_rng(0)
    ids = [add_object(a, 'box', n, vector=noise.normal(size=1280)) for n in range(30)]
    for second in range(1, 61):
        for id in ids:
            revise(a, id, seen_count=second, vector=noise.normal(size=1280))
        note = a.remember(f'note {second}', attachments={'scan': b'scan'}, durable=False)
        fleet.run(1)
        assert row_of(b, f'{note[:17]}{len(ids) + second - 2}') or second < 3
    assert fleet.sent[a] < 0.4 * 60 * 20 * 1024  # Every revision would take four times the link.
    assert min(b.get(id).seen_count for id in ids) > 30
    assert fleet.figure(b, 'attachments') > 50
    fleet.run(40)
    assert [b.get(id) for id in ids] == [a.get(id) for id in ids]


def test_objects_that_were_listed_before_a_restart_still_arrive(fleet):
    a, b = (fleet.robot(name, sync_bandwidth_kb=4) for name in 'ab')
    ids = [add_object(a, 'box', n, vector=np.ones(1024)) for n in range(12)]
    fleet.run(4)
    assert 0 < sum(bool(row_of(b, id)) for id in ids) < len(ids)
    fleet.stop(b)
    b = fleet.robot('b', sync_bandwidth_kb=4)
    fleet.run(15)
    assert all(row_of(b, id) for id in ids)


def test_a_request_of_release_0_1_is_offered_changes_and_no_object(memory):
    mug = add_object(memory, 'mug')
    add_unnamed(memory)
    offered = [add_change(memory, mug, 'appeared'), memory.remember('My own', kind='object')]
    request = msgpack.packb([1, 'pull', 7, 0, [0.0, [], []], ''])
    reply = Feed(engine_of(memory), 32_768).answer(wire.decode(wire.envelope(request)))
    assert [str(one.id) for one in reply.episodes] == offered


@pytest.mark.parametrize('amended', [False, True])
def test_a_keyframe_travels_without_its_internal_attachments(fleet, amended):
    a, b = (fleet.robot(name, sync_attachments=True) for name in 'ab')
    frame = add_keyframe(a, scenery(0))
    fleet.run(5)
    if amended:
        b.amend(frame, labels='checked')
        fleet.run(5)
    assert b.get(frame) == a.get(frame) and fleet.figure(b, 'attachments') == 1
    assert list(records.listed(record_of(b, frame))) == [images.IMAGE]
    assert a.attachment(frame, images.REGIONS) == b'regions'
    assert engine_of(a).reader.records.has_vector(row_of(a, frame), 'regions')
