"""The named places. Each is an episode of the kind 'place'; a namespace's newest counts."""

import math
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from memory_node.episode import DEFAULT_NAMESPACE, NAVIGATION, Episode
from memory_node.errors import MemoryNodeError
from memory_node.geometry import Geo, Pose
from memory_node.polygon import Anchor, Polygon, carried, is_within
from memory_node.text import lexicon, terms
from memory_node.text.terms import Token

KIND = 'place'
DEFAULT_EXTENT = 2.0
_LONGEST_NAME = 8
_CONTINUES = (lexicon.Class.NAME, lexicon.Class.NOUN)


class Place(NamedTuple):
    """A name, and the ball that it stands for; or a polygon, which that ball holds."""

    name: str
    centre: Pose | Geo
    extent: float
    handle: int
    stamp: float
    ns: str = DEFAULT_NAMESPACE
    id: str = ''
    polygon: Polygon | None = None

    @classmethod
    def of(cls, episode: Episode, handle: int = -1) -> 'Place | None':
        """Return the place that an episode names, if it names one."""
        if episode.kind != KIND:
            return None
        polygon, in_frame = None, episode.target or episode.pose
        with suppress(MemoryNodeError):  # Not every writer checks it, and the ball still holds.
            polygon = carried(episode.attributes, in_frame)
        centre, name = in_frame or episode.geo, episode.subject or episode.text
        extent = DEFAULT_EXTENT if episode.extent is None else episode.extent
        if polygon:
            centre, extent = polygon.centre, polygon.extent
        if not (centre and name):
            return None
        return cls(name, centre, extent, handle, episode.stamp, episode.ns, episode.id, polygon)

    @property
    def area(self) -> float:
        """The square metres of ground that it covers."""
        return self.polygon.area if self.polygon else math.pi * self.extent * self.extent

    def bounds(self, around: float = 0.0) -> tuple[Anchor, float]:
        """Return the `near` and the `radius` of a filter for what is in it.

        It reaches at least `around` metres from a ball's centre, or from a polygon's edge.
        """
        return (self.polygon, around) if self.polygon else (self.centre, max(self.extent, around))


def spelling(tokens: list[Token]) -> tuple[str, ...]:
    """Return words without their case or plural. Unlike stems, 'docking' is not 'dock' here."""
    return tuple(t.term if t.word.isdecimal() else lexicon.singular(t.word) for t in tokens)


def name_of(name: str) -> tuple[str, ...]:
    """Return what the ways of writing one name share."""
    return spelling([t for t in terms.tokens(name, query=True) if t.term and t.word != 'the'])


def _age(place: Place) -> tuple[float, int, str]:
    """Order places so that every robot takes the same one for the newest."""
    return place.stamp, len(place.id), place.id


class Places:
    """Places by name and by position."""

    def __init__(self) -> None:
        self._by_handle: dict[int, Place] = {}
        self._by_name: dict[tuple[str, ...], Place] | None = None
        self._by_namespace: dict[tuple[tuple[str, ...], str], Place] = {}

    def put(self, handle: int, episode: Episode) -> None:
        """Take note of an episode, if it is a place."""
        self.remove(handle)
        if place := Place.of(episode, handle):
            self._by_handle[handle] = place
            self._by_name = None

    def remove(self, handle: int) -> None:
        """Drop an episode's place, if it is one."""
        if self._by_handle.pop(handle, None):
            self._by_name = None

    def clear(self) -> None:
        """Drop them all."""
        self._by_handle, self._by_name = {}, None

    def current(self) -> dict[tuple[str, ...], Place]:
        """Return the places by their spelling."""
        if self._by_name is None:
            oldest_first = sorted(self._by_handle.values(), key=_age)
            self._by_name = {name_of(place.name): place for place in oldest_first}
            self._by_namespace = {(name_of(one.name), one.ns): one for one in oldest_first}
        return self._by_name

    def everywhere(self) -> list[Place]:
        """Return every namespace's places."""
        return list(self._by_namespace.values()) if self.current() else []

    def named(self, name: str, namespaces: Sequence[str] | None = None) -> Place | None:
        """Return the place of a name: as some namespaces have it, or else the default one."""
        spelt = name_of(name)
        newest = self.current().get(spelt)
        if not namespaces:
            return newest
        own = filter(None, (self._by_namespace.get((spelt, ns)) for ns in namespaces))
        return max(own, key=_age, default=self._by_namespace.get((spelt, DEFAULT_NAMESPACE)))

    def at(self, position: Pose | Geo | None) -> Place | None:
        """Return the smallest place that a position is in."""
        if position is None:
            return None
        around = (place for place in self.everywhere() if is_within(position, *place.bounds()))
        return min(around, key=lambda place: place.area, default=None)

    def bounds_of(self, centre: Pose | Geo, extent: float) -> tuple[Anchor, float]:
        """Return the bounds of what took its ball from a place, as a blockage does; or the ball."""
        same = (p for p in self.everywhere() if (p.extent, p.centre) == (extent, centre))
        return next((place.bounds() for place in same), (centre, extent))

    def name_around(self, episode: Episode) -> str:
        """Return the name of the place that an episode counts for, or ''.

        An action counts where it was aimed, and a navigation that did not arrive nowhere else.
        """
        positions = [episode.pose, episode.geo, episode.target]
        if episode.outcome and 'action' in episode.attributes:
            if destination := episode.attributes.get('destination'):
                return destination
            if 'legs' in episode.attributes:  # Each of those has counted for its own place.
                return ''
            if episode.target or (NAVIGATION in episode.labels and episode.outcome != 'succeeded'):
                positions = [episode.target]
        elif episode.outcome:
            positions = [episode.target, *positions]
        around = map(self.at, positions)
        return next((place.name for place in around if place), '')

    def mentioned(self, tokens: list[Token]) -> tuple[Place, int, int] | None:
        """Return the longest name among some tokens, the last if two are, and where it stands."""
        places = self.current()
        spelt = spelling(tokens) if places else ()
        for length in range(min(_LONGEST_NAME, len(spelt)), 0, -1):
            for start in range(len(spelt) - length, -1, -1):
                end = start + length
                # 'Dock 2' is not the place 'dock', and a 'charger cable' is not the charger.
                goes_on = end < len(tokens) and tokens[end].kind in _CONTINUES
                if not goes_on and (place := places.get(spelt[start:end])):
                    return place, start, end
        return None
