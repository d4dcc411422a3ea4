"""`ask` on questions that people wrote for NaVQA and OpenEQA, beside plain MiniLM.

Each store has a model-written note for every thing that its questions are about. As a control,
every second note is then left out, and the questions about things that no other note names are
asked again. The baseline ranks the same notes by their cosine to the whole question.
"""

import argparse
import re
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any, NamedTuple

from benchmarks import archived, embeddings, public_data
from memory_node import Answer, Config, Memory, Pose
from memory_node.text.terms import name_key

_Databases = Callable[[], str] | None
_SETS = ('navqa', 'openeqa')
_ASKED_AFTER = 30.0
_ABSTAINS_BELOW = 0.5  # The baseline's cosine
_FORMS = {
    'position': r'\(-?[\d.]+, -?[\d.]+',
    'time': r'ago|\d\d:\d\d',
    'duration': r'\b(for|took|lasted) (about )?[\d.]+ ?(s|min|h)',
    'yes/no': r'^yes\b',
    'count': r'\b\d+ (?!s\b|min|h\b|m\b)',
}


class Result(NamedTuple):
    """A question, our answer and its first note, and the baseline's first note and its cosine."""

    question: dict[str, Any]
    answer: Answer
    first: dict[str, Any] | None
    nearest: str
    cosine: float

    @property
    def is_right(self) -> bool:
        """Whether a right note is found, and comes first."""
        is_first = self.first is not None and self.first['id'] in self.question['notes']
        return self.answer.verdict == 'found' and is_first

    @property
    def is_in_form(self) -> bool:
        """Whether it is right, and in the form that was asked. A quoted note is a description."""
        form = _FORMS.get(self.question['kind']) or re.escape(
            (self.first or {}).get('text', '')[:40]
        )
        return self.is_right and bool(re.search(form, self.answer.summary, re.IGNORECASE))


@contextmanager
def store_of(
    notes: list[dict[str, Any]], now: float, new_database: _Databases = None
) -> Iterator[tuple[Memory, dict[str, Any]]]:
    """Yield a memory of some notes, or its archive, and the notes by their episodes' ids."""
    with (
        tempfile.TemporaryDirectory() as folder,
        Memory.open(folder, Config(image_model='none'), clock=lambda: now) as memory,
    ):
        ids = memory.remember_many(
            {'kind': 'observation', 'text': n['text'], 'stamp': n['stamp'], 'pose': n['pose']}
            for n in notes
        )
        memory.flush()
        with (
            archived.copy_of(memory, new_database())
            if new_database
            else nullcontext(memory) as read
        ):
            yield read, dict(zip(ids, notes, strict=True))


def examine(
    store: dict[str, Any], notes: list[Any], questions: list[Any], new_database: _Databases = None
) -> Iterator[Result]:
    """Put some of a store's questions to some of its notes."""
    last = store['notes'][-1]
    vectors = embeddings.of([*(n['text'] for n in notes), *(q['question'] for q in questions)])
    cosines = vectors[len(notes) :] @ vectors[: len(notes)].T
    with store_of(notes, last['stamp'] + _ASKED_AFTER, new_database) as (memory, by_id):
        for one, row in zip(questions, cosines, strict=True):
            answer = memory.ask(one['question'], here=Pose(*last['pose']), reinforce=False)
            first = by_id.get(answer.hits[0].episode.id) if answer.hits else None
            yield Result(one, answer, first, notes[row.argmax()]['id'], float(row.max()))


def left_out(store: dict[str, Any], new_database: _Databases = None) -> Iterator[Result]:
    """Ask each half of a store about the things that only the other half has."""
    for kept in (store['notes'][::2], store['notes'][1::2]):
        known = set(name_key(' '.join(note['text'] for note in kept)).split())
        absent = [
            one
            for one in store['questions']
            if {note['id'] for note in kept}.isdisjoint(one['notes'])
            and name_key(one['thing'].split()[-1]) not in known
        ]
        yield from examine(store, kept, absent, new_database)


def _report(name: str, seen: list[Result], absent: list[Result]) -> None:
    def share(flags: Iterator[bool] | list[bool]) -> str:
        marks = list(flags)
        return f'{sum(marks) / len(marks):.1%}'

    is_near = [one.nearest in one.question['notes'] for one in seen]
    is_sure = [one.cosine >= _ABSTAINS_BELOW for one in seen]
    both = list(zip(is_near, is_sure, strict=True))
    print(f'{name}: {len(seen)} questions, and {len(absent)} about things that were left out')
    is_first = [bool(one.first and one.first['id'] in one.question['notes']) for one in seen]
    print(
        f'  ask: right {share(one.is_right for one in seen)}, sure and wrong '
        f'{share(one.answer.verdict != "uncertain" and not one.is_right for one in seen)}, in the '
        f'form asked {share(one.is_in_form for one in seen)}; left out yet found '
        f'{share(one.answer.verdict == "found" for one in absent)}; a right note first, whatever '
        f'the verdict, {share(is_first)}'
    )
    print(f'  MiniLM: right {share(is_near)}, wrong {share(not one for one in is_near)}')
    print(
        f'  MiniLM from a cosine of {_ABSTAINS_BELOW}: right {share(a and b for a, b in both)}, '
        f'sure and wrong {share(b and not a for a, b in both)}; left out yet found '
        f'{share(one.cosine >= _ABSTAINS_BELOW for one in absent)}'
    )


def main() -> None:
    """Print the shares for each set, and for both. A verdict of 'none' is sure too."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--failures', action='store_true', help='print each that is not right')
    parser.add_argument('--archive', action='store_true', help="ask each store's archive")
    options = parser.parse_args()
    results: dict[str, tuple[list[Result], list[Result]]] = {'both': ([], [])}
    with archived.databases() if options.archive else nullcontext() as new_database:
        for name in _SETS:
            for store in public_data.read(f'questions/{name}.json')['stores']:
                asked = [
                    one for one in store['questions'] if one['notes'] and one['answer'] != 'no'
                ]
                new = (
                    list(examine(store, store['notes'], asked, new_database)),
                    list(left_out(store, new_database)),
                )
                for lists in (results.setdefault(name, ([], [])), results['both']):
                    lists[0].extend(new[0])
                    lists[1].extend(new[1])
    seen, absent = results['both']
    failures = [one for one in seen if not one.is_in_form]
    failures += [one for one in absent if one.answer.verdict == 'found']
    for one in failures if options.failures else ():
        asked, answer = one.question['question'], one.answer
        print(f'[{answer.verdict}] {asked}\n    {answer.understood}\n    {answer.summary}')
    for name in (*_SETS, 'both'):
        _report(name, *results[name])


if __name__ == '__main__':
    main()
