"""What `ask` has learnt, checked on model-written questions that it has not learnt from.

kinds    Fits the classifier on four fifths of its templates, and tests it on the rest.
verdict  Fits `evidence.WEIGHTS` anew on `calibration.txt`, and marks `ask` there with those in use.
"""

import argparse
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

from benchmarks import people
from memory_node import Config
from memory_node.encoders.encoders import Encoders
from memory_node.questions import asking, classifier, examples, search
from memory_node.questions.classifier import Classifier, Frames
from memory_node.questions.examples import CONTENT, FRAME

_NOW = 1.75e9
_FOLDS = 5
_RIDGE = 0.05


def kinds() -> None:
    """Print how many held-out questions get their kind, their form, and all their words right."""
    encoders = Encoders(Config(image_model='none'))
    known = Frames([one for at, one in enumerate(examples.filled(0)) if at % _FOLDS])
    held = examples.filled(99)[::_FOLDS]
    for name, encoder in (('MiniLM', asking.local_model(encoders)), ('words alone', None)):
        model, right = Classifier.fit(encoder, lambda at: bool(at % _FOLDS)), Counter[str]()
        for one in held:
            phrase = classifier.embed(encoder, one.tokens)
            roles = [FRAME if role == CONTENT else role for role in one.roles]
            best = model.chances(one.tokens, roles, one.names, phrase, known).argmax()
            heading = classifier.headings()[best]
            chances = model.contents(one.heading.kind, one.tokens, phrase, known)
            right['kind'] += heading.kind == one.heading.kind
            right['form'] += heading.form == one.heading.form
            right['words'] += all(
                (chance > 0.5) == (role == CONTENT)
                for chance, role, token in zip(chances, one.roles, one.tokens, strict=True)
                if role in (FRAME, CONTENT) and token.word
            )
        print(f'{name}:', ', '.join(f'{what} {n / len(held):.0%}' for what, n in right.items()))


def stores() -> Iterator[tuple[list[dict[str, Any]], list[tuple[str, set[str]]]]]:
    """Yield each store's notes, and its questions with the notes that answer them."""
    for block in Path(__file__).with_suffix('.txt').read_text().split('\n[')[1:]:
        lines = [line for line in block.splitlines()[1:] if line.strip()]
        notes = [
            {'id': number, 'text': text, 'stamp': _NOW - 3600 + 60 * at, 'pose': (5.0 * at, 0.0)}
            for at, line in enumerate(lines)
            if not line.startswith('?')
            for number, text in [line.split(' ', 1)]
        ]
        asked = (line[1:].split('|', 1) for line in lines if line.startswith('?'))
        yield notes, [(text.strip(), set(right.split())) for right, text in asked]


def verdict(*, failures: bool) -> None:
    """Print the weights. Each store is asked whole, and then by halves for more absent things."""
    rows, truths, marks = list[list[float]](), list[bool](), Counter[str]()
    absent, unanswerable = list[bool](), 0
    real, seen = search.cosines_of, list[tuple[str, list[float] | None]]()

    def spy(inquiry: Any, reading: Any, best: Any, ranked: Any) -> Any:
        cosines = real(inquiry, reading, best, ranked)
        features = cosines and best.support.features(cosines, reading.form)
        seen.extend([(best.hit.episode.id, features)] * best.support.in_relation)
        return cosines

    for notes, questions in stores():
        for kept in (notes, notes[::2], notes[1::2]):
            with people.store_of(kept, _NOW) as (memory, by_id):
                for question, right in questions:
                    seen.clear()
                    with mock.patch.object(search, 'cosines_of', spy):
                        answer = memory.ask(question, here=(0.0, 0.0), reinforce=False)  # type: ignore[arg-type]
                    for episode_id, features in seen[:1]:
                        rows += [features] if features else []
                        truths += [by_id[episode_id]['id'] in right] if features else []
                        absent += [right.isdisjoint(one['id'] for one in kept)] if features else []
                    unanswerable += right.isdisjoint(one['id'] for one in kept)
                    first = answer.hits and by_id.get(answer.hits[0].episode.id)
                    is_first = bool(first and first['id'] in right)
                    mark = 'right' if answer.verdict == 'found' and is_first else answer.verdict
                    if kept is notes:
                        marks[f'{"answerable" if right else "unanswerable"}: {mark}'] += 1
                        if failures and (mark == 'found' or (right and mark != 'right')):
                            print(f'[{mark}] {question} {sorted(right)}')
                            print(f'    {answer.understood}\n    {answer.summary}')
    x, weights = np.array(rows, float), np.zeros(len(rows[0]))
    for _ in range(30):  # Newton's method
        p = 0.5 + np.tanh(x @ weights / 2) / 2
        curvature = x.T * (p * (1 - p)) @ x + _RIDGE * np.eye(len(weights))
        weights += np.linalg.solve(curvature, x.T @ (truths - p) - _RIDGE * weights)
    print(f'{len(rows)} candidates that lack a word: weights {tuple(weights.round(2).tolist())}')
    for bar in (0.5, 0.6, 0.7, 0.8):
        passes = x @ weights >= np.log(bar / (1 - bar))
        gained, lost = (passes & truths).sum() / sum(truths), (passes & absent).sum() / unanswerable
        print(f'  from {bar}: {gained:.0%} of the right ones, {lost:.1%} of the unanswerable')
    print(*(f'  {mark} {count}' for mark, count in sorted(marks.items())), sep='\n')


def main() -> None:
    """Run one part, or both."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument('part', nargs='?', choices=('kinds', 'verdict'))
    parser.add_argument('--failures', action='store_true', help='print each that is not right')
    options = parser.parse_args()
    if options.part != 'verdict':
        kinds()
    if options.part != 'kinds':
        verdict(failures=options.failures)


if __name__ == '__main__':
    main()
