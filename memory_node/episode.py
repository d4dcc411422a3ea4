"""The one record that everything remembered takes the shape of."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields, make_dataclass
from functools import partial
from typing import Any, NamedTuple

from memory_node import validation
from memory_node.errors import InvalidInputError, LimitError
from memory_node.geometry import Geo, Pose

OUTCOMES = ('succeeded', 'failed', 'canceled')
LINK_TYPES = ('caused_by', 'follows', 'evidence', 'part_of')
CONCLUSIONS = ('insight', 'procedure')  # The kinds that sleep draws from other episodes
OBJECT, CHANGE = 'object', 'change'
SIGHTINGS = ('note', 'observation', OBJECT)  # The kinds whose `target` is where a thing is
OBJECT_MAP = 'memory_node/objects'  # The source of the objects and changes that sightings lead to
NAVIGATION = 'navigation'  # The label of a goal to get somewhere, whichever server ran it
CONSEQUENCE = 'consequence'  # The label of a failure whose cause is an incident of its own
DEFAULT_NAMESPACE = 'default'
INCIDENT_IMPORTANCE = 0.8  # From here up, an episode is committed and embedded ahead of others.
_LAST_STAMP = 2.0**32


class Link(NamedTuple):
    """A typed reference to another episode."""

    type: str
    id: str


@dataclass(frozen=True, slots=True)
class Episode:
    """Something that happened or was seen. `attachments` maps names to media types."""

    id: str
    stamp: float
    kind: str = 'note'
    text: str = ''
    reasoning: str = ''
    rejected: tuple[str, ...] = ()
    pose: Pose | None = None
    geo: Geo | None = None
    target: Pose | None = None
    extent: float | None = None
    subject: str = ''
    state: str = ''
    valid_for: float | None = None
    outcome: str = ''
    labels: tuple[str, ...] = ()
    attributes: Mapping[str, str] = field(default_factory=dict)
    importance: float = 0.5
    confidence: float = 1.0
    valence: float = 0.0
    pinned: bool = False
    ns: str = DEFAULT_NAMESPACE
    source: str = ''
    links: tuple[Link, ...] = ()
    last_seen: float = 0.0
    seen_count: int = 1
    attachments: Mapping[str, str] = field(default_factory=dict)


# The same slots, but not frozen, which makes it several times as quick to fill.
_Thawed = make_dataclass(
    '_Thawed',
    [
        (f.name, Any, field(default=f.default, default_factory=f.default_factory))
        for f in fields(Episode)
    ],
    slots=True,
)


def known_episode(given: Mapping[str, Any]) -> Episode:
    """Make an episode of fields that were read from a store."""
    episode: Episode = _Thawed(**given)
    episode.__class__ = Episode
    return episode


def passage(episode: Episode) -> str:
    """Return what the text model reads of an episode."""
    told = episode.text.casefold()
    untold = [
        w for w in (episode.subject, episode.state, episode.outcome) if w.casefold() not in told
    ]
    parts = (episode.text, ' '.join(untold), episode.reasoning, *episode.rejected)
    return '\n'.join(filter(None, parts)).strip()


def is_simulated(ns: str) -> bool:
    """Tell whether a namespace is 'sim' or 'simulation', or is under either, as 'sim/run4' is."""
    return ns.partition('/')[0] in ('sim', 'simulation')


def check_fields(given: Mapping[str, Any]) -> dict[str, Any]:
    """Return clean values for the episode fields in `given`, without those that are None.

    Raises:
        InvalidInputError: A name is not a field, or a value does not fit its field.
    """
    clean = {}
    for name, value in given.items():
        if name not in _CHECKS:
            raise validation.unknown('episode field', name, _CHECKS)
        if value is not None:
            clean[name] = _CHECKS[name](name, value)
    return clean


def check_pose(name: str, value: Any) -> Pose:
    """Return a Pose, given one or its arguments as a tuple."""
    if isinstance(value, Pose):
        return value
    if isinstance(value, tuple | list) and 2 <= len(value) <= 5:
        return Pose(*value)
    raise InvalidInputError(f'{name} must be a Pose, not {validation.shown(value)}')


def check_position(name: str, value: Any) -> Pose | Geo:
    """Return a position on the Earth as it is, and any other as a Pose."""
    return value if isinstance(value, Geo) else check_pose(name, value)


def _geo(name: str, value: Any) -> Geo:
    if isinstance(value, Geo):
        return value
    if isinstance(value, tuple | list) and 2 <= len(value) <= 3:
        return Geo(*value)
    raise InvalidInputError(f'{name} must be a Geo, not {validation.shown(value)}')


def _stamp(name: str, value: Any) -> float:
    return validation.number(f'{name} (seconds since 1970)', value, -_LAST_STAMP, _LAST_STAMP)


def _outcome(name: str, value: Any) -> str:
    return validation.choice(name, value, OUTCOMES) if validation.word(name, value) else ''


def _rejected(name: str, value: Any) -> tuple[str, ...]:
    options = tuple(validation.text(name, item) for item in validation.items(name, value))
    validation.text(name, ''.join(options))
    return options


def _attributes(name: str, value: Any) -> dict[str, str]:
    if not isinstance(value, Mapping):
        raise InvalidInputError(
            f'{name} must map strings to strings, not {validation.shown(value)}'
        )
    if len(value) > validation.MAX_LIST_ITEMS:
        raise LimitError(f'{name} has {len(value)} items; the limit is {validation.MAX_LIST_ITEMS}')
    pairs = {
        validation.word('attribute name', key): validation.text(f'attribute {key!r}', item)
        for key, item in value.items()
    }
    validation.text(name, ''.join(pairs.values()))
    return pairs


def _links(name: str, value: Any) -> tuple[Link, ...]:
    if isinstance(value, Mapping):
        value = [(kind, one) for kind, ids in value.items() for one in validation.items(name, ids)]
    links = []
    for pair in validation.items(name, value):
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise InvalidInputError(f'a link must be (type, id), not {validation.shown(pair)}')
        kind = validation.choice('link type', pair[0], LINK_TYPES)
        links.append(Link(kind, validation.word('link id', pair[1])))
    return tuple(dict.fromkeys(links))


_CHECKS: dict[str, Callable[[str, Any], Any]] = {
    'stamp': _stamp,
    'kind': validation.word,
    'text': validation.text,
    'reasoning': validation.text,
    'rejected': _rejected,
    'pose': check_pose,
    'geo': _geo,
    'target': check_pose,
    'extent': partial(validation.number, low=0),
    'subject': validation.word,
    'state': validation.word,
    'valid_for': partial(validation.number, low=0),
    'outcome': _outcome,
    'labels': validation.words,
    'attributes': _attributes,
    'importance': partial(validation.number, low=0, high=1),
    'confidence': partial(validation.number, low=0, high=1),
    'valence': partial(validation.number, low=-1, high=1),
    'pinned': validation.flag,
    'ns': validation.word,
    'source': validation.word,
    'links': _links,
    'last_seen': _stamp,
    'seen_count': partial(validation.integer, low=1),
}
