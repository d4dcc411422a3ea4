"""An episode as it travels: what of a record is shared, and what stays with one robot."""

import re
import zlib
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from memory_node.engine.archive import Archive
from memory_node.episode import CONCLUSIONS
from memory_node.geometry import is_odometry
from memory_node.storage import layout, values
from memory_node.storage import record as records
from memory_node.storage.layout import Table
from memory_node.storage.record import Record
from memory_node.storage.runs import Id
from memory_node.validation import Vector

LOCAL = ('change', 'peer', 'blobs', 'shed', 'tally', 'has_motion')
_GRANT = 'approval'
_FRAME, _MAP_ID = 7, 8
_NAMES_A_RUN = re.compile(r'(^run-|@)[0-9a-f]{16}$')
_LONGEST_MAP_ID = 230

Run = dict[str, Any]


class Embedding(NamedTuple):
    """A vector, and what its model read: 'text', an attachment, or '' for a caller's own."""

    of: str
    vector: Vector


@dataclass(slots=True)
class Parcel:
    """A record, with vectors by space and the data of attachments by name."""

    record: Record
    vectors: dict[str, Embedding] = field(default_factory=dict)
    attachments: dict[str, bytes] = field(default_factory=dict)


class Version(NamedTuple):
    """Tells two copies of a shared record apart. Of two that differ, neither may be the newer."""

    edits: int
    digest: int


def shared(record: Record) -> Record:
    """Return what other robots may have of a record. Applying it twice changes nothing.

    An operator's approvals stay behind. So does a caller's key, which may mean something else on
    another robot; that of a conclusion says what was concluded, and is kept.
    """
    result = _public(record, record['id'])
    for name in (*LOCAL, 'amendments', *(() if is_conclusion(record) else ('key',))):
        result.pop(name, None)
    amendments = record.get('amendments', ())
    if amendments:
        records.join(result, [a | {'fields': _public(a['fields'], a['id'])} for a in amendments])
    return result


def version(public: Record) -> Version:
    """Return the version of what `shared` gave. One that was never changed is all zeros."""
    revision = public.get('revision', [0])
    marks = [one['id'] for one in public.get('amendments', ())]
    marks += [[name, public[name]] for name in ('revision', 'drive') if name in public]
    marks += ['tags'] if public.get('tags') else []
    digest = zlib.crc32(values.pack(marks)) if marks else 0
    return Version(records.last_turn(public) + revision[0], digest)


def is_conclusion(record: Record) -> bool:
    """Tell whether sleep made a record, and may restate it."""
    return record.get('kind') in CONCLUSIONS and record.get('source') == 'consolidate'


def is_approved(record: Record) -> bool:
    """Tell whether an operator has set a record's level."""
    return _GRANT in records.listed(record, 'attributes')


def origins(record: Record) -> set[int]:
    """Return the runs that wrote a record and its amendments."""
    return {records.id_of(one).origin for one in (record, *record.get('amendments', ()))}


def run_of(record: Run) -> Run:
    """Return what other robots need of a run's record to read its stamps."""
    told: Run = {name: record[name] for name in ('corrections', 'revision') if name in record}
    return {'simulated': bool(record.get('simulated')), **told}


def vectors_in(archive: Archive, slot: int) -> dict[str, Embedding]:
    """Read a slot's undamaged vectors. The caller holds the archive's lock."""
    found = {}
    for number, space in enumerate(archive.spaces.all):
        if not has_vector(archive, slot, space['name']):
            continue
        try:
            packed = archive.store.get(Table.VECTORS, layout.part_key(slot, number))
        except values.DamagedValueError:
            continue
        if packed:
            (owner,), rows = layout.unpack_vectors([packed])
            if owner == archive.views.columns['number'][slot]:
                found[space['name']] = Embedding(space.get('of', ''), rows[0])
    return found


def has_vector(archive: Archive, slot: int, space: str) -> bool:
    """Tell whether a slot has a vector in a space."""
    view = archive.views.vectors.get(space)
    return view is not None and bool(view.holds(np.array([slot]))[0])


def held(archive: Archive, identity: Id) -> tuple[int, Record] | None:
    """Return the slot and the record of an id, unless it is absent or damaged."""
    slot = archive.views.columns.find('number', identity.number)
    if slot is None or archive.views.columns['seq'][slot] != identity.seq:
        return None
    record = readable(archive, slot)
    return (slot, record) if record else None


def readable(archive: Archive, slot: int) -> Record | None:
    """Return a slot's record, unless it is gone or damaged."""
    try:
        return archive.record(slot) if archive.views.columns['alive'][slot] else None
    except values.DamagedValueError:
        return None


def _public(part: Record, written_by: str) -> Record:
    result = dict(part)
    if attributes := result.pop('attributes', None):
        kept = {name: v for name, v in attributes.items() if not name.startswith(_GRANT)}
        result |= {'attributes': kept} if kept else {}
    for name in ('pose', 'target'):
        pose = result.get(name)
        # Two robots that start together, as in a simulator, give their odometry runs one name.
        if pose and is_odometry(pose[_FRAME]) and not _NAMES_A_RUN.search(pose[_MAP_ID]):
            run = pose[_MAP_ID].encode()[:_LONGEST_MAP_ID].decode(errors='ignore')
            result[name] = [*pose[:_MAP_ID], f'{run}@{written_by[:16]}', *pose[_MAP_ID + 1 :]]
    return result
