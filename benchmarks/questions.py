"""A planner's questions about generated histories: as typed calls, by `ask`, and by cosine.

The questions are model-written. The answers come from the generator, never from a memory.
"""

import argparse
import tempfile
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks import archived, embeddings, motedb_peer, timing
from benchmarks.histories import about_actions, about_states, about_things, setting, store
from benchmarks.histories.generate import generate
from benchmarks.histories.question import Call, Question
from memory_node import Answer, Memory, MemoryNodeError

_FEWEST_EPISODES = 3000  # Below this, some kinds of question have nothing to ask about.
_AS_CLOSE = 0.15


class Result(NamedTuple):
    """What came back and whether it was right. `cosine` is None unless a search answers it."""

    question: Question
    called: Any
    asked: Any
    call: bool
    ask: bool
    cosine: bool | None


def examine(memory: Memory, question: Question, top_id: str | None) -> Result:
    """Put one question both ways. An error is a miss."""
    called: Any
    asked: Any
    try:
        called = question.call(memory)
        call = question.call_is_right(called)
    except MemoryNodeError as error:
        called, call = error, False
    try:
        asked = memory.ask(question.words, here=question.here, reinforce=False)
        ask = question.ask_is_right(asked)
    except MemoryNodeError as error:
        asked, ask = error, False
    cosine = None if top_id is None else any(one.id == top_id for one in question.answers)
    return Result(question, called, asked, call, ask, cosine)


def by_cosine(memory: Memory, call: Call, cosines: dict[str, float]) -> str:
    """Return the id that plain vector search gives, with a typed call's words, filters and order.

    Every episode within `_AS_CLOSE` of the best cosine counts as a match.
    """
    ordered = {'order': 'latest', **call.options, 'k': 10_000}
    ids = [hit.episode.id for hit in memory.recall(**ordered).hits]
    best = max((cosines[id] for id in ids), default=0)
    return next((id for id in ids if not call.argument or cosines[id] >= best - _AS_CLOSE), '')


def _share(marks: Sequence[bool | None]) -> str:
    given = [one for one in marks if one is not None]
    return f'{sum(given) / len(given):8.1%}' if given else f'{"-":>8}'


def _row(name: str, results: Sequence[Result]) -> str:
    columns = ([getattr(one, way) for one in results] for way in ('call', 'ask', 'cosine'))
    return f'  {name:<18}{len(results):4}' + ''.join(map(_share, columns))


def _came(result: Any) -> str:
    if not isinstance(result, Answer):
        return getattr(result, 'summary', '') or repr(result)[:300]
    first = [f'{hit.episode.text!r} at {hit.episode.stamp:.0f}' for hit in result.hits[:1]]
    return f'{result.verdict}, count {result.count}, visited {result.visited}, {"".join(first)}'


def print_misses(results: list[Result]) -> None:
    """Print each wrong answer beside the right one."""
    for question, called, asked, call, ask, _ in results:
        if not (call and ask):
            print(f'[{question.kind}; {question.trap or "no look-alike"}] {question.words}')
            print(f'    expected    {question.expected}')
        if not call:
            typed = f'{question.call.method}({question.call.argument!r})'
            print(f'    typed call  {typed}: {_came(called)}')
        if not ask:
            print(f'    understood  {getattr(asked, "understood", "")}')
            print(f'    ask         {_came(asked)}')


def _speed(
    memory: Memory, results: list[Result], peer: Any, vectors: dict[str, Any]
) -> tuple[float, float]:
    """Return a kind's median seconds, and the peer's. Each text has just been encoded once."""
    working = [one.question for one in results if not isinstance(one.called, MemoryNodeError)]
    inputs = [(one.call, vectors[one.words].tolist()) for one in working]
    if not inputs:
        return float('inf'), 1.0
    for call, _ in inputs:
        call(memory)
    rivals = {'ours': lambda one: one[0](memory), 'peer': lambda one: peer(one[1])}
    seconds = timing.medians(rivals, inputs, rounds=3)
    return seconds['ours'], seconds['peer']


def compare(name: str, options: argparse.Namespace, scratch: Path) -> None:
    """Print how often one setting's store is right, beside its archive."""
    history = generate(name, options.seed, options.episodes)
    with (
        store.open_copy(history, scratch, rebuild=options.rebuild) as memory,
        archived.databases() as new_database,
        archived.copy_of(memory, new_database()) as archive,
    ):
        parts = (about_things, about_states, about_actions)
        questions = [one for part in parts for one in part.questions(history)]
        print(f'{name}, {len(memory):,} episodes, seed {options.seed}')
        print(f'  {"":<22}{"typed":>8}{"ask":>8}')
        for title, asked in (('store', memory), ('archive', archive)):
            results = [examine(asked, one, None) for one in questions]
            if options.failures:
                print_misses(results)
            print(_row(title, results).removesuffix('-').rstrip(), flush=True)


def measure(name: str, options: argparse.Namespace, scratch: Path) -> None:
    """Print one setting's figures."""
    history = generate(name, options.seed, options.episodes)
    with store.open_copy(history, scratch, rebuild=options.rebuild) as memory:
        questions = [
            one
            for part in (about_things, about_states, about_actions)
            for one in part.questions(history)
        ]
        texts = sorted({fact.fields['text'] for fact in history.facts})
        words = sorted({text for one in questions for text in (one.words, one.call.argument)})
        vectors = dict(
            zip(texts + words, [*embeddings.of(texts), *embeddings.of(words)], strict=True)
        )
        ids = [fact.id for fact in history.facts]
        stored = np.array([vectors[fact.fields['text']] for fact in history.facts])
        results = []
        for one in questions:
            cosines = dict(zip(ids, (stored @ vectors[one.call.argument]).tolist(), strict=True))
            is_search = one.answers and one.call.method == 'recall'
            baseline = by_cosine(memory, one.call, cosines) if is_search else None
            results.append(examine(memory, one, baseline))
        kinds, traps = defaultdict(list), defaultdict(list)
        for result in results:
            kinds[result.question.kind].append(result)
            traps[result.question.trap or 'other questions'].append(result)
        if options.failures:
            print_misses([result for group in kinds.values() for result in group])

        print(f'{name}, {len(memory):,} episodes, seed {options.seed}')
        print(f'  {"":<22}{"typed":>8}{"ask":>8}{"cosine":>8}   typed call, over motedb top 10')
        timing.pin_to_one_core()
        peer, ratios = motedb_peer.top_ten(scratch, stored), []
        for kind, group in kinds.items():
            ours, theirs = _speed(memory, group, peer, vectors)
            ratios.append(ours / theirs)
            print(f'{_row(kind, group)}{ours * 1e6:8.0f} us {ratios[-1]:5.2f} x', flush=True)
    print(f'{_row("all", results)}   targets: typed 98%, ask 90%')
    slow = sum(one > 2 for one in ratios)
    print(f'  slowest kind {max(ratios):.2f} x; {slow} over the target of 2 x')
    called, asked = (
        _share(
            [getattr(getattr(one, way), 'verdict', '') == 'found' for one in kinds['never seen']]
        )
        for way in ('called', 'asked')
    )
    print(f'  {"never seen, yet found":<22}{called}{asked}   target: at most 5%')
    print('  By look-alike:', *(_row(*group) for group in sorted(traps.items())), sep='\n')


def main() -> None:
    """Measure on the usual settings, or on the one named."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--setting', choices=(*setting.USUAL, setting.OWN_WORDINGS))
    parser.add_argument('--seed', type=int, default=0)
    parser.add_argument('--episodes', type=int, default=10_000)
    parser.add_argument('--failures', action='store_true', help='print each miss')
    parser.add_argument(
        '--rebuild', action='store_true', help='as after a change in what is stored'
    )
    parser.add_argument('--archive', action='store_true', help='compare with an archive of it')
    options = parser.parse_args()
    if options.episodes < _FEWEST_EPISODES:
        parser.error(f'--episodes must be at least {_FEWEST_EPISODES}')
    for name in [options.setting] if options.setting else setting.USUAL:
        with tempfile.TemporaryDirectory() as scratch:
            (compare if options.archive else measure)(name, options, Path(scratch))


if __name__ == '__main__':
    main()
