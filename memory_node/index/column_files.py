"""The columns on disk: a base with every slot, and after it the rows that each seal changed.

The base is mapped copy-on-write and the later rows are laid over it, so that each column stays one
array by slot.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from memory_node.arrays import overwrite, with_room
from memory_node.index.columns import CODED, TYPES, Columns
from memory_node.storage import values
from memory_node.storage.index_files import ArrayFile, Arrays

# The later rows take private memory, and a new base wears the flash.
_BASE_PER_LATER_ROW = 8
_MAX_FILES = 64


def packed(rows: Arrays, names: dict[int, str]) -> Arrays:
    """Return the arrays of a file for what `Columns.changed_rows` gave, or for whole columns."""
    return {**rows, 'names': _packed_names(names)}


def needs_base(files: list[ArrayFile], newer: list[Arrays], slots: int) -> bool:
    """Tell whether to write all the columns anew, in place of adding `newer` rows to the files."""
    if not files or len(files) >= _MAX_FILES or not all(one.path.exists() for one in files):
        return True
    later = sum(len(rows['slots']) for rows in (*files[1:], *newer))
    return later * _BASE_PER_LATER_ROW > slots


def base(parts: list[Arrays], slots: int) -> Iterator[tuple[str, NDArray[Any]]]:
    """Yield a new base, a column at a time, from an older one if any and the rows after it."""
    used = {0}
    for name, dtype in TYPES.items():
        column = np.zeros(with_spare(slots), dtype)
        for part in parts:
            if 'slots' in part:
                column[part['slots']] = part.get(name, 0)
            elif name in part:
                column[: len(part[name])] = part[name]
        if name in CODED:
            used.update(np.unique(column).tolist())
        if column.any():
            yield name, column
    yield 'count', np.array([slots])
    yield 'names', _packed_names({c: name for c, name in _names(parts).items() if c in used})


def row_bytes(parts: list[Arrays]) -> int:
    """Return the bytes of a row in the columns that some files use; without files, in all."""
    used = TYPES.keys() & set().union(*parts) if parts else TYPES
    return sum(np.dtype(TYPES[name]).itemsize for name in used)


def base_size(parts: list[Arrays], slots: int) -> int:
    """Return at most the bytes of what `base` yields."""
    return row_bytes(parts) * with_spare(slots) + sum(len(part['names']) for part in parts)


def mapped(file: ArrayFile) -> dict[str, NDArray[Any]]:
    """Return every column of a base, ready to be changed."""
    arrays, size = file.writable_arrays(), with_spare(file['count'].item())
    return {
        name: arrays[name] if name in arrays else with_room(np.zeros(0, dtype), size)
        for name, dtype in TYPES.items()
    }


def attach(columns: Columns, files: list[ArrayFile]) -> None:
    """Fill empty columns from a base and the files after it."""
    arrays, later = mapped(files[0]), files[1:]
    slots = max([files[0]['count'].item(), *(rows['slots'].item(-1) + 1 for rows in later)])
    for name, dtype in TYPES.items():
        column = arrays[name] = with_room(arrays[name], slots)
        for rows in later:
            at = rows['slots']
            overwrite(column, at, rows[name] if name in rows else np.zeros(len(at), dtype))
    columns.attach(arrays, slots, _names(files))


def with_spare(slots: int) -> int:
    """Return a length that lasts until the next base. Beyond it, the columns move to RAM."""
    return slots + slots // 6 + 256


def _packed_names(names: dict[int, str]) -> NDArray[np.uint8]:
    return np.frombuffer(values.pack(list(names.items())), np.uint8)


def _names(parts: Sequence[Arrays]) -> dict[int, str]:
    return {code: name for one in parts for code, name in values.unpack(one['names'].tobytes())}
