"""Finding things in a keyframe: its regions, and a closer look at those that need one."""

import math
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from memory_node import images
from memory_node.encoders.image import ImageEncoder
from memory_node.encoders.regions import RegionEncoder
from memory_node.episode import Episode
from memory_node.errors import InvalidInputError, LimitError
from memory_node.objects import regions
from memory_node.objects.looks import Calibration, Look, Sighting
from memory_node.objects.object_map import ObjectMap
from memory_node.objects.regions import Regions
from memory_node.objects.tracked import MAX_VIEWS, TrackedObject
from memory_node.reader import Snapshot
from memory_node.transform import Transform
from memory_node.validation import Vector

_MAX_CROPS = 3  # Of one object
_CLOSER = 1.3  # How much larger a thing must look to be worth another crop
_TILES_PER_CROP = 4  # From above, the region model's time goes to crops too.
_MIN_TILE_BUDGET = 3  # With less, an image of 4:3 would stay whole.


@dataclass(frozen=True)
class Keyframe:
    """A stored image with its depth and calibration. Its pose may be corrected at any time.

    Attributes:
        epoch: The `Look.epoch` of its pose.
    """

    episode: Episode = field(compare=False)
    epoch: str = field(compare=False)
    image: bytes
    depth: bytes | None
    calibration: bytes | None

    def look(self, depth: Any) -> Look:
        """Return it as a look, given what `read_depth` gave."""
        episode, pose = self.episode, self.episode.pose
        look = Look(episode.source, episode.stamp, pose, geo=episode.geo, ns=episode.ns)
        look = replace(look, evidence=episode.id, epoch=self.epoch)
        known = Calibration.from_bytes(self.calibration) if self.calibration else None
        if known is None or pose is None:
            return look
        return replace(
            look,
            sensor=Transform.of(pose) @ known.mount,
            camera=known.camera,
            depth=depth,
            depth_camera=known.depth_camera,
        )

    def read_depth(self) -> Any:
        """Return its depth in metres, or None if it has none that can be used."""
        import cv2

        with suppress(InvalidInputError, LimitError):
            read = images.decode(self.depth, cv2.IMREAD_UNCHANGED) if self.depth else None
            if read is not None and read.ndim == 2 and read.dtype == np.uint16:
                return np.where(read > 0, read * np.float32(0.001), np.float32(np.nan))
        return None


class Findings(NamedTuple):
    """What the models made of a keyframe. `crops` has the vectors of some regions, by row."""

    regions: Regions
    crops: dict[int, Vector]
    depth: Any

    def sightings(self) -> list[Sighting]:
        """Return a sighting for each region. Its vectors are copies, since an object keeps them."""
        boxes, salience = self.regions.boxes, self.regions.salience
        vectors = [vector.copy() for vector in self.regions.vectors]
        crops = {row: vector.copy() for row, vector in self.crops.items()}
        return [
            Sighting('', score, (x0, y0, x1, y1), region=vectors[row], crop=crops.get(row))
            for row, ((x0, y0, x1, y1), score) in enumerate(
                zip(boxes.tolist(), salience.tolist(), strict=True)
            )
        ]


class _Proposed(NamedTuple):
    """A keyframe's regions, and how many keyframes had theirs before it."""

    id: str
    image: bytes
    regions: Regions
    turn: int


@dataclass
class RegionFinder:
    """Runs the models on keyframes. It holds the memory still only to choose what to crop."""

    snapshot: AbstractContextManager[Snapshot]
    objects: ObjectMap
    image_model: ImageEncoder
    region_model: RegionEncoder
    _last: _Proposed | None = field(default=None, init=False)

    def find(self, keyframe: Keyframe) -> Findings:
        """Return a keyframe's regions.

        Raises:
            InvalidInputError: Its image is broken.
            ModelError: A model fails.
        """
        depth = keyframe.read_depth() if keyframe.calibration else None
        look, size = keyframe.look(depth), images.inspect(keyframe.image)[1:]
        names = self.region_model.name_vectors()
        with self.snapshot as snapshot:
            # Without the names' vectors, what the image model makes of a crop cannot be weighed.
            rate = snapshot.config.region_crops * (self.image_model.name_vectors() is not None)
        if look.is_aerial and rate:  # The region model recognises nothing from above.
            boxes = regions.tiles(*size, max(_MIN_TILE_BUDGET, round(_TILES_PER_CROP * rate - 1)))
            vectors = self.image_model.embed_crops(keyframe.image, boxes)
            return Findings(Regions(boxes, vectors, np.zeros(len(boxes), np.float32)), {}, depth)
        _, _, kept, turn = self._propose(keyframe, names)
        found = Findings(regions.none_of(kept) if look.is_aerial else kept, {}, depth)
        sightings = found.sightings()
        budget = math.ceil((turn + 1) * rate) - math.ceil(turn * rate)  # Fractions add up.
        with self.snapshot:
            known, is_familiar = self.objects.match(look, sightings), self.objects.is_familiar(look)
            rows = _worth_cropping(sightings, known, is_familiar=is_familiar)[:budget]
        around = [regions.crop_around(kept.boxes[row].tolist(), *size) for row in rows]
        crops = self.image_model.embed_crops(keyframe.image, around)
        return found._replace(crops=dict(zip(rows, crops, strict=True)))

    def _propose(self, keyframe: Keyframe, names: Vector) -> _Proposed:
        """Run the region model once, though a keyframe is read again if its depth comes late."""
        last, same = self._last, (keyframe.episode.id, keyframe.image)
        if last is None or (last.id, last.image) != same:
            kept = regions.select(*self.region_model.propose(keyframe.image), names)
            last = self._last = _Proposed(*same, kept, last.turn + 1 if last else 0)
        return last


def _worth_cropping(
    sightings: list[Sighting], known: list[TrackedObject | None], *, is_familiar: bool
) -> list[int]:
    """Return the rows that a crop would tell most about, the best first."""
    merits: dict[int, float] = {}
    for row, (sighting, one) in enumerate(zip(sightings, known, strict=True)):
        merit = sighting.score - sighting.is_cut
        if one is None:
            merits[row] = merit
        elif one not in known[:row] and (not is_familiar or (one.is_late and one.is_new)):
            state = one.state
            is_closer = sighting.angle >= _CLOSER * state.crop_angle and sighting.angle
            if (
                (is_closer or not state.crops)
                and state.crops < _MAX_CROPS
                and state.views < MAX_VIEWS
            ):
                merits[row] = merit + math.log(1 + state.views) - 2 * state.crops
    return sorted(merits, key=lambda row: -merits[row])
