import json

import pytest

from memory_node import Geo, InvalidInputError, Pose
from memory_node.memory import engine_of
from memory_node.query import Filters, StandingQuery
from memory_node.reader import resolve

ELL = [(0, 0), (20, 0), (20, 2), (2, 2), (2, 20), (0, 20)]


@pytest.fixture
def site(memory):
    memory.remember(kind='place', subject='aisle 3', attributes={'polygon': json.dumps(ELL)})
    for text, x, y, z in (
        ('red pallet', 19, 1, 6),
        ('blue pallet', 1, 19, 0),
        ('green pallet', 3, 3, 0),
        ('grey pallet', 10, 10, 0),
    ):
        memory.remember(text, pose=Pose(x, y, z))
    memory.remember('white pallet', pose=Pose(1, 1, frame='other'))
    return memory


def colours(answer):
    return {hit.episode.text.split()[0] for hit in answer.hits if hit.matches}


def test_near_a_polygon_is_inside_it_at_any_height(site):
    assert colours(site.recall('pallet', near='aisle 3')) == {'red', 'blue'}
    assert colours(site.recall('pallet in aisle 3')) == {'red', 'blue'}
    assert site.ask('How many times did I see a pallet in aisle 3?').count == 2


def test_a_radius_counts_from_the_edge(site):
    near = {'red', 'blue', 'green'}
    assert colours(site.recall('pallet', near='aisle 3', radius=1.1)) == near
    assert colours(site.recall('pallet', near='aisle 3', radius=0.9)) == {'red', 'blue'}
    assert colours(site.recall('pallet in aisle 3', around=True)) == near
    assert colours(site.ask('Did I see a pallet within 1.5 m of aisle 3?')) == near
    nearest = site.recall('pallet', near='aisle 3', order='nearest').hits
    assert [hit.episode.text for hit in nearest[2:]] == ['green pallet', 'grey pallet']


def test_resolved_filters_tell_which_positions_they_cover(site):
    with engine_of(site).reader.snapshot() as snapshot:
        aisle, disc = (resolve(snapshot, Filters(*a)) for a in (['aisle 3'], [Pose(0, 0), 1]))
    assert aisle.covers(Pose(19, 2)) and not aisle.covers(Pose(3, 3))
    assert not aisle.covers(None) and not aisle.covers(Geo(1, 1))
    assert disc.covers(Pose(0, 1)) and not disc.covers(Pose(1, 1))
    assert Filters().covers(None)


def test_actions_are_tallied_by_the_smallest_area_that_holds_them(site):
    site.remember(kind='place', subject='hall', pose=Pose(5, 5), extent=8)
    for x, y in ((1, 1), (3, 3), (19, 1)):
        site.remember(subject='pick', outcome='failed', pose=Pose(x, y))
    by_place = site.outcomes('pick').by_place
    assert {name: one.failed for name, one in by_place.items()} == {'aisle 3': 2, 'hall': 1}


def test_passing_by_a_polygon_is_no_visit(memory, clock):
    memory.remember(kind='place', subject='aisle 3', attributes={'polygon': json.dumps(ELL)})
    writer = engine_of(memory).writer
    writer.add_pose(clock(), Pose(4, 4), None)
    assert memory.recall('giraffe', near='aisle 3').visited is False
    writer.add_pose(clock() + 1, Pose(19, 1), None)
    assert memory.recall('giraffe in aisle 3').visited


def test_a_field_is_given_in_latitude_and_longitude(memory):
    corners = [(47, 8), (47, 8.01), (47.001, 8)]
    memory.remember(kind='place', subject='field', attributes={'geo_polygon': json.dumps(corners)})
    memory.remember('brown cow', geo=Geo(47.0001, 8.008, 500))
    memory.remember('black cow', geo=Geo(47.0009, 8.005))
    assert colours(memory.recall('cow', near='field')) == {'brown'}


def test_a_blocked_polygon_is_remarked_on_only_near_its_edge(site):
    site.remember(subject='aisle 3', state='blocked')
    assert 'aisle 3 is blocked' in site.reminders(Pose(19, 3)).summary
    assert 'blocked' not in site.reminders(Pose(10, 10)).summary


def test_a_standing_query_keeps_its_polygon_on_disk(site):
    with engine_of(site).reader.snapshot() as snapshot:
        area = resolve(snapshot, Filters('aisle 3', 0.5))
    query = StandingQuery('pallet', (), (), 0.0, area.near, area.radius)
    assert StandingQuery.from_disk(json.loads(json.dumps(query.to_disk()))) == query


def test_a_polygon_is_stored_with_the_disc_that_holds_it(open_memory):
    memory = open_memory(map_id='upstairs')
    place = {'kind': 'place', 'subject': 'bay'}
    id = memory.remember(**place, attributes={'polygon': '[[0, 0], [8, 0], [8, 6], [0, 6]]'})
    assert (memory.get(id).target, memory.get(id).extent) == (Pose(4, 3, map_id='upstairs'), 5)
    with pytest.raises(InvalidInputError, match='crosses'):
        memory.remember(**place, attributes={'polygon': '[[0, 0], [8, 6], [8, 0], [0, 6]]'})


def test_a_route_ends_in_the_polygon_and_is_blocked_only_where_it_enters_one(site, clock):
    writer, start = engine_of(site).writer, clock()
    gate = {'polygon': '[[14, 5], [14, 6], [18, 6], [18, 5]]'}
    site.remember(kind='place', subject='gate', attributes=gate)
    for begin, path in ((0, [(19, 9), (17, 4), (19, 1)]), (100, [(12, 12), (8, 8), (3, 3)])):
        for at, (x, y) in enumerate(path):
            writer.add_pose(start + begin + at, Pose(x, y), None)
        times = {'stamp': start + begin, 'last_seen': start + begin + 2}
        site.remember(subject='go', outcome='succeeded', pose=Pose(*path[-1]), **times)
    assert site.route('aisle 3').poses[-1] == Pose(19, 1)
    kerb = {'polygon': '[[10, 2.5], [17, 2.5], [17, 3], [10, 3]]'}
    site.remember(kind='place', subject='kerb', attributes=kerb)
    for name in ('gate', 'kerb'):
        site.remember(subject=name, state='blocked')
    assert [state.subject for state in site.route('aisle 3').blocked_by] == ['gate']
