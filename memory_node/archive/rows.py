"""An episode as a row of the archive, and back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from memory_node import summary
from memory_node.archive.sql import escaped, sql, unescaped
from memory_node.episode import OBJECT_MAP, Episode
from memory_node.fleet.sync_record import SITE
from memory_node.index.index import entry_of
from memory_node.reader import Row
from memory_node.storage import record as records
from memory_node.storage import values
from memory_node.storage.record import Record
from memory_node.storage.runs import Runs
from memory_node.text import phrases
from memory_node.text.terms import name_key

# The bits of the column `traits`, by the name of a `Trait` or else of an index's column.
# They are part of the schema, so a new one goes at the end.
TRAITS = {
    name: 1 << bit
    for bit, name in enumerate(
        (
            *('tracked', 'from_peer', 'witnessed', 'pinned', 'key', 'position', 'target'),
            *('attachments', 'labels', 'links', 'text', 'image', 'sound', 'motion', 'keyframe'),
            *('drawn', 'says', 'words', SITE),
        )
    )
}
COLUMNS = {
    **dict.fromkeys(('number', 'seq', 'seen_count', 'gist', 'size'), 'int8'),
    **dict.fromkeys(('stamp', 'last_seen', 'valid_for', 'x', 'y', 'z'), 'float8'),
    **dict.fromkeys(('latitude', 'longitude', 'extent', 'importance'), 'float8'),
    **dict.fromkeys(('stands_for', 'traits', 'length'), 'int4'),
    **dict.fromkeys(('id', 'robot', 'ns', 'kind', 'merged_kind', 'subject', 'subject_key'), 'text'),
    **dict.fromkeys(('state', 'owner', 'outcome', 'place', 'frame', 'map_id'), 'text'),
    **dict.fromkeys(('source', 'text'), 'text'),
    **dict.fromkeys(('labels', 'label_keys', 'links', 'words'), 'text[]'),
    **dict.fromkeys(('starts', 'ends'), 'float8[]'),
    **dict.fromkeys(('record', 'local'), 'bytea'),
    'attributes': 'jsonb',
    'roles': 'int8[]',
    'spaces': 'int4[]',
}
ROW = sql(  # The fields of a `Row`, and then the map of its frame
    """
    number, number, seq, kind, subject_key, state, outcome, ns, stamp, last_seen,
    coalesce(valid_for, 'inf'), importance, traits & {from_peer} <> 0, traits & {witnessed} <> 0,
    size, gist, frame, coalesce(x, 0), coalesce(y, 0), coalesce(z, 0), coalesce(latitude, 'nan'),
    coalesce(longitude, 'nan'), coalesce(extent, 0) * (traits & {tracked} <> 0)::int, seen_count,
    robot, map_id
    """,
    **TRAITS,
)
_NAMES = [Row._fields.index(name) for name in ('kind', 'subject', 'state', 'ns', 'robot')]
_FRAME = Row._fields.index('frame')
_TEXTS = [name for name, kind in COLUMNS.items() if kind == 'text']
_CORRECTED = ('stamp', 'last_seen', 'pose', 'target')
_UNCORRECTED = Runs.of({})


@dataclass
class Archived:
    """What the archive has of one episode.

    Attributes:
        record: As `sync_record.shareable` gives it.
        local: The fields of its robot's own record that reading needs, such as `tracking`; and
            as `corrected`, the times and poses that corrections have changed.
        spaces: The ids of those that it has a vector in.
    """

    robot: str
    record: Record
    local: Record
    spaces: list[int]

    def row(self, runs: Runs) -> dict[str, Any]:
        """Correct it by its runs, and return a value for each of `COLUMNS`."""
        self.local.pop('corrected', None)
        whole = self.record | self.local
        episode = records.to_episode(whole, runs)
        if changed := _corrections(whole, episode, runs):
            self.local['corrected'] = changed
        entry, tokens = entry_of(whole, episode)
        roles, at, geo = phrases.roles(tokens), episode.target or episode.pose, episode.geo
        stands_for = summary.count_of(episode)
        spans = summary.spans_of(episode) if stands_for > 1 else ()
        tally = whole.get('tally') if episode.outcome else None
        is_own_state = episode.state and SITE not in whole and episode.source != OBJECT_MAP
        row = {
            **{name: entry[name] for name in ('number', 'seq', 'gist', 'size')},
            **{name: getattr(episode, name) for name in ('stamp', 'last_seen', 'valid_for')},
            **{name: getattr(episode, name) for name in ('extent', 'importance', 'seen_count')},
            **{name: getattr(episode, name) for name in ('id', 'ns', 'kind', 'subject', 'text')},
            **{name: at and getattr(at, name) for name in 'xyz'},
            'latitude': geo and geo.latitude,
            'longitude': geo and geo.longitude,
            'frame': at.frame if at else '',
            'map_id': at.map_id if at else '',
            'robot': self.robot,
            'source': episode.source,
            'outcome': episode.outcome,
            'subject_key': episode.subject and name_key(episode.subject),
            'state': episode.state.strip().casefold(),
            'owner': self.robot if is_own_state else '',
            'place': tally[2] if tally else '',
            'merged_kind': summary.kind_of(episode),
            'stands_for': stands_for,
            'starts': [start for start, _ in spans] or None,
            'ends': [end for _, end in spans] or None,
            'traits': _traits(episode, entry, has_words=bool(roles), of_site=SITE in whole),
            'length': sum(count for count, _ in roles.values()),
            'words': list(roles) or None,  # A term has only letters and digits.
            'roles': [role for _, role in roles.values()] or None,
            'labels': list(map(escaped, episode.labels)) or None,
            'label_keys': sorted({escaped(name_key(one)) for one in episode.labels}) or None,
            'links': sorted({escaped(link.id) for link in episode.links}) or None,
            'attributes': {escaped(n): escaped(v) for n, v in episode.attributes.items()} or None,
            'spaces': sorted(self.spaces),
            'record': values.pack(self.record),
            'local': values.pack(self.local) if self.local else None,
        }
        row.update((name, escaped(row[name])) for name in _TEXTS)
        return row


def to_row(read: Sequence[Any]) -> Row:
    """Make a row of the columns `ROW`."""
    *fields, map_id = read
    for at in _NAMES:
        fields[at] = unescaped(fields[at])
    fields[_FRAME] = fields[_FRAME] and unescaped(f'{fields[_FRAME]}\0{map_id}')
    return Row(*fields)


def unpacked(record: bytes, local: bytes | None) -> tuple[Record, Episode]:
    """Return the whole record and the episode of a row's last two columns."""
    whole = values.unpack(record) | (values.unpack(local) if local else {})
    episode = records.to_episode(whole, _UNCORRECTED)
    if corrected := whole.get('corrected'):
        read = records.to_episode({'id': episode.id, **corrected}, _UNCORRECTED)
        episode = replace(episode, **{name: getattr(read, name) for name in corrected})
    return whole, episode


def _corrections(record: Record, episode: Episode, runs: Runs) -> Record:
    if not any('corrections' in run or 'poses' in run for run in runs.records.values()):
        return {}
    as_written = records.to_episode(record, _UNCORRECTED)
    now = {name: value for name in _CORRECTED if (value := getattr(episode, name)) is not None}
    is_same = all(value == getattr(as_written, name) for name, value in now.items())
    return {} if is_same else records.to_disk(now)


def _traits(episode: Episode, entry: Mapping[str, Any], *, has_words: bool, of_site: bool) -> int:
    held = {
        **{name: entry[name] for name in ('from_peer', 'witnessed', 'key', 'drawn', 'says')},
        **{name: getattr(episode, name) for name in ('pinned', 'target', 'attachments')},
        **{name: entry[f'has_{name}'] for name in ('image', 'sound', 'motion')},
        'tracked': episode.source == OBJECT_MAP,
        'position': episode.target or episode.pose,
        'labels': episode.labels,
        'links': episode.links,
        'text': entry['wants_text'],
        'keyframe': entry['wants_regions'],
        'words': has_words,
        SITE: of_site,
    }
    return sum(bit for name, bit in TRAITS.items() if held[name])
