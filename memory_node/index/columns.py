"""The fields that filters and ranking read, one array each, by slot."""

import hashlib
import heapq
import math
from collections.abc import Collection, Iterable
from itertools import repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from memory_node import summary
from memory_node.arrays import Mask, Slots, overwrite, with_room
from memory_node.episode import OBJECT_MAP, Episode
from memory_node.geometry import frame_key
from memory_node.reader import Row
from memory_node.storage.index_files import Arrays
from memory_node.text.terms import name_key

TYPES: dict[str, Any] = {
    'alive': np.bool_,
    'number': np.int64,  # Id.number
    'seq': np.int64,
    'change': np.int64,  # Its place in the feed that peers read
    'key': np.int64,  # A hash; 0 for no key
    'stamp': np.float64,
    'last_seen': np.float64,
    'valid_for': np.float32,  # Infinity for no limit
    'size': np.uint32,  # Roughly the bytes on disk
    'kind': np.int32,  # This and the next five are codes of `Columns.code`
    'subject': np.int32,
    'state': np.int32,
    'outcome': np.int32,
    'ns': np.int32,
    'frame': np.int32,  # With its map id; 0 for no position
    'x': np.float64,  # Of the target if there is one, else of the pose
    'y': np.float64,
    'z': np.float32,
    'measured': np.float64,  # When that position was, if a correction can move it; else 0
    'latitude': np.float64,  # NaN for no position
    'longitude': np.float64,
    'extent': np.float32,
    'importance': np.float32,
    'witnessed': np.bool_,  # The robot was there, or saw it from where it was
    'from_peer': np.bool_,
    'amended_later': np.bool_,  # By another run, whose corrections then apply too
    'seen_count': np.uint32,
    'stands_for': np.uint32,  # The episodes merged into a summary; 1 for any other
    'merged_kind': np.int32,  # The code of their kind; 0 for any other
    'gist': np.uint32,
    'says': np.bool_,  # It has text
    'has_blobs': np.bool_,
    'pinned': np.bool_,
    'wants_text': np.bool_,  # Whether it should have a text vector
    'has_image': np.bool_,
    'has_sound': np.bool_,
    'has_motion': np.bool_,
    'wants_regions': np.bool_,
    'wants_object': np.bool_,  # A sighting from a release that had no object map
    'wants_reading': np.bool_,  # A note that no language model has read as it is now
    'drawn': np.bool_,  # By a language model, from a note
    'has_target': np.bool_,
    'tracked': np.bool_,  # An object or a change, which only a query for its kind finds
}
LACKS_RECORD, LACKS_VECTORS = 1, 2  # The flags in `Columns.unread`
_MAX_FOUND = 2048
_TO_EMBED = ('wants_text', 'has_image', 'has_sound', 'has_motion', 'wants_regions', 'wants_object')
_CLEARED = ('alive', 'number', 'key', 'tracked', 'wants_reading', *_TO_EMBED)
CODED = ('kind', 'subject', 'state', 'outcome', 'ns', 'frame', 'merged_kind')
_ROW = [(name, name in CODED) for name in Row._fields[1:-1]]  # Without `robot`
TRAIT_COLUMNS: dict[str, str] = {
    **{name: name for name in ('state', 'outcome', 'key', 'pinned', 'from_peer', 'witnessed')},
    'position': 'frame',
    'attachments': 'has_blobs',
    'text': 'wants_text',
    'image': 'has_image',
    'sound': 'has_sound',
    'motion': 'has_motion',
    'keyframe': 'wants_regions',
    'target': 'has_target',
    'tracked': 'tracked',
}


def key_hash(key: str) -> int:
    """Return a non-zero 63-bit hash of a caller's key."""
    return int.from_bytes(hashlib.blake2b(key.encode(), digest_size=8).digest(), 'big') >> 1 | 1


class Columns:
    """`columns['stamp']` is an array over all slots so far; `alive` says which are in use.

    While the indexes are being rebuilt, `unread` flags by slot what they still lack of it. A slot
    that is flagged and not `alive` is reserved: it has only its `number`, `seq` and `key`.
    """

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        """Hold nothing."""
        self.slots = 0
        self.count = 0
        self.tracked = 0  # How many of those are objects and changes
        self.namespaces: set[str] = set()  # All that have been in use
        self._arrays: dict[str, NDArray[Any]] = {
            name: np.zeros(0, dtype) for name, dtype in TYPES.items()
        }
        self._codes = {'': 0}
        self._names = ['']
        self.damaged: set[int] = set()  # Slots that are neither in use nor free
        self.unread = np.zeros(0, np.uint8)
        self.unread_count = 0
        self._free: list[int] = []
        self._changed = np.zeros(0, np.bool_)  # By slot: since `changed_rows`
        self._used = dict(self._arrays)  # The same, cut to `slots`
        self._in_use: Slots | None = None
        self._untracked: Slots | None = None
        self._lately_found: dict[int, int] = {}

    def __getitem__(self, name: str) -> NDArray[Any]:
        column = self._used[name]
        if len(column) != self.slots:
            column = self._used[name] = self._arrays[name][: self.slots]
        return column

    def several(self, names: tuple[str, ...]) -> list[NDArray[Any]]:
        """Return some columns quickly, for a kernel. All but the first may have spare rows."""
        return [self[names[0]], *map(self._arrays.__getitem__, names[1:])]

    def in_use(self) -> Slots:
        """Return the slots that hold an episode. Callers share the array."""
        if self._in_use is None:
            self._in_use = np.flatnonzero(self['alive'])
            self._in_use.flags.writeable = False
        return self._in_use

    def untracked(self) -> Slots:
        """Return the slots in use, without the objects and their changes."""
        if not self.tracked:
            return self.in_use()
        if self._untracked is None:
            self._untracked = np.flatnonzero(self['alive'] & ~self['tracked'])
            self._untracked.flags.writeable = False
        return self._untracked

    def code(self, name: str) -> int:
        """Return the number that stands for a string; -1 if no episode has had it."""
        return self._codes.get(name, -1)

    def codes(self, names: Iterable[str]) -> tuple[int, ...]:
        """Return the `code` of each of some strings."""
        return tuple(map(self._codes.get, names, repeat(-1)))

    def name(self, code: int) -> str:
        """Undo `code`."""
        return self._names[code]

    def any_of(self, column: str, names: Collection[str]) -> Mask:
        """Tell by slot whose coded column has one of some values."""
        values, found = self[column], None
        for name in names:
            equal = values == self._codes.get(name, -1)
            found = equal if found is None else np.logical_or(found, equal, out=found)
        return np.zeros(self.slots, np.bool_) if found is None else found

    def marked(self, slots: Slots | list[int]) -> Mask:
        """Return a mask by slot in which some are set."""
        mask = np.zeros(self.slots, np.bool_)
        mask[slots] = True
        return mask

    def count_by(self, column: str, slots: Slots) -> dict[str, int]:
        """Return how many of some slots have each value of a coded column."""
        if column in ('robot', 'owner'):
            return {'': len(slots)} if len(slots) else {}
        counts = np.bincount(self[column].take(slots))
        codes = counts.nonzero()[0]
        return dict(zip(map(self.name, codes.tolist()), counts[codes].tolist(), strict=True))

    def row(self, slot: int) -> Row:
        """Return a slot's row."""
        arrays, names = self._arrays, self._names
        values = [names[arrays[n].item(slot)] if c else arrays[n].item(slot) for n, c in _ROW]
        return Row(slot, *values)

    def field(self, name: str, slots: Slots) -> list[Any]:
        """Return one field of the rows of some slots."""
        if name == 'robot':
            return [''] * len(slots)
        values: list[Any] = (slots if name == 'handle' else self._arrays[name].take(slots)).tolist()
        return list(map(self._names.__getitem__, values)) if name in CODED else values

    def map_ids(self, frame: str) -> dict[int, str]:
        """Return the maps that a frame has been used with, by their code in the `frame` column."""
        prefix = f'{frame}\0'
        return {
            c: name[len(prefix) :] for name, c in self._codes.items() if name.startswith(prefix)
        }

    def free_slot(self) -> int:
        """Return the lowest slot that is not in use. It is taken only by `put`."""
        alive = self._arrays['alive']
        while self._free and (alive[self._free[0]] or self._free[0] in self.damaged):
            heapq.heappop(self._free)
        return self._free[0] if self._free else self.slots

    def extend(self, slots: int) -> None:
        """Add free slots until there are so many."""
        if slots > self.slots:
            self._reach(slots - 1)
            self._free.append(slots - 1)

    def reserve(self, known: Arrays) -> None:
        """Start from the `number`, `seq` and `key` of every slot. Those in use become unread."""
        self.slots = len(known['number'])
        self._arrays = {name: with_room(array, self.slots) for name, array in self._arrays.items()}
        self._changed = with_room(self._changed, self.slots)
        for name, column in known.items():
            self._arrays[name][: self.slots] = column
        self._free = np.flatnonzero(known['number'] == 0).tolist()
        self.mark_unread(np.flatnonzero(known['number']), LACKS_RECORD | LACKS_VECTORS)

    def mark_unread(self, slots: Slots, lacking: Any) -> None:
        """Add to the flags of some slots."""
        self.unread = with_room(self.unread, self.slots)
        self.unread[slots] |= lacking
        self.unread_count = int(np.count_nonzero(self.unread))

    def lacks(self, slot: int) -> int:
        """Return a slot's flags in `unread`."""
        return self.unread.item(slot) if slot < len(self.unread) else 0

    def mark_read(self, slot: int) -> None:
        """Clear a slot's flags."""
        if self.lacks(slot):
            self.unread[slot] = 0
            self.unread_count -= 1
            self.unread = self.unread if self.unread_count else np.zeros(0, np.uint8)

    def are_read(self, slots: Slots) -> Mask:
        """Tell for each of some slots whether the indexes have all of it."""
        self.unread = with_room(self.unread, self.slots)
        read: Mask = self.unread.take(slots) == 0
        return read

    def set_aside(self, slot: int) -> None:
        """Keep a slot that holds damaged data from being used."""
        self._reach(slot)
        self.damaged.add(slot)

    def put(self, slot: int, episode: Episode, **others: float) -> None:
        """Fill a slot from an episode, and the columns that no field gives from `others`."""
        is_fresh = slot >= self.slots
        self._reach(slot)
        self.namespaces.add(episode.ns)
        row = {
            **self._when_and_where(episode),
            'valid_for': math.inf if episode.valid_for is None else min(episode.valid_for, 1e30),
            'kind': self._coded(episode.kind),
            'subject': self._coded(episode.subject and name_key(episode.subject)),
            'state': self._coded(episode.state.strip().casefold()),
            'outcome': self._coded(episode.outcome),
            'ns': self._coded(episode.ns),
            'latitude': episode.geo.latitude if episode.geo else math.nan,
            'longitude': episode.geo.longitude if episode.geo else math.nan,
            'extent': min(episode.extent or 0, 1e30) if episode.source == OBJECT_MAP else 0,
            'importance': episode.importance,
            'seen_count': episode.seen_count,
            'stands_for': summary.count_of(episode),
            'merged_kind': self._coded(summary.kind_of(episode)),
            'has_blobs': bool(episode.attachments),
            'pinned': episode.pinned,
            'has_target': episode.target is not None,
            'tracked': episode.source == OBJECT_MAP,
            'alive': True,
            **others,
        }
        if not self._arrays['alive'][slot]:
            self.count, self._in_use, self._untracked = self.count + 1, None, None
        if step := bool(row['tracked']) - self._arrays['tracked'].item(slot):
            self.tracked, self._untracked = self.tracked + step, None
        self._set(slot, row, is_fresh=is_fresh)

    def move(self, slot: int, episode: Episode) -> None:
        """Set only the columns that a correction of the clock or of poses can change."""
        self._set(slot, self._when_and_where(episode))

    def set_many(self, name: str, slots: Slots, values: NDArray[Any]) -> None:
        """Set one column. What is written straight into its array does not outlast a `rebase`."""
        self._arrays[name][slots], self._changed[slots] = values, True

    def clear(self, slot: int) -> None:
        """Free a slot."""
        self.tracked -= self._arrays['tracked'].item(slot)
        self.count -= self._arrays['alive'].item(slot)
        self._in_use = self._untracked = None
        self._set(slot, dict.fromkeys(_CLEARED, 0))
        self.mark_read(slot)
        heapq.heappush(self._free, slot)

    def find(self, name: str, value: int) -> int | None:
        """Return the slot whose `number` or `key` is `value`."""
        if not self.slots:
            return None
        column, slot = self[name], self._lately_found.get(value, 0)
        if column.item(slot) != value:
            slot = int((column == value).argmax())
            if column.item(slot) != value:
                return None
            if len(self._lately_found) >= _MAX_FOUND:
                self._lately_found.clear()
            self._lately_found[value] = slot
        return slot

    def origin(self, slot: int) -> int:
        """Return the origin of the run that wrote a slot's episode."""
        return int(self['number'][slot] - self['seq'][slot])

    def ids(self, slots: Slots) -> list[str]:
        """Return the ids of the episodes in some slots."""
        numbers = self._arrays['number'].take(slots).tolist()
        seqs = self._arrays['seq'].take(slots).tolist()
        return [f'{n - seq:016x}-{seq}' for n, seq in zip(numbers, seqs, strict=True)]

    def changed_rows(self) -> tuple[Arrays, dict[int, str]]:
        """Return the rows that have changed since the last call, and the names that they use.

        A free slot's row is all zeros, and a column of zeros is left out.
        """
        slots = np.flatnonzero(self._changed)
        self._changed[slots] = False
        rows, free = {'slots': slots.astype(np.int32)}, ~self['alive'].take(slots)
        for name, column in self._arrays.items():
            values = column.take(slots)
            values[free] = 0
            if values.any():
                rows[name] = values
        codes = {code for name in CODED for code in np.unique(rows.get(name, 0)).tolist()}
        return rows, {code: self._names[code] for code in codes}

    def attach(self, arrays: Arrays, slots: int, names: dict[int, str]) -> None:
        """Start from arrays that were saved, of which `slots` rows are filled."""
        self._names = [names.get(code, '') for code in range(max(names, default=0) + 1)]
        self._codes |= {name: code for code, name in names.items()}
        self.slots = slots
        self.rebase(arrays)
        alive = self['alive']
        self.count, self.tracked = (int(np.count_nonzero(one)) for one in (alive, self['tracked']))
        unused = np.flatnonzero(~alive)
        self._free = unused[self['number'].take(unused) == 0].tolist()
        ns = self['ns']
        first = ns.item(alive.argmax()) if self.count else 0
        others = ns[ns != first]  # Most stores have none.
        codes = {first, *np.flatnonzero(np.bincount(others)).tolist()}
        self.namespaces = set(map(self.name, codes)) - {''}

    def rebase(self, arrays: Arrays) -> None:
        """Move to other arrays, which hold all that `changed_rows` has given."""
        slots = np.flatnonzero(self._changed)
        for name, old in self._arrays.items():
            new = self._arrays[name] = with_room(arrays[name], self.slots)
            overwrite(new, slots, old.take(slots))
            self._used[name] = new[: self.slots]
        self._changed = with_room(self._changed, len(self._arrays['alive']))

    def _reach(self, slot: int) -> None:
        """Add slots up to `slot`, which alone is not free."""
        if slot >= self.slots:
            if slot >= len(self._arrays['alive']):
                self._arrays = {n: with_room(array, slot + 1) for n, array in self._arrays.items()}
                self._changed = with_room(self._changed, len(self._arrays['alive']))
            self._free += range(self.slots, slot)  # Larger than all before, so still a heap
            self.slots = slot + 1

    def _set(self, slot: int, row: dict[str, Any], *, is_fresh: bool = False) -> None:
        self._changed[slot] = True
        arrays = self._arrays
        for name, value in row.items():
            # A page that is never written takes no memory: it is zeros, or mapped from a file.
            if value if is_fresh else value != arrays[name].item(slot):
                arrays[name][slot] = value

    def _when_and_where(self, episode: Episode) -> dict[str, Any]:
        place = episode.target or episode.pose
        return {
            'stamp': episode.stamp,
            'last_seen': episode.last_seen,
            'frame': self._coded(frame_key(place)) if place else 0,
            'x': place.x if place else 0,
            'y': place.y if place else 0,
            'z': place.z if place else 0,
        }

    def _coded(self, name: str) -> int:
        code = self._codes.setdefault(name, len(self._names))
        if code == len(self._names):
            self._names.append(name)
        return code


class ColumnSubset(Columns):
    """The columns of a few slots, to test them without a pass over all the others."""

    def __init__(self, whole: Columns, slots: Slots) -> None:
        self.slots, self._codes = len(slots), whole._codes  # noqa: SLF001
        self._whole, self._taken = whole, slots

    def __getitem__(self, name: str) -> NDArray[Any]:
        return self._whole[name].take(self._taken)
