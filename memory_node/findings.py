"""What the calls about state, outcome, place and sequence return."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from memory_node.advice import Procedure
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
    """The latest run of failures: its first, those after it, and the success that ended it.

    `procedure` is the best that has been learnt for such a failure, if any.
    """

    subject: str
    failure: Episode
    tried: list[Episode]
    fix: Episode | None
    summary: str = ''
    procedure: Procedure | None = None


@dataclass(frozen=True, slots=True)
class Outcomes:
    """How actions ended, in all and, where that is asked for, by subject and by place.

    `trend` is the valence of the last few of one subject or place, from -1 to 1.
    """

    succeeded: int = 0
    failed: int = 0
    canceled: int = 0
    by_subject: Mapping[str, 'Outcomes'] = field(default_factory=dict)
    by_place: Mapping[str, 'Outcomes'] = field(default_factory=dict)
    trend: float | None = None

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


@dataclass(frozen=True, slots=True)
class Consolidation:
    """What one sleep cycle did.

    Attributes:
        merged: The routine episodes that were merged.
        summaries: The new summaries that stand for them.
        shed: The episodes that lost their attachments.
        insights: The new insights.
        procedures: The new procedures.
        concluded: The ids of both.
        finished: False if the cycle was broken off.
    """

    merged: int
    summaries: int
    shed: int
    insights: int
    procedures: int
    concluded: list[str]
    finished: bool


@dataclass(frozen=True, slots=True)
class Notification:
    """New matches of a standing query.

    Attributes:
        episodes: In the order that they came to match, as they are now.
        missed: Matches that left the store, or a full queue, before they were delivered.
        complete: False when `missed` is not 0, or eviction may have taken uncounted matches.
        waiting: The matches still to come after these.
    """

    episodes: list[Episode]
    missed: int = 0
    complete: bool = True
    waiting: int = 0
