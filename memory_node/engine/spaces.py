"""The embedding spaces that a store has vectors in."""

from typing import Any

from memory_node.errors import InvalidInputError, LimitError
from memory_node.storage import layout, values
from memory_node.storage.layout import Table
from memory_node.storage.store import Store
from memory_node.storage.write_queue import Write

_MAX_SPACES = 256


class Spaces:
    """The embedding spaces. A vector's key holds its number here; the first fixes its dimension."""

    def __init__(self, store: Store) -> None:
        self._store = store
        saved = store.get(Table.META, layout.SPACES)
        self.all: list[dict[str, Any]] = values.unpack(saved) if saved else []
        self.numbers = {space['name']: number for number, space in enumerate(self.all)}

    def check(self, name: str, dimension: int) -> None:
        """Refuse a vector that does not fit its space."""
        number = self.numbers.get(name)
        if number is None and len(self.all) >= _MAX_SPACES:
            raise LimitError(f'space {name!r} is one too many; the limit is {_MAX_SPACES}')
        if number is not None and self.all[number]['dimension'] != dimension:
            raise wrong_dimension(name, dimension, self.all[number]['dimension'])

    def number(self, name: str, dimension: int, of: str) -> int:
        """Return a space's number, adding it if new. `of` is what our model of it reads."""
        self.check(name, dimension)
        if name not in self.numbers:
            self.numbers[name] = len(self.all)
            self.all.append({'name': name, 'dimension': dimension, 'of': of})
            self._store.queue.push(Write([(Table.META, layout.SPACES, values.pack(self.all))]))
        return self.numbers[name]


def wrong_dimension(space: str, given: int, expected: int) -> InvalidInputError:
    """Make the error for a vector of the wrong length."""
    return InvalidInputError(
        f'embedding has dimension {given}, but space {space!r} has dimension {expected}'
    )
