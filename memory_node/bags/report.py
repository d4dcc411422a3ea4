"""What became of each topic's messages in an ingest or a replay, and how it is shown."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from rich import box
from rich.console import Console, Group, RenderableType
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn
from rich.table import Table
from rich.text import Text

from memory_node.bags.reader import Bag, one_line

OnProgress = Callable[[str, int, int], None]  # The stage, the number done and the total

OTHER_TYPE = 'not the type of its topic'


@dataclass
class TopicReport:
    """`used` is the episodes stored, or the messages published. `skipped` is keyed by reason."""

    type_name: str
    read: int = 0
    used: int = 0
    skipped: Counter[str] = field(default_factory=Counter)


@dataclass
class BagReport:
    """The counts by topic, the warnings, and for an ingest what placed the robot."""

    topics: dict[str, TopicReport]
    warnings: list[str] = field(default_factory=list)
    pose_source: str = ''

    @classmethod
    def of(cls, bag: Bag) -> 'BagReport':
        """Start one with every topic of a bag at zero."""
        return cls({name: TopicReport(bag.topics[name].type_name) for name in sorted(bag.topics)})

    @property
    def read(self) -> int:
        """The messages read."""
        return sum(topic.read for topic in self.topics.values())

    @property
    def used(self) -> int:
        """The episodes stored, or the messages published."""
        return sum(topic.used for topic in self.topics.values())

    @property
    def skipped(self) -> Counter[str]:
        """The messages skipped, by reason."""
        return sum((topic.skipped for topic in self.topics.values()), Counter())

    def warn(self, *texts: str) -> None:
        """Add the warnings that are not there yet."""
        self.warnings = list(dict.fromkeys([*self.warnings, *texts]))

    def as_data(self, used: str) -> dict[str, Any]:
        """Return the counts for JSON. `used` is the key for what the messages became."""
        return {
            'messages': self.read,
            used: self.used,
            'skipped': dict(self.skipped),
            'topics': {
                name: {
                    'type': topic.type_name,
                    'messages': topic.read,
                    used: topic.used,
                    'skipped': dict(topic.skipped),
                }
                for name, topic in self.topics.items()
            },
            **({'pose_source': self.pose_source} if self.pose_source else {}),
            'warnings': self.warnings,
        }

    def as_table(self, used: str, closing: str) -> Group:
        """Return a row for each topic, then the warnings, then a closing sentence.

        Names from the bag are wrapped in `Text`, so that rich does not read them as markup.
        """
        table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
        table.add_column('Topic', overflow='fold')
        table.add_column('Read', justify='right', no_wrap=True)
        table.add_column(used, justify='right', no_wrap=True)
        table.add_column('Skipped', overflow='fold')
        for name, topic in self.topics.items():
            reasons = (one_line(f'{count:,} {why}') for why, count in topic.skipped.most_common())
            table.add_row(
                Text.assemble(one_line(name), '\n', (f'  {one_line(topic.type_name)}', 'dim')),
                f'{topic.read:,}',
                f'{topic.used:,}',
                Text('\n'.join(reasons)),
            )
        warnings = [Text(f'Warning: {one_line(text)}', style='yellow') for text in self.warnings]
        rows: list[RenderableType] = [table, Text()] if self.topics else []
        if self.pose_source:
            rows.append(Text(f'Pose source: {one_line(self.pose_source)}'))
        return Group(*rows, *warnings, Text(one_line(closing)))


@contextmanager
def progress_bar() -> Iterator[OnProgress]:
    """Yield a callback that draws a progress bar on standard error, if that is a terminal."""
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
