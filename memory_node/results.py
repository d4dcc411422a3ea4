"""What the calls return."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from memory_node.episode import Episode
from memory_node.geometry import Pose

LEVELS = ('observed', 'suggested', 'approved', 'automatic')


@dataclass(frozen=True, slots=True)
class Procedure:
    """Steps that fixed a kind of failure.

    Attributes:
        id: Its episode's. Forgetting that undoes it for good.
        trigger: The failure that it is for.
        steps: What to do, in order, before or while trying `subject` again.
        checks: What showed the failure, and what shows that the steps worked.
        corrections: What was tried and did not work, and what had to follow the steps.
        successes: How often the next attempt after the steps succeeded.
        failures: How often it failed.
        level: One of `LEVELS`. Only an operator raises it past 'suggested'.
        bounds: The operator's limits on its use, while it is approved or automatic.
        evidence: The ids of episodes that it was drawn from; they may since have been evicted.
    """

    id: str
    subject: str
    trigger: str
    steps: list[str]
    checks: list[str]
    corrections: list[str]
    successes: int
    failures: int
    level: str
    bounds: Mapping[str, str]
    evidence: list[str]
    summary: str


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


@dataclass(frozen=True, slots=True)
class Hit:
    """One episode of an answer.

    `parts` gives each signal's share of `score`, and adds up to it. `matches` says whether the
    episode passed the test of being what was asked for. `superseded` marks a report of a state
    that has a newer one. `reliability` and `salience`, its strength now, are from 0 to 1;
    `confidence` puts them in a word: 'high', 'medium', 'low' or 'uncertain'.
    """

    episode: Episode
    score: float
    matches: bool
    parts: Mapping[str, float]
    reliability: float
    superseded: bool = False
    salience: float = 1.0
    confidence: str = ''


@dataclass(frozen=True, slots=True)
class Answer:
    """The result of a recall.

    Attributes:
        verdict: 'found', 'uncertain' or 'none'.
        hits: At most `k` episodes, in the order asked for.
        count: All the matches, not only those in `hits`.
        summary: One sentence.
        complete: False when eviction may have removed matches.
        skipped: The signals that were left out, each with its reason.
        visited: When a place is asked about and nothing matches: whether the robot has been
            there. Otherwise None.
        understood: From `ask`: the call that the question became.
        state, lesson, route, outcomes: That call's own result, where it has one.
        goal: From `locate`: where to drive to face the first hit, if that is found and placed.
    """

    verdict: str
    hits: list[Hit]
    count: int
    summary: str
    complete: bool = True
    skipped: tuple[str, ...] = ()
    visited: bool | None = None
    understood: str = ''
    state: State | None = None
    lesson: Lesson | None = None
    route: Route | None = None
    outcomes: Outcomes | None = None
    goal: Pose | None = None
