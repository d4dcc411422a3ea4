"""What is blocked now, published as a mask for Nav2's keepout filter."""

import math
from array import array
from typing import Any

from nav_msgs.msg import OccupancyGrid
from rclpy.node import Node

from memory_node.knowledge import obstacles
from memory_node.memory import engine_of
from memory_node.ros import mask
from memory_node.ros.duty import LATCHED, Active, Duty
from memory_node.ros.services import Services


class Keepout(Duty):
    """Its publisher outlives an activation, so that the last, empty mask is delivered."""

    def __init__(self, node: Node, services: Services) -> None:
        super().__init__(node, services)
        self._publisher: Any = None
        self._shown: tuple[list[mask.Disc], str, float] | None = None
        self._area: mask.Area | None = None
        self._seen: tuple[int, int | None] | None = None
        self._holds = (0.0, 0.0)

    def start(self, active: Active) -> None:
        """Advertise the mask if it is on."""
        if engine_of(active.memory).config.keepout_resolution is not None and not self._publisher:
            self._publisher = self.node.create_publisher(OccupancyGrid, '~/keepout_mask', LATCHED)

    def tick(self, active: Active) -> None:
        """Publish the mask if it is on and has changed."""
        core = engine_of(active.memory)
        config = core.config
        if config.keepout_resolution is None:
            return
        with core.ground() as ground:
            seen = ground.views.revision, ground.only_run
            if seen == self._seen and self._holds[0] <= ground.now <= self._holds[1]:
                return
            found = obstacles.now(ground)
        lapses = (
            o.report.last_seen + o.report.valid_for for o in found if o.report.valid_for is not None
        )
        self._seen, self._holds = seen, (ground.now, min(lapses, default=math.inf))
        discs = [
            mask.Disc(centre.x, centre.y, extent)
            for _, centre, extent in sorted(found, key=lambda o: -o.report.stamp)
            if (centre.frame, centre.map_id) == (config.map_frame, config.map_id)
        ]
        self._show(discs, config.map_frame, config.keepout_resolution)

    def stop(self) -> None:
        """Lift all that is shown: a node that is not active could never lift it later."""
        self._seen = None
        if self._shown and self.node.context.ok():
            self._show([], *self._shown[1:])

    def _show(self, discs: list[mask.Disc], frame: str, resolution: float) -> None:
        showing = sorted(set(discs)), frame, resolution
        if showing == self._shown:
            return
        drawn = mask.draw(discs, resolution, self._area)
        self._shown, self._area = showing, drawn.area
        if drawn.left_out:
            self.node.get_logger().warning(
                f'the keepout mask leaves out {drawn.left_out} obstacles: they are too large, or '
                'too far from the newest'
            )
        grid = OccupancyGrid(data=array('b', drawn.cells.tobytes()))
        grid.header.frame_id = frame
        grid.header.stamp = grid.info.map_load_time = self.node.get_clock().now().to_msg()
        grid.info.resolution = drawn.resolution
        grid.info.height, grid.info.width = drawn.cells.shape
        grid.info.origin.position.x, grid.info.origin.position.y = drawn.x, drawn.y
        self._publisher.publish(grid)
