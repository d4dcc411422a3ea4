"""The embedding spaces of a store. A vector's key holds its space's number in this list."""

from typing import Any

from memory_node.errors import InvalidInputError, LimitError
from memory_node.storage import values
from memory_node.storage.layout import Table
from memory_node.storage.store import Store
from memory_node.storage.write_queue import Write

_KEY = values.pack('spaces')
_MOST_SPACES = 256


class Spaces:
    """Names and dimensions. A space's first vector fixes its dimension."""

    def __init__(self, store: Store) -> None:
        self._store = store
        saved = store.get(Table.META, _KEY)
        self.all: list[dict[str, Any]] = values.unpack(saved) if saved else []
        self._numbers = {space['name']: number for number, space in enumerate(self.all)}

    def check(self, name: str, dimension: int) -> None:
        """Refuse a vector that does not fit its space."""
        number = self._numbers.get(name)
        if number is None and len(self.all) >= _MOST_SPACES:
            raise LimitError(f'space {name!r} is one too many; the limit is {_MOST_SPACES}')
        if number is not None and self.all[number]['dimension'] != dimension:
            raise wrong_dimension(name, dimension, self.all[number]['dimension'])

    def number(self, name: str, dimension: int, of: str) -> int:
        """Return a space's number, adding it if new. `of` is what our model of it reads."""
        self.check(name, dimension)
        if name not in self._numbers:
            self._numbers[name] = len(self.all)
            self.all.append({'name': name, 'dimension': dimension, 'of': of})
            self._store.queue.push(Write([(Table.META, _KEY, values.pack(self.all))]))
        return self._numbers[name]


def wrong_dimension(space: str, given: int, expected: int) -> InvalidInputError:
    """Make the error for a vector of the wrong length."""
    return InvalidInputError(
        f'embedding has dimension {given}, but space {space!r} has dimension {expected}'
    )
