"""An answer's hits as one JSON string in `extra`, for a client that asks for that.

rclpy takes longer to build and read ten Hit messages than the node takes to find them. A node that
does not know the request ignores it, and sends messages.

Each hit is an array of the fields of `Hit` in order, and so are its episode and its positions.
Fields are only ever added at the end, and a reader ignores those that it does not know.
"""

import json
from dataclasses import fields
from operator import attrgetter
from typing import Any

from memory_node import msg
from memory_node.episode import Episode, Link, known_episode
from memory_node.geometry import Geo, Pose, known_pose
from memory_node.results import Hit

KEY, FORMAT = 'hits', 'json'
_NAMES = {kind: [field.name for field in fields(kind)] for kind in (Hit, Episode, Pose, Geo)}
_GETTERS = {kind: attrgetter(*names) for kind, names in _NAMES.items()}


def _plain(value: Any) -> Any:
    if getter := _GETTERS.get(type(value)):
        return getter(value)
    return value.item() if hasattr(value, 'item') else dict(value)  # A NumPy scalar, or a mapping


_ENCODE = json.JSONEncoder(default=_plain, separators=(',', ':'), check_circular=False).encode


def are_asked_for(request: Any) -> bool:
    """Tell whether a request's `extra` asks for them."""
    return any(pair.key == KEY and pair.value == FORMAT for pair in request.extra)


def write(response: Any, hits: list[Hit]) -> None:
    """Add hits to a response's `extra`."""
    response.extra.append(msg.KeyValue(key=KEY, value=_ENCODE(hits)))


def read(response: Any) -> list[Hit] | None:
    """Return the hits in a response's `extra`, or None if it has none there."""
    for pair in response.extra:
        if pair.key == KEY:
            count = len(_NAMES[Hit])
            return [Hit(_episode(row[0]), *row[1:count]) for row in json.loads(pair.value)]
    return None


def _episode(row: list[Any]) -> Episode:
    given = dict(zip(_NAMES[Episode], row, strict=False))
    for name in ('pose', 'target'):
        if raw := given[name]:
            given[name] = known_pose(raw[0], raw[1], raw[2], tuple(raw[5]), raw[3], raw[4])
    if raw := given['geo']:
        given['geo'] = Geo(*raw[:3])
    given['rejected'], given['labels'] = tuple(given['rejected']), tuple(given['labels'])
    given['links'] = tuple(Link(*link[:2]) for link in given['links']) if given['links'] else ()
    return known_episode(given)
