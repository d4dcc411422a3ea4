"""Reading an export. Every line is checked, as anyone may have written it."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from memory_node import validation
from memory_node.errors import InvalidInputError
from memory_node.export import figures, lines
from memory_node.export.contents import Association, Use
from memory_node.fleet import vetting
from memory_node.fleet.parcel import Parcel, Run
from memory_node.fleet.vetting import row, table
from memory_node.index.uses import NEWEST_KEPT
from memory_node.storage import record as records

_ORIGIN = re.compile('[0-3][0-9a-f]{15}')


class Export:
    """An export's folder. Each method raises `InvalidInputError`, which names the line."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._dimensions: dict[str, int] = {}
        header = next(lines.read(folder, lines.HEADER, _header), None)
        if header is None:
            raise InvalidInputError(f'{folder / lines.HEADER} is empty')
        self.id: str = header['id']
        self.simulated: bool = header['simulated']
        self.evicted: dict[str, Any] = header['evicted']
        self._lines: dict[str, int] = header['lines']

    def verify(self) -> None:
        """Read all of it, so that a damaged export is refused before any of it is stored."""
        readers: dict[str, Callable[[], Any]] = {
            lines.RUNS: self.runs,
            lines.EPISODES: self.episodes,
            lines.FIGURES: self.figures,
            lines.USES: self.uses,
            lines.ASSOCIATIONS: self.associations,
        }
        for name, read in readers.items():
            found, expected = sum(1 for _ in read()), self._lines.get(name)
            if expected is not None and found != expected:
                raise InvalidInputError(
                    f'{self.folder / name} ends at line {found}, '
                    f'but {lines.HEADER} says that it has {expected} lines'
                )

    def runs(self) -> dict[int, Run]:
        """Return the runs' records by origin."""
        return dict(lines.read(self.folder, lines.RUNS, _run))

    def episodes(self) -> Iterator[Parcel]:
        """Yield the episodes."""
        return lines.read(self.folder, lines.EPISODES, self._episode)

    def figures(self) -> Iterator[tuple[list[Any], Any]]:
        """Yield the key and the value of each figure."""
        return lines.read(self.folder, lines.FIGURES, figures.checked)

    def uses(self) -> Iterator[Use]:
        """Yield the episodes' histories."""
        return lines.read(self.folder, lines.USES, _use)

    def associations(self) -> Iterator[Association]:
        """Yield the learnt links."""
        return lines.read(self.folder, lines.ASSOCIATIONS, _association)

    def _episode(self, line: Any) -> Parcel:
        parcel = Parcel(vetting.record(table('a line', line).get('record')))
        if parcel.record.get('tally') is not None:
            figures.check_tally(parcel.record['tally'])
        listed = records.listed(parcel.record)
        for name, path in table('files', line.get('files', {})).items():
            file = lines.inside(self.folder, path)
            if name not in listed:
                raise InvalidInputError(f'the record lists no attachment {validation.shown(name)}')
            with file.open('rb') as source:
                data = source.read(listed[name][1] + 1)
            parcel.attachments[name] = vetting.attachment(name, data, listed[name])
        for space, given in table('vectors', line.get('vectors', {})).items():
            numbers = row('values', table('a vector', given).get('values'))
            parcel.vectors[space] = vetting.embedding(space, given.get('of', ''), numbers)
            if self._dimensions.setdefault(space, len(numbers)) != len(numbers):
                raise InvalidInputError(f'the vectors in space {space!r} differ in length')
        return parcel


def _header(line: Any) -> dict[str, Any]:
    if table('the header', line).get('product') != lines.PRODUCT:
        raise InvalidInputError('it is not the header of an export')
    if vetting.whole('format', line.get('format'), 1) > lines.FORMAT:
        raise InvalidInputError(
            f'the export has format {line["format"]}, newer than this release reads '
            f'(format {lines.FORMAT}); upgrade memory_node'
        )
    evicted = table('evicted', line.get('evicted', {}))
    until = evicted.get('until')
    return {
        'id': validation.word('id', line.get('id')),
        'simulated': validation.flag('simulated', line.get('simulated', False)),
        'evicted': {
            'count': vetting.whole('count', evicted.get('count', 0), 0, 2**62),
            'until': None if until is None else validation.number('until', until),
        },
        'lines': table('lines', line.get('lines', {})),
    }


def _run(line: Any) -> tuple[int, Run]:
    origin = table('a line', line).get('origin')
    if not isinstance(origin, str) or not _ORIGIN.fullmatch(origin):
        raise InvalidInputError(f'{validation.shown(origin)} is not the origin of a run')
    return int(origin, 16), vetting.run(line.get('run'))


def _use(line: Any) -> Use:
    newest = row('newest', table('a line', line).get('newest'), NEWEST_KEPT, NEWEST_KEPT)
    recalls, helped, misled = (
        validation.integer(name, line.get(name)) for name in ('recalls', 'helped', 'misled')
    )
    practice = validation.number('practice', line.get('practice'), 0, 2**32)
    times = [validation.number('newest', time) for time in newest]
    return Use(vetting.identity(line.get('id')), recalls, times, practice, helped, misled)


def _association(line: Any) -> Association:
    ends = (vetting.identity(table('a line', line).get(end)) for end in ('source', 'target'))
    source, target = ends
    weight = validation.number('weight', line.get('weight'), 0, 2)
    return Association(source, target, weight, validation.number('time', line.get('time')))
