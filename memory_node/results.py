"""What the calls return."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from memory_node.episode import Episode
from memory_node.geometry import Geo, Pose

CAPPED = 'counting stopped at'  # Starts one of `Answer.skipped` if there are more than `count`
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
class Situation:
    """The robot at one moment. What is not known is None.

    Attributes:
        stamp: The moment that it is about.
        pose_stamp: When the robot was at `pose` or `geo`. For the present, these are the last
            known, however old. Without a track, they are those of the nearest episode in time.
        place: The smallest named place that it was then in, or ''.
        battery: The charge, from 0 to 1. For the present, the last known.
        battery_stamp: When `battery` and `charging` held.
        doing: The actions under way, outermost first. A goal that is not stored yet has no id.
        last_action: The latest action that had ended.
        recording: Whether the robot was recording. If not, an empty `doing` says nothing.
    """

    stamp: float
    pose: Pose | None = None
    geo: Geo | None = None
    pose_stamp: float | None = None
    place: str = ''
    battery: float | None = None
    battery_stamp: float | None = None
    charging: bool | None = None
    doing: list[Episode] = field(default_factory=list)
    last_action: Episode | None = None
    recording: bool = False
    summary: str = ''


@dataclass(frozen=True, slots=True)
class Stay:
    """A time in a named place. If `ongoing`, the robot's last position in the span is there."""

    place: str
    since: float
    until: float
    ongoing: bool = False


@dataclass(frozen=True, slots=True)
class Story:
    """What this robot did in a span of time. What is not known is None.

    Each list of episodes has the latest 50 at most, oldest first. Steps are the first to go.

    Attributes:
        since, until: The part of the span that memory covers.
        duration: The seconds of it in which the robot was recording.
        distance: The metres that it travelled while its position was known.
        stays: In order: the latest 500, and each place's first, last and longest.
        visits, time_in: By place, how many stays there were in all, and their seconds.
        unvisited: The named places with no stay.
        unchecked: Those of them that it may have been in even so, since for part of the time it
            had no position that can be compared with theirs.
        senses: Which of 'pose', 'gps', 'imu', 'battery', 'scan' and 'range' were heard.
        heard: For how many seconds each was. Less than `duration` means that it may have missed
            something.
        impacts: Collisions and bumps.
        incidents: Failures and severe events.
        outcomes, actions: Of the actions that ended in the span.
        goals: The outcomes without the steps: actions that ran within another, as a recovery does.
        changes: Objects that appeared, moved or went, and states that changed.
        impact_count, incident_count, change_count: How many there were in all.
        complete: False if eviction, or the limit on the track's size, may have cut it.
    """

    since: float | None = None
    until: float | None = None
    duration: float = 0.0
    distance: float | None = None
    stays: list[Stay] = field(default_factory=list)
    visits: Mapping[str, int] = field(default_factory=dict)
    time_in: Mapping[str, float] = field(default_factory=dict)
    unvisited: list[str] = field(default_factory=list)
    unchecked: list[str] = field(default_factory=list)
    battery_start: float | None = None
    battery_end: float | None = None
    battery_lowest: float | None = None
    senses: tuple[str, ...] = ()
    heard: Mapping[str, float] = field(default_factory=dict)
    impacts: list[Episode] = field(default_factory=list)
    impact_count: int = 0
    incidents: list[Episode] = field(default_factory=list)
    incident_count: int = 0
    outcomes: Outcomes = field(default_factory=Outcomes)
    goals: Outcomes = field(default_factory=Outcomes)
    actions: list[Episode] = field(default_factory=list)
    changes: list[Episode] = field(default_factory=list)
    change_count: int = 0
    complete: bool = True
    summary: str = ''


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
    `confidence` puts them in a word: 'high', 'medium', 'low' or 'uncertain'. `robot` names the
    robot that recorded it, in an archive.
    """

    episode: Episode
    score: float
    matches: bool
    parts: Mapping[str, float]
    reliability: float
    superseded: bool = False
    salience: float = 1.0
    confidence: str = ''
    robot: str = ''


@dataclass(frozen=True, slots=True)
class Answer:
    """The result of a recall.

    Attributes:
        verdict: 'found', 'uncertain' or 'none'.
        hits: At most `k` episodes, in the order asked for.
        count: All the matches, not only those in `hits`.
        summary: One sentence.
        complete: False when eviction may have removed matches, the indexes are being rebuilt, or
            an archive has stopped counting.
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
