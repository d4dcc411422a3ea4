from array import array

from nav_msgs.msg import OccupancyGrid
from waiting import until

from memory_node import Pose
from memory_node.derived.occupancy import OccupancyMaps
from memory_node.memory import engine_of
from memory_node.ros.component import LATCHED


def test_a_map_that_was_latched_before_the_start_reaches_the_disk(start_node, peer, open_memory):
    grid = OccupancyGrid(data=array('b', [0] * 600))
    grid.header.frame_id = 'map'
    grid.info.resolution, grid.info.width, grid.info.height = 0.05, 30, 20
    peer.node.create_publisher(OccupancyGrid, '/map', LATCHED).publish(grid)
    start_node()
    reader = engine_of(open_memory(read_only=True)).reader

    def stored():
        with reader.snapshot() as snapshot:
            return snapshot.view(OccupancyMaps).under(Pose(0, 0))

    until(stored)
    assert (stored().width, stored().height) == (30, 20)
