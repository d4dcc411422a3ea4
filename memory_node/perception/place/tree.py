"""The tf tree: where each frame is in its parent, now and lately."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from memory_node.geometry import is_odometry
from memory_node.perception.clocks import MOST_EARLY
from memory_node.perception.rigid import IDENTITY, Rigid
from memory_node.perception.trail import Sample, Span, Trail

MOST_FRAMES = 512
_BRIEF_TRAIL = 250
_RIVAL_PARENT = 0.5


@dataclass(slots=True)
class Edge:
    """A frame's place in its parent: `fixed` if it came as static, else along `trail`."""

    parent: str
    trail: Trail
    fixed: Rigid | None = None


class Tree:
    """Frames by name. `shape` changes whenever one is added or gets another parent."""

    def __init__(self, map_frame: str, max_age: float, run_span: Callable[[str, float], Span]):
        self.edges: dict[str, Edge] = {}
        self.shape = 0
        self._map_frame = map_frame
        self._max_age = max_age
        self._run_span = run_span

    def fix(self, parent: str, child: str, sample: Sample) -> None:
        """Take in a static transform."""
        self._attach(child, Edge(parent, Trail(), Rigid.from_floats(sample)))

    def trail_for(self, parent: str, child: str, time: float) -> Trail | None:
        """Return the trail that a transform belongs on, or None while another parent holds it."""
        edge = self.edges.get(child)
        if edge is not None and edge.fixed is None:
            if edge.parent == parent:
                return edge.trail
            # Two nodes that each claim the frame would otherwise wipe its history in turn.
            if time - edge.trail.end < _RIVAL_PARENT:
                return None
        return self._attach(child, Edge(parent, Trail(_BRIEF_TRAIL))).trail

    def lineage(self, frame: str) -> list[str]:
        """Return a frame and those above it, up to the root or to where a cycle closes."""
        frames = {frame: None}
        while (edge := self.edges.get(frame)) and edge.parent not in frames:
            frame = edge.parent
            frames[frame] = None
        return list(frames)

    def is_map(self, frame: str) -> bool:
        """Tell whether a frame is the map, with or without a robot's prefix."""
        return frame == self._map_frame or frame.endswith('/' + self._map_frame)

    def between(self, outer: str, inner: str, time: float) -> Rigid | None:
        """Return where `inner` was in `outer`, or None if tf does not say."""
        if outer == inner:
            return IDENTITY
        inners, outers = self.lineage(inner), self.lineage(outer)
        common = outer if outer in inners else next((f for f in inners if f in outers), None)
        if common is None:
            return None
        down = self._chain(inners[: inners.index(common)], time)
        if down is None or common == outer:
            return down
        up = self._chain(outers[: outers.index(common)], time)
        return None if up is None else up.inverse().then(down)

    def is_held(self, child: str) -> bool:
        """Tell whether a frame stays where it was last put, however long ago that was.

        That goes for a localiser's correction, and for a mount that is sent again and again.
        """
        edge = self.edges[child]
        if edge.fixed is not None or is_odometry(child) or self.is_map(child):
            return True
        in_world = is_odometry(edge.parent) or self.is_map(edge.parent) or edge.parent == 'world'
        return not (in_world or edge.trail.has_moved)

    def _chain(self, children: list[str], time: float) -> Rigid | None:
        whole = IDENTITY
        for child in children:
            step = self._step(child, time)
            if step is None:
                return None
            whole = step if whole is IDENTITY else step.then(whole)
        return whole

    def _step(self, child: str, time: float) -> Rigid | None:
        edge = self.edges[child]
        if edge.fixed is not None:
            return edge.fixed
        if not self.is_held(child):
            return edge.trail.at(time, self._max_age, self._run_span(edge.parent, time))
        span = self._run_span(child, time)
        return edge.trail.held(time, max(self._max_age, MOST_EARLY), span)

    def _attach(self, child: str, edge: Edge) -> Edge:
        if child not in self.edges and len(self.edges) >= MOST_FRAMES:
            # A tracker may give each object a frame of its own. The longest silent ones go.
            for frame in sorted(self.edges, key=self._worth)[: MOST_FRAMES // 8]:
                del self.edges[frame]
        self.edges[child] = edge
        self.shape += 1
        return edge

    def _worth(self, child: str) -> tuple[bool, float]:
        edge = self.edges[child]
        vital = is_odometry(child) or child.rpartition('/')[2].startswith('base_')
        return vital, math.inf if edge.fixed else edge.trail.end
