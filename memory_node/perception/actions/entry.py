"""A goal's episode, which a planner may be writing to as well."""

from typing import Any

from memory_node.episode import Episode
from memory_node.perception.actions.goal import STATUS, Goal
from memory_node.perception.scene import Scene


class Entry:
    """Stores what is known of a goal, around what its episode already holds."""

    def __init__(self, goal: Goal, scene: Scene, known: Episode | None) -> None:
        self.goal = goal
        self._scene = scene
        stamp = known.stamp if known and goal.start is None else goal.stamp
        fields = _beside(goal, known)
        self._sighting = scene.emit(goal.action + STATUS, stamp, goal_id=goal.id, **fields)

    @property
    def is_waiting(self) -> bool:
        """Whether it has yet to reach the store."""
        return self._sighting.waiting

    def revise(self) -> None:
        """Add what has been learnt since, of the goal or of what a planner wrote."""
        fields = _beside(self.goal, self._scene.outbox.stored_goal(self.goal.id))
        if self._sighting.waiting:
            self._sighting.fields |= fields
        else:
            self._scene.outbox.amend(self._sighting, **fields)


def is_complete(known: Episode | None) -> bool:
    """Tell whether an episode has the outcome of a goal that was watched."""
    return bool(known and known.outcome and 'summary' in known.attributes)


def _beside(goal: Goal, known: Episode | None) -> dict[str, Any]:
    """Return a goal's fields, less those that a planner has set. None leaves a field as it is."""
    fields = goal.fields()
    if known is None:
        return fields
    earlier = known.attributes.get('summary', '')
    if theirs := known.text.removesuffix(earlier).removesuffix('\n'):
        fields['text'] = f'{theirs}\n{fields["text"]}'
    if known.subject not in ('', goal.words):
        fields['subject'] = None
    if known.target:
        fields['target'] = None
    if known.valence:
        fields['valence'] = None
    if known.kind != 'action':
        fields['kind'] = None
    if known.importance != Episode('', 0).importance:
        failed = goal.outcome == 'failed'
        fields['importance'] = max(known.importance, fields['importance'] if failed else 0)
    return fields
