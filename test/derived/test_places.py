import pytest
from robot import START, Robot

from memory_node import Geo, NotFoundError, Pose
from memory_node.simulation.messages import odometry


@pytest.fixture
def site(memory):
    memory.remember(kind='place', subject='Loading Dock', pose=Pose(10, 10), extent=2, stamp=0)
    memory.remember(kind='place', text='mast', geo=Geo(48, 11), extent=20, stamp=0)
    return memory


def matches(answer):
    return {hit.episode.text for hit in answer.hits if hit.matches}


def test_what_is_inside_a_place_is_found_by_its_name(site):
    site.remember('pallet inside', pose=Pose(11, 10))
    site.remember('pallet outside', pose=Pose(14, 10))
    site.remember('pallet bound for the loading dock', pose=Pose(90, 0))
    site.remember('told of a pallet in the loading dock', pose=Pose(90, 0))
    site.remember('rust', geo=Geo(48.0001, 11))
    answer = site.recall('pallets at the LOADING DOCKS')
    assert matches(answer) == {'pallet inside', 'told of a pallet in the loading dock'}
    assert matches(site.recall('mast', kinds='note')) == {'rust'}
    assert matches(site.recall('pallet', near='loading dock')) == {
        'pallet inside',
        'pallet outside',
    }
    with pytest.raises(NotFoundError, match='moat'):
        site.recall('pallet', near='moat')


def test_having_looked_is_told_from_never_having_been(open_memory):
    with open_memory() as memory:
        memory.remember(kind='place', subject='cellar', pose=Pose(0, 50))
        robot = Robot(memory)
        for tick in range(200):
            robot.send('/odom', odometry(START + tick / 10, Pose(tick / 10, 0)), START + tick / 10)
    memory = open_memory()
    looked = memory.recall('pallet', near=Pose(12, 1), radius=2)
    assert (looked.verdict, looked.visited, 'did not see' in looked.summary) == ('none', True, True)
    assert memory.recall('pallet', near=Pose(12, 1), radius=2, since=START + 100).visited is False
    assert memory.recall('pallet in the cellar').visited is False
    assert memory.recall('pallet').visited is None


def test_a_visit_is_known_after_its_episode_is_evicted(open_memory):
    memory = open_memory(disk_budget_mb=1, eviction='oldest')
    memory.remember('passed', pose=Pose(5, 5), geo=Geo(48, 11))
    memory.remember_many([{'attachments': {'a': bytes(50_000)}}] * 40)
    for near, expected in ((Pose(5, 6), True), (Geo(48, 11), True), (Geo(48.01, 11), False)):
        assert memory.recall('passed', near=near, radius=3).visited is expected


def test_a_route_is_the_track_of_the_latest_success_and_knows_what_blocks_it(site, clock):
    robot = Robot(site)
    corner = [Pose(n / 5, 0) for n in range(50)] + [Pose(10, n / 5) for n in range(54)]
    for tick, pose in enumerate(corner):
        robot.send('/odom', odometry(START + tick / 5, pose), START + tick / 5)
    arrived = {'outcome': 'succeeded', 'pose': Pose(10, 10)}
    id = site.remember(subject='go', stamp=START, last_seen=START + 20, **arrived)
    site.remember(subject='pick', stamp=START + 21, last_seen=START + 25, **arrived)
    site.remember(subject='loading dock', outcome='failed', stamp=START + 30, pose=Pose(3, 9))
    site.remember(subject='hall', state='blocked', target=Pose(5, 5), extent=2)
    route = site.route('loading dock')
    assert (route.action.id, route.blocked_by) == (id, [])
    assert route.poses[0].x < 1 and route.poses[-1] == Pose(10, 10)
    assert all(pose.y < 0.1 or pose.x > 9.9 for pose in route.poses)
    site.remember(subject='ramp', state='Blocked', target=Pose(10.5, 4), valid_for=60)
    assert [state.subject for state in site.route('loading dock').blocked_by] == ['ramp']
    clock.time += 61
    assert site.route('loading dock').blocked_by == []
    assert site.route('mast') is None


def test_context_gives_the_neighbours_and_the_chain(memory):
    spill = memory.remember('spill', stamp=1)
    memory.remember('lunch', stamp=2)
    slip = memory.remember('slip', stamp=3, links={'caused_by': spill})
    memory.remember('stop', stamp=3, kind='event', links=[('follows', slip), ('evidence', 'gone')])
    memory.remember('home', stamp=9)
    context = memory.context(slip, k=2)
    sides = (context.before, context.after, memory.context(spill).chain)
    assert [[episode.text for episode in side] for side in sides] == [
        ['lunch', 'spill'],
        ['stop', 'home'],
        ['slip', 'stop'],
    ]
    assert [episode.text for episode in memory.context(spill, kinds='event').after] == ['stop']
