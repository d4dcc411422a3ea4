import numpy as np
import pytest

from memory_node import Pose
from memory_node.corrections import TOLERANCE, PoseCorrection
from memory_node.geometry import distance
from memory_node.memory import engine_of
from memory_node.storage.runs import MAX_KNOTS


def wobble(seed, first, last, knots=20):
    random = np.random.default_rng(seed)
    times = np.linspace(first, last, knots)
    positions = np.column_stack((times, times * 0, times * 0))
    turns = [Pose(0, 0, yaw=yaw).orientation for yaw in random.normal(0, 0.02, knots)]
    moved = positions + random.normal(0, 0.2, (knots, 3))
    return PoseCorrection.of('map', times, positions, moved, turns)


def test_a_pose_of_another_time_frame_or_map_is_returned_as_it_is():
    correction = wobble(0, 10, 20)
    others = (9, Pose(1, 2)), (15, Pose(1, 2, frame='odom')), (15, Pose(1, 2, map_id='yard'))
    assert all(correction.apply(time, pose) is pose for time, pose in others)
    assert correction.affects(0, 10) and not correction.affects(21, 30)


@pytest.mark.parametrize('time', [3, 9.99, 10, 14.2, 20, 20.01, 29])
def test_corrections_compose_and_invert(time):
    first, second, pose = wobble(0, 0, 20), wobble(1, 10, 30), Pose(time, 2, yaw=1)
    both = first.then(second)
    moved = both.apply(time, pose)
    assert distance(moved, second.apply(time, first.apply(time, pose))) < TOLERANCE
    assert distance(both.inverse().apply(time, moved), pose) < 1e-9
    (many,) = both.move(np.array([time]), np.array([[time, 2.0, 0.0]]))
    assert many == pytest.approx((moved.x, moved.y, moved.z))


def test_what_is_stored_is_bounded_however_many_closures_there_are(memory):
    engine = engine_of(memory)
    for closure in range(12):
        engine.writer.correct_poses(wobble(closure, 50 * closure, 50 * closure + 70, 100))
    (stored,) = engine.reader.records.run(engine.reader.records.origin)['poses']
    assert MAX_KNOTS // 2 < len(stored['knots']) <= MAX_KNOTS
