"""Objects from the camera alone, with the real models, on a few frames of the real scenes."""

import json
import math
import shutil
import subprocess
import sys
import threading
from dataclasses import replace

import pytest
from waiting import until

from benchmarks import laps, scenes
from memory_node import Config, Memory, ModelError, Pose
from memory_node.bags.ingest import ingest
from memory_node.encoders.image import ImageEncoder
from memory_node.encoders.regions import RegionEncoder
from memory_node.memory import engine_of
from memory_node.objects.keyframes import RegionFinder

SETTINGS = {'preset': 'pi', 'text_model': 'none', 'use_sim_time': True, 'model_timeout': 600}
SETTINGS['region_crops'] = 1  # The preset's rate would give these few frames only three crops.


def read_scene(shared_data, name, frames):
    folder = shared_data / 'scenes' / name
    scene = json.loads((folder / 'scene.json').read_text())
    return scene | {'frames': scene['frames'][frames]}, folder


def record(scene, folder, store, *, later=0, **settings):
    frames = [frame | {'stamp': frame['stamp'] + later} for frame in scene['frames']]
    scenes.write_bag(scene | {'frames': frames}, folder, bag := store.parent / f'bag{later}')
    ingest(bag, store, Config(**SETTINGS | settings))


def opened(store, **settings):
    return Memory.open(store, Config(**SETTINGS | settings))


def changes(memory):
    return [
        (hit.episode.subject, *hit.episode.labels) for hit in memory.recall(kinds='change').hits
    ]


def error_of(hit, thing):
    return math.dist((hit.episode.target.x, hit.episode.target.y), thing['centre'][:2])


@pytest.fixture(scope='module')
def kitchen(shared_data, has_models):
    if not has_models:
        pytest.skip('the models are absent; run memctl models')
    return read_scene(shared_data, 'kitchen', slice(26, 44, 2))


@pytest.fixture(scope='module')
def first_lap(kitchen, tmp_path_factory):
    record(*kitchen, store := tmp_path_factory.mktemp('lap') / 'robot.mem')
    return store


@pytest.fixture
def lap(first_lap, store):
    return shutil.copytree(first_lap, store)


@pytest.fixture
def mug(kitchen):
    return next(thing for thing in kitchen[0]['objects'] if thing['name'] == 'mug')


def test_a_thing_is_placed_where_it_is_and_linked_to_its_frames(lap, mug):
    with opened(lap) as memory:
        answer = memory.ask('Where is the mug?')
        hit = min(answer.hits, key=lambda hit: error_of(hit, mug))
        assert (answer.verdict, answer.skipped) == ('found', ())
        assert error_of(hit, mug) < 0.15
        assert 0.03 < hit.episode.extent < 0.1
        assert memory.image(hit.episode.links[0].id).size
        assert memory.get(hit.episode.links[0].id).attachments.keys() == {'image', 'depth'}
        assert answer.goal is not None
        assert memory.locate('bicycle').verdict == 'none'
        assert memory.locate('green mug').verdict != 'found'


def test_another_lap_leaves_the_same_objects_and_one_image_of_each_view(lap, kitchen):
    with opened(lap) as memory:
        before, pictures = memory.locate(k=100), memory.stats()['pictures']
    record(*kitchen, lap, later=100)
    with opened(lap) as memory:
        after = memory.locate(k=100)
        assert {hit.episode.id for hit in after.hits} == {hit.episode.id for hit in before.hits}
        assert (changes(memory), memory.stats()['pictures']) == ([], pictures)
        assert all(memory.image(hit.episode.links[0].id).size for hit in after.hits)


def test_a_thing_that_is_taken_away_is_gone(lap, kitchen, mug, tmp_path):
    scene, folder = kitchen
    record(laps.without(mug, scene, folder, tmp_path), folder, lap, later=100)
    with opened(lap) as memory:
        answer = memory.locate('mug', near=Pose(*mug['centre']), radius=0.4)
        assert (answer.count, answer.hits[0].episode.state) == (0, 'gone')
        assert changes(memory) == [('mug', 'gone')]


def test_forgetting_the_keyframes_forgets_what_was_seen_in_them(lap):
    with opened(lap) as memory:
        for hit in memory.recall(kinds='observation', k=100).hits:
            memory.forget(hit.episode.id)
        assert (memory.stats()['objects'], memory.locate('mug').hits) == (0, [])


def test_an_export_keeps_regions_and_objects(lap, tmp_path):
    memctl = [sys.executable, '-m', 'memory_node.cli']
    for command, store in (('export', lap), ('import', tmp_path / 'copy')):
        subprocess.run([*memctl, command, tmp_path / 'export', '--store', store], check=True)
    found = []
    for store in (lap, tmp_path / 'copy'):
        with Memory.open(store, Config(**SETTINGS), read_only=True) as memory:
            answer = memory.locate('cup')
            found.append((answer.skipped, [hit.episode for hit in answer.hits]))
    assert found[0] == found[1]
    assert found[0][1]


def test_keyframes_without_regions_gain_them_and_say_so_meanwhile(kitchen, store, monkeypatch):
    scene, folder = kitchen
    record(scene | {'frames': scene['frames'][:3]}, folder, store, region_model='none')
    go, propose = threading.Event(), RegionEncoder.propose
    monkeypatch.setattr(RegionEncoder, 'propose', lambda *given: go.wait() and propose(*given))
    with opened(store) as memory:
        try:
            waiting = memory.locate('mug')
        finally:
            go.set()
        assert waiting.verdict == 'uncertain'
        assert 'keyframes still wait' in waiting.summary
        memory.flush()
        assert memory.locate('mug').hits[0].episode.target


def test_with_no_basis_for_a_position_a_thing_is_seen_from_somewhere(kitchen, store):
    scene, folder = kitchen
    with opened(store) as memory:
        memory.remember(image=(folder / scene['frames'][1]['color']).read_bytes(), pose=Pose(4, 5))
        memory.flush()
        answer = memory.ask('Where is the mug?')
    assert (answer.verdict, answer.hits[0].episode.target, answer.goal) == ('found', None, None)
    assert 'seen from (4.0, 5.0)' in answer.summary
    assert ' at ' not in answer.summary


def test_without_depth_a_thing_is_placed_from_several_views(kitchen, store, mug):
    scene, folder = kitchen
    frames = [
        {name: v for name, v in frame.items() if name != 'depth'} for frame in scene['frames']
    ]
    record(scene | {'frames': frames}, folder, store)
    with opened(store) as memory:
        assert min(error_of(hit, mug) for hit in memory.locate('mug').hits) < 0.5


def test_from_above_a_thing_is_placed_on_the_ground(shared_data, models, store):
    scene, folder = read_scene(shared_data, 'park', slice(15, 17))
    record(scene, folder, store, preset='default', region_crops=4)
    with opened(store, preset='default') as memory:
        hit = memory.locate('red car').hits[0]
    cars = [thing for thing in scene['objects'] if thing['name'] == 'red car']
    assert min(error_of(hit, car) for car in cars) < 10
    assert hit.episode.target.z == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize(
    ('name', 'rate', 'expected'),
    [('kitchen', 0.4, [1, 0, 1, 0]), ('kitchen', 1.5, [2, 1]), ('park', 0.1, [2, 2])],
)
def test_a_fraction_of_a_crop_adds_up_over_keyframes_and_tiles_stay(
    shared_data, models, store, monkeypatch, name, rate, expected
):
    counts, embed_crops = {}, ImageEncoder.embed_crops

    def counting(encoder, data, boxes):
        counts[data] = len(boxes)
        return embed_crops(encoder, data, boxes)

    monkeypatch.setattr(ImageEncoder, 'embed_crops', counting)
    frames = slice(2, 2 + 4 * len(expected), 4)
    record(*read_scene(shared_data, name, frames), store, region_crops=rate)
    assert list(counts.values()) == expected


def test_a_keyframe_that_is_read_again_passes_the_region_model_once(kitchen, store, monkeypatch):
    proposed, found, propose, find = [], [], RegionEncoder.propose, RegionFinder.find
    monkeypatch.setattr(RegionEncoder, 'propose', lambda *a: proposed.append(a) or propose(*a))

    def find_twice(finder, keyframe):
        found.append(find(finder, keyframe))
        # What `Backlog` does on finding that the depth has come since it read the keyframe
        found.append(find(finder, replace(keyframe, depth=b'late')))
        return found[-1]

    monkeypatch.setattr(RegionFinder, 'find', find_twice)
    scene, folder = kitchen
    with opened(store, region_crops=0.5) as memory:
        memory.remember(image=(folder / scene['frames'][0]['color']).read_bytes())
        memory.flush()
    assert (len(proposed), [len(one.crops) for one in found]) == (1, [1, 1])


def test_a_failing_region_model_is_reported_and_holds_no_camera_up(kitchen, store, monkeypatch):
    def fail(*_):
        raise ModelError('owlvit is broken')

    scene, folder = kitchen
    monkeypatch.setattr(RegionEncoder, 'propose', fail)
    with opened(store) as memory:
        frame = memory.remember(image=(folder / scene['frames'][0]['color']).read_bytes())
        until(lambda: 'owlvit is broken' in memory.stats()['warnings'])
        assert engine_of(memory).writer.backlog_size('regions') == 0
        assert memory.image(frame).size
