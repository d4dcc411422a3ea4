"""What the calls about state, outcome, place and sequence return."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from memory_node.episode import Episode
from memory_node.geometry import Pose

UNKNOWN = 'unknown'


@dataclass(frozen=True, slots=True)
class State:
    """What holds for a subject at one moment.

    Attributes:
        known: False if nothing was reported, or the last report is past its `valid_for`.
        value: The state, or 'unknown'.
        since: When it took that value; None if nothing was reported.
        previous: The value before, or ''. For a state that has lapsed, the last one reported.
        evidence: The newest reports of `value`, or of `previous` if it has lapsed; newest first.
        history: The last reports up to that moment, oldest first.
    """

    subject: str
    known: bool = False
    value: str = UNKNOWN
    since: float | None = None
    previous: str = ''
    evidence: list[Episode] = field(default_factory=list)
    history: list[Episode] = field(default_factory=list)
    summary: str = ''


@dataclass(frozen=True, slots=True)
class Lesson:
    """The latest run of failures: its first, those after it, and the success that ended it."""

    subject: str
    failure: Episode
    tried: list[Episode]
    fix: Episode | None
    summary: str = ''


@dataclass(frozen=True, slots=True)
class Outcomes:
    """How actions ended, in all and, where that is asked for, by subject and by place."""

    succeeded: int = 0
    failed: int = 0
    canceled: int = 0
    by_subject: Mapping[str, 'Outcomes'] = field(default_factory=dict)
    by_place: Mapping[str, 'Outcomes'] = field(default_factory=dict)

    @property
    def success_rate(self) -> float | None:
        """The share that succeeded, canceled ones aside; None if there are none."""
        ended = self.succeeded + self.failed
        return self.succeeded / ended if ended else None


@dataclass(frozen=True, slots=True)
class Route:
    """The way that a successful `action` took to a place, and what blocks it now."""

    place: str
    action: Episode
    poses: list[Pose]
    blocked_by: list[State]
    summary: str = ''


@dataclass(frozen=True, slots=True)
class Context:
    """What surrounds an episode.

    `before` and `after` are its neighbours in time, nearest first. `chain` is what its links
    lead to, either way and through other episodes, oldest first and without itself.
    """

    before: list[Episode]
    after: list[Episode]
    chain: list[Episode]
