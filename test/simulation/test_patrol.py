import math
from itertools import pairwise

import cv2
import numpy as np
import pytest

from memory_node.bags.decoder import Decoder
from memory_node.bags.ingest import ingest
from memory_node.bags.reader import Bag
from memory_node.config import Config
from memory_node.errors import InvalidInputError
from memory_node.memory import Memory
from memory_node.simulation import PATROL_SETTINGS, script, sensors, world, write_patrol
from memory_node.simulation.patrol import (
    CAMERA_RATE,
    CAMERA_TOPIC,
    NOTES_TOPIC,
    ODOM_RATE,
    ODOM_TOPIC,
    camera_stream,
)
from memory_node.simulation.script import SIGHTINGS

NO_MODELS = Config(text_model='none', image_model='none', **PATROL_SETTINGS)


@pytest.fixture(scope='module')
def patrol(tmp_path_factory):
    path = tmp_path_factory.mktemp('simulation') / 'patrol'
    write_patrol(path)
    return path


def on_topic(path, topic):
    decoder = Decoder()
    return [decoder.decode(raw) for raw in Bag(path).messages() if raw.topic.name == topic]


def test_the_patrol_is_a_sound_bag_of_about_a_minute(patrol):
    bag = Bag(patrol)
    assert sum(1 for _ in bag.messages()) == bag.counts.total()
    assert not bag.warnings
    latched = {name for name, topic in bag.topics.items() if topic.qos.latched}
    assert latched == {'/tf_static', '/dock/_action/status'}
    assert 50 < (bag.end_ns - bag.start_ns) / 1e9 < 70


def test_a_frame_is_the_same_each_time_that_it_is_made(patrol):
    recorded = on_topic(patrol, CAMERA_TOPIC)[0].data
    assert np.array_equal(recorded, next(camera_stream()).message.data)


def test_the_twist_agrees_with_the_poses(patrol):
    for before, after in pairwise(on_topic(patrol, ODOM_TOPIC)):
        a, b = before.pose.pose.position, after.pose.pose.position
        speed = abs(before.twist.twist.linear.x + after.twist.twist.linear.x) / 2
        assert math.dist((a.x, a.y), (b.x, b.y)) * ODOM_RATE == pytest.approx(speed, abs=0.06)


def test_the_robot_drives_into_nothing():
    around = np.array([(math.cos(angle), math.sin(angle)) for angle in np.arange(0, 6.3, 0.2)])
    for time in script.ticks(5):
        pose = script.ROUTE.at(time).pose
        assert world.cast(pose.x, pose.y, around).length.min() > 0.5
        for thing in script.objects_at(time):
            assert math.dist((pose.x, pose.y), (thing.x, thing.y)) > 0.5


@pytest.mark.parametrize('seen', SIGHTINGS, ids=lambda seen: seen.item.name)
def test_each_thing_is_in_the_middle_of_the_view_at_its_time(patrol, seen):
    frame = on_topic(patrol, CAMERA_TOPIC)[round(seen.time * CAMERA_RATE)]
    middle = cv2.imdecode(frame.data, cv2.IMREAD_COLOR)[60:260, 150:250]
    # The building is grey, and every thing has colour.
    assert (cv2.cvtColor(middle, cv2.COLOR_BGR2HSV)[..., 1] > 90).mean() > 0.1


def test_the_pallet_blocks_the_north_corridor_and_later_stands_elsewhere():
    def pallets(time):
        return [(thing.x, thing.y) for thing in script.objects_at(time) if thing.name == 'pallet']

    assert pallets(script.CORRIDOR_BLOCKED) == [(6.6, 7.5)]
    assert pallets(script.CORRIDOR_CLEAR) == [(12.0, 9.5)]


def test_ingesting_the_patrol_keeps_a_frame_near_each_thing_and_only_once(
    patrol, tmp_path, monkeypatch
):
    assert ingest(patrol, tmp_path / 'store', NO_MODELS).topics[NOTES_TOPIC].used == 6
    for write in ('remember', 'amend'):
        monkeypatch.setattr(Memory, write, lambda *_, **fields: pytest.fail(str(list(fields))))
    assert ingest(patrol, tmp_path / 'store', NO_MODELS).used == 0
    with Memory.open(tmp_path / 'store', NO_MODELS) as memory:
        frames = [hit.episode for hit in memory.recall(kinds=['observation'], k=300).hits]
    for seen in SIGHTINGS:
        frame = min(frames, key=lambda frame: abs(frame.stamp - script.START - seen.time))
        robot = script.ROUTE.at(seen.time).pose
        assert math.dist((frame.pose.x, frame.pose.y), (robot.x, robot.y)) < 1


def test_the_patrol_tells_its_story_in_the_map(patrol, store, open_memory):
    ingest(patrol, store, NO_MODELS)
    memory = open_memory()

    def all_of(kind):
        return [hit.episode for hit in memory.recall(kinds=kind, order='earliest', k=50).hits]

    assert [(e.subject, e.state, e.target.x) for e in all_of('state')] == [
        ('north corridor', 'blocked', 6.6),
        ('north corridor', 'clear', 6.6),
    ]
    goals = all_of('action')
    assert [(e.subject, e.outcome) for e in goals] == [('dock', 'failed'), ('dock', 'succeeded')]
    assert [e.labels[0] for e in all_of('event')] == [
        'battery_low',
        'impact',
        'obstacle',
        'battery_charging',
    ]
    docked = goals[1].pose
    assert (docked.frame, docked.x, docked.y) == (
        'map',
        pytest.approx(1, abs=0.01),
        pytest.approx(7.5),
    )


def test_the_scan_sees_the_pallet_only_while_it_is_there():
    pose = script.ROUTE.at(script.CORRIDOR_BLOCKED).pose
    ahead = [
        sensors.scan_ranges(pose, time)[sensors.SCAN_BEAMS // 2]
        for time in (0, script.PALLET_MOVED)
    ]
    assert ahead == pytest.approx([0.75, world.WIDTH - pose.x - sensors.SCANNER_AHEAD])


def test_an_existing_bag_is_not_overwritten(patrol):
    with pytest.raises(InvalidInputError, match='cannot write the bag'):
        write_patrol(patrol)
