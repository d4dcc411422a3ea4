"""Which tf frame is the robot, and where tf says that it is."""

from typing import NamedTuple

from memory_node.geometry import is_odometry
from memory_node.perception.place.tree import Tree
from memory_node.perception.rigid import Rigid

_USUAL_BASES = ('base_link', 'base_footprint')


class Fix(NamedTuple):
    """Where the robot's frame `body` was in `frame`, from a source last heard at `heard`."""

    rigid: Rigid
    frame: str
    body: str
    heard: float


class Body:
    """The robot's base frame and its spine: the frames from there up to the root."""

    def __init__(self, tree: Tree, base_frame: str) -> None:
        self._tree = tree
        self._names = (base_frame,) if base_frame else _USUAL_BASES
        self._guessing = not base_frame
        self._odometry_child = ''
        self._spine: list[str] = []
        self._shape = -1

    @property
    def spine(self) -> list[str]:
        """The base frame comes first."""
        tree = self._tree
        if self._shape != tree.shape:
            self._shape, self._spine = tree.shape, tree.lineage(self._find_base())
            for frame in self._spine[:-1]:
                tree.edges[frame].trail.lengthen()
        return self._spine

    def suggest(self, odometry_child: str) -> None:
        """Take note of the frame that an odometry topic calls the robot."""
        if not self._odometry_child:
            self._odometry_child, self._shape = odometry_child, -1

    def carries(self, frame: str) -> bool:
        """Tell whether a frame moves with the robot."""
        return _is_base(frame) or self.spine[0] in self._tree.lineage(frame)

    def in_map(self, map_frame: str, time: float) -> Fix | None:
        """Return the robot's pose in the map."""
        prefixed = (f for f in self.spine if f != map_frame and self._tree.is_map(f))
        return self._in(map_frame, time) or self._in(next(prefixed, ''), time)

    def in_own_frame(self, time: float) -> Fix | None:
        """Return the robot's pose in its odometry frame, or with none in the tree's root."""
        above = self.spine[1:]
        frame = next(filter(is_odometry, above), above[-1] if above else '')
        return None if _is_base(frame) else self._in(frame, time)

    def _in(self, frame: str, time: float) -> Fix | None:
        tree, spine = self._tree, self.spine
        rigid = tree.between(frame, spine[0], time) if frame else None
        if rigid is None:
            return None
        below = spine[: spine.index(frame)] if frame in spine else spine[:-1]
        heard = [tree.edges[child].trail.end for child in below if not tree.is_held(child)]
        # Mounts and placeholders alone say nothing of where the robot has gone.
        return Fix(rigid, frame, spine[0], min(heard)) if heard else None

    def _find_base(self) -> str:
        edges, hint = self._tree.edges, self._odometry_child
        prefix = hint[: hint.rfind('/') + 1]
        exact = [*(prefix + name for name in self._names), *self._names]
        if self._guessing:
            exact.append(hint)
        prefixed = (f for name in self._names for f in sorted(edges) if f.endswith('/' + name))
        placed = next((frame for frame in exact if frame in edges), '') or next(prefixed, '')
        if placed:
            return placed
        roots = {edge.parent for edge in edges.values()}
        return next((frame for frame in exact if frame in roots), self._names[0])


def _is_base(frame: str) -> bool:
    return frame.rpartition('/')[2] in _USUAL_BASES
