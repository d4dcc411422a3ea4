"""A question as it has been read so far, and the call that it becomes."""

from dataclasses import dataclass

from memory_node.derived.lessons import Lessons
from memory_node.derived.states import States
from memory_node.questions import topic
from memory_node.questions.when import When
from memory_node.questions.where import Where
from memory_node.reader import Snapshot
from memory_node.text.terms import Token

A_THING = 3  # The merit from which a phrase is surely what a question is about


@dataclass
class Plan:
    """A call and its arguments.

    Attributes:
        call: 'state', 'place', 'lesson', 'rate', 'route', 'cause', 'before' or 'after'; for a
            recall 'latest', 'earliest', 'nearest' or 'count', or '' if it is a plain one.
        text: The words to search for.
        core: The same with only what is surely the thing.
        described: All that follows a verb of seeing, where that says more than `text`.
        value: The value of a state that the question expects.
        doubt: Why the question cannot be answered as it stands.
        order: For 'cause', 'before' and 'after': which match of `text` is meant.
        sought: For 'before' and 'after': the thing that is asked about, if not just anything.
        of_objects: 'where' or 'still' if it asks how things are now, which objects tell best.
        root: For 'cause': the first cause is wanted, and not the nearest.
    """

    call: str
    when: When
    where: Where
    text: str = ''
    core: str = ''
    described: str = ''
    subject: str = ''
    outcome: str = ''
    value: str = ''
    order: str = 'latest'
    place: str = ''
    sought: str = ''
    of_objects: str = ''
    root: bool = False
    doubt: str = ''


@dataclass(frozen=True)
class Reading:
    """A question without its time and position. `rest` is its tokens without a place's name."""

    snapshot: Snapshot
    text: str
    tokens: list[Token]
    rest: list[Token]
    place: str
    cues: set[str]

    def topic(self, tokens: list[Token]) -> topic.Topic:
        """Return what some of its tokens are about."""
        return topic.of(tokens, self.snapshot)

    @property
    def states(self) -> States:
        """The memory's states."""
        return self.snapshot.view(States)

    @property
    def lessons(self) -> Lessons:
        """The memory's actions."""
        return self.snapshot.view(Lessons)
