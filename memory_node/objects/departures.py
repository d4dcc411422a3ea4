"""Objects that one robot still takes to be there, though another has since seen them leave."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from memory_node.episode import CHANGE, Episode, is_simulated
from memory_node.geometry import frame_key
from memory_node.objects import history
from memory_node.objects.association import SAME_PLACE
from memory_node.objects.tracked import GONE
from memory_node.query import EVERYTHING
from memory_node.reader import Row, Snapshot
from memory_node.storage.runs import Id
from memory_node.text.terms import name_key

_MAX_READ = 1000


class Departure(NamedTuple):
    """A spot that a thing was found to have left, by the change `number` of the object `thing`."""

    number: int
    thing: Id
    robot: str
    from_peer: bool
    subject: str
    is_simulated: bool
    frame: str
    position: tuple[float, ...]
    extent: float
    time: float

    @classmethod
    def of(cls, said: Episode, robot: str, *, from_peer: bool) -> 'Departure | None':
        """Read a change. Returns None unless a thing has gone or moved from a known position."""
        at, own, thing = said.target, Id.parse(said.id), Id.parse(history.object_of(said))
        old = history.old_position(said) if history.MOVED in said.labels else None
        if not (at and own and thing) or (old is None and GONE not in said.labels):
            return None
        return cls(
            *(own.number, thing, robot, from_peer, name_key(said.subject), is_simulated(said.ns)),
            frame_key(at),
            (at.x, at.y, at.z) if old is None else tuple(old.tolist()),
            said.extent or 0.0,
            history.left_at(said),
        )


def left_behind(
    snapshot: Snapshot, rows: Sequence[Row], namespaces: tuple[str, ...], until: float | None
) -> set[int]:
    """Return the handles of those objects that had left by some time, as another robot found."""
    present = [row for row in rows if row.state != GONE and row.frame]
    if not present or len(snapshot.robots) == 1:
        return set()
    is_all_own = not (snapshot.robots or any(row.from_peer for row in present))
    changes = EVERYTHING.where(
        kinds=(CHANGE,),
        has=('tracked', 'from_peer') if is_all_own else ('tracked',),
        subjects=tuple({row.subject for row in present}),
        namespaces=namespaces,
        since=min(row.last_seen for row in present),
        until=until,
    )
    found = {row.id: row for row in snapshot.select(changes, 'newest', _MAX_READ)}
    departures = (
        Departure.of(said, found[said.id].robot, from_peer=found[said.id].from_peer)
        for said in snapshot.read(found.values())
    )
    return {row.handle for _, row in outdated(filter(None, departures), present)}


def outdated(
    departures: Iterable[Departure], rows: Sequence[Row]
) -> Iterator[tuple[Departure, Row]]:
    """Pair each departure with other robots' objects for that thing: of each, the nearest."""
    alike: dict[tuple[str, str, bool], list[Row]] = {}
    for row in rows:
        alike.setdefault((row.subject, row.frame, is_simulated(row.ns)), []).append(row)
    for one in departures:
        nearest: dict[str | int, tuple[float, Row]] = {}
        for row in alike.get((one.subject, one.frame, one.is_simulated), ()):
            metres = math.dist(one.position, (row.x, row.y, row.z))
            if metres <= max(one.extent, row.extent) + SAME_PLACE and _is_anothers(row, one):
                whose = row.robot or row.origin * row.from_peer
                nearest[whose] = min((metres, row), nearest.get(whose, (metres, row)))
        yield from ((one, row) for _, row in nearest.values() if row.last_seen < one.time)


def _is_anothers(row: Row, one: Departure) -> bool:
    """A robot has told its own objects apart. A store knows its peers only by their runs."""
    if row.robot or one.robot:
        return row.robot != one.robot
    return (row.from_peer or one.from_peer) and row.origin != one.thing.origin
