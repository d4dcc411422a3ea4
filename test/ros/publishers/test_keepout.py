from array import array

import numpy as np
import pytest
from lifecycle_msgs.msg import Transition
from lifecycle_msgs.srv import ChangeState
from nav_msgs.msg import OccupancyGrid
from rosgraph_msgs.msg import Clock
from waiting import until

from memory_node import Pose
from memory_node.polygon import Polygon
from memory_node.ros.client import MemoryClient
from memory_node.ros.component import LATCHED
from memory_node.ros.conversions import messages
from memory_node.ros.publishers import keepout
from memory_node.ros.publishers.keepout import Disc

TOPIC = '/memory_node/keepout_mask'


def value_at(grid, x, y):
    """Look a point up as Nav2 does; None if it is off the mask."""
    info, corner = grid.info, grid.info.origin.position
    column, row = (x - corner.x) // info.resolution, (y - corner.y) // info.resolution
    inside = 0 <= column < info.width and 0 <= row < info.height
    return grid.data[int(row) * info.width + int(column)] if inside else None


def a_map(rows, columns):
    grid = OccupancyGrid(data=array('b', bytes(rows * columns)))
    grid.header.frame_id = 'map'
    grid.info.height, grid.info.width, grid.info.resolution = rows, columns, 0.05
    return grid


def test_the_mask_follows_what_is_blocked_now(start_node, client, peer):
    maps = peer.node.create_publisher(OccupancyGrid, '/map', LATCHED)
    maps.publish(a_map(20, 30))
    start_node(keepout_resolution=0.1, use_sim_time=True, map_id='site')
    clock, grids = peer.node.create_publisher(Clock, '/clock', 1), []
    peer.node.create_subscription(OccupancyGrid, TOPIC, grids.append, LATCHED)

    def after(count):
        until(lambda: len(grids) > count)
        assert len(grids) == count + 1
        return grids[-1]

    def set_time(seconds):
        clock.publish(Clock(clock=messages.time_message(seconds)))

    assert set(after(0).data) == {-1}
    client.remember(subject='lift', state='blocked', target=Pose(0, 0, map_id='other'), stamp=1)
    client.remember(subject='ramp', state='blocked', target=Pose(0, 0, frame='odom'), stamp=1)
    aisle = {'subject': 'aisle', 'target': Pose(-3, 8), 'extent': 1}
    client.remember(state='blocked', stamp=1, **aisle)
    grid = after(1)
    assert (grid.header.frame_id, set(grid.data)) == ('map', {-1, 100})
    points = [(-3, 8), (-3.9, 8), (-3, 8.9), (-3.9, 8.9), (0, 0)]
    assert [value_at(grid, *point) for point in points] == [100, 100, 100, -1, None]
    client.remember(state='blocked', stamp=2, **aisle)
    client.remember(subject='gate', state='closed', target=Pose(4, 2), stamp=2, valid_for=50)
    assert [value_at(after(2), *point) for point in [(-3, 8), (4, 2)]] == [100, 100]
    client.remember(state='clear', stamp=3, **aisle)
    assert [value_at(after(3), *point) for point in [(-3, 8), (4, 2)]] == [-1, 100]
    until(lambda: set_time(100) or len(grids) > 4)
    assert set(after(4).data) == {-1}
    client.remember(state='blocked', stamp=100, **aisle)
    assert value_at(after(5), -3, 8) == 100
    peer.call(
        ChangeState, 'change_state', transition=Transition(id=Transition.TRANSITION_DEACTIVATE)
    )
    assert set(after(6).data) == {-1}


@pytest.mark.parametrize(
    ('namespace', 'topic'), [('', '/map'), ('/r1', '/r1/map'), ('/r1', '/map')]
)
def test_the_mask_has_the_rows_and_columns_that_nav2_must_redraw(
    start_node, peer, namespace, topic
):
    """The map comes late and then grows, and is not among the topics that are remembered."""
    name, grids = f'{namespace}/memory_node', []
    node = start_node(
        '-r', f'__ns:={namespace or "/"}', wait=False, keepout_resolution=0.2, topics=['/notes']
    )
    node.wait_until_active(name)
    peer.node.create_subscription(OccupancyGrid, f'{name}/keepout_mask', grids.append, LATCHED)
    maps = peer.node.create_publisher(OccupancyGrid, topic, LATCHED)

    def await_mask(value, rows, columns):
        def is_right(grid):
            is_large = grid.info.height >= rows and grid.info.width >= columns
            return is_large and value_at(grid, 40, -7) == value

        return until(lambda: grids and is_right(grids[-1]) and grids[-1])

    with MemoryClient(name, timeout=60) as client:
        client.remember(subject='aisle', state='blocked', target=Pose(40, -7))
        await_mask(100, 2000, 2000)
        maps.publish(a_map(100, 2500))
        await_mask(100, 100, 2500)
        maps.publish(a_map(700, 2500))
        await_mask(100, 700, 2500)
        lying = a_map(1, 1)
        lying.info.height = lying.info.width = 10**6
        maps.publish(lying)
        client.remember(subject='aisle', state='clear')
        cleared = await_mask(-1, 700, 2500)
    assert len(cleared.data) < 1.2 * 700 * 2500 and cleared.data.count(-1) == len(cleared.data)


def test_padding_moves_no_obstacle():
    bare = keepout.draw([Disc(10, -3, 1)], 0.1, None)
    padded = keepout.draw([Disc(10, -3, 1)], 0.1, None, (5, 400))
    assert padded.cells.shape == (len(bare.cells), 400) and padded[1:] == bare[1:]
    assert np.array_equal(np.argwhere(padded.cells != -1), np.argwhere(bare.cells != -1))


def test_a_large_map_does_not_blur_the_mask():
    drawn = keepout.draw([Disc(0, 0, 1), Disc(140, 140, 1)], 0.05, None, (3000, 3000))
    assert (drawn.cells.shape, drawn.resolution, drawn.left_out) == ((3000, 3000), 0.05, 0)


def test_padding_does_not_multiply_a_long_thin_mask():
    drawn = keepout.draw([Disc(0, 0, 1), Disc(1500, 0, 1)], 0.05, None, (2000, 2000))
    assert drawn.left_out == 0 and drawn.cells.size <= keepout.MAX_CELLS + 2000 * 2000


def test_there_is_no_mask_by_default(start_node, peer):
    start_node()
    until(lambda: peer.values('store'))
    assert not peer.node.count_publishers(TOPIC)


def test_an_obstacle_smaller_than_a_cell_is_drawn():
    assert keepout.draw([Disc(0.26, -0.74, 0)], 0.5, None).cells.tolist() == [[100]]


def test_a_wide_site_gets_coarser_cells():
    drawn = keepout.draw([Disc(0, 0, 1), Disc(300, 300, 1)], 0.05, None)
    assert (drawn.resolution, drawn.left_out) == (0.2, 0)
    assert drawn.cells.size <= keepout.MAX_CELLS


def test_a_stray_obstacle_is_left_out_and_does_not_blur_the_rest():
    near = keepout.draw([Disc(0, 0, 1)], 0.05, None)
    drawn = keepout.draw([Disc(0, 0, 1), Disc(1e8, 1e8, 1), Disc(0, 0, 1e7)], 0.05, None)
    assert drawn.left_out == 2 and np.array_equal(drawn.cells, near.cells)


def test_a_blocked_polygon_leaves_the_next_aisle_open():
    aisle = Polygon.of([(0, 0), (20, 0), (20, 2), (0, 2)], Pose(0, 0))
    mask = keepout.draw([Disc(10, 1, aisle.extent, aisle)], 0.1, None)
    rows, columns = (mask.cells == keepout.BLOCKED).nonzero()
    x, y = mask.x + (columns + 0.5) * 0.1, mask.y + (rows + 0.5) * 0.1
    assert len(x) >= 4000 and np.abs(x - 10).max() < 10.1 and np.abs(y - 1).max() < 1.1
