from dataclasses import asdict

import numpy as np
import pytest

from memory_node import InvalidInputError, Pose
from memory_node.derived.occupancy import OCCUPIED, OccupancyMap, OccupancyMaps
from memory_node.memory import engine_of

ROOM = OccupancyMap.of(np.zeros((20, 30), np.int8), 0.05, Pose(0, 0))


def test_a_very_large_map_is_coarsened_and_keeps_its_thin_walls():
    cells = np.zeros((2501, 2501), np.int8)
    cells[:, 1001] = 100
    grid = OccupancyMap.of(cells, 0.05, Pose(0, 0))
    assert grid.resolution == 0.1 and (grid.cells()[:, 500] == OCCUPIED).all()


def test_only_the_latest_maps_are_kept(memory, open_memory):
    floors = [Pose(0, 0, map_id=f'floor {number}') for number in range(20)]
    for floor in floors:
        with engine_of(memory).reader.snapshot() as snapshot:
            snapshot.view(OccupancyMaps).update(floor, ROOM)
        memory.flush()
    with engine_of(open_memory(read_only=True)).reader.snapshot() as snapshot:
        assert [snapshot.view(OccupancyMaps).under(f) for f in floors] == [None] * 4 + [ROOM] * 16


@pytest.mark.parametrize('damage', [{'width': 31}, {'packed': 'AAAA'}, {'resolution': 0}, {'z': 1}])
def test_a_damaged_map_in_an_export_is_refused(damage):
    OccupancyMaps.check(['key'], [1, asdict(ROOM)])
    with pytest.raises(InvalidInputError):
        OccupancyMaps.check(['key'], [1, asdict(ROOM) | damage])
