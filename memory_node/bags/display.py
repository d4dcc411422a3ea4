"""Showing an ingest or a replay. Names from a bag are wrapped in `Text`, so none is markup."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from rich import box
from rich.console import Console, Group, RenderableType
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn
from rich.table import Table
from rich.text import Text

from memory_node.bags.reader import one_line
from memory_node.bags.report import BagReport

OnProgress = Callable[[str, int, int], None]


@contextmanager
def progress_bar() -> Iterator[OnProgress]:
    """Give a callable of (stage, done, total) that draws on standard error, if it is a terminal."""
    console = Console(stderr=True)
    columns = '{task.description}', BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()
    with Progress(
        *columns,
        console=console,
        transient=True,
        redirect_stdout=False,
        disable=not console.is_terminal,
    ) as bar:
        task = bar.add_task('Opening', total=None)
        shown = 'Opening'

        def show(stage: str, done: int, total: int) -> None:
            nonlocal shown
            if stage != shown:
                shown = stage
                bar.reset(task, description=stage)
            bar.update(task, completed=done, total=total)

        yield show


def as_data(tally: BagReport, used: str) -> dict[str, Any]:
    """Return the figures for JSON, with `used` as the name of what the messages became."""
    return {
        'messages': tally.read,
        used: tally.used,
        'skipped': dict(tally.skipped),
        'topics': {
            name: {
                'type': topic.type_name,
                'messages': topic.read,
                used: topic.used,
                'skipped': dict(topic.skipped),
            }
            for name, topic in tally.topics.items()
        },
        'warnings': tally.warnings,
    }


def as_table(tally: BagReport, used: str, closing: str) -> Group:
    """Return a row for each topic, then the warnings, then a closing sentence."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    table.add_column('Topic', overflow='fold')
    table.add_column('Read', justify='right', no_wrap=True)
    table.add_column(used, justify='right', no_wrap=True)
    table.add_column('Skipped', overflow='fold')
    for name, topic in tally.topics.items():
        reasons = (one_line(f'{count:,} {why}') for why, count in topic.skipped.most_common())
        table.add_row(
            Text.assemble(one_line(name), '\n', (f'  {one_line(topic.type_name)}', 'dim')),
            f'{topic.read:,}',
            f'{topic.used:,}',
            Text('\n'.join(reasons)),
        )
    warnings = [Text(f'Warning: {one_line(text)}', style='yellow') for text in tally.warnings]
    rows: list[RenderableType] = [table, Text()] if tally.topics else []
    return Group(*rows, *warnings, Text(one_line(closing)))
