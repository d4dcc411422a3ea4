"""The export format: a folder of JSON Lines and attachments, and the validation of every line."""

import base64
import json
import math
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple, TypeVar

from memory_node import validation
from memory_node.derived import VIEWS
from memory_node.derived.tallies import Tallies
from memory_node.engine import Run
from memory_node.errors import InvalidInputError, LimitError
from memory_node.fleet import checks
from memory_node.fleet.sync_record import SyncRecord
from memory_node.retention import NEWEST_KEPT
from memory_node.storage import record as records
from memory_node.storage import values
from memory_node.storage.runs import Id
from memory_node.validation import as_int, as_list, as_map

FORMAT = 1
PRODUCT = 'memory_node export'
HEADER = 'export.json'
EPISODES, RUNS, FIGURES = 'episodes.jsonl', 'runs.jsonl', 'figures.jsonl'
USES, ASSOCIATIONS = 'uses.jsonl', 'associations.jsonl'
_MAX_LINE_BYTES = 32 * 2**20
_TAGS = ('$bytes', '$float', '$map')
_Value = TypeVar('_Value')
_ORIGIN = re.compile('[0-3][0-9a-f]{15}')
_MAX_KEY_BYTES = 509  # LMDB's limit, less a chunk's index


class RecallHistory(NamedTuple):
    """How often and when an episode was recalled, and whether it helped."""

    id: Id
    recalls: int
    newest: list[float]
    practice: float
    helped: int
    misled: int


class Association(NamedTuple):
    """One direction of a link between episodes that were recalled together."""

    source: Id
    target: Id
    weight: float
    time: float


class ExportSource:
    """Reads an export. Each method raises `InvalidInputError`, naming the line at fault."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._dimensions: dict[str, int] = {}
        header = next(_read_lines(folder, HEADER, _header), None)
        if header is None:
            raise InvalidInputError(f'{folder / HEADER} is empty')
        self.id: str = header['id']
        self.simulated: bool = header['simulated']
        self.evicted: dict[str, Any] = header['evicted']
        self._lines: dict[str, int] = header['lines']

    def verify(self) -> None:
        """Read every file, so that a damaged export is refused before any of it is stored."""
        readers: dict[str, Callable[[], Any]] = {
            RUNS: self.runs,
            EPISODES: self.episodes,
            FIGURES: self.figures,
            USES: self.uses,
            ASSOCIATIONS: self.associations,
        }
        for name, read in readers.items():
            found, expected = sum(1 for _ in read()), self._lines.get(name)
            if expected is not None and found != expected:
                raise InvalidInputError(
                    f'{self.folder / name} ends at line {found}, '
                    f'but {HEADER} says that it has {expected} lines'
                )

    def runs(self) -> dict[int, Run]:
        """Return the runs' records by origin."""
        return dict(_read_lines(self.folder, RUNS, _run))

    def episodes(self) -> Iterator[SyncRecord]:
        """Yield the episodes."""
        return _read_lines(self.folder, EPISODES, self._episode)

    def figures(self) -> Iterator[tuple[list[Any], Any]]:
        """Yield the key and the value of all that the derived views have stored."""
        return _read_lines(self.folder, FIGURES, _figure)

    def uses(self) -> Iterator[RecallHistory]:
        """Yield the episodes' recall histories."""
        return _read_lines(self.folder, USES, _use)

    def associations(self) -> Iterator[Association]:
        """Yield the learnt links."""
        return _read_lines(self.folder, ASSOCIATIONS, _association)

    def _episode(self, line: Any) -> SyncRecord:
        item = SyncRecord(checks.record(as_map('a line', line).get('record')))
        if (tally := item.record.get(Tallies.name)) is not None:
            Tallies.check_mark(tally)
            _check_length([Tallies.name, *tally])
        listed = records.listed(item.record)
        for name, path in as_map('files', line.get('files', {})).items():
            file = _file_inside(self.folder, path)
            if name not in listed:
                raise InvalidInputError(f'the record lists no attachment {validation.shown(name)}')
            with file.open('rb') as source:
                data = source.read(listed[name][1] + 1)
            item.attachments[name] = checks.attachment(name, data, listed[name])
        for space, given in as_map('vectors', line.get('vectors', {})).items():
            numbers = as_list('values', as_map('a vector', given).get('values'))
            item.vectors[space] = checks.embedding(space, given.get('of', ''), numbers)
            if self._dimensions.setdefault(space, len(numbers)) != len(numbers):
                raise InvalidInputError(f'the vectors in space {space!r} differ in length')
        return item


def write_lines(file: Path, rows: Iterable[Any]) -> int:
    """Write one row a line, and return how many there were."""
    count = 0
    with file.open('x', encoding='utf-8', newline='\n') as out:
        for row in rows:
            out.write(json.dumps(_tagged(row), ensure_ascii=False, allow_nan=False) + '\n')
            count += 1
    return count


def _read_lines(folder: Path, name: str, check: Callable[[Any], _Value]) -> Iterator[_Value]:
    """Yield `check` of each parsed line of a file.

    Raises:
        InvalidInputError: A line is invalid. The message names it.
    """
    file = _file_inside(folder, name)
    with file.open('rb') as source:
        for number, line in enumerate(iter(lambda: source.readline(_MAX_LINE_BYTES), b''), 1):
            try:
                if line.strip():
                    yield check(_parsed(line))
            except InvalidInputError as error:
                raise type(error)(f'{file}, line {number}: {error}') from None


def _file_inside(folder: Path, name: Any) -> Path:
    """Return a regular file's path. Refuse a name or a symlink that leads out of the folder."""
    relative = PurePosixPath(validation.text('a file name', name, 1024))
    try:
        file = (folder / relative).resolve()
        if relative.is_absolute() or '..' in relative.parts or not file.is_relative_to(folder):
            raise InvalidInputError(f'the file {validation.shown(name)} is outside the export')
        if file.is_file():
            return file
    except InvalidInputError:
        raise
    except (ValueError, RuntimeError, OSError):  # A null in the name, or a symlink loop
        pass
    raise InvalidInputError(f'the export {folder} has no file {validation.shown(name)}')


def _parsed(line: bytes) -> Any:
    if len(line) >= _MAX_LINE_BYTES:
        raise LimitError(f'it is longer than {_MAX_LINE_BYTES} bytes')
    try:
        return json.loads(line, object_hook=_untagged)
    except json.JSONDecodeError as error:
        raise InvalidInputError(f'it is not JSON: {error.msg} (column {error.colno})') from None
    except (ValueError, TypeError, OverflowError, RecursionError) as error:
        raise InvalidInputError(f'it cannot be read: {error}') from None


def _tagged(value: Any) -> Any:
    """Encode what JSON lacks, such as bytes and infinity, as a map with one tag."""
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


def _header(line: Any) -> dict[str, Any]:
    if as_map('the header', line).get('product') != PRODUCT:
        raise InvalidInputError('it is not the header of an export')
    if as_int('format', line.get('format'), 1) > FORMAT:
        raise InvalidInputError(
            f'the export has format {line["format"]}, newer than this release reads '
            f'(format {FORMAT}); upgrade memory_node'
        )
    evicted = as_map('evicted', line.get('evicted', {}))
    until = evicted.get('until')
    return {
        'id': validation.word('id', line.get('id')),
        'simulated': validation.flag('simulated', line.get('simulated', False)),
        'evicted': {
            'count': as_int('count', evicted.get('count', 0), 0, 2**62),
            'until': None if until is None else validation.number('until', until),
        },
        'lines': as_map('lines', line.get('lines', {})),
    }


def _run(line: Any) -> tuple[int, Run]:
    origin = as_map('a line', line).get('origin')
    if not isinstance(origin, str) or not _ORIGIN.fullmatch(origin):
        raise InvalidInputError(f'{validation.shown(origin)} is not the origin of a run')
    return int(origin, 16), checks.run(line.get('run'))


def _use(line: Any) -> RecallHistory:
    newest = as_list('newest', as_map('a line', line).get('newest'), NEWEST_KEPT, NEWEST_KEPT)
    recalls, helped, misled = (
        validation.integer(name, line.get(name)) for name in ('recalls', 'helped', 'misled')
    )
    practice = validation.number('practice', line.get('practice'), 0, 2**32)
    times = [validation.number('newest', time) for time in newest]
    return RecallHistory(
        checks.episode_id(line.get('id')), recalls, times, practice, helped, misled
    )


def _association(line: Any) -> Association:
    ends = (checks.episode_id(as_map('a line', line).get(end)) for end in ('source', 'target'))
    source, target = ends
    weight = validation.number('weight', line.get('weight'), 0, 2)
    return Association(source, target, weight, validation.number('time', line.get('time')))


def _figure(line: Any) -> tuple[list[Any], Any]:
    """Check a derived view's value, as a bad one keeps a store from opening. Unknown views pass."""
    key = as_list('key', checks.plain_data(as_map('a line', line)).get('key'), 1)
    if not all(isinstance(part, str | int | float) for part in key):
        raise InvalidInputError('a key must hold only strings and numbers')
    _check_length(key)
    name = validation.word('the kind of a figure', key[0])
    for view in VIEWS:
        if view.name == name:
            view.check(key[1:], line.get('value'))
    return key, line.get('value')


def _check_length(key: list[Any]) -> None:
    if len(values.pack(key)) > _MAX_KEY_BYTES:
        raise LimitError(f'a key is longer than {_MAX_KEY_BYTES} bytes')
