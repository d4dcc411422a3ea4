import math

import numpy as np
import pytest
from robot import START, pose_stamped

from memory_node import Pose
from memory_node.derived.occupancy import OccupancyMaps
from memory_node.memory import engine_of
from memory_node.simulation.messages import header, make

TYPE = 'nav_msgs/msg/OccupancyGrid'


def grid(width, *, resolution=0.05, cells=None, value=0):
    origin = pose_stamped(0, Pose(1, 2, yaw=math.pi / 2)).pose
    info = make('nav_msgs/MapMetaData', header(0, '').stamp, resolution, width, 10, origin)
    data = np.full(width * 10 if cells is None else cells, value, np.int8)
    return make('nav_msgs/OccupancyGrid', header(0, 'map'), info, data)


def stored(memory):
    with engine_of(memory).reader.snapshot() as snapshot:
        return snapshot.view(OccupancyMaps).under(Pose(0, 0))


def test_a_growing_map_is_kept_at_once_then_now_and_then_and_at_the_end(robot, memory):
    widths = []
    for second in range(0, 50, 5):
        robot.send('/map', grid(10 + second), START + second)
        widths.append(stored(memory).width)
    robot.perception.finish()
    assert widths[0] == 10 and len(set(widths)) == 2
    assert (stored(memory).width, stored(memory).yaw) == (55, pytest.approx(math.pi / 2))


def test_costmaps_and_masks_are_not_the_map(robot):
    topics = ['/map', '/global_costmap/costmap', '/memory_node/keepout_mask', '/speed_filter_mask']
    reasons = robot.perception.choose(dict.fromkeys(topics, TYPE))
    assert [topic for topic, reason in reasons.items() if not reason] == ['/map']


def test_of_two_maps_of_a_frame_the_plainest_name_counts(robot, memory):
    for at, topic in enumerate(['/projected_map', '/map', '/projected_map']):
        robot.send(topic, grid(20 if topic == '/map' else 30), START + 100 * at)
    robot.perception.finish()
    assert stored(memory).width == 20


@pytest.mark.parametrize('bad', [{'cells': 7}, {'resolution': 0.0}, {'resolution': math.nan}])
def test_a_broken_map_is_reported_and_the_last_one_stays(robot, memory, bad):
    robot.send('/map', grid(20), START)
    robot.send('/map', grid(30, **bad), START + 100)
    robot.perception.finish()
    assert stored(memory).width == 20 and len(robot.warnings) == 1


def test_a_map_with_no_known_cell_replaces_the_last(robot, memory):
    robot.send('/map', grid(20), START)
    robot.send('/map', grid(20, value=-1), START + 100)
    assert stored(memory).width == 1
