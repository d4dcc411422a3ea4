"""What is blocked now, and where."""

from typing import NamedTuple

import numpy as np

from memory_node.episode import Episode
from memory_node.geometry import Pose
from memory_node.index import worlds
from memory_node.knowledge import states
from memory_node.knowledge.ground import Ground

_DEFAULT_EXTENT = 1.0


class Obstacle(NamedTuple):
    """The current report that bars the way, and the ball that it covers."""

    report: Episode
    centre: Pose
    extent: float


def now(ground: Ground, namespaces: tuple[str, ...] = ()) -> list[Obstacle]:
    """Return the subjects whose current state is one of `Config.blocking_states`."""
    columns = ground.views.columns
    namespaces = namespaces or worlds.of(columns, ground.config.ns)
    newest = states.current(ground)
    slots = np.flatnonzero(newest == np.arange(len(newest)))
    barring = {columns.code(value.strip().casefold()) for value in ground.config.blocking_states}
    reports = ground.episodes(
        slot
        for slot, state in zip(slots.tolist(), columns['state'].take(slots).tolist(), strict=True)
        if state in barring and not states.has_lapsed(ground, slot)
    )
    located = (
        _located(ground, r, namespaces) for r in reports if not namespaces or r.ns in namespaces
    )
    return [obstacle for obstacle in located if obstacle]


def _located(ground: Ground, report: Episode, namespaces: tuple[str, ...]) -> Obstacle | None:
    place = ground.views.places.named(report.subject, (report.ns,))
    place = place or ground.views.places.named(report.subject, namespaces)
    extent = report.extent
    if report.target:
        centre = report.target
    elif place and isinstance(place.centre, Pose):
        centre, extent = place.centre, place.extent if extent is None else extent
    elif report.pose and not report.source.startswith('/'):
        centre = report.pose
    else:  # A topic's report only has where the robot happened to be when it came.
        return None
    return Obstacle(report, centre, _DEFAULT_EXTENT if extent is None else extent)
