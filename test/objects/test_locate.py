"""`locate` and `ask`, on the objects that callers report."""

import math

import pytest

from memory_node import InvalidInputError, NotFoundError, Pose
from memory_node.draft import Draft
from memory_node.memory import engine_of


@pytest.fixture
def memory(open_memory, clock):
    return open_memory(clock=clock)


def spots(answer):
    return [(round(hit.episode.target.x, 1), round(hit.episode.target.y, 1)) for hit in answer.hits]


def changes(memory):
    hits = memory.recall(kinds='change', order='earliest').hits
    return [(hit.episode.subject, *hit.episode.labels) for hit in hits]


def test_reports_of_one_spot_are_one_object_with_a_lasting_id(memory, open_memory, clock):
    start = clock.time
    first = memory.remember('Saw a mug on the table', target=Pose(1, 2), pose=Pose(0, 2))
    (hit,) = memory.locate('mug').hits
    memory.close()
    clock.time += 600
    memory = open_memory(clock=clock)
    second = memory.remember(labels=['red mug'], target=Pose(1.2, 2), extent=0.05)

    answer = memory.locate('mugs')
    one = answer.hits[0].episode
    assert (answer.verdict, answer.count, one.id) == ('found', 1, hit.episode.id)
    assert (one.kind, one.subject, one.state) == ('object', 'red mug', 'present')
    assert (one.stamp, one.last_seen, one.seen_count) == (start, clock.time, 2)
    assert 1 < one.target.x < 1.2
    assert {link.id for link in one.links} == {first, second}
    assert one == memory.get(one.id)


def test_objects_are_recalled_and_counted_only_when_their_kind_is_named(memory):
    memory.remember('a pallet', target=Pose(1, 2))
    assert [hit.episode.kind for hit in memory.recall('pallet').hits] == ['note']
    assert [hit.episode.kind for hit in memory.recall('pallet', kinds='object').hits] == ['object']
    assert (len(memory), memory.stats()['objects']) == (1, 1)


def test_the_nearest_comes_first_and_otherwise_the_best_supported(memory, clock):
    for x in (0, 10, 10, 20):
        clock.time += 1
        memory.remember('pallet', target=Pose(x, 0))
    assert spots(memory.locate('pallet'))[0] == (10, 0)
    answer = memory.locate('pallet', here=Pose(19, 0), k=2)
    assert (answer.count, spots(answer)) == (3, [(20, 0), (10, 0)])
    assert spots(memory.locate('pallet', near=Pose(1, 0), radius=2)) == [(0, 0)]


def test_things_that_are_reported_together_stay_apart(memory):
    memory.remember_many({'text': 'mug', 'target': Pose(x / 5, 0)} for x in range(3))
    assert memory.locate('mug').count == 3


@pytest.mark.parametrize(
    ('said', 'asked', 'verdict'),
    [
        ('a suitcase by the door', 'suitcases', 'found'),
        ('a red mug', 'the mug', 'found'),
        ('a mug', 'red mug', 'uncertain'),
        ('a red mug', 'blue mug', 'none'),
        ('a pallet jack', 'pallet', 'uncertain'),
        ('a pallet with a missing board', 'pallet', 'found'),
        ('a mug', 'mug on the roof', 'uncertain'),
        ('no pallet here', 'pallet', 'none'),
        ('Größe 7 Kiste', 'bicycle', 'none'),
    ],
)
def test_a_thing_is_found_only_by_words_that_name_it(memory, said, asked, verdict):
    memory.remember(said, target=Pose(1, 2))
    answer = memory.locate(asked)
    assert answer.verdict == verdict
    assert verdict == 'found' or answer.goal is None


def test_a_note_without_a_target_places_nothing(memory):
    note = memory.remember('Saw a ladder', pose=Pose(3, 4))
    answer = memory.locate('ladder')
    assert (answer.verdict, answer.count, answer.goal) == ('uncertain', 0, None)
    assert answer.hits[0].episode.id == note
    assert memory.ask('Where is the ladder?').hits[0].episode.id == note


def test_the_goal_faces_the_thing_from_where_the_robot_stood(memory):
    memory.remember('a bin', target=Pose(3, 3), pose=Pose(2, 2))
    goal = memory.ask('Where is the bin?').goal
    assert (goal.x, goal.y, goal.yaw) == pytest.approx((2, 2, math.pi / 4))


def test_a_thing_with_a_name_of_its_own_moves_and_its_past_can_be_asked(memory, clock):
    start = clock.time
    memory.remember(kind='place', subject='dock', pose=Pose(0, 0), extent=3)
    memory.remember('pallet 7', target=Pose(1, 0))
    clock.time += 100
    memory.remember('pallet 7', target=Pose(20, 0))
    clock.time += 100
    assert spots(memory.locate('pallet 7')) == [(20, 0)]
    left = memory.ask('Is the pallet still at the dock?')
    assert (left.verdict, left.count, spots(left)) == ('none', 0, [(20, 0)])
    assert 'moved away' in left.summary
    memory.remember('pallet 7 was removed', target=Pose(20, 0))

    assert changes(memory) == [('pallet 7', 'moved'), ('pallet 7', 'gone')]
    gone = memory.ask('Is the pallet still there?')
    assert (gone.verdict, gone.count, gone.goal) == ('none', 0, None)
    assert gone.hits[0].episode.state == 'gone'
    assert memory.locate('pallet', at=start - 1).count == 0
    assert spots(memory.locate('pallet', near='dock', at=start + 50)) == [(1, 0)]
    then = memory.locate('pallet', at=start + 150)
    assert (then.count, spots(then), then.hits[0].episode.state) == (1, [(20, 0)], 'present')


def test_ask_counts_things_and_not_their_sightings(memory, clock):
    for x in (0, 0, 0, 8):
        clock.time += 60
        memory.remember('Saw a cone', target=Pose(x, 0))
    counted = memory.ask('How many cones are there?')
    assert (counted.count, counted.understood) == (2, "locate('cones')")
    assert spots(memory.ask('Where is the nearest cone?', here=Pose(7, 0)))[0] == (8, 0)
    assert memory.ask('How many times did I see a cone?').count == 4
    assert memory.ask('Where did I last see a cone?').hits[0].episode.kind == 'note'


def test_an_empty_text_lists_every_thing_of_a_namespace(memory):
    memory.remember('a cone', target=Pose(0, 0))
    memory.remember('a bin', target=Pose(0.1, 0))
    memory.remember('a cone', target=Pose(0, 0), ns='sim')
    assert {hit.episode.subject for hit in memory.locate().hits} == {'cone', 'bin'}
    assert memory.scoped('sim').locate().count == 1


def test_an_object_follows_forget_and_amend(memory, clock):
    first = memory.remember('a red mug', target=Pose(1, 0))
    clock.time += 1
    second = memory.remember('a mug', target=Pose(1.2, 0))
    memory.forget(first)
    (hit,) = memory.locate('mug').hits
    assert (hit.episode.subject, hit.episode.target.x) == ('mug', 1.2)
    memory.amend(second, target=Pose(9, 0))
    assert spots(memory.locate('mug')) == [(9, 0)]
    memory.forget(second)
    assert (memory.locate('mug').verdict, memory.stats()['objects']) == ('none', 0)


def test_forgetting_an_object_forgets_its_changes(memory, clock):
    memory.remember('cart 2', target=Pose(0, 0))
    clock.time += 1
    memory.remember('cart 2', target=Pose(9, 0))
    memory.forget(memory.locate('cart').hits[0].episode.id)
    assert (changes(memory), memory.stats()['objects'], len(memory)) == ([], 0, 2)


def test_the_sightings_of_a_released_store_become_objects_once(memory, open_memory, clock):
    engine = engine_of(memory)
    for seq, x in enumerate((1.0, 1.1, 6.0), 1):
        target = [x, 2.0, 0.0, 0.0, 0.0, 0.0, 1.0, 'map', '']
        said = {'kind': 'observation', 'text': 'Saw pallet', 'labels': ['pallet'], 'target': target}
        record = {'id': f'{7 << 40:016x}-{seq}', 'stamp': clock.time + seq, **said}
        engine.writer.records.put(record, Draft({}), set())
    for _ in range(2):
        memory.close()
        memory = open_memory(clock=clock)
        memory.flush()
        assert [hit.episode.seen_count for hit in memory.locate('pallet').hits] == [2, 1]


def test_objects_follow_the_clock_once_it_is_set(open_memory, clock):
    clock.time = 100.0
    memory = open_memory(clock=clock)
    memory.remember('a cone', target=Pose(0, 0))
    clock.time = 1_750_000_000.0
    assert memory.locate('cone').hits[0].episode.last_seen == pytest.approx(clock.time, abs=5)


def test_objects_stay_within_the_disk_budget(open_memory, store):
    memory = open_memory(disk_budget_mb=1)
    for batch in range(12):
        memory.remember_many({'text': 'a box', 'target': Pose(x, batch)} for x in range(100))
    assert memory.stats()['evicted']
    assert (store / 'data.mdb').stat().st_size <= 2**20
    assert not memory.locate('box').complete


@pytest.mark.parametrize(
    ('arguments', 'error'),
    [
        ({'text': 7}, InvalidInputError),
        ({'radius': 2}, InvalidInputError),
        ({'here': 'dock'}, InvalidInputError),
        ({'at': math.nan}, InvalidInputError),
        ({'k': 0}, InvalidInputError),
        ({'near': 'nowhere'}, NotFoundError),
    ],
)
def test_bad_arguments_are_refused(memory, arguments, error):
    with pytest.raises(error):
        memory.locate(**arguments)
