"""A field of a message, named by a path such as `twist.linear.x` or `cell_voltage.0`."""

import dataclasses
import re
from numbers import Real
from typing import Any

import numpy as np

from memory_node import validation
from memory_node.perception.counts import UnusableError

Value = bool | int | float | str


class FieldPath:
    """Fetches one plain value."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._steps = [int(s) if re.fullmatch(r'-?\d+', s) else s for s in path.split('.')]

    def value(self, message: Any) -> Value:
        """Return the field's value.

        Raises:
            UnusableError: The message has no such field, or it is not a single value.
        """
        value = message
        for step in self._steps:
            try:
                value = value[step] if isinstance(step, int) else getattr(value, step)
            except (AttributeError, IndexError, TypeError):
                raise UnusableError(f'no field {self._path}', _advice(value, step)) from None
        if isinstance(value, np.generic):
            value = value.item()
        if isinstance(value, bytes) and len(value) == 1:
            return value[0]
        if not isinstance(value, bool | int | float | str):
            raise UnusableError(f'{self._path} is not a single value', _advice(value, None))
        return value

    def number(self, message: Any) -> float:
        """Return the value of a field that must be numeric."""
        value = self.value(message)
        if isinstance(value, str):
            raise UnusableError(f'{self._path} is text, not a number')
        return float(value)


def _advice(parent: Any, step: str | int | None) -> str:
    if names := _field_names(parent):
        if step is None:
            return f'add one of its fields: {", ".join(names)}'
        return str(validation.unknown('field', step, names))
    if isinstance(parent, Real | str) or not hasattr(parent, '__len__'):
        return 'the path goes on past a single value'
    return f'there is a list of {len(parent)}; pick an item by its index, from 0'


def _field_names(message: Any) -> list[str]:
    if hasattr(message, 'get_fields_and_field_types'):
        return list(message.get_fields_and_field_types())
    if dataclasses.is_dataclass(message):
        names = [field.name for field in dataclasses.fields(message)]
    else:
        names = list(getattr(message, '__dict__', ()))
    return [name for name in names if not name.startswith('_') and not name.isupper()]
