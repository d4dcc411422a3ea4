"""Answers and episodes, for people and as JSON."""

from collections.abc import Iterable, Mapping
from dataclasses import fields, is_dataclass
from typing import Any

from rich import box
from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from memory_node.episode import Episode, Link
from memory_node.geometry import Pose
from memory_node.results import Answer, Outcomes, Procedure
from memory_node.text import wording

_VERDICT_STYLES = {'found': 'bold green', 'uncertain': 'bold yellow', 'none': 'bold red'}
_DERIVED: dict[type, tuple[str, ...]] = {Pose: ('yaw',), Outcomes: ('success_rate',)}


def plain(text: str, style: str = '') -> Text:
    """Return a user's text so that it can neither be markup nor drive the terminal."""
    return Text(''.join(c if c.isprintable() else ' ' for c in text), style)


def as_data(value: Any) -> Any:
    """Return what a call gave as plain data, with each pose's yaw and each rate of success."""
    if isinstance(value, Link):
        return value._asdict()
    if isinstance(value, Mapping):
        return {name: as_data(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [as_data(item) for item in value]
    if not is_dataclass(value):
        return value
    names = [*(field.name for field in fields(value)), *_DERIVED.get(type(value), ())]
    return {name: as_data(getattr(value, name)) for name in names}


def verdict_line(answer: Answer) -> Text:
    """Return the verdict and the summary."""
    return Text.assemble(
        (answer.verdict, _VERDICT_STYLES[answer.verdict]), '  ', plain(answer.summary)
    )


def answer_shown(answer: Answer) -> RenderableType:
    """Return the verdict, and a table of the hits. Those that do not match are dim."""
    notes = [plain(f'understood as {answer.understood}', 'dim')] if answer.understood else []
    notes += [plain(f'skipped {skipped}', 'yellow') for skipped in answer.skipped]
    if not answer.complete:
        notes.append(Text('Older matches may have been evicted.', 'yellow'))
    if not answer.hits:
        return Group(verdict_line(answer), *notes)
    table = _table('', 'What', 'When and where', 'Score', 'Id')
    for hit in answer.hits:
        episode = hit.episode
        shares = [f'{name} {share:.2f}' for name, share in hit.parts.items() if share >= 0.005]
        table.add_row(
            '*' if hit.matches else '',
            plain(wording.what(episode) + (' (superseded)' if hit.superseded else '')),
            _when_and_where(episode),
            '\n'.join((f'{hit.score:.2f}', *shares)) if hit.parts else '',
            episode.id,
            style=None if hit.matches else 'dim',
        )
    return Group(verdict_line(answer), *notes, table)


def episodes_shown(summary: str, rows: Iterable[tuple[str, Episode]]) -> RenderableType:
    """Return a sentence, and a table of episodes, each with the part that it plays."""
    table = _table('', 'What', 'When and where', 'Id')
    for part, episode in rows:
        what = plain(wording.what(episode, reasoned=True))
        table.add_row(plain(part), what, _when_and_where(episode), episode.id)
    return Group(plain(summary), table) if table.rows else plain(summary)


def procedures_shown(procedures: list[Procedure]) -> RenderableType:
    """Return a table of procedures."""
    table = _table('Level', 'Procedure', 'Bounds', 'Id')
    for one in procedures:
        bounds = ', '.join(f'{name}={value}' for name, value in one.bounds.items())
        table.add_row(one.level, plain(one.summary), plain(bounds), one.id)
    return table if procedures else 'No procedure has been learnt.'


def _table(*headings: str) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for heading in headings:
        table.add_column(heading, overflow='fold', no_wrap=heading == 'Id')
    return table


def _when_and_where(episode: Episode) -> Text:
    lines = wording.clock_time(episode.stamp), wording.where(episode).strip()
    return Text('\n').join(map(plain, lines))
