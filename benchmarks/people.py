"""`ask` on questions that people wrote for NaVQA and OpenEQA, beside plain MiniLM.

Each store has a model-written note for every thing that its questions are about. The baseline
ranks the same notes by their cosine to the whole question.
"""

import argparse
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks import embeddings, public_data
from memory_node import Answer, Config, Memory, Pose

_SETS = ('navqa', 'openeqa')
_ASKED_AFTER = 30.0


class Result(NamedTuple):
    """One question, our answer, how that is marked, and whether the baseline is right."""

    question: str
    answer: Answer
    mark: str
    baseline: bool


def examine(store: dict[str, Any], folder: Path) -> Iterator[Result]:
    """Ask a store's questions that have a note as their answer."""
    notes = store['notes']
    questions = [one for one in store['questions'] if one['notes'] and one['answer'] != 'no']
    texts = [note['text'] for note in notes] + [one['question'] for one in questions]
    vectors = embeddings.of(texts)
    nearest = (vectors[len(notes) :] @ vectors[: len(notes)].T).argmax(axis=1)
    now, here = notes[-1]['stamp'] + _ASKED_AFTER, Pose(*notes[-1]['pose'])
    with Memory.open(folder, Config(image_model='none'), clock=lambda: now) as memory:
        ids = memory.remember_many(
            {'kind': 'observation', 'text': n['text'], 'stamp': n['stamp'], 'pose': n['pose']}
            for n in notes
        )
        memory.flush()
        for one, best in zip(questions, nearest, strict=True):
            right = {id for id, note in zip(ids, notes, strict=True) if note['id'] in one['notes']}
            answer = memory.ask(one['question'], here=here, reinforce=False)
            yield Result(one['question'], answer, _mark(answer, right), ids[best] in right)


def _mark(answer: Answer, right: set[str]) -> str:
    """A verdict of 'none' is sure too, and here always wrong."""
    if answer.verdict == 'uncertain':
        return 'uncertain'
    found = answer.verdict == 'found' and answer.hits and answer.hits[0].episode.id in right
    return 'right' if found else 'sure and wrong'


def main() -> None:
    """Print the shares for each set, and for both."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--failures', action='store_true', help='print each that is not right')
    options = parser.parse_args()
    results: dict[str, list[Result]] = {name: [] for name in _SETS}
    with tempfile.TemporaryDirectory() as scratch:
        for name in _SETS:
            for at, store in enumerate(public_data.read(f'questions/{name}.json')['stores']):
                results[name] += examine(store, Path(scratch) / f'{name}{at}')
    results['both'] = [one for name in _SETS for one in results[name]]
    for question, answer, mark, _ in results['both'] if options.failures else ():
        if mark != 'right':
            print(f'[{mark}] {question}\n    {answer.understood}\n    {answer.summary}')
    for name, some in results.items():
        marks = Counter(one.mark for one in some)
        shares = (
            f'{m} {marks[m] / len(some):.0%}' for m in ('right', 'uncertain', 'sure and wrong')
        )
        baseline = sum(one.baseline for one in some) / len(some)
        print(f'{name:8}{len(some):4} questions: {", ".join(shares)}; MiniLM right {baseline:.0%}')


if __name__ == '__main__':
    main()
