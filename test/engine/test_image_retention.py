import pytest
from robot import scenery
from waiting import until

from memory_node import Geo, Pose, images
from memory_node.engine import image_retention
from memory_node.memory import engine_of
from memory_node.storage.recovery.check import check

DAY = 86_400
JPEG = images.as_file(scenery(1))[0]
ATTACHED = {'depth': (b'mm', images.PNG), 'untyped': JPEG, 'clip': (b'v', 'video/mp4'), 'log': b'x'}
ALL = {'image', *ATTACHED}
INSIDE, OUTSIDE = Pose(10, 10), Pose(0, 0)


def see(memory, **fields):
    return memory.remember('a look', image=JPEG, attachments=ATTACHED, **fields)


def kept(memory, id):
    return set(memory.get(id).attachments)


@pytest.fixture
def private(open_memory, clock):
    memory = open_memory(clock=clock, no_image_places=['the Washroom'], map_id='ground')
    memory.remember('washroom', kind='place', pose=INSIDE, extent=2)
    return memory


def test_old_images_go_and_their_episodes_and_vectors_stay(open_memory, clock, store):
    with open_memory(clock=clock, image_max_age_days=2) as memory:
        old = see(memory, pinned=True, embedding=[1.0, 0.0])
        clock.time += 1.5 * DAY
        new = see(memory)
        memory.flush()
        assert kept(memory, old) == ALL
        clock.time += DAY
    memory = open_memory(read_only=True)
    assert (kept(memory, old), kept(memory, new)) == ({'log'}, ALL)
    assert memory.attachment(old, 'log') == b'x' and not memory.get(old).attributes
    assert memory.nearest([1.0, 0.0], 1)[0][0] == old and not check(store).problems


def test_they_go_unasked(open_memory, clock, monkeypatch):
    monkeypatch.setattr(image_retention, '_SWEEP_PERIOD', 0.01)
    memory = open_memory(clock=clock, image_max_age_days=2)
    id = see(memory)
    clock.time += 3 * DAY
    assert until(lambda: kept(memory, id) == {'log'})


@pytest.mark.parametrize(
    'where',
    [
        {'pose': INSIDE},
        {'pose': OUTSIDE, 'target': INSIDE},
        {},
        {'pose': Pose(0, 0, frame='odom')},
        {'geo': Geo(50, 8)},
    ],
)
def test_an_image_not_known_to_be_outside_never_reaches_the_disk(private, store, where):
    id = see(private, **where)
    private.amend(id, attachments={'later': JPEG})
    assert kept(private, id) == {'log'}
    private.close()
    assert JPEG[700:760] not in (store / 'data.mdb').read_bytes()


@pytest.mark.parametrize('pose', [OUTSIDE, Pose(10, 10, map_id='upstairs')])
def test_an_image_outside_is_kept(private, pose):
    assert kept(private, see(private, pose=pose)) == ALL


@pytest.mark.parametrize(
    ('pose', 'delay', 'expected'), [(OUTSIDE, 5, ALL), (INSIDE, 5, {'log'}), (OUTSIDE, 99, {'log'})]
)
def test_a_late_pose_decides(private, clock, pose, delay, expected):
    id = see(private)
    clock.time += delay
    private.flush()
    private.amend(id, pose=pose)
    assert kept(private, id) == expected


def test_an_incident_just_outside_keeps_no_frames_from_inside(private, clock):
    engine_of(private).writer.add_pose(clock.time, INSIDE, None)
    clock.time += 2
    assert kept(private, see(private, pose=OUTSIDE, kind='event')) == {'log'}
    assert kept(private, see(private, pose=OUTSIDE, kind='observation')) == ALL
    clock.time += 10
    assert kept(private, see(private, pose=OUTSIDE, kind='event')) == ALL


def test_an_image_that_turns_out_to_be_inside_is_dropped(private):
    moved, covered, other = (see(private, pose=Pose(x, 0)) for x in (0, 20, 40))
    private.flush()
    private.amend(moved, pose=INSIDE)
    private.flush()
    assert kept(private, moved) == {'log'}
    private.remember('washroom', kind='place', pose=Pose(20, 0), extent=2, stamp=2e9)
    private.flush()
    assert (kept(private, covered), kept(private, other)) == ({'log'}, ALL)


def test_a_name_that_is_no_place_keeps_new_images_out_and_drops_none(open_memory):
    with open_memory() as memory:
        earlier = see(memory)
    memory = open_memory(no_image_places=['wahsroom'])
    assert kept(memory, see(memory, pose=OUTSIDE)) == {'log'}
    memory.flush()
    assert kept(memory, earlier) == ALL and 'wahsroom' in ' '.join(memory.stats()['warnings'])
