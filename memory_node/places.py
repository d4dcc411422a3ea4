"""The named places. Each is an episode of the kind 'place'; a namespace's newest counts."""

from collections.abc import Sequence
from typing import NamedTuple

from memory_node.episode import DEFAULT_NAMESPACE, Episode
from memory_node.geometry import Geo, Pose, distance
from memory_node.text import lexicon, terms
from memory_node.text.terms import Token

KIND = 'place'
DEFAULT_EXTENT = 2.0
_LONGEST_NAME = 8
_CONTINUES = (lexicon.Class.NAME, lexicon.Class.NOUN)


class Place(NamedTuple):
    """A name, and the ball that it stands for."""

    name: str
    centre: Pose | Geo
    extent: float
    handle: int
    stamp: float
    ns: str = DEFAULT_NAMESPACE
    id: str = ''


def spelling(tokens: list[Token]) -> tuple[str, ...]:
    """Return words without their case or plural. Unlike stems, 'docking' is not 'dock' here."""
    return tuple(t.term if t.word.isdecimal() else lexicon.singular(t.word) for t in tokens)


def _name_of(name: str) -> tuple[str, ...]:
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
        centre = episode.target or episode.pose or episode.geo
        if episode.kind == KIND and centre and (name := episode.subject or episode.text):
            extent = DEFAULT_EXTENT if episode.extent is None else episode.extent
            self._by_handle[handle] = Place(
                name, centre, extent, handle, episode.stamp, episode.ns, episode.id
            )
            self._by_name = None

    def remove(self, handle: int) -> None:
        """Drop an episode's place, if it is one."""
        if self._by_handle.pop(handle, None):
            self._by_name = None

    def current(self) -> dict[tuple[str, ...], Place]:
        """Return the places by their spelling."""
        if self._by_name is None:
            oldest_first = sorted(self._by_handle.values(), key=_age)
            self._by_name = {_name_of(place.name): place for place in oldest_first}
            self._by_namespace = {(_name_of(one.name), one.ns): one for one in oldest_first}
        return self._by_name

    def everywhere(self) -> list[Place]:
        """Return every namespace's places."""
        return list(self._by_namespace.values()) if self.current() else []

    def named(self, name: str, namespaces: Sequence[str] | None = None) -> Place | None:
        """Return the place of a name: as some namespaces have it, or else the default one."""
        spelt = _name_of(name)
        newest = self.current().get(spelt)
        if not namespaces:
            return newest
        own = filter(None, (self._by_namespace.get((spelt, ns)) for ns in namespaces))
        return max(own, key=_age, default=self._by_namespace.get((spelt, DEFAULT_NAMESPACE)))

    def at(self, position: Pose | Geo | None) -> Place | None:
        """Return the smallest place that a position is in."""
        around = [
            place
            for place in (self.everywhere() if position else ())
            if position
            and (metres := distance(place.centre, position)) is not None
            and metres <= place.extent
        ]
        return min(around, key=lambda place: place.extent, default=None)

    def name_around(self, episode: Episode) -> str:
        """Return the name of the place that an episode happened in, or ''."""
        around = map(self.at, (episode.pose, episode.geo, episode.target))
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
