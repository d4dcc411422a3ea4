"""The troubles and recoveries inside a goal, as its episode's `timeline` attribute has them."""

import json
from dataclasses import dataclass, replace

from memory_node.episode import Episode
from memory_node.errors import InvalidInputError
from memory_node.geometry import Pose

TIMELINE = 'timeline'
RECOVERY = 'recovery'
MAX_STEPS = 64


@dataclass
class Step:
    """Something that happened inside a goal. Times are on the goal's own timeline.

    Attributes:
        part: `recovery`; or for a trouble, the part that had it, such as `planner`.
        words: The recovery's name, or what went wrong.
    """

    since: float
    until: float
    part: str
    words: str
    outcome: str = ''
    pose: Pose | None = None


def packed(steps: list[Step], start: float) -> str:
    """Return the attribute. Its times count from the goal's start, so they follow a clock's fix."""
    rows = [
        [round(one.since - start, 2), round(one.until - start, 2), one.part, one.words, one.outcome]
        + ([round(one.pose.x, 2), round(one.pose.y, 2)] if one.pose else [])
        for one in steps
    ]
    return json.dumps(rows, ensure_ascii=False, separators=(',', ':')) if rows else ''


def steps_of(goal: Episode) -> list[Step]:
    """Undo `packed`. Anyone may write an attribute, so one that cannot be read has no steps."""
    try:
        return [
            Step(
                goal.stamp + since,
                goal.stamp + until,
                str(part),
                str(words),
                str(outcome),
                replace(goal.pose, x=at[0], y=at[1]) if goal.pose and at else None,
            )
            for since, until, part, words, outcome, *at in json.loads(goal.attributes[TIMELINE])
        ]
    except (KeyError, IndexError, TypeError, ValueError, InvalidInputError):
        return []
