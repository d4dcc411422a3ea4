"""All that the sightings of one thing add up to, and its form as an episode."""

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple

import numpy as np

from memory_node.episode import OBJECT, OBJECT_MAP, Episode, Link
from memory_node.geometry import Geo, Pose, frame_key
from memory_node.objects import naming
from memory_node.objects.looks import Floats, Look, Sighting, pose_at, position_of
from memory_node.objects.scoring import FOUND, NAMED, probability
from memory_node.validation import Vector

PRESENT, GONE = 'present', 'gone'
DEFAULT_RADIUS = 0.25
MAX_VIEWS = 32  # After so many, its appearance is settled, and is not written again.
_MAX_LINKS = 4
_MAX_WEIGHT = 20  # In sightings, so that its position follows a map that drifts
_MIN_PARALLAX = math.radians(3.0) ** 2  # The variance of the directions that it was seen from
PASS, _MAX_PASSES = 10.0, 4  # Seconds from the middle of a pass, and how many are kept
_FIXED = -1e12  # The time of a position that no correction reaches
_SECTOR = math.radians(15)


class Stay(NamedTuple):
    """Where a thing stood, and when it was last seen there.

    Attributes:
        anchor: The time and the position of the first pass that saw it there. Under drift, the
            later ones may have been of its neighbours.
    """

    position: Floats
    last: float
    anchor: list[float]


@dataclass
class TrackState:
    """What the tracker keeps of an object besides its episode's fields, as plain data.

    Attributes:
        sources: The topics that have seen it.
        weight: Of its position. It is 0 while that rests on rays alone.
        inward: The mean offset from the surface that depth has measured to its position, and
            `sunk`, the mean length of that. Its `target` is on the surface.
        arrived: When it was first seen where it is now.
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
        watched: A camera that stood still has seen it come or go.
        has_twin: It has been seen beside another that it could be taken for.
        shown: The keyframes that its appearance is the mean of, as `views.view_of` gives them.
        guess: The likeliest of the common names, with its `log_odds`.
        passes: For a loop closure in `epoch`, what its position is the mean of: for each time that
            the robot came by, that time, its share and the position.
    """

    sources: list[str] = field(default_factory=list)
    weight: float = 0.0
    inward: list[float] = field(default_factory=lambda: [0.0, 0.0, 0.0])
    sunk: float = 0.0
    arrived: float = 0.0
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
    watched: bool = False
    has_twin: bool = False
    shown: list[list[int]] = field(default_factory=list)
    guess: str = ''
    log_odds: float = -99.0
    epoch: str = ''
    passes: list[list[float]] = field(default_factory=list)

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
        label: What a detector or a caller calls it.
        pose: The robot's, when it was last seen.
        region, crop: Its mean vectors.
        is_new: It is yet to be decided whether it has appeared or moved here.
        earlier: While it is new: by the time of each earlier look at its spot, how many times that
            showed it empty, and how many times it only failed to show the thing.
        latest: Its last measured position, by which it is followed while it moves.
        left: Where it stood, and when, before it was seen to move.
        trail: Its last few measured positions, and `rested`, where it stood before them.
        is_late: It was first seen from a viewpoint of long standing.
        is_confirmed: It has been compared with the objects that are gone.
        has_strayed: Its last sighting was too far off to be used.
        glimpsed: While it is gone, when it last seemed to be back.
        contests: The looks in which a like object beside it took the only sighting.
    """

    ns: str
    like: Pose | None
    first: float
    last: float
    id: str = ''
    label: str = ''
    score: float = 0.0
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
    earlier: dict[float, tuple[float, float]] = field(default_factory=dict)
    latest: Floats | None = None
    left: Stay | None = None
    trail: list[Floats] = field(default_factory=list)
    rested: Stay | None = None
    still_since: float = 0.0
    is_late: bool = False
    is_confirmed: bool = False
    has_strayed: bool = False
    glimpsed: float = -math.inf
    contests: int = 0
    has_new_appearance: bool = False
    is_urgent: bool = False
    needs_name: bool = False
    is_removed: bool = False

    @classmethod
    def of(cls, episode: Episode, state: TrackState) -> 'TrackedObject':
        """Take up an object that is stored. The caller adds its vectors."""
        like = episode.target or episode.pose
        one = cls(episode.ns, like, episode.stamp, episode.last_seen, episode.id, state=state)
        one.label, one.score = next(iter(episode.labels), ''), episode.confidence
        one.position = position_of(episode.target) + state.inward if episode.target else None
        one.radius, one.pose, one.geo = episode.extent, episode.pose, episode.geo
        one.count, one.gone = episode.seen_count, episode.state == GONE
        return one

    @property
    def name(self) -> str:
        """What it is called, or '' if nobody can say."""
        return self.label or (self.state.guess if self.state.log_odds >= NAMED else '')

    @property
    def likely_name(self) -> str:
        """Its name, or else a common one that it would be found by."""
        return self.label or (self.state.guess if self.state.log_odds >= FOUND else '')

    @property
    def standing(self) -> tuple[object, ...]:
        """What a planner would act on. A change in it is saved at once."""
        return self.name, self.gone, self.position is None, self.count >= 3

    @property
    def whereabouts(self) -> Floats:
        """Its position, or else where it was seen from."""
        if self.position is not None:
            return self.position
        return position_of(self.pose) if self.pose else np.full(3, np.nan)

    @property
    def evidence(self) -> list[str]:
        """The ids of the episodes that it links to, the best first."""
        return [frame[0] for frame in self.state.frames]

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
        return pose_at(position - self.state.inward, self.like)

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
            'confidence': self.score if self.label else probability(self.state.log_odds - NAMED),
            'links': tuple(Link('evidence', frame[0]) for frame in frames),
            'attributes': {'box': ' '.join(f'{edge:.3f}' for edge in box)} if box else {},
        }
        return {name: value for name, value in given.items() if value is not None}

    def see(self, look: Look, sighting: Sighting) -> None:
        """Add a sighting's time, position and name."""
        state = self.state
        self.count += 1
        if self.position is None:
            state.arrived = look.time
        self.first = min(self.first, look.time)
        if look.time >= self.last:
            self.last, self.pose, self.geo = look.time, look.pose, look.geo
            self.latest = sighting.position
        if look.epoch and look.epoch != state.epoch:
            known = [] if self.position is None else [[_FIXED, 1.0, *self.position.tolist()]]
            state.epoch, state.passes = look.epoch, known if state.weight else []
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
        self.has_new_appearance = self.needs_name = True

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

    def relink(self, old_id: str, new_id: str) -> None:
        """Put a keyframe in the place of another of the same view."""
        kept = [
            frame
            for frame in self.state.frames
            if frame[0] != old_id or new_id not in self.evidence
        ]
        self.state.frames = [[new_id if one == old_id else one, *rest] for one, *rest in kept]

    def forget_position(self) -> None:
        """Have the next sighting alone say where it is."""
        self.state.weight, self.state.passes, self.state.bearings = 0.0, [], {}
        self.trail, self.rested = [], None
        self.state.inward, self.state.sunk, self.position = [0.0, 0.0, 0.0], 0.0, None

    def shift(self, offset: Floats) -> None:
        """Move it, with the rays that it is placed by."""
        state, self.trail, self.rested = self.state, [], None
        self.position, self.latest = (
            None if p is None else p + offset for p in (self.position, self.latest)
        )
        if state.rays:
            state.ray[:3] = (state.ray[:3] + offset).tolist()
            state.rays[9:12] = (
                state.rays[9:12] + np.reshape(state.rays[:9], (3, 3)) @ offset
            ).tolist()

    def passes(self, epoch: str) -> list[list[float]]:
        """Return what its position is the mean of, for the corrections of an epoch."""
        if self.state.passes and self.state.epoch == epoch:
            return self.state.passes
        return [[_FIXED, 1.0, *self.whereabouts.tolist()]]

    def stay(self, epoch: str) -> Stay:
        """Return where it has been standing."""
        time, _, *position = self.passes(epoch)[0]
        return Stay(self.whereabouts, self.last, [time, *position])

    def set_passes(self, passes: list[list[float]], epoch: str) -> None:
        """Put it at the mean of some passes, which are in the order of time."""
        rows = np.array(passes)
        self.position = rows[:, 1] @ rows[:, 2:] / rows[:, 1].sum()
        self.state.passes, self.state.epoch = passes, epoch
        self._drop_passes()

    def absorb(self, other: 'TrackedObject', *, as_copy: bool = False) -> None:
        """Take over a later object of this thing: its place, its state and its evidence.

        A copy is in the same spot, so the frames of both show it.
        """
        ours, self.state = self.state, other.state
        self.has_new_appearance, self.trail, self.rested = True, [], None
        if other.region is None and other.crop is None:
            for name in ('views', 'shown', 'crops', 'guess', 'log_odds'):
                setattr(self.state, name, getattr(ours, name))
        if as_copy:
            self.state.appeared, self.state.has_twin = ours.appeared, ours.has_twin
            self.state.arrived = min(ours.arrived, other.state.arrived)
            self.state.bearings = ours.bearings | other.state.bearings
        self.state.sources = list(dict.fromkeys([*ours.sources, *other.state.sources]))
        self.state.named_by = other.state.named_by or ours.named_by
        for frame in ours.frames:
            if as_copy or frame[0] == self.state.named_by:
                self.link(*frame)
        self.label, self.score = other.label or self.label, max(self.score, other.score)
        self.first, self.count = min(self.first, other.first), self.count + other.count
        self.last, self.gone = max(self.last, other.last), other.gone
        self.pose, self.geo = other.pose, other.geo
        self.position, self.latest, self.radius = other.position, other.latest, other.radius
        self.region = self.region if other.region is None else other.region
        self.crop = self.crop if other.crop is None else other.crop

    def was_seen_from(self, origin: Floats, aside: float = 0.3) -> bool:
        """Tell whether it has been seen along this line of sight, which no wall then blocks.

        No two passes take quite the same line, so it may be some metres `aside`.
        """
        assert self.position is not None
        x, y = (origin - self.position)[:2]
        bearing, metres = math.atan2(y, x), math.hypot(x, y)
        slack = aside / max(metres, aside)
        return any(
            abs(math.remainder(bearing - (low + high) / 2, math.tau)) <= (high - low) / 2 + slack
            and metres <= farthest + 0.1 + 0.02 * metres * bool(self.label)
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
        if sighting.sunk or self.state.sunk:
            state = self.state
            state.inward = (state.inward + share * (sighting.inward - state.inward)).tolist()
            state.sunk += share * (float(sighting.sunk) - state.sunk)
        if self.state.epoch:
            self._add_to_pass(look.time if look.epoch else _FIXED, share, position)
        if radius := sighting.radius:
            self.radius = float((self.radius or radius) * (1 - share) + radius * share)

    def _add_to_pass(self, time: float, share: float, position: Floats) -> None:
        passes = self.state.passes
        for one in passes:
            one[1] *= 1 - share
        if not passes or abs(passes[-1][0] - time) > PASS:
            passes.append([time, 0.0, *position.tolist()])
        last = passes[-1]
        last[1] += share
        for at, value in zip((0, 2, 3, 4), (time, *position.tolist()), strict=True):
            last[at] += (value - last[at]) * share / last[1]
        self._drop_passes()

    def _drop_passes(self) -> None:
        passes = self.state.passes
        while len(passes) > _MAX_PASSES:  # The first stays, since it says which thing this is.
            dropped = passes.pop(1)
            passes[1][1] += dropped[1]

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
