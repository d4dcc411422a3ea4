"""Checks that turn a caller's value into a clean one, or raise an error that names it."""

import difflib
import math
from collections.abc import Collection, Iterable, Mapping
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from memory_node.errors import InvalidInputError, LimitError

Vector = NDArray[np.float32]

# Larger input is refused with a `LimitError`.
MAX_TEXT_BYTES = 65_536
MAX_QUESTION_BYTES = 1024
MAX_NAME_BYTES = 256
MAX_LIST_ITEMS = 256
MAX_ATTACHMENT_BYTES = 32 * 2**20
MAX_IMAGE_PIXELS = 40_000_000
MAX_DIMENSIONS = 8192
MAX_HITS = 10_000
MAX_BATCH = 250_000


def shown(value: object) -> str:
    """Quote a value for a message, cut short if it is long."""
    quoted = repr(value)
    return quoted if len(quoted) <= 60 else quoted[:57] + '...'


def number(name: str, value: Any, low: float = -math.inf, high: float = math.inf) -> float:
    """Return a finite float from `low` to `high`."""
    if type(value) is float and low < value < high:
        return value
    if type(value) not in (float, int) and (isinstance(value, bool) or not isinstance(value, Real)):
        raise InvalidInputError(f'{name} must be a number, not {shown(value)}')
    try:
        result = float(value)
    except OverflowError:
        result = math.inf
    if not math.isfinite(result):
        raise InvalidInputError(
            f'{name} must be finite, not {"NaN" if result != result else "inf"}'
        )
    if not low <= result <= high:
        span = f'at least {low:g}' if high == math.inf else f'from {low:g} to {high:g}'
        raise InvalidInputError(f'{name} must be {span}, not {result:g}')
    return result


def integer(name: str, value: Any, low: float = 0, high: float = 2**32 - 1) -> int:
    """Return a whole number from `low` to `high`; 3.0 counts as 3."""
    if type(value) is int and low <= value <= high and abs(value) <= 2**53:
        return value
    result = number(name, value, low, high)
    if not result.is_integer():
        raise InvalidInputError(f'{name} must be a whole number, not {result:g}')
    return int(result)


def flag(name: str, value: Any) -> bool:
    """Return a bool. Strings are refused, since 'false' would be true."""
    if not isinstance(value, bool | np.bool_):
        raise InvalidInputError(f'{name} must be true or false, not {shown(value)}')
    return bool(value)


def text(name: str, value: Any, limit: int = MAX_TEXT_BYTES) -> str:
    """Return a string of at most `limit` bytes of UTF-8."""
    if not isinstance(value, str):
        raise InvalidInputError(f'{name} must be a string, not {shown(value)}')
    try:
        size = len(value.encode())
    except UnicodeEncodeError as error:
        raise InvalidInputError(f'{name} is not valid Unicode: {error.reason}') from None
    if size > limit:
        raise LimitError(f'{name} is {size} bytes long; the limit is {limit}')
    return str(value)


def word(name: str, value: Any) -> str:
    """Return a short string: a kind, a subject, a label, a frame."""
    return text(name, value, MAX_NAME_BYTES)


def items(name: str, value: Any) -> list[Any]:
    """Return a bounded list. A lone string counts as a list of one."""
    if isinstance(value, str):
        return [value] if value else []
    is_plain = type(value) in (list, tuple)  # The abstract classes are slow to test.
    if not is_plain and (isinstance(value, bytes | Mapping) or not isinstance(value, Iterable)):
        raise InvalidInputError(f'{name} must be a list, not {shown(value)}')
    result = list(value)
    if len(result) > MAX_LIST_ITEMS:
        raise LimitError(f'{name} has {len(result)} items; the limit is {MAX_LIST_ITEMS}')
    return result


def words(name: str, value: Any) -> tuple[str, ...]:
    """Return short strings, in order, without repeats or empty ones."""
    if isinstance(value, str):
        return (word(name, value),) if value else ()
    return tuple(dict.fromkeys(filter(None, (word(name, item) for item in items(name, value)))))


def unknown(what: str, value: object, choices: Collection[str]) -> InvalidInputError:
    """Make the error for a name that is not among `choices`, with the nearest one that is."""
    near = difflib.get_close_matches(str(value)[:MAX_NAME_BYTES], list(choices), n=1)
    hint = f'did you mean {near[0]!r}?' if near else f'use one of {", ".join(map(repr, choices))}'
    return InvalidInputError(f'unknown {what} {shown(value)}; {hint}')


def choice(name: str, value: Any, choices: Collection[str]) -> str:
    """Return one of `choices`."""
    if not isinstance(value, str) or value not in choices:
        raise unknown(name, value, choices)
    return value


def unit_vector(value: Any) -> Vector:
    """Return an embedding as float32 of length one."""
    try:
        vector = np.asarray(value, dtype=np.float64)
    except (TypeError, ValueError):
        raise InvalidInputError('embedding must be a list of numbers') from None
    if vector.ndim == 2 and len(vector) == 1:
        vector = vector[0]
    if vector.ndim != 1 or not vector.size:
        raise InvalidInputError(f'embedding must be one row of numbers, not shape {vector.shape}')
    if vector.size > MAX_DIMENSIONS:
        raise LimitError(f'embedding has {vector.size} dimensions; the limit is {MAX_DIMENSIONS}')
    length = math.sqrt(vector.dot(vector))
    if not math.isfinite(length):
        raise InvalidInputError('embedding holds NaN or infinity')
    if length == 0:
        raise InvalidInputError('embedding is all zeros, so it has no direction')
    return (vector / length).astype(np.float32)


def as_int(name: str, value: Any, low: int = 0, high: int = 2**63 - 1) -> int:
    """Return an integer. Unlike `integer`, this is exact beyond 53 bits."""
    if type(value) is not int or not low <= value <= high:
        raise InvalidInputError(
            f'{name} must be a whole number from {low} to {high}, not {shown(value)}'
        )
    return value


def as_list(name: str, value: Any, min_items: int = 0, max_items: float = math.inf) -> list[Any]:
    """Return a list whose length is within the limits."""
    if not isinstance(value, list):
        raise InvalidInputError(f'{name} must be a list, not {shown(value)}')
    if not min_items <= len(value) <= max_items:
        raise InvalidInputError(f'{name} cannot have {len(value)} items')
    return value


def as_map(name: str, value: Any, max_items: float = math.inf) -> dict[str, Any]:
    """Return a map whose keys are strings."""
    if not isinstance(value, dict) or not all(isinstance(key, str) for key in value):
        raise InvalidInputError(f'{name} must be a map of names, not {shown(value)}')
    if len(value) > max_items:
        raise LimitError(f'{name} has {len(value)} items; the limit is {max_items}')
    return value


def as_numbers(value: Any, count: int) -> list[float]:
    """Return a list of so many numbers."""
    return [number('a number', one) for one in as_list('numbers', value, count, count)]
