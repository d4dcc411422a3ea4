"""A command's result, for people and as JSON. The type of a call's result chooses its view."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, fields, is_dataclass
from typing import Any

from rich import box
from rich.console import Group, RenderableType
from rich.pretty import Pretty
from rich.table import Table
from rich.text import Text

from memory_node.derived.evictions import Evictions
from memory_node.episode import OBJECT_MAP, Episode, Link
from memory_node.geometry import Pose
from memory_node.memory import Memory, engine_of
from memory_node.query import EVERYTHING
from memory_node.results import (
    CAPPED,
    Answer,
    Consolidation,
    Context,
    Lesson,
    Outcomes,
    Procedure,
    Route,
    Situation,
    State,
    Story,
)
from memory_node.text import wording

NO_LESSON = 'No failure of {subject} is remembered.'
_MAX_STAYS = 20
_VERDICT_STYLES = {'found': 'bold green', 'uncertain': 'bold yellow', 'none': 'bold red'}
_DERIVED: dict[type, tuple[str, ...]] = {Pose: ('yaw',), Outcomes: ('success_rate',)}


@dataclass(frozen=True)
class CommandResult:
    """A result in two forms, `data` for --json and `shown` for people, and the exit status."""

    data: dict[str, Any]
    shown: RenderableType
    status: int = 0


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


def goal_lines(answer: Answer) -> list[Text]:
    """Return a line that says where to drive, if the answer has a goal."""
    if not (goal := answer.goal):
        return []
    heading = round(math.degrees(goal.yaw))
    return [plain(f'goal: {wording.position(goal)}, heading {heading} degrees', 'cyan')]


def time_of(episode: Episode) -> str:
    """Say when an episode began, or when an object was last seen."""
    return wording.clock_time(episode.last_seen if episode.source == OBJECT_MAP else episode.stamp)


def may_be_evicted(memory: Memory, kind: Any, asked: Mapping[str, Any]) -> bool:
    """Tell whether an empty lesson or state, which has no verdict of its own, may be incomplete."""
    if kind is Lesson:
        sought = EVERYTHING.where(outcome='failed')
    elif kind is State:
        sought = EVERYTHING.where(has=('state',), subject=asked['subject'], until=asked.get('at'))
    else:
        return False
    with engine_of(memory).reader.snapshot() as snapshot:
        return snapshot.view(Evictions).may_match(sought)


def result_of(kind: Any, result: Any, asked: Mapping[str, Any], memory: Any) -> CommandResult:
    """Present the result of a call that is declared to return `kind`, and was given `asked`."""
    data = as_data(result)
    if kind is Lesson and result is None:
        summary = NO_LESSON.format_map(asked)
        summary += ' But some failures were evicted.' * may_be_evicted(memory, kind, asked)
        data = {'subject': asked['subject'], 'failure': None, 'tried': [], 'fix': None}
        return CommandResult(data | {'summary': summary}, plain(summary))
    if kind is Route and result is None:
        summary = f'No way to {asked["place"]} is remembered.'
        data = {'place': asked['place'], 'action': None, 'poses': [], 'blocked_by': []}
        return CommandResult(data | {'summary': summary}, plain(summary))
    if kind == list[Procedure]:
        return CommandResult({'procedures': data}, _procedures_view(result))
    if kind is Context:
        return CommandResult(data, _context_view(result, memory.get(asked['id'])))
    if kind is Consolidation:
        return CommandResult(data, _consolidation_view(result, map(memory.get, result.concluded)))
    return CommandResult(data, _VIEWS[kind](result) if kind in _VIEWS else Pretty(data))


def _answer_view(answer: Answer) -> RenderableType:
    """Return the verdict, and a table of the hits. Those that do not match are dim."""
    notes = goal_lines(answer)
    notes += [plain(f'understood as {answer.understood}', 'dim')] if answer.understood else []
    notes += [plain(f'skipped {skipped}', 'yellow') for skipped in answer.skipped]
    if not answer.complete and not any(one.startswith(CAPPED) for one in answer.skipped):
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
            _when_and_where(episode, hit.robot),
            '\n'.join((f'{hit.score:.2f}', *shares)) if hit.parts else '',
            episode.id,
            style=None if hit.matches else 'dim',
        )
    return Group(verdict_line(answer), *notes, table)


def _state_view(state: State) -> RenderableType:
    return episodes_view(state.summary, ((one.state, one) for one in reversed(state.history)))


def _situation_view(situation: Situation) -> RenderableType:
    rows = [('doing', episode) for episode in situation.doing]
    rows += [('last', situation.last_action)] if situation.last_action else []
    return episodes_view(situation.summary, rows)


def _story_view(story: Story) -> RenderableType:
    """Return the digest, the incidents and changes, and the last few stays."""
    rows = [('incident', one) for one in story.incidents] + [('change', c) for c in story.changes]
    stays = _table('Place', 'From', 'For')
    for stay in story.stays[-_MAX_STAYS:]:
        took = wording.duration(stay.until - stay.since) + (', and still there' * stay.ongoing)
        stays.add_row(plain(stay.place), wording.clock_time(stay.since), took)
    return Group(episodes_view(story.summary, rows), *([stays] if story.stays else []))


def _lesson_view(lesson: Lesson) -> RenderableType:
    rows = [('failure', lesson.failure), *(('tried', attempt) for attempt in lesson.tried)]
    rows += [('fix', lesson.fix)] if lesson.fix else []
    return episodes_view(lesson.summary, rows)


def _route_view(route: Route) -> RenderableType:
    """The route's poses are only in the JSON."""
    reports = (('blocked by', one) for state in route.blocked_by for one in state.evidence[:1])
    return episodes_view(route.summary, [('action', route.action), *reports])


def _outcomes_view(outcomes: Outcomes) -> RenderableType:
    table = Table(
        '', 'Succeeded', 'Failed', 'Canceled', 'Success', box=box.SIMPLE_HEAD, pad_edge=False
    )
    places = ((f'at {name}', counts) for name, counts in outcomes.by_place.items())
    for name, counts in (('all', outcomes), *outcomes.by_subject.items(), *places):
        rate = '' if counts.success_rate is None else f'{counts.success_rate:.0%}'
        ended = counts.succeeded, counts.failed, counts.canceled
        table.add_row(plain(name), *map(str, ended), rate)
    return table


def _context_view(context: Context, episode: Episode) -> RenderableType:
    rows = [
        *(('before', other) for other in reversed(context.before)),
        ('this', episode),
        *(('after', other) for other in context.after),
        *(('linked', other) for other in context.chain),
    ]
    return episodes_view(f'Around {episode.id}:', rows)


def _consolidation_view(done: Consolidation, concluded: Iterable[Episode]) -> RenderableType:
    summary = (
        f'New insights: {done.insights}. New procedures: {done.procedures}. '
        f'Merged: {done.merged}, into {done.summaries} new summaries. '
        f'Attachments shed: {done.shed}.'
    )
    return episodes_view(summary, ((episode.kind, episode) for episode in concluded))


def episodes_view(summary: str, rows: Iterable[tuple[str, Episode]]) -> RenderableType:
    """Return a sentence, and a table of episodes, each with its role."""
    table = _table('', 'What', 'When and where', 'Id')
    for role, episode in rows:
        what = plain(wording.what(episode, reasoned=True))
        table.add_row(plain(role), what, _when_and_where(episode), episode.id)
    return Group(plain(summary), table) if table.rows else plain(summary)


def _procedures_view(procedures: list[Procedure]) -> RenderableType:
    table = _table('Level', 'Procedure', 'Bounds', 'Id')
    for one in procedures:
        bounds = ', '.join(f'{name}={value}' for name, value in one.bounds.items())
        table.add_row(one.level, plain(one.summary), plain(bounds), one.id)
    return table if procedures else 'No procedure has been learnt.'


_VIEWS: dict[type, Callable[[Any], RenderableType]] = {
    Answer: _answer_view,
    State: _state_view,
    Situation: _situation_view,
    Story: _story_view,
    Lesson: _lesson_view,
    Route: _route_view,
    Outcomes: _outcomes_view,
    Procedure: lambda procedure: _procedures_view([procedure]),
}


def _table(*headings: str) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for heading in headings:
        table.add_column(heading, overflow='fold', no_wrap=heading == 'Id')
    return table


def _when_and_where(episode: Episode, robot: str = '') -> Text:
    lines = time_of(episode), wording.where(episode).strip(), *[f'by {robot}'] * bool(robot)
    return Text('\n').join(map(plain, lines))
