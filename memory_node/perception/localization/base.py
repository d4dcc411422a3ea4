"""Finds which tf frame is the robot, and looks up where tf says that it is."""

from typing import NamedTuple

from memory_node.perception import names
from memory_node.perception.localization.transforms import TfBuffer
from memory_node.perception.robots import Neighbours
from memory_node.transform import Transform

TF = 'tf'
_MAX_CHILDREN = 64


class Estimate(NamedTuple):
    """The frame `body` in `frame`, from a source that has samples from `oldest` to `newest`."""

    transform: Transform
    frame: str
    body: str
    oldest: float
    newest: float
    source: str = TF


class BaseFrame:
    """The robot's frame: `base_frame`, or the one that tf, odometry and the namespace point to.

    Attributes:
        rivals: The base frames of several robots, while nothing says which is ours.
    """

    def __init__(self, tf: TfBuffer, base_frame: str, neighbours: Neighbours) -> None:
        self.rivals: list[str] = []
        self._tf = tf
        self._neighbours = neighbours
        self._names = (base_frame,) if base_frame else names.BASE_FRAMES
        self._guessing = not base_frame
        self._odometry_bases: set[str] = set()
        self._odometry_child = ''
        self._chain: list[str] = []
        self._version = -1

    @property
    def chain(self) -> list[str]:
        """The frames from the base frame up to the root."""
        tf = self._tf
        if self._version != tf.version:
            self._version, self._chain = tf.version, tf.ancestors(self._find_base())
            for frame in self._chain[:-1]:
                tf.edges[frame].cache.lengthen()
        return self._chain

    @property
    def is_tracked(self) -> bool:
        """Whether tf has a transform that moves the robot."""
        tf = self._tf
        return any(
            not tf.is_held(frame) and not names.is_base(tf.edges[frame].parent)
            for frame in self.chain[:-1]
        )

    def reconsider(self) -> None:
        """Look for the base frame again."""
        self._version = -1

    def notice(self, child: str) -> None:
        """Record the child frame of any odometry topic, if it is named like a robot's base."""
        if self._prefix(child) is not None and len(self._odometry_bases) < _MAX_CHILDREN:
            self._odometry_bases.add(child)
            self.reconsider()

    def suggest(self, child: str) -> None:
        """Record the child frame of the robot's odometry, for a robot with no usual base frame."""
        if child and not self._odometry_child and self._prefix(child) is None:
            self._odometry_child = child
            self.reconsider()

    def is_on_robot(self, frame: str) -> bool:
        """Tell whether tf has a frame moving with the robot."""
        base, above = self.chain[0], self._tf.ancestors(frame)
        return base in above or any(names.is_base(f) and f in self.chain for f in above)

    def is_ours(self, child: str) -> bool | None:
        """Tell whether odometry's child frame is on this robot, or None if nothing says."""
        chain, prefix = self.chain, self._prefix(child)
        if child in chain or self.is_on_robot(child):
            return True
        if prefix is not None:
            return not self.rivals and prefix == (self._prefix(chain[0]) or '')
        apart = self.is_tracked and self._tf.ancestors(child)[-1] == chain[-1]
        return False if apart and self._is_free(child) else None

    def in_map(self, map_frame: str, time: float) -> Estimate | None:
        """Return the robot's pose in the map."""
        prefixed = (f for f in self.chain if f != map_frame and self._tf.is_map(f))
        return self._in(map_frame, time) or self._in(next(prefixed, ''), time)

    def in_own_frame(self, time: float) -> Estimate | None:
        """Return the robot's pose in its odometry frame, or with none in the tree's root."""
        above = self.chain[1:]
        frame = next(filter(self._tf.is_odometry, above), above[-1] if above else '')
        return None if names.is_base(frame) else self._in(frame, time)

    def _is_free(self, frame: str) -> bool:
        """Tell whether a frame hangs straight from the map, as that of a tracked thing does."""
        edge = self._tf.edges.get(frame)
        return edge is not None and self._tf.is_map(edge.parent)

    def _in(self, frame: str, time: float) -> Estimate | None:
        tf, chain = self._tf, self.chain
        transform = tf.lookup_transform(frame, chain[0], time) if frame else None
        if transform is None:
            return None
        below = chain[: chain.index(frame)] if frame in chain else chain[:-1]
        moving = [tf.edges[child].cache for child in below if not tf.is_held(child)]
        # Mounts and placeholders alone say nothing of where the robot has gone.
        if not moving:
            return None
        oldest, newest = max(one.start for one in moving), min(one.end for one in moving)
        return Estimate(transform, frame, chain[0], oldest, newest)

    def _prefix(self, frame: str) -> str | None:
        """Return what a base frame has before its usual name, or None for any other frame."""
        for name in (*self._names, *names.BASE_FRAMES):
            if frame.endswith(name) and frame[-len(name) - 1 : -len(name)] in ('', '/', '_'):
                return frame[: -len(name)] if name in names.BASE_FRAMES else self._lead(frame)
        return None

    @staticmethod
    def _lead(frame: str) -> str:
        return frame[: frame.rfind('/') + 1]

    def _find_base(self) -> str:
        edges, prefixes = self._tf.edges, self._our_prefixes()
        exact = [p + name for p in prefixes[: len(prefixes) == 1] for name in self._names]
        exact += self._names if not (exact and prefixes[0]) else ()
        if self._guessing and not (prefixes[1:] and self._odometry_child not in edges):
            children = self._odometry_child, 'body'
            exact += [f for f in children if not set(exact) & set(self._tf.ancestors(f))]
        roots = {edge.parent for edge in edges.values()}
        found = next((f for known in (edges, roots) for f in exact if f in known), '')
        self.rivals = [] if found or not prefixes[1:] else [p + self._names[0] for p in prefixes]
        return found or exact[0]

    def _our_prefixes(self) -> list[str]:
        """Return the prefixes of the base frames that may be this robot's."""
        if '/' in self._names[0]:
            return ['']
        in_tf = {
            prefix
            for frame in self._tf.edges
            if frame.endswith(self._names) and (prefix := self._prefix(frame)) is not None
            if (not prefix.endswith('_') or names.is_vehicle(prefix))
            and not self._is_mounted(frame, prefix)
        }
        in_odometry = {self._prefix(frame) or '' for frame in self._odometry_bases}
        robots = self._neighbours
        known = {p for p in in_tf | in_odometry if not robots.is_foreign_prefix(p)}
        named = {p for p in known if robots.is_our_prefix(p)}
        return sorted(named or known & {''} or known & in_odometry or known)

    def _is_mounted(self, frame: str, prefix: str) -> bool:
        """Tell whether a base frame rides on another body, as an arm's does."""
        return any(
            self._prefix(above) not in (None, prefix) or above == self._odometry_child
            for above in self._tf.ancestors(frame)[1:]
            if prefix or above != self._odometry_child
        )
