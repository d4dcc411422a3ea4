"""A question, as a typed call and in English, and the tests of its answer."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from benchmarks.histories.history import Fact, History
from memory_node import Answer, Geo, Memory, Pose

EACH_KIND = 20
Judge = Callable[[Answer], bool]


@dataclass(frozen=True)
class Call:
    """A method of `Memory` with its arguments."""

    method: str
    argument: str
    options: dict[str, Any]

    def __call__(self, memory: Memory) -> Any:
        return getattr(memory, self.method)(self.argument, **self.options)


@dataclass(frozen=True)
class Question:
    """`answers` are the facts that may come first; none if the answer is a figure or a denial."""

    kind: str
    words: str
    call: Call
    call_is_right: Callable[[Any], bool]
    ask_is_right: Judge
    expected: str
    answers: Sequence[Fact] = ()
    here: Pose | Geo | None = None
    trap: str = ''


def recall(text: str, **options: Any) -> Call:
    """Return a recall that does not affect the next."""
    return Call('recall', text, options | {'reinforce': False})


def worded(history: History, kind: str, turn: int, **slots: object) -> str:
    """Return the kind's wordings in turn, so that every one is used."""
    wordings = history.setting[f'ask {kind}']
    return wordings[turn % len(wordings)].format(**slots)


def leads(answer: Answer, fact: Fact) -> bool:
    """Tell whether a fact is the first hit."""
    return bool(answer.hits) and answer.hits[0].episode.id == fact.id


def first_is(fact: Fact) -> Judge:
    """Demand that this fact is found, and comes first."""
    return lambda answer: answer.verdict == 'found' and leads(answer, fact)


def all_of(facts: Sequence[Fact]) -> Judge:
    """Demand that just these are counted, and that one of them comes first."""
    return lambda answer: answer.count == len(facts) and any(first_is(one)(answer) for one in facts)


def shown(fact: Fact) -> str:
    """Return a fact as a miss is reported."""
    return f'{fact.fields["text"]!r} at {fact.stamp:.0f}'
