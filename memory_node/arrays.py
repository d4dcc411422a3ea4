"""Arrays that grow by doubling and take no more memory than they must."""

import ctypes
import math
import mmap
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from memory_node import kernels

Slots = NDArray[np.intp]
Scores = NDArray[np.float32]
Mask = NDArray[np.bool_]
_Array = TypeVar('_Array', bound=NDArray[Any])
_MAPPED = range(2**13, 2**25)  # Bytes
_HEAP_BLOCK, _HEAP_BLOCKS = 120 * 2**10, 560  # A larger one might be mapped by itself.
_HEAP = 256  # For more than so many of the best, partitioning is quicker.


def with_room(array: _Array, rows: int) -> _Array:
    """Return `array`, or a longer copy if it lacks `rows` rows. New rows are zero.

    Zero pages take no memory until they are written, so the spare room is free.
    """
    if rows <= len(array):
        return array
    longer: Any = _zeros((max(rows, 2 * len(array), 256), *array.shape[1:]), array.dtype)
    if array.any():
        longer[: len(array)] = array
    grown: _Array = longer
    return grown


def _zeros(shape: tuple[int, ...], dtype: Any) -> Any:
    """Map a middling array by itself.

    The heap would keep each outgrown copy, and NumPy's huge pages would fill the spare room.
    """
    size = math.prod(shape) * dtype.itemsize
    if size not in _MAPPED:
        return np.zeros(shape, dtype)
    return np.frombuffer(mmap.mmap(-1, size, mmap.MAP_PRIVATE), dtype).reshape(shape)


def overwrite(array: NDArray[Any], slots: NDArray[Any], values: NDArray[Any]) -> None:
    """Set an array at some slots, without touching the pages on which nothing changes."""
    bits = f'u{array.itemsize}'  # So that NaN equals itself
    differs = array.take(slots).view(bits) != values.view(bits)
    array[slots[differs]] = values[differs]


def pick(array: _Array, slots: Slots) -> _Array:
    """Return an array's values at some ascending slots; without a copy where none is skipped."""
    count = len(slots)
    picked: Any = array[:count] if count and slots[-1] == count - 1 else array.take(slots)
    values: _Array = picked
    return values


def best(scores: NDArray[Any], k: int) -> Slots:
    """Return the positions of the `k` highest scores: highest first, and then earliest first."""
    if k >= len(scores) or not k:
        return (-scores).argsort(kind='stable')[:k]
    if kernels.enabled and k <= _HEAP and scores.dtype.char in 'fd':
        top = np.empty(k, np.intp)
        kernels.compiled.highest(np.ascontiguousarray(scores), top)
        return top
    # The k-th best of a sample is a floor for the k-th best of all, and leaves few to sort.
    sample = scores[::8] if len(scores) > 200 * k else scores
    above: Slots = (~(scores < -np.partition(-sample, k - 1)[k - 1])).nonzero()[0]
    return above[(-scores.take(above)).argsort(kind='stable')[:k]]


def trim_heap(*, of_thread: bool = False) -> None:
    """Return freed memory to the system. glibc keeps it unless it is asked.

    Even then it keeps up to 64 MiB at the end of each later thread's heap. `of_thread` frees that
    too, by putting a block in use behind it for the moment.
    """
    if malloc_trim := getattr(ctypes.CDLL(None), 'malloc_trim', None):
        blocks = [np.empty(_HEAP_BLOCK, np.uint8) for _ in range(_HEAP_BLOCKS * of_thread)]
        del blocks[:-1]
        malloc_trim(0)
