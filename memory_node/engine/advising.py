"""Advice: lessons with their procedures, reminders, and an operator's approvals."""

from collections.abc import Mapping
from dataclasses import replace

from memory_node import draft
from memory_node.engine import recalling
from memory_node.engine.engine import Engine
from memory_node.episode import Episode
from memory_node.errors import InvalidInputError
from memory_node.index import filtering
from memory_node.knowledge import lessons, procedures
from memory_node.knowledge import reminders as remarks
from memory_node.knowledge.ground import Ground
from memory_node.query import Filters
from memory_node.results import Answer, Lesson, Procedure


def lesson(ground: Ground, subject: str, filters: Filters) -> Lesson | None:
    """Return a lesson, with the best procedure for its failure."""
    found = lessons.lesson(ground, subject, filters)
    if found is None or ground.views.columns.code('procedure') < 0:
        return found
    failure = found.failure
    offered = procedures.offered(ground, found.subject, failure.text, (failure.ns,))
    return replace(found, procedure=offered[0] if offered else None)


def reminders(core: Engine, filters: Filters, doing: str) -> Answer:
    """Answer with what is worth knowing at `filters.near`."""
    with core.ground() as ground:
        core.locate(filters, default_radius=False)
        passing = filtering.select(ground.views, replace(filters, near=None))
        found = remarks.of(ground, filters.near, doing, passing)
    summary = '; '.join(remark.rstrip('.') for remark, _ in found) or 'Nothing to note'
    return recalling.unscored(core, (episode for _, episode in found), f'{summary}.')


def approve(core: Engine, episode: Episode, level: str, bounds: Mapping[str, str]) -> Procedure:
    """Set a procedure's level, and return it as it then is."""
    recorder = core.recorder()
    if episode.kind != 'procedure':
        raise InvalidInputError(f'{episode.id} is not a procedure but of the kind {episode.kind!r}')
    with core.ground() as ground:
        grant = draft.of_changes(procedures.approval(ground, episode, level, bounds))
    recorder.amend(episode.id, grant, durable=True)
    with core.ground() as ground:
        (amended,) = ground.episodes([core.archive().slot_of(episode.id)])
        return procedures.of_episode(ground, amended)
