"""An episode as it lies on disk: the fields first written, and the amendments since.

A record is a plain dict that is changed in place, so fields that a later release added survive a
rewrite by this one.
"""

from collections.abc import Callable, Mapping
from dataclasses import fields
from typing import Any, NamedTuple

from memory_node.episode import Episode, Link
from memory_node.geometry import Geo, Pose
from memory_node.storage.runs import Id, Runs

Record = dict[str, Any]
_FIELDS = frozenset(field.name for field in fields(Episode))
_TIMES = ('stamp', 'last_seen')
_LISTS = ('rejected', 'labels', 'links')
_MAPS = ('attributes', 'attachments')


class Blob(NamedTuple):
    """Where an attachment lies among its episode's blobs."""

    media_type: str
    number: int
    size: int


def _pose_to_disk(pose: Pose) -> list[Any]:
    return [pose.x, pose.y, pose.z, *pose.orientation, pose.frame, pose.map_id]


def _pose_from_disk(raw: list[Any]) -> Pose:
    return Pose(raw[0], raw[1], raw[2], 0.0, raw[7], map_id=raw[8], orientation=tuple(raw[3:7]))


_TO_DISK: dict[str, Callable[[Any], Any]] = {
    'pose': _pose_to_disk,
    'target': _pose_to_disk,
    'geo': lambda geo: [geo.latitude, geo.longitude, geo.altitude],
    'rejected': list,
    'labels': list,
    'links': lambda links: [list(link) for link in links],
}
_FROM_DISK: dict[str, Callable[[Any], Any]] = {
    'pose': _pose_from_disk,
    'target': _pose_from_disk,
    'geo': lambda raw: Geo(*raw[:3]),
    'rejected': tuple,
    'labels': tuple,
    'links': lambda raw: tuple(Link(*link[:2]) for link in raw),
    'attachments': lambda raw: {name: blob[0] for name, blob in raw.items()},
}


def to_disk(episode_fields: Mapping[str, Any]) -> Record:
    """Turn checked episode fields into plain data."""
    return {
        name: _TO_DISK[name](value) if name in _TO_DISK else value
        for name, value in episode_fields.items()
    }


def id_of(record: Record) -> Id:
    """Return the id of a record or of an amendment."""
    origin, _, seq = record['id'].partition('-')
    return Id(int(origin, 16), int(seq))


def amend(record: Record, amendment_id: Id, changes: Record) -> None:
    """Add an amendment, and drop the earlier ones that it wholly replaces."""
    replaced = changes.keys() - {*_LISTS, *_MAPS}
    kept = [one for one in record.get('amendments', ()) if not one['fields'].keys() <= replaced]
    record['amendments'] = [*kept, {'id': str(amendment_id), 'fields': changes}]


def blobs(record: Record) -> dict[str, Blob]:
    """Return the attachments that a record has now."""
    parts = [record, *(one['fields'] for one in record.get('amendments', ()))]
    return {
        name: Blob(*blob[:3])
        for part in parts
        for name, blob in part.get('attachments', {}).items()
    }


def shed(record: Record) -> None:
    """Take the attachments out of a record."""
    for part in (record, *(one['fields'] for one in record.get('amendments', ()))):
        part.pop('attachments', None)
    record.pop('has_motion', None)


def to_episode(record: Record, runs: Runs) -> Episode:
    """Apply the amendments and the clock corrections. Lists and maps add up; the rest replace."""
    now = {name: value for name, value in record.items() if name in _FIELDS}
    _correct(now, id_of(record), runs)
    for amendment in record.get('amendments', ()):
        changes = {name: v for name, v in amendment['fields'].items() if name in _FIELDS}
        _correct(changes, id_of(amendment), runs)
        for name, value in changes.items():
            if name in _LISTS:
                value = [*now.get(name, ()), *(v for v in value if v not in now.get(name, ()))]
            elif name in _MAPS:
                value = now.get(name, {}) | value
            now[name] = value
    if 'tags' in record:
        now['labels'] = list(dict.fromkeys([*now.get('labels', ()), *record['tags']]))
    if drive := record.get('drive'):
        now['importance'] = 1 - (1 - now.get('importance', 0.5)) * (1 - drive)
    now['last_seen'] = max(now['stamp'], now.get('last_seen', now['stamp']))
    for name in _FROM_DISK.keys() & now.keys():
        now[name] = _FROM_DISK[name](now[name])
    return Episode(**now)


def _correct(part: Record, written_by: Id, runs: Runs) -> None:
    for name in _TIMES:
        if name in part:
            part[name] = runs.corrected(written_by, part[name])
