"""All that the sightings of one thing add up to, and its form as an episode."""

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np

from memory_node.episode import OBJECT, OBJECT_MAP, Episode, Link
from memory_node.geometry import Geo, Pose, frame_key
from memory_node.objects import naming
from memory_node.objects.looks import Floats, Look, Sighting, position_of
from memory_node.objects.scoring import NAMED, probability
from memory_node.validation import Vector

PRESENT, GONE = 'present', 'gone'
DEFAULT_RADIUS = 0.25
MAX_VIEWS = 32  # After so many, its appearance is settled, and is not written again.
_MAX_LINKS = 4
_MAX_WEIGHT = 20  # In sightings, so that its position follows a map that drifts
_MIN_PARALLAX = math.radians(3.0) ** 2  # The variance of the directions that it was seen from
_SECTOR = math.radians(15)


@dataclass
class TrackState:
    """What the tracker keeps of an object besides its episode's fields, as plain data.

    Attributes:
        sources: The topics that have seen it.
        weight: Of its position. It is 0 while that rests on rays alone.
        rays: For triangulation, the sums of their normal equations, and their number.
        ray: The last one's origin, direction and angle.
        views: How many regions or tiles its appearance is the mean of.
        crops: How many crops it is the mean of, and `crop_angle`, the largest.
        frames: Its links, best first: an id, a quality, and a box or None.
        named_by: The episode whose words are its label.
        bearings: By sector, the span of bearings that it was seen from, and the greatest range.
        misses: Looks that missed it, though it was seen afterwards.
        hollow: Sightings in which depth showed its spot empty, as it does through a ladder.
        flat: Sightings in which depth could not tell it from what it lies on.
        absence: The evidence since its last sighting that it is gone, in nats; `doubts` looks
            gave it, the last at `missed_at`. `refuted` is the most that a sighting has undone.
        appeared: Its spot had been seen empty before it came.
    """

    sources: list[str] = field(default_factory=list)
    weight: float = 0.0
    rays: list[float] = field(default_factory=list)
    ray: list[float] = field(default_factory=list)
    aerial: bool = False
    views: int = 0
    crops: int = 0
    crop_angle: float = 0.0
    frames: list[list[Any]] = field(default_factory=list)
    named_by: str = ''
    bearings: dict[str, list[float]] = field(default_factory=dict)
    misses: int = 0
    hollow: int = 0
    flat: int = 0
    absence: float = 0.0
    doubts: int = 0
    missed_at: float = 0.0
    refuted: float = 0.0
    appeared: bool = False

    @classmethod
    def of(cls, stored: Any) -> 'TrackState':
        """Read one from a record. What an import has spoilt starts afresh."""
        state = cls()
        for one in fields(cls) if isinstance(stored, Mapping) else ():
            if type(value := stored.get(one.name)) is type(getattr(state, one.name)):
                setattr(state, one.name, value)
        return state


@dataclass(eq=False)
class TrackedObject:
    """One thing. It has no `id` while it is only a candidate.

    Attributes:
        like: Any pose in the frame of its position.
        label: What a detector or a caller calls it; `guess` is what the models do.
        pose: The robot's, when it was last seen.
        region, crop: Its mean vectors.
        is_new: It is yet to be decided whether it has appeared or moved here.
        earlier: While it is new: by the time of each earlier look at its spot, how many times that
            showed it empty, and how many times it only failed to show the thing.
        latest: Its last measured position, by which it is followed while it moves.
        left: Where it stood, and when, before it was seen to move.
    """

    ns: str
    like: Pose | None
    first: float
    last: float
    id: str = ''
    label: str = ''
    score: float = 0.0
    guess: tuple[str, float] = ('', -math.inf)
    position: Floats | None = None
    radius: float | None = None
    pose: Pose | None = None
    geo: Geo | None = None
    count: int = 0
    gone: bool = False
    region: Vector | None = field(default=None, repr=False)
    crop: Vector | None = field(default=None, repr=False)
    state: TrackState = field(default_factory=TrackState)
    is_new: bool = False
    earlier: dict[float, tuple[int, int]] = field(default_factory=dict)
    latest: Floats | None = None
    left: tuple[Floats, float] | None = None
    still_since: float = 0.0

    @classmethod
    def of(cls, episode: Episode, state: TrackState) -> 'TrackedObject':
        """Take up an object that is stored. The caller adds its vectors."""
        like = episode.target or episode.pose
        one = cls(episode.ns, like, episode.stamp, episode.last_seen, episode.id, state=state)
        one.label, one.score = next(iter(episode.labels), ''), episode.confidence
        one.guess = episode.subject, NAMED if episode.subject != naming.UNNAMED else -math.inf
        one.position = position_of(episode.target) if episode.target else None
        one.radius, one.pose, one.geo = episode.extent, episode.pose, episode.geo
        one.count, one.gone = episode.seen_count, episode.state == GONE
        return one

    @property
    def name(self) -> str:
        """What it is called, or '' if nobody can say."""
        return self.label or (self.guess[0] if self.guess[1] >= NAMED else '')

    @property
    def frame(self) -> str:
        """The `frame_key` of its position; '' without one."""
        return frame_key(self.like) if self.like else ''

    @property
    def size(self) -> float:
        """Its radius, or a usual one."""
        return self.radius or DEFAULT_RADIUS

    def target(self, position: Floats | None = None) -> Pose | None:
        """Return its position, or another in its frame, as a pose."""
        position = self.position if position is None else position
        if position is None or self.like is None:
            return None
        return Pose(*position.tolist(), frame=self.like.frame, map_id=self.like.map_id)

    def fields(self) -> dict[str, Any]:
        """Return the fields of its episode."""
        frames = self.state.frames
        box = frames[0][2] if frames else None
        given = {
            'kind': OBJECT,
            'source': OBJECT_MAP,
            'ns': self.ns,
            'subject': self.name or naming.UNNAMED,
            'labels': (self.label,) if self.label else (),
            'state': GONE if self.gone else PRESENT,
            'target': self.target(),
            'extent': None if self.position is None else float(self.size),
            'pose': self.pose,
            'geo': self.geo,
            'stamp': self.first,
            'last_seen': self.last,
            'seen_count': min(self.count, 2**32 - 1),
            'confidence': self.score if self.label else probability(self.guess[1] - NAMED),
            'links': tuple(Link('evidence', frame[0]) for frame in frames),
            'attributes': {'box': ' '.join(f'{edge:.3f}' for edge in box)} if box else {},
        }
        return {name: value for name, value in given.items() if value is not None}

    def see(self, look: Look, sighting: Sighting) -> None:
        """Add a sighting's time, position and name."""
        state = self.state
        self.count += 1
        self.first = min(self.first, look.time)
        if look.time >= self.last:
            self.last, self.pose, self.geo = look.time, look.pose, look.geo
            self.latest = sighting.position
        if look.source not in state.sources:
            state.sources = [*state.sources[-7:], look.source]
        if sighting.name:
            self.score = max(self.score if self.label else 0.0, sighting.score)
            if len(sighting.name) > len(self.label):
                self.label, state.named_by = sighting.name, look.evidence
        if sighting.position is not None:
            self._add_position(look, sighting, sighting.position)
        elif look.origin is not None and sighting.direction is not None and not state.weight:
            self._add_ray(look.origin, sighting.direction, sighting)
        if look.origin is not None and self.position is not None:
            self._add_bearing(*(look.origin - self.position)[:2])

    def add_view(self, vector: Vector) -> None:
        """Add a region, or from above a tile, to its appearance."""
        state = self.state
        mean = self.crop if state.aerial else self.region
        state.views = 1 if mean is None else state.views + 1
        mean = vector if mean is None else mean + (vector - mean) / state.views
        self.crop, self.region = (mean, None) if state.aerial else (self.crop, mean)

    def add_crop(self, vector: Vector, angle: float) -> None:
        """Add the image model's vector of a crop."""
        state = self.state
        state.crops = 1 if self.crop is None else state.crops + 1
        self.crop = vector if self.crop is None else self.crop + (vector - self.crop) / state.crops
        state.crop_angle = max(state.crop_angle, angle)

    def link(self, evidence: str, quality: float, box: Any = None) -> None:
        """Keep a link to an episode that shows it, if that is among the best."""
        others = [frame for frame in self.state.frames if frame[0] != evidence]
        ranked = sorted([[evidence, quality, box and list(box)], *others], key=lambda f: -f[1])
        named = [frame for frame in ranked[_MAX_LINKS:] if frame[0] == self.state.named_by]
        self.state.frames = ranked[:_MAX_LINKS] + named

    def absorb(self, other: 'TrackedObject') -> None:
        """Take over a later copy of this thing: its place, its state and its evidence."""
        ours, self.state = self.state, other.state
        self.state.sources = list(dict.fromkeys([*ours.sources, *other.state.sources]))
        if not other.label:
            self.state.named_by = ours.named_by
        self.label, self.score = other.label or self.label, max(self.score, other.score)
        self.first, self.count = min(self.first, other.first), self.count + other.count
        self.last, self.gone, self.pose, self.geo = other.last, other.gone, other.pose, other.geo
        self.position, self.latest, self.radius = other.position, other.latest, other.radius
        self.region = self.region if other.region is None else other.region
        self.crop = self.crop if other.crop is None else other.crop

    def was_seen_from(self, origin: Floats) -> bool:
        """Tell whether it has been seen along this line of sight, which no wall then blocks."""
        assert self.position is not None
        x, y = (origin - self.position)[:2]
        bearing, metres = math.atan2(y, x), math.hypot(x, y)
        slack = 0.3 / max(metres, 0.3)  # No two passes take quite the same line.
        return any(
            abs(math.remainder(bearing - (low + high) / 2, math.tau)) <= (high - low) / 2 + slack
            and metres <= farthest + 0.1
            for low, high, farthest in self.state.bearings.values()
        )

    def farthest(self) -> float | None:
        """Return the greatest distance over the ground that it has been seen from."""
        return max((span[2] for span in self.state.bearings.values()), default=None)

    def _add_position(self, look: Look, sighting: Sighting, position: Floats) -> None:
        metres = 0.0 if look.origin is None else math.dist(look.origin, position)
        is_partial = sighting.is_cut and not self.state.aerial
        weight = (0.3 if is_partial else 1.0) / max(metres, 0.5)
        self.state.weight = min(self.state.weight, _MAX_WEIGHT * weight) + weight
        share = weight / self.state.weight
        before = position if self.position is None else self.position
        self.position = before + share * (position - before)
        if radius := sighting.radius:
            self.radius = float((self.radius or radius) * (1 - share) + radius * share)

    def _add_ray(self, origin: Floats, direction: Floats, sighting: Sighting) -> None:
        """Triangulate: find the point nearest to all its rays, once they differ enough."""
        state = self.state
        state.ray = [*origin.tolist(), *direction.tolist(), sighting.angle]
        weight = 0.3 if sighting.is_cut else 1.0
        across = weight * (np.eye(3) - np.outer(direction, direction))
        sums = np.array([*across.ravel(), *(across @ origin), weight, 1]) + (state.rays or 0)
        state.rays = sums.tolist()
        normal = sums[:9].reshape(3, 3)
        # Any two rays that pass close by give a point, so it takes a third to bear that out.
        if sums[13] >= 3 and np.linalg.eigvalsh(normal)[0] >= _MIN_PARALLAX * sums[12]:
            with suppress(np.linalg.LinAlgError):
                point = np.linalg.solve(normal, sums[9:12])
                if (metres := float((point - origin) @ direction)) > 0.2:
                    self.position, self.radius = point, sighting.angle * metres

    def _add_bearing(self, x: float, y: float) -> None:
        bearing, metres = round(math.atan2(y, x), 2), round(math.hypot(x, y), 2)
        sector = str(math.floor(bearing / _SECTOR))
        low, high, farthest = self.state.bearings.get(sector, (bearing, bearing, metres))
        self.state.bearings[sector] = [min(low, bearing), max(high, bearing), max(farthest, metres)]
