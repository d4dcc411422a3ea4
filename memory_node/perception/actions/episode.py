"""A goal's episode. A planner may write to it too, and what it wrote is kept."""

from typing import Any

from memory_node.engine import EpisodeWriter
from memory_node.episode import DEFAULT_NAMESPACE, Episode
from memory_node.geometry import Pose
from memory_node.perception.actions.goal import ActionGoal
from memory_node.perception.pending import PendingEpisode
from memory_node.perception.sense import PerceptionContext

_REVISED = ('subject', 'target', 'valence', 'importance')


class GoalEpisode:
    """Emits a goal's episode, and amends it as more becomes known."""

    def __init__(self, goal: ActionGoal, context: PerceptionContext, known: Episode | None) -> None:
        self.goal = goal
        self._context = context
        stamp = known.stamp if known and goal.start is None else goal.stamp
        fields = _merged_fields(goal, known)
        self._episode = context.emit(goal.source, stamp, goal_id=goal.id, **fields)

    @property
    def is_waiting(self) -> bool:
        """Whether it has yet to reach the store."""
        return self._episode.waiting

    def absorb(self, events: list[PendingEpisode]) -> None:
        """Make events part of the goal, so that they and its failure are one incident."""
        for event in events:
            self._context.pending.make_part(event, of=self._episode)

    def revise(self) -> None:
        """Update it with what is new of the goal, or in what a planner wrote."""
        fields = _merged_fields(self.goal, self._context.pending.stored_goal(self.goal.id))
        if self._episode.waiting:
            self._episode.fields |= fields
        else:
            self._context.pending.amend(self._episode, **fields)


def as_running(goal: ActionGoal, writer: EpisodeWriter, ns: str) -> Episode:
    """Return what stands for a goal while it is under way."""
    return Episode(
        writer.id_for(goal_id=goal.id),
        goal.stamp,
        'action',
        goal.summary(),
        pose=goal.start_pose,
        geo=goal.geo,
        target=goal.target,
        subject=goal.title,
        labels=(goal.name,),
        attributes={'action': goal.action, 'goal_id': goal.id},
        ns=ns or DEFAULT_NAMESPACE,
        source=goal.source,
    )


def is_complete(known: Episode | None) -> bool:
    """Tell whether an episode has the outcome of a goal that was watched."""
    return bool(known and known.outcome and 'summary' in known.attributes)


def _merged_fields(goal: ActionGoal, known: Episode | None) -> dict[str, Any]:
    """Return a goal's fields, less those that a planner has set. None leaves a field as it is."""
    fields = goal.fields()
    if known is not None:
        _yield_to_planner(fields, goal, known)
    goal.written |= {name: fields[name] for name in _REVISED if fields.get(name) is not None}
    return fields


def _yield_to_planner(fields: dict[str, Any], goal: ActionGoal, known: Episode) -> None:
    earlier = known.attributes.get('summary', '')
    if theirs := known.text.removesuffix(earlier).removesuffix('\n'):
        fields['text'] = f'{theirs}\n{fields["text"]}'
    if known.kind != 'action':
        fields['kind'] = None
    ours = goal.written
    if known.subject not in ('', goal.words, ours.get('subject')):
        fields['subject'] = None
    if known.target and not (ours.get('target') and _is_at(known.target, ours['target'])):
        fields['target'] = None
    if known.valence and known.valence != ours.get('valence'):
        fields['valence'] = None
    if known.importance not in (Episode('', 0).importance, ours.get('importance')):
        is_raised = goal.outcome == 'failed' and fields['importance'] > known.importance
        if not is_raised:
            del fields['importance']


def _is_at(stored: Pose, given: Pose) -> bool:
    return (stored.x, stored.y, stored.frame) == (given.x, given.y, given.frame)
