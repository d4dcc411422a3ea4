"""Gone, moved and appeared, from a detector's messages to `locate` and the changes."""

import pytest
from detector_scenes import Scene, is_at, pallet, spot

from benchmarks import changes as benchmark
from benchmarks.simulated_site import SENSORS, Detector, Thing, planar

every_sensor = pytest.mark.parametrize('sensor', SENSORS)
with_and_without_depth = pytest.mark.parametrize('sensor', ['3d', 'depth'])
PALLET, BESIDE = pallet(), pallet(3, 1.6)
SCREEN = [(1.5, -3, 1.6, 3)]


@with_and_without_depth
@pytest.mark.parametrize(('rate', 'seconds'), [(1, 10), (10, 3), (30, 3)])
def test_a_thing_that_is_taken_from_before_the_robot_is_gone(open_memory, sensor, rate, seconds):
    scene = (
        Scene(open_memory(region_model='none'), sensor)
        .stand(3, PALLET, rate=rate)
        .stand(seconds, rate=rate)
    )
    assert scene.changes() == ['pallet gone']
    answer = scene.locate()
    assert (answer.verdict, answer.count, answer.goal) == ('none', 0, None)
    assert is_at(answer.hits[0].episode, PALLET)


@every_sensor
def test_it_is_reported_while_the_robot_looks_on(memory, sensor):
    Scene(memory, sensor).stand(3, PALLET).stand(7)
    assert memory.recall(kinds='change', labels='gone').count == 1


@every_sensor
def test_a_thing_that_is_put_before_the_robot_has_appeared(memory, sensor):
    assert Scene(memory, sensor).stand(3).stand(2, PALLET).changes() == ['pallet appeared']


@with_and_without_depth
def test_what_is_there_at_the_first_look_has_not_appeared(memory, sensor):
    scene = Scene(memory, sensor).stand(3, at=(0, 0, 3.1)).stand(2, PALLET).drive(PALLET, y=2)
    assert scene.changes() == []


@pytest.mark.parametrize(('sensor', 'expected'), [('camera', []), ('depth', ['pallet gone'])])
def test_only_depth_speaks_for_a_detector_that_publishes_nothing(memory, sensor, expected):
    assert Scene(memory, sensor).stand(3, PALLET).stand(8, quiet=True).changes() == expected


def test_a_thing_appears_to_depth_while_its_detector_publishes_nothing(memory):
    scene = Scene(memory, 'depth').stand(5, quiet=True).stand(2, PALLET, quiet=True)
    assert scene.changes() == ['pallet appeared']


@pytest.mark.parametrize('quiet', [False, True])
def test_a_thing_that_depth_shows_is_not_gone_when_the_detector_fails(memory, quiet):
    scene = Scene(memory, 'depth').stand(3, PALLET)
    scene.detector = Detector(1.0, 0.0)
    assert scene.stand(15, PALLET, quiet=quiet).changes() == []


def test_a_second_of_misses_is_no_evidence(memory):
    assert Scene(memory).stand(3, PALLET).stand(1.4).changes() == []


@with_and_without_depth
@pytest.mark.parametrize('label', ['person', 'cabinet'])
def test_a_thing_behind_another_is_not_gone_and_does_not_appear(memory, sensor, label):
    other, second = Thing(label, 1.2, 0.0, 0.35, 1.8), pallet(5, 0.3)
    scene = Scene(memory, sensor, Detector(false=0)).stand(3, PALLET).stand(20, PALLET, other)
    assert len(scene.present()) == 1
    scene.stand(6, second, other, at=(0, 0.1, 0)).stand(3, second, at=(0, 0.1, 0))
    assert 'pallet appeared' not in scene.changes()


def test_a_thing_behind_nearer_depth_is_not_gone(memory):
    assert Scene(memory, 'depth').stand(3, PALLET).stand(15, walls=SCREEN).changes() == []


@every_sensor
@pytest.mark.parametrize('at', [(0, 0, 1.6), (0, 0, 3.1), (-7, 0, 0)])
def test_looking_away_or_from_too_far_is_no_evidence(memory, sensor, at):
    scene = Scene(memory, sensor).stand(3, PALLET).stand(15, at=at, rate=2)
    assert (scene.changes(), len(scene.present())) == ([], 1)


@every_sensor
def test_the_far_side_of_a_wall_is_no_evidence(memory, sensor):
    wall = [(-9, 2.4, 9, 2.6)]
    scene = Scene(memory, sensor).drive(BESIDE, walls=wall).drive(BESIDE, y=3.4, walls=wall)
    assert scene.changes() == []


@every_sensor
@pytest.mark.parametrize(('before', 'after'), [([BESIDE], []), ([], [BESIDE])])
def test_a_pass_of_two_seconds_shows_a_change(memory, sensor, before, after):
    scene = Scene(memory, sensor).drive(*before, start=-2, end=0)
    scene.drive(*after, start=-2, end=0, y=0.1)
    assert scene.changes() == ['pallet gone' if before else 'pallet appeared']


@with_and_without_depth
def test_changes_are_found_across_a_restart(open_memory, sensor):
    scene, cart = Scene(open_memory(), sensor).drive(BESIDE), Thing.of('cart', 4, -1.5)
    scene.perception.finish()
    scene.memory.close()
    scene.attach(open_memory())
    assert sorted(scene.drive(cart).changes()) == ['cart appeared', 'pallet gone']


@with_and_without_depth
@pytest.mark.parametrize('metres', [3, 7])
def test_a_thing_that_is_moved_by_a_metre_keeps_its_id(memory, sensor, metres):
    scene, moved = Scene(memory, sensor).stand(3, pallet(metres)), pallet(metres, 1)
    (before,) = scene.present()
    assert scene.stand(8, moved).changes() == ['pallet moved']
    (after,) = scene.present()
    assert after.id == before.id and is_at(after, moved)


@pytest.mark.parametrize('aisles', [(0, 20), (20, 0)])
@pytest.mark.parametrize(('sensor', 'others'), [('3d', 6), ('camera', 0), ('depth', 0)])
def test_a_thing_in_another_aisle_has_moved_whichever_is_seen_first(memory, sensor, aisles, others):
    rest, moved = [pallet(1.5 * n, 8.4) for n in range(others)], pallet(3, 21.6)
    scene = Scene(memory, sensor).drive(BESIDE, end=1).drive(y=20, end=1)
    first = scene.drive(*rest, y=10, end=others * 1.5 - 3).present()[0]
    for y in aisles:
        scene.drive(moved, y=y, end=1)
    assert scene.changes() == ['pallet moved']
    assert is_at(memory.get(first.id), moved) and len(scene.present()) == 1 + others
    assert scene.locate(near=spot(BESIDE), radius=1).count == 0


@with_and_without_depth
def test_a_move_of_a_metre_is_not_averaged_away_on_the_approach(memory, sensor):
    scene = Scene(memory, sensor, Detector(false=0)).drive(pallet(4, 1.6), end=2)
    assert scene.drive(pallet(5, 1.6), end=3).changes() == ['pallet moved']


def test_depth_sees_that_a_thing_beside_a_wall_is_gone(memory):
    wall, barrel = [(-9, 2.0, 20, 2.2)], Thing.of('barrel', 3, 1.55)
    assert Scene(memory, 'depth').drive(barrel, walls=wall).drive(walls=wall).changes() == [
        'barrel gone'
    ]


def test_a_new_thing_beside_the_spot_of_a_gone_one_does_not_bring_it_back_there(memory):
    scene = Scene(memory).drive(BESIDE).drive().drive(pallet(3.9, 1.6))
    assert scene.changes() == ['pallet moved']


def test_among_many_that_come_and_go_no_move_is_made_up(memory):
    rest = [pallet(1.5 * n, 8.4) for n in range(6)]
    old, new = ([pallet(3, y + 1.6), pallet(3, y - 1.6)] for y in (0, 20))
    scene = (
        Scene(memory).drive(*old).drive(y=20).drive(*rest, y=10, end=7).drive().drive(*new, y=20)
    )
    assert scene.changes() == ['pallet gone'] * 2 + ['pallet appeared'] * 2


@with_and_without_depth
@pytest.mark.parametrize('metres', [3, 7])
def test_of_two_side_by_side_the_one_that_is_taken_is_gone(memory, sensor, metres):
    left, right = pallet(metres, 0.55), pallet(metres, -0.55)
    scene = Scene(memory, sensor, Detector(false=0, noise=0.5)).stand(4, left, right)
    ids = {one.id for one in scene.present()}
    assert scene.stand(8, left).changes() == ['pallet gone']
    (kept,) = scene.present()
    assert len(ids) == 2 and kept.id in ids and kept.target.y > 0.3


@with_and_without_depth
def test_a_thing_that_takes_anothers_place_shows_it_gone(memory, sensor):
    scene = Scene(memory, sensor).drive(BESIDE).drive(Thing.of('cart', BESIDE.x, BESIDE.y))
    assert 'pallet gone' in scene.changes()


def test_the_past_is_told_through_a_history(memory):
    scene, moved, times = Scene(memory), pallet(4, -1.6), []
    for things in ([], [BESIDE], [], [BESIDE], [moved]):
        times.append(scene.drive(*things).time + 5)
    assert scene.changes() == [f'pallet {one}' for one in ('appeared', 'gone', 'appeared', 'moved')]
    never, first, gone, back, last = (scene.present(at=time) for time in times)
    assert never == gone == []
    assert len({one.id for one in (*first, *back, *last)}) == 1
    assert is_at(*first, BESIDE) and is_at(*back, BESIDE) and is_at(*last, moved)


def test_people_who_come_and_go_are_no_changes(memory):
    scene = Scene(memory).stand(3, PALLET)
    for step in range(30):
        scene.look(planar(0), [PALLET, Thing.of('person', 2, step / 5 - 3)])
    assert scene.stand(10, PALLET).changes() == []


def test_a_noisy_patrol_reports_the_changes_in_view(memory):
    site = benchmark.Site(benchmark.warehouse(2, 16), seed=0)
    score, _ = benchmark.patrol(memory, site, '3d', Detector(), laps=2, count=4)
    assert score['clear'] >= 5 and score['clear reported'] >= score['clear'] - 1
    assert score['false'] == 0
