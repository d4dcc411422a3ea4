import math
from itertools import pairwise

import numpy as np
import pytest

from memory_node import Pose
from memory_node.corrections import PoseCorrection
from memory_node.derived.occupancy import OccupancyMap, OccupancyMaps
from memory_node.memory import engine_of
from memory_node.objects.goals import goal_for

CELL = 0.05
START = 1_750_000_000.0


def rooms(*blocks, door=True):
    """Two rooms of 5 m by 6 m, with a wall at x = 5. Each block is (x, y, x, y, value)."""
    cells = np.full((120, 200), 100, np.int8)
    walls = (0.1, 0.1, 9.9, 5.9, 0), (4.95, 0, 5.05, 4.8 if door else 6, 100)
    for *corners, value in (*walls, *blocks):
        left, bottom, right, top = (round(metres / CELL) for metres in corners)
        cells[bottom:top, left:right] = value
    return cells


def show(memory, cells, origin=None):
    origin = origin or Pose(0, 0)
    with engine_of(memory).reader.snapshot() as snapshot:
        snapshot.view(OccupancyMaps).update(origin, OccupancyMap.of(cells, CELL, origin))


def drive(memory, *corners):
    points = [
        point
        for a, b in pairwise(corners)
        for point in np.linspace(a, b, 1 + round(math.dist(a, b) / 0.25))
    ]
    for at, point in enumerate(points):
        engine_of(memory).writer.add_pose(START + at, Pose(*point), None)


def goal(memory, target, extent=0.05, **more):
    with engine_of(memory).reader.snapshot() as snapshot:
        found = goal_for(snapshot, target, extent, **more)
    if found:
        bearing = math.atan2(target.y - found.y, target.x - found.x)
        assert math.cos(found.yaw - bearing) == pytest.approx(1)
    return found


@pytest.mark.parametrize('inside', [100, -1, 0])
def test_a_mug_on_a_table_by_a_wall_is_faced_from_its_own_room(memory, inside):
    show(memory, rooms((4, 1, 5, 3, 100), (4.1, 1.1, 4.9, 2.9, inside)))
    drive(memory, (1, 2), (4, 5.4), (6, 5.4), (5.7, 2))
    found = goal(memory, Pose(4.8, 2, 0.8), seen_from=[Pose(1, 2)], here=Pose(5.7, 2))
    assert 3 < found.x <= 3.66 and abs(found.y - 2) < 1 and found.z == 0


@pytest.mark.parametrize('x', [4.9, 5.0, 5.1])
def test_a_sign_that_is_placed_in_or_behind_its_wall_is_faced_from_where_it_was_seen(memory, x):
    show(memory, rooms())
    drive(memory, (1, 2), (4, 5.4), (6, 5.4), (5.8, 2))
    assert 3.5 < goal(memory, Pose(x, 2, 1.5), 0.2, seen_from=[Pose(3.9, 4.5)]).x < 4.61


def test_a_thing_on_the_floor_by_a_wall_needs_no_view(memory):
    show(memory, rooms())
    drive(memory, (1, 5.4), (6, 5.4), (5.8, 2))
    assert goal(memory, Pose(4.93, 2)).x < 4.61


def test_there_is_no_goal_in_a_room_that_cannot_be_reached(memory):
    show(memory, rooms(door=False))
    drive(memory, (1, 2), (4.4, 2))
    assert goal(memory, Pose(5.5, 2)) is None


def test_unknown_cells_are_not_stood_on(memory):
    show(memory, rooms((2, 0.1, 4.9, 5.9, -1)))
    assert goal(memory, Pose(3.5, 3), seen_from=[Pose(0.6, 3)]).x <= 1.66


def test_a_rotated_map_gives_the_same_goal_rotated(memory):
    show(
        memory,
        np.pad(rooms((4, 1, 5, 3, 100)), 20, constant_values=-1),
        Pose(11, -1, yaw=math.pi / 2),
    )
    found = goal(memory, Pose(8, 4.8), seen_from=[Pose(8, 1)])
    assert 3 < found.y <= 3.66 and abs(found.x - 8) < 1


def test_without_a_map_it_is_on_the_line_of_sight_and_not_in_the_thing(memory):
    drive(memory, (0, 0), (10, 0), (10, 1.8), (8, 1.8))
    found = goal(memory, Pose(9, 0, 0.5), 1.0, seen_from=[Pose(2, 0)])
    assert found.y == 0 and 6.8 < found.x < 7.65


def test_a_drone_keeps_to_a_height_at_which_it_has_flown(memory):
    drive(memory, (0, 0, 0), (0, 0, 20), (30, 0, 20))
    assert goal(memory, Pose(1, 0), 0.5, seen_from=[Pose(4, 0, 20)]).z == 20


def test_there_is_no_goal_without_a_basis_in_the_things_frame(memory):
    show(memory, rooms())
    drive(memory, (1, 2), (3, 2))
    assert goal(memory, Pose(2, 3, map_id='upstairs'), seen_from=[Pose(1, 2)]) is None
    assert goal(memory, Pose(80, 3), here=Pose(1, 2)) is None


def test_a_reader_beside_the_writer_gets_the_same_goals(memory, open_memory):
    show(memory, rooms((4, 1, 5, 3, 100)))
    drive(memory, (1, 2), (1, 5), (300, 5))
    asked = Pose(4.8, 2), Pose(150, 6), Pose(299, 6)
    expected = [goal(memory, target) for target in asked]
    memory.flush()
    reader = open_memory(read_only=True)
    assert all(expected) and [goal(reader, target) for target in asked] == expected


def test_a_goal_on_the_track_follows_a_loop_closure(memory):
    drive(memory, (0, 0), (300, 0))
    assert goal(memory, Pose(20, 4)).y == 0
    times, still = [START - 1, START + 2000], [(0, 0, 0, 1)] * 2
    closure = PoseCorrection.of('map', times, [(0, 0, 0)] * 2, [(0, 2, 0)] * 2, still)
    engine_of(memory).writer.correct_poses(closure)
    assert goal(memory, Pose(20, 4)).y == pytest.approx(2)
