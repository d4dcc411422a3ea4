"""nav_msgs/OccupancyGrid: the static or SLAM map, which goals are chosen on."""

import math
import re
from typing import Any

import numpy as np

from memory_node.derived.occupancy import OccupancyMap, OccupancyMaps, check_resolution
from memory_node.geometry import Pose
from memory_node.perception.sense import PerceptionContext, Sense, TopicReader
from memory_node.perception.topics import TopicInfo, UnusableError
from memory_node.transform import Transform

_TYPE = 'nav_msgs/msg/OccupancyGrid'
_PERIOD = 30.0  # SLAM publishes its whole map every few seconds.
# These have the same type, but a free cell in them is no place to stand.
_NOT_A_MAP = re.compile(r'cost_?map|mask|keepout|filter')
_A_MAP = re.compile(r'(?:^|[/_])(?:map|occupancy_grid)$')


class Occupancy(Sense):
    """Keeps the latest map of one topic: one that the user named, or else the plainest `map`."""

    def __init__(self, context: PerceptionContext) -> None:
        super().__init__(context)
        self._readers: list[_MapReader] = []

    def readers(self, info: TopicInfo) -> list[TopicReader] | str:
        if info.type_name != _TYPE:
            return []
        if _NOT_A_MAP.search(info.topic.lower()):
            return 'a costmap or a mask, not the map'
        if not (info.named or _A_MAP.search(info.topic.lower())):
            return 'not named like a map; name it in topics if it is the map'
        self._readers.append(reader := _MapReader(info, self.context, self._readers))
        return [reader]

    def tick(self) -> None:
        for reader in self._readers:
            reader.tick()


class _MapReader(TopicReader):
    """Stores the first map at once, and then the latest once in a while."""

    def __init__(
        self, info: TopicInfo, context: PerceptionContext, rivals: list['_MapReader']
    ) -> None:
        super().__init__(info.topic, context)
        self.rank = not info.named, not info.topic.endswith('/map'), len(info.topic), info.topic
        self.frame = ''
        self._rivals = rivals
        self._waiting: tuple[Any, float, Pose] | None = None
        self._due = -math.inf

    def read(self, message: Any) -> str | None:
        info = message.info
        percent = np.asarray(message.data, np.int8)
        if percent.size != info.width * info.height:
            sizes = f'{percent.size} cells for {info.width} x {info.height}'
            raise UnusableError("the map's size is wrong", sizes)
        if not percent.size:
            return 'an empty map'
        at, turn = info.origin.position, info.origin.orientation
        corner = Transform.from_floats((at.x, at.y, at.z, turn.x, turn.y, turn.z, turn.w))
        origin = corner.pose(message.header.frame_id or self.context.config.map_frame)
        resolution = check_resolution(info.resolution)
        self.frame = origin.frame
        self._waiting = percent.reshape(info.height, info.width), resolution, origin
        if self._is_outranked():
            return 'another topic has the map'
        self.tick()
        return None

    def tick(self) -> None:
        """Store the map that waits, if it is time."""
        if self.context.now >= self._due:
            self.flush()

    def flush(self) -> None:
        waiting, self._waiting = self._waiting, None
        if waiting and not self._is_outranked():
            self._due = self.context.now + _PERIOD
            grid = OccupancyMap.of(*waiting)
            with self.context.snapshot() as snapshot:
                snapshot.view(OccupancyMaps).update(snapshot.on_current_map(waiting[2]), grid)

    def _is_outranked(self) -> bool:
        return any(one.frame == self.frame and one.rank < self.rank for one in self._rivals)
