import pytest

from memory_node import Geo, Pose


def texts(answer):
    return [hit.episode.text for hit in answer.hits]


@pytest.fixture
def filled(memory):
    memory.remember_many(
        [
            {'text': 'a', 'stamp': 10, 'pose': Pose(0, 0), 'labels': ['Pallet', 'wood']},
            {'text': 'b', 'stamp': 20, 'pose': Pose(0, 0, 10), 'labels': ['pallet'], 'ns': 'yard'},
            {'text': 'c', 'stamp': 30, 'pose': Pose(50, 0), 'target': Pose(1, 0), 'kind': 'event'},
            {'text': 'd', 'stamp': 40, 'pose': Pose(0, 0, frame='floor2'), 'last_seen': 90},
            {'text': 'e', 'stamp': 50, 'pose': Pose(0, 0, map_id='other'), 'geo': Geo(0, 179.9999)},
            {'text': 'f', 'stamp': 60, 'subject': 'Loading Dock', 'outcome': 'failed'},
        ]
    )
    return memory


@pytest.mark.parametrize(
    ('filters', 'expected'),
    [
        ({'near': Pose(0, 0), 'radius': 3}, 'ac'),
        ({'near': Pose(0, 0), 'radius': 0}, 'a'),
        ({'near': Pose(0, 0)}, 'ac'),
        ({'near': Pose(0, 0, frame='floor2'), 'radius': 3}, 'd'),
        ({'near': Pose(0, 0, frame='nowhere'), 'radius': 3}, ''),
        ({'near': Geo(0, -179.9999), 'radius': 25}, 'e'),
        ({'near': Geo(0, -179.9999), 'radius': 20}, ''),
        ({'since': 20, 'until': 30}, 'bc'),
        ({'since': 70}, 'd'),
        ({'until': 0}, ''),
        ({'kinds': ['event', 'action']}, 'cf'),
        ({'labels': 'pallets'}, 'ab'),
        ({'labels': ['pallet', 'wood']}, 'a'),
        ({'subject': 'the loading_docks'}, 'f'),
        ({'outcome': 'failed'}, 'f'),
        ({'namespaces': ['yard']}, 'b'),
    ],
)
def test_filters_alone_choose_the_episodes(filled, filters, expected):
    answer = filled.recall(order='earliest', **filters)
    assert (''.join(texts(answer)), answer.count) == (expected, len(expected))


def test_nearest_orders_by_distance_at_any_range(filled):
    assert texts(filled.recall(near=Pose(2, 0), order='nearest')) == ['c', 'a', 'b']


def test_filters_apply_before_ranking(memory):
    far = [{'embedding': [1, n / 1000], 'pose': Pose(90, 0)} for n in range(500)]
    *_, close = memory.remember_many([*far, {'embedding': [0, 1], 'pose': Pose(0, 0)}])
    assert [id for id, _ in memory.nearest([1, 0], near=Pose(0, 0), radius=3)] == [close]
    assert memory.recall(embedding=[1, 0], near=Pose(0, 0), radius=3).hits[0].episode.id == close


def test_odometry_poses_of_different_runs_are_never_compared(open_memory):
    origin = Pose(0, 0, frame='odom')
    with open_memory() as memory:
        first = memory.get(memory.remember('first run', pose=origin))
    memory = open_memory()
    assert texts(memory.recall(near=origin)) == []
    memory.remember('second run', pose=origin)
    assert texts(memory.recall(near=origin)) == ['second run']
    assert texts(memory.recall(near=first.pose)) == ['first run']
    assert texts(open_memory(read_only=True).recall(near=origin)) == ['second run']


def test_spaces_are_never_mixed(memory):
    ours = memory.remember(embedding=[1, 0])
    theirs = memory.remember(embedding=[1, 0, 0], space='lidar')
    assert [id for id, _ in memory.nearest([1, 0])] == [ours]
    assert [id for id, _ in memory.nearest([1, 0, 0], space='lidar')] == [theirs]
