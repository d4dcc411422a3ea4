"""Objects and changes after a loop closure."""

import pytest
from detector_scenes import Scene

from benchmarks import changes as benchmark
from benchmarks.simulated_site import Detector, Thing, planar
from memory_node import Pose

DETECTOR = Detector(false=0)


def small_site(seed=0):
    return benchmark.Site(benchmark.warehouse(2, 16), seed)


@pytest.mark.parametrize(
    ('sensor', 'by_path', 'known'),
    [('3d', False, False), ('3d', False, True), ('camera', True, False), ('depth', True, True)],
)
def test_each_thing_is_one_object_in_its_place(open_memory, sensor, by_path, known):
    memory = open_memory(trajectory_topic='/slam/path' * by_path)
    score, baseline = benchmark.close_loop(
        memory, small_site(), sensor, DETECTOR, by_path=by_path, known=known
    )
    assert baseline['within'] < 0.8 * baseline['things'] or baseline['extra'] > 10
    assert score['within'] == score['objects'] == score['things'] > 35
    assert score['false'] == 0


class Slip(Scene):
    """A robot whose odometry is off by some metres for a pass, until SLAM's path says so."""

    def __init__(self, open_memory):
        super().__init__(open_memory(trajectory_topic='/slam/path'))
        self.path = []

    def lap(self, *things, off=0.0):
        self.time += 30
        for step in range(50):
            at = planar(step / 5 - 5)
            self.look(at, things, odometry=planar(off) @ at)
            self.path.append((self.time, at))
        return self

    def close(self):
        self.send_path(self.path)
        return self

    def places(self):
        return {
            one.id: (round(one.target.x, 1), round(one.target.y, 1)) for one in self.present('')
        }


@pytest.mark.parametrize('off', [0.5, 1.0, 2.0])
def test_drift_onto_a_neighbour_is_undone_and_ids_last(open_memory, off):
    row = [Thing.of('pallet', x, 1.6) for x in (0.0, 2.0, 4.0)]
    scene = Slip(open_memory).lap(*row)
    before = scene.places()
    assert scene.lap(*row, off=off).close().places() == before and len(before) == 3
    assert scene.changes() == []
    assert scene.lap(*row).places() == before and scene.changes() == []


def test_a_real_change_outlasts_a_closure_and_moves_with_it(open_memory):
    cart, cone = Thing.of('cart', 2, 1.6), Thing.of('cone', 3, -1.6)
    scene = Slip(open_memory).lap(cart, off=2).lap(cone, off=2).close()
    assert sorted(scene.changes()) == ['cart gone', 'cone appeared']
    said = scene.memory.recall(kinds='change').hits
    assert sorted(round(hit.episode.target.x, 1) for hit in said) == [2, 3]


def test_a_thing_that_went_during_drift_is_gone_after_the_next_lap(open_memory):
    scene = Slip(open_memory).lap(Thing.of('cart', 2, 1.6)).lap(off=2).close()
    assert scene.lap().changes() == ['cart gone']


def test_what_a_caller_has_put_somewhere_stays(open_memory):
    scene = Slip(open_memory).lap(Thing.of('cart', 2, 1.6), off=2)
    put = scene.memory.remember('a mug', pose=Pose(1, 1), target=Pose(1, 2), stamp=scene.time - 5)
    assert sorted(scene.close().places().values()) == [(1, 2), (2, 1.6)]
    assert scene.memory.get(put).pose == Pose(1, 1)
