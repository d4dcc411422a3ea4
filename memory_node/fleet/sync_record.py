"""The record that travels between stores, by sync or import, and the filter on what is shared."""

import re
import zlib
from dataclasses import dataclass, field
from typing import NamedTuple

from memory_node.config import Config
from memory_node.derived import VIEWS
from memory_node.engine import Embedding, Run
from memory_node.episode import CONCLUSIONS, DEFAULT_NAMESPACE, OBJECT, OBJECT_MAP
from memory_node.geometry import is_odometry, is_run
from memory_node.images import INTERNAL
from memory_node.storage import record as records
from memory_node.storage import values
from memory_node.storage.record import Record

# Only the robot that tracks an object can use these.
TRACKER_FIELDS = (records.TRACKING, records.SIGHTED, records.TENTATIVE)
LOCAL_FIELDS = (
    *('change', 'peer', 'blobs', 'shed', 'has_motion', *TRACKER_FIELDS),
    *(view.name for view in VIEWS),
)
SITE = 'site'  # A namespace; and the mark of a record that is about the site, whatever its own is
_SHARED_RUN_FIELDS = ('corrections', 'revision', 'poses', 'pose_revision')
_APPROVAL = 'approval'
_FRAME, _MAP_ID = 7, 8
_RUN_SUFFIX = re.compile(r'(^run-|@)[0-9a-f]{16}$')
_MAX_MAP_ID_BYTES = 230


@dataclass(slots=True)
class SyncRecord:
    """A stored record, with its vectors by space and its attachments' data by name."""

    record: Record
    vectors: dict[str, Embedding] = field(default_factory=dict)
    attachments: dict[str, bytes] = field(default_factory=dict)


class Version(NamedTuple):
    """Compares two copies of a record. If both were edited, each can hold what the other lacks."""

    edits: int
    digest: int


class SyncFilter(NamedTuple):
    """What a robot sends and accepts. `importance` is a minimum, and an empty tuple allows all."""

    importance: float
    kinds: tuple[str, ...]
    namespaces: tuple[str, ...]

    @classmethod
    def of(cls, config: Config) -> 'SyncFilter':
        """Return the filter that the `sync_*` settings describe."""
        return cls(config.sync_min_importance, config.sync_kinds, config.sync_namespaces)

    def accepts(self, record: Record) -> bool:
        """Tell whether a record passes the filter."""
        if stays_local(record):
            return False
        kind, ns, importance = 'note', DEFAULT_NAMESPACE, record.get('importance', 0.5)
        for part in records.parts(record):
            kind, ns = part.get('kind', kind), part.get('ns', ns)
            # Use the highest so far, so that an amendment that lowers it is shared too.
            importance = max(importance, part.get('importance', 0))
        importance += (1 - importance) * record.get('drive', 0)
        names = {ns, SITE} if record.get(SITE) else {ns}
        return bool(
            importance >= self.importance
            and (not self.kinds or kind in self.kinds)
            and (not self.namespaces or not names.isdisjoint(self.namespaces))
        )

    def identity(self) -> tuple[object, ...]:
        """Return what to digest. In release 0.1, `SITE` let less through, so all is read anew."""
        return (*self, SITE) if SITE in self.namespaces else self


def stays_local(record: Record) -> bool:
    """Tell whether a record is for no other store, whatever the filters."""
    if record.get(records.TENTATIVE):  # It may be dropped, and nobody else would hear of that.
        return True
    # Others have the episodes behind a summary.
    return record.get('kind') == 'summary' and 'merged' in record.get('attributes', ())


def shareable(record: Record) -> Record:
    """Return a record without the fields that stay on one robot. This is idempotent.

    An operator's approvals are removed. So is a caller's key, which may mean something else on
    another robot. A conclusion keeps its key, which identifies what was concluded.
    """
    result = _shareable_part(record, record['id'])
    for name in (*LOCAL_FIELDS, 'amendments', *(() if is_conclusion(record) else ('key',))):
        result.pop(name, None)
    amendments = record.get('amendments', ())
    if amendments:
        records.join(
            result, [a | {'fields': _shareable_part(a['fields'], a['id'])} for a in amendments]
        )
    return result


def sendable(record: Record) -> Record:
    """Return a `shareable` record without its internal attachments, and the amendments for them.

    Only the robot that took a keyframe looks for objects in it, and release 0.1 would take them for
    a caller's attachments.
    """
    result = _without_internal(shareable(record))
    amendments = [
        one | {'fields': fields}
        for one in result.pop('amendments', ())
        if (fields := _without_internal(one['fields'])) == one['fields']
        or fields.keys() - {'embeddings'}
    ]
    return result | ({'amendments': amendments} if amendments else {})


def _without_internal(part: Record) -> Record:
    result = dict(part)
    kept = {name: one for name, one in result.pop('attachments', {}).items() if one[0] != INTERNAL}
    return result | ({'attachments': kept} if kept else {})


def _shareable_part(part: Record, written_by: str) -> Record:
    result = dict(part)
    if attributes := result.pop('attributes', None):
        kept = {name: v for name, v in attributes.items() if not name.startswith(_APPROVAL)}
        result |= {'attributes': kept} if kept else {}
    for name in ('pose', 'target'):
        if pose := result.get(name):
            map_id = shared_map_id(pose[_FRAME], pose[_MAP_ID], written_by)
            result[name] = [*pose[:_MAP_ID], map_id, *pose[_MAP_ID + 1 :]]
    return result


def shared_map_id(frame: str, map_id: str, written_by: str) -> str:
    """Return the `map_id` that others know a pose by. `written_by` begins with the run's origin.

    Two robots that start together, as in a simulator, give their odometry runs one name.
    """
    if not (is_odometry(frame) or is_run(map_id)) or _RUN_SUFFIX.search(map_id):
        return map_id
    run = map_id.encode()[:_MAX_MAP_ID_BYTES].decode(errors='ignore')
    return f'{run}@{written_by[:16]}'


def version(record: Record) -> Version:
    """Return the version of a `sendable` record. It is all zeros if the record never changed."""
    revision = record.get('revision', [0])
    marks = [one['id'] for one in record.get('amendments', ())]
    marks += [[name, record[name]] for name in ('revision', 'drive') if name in record]
    marks += ['tags'] if record.get('tags') else []
    digest = zlib.crc32(values.pack(marks)) if marks else 0
    return Version(records.last_turn(record) + revision[0], digest)


def is_conclusion(record: Record) -> bool:
    """Tell whether consolidation made a record, and so may revise it."""
    return record.get('kind') in CONCLUSIONS and record.get('source') == 'consolidate'


def is_object(record: Record) -> bool:
    """Tell whether a record is an object of the object map. A caller may use that kind too."""
    return record.get('kind') == OBJECT and record.get('source') == OBJECT_MAP


def is_revisable(record: Record) -> bool:
    """Tell whether a record's fields are rewritten, so that its later revision wins."""
    return is_conclusion(record) or record.get('source') == OBJECT_MAP


def is_approved(record: Record) -> bool:
    """Tell whether an operator has set a procedure's approval level."""
    return _APPROVAL in records.listed(record, 'attributes')


def origins(record: Record) -> set[int]:
    """Return the runs that wrote a record and its amendments."""
    return {records.id_of(one).origin for one in (record, *record.get('amendments', ()))}


def shareable_run(record: Run) -> Run:
    """Return the fields of a run's record that other robots need to read its stamps and poses."""
    clock: Run = {name: record[name] for name in _SHARED_RUN_FIELDS if name in record}
    return {'simulated': bool(record.get('simulated')), **clock}
