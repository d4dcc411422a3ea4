"""The one record that everything remembered takes the shape of."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields, make_dataclass
from functools import partial
from typing import Any, NamedTuple

from memory_node import checks, limits
from memory_node.errors import InvalidInputError, LimitError
from memory_node.geometry import Geo, Pose

OUTCOMES = ('succeeded', 'failed', 'canceled')
LINK_TYPES = ('caused_by', 'follows', 'evidence', 'part_of')
CONCLUSIONS = ('insight', 'procedure')  # The kinds that sleep draws from other episodes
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


def check_fields(given: Mapping[str, Any]) -> dict[str, Any]:
    """Return clean values for the episode fields in `given`, without those that are None.

    Raises:
        InvalidInputError: A name is not a field, or a value does not fit its field.
    """
    clean = {}
    for name, value in given.items():
        if name not in _CHECKS:
            raise checks.unknown('episode field', name, _CHECKS)
        if value is not None:
            clean[name] = _CHECKS[name](name, value)
    return clean


def check_pose(name: str, value: Any) -> Pose:
    """Return a Pose, given one or its arguments as a tuple."""
    if isinstance(value, Pose):
        return value
    if isinstance(value, tuple | list) and 2 <= len(value) <= 5:
        return Pose(*value)
    raise InvalidInputError(f'{name} must be a Pose, not {checks.shown(value)}')


def _geo(name: str, value: Any) -> Geo:
    if isinstance(value, Geo):
        return value
    if isinstance(value, tuple | list) and 2 <= len(value) <= 3:
        return Geo(*value)
    raise InvalidInputError(f'{name} must be a Geo, not {checks.shown(value)}')


def _stamp(name: str, value: Any) -> float:
    return checks.number(f'{name} (seconds since 1970)', value, -_LAST_STAMP, _LAST_STAMP)


def _outcome(name: str, value: Any) -> str:
    return checks.choice(name, value, OUTCOMES) if checks.word(name, value) else ''


def _rejected(name: str, value: Any) -> tuple[str, ...]:
    options = tuple(checks.text(name, item) for item in checks.items(name, value))
    checks.text(name, ''.join(options))
    return options


def _attributes(name: str, value: Any) -> dict[str, str]:
    if not isinstance(value, Mapping):
        raise InvalidInputError(f'{name} must map strings to strings, not {checks.shown(value)}')
    if len(value) > limits.LIST_ITEMS:
        raise LimitError(f'{name} has {len(value)} items; the limit is {limits.LIST_ITEMS}')
    pairs = {
        checks.word('attribute name', key): checks.text(f'attribute {key!r}', item)
        for key, item in value.items()
    }
    checks.text(name, ''.join(pairs.values()))
    return pairs


def _links(name: str, value: Any) -> tuple[Link, ...]:
    if isinstance(value, Mapping):
        value = [(kind, one) for kind, ids in value.items() for one in checks.items(name, ids)]
    links = []
    for pair in checks.items(name, value):
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise InvalidInputError(f'a link must be (type, id), not {checks.shown(pair)}')
        kind = checks.choice('link type', pair[0], LINK_TYPES)
        links.append(Link(kind, checks.word('link id', pair[1])))
    return tuple(dict.fromkeys(links))


_CHECKS: dict[str, Callable[[str, Any], Any]] = {
    'stamp': _stamp,
    'kind': checks.word,
    'text': checks.text,
    'reasoning': checks.text,
    'rejected': _rejected,
    'pose': check_pose,
    'geo': _geo,
    'target': check_pose,
    'extent': partial(checks.number, low=0),
    'subject': checks.word,
    'state': checks.word,
    'valid_for': partial(checks.number, low=0),
    'outcome': _outcome,
    'labels': checks.words,
    'attributes': _attributes,
    'importance': partial(checks.number, low=0, high=1),
    'confidence': partial(checks.number, low=0, high=1),
    'valence': partial(checks.number, low=-1, high=1),
    'pinned': checks.flag,
    'ns': checks.word,
    'source': checks.word,
    'links': _links,
    'last_seen': _stamp,
    'seen_count': partial(checks.integer, low=1),
}
