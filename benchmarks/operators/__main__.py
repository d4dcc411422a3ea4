"""How `ask` does on questions as an operator would type them. The questions are model-written.

python -m benchmarks.operators [--set NAME] [--stores DIR] [--failures | --answers]
"""

import argparse
import os
import tempfile
import time
from collections import Counter
from pathlib import Path

from benchmarks.operators.marking import MARKS, RIGHT, Question, mark, read_set
from benchmarks.operators.stores import SITES
from memory_node import Answer


def _show(question: Question, answer: Answer, given: str) -> None:
    print(f'{given.upper()} [{question.site}] {question.text}')
    print(f'  understood: {answer.understood}')
    print(f'  {answer.verdict}: {answer.summary}')
    print(f'  expected: {question.expected}')


def _shares(name: str, marks: Counter[str]) -> str:
    shares = ', '.join(f'{marks[one] / marks.total():.1%} {one}' for one in MARKS)
    return f'{name}: {marks.total()} questions, {shares}'


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--set', default='first', help="a set's name, or the path of its file")
    parser.add_argument('--stores', type=Path, help='keep the stores here, and reuse them')
    parser.add_argument('--failures', action='store_true', help='show answers that are not right')
    parser.add_argument('--answers', action='store_true', help='show every answer')
    args = parser.parse_args()
    named = Path(__file__).parent / f'{args.set}.txt'
    path = named if named.is_file() else Path(args.set)
    if not path.is_file():
        parser.error(f'no such set: {args.set}')
    questions = list(read_set(path))
    if not questions or not {question.site for question in questions} <= SITES.keys():
        parser.error(f'{path} needs questions, each under one of [{"], [".join(SITES)}]')
    os.environ['TZ'] = 'UTC'  # The questions give times of day.
    time.tzset()
    marks: dict[str, Counter[str]] = {question.site: Counter() for question in questions}
    with tempfile.TemporaryDirectory() as scratch:
        for name in marks:
            site = SITES[name]
            with site.open(Path(args.stores or scratch, f'{name}.mem')) as memory:
                for question in (one for one in questions if one.site == name):
                    answer = memory.ask(question.text, here=site.here, reinforce=False)
                    given = mark(question.expected, answer, site.start, site.start + site.duration)
                    marks[name][given] += 1
                    if args.answers or (args.failures and given != RIGHT):
                        _show(question, answer, given)
    for name, counted in (marks | {'all': sum(marks.values(), Counter())}).items():
        print(_shares(name, counted))


if __name__ == '__main__':
    main()
