"""One question's circumstances, and what the answers of all its kinds share."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from memory_node.encoders.text import TextEncoder
from memory_node.episode import OBJECT, Episode
from memory_node.geometry import Geo, Pose, distance
from memory_node.polygon import is_within
from memory_node.query import Filters
from memory_node.questions import evidence
from memory_node.questions.reading import Reading
from memory_node.reader import Reader, listing, resolve
from memory_node.results import Answer, Situation, Story
from memory_node.text import wording

if TYPE_CHECKING:
    from memory_node.memory import Memory

MANY = 200  # How many episodes are read where some will be left out
_LISTED = 5


class UnanswerableError(Exception):
    """The question was understood, but something that it rests on is not known."""


@dataclass(frozen=True)
class Inquiry:
    """`reader` is for the names that the memory holds; the answers come from calls on `memory`.

    `unread` gains 'older' or 'later' when an answer rests on only some of very many episodes.
    """

    memory: 'Memory'
    reader: Reader
    encoder: TextEncoder | None
    here: Pose | Geo | None
    namespaces: tuple[str, ...]
    k: int
    reinforce: bool
    deadline: float | None
    unread: set[str] = field(default_factory=set)

    @property
    def now(self) -> float:
        """The present."""
        with self.reader.snapshot() as snapshot:
            return snapshot.now

    def recall(self, text: str = '', *, k: int = 0, **shown: Any) -> Answer:
        """Call `Memory.recall`, and say so in `understood`."""
        hidden: dict[str, Any] = {'reinforce': self.reinforce, 'not_kinds': 'place'}
        hidden |= {name: shown.pop(name) for name in ('around', 'reinforce') if name in shown}
        hidden['deadline'] = self.deadline
        answer = self.memory.recall(
            text, **shown, **hidden, namespaces=self.namespaces, k=k or self.k
        )
        return replace(answer, understood=wording.call('recall', text, **shown))

    def situation(self, at: float | None) -> tuple[Situation, str]:
        """Call `Memory.situation`. Returns its result, and the call in words."""
        found = self.memory.situation(at, namespaces=self.namespaces)
        return found, wording.call('situation', '', at=at)

    def story(self, reading: Reading) -> tuple[Story, str]:
        """Call `Memory.story` for a question's span. Returns its result, and the call in words."""
        since, until = reading.when.since, reading.when.until
        found = self.memory.story(since=since, until=until, namespaces=self.namespaces)
        return found, wording.call('story', '', since=since, until=until)

    def count(self, **filters: Any) -> int:
        """Count the episodes that pass some filters."""
        with self.reader.snapshot() as snapshot:
            return snapshot.count(Filters(**filters, namespaces=self.namespaces))

    def was_recording(self, since: float, until: float | None) -> bool:
        """Tell whether memory has any episode or any track from a span of time."""
        if self.count(since=since, until=until):
            return True
        return bool(
            self.memory.story(since=since, until=until, namespaces=self.namespaces).duration
        )

    def has_objects(self) -> bool:
        """Tell whether the memory tracks any object."""
        return bool(self.count(kinds=OBJECT, has=('tracked',)))

    def bounds(self, reading: Reading, *, in_place: bool = True) -> dict[str, Any]:
        """Return the arguments that limit a call in space and time."""
        where, when = reading.where, reading.when
        near, radius = self.position() if where.here else where.near, where.radius
        near = self.landmark(where.landmark) if where.landmark else near
        if near is None and reading.place and in_place and not reading.is_outside:
            near = reading.place
            if not where.around:
                with self.reader.snapshot() as snapshot:
                    place = snapshot.places.named(near, self.namespaces)
                radius = place.bounds()[1] if place else None
        return {'near': near, 'radius': radius, 'since': when.since, 'until': when.until}

    def position(self) -> Pose | Geo:
        """Return where the robot is."""
        if self.here is None:
            raise UnanswerableError("The question needs the robot's position, which is not known.")
        return self.here

    def landmark(self, words: str) -> Pose | Geo:
        """Return where a thing is."""
        located = self.memory.locate(words, namespaces=self.namespaces, k=1, deadline=self.deadline)
        hits = (
            located.hits
            if located.count
            else self.recall(words, order='latest', reinforce=False).hits
        )
        for hit in hits:
            if position := hit.episode.target or hit.episode.pose or hit.episode.geo:
                return position
        raise UnanswerableError(f'Memory does not know where {words} is.')

    def passes(self, reading: Reading, episode: Episode) -> bool:
        """Tell whether an episode is none of what a question says to leave out."""
        if reading.excluded and any(evidence.mentions(episode, one) for one in reading.exclusions):
            return False
        if not reading.is_outside:
            return True
        with self.reader.snapshot() as snapshot:
            place = snapshot.places.named(reading.place, self.namespaces)
        at = wording.at(episode) if place and isinstance(place.centre, Pose) else episode.geo
        if place is None or at is None or distance(at, place.centre) is None:
            return False
        return not is_within(at, *place.bounds())

    def within(self, reading: Reading, episodes: Iterable[Episode]) -> list[Episode]:
        """Return the episodes that pass a question's limits in space, and its exclusions."""
        bounds = self.bounds(reading)
        with self.reader.snapshot() as snapshot:
            filters = resolve(
                snapshot, Filters(bounds['near'], bounds['radius'], namespaces=self.namespaces)
            )
        return [
            one
            for one in episodes
            if any(map(filters.covers, (one.target, wording.at(one), one.geo)))
            and self.passes(reading, one)
        ]

    def listing(
        self, episodes: list[Episode], summary: str, understood: str, **more: Any
    ) -> Answer:
        """Return an answer whose hits were picked without a search. `count` counts them all."""
        with self.reader.snapshot() as snapshot:
            answer = listing(snapshot, episodes[: self.k], summary, understood, **more)
        return replace(answer, count=len(episodes))

    def whereabouts(self, episode: Episode) -> str:
        """Say where an episode was, by name and position, with a space in front; or nothing."""
        with self.reader.snapshot() as snapshot:
            place = snapshot.places.at(wording.at(episode)) or snapshot.places.at(episode.geo)
        return f'{f" in {place.name}," if place else ""}{wording.where(episode)}'

    def away(self, episode: Episode) -> str:
        """Say how far an episode is from the robot, as a clause to add; or nothing."""
        here, there = self.here, episode.target or episode.pose
        if isinstance(here, Pose):
            with self.reader.snapshot() as snapshot:
                metres = distance(snapshot.on_current_map(here), there) if there else None
        else:
            metres = distance(here, episode.geo) if here and episode.geo else None
        return '' if metres is None else f'; that is {metres:.1f} m from here'

    def moment(self, stamp: float) -> str:
        """Say a time by the clock, and how long ago it was."""
        return f'{wording.clock_time(stamp)}, {wording.ago(stamp, self.now)}'

    def describe(self, episode: Episode) -> str:
        """Say what, where and when."""
        ago = wording.ago(episode.last_seen, self.now)
        return f'{wording.what(episode)}{self.whereabouts(episode)}, {ago}'

    def tell(
        self,
        form: str,
        episodes: list[Episode],
        count: int,
        order: str = 'latest',
        noun: str = 'time',
    ) -> str:
        """Say, in the form that was asked, that there are some episodes. The first one answers."""
        first = episodes[0]
        what, where = wording.what(first), self.whereabouts(first)
        which = 'first' if order == 'earliest' else order
        if form == 'count':
            one = f'; the {which}' * (count > 1)
            return f'{wording.counted(count, noun)}{one}: {self.describe(first)}.'
        if form in ('where', 'goal'):
            where = wording.capitalised(where.strip() or 'where is not known')
            return f'{where}: {what}, {wording.ago(first.last_seen, self.now)}.'
        if form == 'when':
            stamp = first.stamp if order == 'earliest' and not first.outcome else first.last_seen
            return f'At {self.moment(stamp)}: {what}{where}.'
        if form == 'list' and count > 1:
            distinct: dict[object, str] = {}
            for episode in episodes:  # Attempts that ended alike are told once.
                told = wording.what(episode)
                alike = episode.subject and episode.outcome and (episode.subject, episode.outcome)
                distinct.setdefault(alike or told, told)
            others = list(distinct.values())[1:_LISTED]
            return f'{count} in all; the {which}: {"; ".join([self.describe(first), *others])}.'
        if form == 'whether':
            return f'Yes: {self.describe(first)}{f"; it is the {which} of {count}" * (count > 1)}.'
        return f'{wording.capitalised(self.describe(first))}.'


def doubted(answer: Answer, why: str) -> Answer:
    """Lower an answer's verdict, and say why first. A yes or a no is no longer claimed."""
    rest = re.sub(r'^(?:Yes|No|0 times)[:.,] ', '', answer.summary)
    return replace(
        answer, verdict='uncertain', summary=f'{why} {wording.capitalised(rest)}', goal=None
    )


def nothing(reading: Reading) -> str:
    """Return how a summary opens if there is nothing, in the form that was asked."""
    return '0 times. ' if reading.form == 'count' else 'No. ' * reading.is_yes_or_no


def unsure(summary: str, understood: str = '') -> Answer:
    """Return an answer that has no evidence."""
    return Answer('uncertain', [], 0, summary, understood=understood)
