"""An export's folder, and plain data as lines of JSON."""

import base64
import json
import math
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path, PurePosixPath
from typing import Any, TypeVar

from memory_node import validation
from memory_node.errors import InvalidInputError, LimitError

FORMAT = 1
PRODUCT = 'memory_node export'
HEADER = 'export.json'
EPISODES, RUNS, FIGURES = 'episodes.jsonl', 'runs.jsonl', 'figures.jsonl'
USES, ASSOCIATIONS = 'uses.jsonl', 'associations.jsonl'
_LONGEST_LINE = 32 * 2**20
_TAGS = ('$bytes', '$float', '$map')
_Value = TypeVar('_Value')


def write(file: Path, rows: Iterable[Any]) -> int:
    """Write one row a line, and return how many there were."""
    count = 0
    with file.open('x', encoding='utf-8', newline='\n') as out:
        for row in rows:
            out.write(json.dumps(_tagged(row), ensure_ascii=False, allow_nan=False) + '\n')
            count += 1
    return count


def read(folder: Path, name: str, check: Callable[[Any], _Value]) -> Iterator[_Value]:
    """Yield what `check` makes of each line of a file.

    Raises:
        InvalidInputError: A line cannot be used. The error names it.
    """
    file = inside(folder, name)
    with file.open('rb') as source:
        for number, line in enumerate(iter(lambda: source.readline(_LONGEST_LINE), b''), 1):
            try:
                if line.strip():
                    yield check(_parsed(line))
            except InvalidInputError as error:
                raise type(error)(f'{file}, line {number}: {error}') from None


def inside(folder: Path, name: Any) -> Path:
    """Return an ordinary file of the folder. No name and no link may lead out of it."""
    relative = PurePosixPath(validation.text('a file name', name, 1024))
    try:
        file = (folder / relative).resolve()
        if relative.is_absolute() or '..' in relative.parts or not file.is_relative_to(folder):
            raise InvalidInputError(f'the file {validation.shown(name)} is outside the export')
        if file.is_file():
            return file
    except InvalidInputError:
        raise
    except (ValueError, RuntimeError, OSError):  # A null in the name, or a loop of links
        pass
    raise InvalidInputError(f'the export {folder} has no file {validation.shown(name)}')


def _parsed(line: bytes) -> Any:
    if len(line) >= _LONGEST_LINE:
        raise LimitError(f'it is longer than {_LONGEST_LINE} bytes')
    try:
        return json.loads(line, object_hook=_untagged)
    except json.JSONDecodeError as error:
        raise InvalidInputError(f'it is not JSON: {error.msg} (column {error.colno})') from None
    except (ValueError, TypeError, OverflowError, RecursionError) as error:
        raise InvalidInputError(f'it cannot be read: {error}') from None


def _tagged(value: Any) -> Any:
    """Spell out what JSON has no form for."""
    if isinstance(value, dict):
        if len(value) == 1 and next(iter(value)) in _TAGS:
            return {'$map': [[key, _tagged(item)] for key, item in value.items()]}
        return {key: _tagged(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_tagged(item) for item in value]
    if isinstance(value, bytes):
        return {'$bytes': base64.b64encode(value).decode()}
    if isinstance(value, float) and not math.isfinite(value):
        return {'$float': str(value)}
    return value


def _untagged(value: dict[str, Any]) -> Any:
    if len(value) == 1:
        if '$bytes' in value:
            return base64.b64decode(value['$bytes'], validate=True)
        if '$float' in value:
            return float(value['$float'])
        if '$map' in value:
            return dict(value['$map'])
    return value
