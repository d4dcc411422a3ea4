"""One thing is one object, from a detector's messages to `locate`."""

import math

import numpy as np
import pytest
from detector_scenes import Scene, is_at, pallet

from benchmarks.simulated_site import SENSORS, START, Detector, Thing, planar
from memory_node import Pose
from memory_node.memory import engine_of
from memory_node.objects.lens import PinholeCamera
from memory_node.objects.looks import Look, Sighting
from memory_node.transform import IDENTITY

every_sensor = pytest.mark.parametrize('sensor', SENSORS)
with_and_without_depth = pytest.mark.parametrize('sensor', ['3d', 'depth'])
PALLET, BESIDE = pallet(), pallet(3, 1.6)


@every_sensor
@pytest.mark.parametrize('rate', [1, 30])
def test_a_thing_before_a_noisy_detector_is_one_object(memory, sensor, rate):
    scene = Scene(memory, sensor, Detector(false=0)).stand(5, PALLET, rate=rate)
    (one,) = scene.present()
    assert is_at(one, PALLET) and one.extent == pytest.approx(0.5, abs=0.15)
    assert one.stamp < START + 2.1 and one.last_seen > START + 3.9 and one.links
    assert scene.changes() == []


@with_and_without_depth
def test_a_thing_keeps_its_id_out_of_sight_and_across_a_restart(open_memory, sensor):
    scene = Scene(open_memory(), sensor).stand(2, PALLET)
    (first,) = scene.present()
    scene.stand(320, at=(0, 0, 3.1), rate=0.1).stand(2, PALLET).perception.finish()
    scene.memory.close()
    scene.attach(open_memory())
    (last,) = scene.stand(2, PALLET).present()
    assert (last.id, last.stamp, last.seen_count) == (first.id, first.stamp, 30)
    assert scene.changes() == []


@with_and_without_depth
def test_a_large_thing_is_one_object_from_all_sides(memory, sensor):
    scene, tank = Scene(memory, sensor), Thing('tank', 0, 0, 0.8, 1.7)
    for yaw in (0, math.pi, math.pi / 2):
        scene.time += 30
        scene.stand(2, tank, at=(-3.5 * math.cos(yaw), -3.5 * math.sin(yaw), yaw))
    assert (len(scene.present('tank')), scene.changes()) == (1, [])


def test_the_corner_of_a_thing_that_leaves_the_image_is_no_other_thing(memory):
    objects, camera = engine_of(memory).writer.objects, PinholeCamera(1, 1, 0.5, 0.5)

    def see(seconds, box, position, radius):
        look = Look('/camera', START + seconds, Pose(0, 0), IDENTITY, camera)
        return objects.observe(look, [Sighting('tank', 0.9, box, np.array(position), radius)])

    whole = [see(0.2 * n, (0.3, 0.3, 0.7, 0.7), (0.0, 0, 4), 1.0) for n in range(4)]
    assert see(0.8, (0, 0.3, 0.05, 0.7), (1.0, 0, 3), 0.2) == whole[-1] != ['']
    assert see(1.0, (0.1, 0.4, 0.2, 0.6), (-1.0, 0, 3), 0.2) != whole[-1]


def test_a_thing_that_is_partly_hidden_is_not_put_on_what_hides_it(memory):
    behind, post = Thing('cart', 5, 0, 0.8, 1.0), Thing('post', 2, 0, 0.1, 1.5)
    (cart,) = Scene(memory, 'depth').stand(2, behind, post).present('cart')
    assert is_at(cart, behind)


@pytest.mark.parametrize(('legs', 'metres'), [((0, 1, 8, 9), 3.0), ((0, 1), 6.0)])
def test_a_frame_is_placed_by_its_bars_and_a_poster_by_its_wall(legs, metres):
    depth = np.full((30, 30), 6.0)
    depth[10:20, np.add(legs, 10)] = 3.0
    camera, sighting = (
        PinholeCamera(1, 1, 0.5, 0.5),
        Sighting('ladder', box=(0.34, 0.34, 0.66, 0.66)),
    )
    Look('/camera', START, Pose(0, 0), IDENTITY, camera, depth).place(sighting)
    assert (sighting.position - sighting.inward)[2] == pytest.approx(metres)


def test_a_thing_that_is_pushed_along_is_followed(memory):
    scene = Scene(memory).stand(2, pallet(4, -2))
    for step in range(20):
        scene.look(planar(0), [pallet(4, step / 5 - 2)])
    (one,) = scene.stand(6, pallet(4, 2)).present()
    assert is_at(one, pallet(4, 2)) and scene.changes() == ['pallet moved']


@with_and_without_depth
def test_a_recording_that_is_read_twice_counts_once(open_memory, sensor):
    def read():
        with open_memory() as memory:
            scene = Scene(memory, sensor).drive(BESIDE, pallet(4, -1.6)).drive(BESIDE)
            hits = scene.locate().hits
            return scene.changes(), [(hit.episode.id, hit.episode.seen_count) for hit in hits]

    first = read()
    assert first[0] == ['pallet gone'] and read() == first


def test_an_older_recording_makes_no_copy_and_shows_nothing_gone(memory):
    scene = Scene(memory).drive(BESIDE)
    scene.time -= 3600
    assert (len(scene.drive(BESIDE, y=0.1).drive().present()), scene.changes()) == (1, [])
    scene.time += 7200
    assert scene.drive().changes() == ['pallet gone']


def test_objects_follow_a_clock_that_is_set(open_memory, clock):
    clock.time = 1000.0
    scene = (
        Scene(open_memory(clock=clock), time=clock.time).stand(3, PALLET, BESIDE).stand(7, PALLET)
    )
    clock.time = scene.time
    (before,) = scene.present()
    scene.time = clock.time = START
    scene.memory.remember('the clock is set')
    (after,) = scene.stand(2, PALLET).present()
    (said,) = scene.memory.recall(kinds='change').hits
    assert after.id == before.id and START - 20 < after.stamp < said.episode.stamp < START


def test_another_map_has_other_objects(open_memory):
    for map_id, things in (('first floor', [PALLET]), ('cellar', []), ('attic', [PALLET])):
        with open_memory(map_id=map_id) as memory:
            scene = Scene(memory, time=START + 100 * len(things) + len(map_id)).stand(8, *things)
            assert scene.changes() == []
    memory = open_memory(map_id='attic')
    assert {hit.episode.target.map_id for hit in memory.locate().hits} == {'first floor', 'attic'}
    assert memory.locate('pallet', near=Pose(3, 0)).count == 1


@with_and_without_depth
def test_false_detections_leave_nothing_behind(memory, sensor):
    scene = Scene(memory, sensor, Detector(false=0.3)).stand(40, PALLET, walls=[(6, -9, 7, 9)])
    scene.detector = Detector(false=0)
    assert scene.stand(3, PALLET, walls=[(6, -9, 7, 9)]).changes() == []
    assert memory.recall(kinds='object').count == 1
