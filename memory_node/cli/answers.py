"""Answers and episodes, for people and as JSON."""

from dataclasses import asdict
from typing import Any

from rich import box
from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from memory_node.episode import Episode
from memory_node.knowledge import wording
from memory_node.query import Answer

_VERDICT_STYLES = {'found': 'bold green', 'uncertain': 'bold yellow', 'none': 'bold red'}


def plain(text: str, style: str = '') -> Text:
    """Return a user's text so that it can neither be markup nor drive the terminal."""
    return Text(''.join(c if c.isprintable() else ' ' for c in text), style)


def episode_data(episode: Episode) -> dict[str, Any]:
    """Return an episode as plain data."""
    data = asdict(episode)
    data['links'] = [link._asdict() for link in episode.links]
    if episode.pose:
        data['pose']['yaw'] = episode.pose.yaw
    return data


def answer_data(answer: Answer) -> dict[str, Any]:
    """Return an answer as plain data."""
    hits = [asdict(hit) | {'episode': episode_data(hit.episode)} for hit in answer.hits]
    return asdict(answer) | {'hits': hits}


def verdict_line(answer: Answer) -> Text:
    """Return the verdict and the summary."""
    return Text.assemble(
        (answer.verdict, _VERDICT_STYLES[answer.verdict]), '  ', plain(answer.summary)
    )


def answer_shown(answer: Answer) -> RenderableType:
    """Return the verdict, and a table of the hits. Those that do not match are dim."""
    notes = [plain(f'skipped {skipped}', 'yellow') for skipped in answer.skipped]
    if not answer.complete:
        notes.append(Text('Older matches may have been evicted.', 'yellow'))
    if not answer.hits:
        return Group(verdict_line(answer), *notes)
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for heading in ('', 'What', 'When and where', 'Score', 'Id'):
        table.add_column(heading, overflow='fold', no_wrap=heading == 'Id')
    for hit in answer.hits:
        episode = hit.episode
        shares = [f'{name} {share:.2f}' for name, share in hit.parts.items() if share >= 0.005]
        table.add_row(
            '*' if hit.matches else '',
            plain(wording.what(episode)),
            Text('\n').join(
                map(plain, (wording.clock_time(episode.stamp), wording.where(episode).strip()))
            ),
            '\n'.join((f'{hit.score:.2f}', *shares)),
            episode.id,
            style=None if hit.matches else 'dim',
        )
    return Group(verdict_line(answer), *notes, table)
