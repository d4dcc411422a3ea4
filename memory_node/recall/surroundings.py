"""What surrounds an episode, and what is worth knowing unasked where the robot is."""

from collections import Counter
from dataclasses import replace

from memory_node.derived.evictions import Evictions
from memory_node.derived.lessons import Lessons
from memory_node.derived.states import States
from memory_node.episode import CONCLUSIONS, INCIDENT_IMPORTANCE, Episode
from memory_node.polygon import is_within
from memory_node.query import EVERYTHING, HAPPENINGS, Filters
from memory_node.reader import Row, Snapshot, listing, newest_of
from memory_node.results import Answer, Context
from memory_node.text import wording
from memory_node.text.terms import name_key

_MAX_CHAIN = 100
_WEEK = 7 * 86_400.0
_MAX_REMARKS = 7
_EACH = 3  # Remarks of one sort
_LOST = 'Nothing to note, but failures, incidents or advice were evicted.'
_Remark = tuple[str, Episode]


def context(
    snapshot: Snapshot, row: Row, k: int, kinds: tuple[str, ...], readable: tuple[str, ...]
) -> Context:
    """Return `k` neighbours each side, in the episode's namespace, and its readable chain."""
    among = (EVERYTHING.where(kinds=kinds) if kinds else HAPPENINGS).where(namespaces=(row.ns,))
    before, after = map(snapshot.read, snapshot.neighbours(row, among, k))
    reached, frontier = {row.handle}, [row]
    for current in frontier:  # It grows while it is walked, so the nearest links come first.
        for other in snapshot.linked(current):
            if other.handle not in reached and len(reached) <= _MAX_CHAIN:
                reached.add(other.handle)
                frontier.append(other)
    chain = snapshot.read(one for one in frontier[1:] if not readable or one.ns in readable)
    return Context(before, after, sorted(chain, key=lambda one: one.stamp))


def causes_of(episode: Episode, chain: list[Episode]) -> list[Episode]:
    """Return what `caused_by` links lead back to within an episode's chain, the nearest first."""
    unvisited = {one.id: one for one in chain}
    found = [episode]
    for current in found:  # It grows while it is walked.
        linked = (link.id for link in current.links if link.type == 'caused_by')
        found += [unvisited.pop(id) for id in linked if id in unvisited]
    return found[1:]


def reminders(snapshot: Snapshot, filters: Filters, doing: str) -> Answer:
    """Answer with short remarks on the position `filters.near`, and on a goal's subject.

    They hold no ages, so they change only when there is something new to say.
    """
    here, radius = filters.near, snapshot.config.near_radius
    meant = {name_key(doing), *snapshot.view(Lessons).named_by(doing)} if doing else set()
    of_task = filters.where(near=None, subjects=meant)
    near = filters.where(subjects=()) if here is None else filters.where(radius=radius)
    remarks: list[_Remark] = [
        (f'{obstacle.report.subject} is {obstacle.report.state}', obstacle.report)
        for obstacle in snapshot.view(States).obstacles(filters.namespaces)
        for blocked, extent in [snapshot.places.bounds_of(obstacle.centre, obstacle.extent)]
        if here is not None and is_within(here, blocked, radius + extent)
    ]
    since = snapshot.now - _WEEK
    failed_here, failed_at_task = (
        {r.handle: r for r in snapshot.select(one.where(outcome='failed', since=since), 'oldest')}
        for one in (near, of_task)
    )
    elsewhere = [row for handle, row in failed_at_task.items() if handle not in failed_here]
    remarks += _failures(snapshot, list(failed_here.values()), 'here ')
    remarks += _failures(snapshot, elsewhere, 'elsewhere ' * (here is not None))
    concluded = [one.where(kinds=CONCLUSIONS) for one in (near, of_task)]
    severe = near.where(
        since=since, min_importance=INCIDENT_IMPORTANCE, not_kinds=CONCLUSIONS, lacks=('outcome',)
    )
    for any_of in (concluded, [severe]):
        found = snapshot.read(newest_of(snapshot, any_of, _EACH))
        remarks += [(wording.what(episode).strip('"'), episode) for episode in found]
    del remarks[_MAX_REMARKS:]
    summary = '; '.join(remark.rstrip('.') for remark, _ in remarks) or 'Nothing to note'
    failures = [one.where(outcome='failed', since=since) for one in (near, of_task)]
    sought = (
        one for one in (*failures, *concluded, severe) if one.subjects is None or one.subjects
    )
    complete = not any(map(snapshot.view(Evictions).may_match, sought))
    answer = listing(snapshot, (one for _, one in remarks), f'{summary}.', complete=complete)
    return answer if remarks or complete else replace(answer, verdict='uncertain', summary=_LOST)


def _failures(snapshot: Snapshot, oldest_first: list[Row], where: str) -> list[_Remark]:
    latest = {row.subject: row for row in oldest_first}
    remarks = []
    for subject, count in Counter(row.subject for row in oldest_first).most_common(_EACH):
        for one in snapshot.read([latest[subject]]):
            what = f'{one.subject or "an action"} failed {where}'
            if one.subject == one.attributes.get('destination'):
                what = f'{wording.action(one)} failed '
            why = f', last with "{cause}"' if (cause := one.attributes.get('cause')) else ''
            remarks.append((f'{what}{wording.times(count)} this week{why}', one))
    return remarks
