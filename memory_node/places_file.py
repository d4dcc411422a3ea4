"""A YAML file of named places: reading it, and bringing a memory's places in line with it."""

import os
import re
import unicodedata
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from memory_node import places, validation
from memory_node.config import Config
from memory_node.episode import DEFAULT_NAMESPACE, Episode
from memory_node.errors import InvalidInputError, LimitError
from memory_node.geometry import Geo, Pose
from memory_node.polygon import IN_FRAME, ON_EARTH, Polygon, with_disc
from memory_node.query import Filters
from memory_node.reader import Reader

_FRAME = ('frame', 'map_id')
# The keys that each shape needs, and the others that it may have
_SHAPES = {
    (IN_FRAME,): ('z', *_FRAME),
    (ON_EARTH,): (),
    ('x', 'y'): ('z', 'radius', *_FRAME),
    ('latitude', 'longitude'): ('radius',),
}
_KEYS = tuple(dict.fromkeys(key for needed, more in _SHAPES.items() for key in (*needed, *more)))
_SOURCE = 'file:'
_COMPARED = ('subject', 'target', 'geo', 'extent')
_LATER = 0.001
_NULLS = ('', '~', 'null', 'Null', 'NULL')

_Fields = dict[str, Any]  # Arguments of `remember`


@dataclass
class PlaceChanges:
    """The names of the places that a load changed, or did not.

    Attributes:
        kept: Those that left the file but stay in the memory, since `allow_forget` is off.
    """

    added: list[str] = field(default_factory=list)
    replaced: list[str] = field(default_factory=list)
    unchanged: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)
    kept: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        told = (
            f'{len(self.added)} added, {len(self.replaced)} replaced, '
            f'{len(self.unchanged)} unchanged, {len(self.removed)} removed'
        )
        return f'{told}; {self.warning}' if self.kept else told

    @property
    def warning(self) -> str:
        """Which places could not be removed, or ''."""
        why = 'places that left the file stay, since allow_forget is false'
        return f'{why}: {", ".join(self.kept)}' if self.kept else ''


@dataclass(frozen=True)
class PlacesFile:
    """The checked contents of a file. `source` marks the episodes that came from it."""

    source: str
    entries: list[_Fields]

    @classmethod
    def read(cls, path: str, config: Config) -> 'PlacesFile':
        """Read a file whole.

        Raises:
            InvalidInputError: It names the file, the line, the place and the cause.
        """
        file = Path(path).expanduser().absolute()
        try:
            # Nodes keep what was typed: the names 3.10, 007 and No, and a name that is given twice.
            root = yaml.compose(file.read_bytes(), yaml.BaseLoader)
        except OSError as error:
            raise InvalidInputError(f'cannot read places from {file}: {error.strerror}') from None
        except (yaml.YAMLError, RecursionError, ValueError) as error:
            raise InvalidInputError(f'{file} is not YAML: {" ".join(str(error).split())}') from None
        with _within(str(file)):
            entries = _entries(root, config)
        tail = os.fsencode(file)[len(_SOURCE) - validation.MAX_NAME_BYTES :]
        return cls(_SOURCE + tail.decode(errors='ignore'), entries)

    def load(self, reader: Reader, memory: Any) -> PlaceChanges:
        """Store the places that are new or edited, and forget those that the file has dropped.

        Only what this robot loaded from this file is ever forgotten.

        Args:
            reader: Shows what the store holds.
            memory: Writes to it: a `Memory`, or the client of the node that has it open.
        """
        changes, new, outranked = PlaceChanges(), [], []
        with reader.snapshot() as snapshot:
            config = snapshot.config
            ns = config.ns or DEFAULT_NAMESPACE
            own = Filters(kinds=places.KIND, namespaces=ns, lacks=('from_peer',))
            stale = {
                e.id: e for e in snapshot.read(snapshot.select(own)) if e.source == self.source
            }
            for entry in self.entries:
                name, fields = entry['subject'], {**entry, 'source': self.source, 'ns': ns}
                if 'target' in fields:
                    fields['target'] = snapshot.on_current_map(fields['target'])
                current = snapshot.places.named(name, (ns,))
                current = current if current and current.ns == ns else None
                same = current and snapshot.get(current.id)
                if same and _says(same, fields):
                    stale.pop(same.id, None)
                    changes.unchanged.append(name)
                else:
                    (changes.replaced if current else changes.added).append(name)
                    new.append(fields)
                    outranked.append(current)
        for fields, old in zip(new, outranked, strict=True):
            stored = memory.remember(**fields)
            # The newest counts, and the clock of a bag or a simulator may be behind the old one's.
            if old and memory.get(stored).stamp <= old.stamp:
                memory.amend(stored, stamp=old.stamp + _LATER, last_seen=old.stamp + _LATER)
        for episode in stale.values() if config.allow_forget else ():
            memory.forget(episode.id)
        listed = {places.name_of(entry['subject']) for entry in self.entries}
        dropped = {e.subject for e in stale.values() if places.name_of(e.subject) not in listed}
        (changes.removed if config.allow_forget else changes.kept).extend(sorted(dropped))
        return changes


def _says(episode: Episode, fields: _Fields) -> bool:
    outline = {name: episode.attributes.get(name) for name in (IN_FRAME, ON_EARTH)}
    given = {name: fields.get('attributes', {}).get(name) for name in outline}
    return outline == given and all(getattr(episode, n) == fields.get(n) for n in _COMPARED)


@contextmanager
def _within(what: str) -> Iterator[None]:
    try:
        yield
    except (InvalidInputError, LimitError) as error:
        raise InvalidInputError(f'{what}: {error}') from None


def _entries(root: yaml.Node | None, config: Config) -> list[_Fields]:
    if root is None:
        raise InvalidInputError('it is empty; write "places: {}" for a file with no places')
    top = _keyed('the file', root, ('places', *_FRAME))
    if 'places' not in top:
        raise InvalidInputError('it has no key "places"')
    if not isinstance(top['places'], yaml.MappingNode):
        raise InvalidInputError(
            '"places" must map names to places, such as "dock: {x: 1, y: 2}" indented under it'
        )
    defaults = _frame(top, {'frame': config.map_frame, 'map_id': ''}, config)
    entries = []
    lines: dict[tuple[str, ...], int] = {}
    for key, value in top['places'].value:
        line = key.start_mark.line + 1
        with _within(f'line {line}'):
            name = _text('a name', key)
        with _within(f'line {line}, place {name!r}'):
            if not (spelt := places.name_of(name)):
                raise InvalidInputError('the name has no word to ask for it by')
            if spelt in lines:
                raise InvalidInputError(f'line {lines[spelt]} has a place of the same name')
            lines[spelt] = line
            shape = _shape(value, defaults, config)
            entries.append({'kind': places.KIND, 'subject': name} | shape)
    return entries


def _frame(given: dict[str, yaml.Node], defaults: dict[str, str], config: Config) -> dict[str, str]:
    """Return the frame and the map id. A mistyped one would leave its places matching nothing."""
    found = dict(defaults)
    for key, ours in zip(_FRAME, (config.map_frame, config.map_id), strict=True):
        if key in given and (text := _text(key, given[key])) not in _NULLS:
            if text.lstrip('/') != ours.lstrip('/') and _letters(text) == _letters(ours):
                raise InvalidInputError(f'{key} is {text!r}; did you mean {ours!r}?')
            found[key] = text
    return found


def _letters(name: str) -> str:
    return re.sub(r'^\W+|\W+$', '', unicodedata.normalize('NFKC', name).casefold())


def _shape(node: yaml.Node, defaults: dict[str, str], config: Config) -> _Fields:
    """Return the fields that say where one place is."""
    given = _keyed('a place', node, _KEYS)
    needed = next((keys for keys in _SHAPES if given.keys() >= set(keys)), None)
    if needed is None:
        raise InvalidInputError(f'give x and y, latitude and longitude, {IN_FRAME} or {ON_EARTH}')
    if extra := [key for key in given if key not in (*needed, *_SHAPES[needed])]:
        raise InvalidInputError(f'{extra[0]} does not go with {" and ".join(needed)}')

    def number(key: str, default: float = 0.0) -> float:
        return _number(key, given[key]) if key in given else default

    frame, map_id = _frame(given, defaults, config).values()
    at = Pose(number('x'), number('y'), number('z'), frame=frame, map_id=map_id)
    if len(needed) == 1:
        corners = _listed(needed[0], given[needed[0]], _corner)
        polygon = Polygon.of(corners, at if IN_FRAME in given else Geo(0, 0))
        return with_disc({'target': at, 'attributes': polygon.attributes()})
    extent = validation.number('radius', number('radius', places.DEFAULT_EXTENT), 0)
    if 'x' in given:
        return {'target': at, 'extent': extent}
    return {'geo': Geo(number('latitude'), number('longitude')), 'extent': extent}


def _keyed(what: str, node: yaml.Node, keys: tuple[str, ...]) -> dict[str, yaml.Node]:
    if not isinstance(node, yaml.MappingNode):
        raise InvalidInputError(f'{what} must be a map with keys from: {", ".join(keys)}')
    found = {}
    for key, value in node.value:
        name = validation.choice('key', _text('a key', key), keys)
        if name in found:
            raise InvalidInputError(f'{name} is given twice')
        found[name] = value
    return found


def _listed(what: str, node: yaml.Node, read: Callable[[yaml.Node], Any]) -> list[Any]:
    if not isinstance(node, yaml.SequenceNode):
        raise InvalidInputError(f'{what} must be a list in square brackets')
    return [read(one) for one in node.value]


def _corner(node: yaml.Node) -> list[float]:
    return _listed('each corner', node, lambda one: _number('a coordinate', one))


def _text(what: str, node: yaml.Node) -> str:
    if not isinstance(node, yaml.ScalarNode):
        raise InvalidInputError(f'{what} must be one value, not a list or a map')
    return validation.word(what, node.value).strip()


def _number(what: str, node: yaml.Node) -> float:
    text = _text(what, node)
    try:
        return float(text)
    except ValueError:
        raise InvalidInputError(f'{what} must be a number such as 1.5, not {text!r}') from None
