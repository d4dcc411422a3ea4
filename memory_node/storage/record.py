"""An episode as it is stored: the fields first written, and the amendments since.

A record is a plain dict that is changed in place, so fields that a later release added survive a
rewrite by this one.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields
from typing import Any, NamedTuple

from memory_node import kernels, validation
from memory_node.episode import OBJECT_MAP, Episode, Link, check_fields, known_episode
from memory_node.errors import InvalidInputError
from memory_node.geometry import Geo, Pose, known_pose
from memory_node.images import INTERNAL
from memory_node.storage.runs import Id, Runs

Record = dict[str, Any]
ELSEWHERE = 'attachments_elsewhere'  # The attribute that lists the attachments left on a peer
MEASURED = 'measured'  # Of a record or an amendment: the epoch and the time of each measured pose
TRACKING = 'tracking'  # Of an object or a change: what only the robot that tracks it can use
TENTATIVE = 'tentative'  # Of an object: it may be a false detection, and is not sent to peers
SIGHTED = 'sighted'  # Of an episode with a target: the object map has had it
_FIELDS = frozenset(field.name for field in fields(Episode))
_TIMES = ('stamp', 'last_seen')
_LISTS = ('rejected', 'labels', 'links')
_REWRITING = ('amendments', 'tags', 'drive')  # `to_episode` changes other fields by these.
_MAPS = ('attributes', 'attachments', 'embeddings')


class Blob(NamedTuple):
    """An attachment's metadata. `number` is its key among its episode's blobs."""

    media_type: str
    number: int
    size: int
    crc: int


def _pose_to_disk(pose: Pose) -> list[Any]:
    return [pose.x, pose.y, pose.z, *pose.orientation, pose.frame, pose.map_id]


def _pose_from_disk(raw: list[Any]) -> Pose:
    return known_pose(raw[0], raw[1], raw[2], (raw[3], raw[4], raw[5], raw[6]), raw[7], raw[8])


def _pose_from_outside(raw: list[Any]) -> Pose:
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
_FROM_OUTSIDE = _FROM_DISK | {'pose': _pose_from_outside, 'target': _pose_from_outside}


def _plain_layout() -> tuple[Any, ...]:
    """Describe an episode to kernels/records.c, with how each key of a record is read."""
    names = [field.name for field in fields(Episode)]
    assert names[:2] == ['id', 'stamp']
    as_it_is, pose, sequence, unusual = range(4)
    kinds = dict.fromkeys(names, as_it_is) | dict.fromkeys((*_FROM_DISK, *_REWRITING), unusual)
    kinds |= {'pose': pose, 'target': pose, 'rejected': sequence, 'labels': sequence}
    known = [
        bytes((names.index(name) if name in names else len(names), kind)) + name.encode()
        for name, kind in kinds.items()
    ]
    made = map(names.index, ('last_seen', 'attributes', 'attachments'))
    defaults = [field.default for field in fields(Episode)]
    return kernels.layout_of(Episode), kernels.layout_of(Pose), defaults, known, *made


_PLAIN = _plain_layout()


def to_disk(episode_fields: Mapping[str, Any]) -> Record:
    """Turn checked episode fields into plain data."""
    return {
        name: _TO_DISK[name](value) if name in _TO_DISK else value
        for name, value in episode_fields.items()
    }


def new_part(
    episode_fields: Mapping[str, Any], measured: Mapping[str, float], runs: Runs
) -> Record:
    """Turn fields into plain data, of which some are poses that were `measured` at a time.

    Those are given as they should read now, so what will be applied on read is taken off.
    """
    part = to_disk(episode_fields)
    for name, time in measured.items():
        part.setdefault(MEASURED, {})[name] = [runs.use_epoch(), time]
        total = runs.pose_corrections(runs.origin).get(runs.epoch)
        if total and total.affects(time, time):
            part[name] = _pose_to_disk(total.inverse().apply(time, episode_fields[name]))
    return part


def measured_at(record: Record, name: str, runs: Runs) -> float | None:
    """Return when a record's 'pose' or 'target' was measured, if that was in the current epoch."""
    amendments = reversed(record.get('amendments', ()))
    last = next((one for one in amendments if name in one['fields']), None)
    mark = (last['fields'] if last else record).get(MEASURED, {}).get(name)
    if mark and mark[0] == runs.epoch and id_of(last or record).origin == runs.origin:
        return float(mark[1])
    return None


def id_of(record: Record) -> Id:
    """Return the id of a record or of an amendment."""
    origin, _, seq = record['id'].partition('-')
    return Id(int(origin, 16), int(seq))


def number_of(record: Record) -> int:
    """Return `id_of(record).number`, quickly."""
    origin, _, seq = record['id'].partition('-')
    return int(origin, 16) + int(seq)


def parts(record: Record) -> list[Record]:
    """Return the fields first written, then those of each amendment."""
    return [record, *(one['fields'] for one in record.get('amendments', ()))]


def last_turn(record: Record) -> int:
    """Return the turn (a logical clock) of a record's last amendment, or 0."""
    return int(record['amendments'][-1]['turn']) if record.get('amendments') else 0


def amend(record: Record, amendment_id: Id, changes: Record) -> None:
    """Add an amendment that comes after all those that the record has."""
    join(record, [{'id': str(amendment_id), 'turn': last_turn(record) + 1, 'fields': changes}])


def join(record: Record, amendments: list[Record]) -> None:
    """Add amendments, and drop each one that a later one wholly replaces.

    They apply by turn and then by id, so the result is the same in whatever order they come.
    """
    by_id = {one['id']: one for one in (*amendments, *record.get('amendments', ()))}
    kept: list[Record] = []
    setting: dict[Any, list[set[Any]]] = defaultdict(list)  # By key: the later ones that set it
    for one in sorted(by_id.values(), key=lambda one: (one['turn'], one['id']), reverse=True):
        touched = _touched(one['fields'])
        candidates = min((setting[key] for key in touched), key=len, default=[touched])
        if not any(touched <= later for later in candidates):
            kept.append(one)
            replaced = touched.difference(_LISTS)
            for key in replaced:
                setting[key].append(replaced)
    if kept:
        record['amendments'] = kept[::-1]


def listed(record: Record, name: str = 'attachments') -> dict[str, Any]:
    """Return a map field with amendments applied. An attachment is its type, size and CRC."""
    return {key: value for part in parts(record) for key, value in part.get(name, {}).items()}


def blobs(record: Record) -> dict[str, Blob]:
    """Return the attachments whose data this store holds."""
    held = record.get('blobs')
    if not held:
        return {}
    return {
        name: Blob(media_type, held[name], size, crc)
        for name, (media_type, size, crc, *_) in listed(record).items()
        if name in held
    }


def absent(record: Record) -> list[str]:
    """Return the names of the attachments whose data was dropped, or is on another robot."""
    return [name for name in listed(record) if name not in record.get('blobs', ())]


def shed(record: Record) -> None:
    """Mark the data of a record's attachments as dropped."""
    record['shed'] = True
    record.pop('blobs', None)
    record.pop('has_motion', None)


def to_episode(record: Record, runs: Runs) -> Episode:
    """Apply the amendments and the corrections. Lists and maps add up; the rest replace."""
    now = {name: value for name, value in record.items() if name in _FIELDS}
    _correct(now, record, record, runs)
    for amendment in record.get('amendments', ()):
        changes = {name: v for name, v in amendment['fields'].items() if name in _FIELDS}
        _correct(changes, amendment['fields'], amendment, runs)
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
    if 'attachments' in now:
        _keep_held(now, record)
    now['last_seen'] = max(now['stamp'], now.get('last_seen', now['stamp']))
    for name in _FROM_DISK.keys() & now.keys():
        now[name] = _FROM_DISK[name](now[name])
    return known_episode(now)


def plain_episodes(
    packed: Sequence[bytes | None], slots: Sequence[int], numbers: Any, runs: Runs
) -> dict[int, Episode]:
    """Return by slot what `to_episode` would, for those packed records that need no work.

    A record is also left out unless its id has its slot's number in `numbers`.
    """
    if not kernels.enabled:
        return {}
    return kernels.compiled.plain_episodes(packed, slots, numbers, runs.records, _PLAIN)


def checked(part: Record) -> Record:
    """Validate the episode fields from a peer or an export, and return them in stored form.

    Raises:
        InvalidInputError: A value does not fit its field.
    """
    given = {}
    for name in (part.keys() & _FIELDS) - {'id', 'attachments'}:
        value = part[name]
        try:
            if value is None or (name in _FROM_DISK and not isinstance(value, list)):
                raise TypeError
            given[name] = _FROM_OUTSIDE[name](value) if name in _FROM_DISK else value
        except (TypeError, LookupError):
            raise InvalidInputError(f'{name} cannot be {validation.shown(value)}') from None
    return to_disk(check_fields(given))


def _touched(changes: Record) -> set[Any]:
    """Return what an amendment sets: the names of fields, and for a map each of its keys."""
    keys = {(name, key) for name in _MAPS for key in changes.get(name, ())}
    return keys | (changes.keys() - _MAPS)


def _keep_held(now: Record, record: Record) -> None:
    held = record.get('blobs', ())
    named = {name: blob for name, blob in now['attachments'].items() if blob[0] != INTERNAL}
    now['attachments'] = {name: blob for name, blob in named.items() if name in held}
    if len(now['attachments']) < len(named) and not record.get('shed'):
        elsewhere = ', '.join(name for name in named if name not in held)
        now['attributes'] = now.get('attributes', {}) | {ELSEWHERE: elsewhere}


def _correct(part: Record, stored: Record, written_as: Record, runs: Runs) -> None:
    origin = int(written_as['id'].partition('-')[0], 16)
    run = runs.records.get(origin, ())
    if 'corrections' in run and stored.get('source') != OBJECT_MAP:  # Those are rewritten.
        for name in part.keys() & _TIMES:
            part[name] = runs.corrected(id_of(written_as), part[name])
    if 'poses' in run:
        for name, (epoch, time) in stored.get(MEASURED, {}).items():
            total = runs.pose_corrections(origin).get(epoch)
            if total and total.affects(time, time) and name in part:
                part[name] = _pose_to_disk(total.apply(time, _pose_from_disk(part[name])))
