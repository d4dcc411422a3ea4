"""`Memory.nearest` beside motedb-python: one core, real 384-d embeddings."""

import argparse
import tempfile
from collections.abc import Callable
from pathlib import Path
from statistics import mean
from typing import Any

import numpy as np

from benchmarks import embeddings, motedb_peer, notes, public_data, timing
from memory_node import Memory, Pose

_QUERIES = 200
_HOURS = 24


def corpora(count: int) -> dict[str, tuple[list[str], list[str]]]:
    """Return texts to store and texts to ask: alike, unrelated to their queries, and varied."""
    generated = notes.warehouse(count + _QUERIES, seed=2)
    talks = public_data.read('locomo.json')
    turns = [turn for talk in talks for turn in talk['turns']][:count]
    questions = [question['question'] for talk in talks for question in talk['questions']]
    return {
        'warehouse notes': (generated[:count], generated[count:]),
        'notes, asked about other things': (generated[:count], questions[::3][:_QUERIES]),
        'conversation among notes': (
            turns + generated[len(turns) : count],
            questions[::3][:_QUERIES],
        ),
    }


def measure(vectors: Any, queries: Any, folder: Path) -> None:
    """Print the time and the recall of each kind of search."""
    random = np.random.default_rng(0)
    places = random.uniform(0, 30, (len(vectors), 2))
    stamps = 1.75e9 + np.linspace(0, _HOURS * 3600, len(vectors))
    since = stamps[-1] - 6 * 3600
    close = np.hypot(*(places - 15).T) <= 3
    searches: dict[str, tuple[dict[str, Any], Any]] = {
        'top 10': ({}, np.ones(len(vectors), bool)),
        'within 12 h': ({'since': stamps[len(stamps) // 2]}, stamps >= stamps[len(stamps) // 2]),
        'within 3 m and 6 h': (
            {'near': Pose(15, 15), 'radius': 3, 'since': since},
            close & (stamps >= since),
        ),
    }
    with Memory.open(folder / 'memory') as memory:
        ids = memory.remember_many(
            {'embedding': vector, 'pose': Pose(*place), 'stamp': stamp}
            for vector, place, stamp in zip(vectors, places, stamps, strict=True)
        )
        rows = {id: at for at, id in enumerate(ids)}
        peer = motedb_peer.top_ten(folder, vectors)
        rivals: dict[str, Callable[[Any], Any]] = {
            name: lambda q, filters=filters: memory.nearest(q[0], 10, **filters)  # type: ignore[misc]
            for name, (filters, _) in searches.items()
        }
        inputs = [(query, query.tolist()) for query in queries]
        seconds = timing.medians(rivals | {'peer': lambda q: peer(q[1])}, inputs)
        print(f'  {"motedb-python, top 10":<24}{seconds["peer"] * 1e6:7.0f} us')
        for name, (_, passes) in searches.items():
            shares = []
            for query in inputs:
                exact = np.argsort(np.where(passes, -(vectors @ query[0]), np.inf))[:10]
                exact = exact[passes[exact]]
                found = [rows[id] for id, _ in rivals[name](query)]
                shares.append(np.isin(exact, found).mean())
            print(
                f'  {name:<24}{seconds[name] * 1e6:7.0f} us  '
                f'{seconds["peer"] / seconds[name]:5.1f} x  recall@10 {mean(shares):.3f}'
            )


def main() -> None:
    """Measure on each corpus."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--episodes', type=int, default=10_000)
    count = parser.parse_args().episodes
    encoded = {name: [*map(embeddings.of, texts)] for name, texts in corpora(count).items()}
    timing.pin_to_one_core()
    for name, (vectors, queries) in encoded.items():
        print(f'{count:,} episodes, {name}')
        with tempfile.TemporaryDirectory() as folder:
            measure(vectors, queries, Path(folder))


if __name__ == '__main__':
    main()
