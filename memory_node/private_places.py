"""The places of `no_image_places`, and what counts as an image."""

import re

from memory_node import images
from memory_node.episode import Episode
from memory_node.geometry import Geo, Pose, distance, is_run
from memory_node.places import Place, name_of
from memory_node.polygon import is_within
from memory_node.reader import Snapshot

_Position = Pose | Geo | None
_OF_AN_IMAGE = (images.IMAGE, images.DEPTH, images.CAMERA, images.REGIONS)
_IMAGE_FILE = re.compile(
    rb'\xff\xd8\xff|\x89PNG|GIF8[79]a|II\*\0|MM\0\*|RIFF....WEBP|BM....\0\0\0\0', re.DOTALL
)


class PrivatePlaces:
    """As a snapshot has them. `undefined` has the names that no place has."""

    def __init__(self, snapshot: Snapshot) -> None:
        given = snapshot.config.no_image_places
        names, everywhere = set(map(name_of, given)), snapshot.places.everywhere() if given else ()
        self.places: list[Place] = [place for place in everywhere if name_of(place.name) in names]
        self.undefined = [name for name in given if not snapshot.places.named(name)]

    def hold(self, episode: Episode) -> bool:
        """Tell whether an episode is surely in one of them."""
        return self.is_outside(episode.pose, episode.geo, episode.target) is False

    def is_outside(self, pose: _Position, geo: _Position, target: _Position) -> bool | None:
        """Tell whether all is outside every one of them; None if that is not known."""
        own = [one for one in (pose, geo) if one]
        for position in (*own, *([target] if target else ())):
            if any(is_within(position, *place.bounds()) for place in self.places):
                return False
        is_known = all(any(_tells(one, place.centre) for one in own) for place in self.places)
        return True if is_known and not self.undefined else None


def is_image(name: str, media_type: str, data: bytes = b'') -> bool:
    """Tell whether an attachment is an image, or goes with one."""
    is_declared = media_type.lower().startswith(('image/', 'video/'))
    return name in _OF_AN_IMAGE or is_declared or bool(_IMAGE_FILE.match(data))


def _tells(position: Pose | Geo, centre: Pose | Geo) -> bool:
    """Tell whether a position can be compared with a place, or is surely on another map."""
    if isinstance(position, Pose) and isinstance(centre, Pose) and position.frame == centre.frame:
        on_named_maps = position.map_id and centre.map_id and not is_run(position.map_id)
        return bool(on_named_maps) or position.map_id == centre.map_id
    return distance(position, centre) is not None
