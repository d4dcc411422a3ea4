"""`Memory.nearest` beside motedb-python, USearch, FAISS and numpy: one core, real embeddings."""

import argparse
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import mean
from typing import Any

import numpy as np

from benchmarks import embeddings, motedb_peer, notes, plot, public_data, timing, vector_peers
from memory_node import Memory, Pose

_QUERIES = 200
_HOURS = 24
_LEAST_RECALL = 0.98
_NEAR = (
    'SELECT id FROM ep WHERE ts >= ? AND (x - 15) * (x - 15) + (y - 15) * (y - 15) <= 9 '
    'ORDER BY emb <-> ? LIMIT 10'
)


def corpora(count: int) -> Iterator[tuple[str, Any, Any]]:
    """Yield vectors to store and to ask: alike, unrelated to their queries, and varied."""
    generated = notes.warehouse(count + _QUERIES, seed=2)
    stored = embeddings.of(generated[:count])
    yield 'warehouse notes', stored, embeddings.of(generated[count:])
    talks = public_data.read('locomo.json')
    turns = [turn for talk in talks for turn in talk['turns']][:count]
    questions = [question['question'] for talk in talks for question in talk['questions']]
    asked = embeddings.of(questions[::3][:_QUERIES])
    yield 'notes, asked about other things', stored, asked
    yield 'conversation among notes', np.vstack([embeddings.of(turns), stored[len(turns) :]]), asked


def _recall(search: Callable[[Any], Any], vectors: Any, queries: Any, passes: Any) -> float:
    shares = []
    for query in queries:
        exact = np.argpartition(np.where(passes, -(vectors @ query), np.inf), 10)[:10]
        shares.append(np.isin(exact[passes[exact]], search(query)).mean())
    return float(mean(shares))


def measure(vectors: Any, queries: Any, folder: Path) -> dict[str, float]:
    """Print the time and the recall of each search. Returns the seconds of the plain ones."""
    places = np.random.default_rng(0).uniform(0, 30, (len(vectors), 2))
    stamps = 1.75e9 + np.linspace(0, _HOURS * 3600, len(vectors))
    since = float(stamps[-1] - 6 * 3600)
    close = (np.hypot(*(places - 15).T) <= 3) & (stamps >= since)
    with Memory.open(folder / 'memory') as memory:
        ids = memory.remember_many(
            {'embedding': vector, 'pose': Pose(*place), 'stamp': stamp}
            for vector, place, stamp in zip(vectors, places, stamps, strict=True)
        )
        rows = {id: at for at, id in enumerate(ids)}
        motedb = motedb_peer.top_ten(folder, vectors)
        everything = np.ones(len(vectors), bool)
        usearch, note = vector_peers.by_usearch(
            vectors, lambda search: _recall(search, vectors, queries, everything) >= _LEAST_RECALL
        )
        as_list = {query.tobytes(): query.tolist() for query in queries}
        plain = {
            'memory_node': memory.nearest,
            'motedb-python': lambda query: motedb(as_list[query.tobytes()]),
            'USearch HNSW': usearch,
            'FAISS flat': vector_peers.by_faiss(vectors),
            'numpy': vector_peers.by_numpy(vectors),
        }
        as_rows = {
            'memory_node': lambda found: [rows[id] for id, _ in found],
            'motedb-python': lambda found: [row[0] for row in found[1]],
        }

        def table(rivals: dict[str, Any], inputs: Any, passes: Any) -> dict[str, float]:
            seconds = timing.medians(rivals, inputs, rounds=3)
            for name, search in rivals.items():
                found = as_rows.get(name, list)
                recall = _recall(lambda q, s=search, f=found: f(s(q)), vectors, inputs, passes)
                ratio = seconds[name] / seconds['memory_node']
                took = f'{seconds[name] * 1e6:8.0f} us {ratio:7.2f} x'
                print(f'    {name:<16}{took}  recall {recall:.3f}')
            return seconds

        print(f'  top 10 (USearch: {note})')
        seconds = table(plain, queries, everything)
        columns = zip(stamps.tolist(), places.tolist(), vectors, strict=True)
        database = motedb_peer.with_columns(
            folder,
            [[at, ts, *xy, '', '', v.tolist()] for at, (ts, xy, v) in enumerate(columns)],
            vectors.shape[1],
        )
        print('  within 3 m and 6 h')
        filtered = {
            'memory_node': partial(memory.nearest, near=Pose(15, 15), radius=3, since=since),
            'motedb-python': lambda query: database.query(_NEAR, [since, as_list[query.tobytes()]]),
        }
        table(filtered, queries[:10], close)
    return seconds


def main() -> None:
    """Measure on each corpus. A ratio is a search's time over memory_node's."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--episodes', type=int, nargs='+', default=[10_000])
    parser.add_argument('--plot', metavar='FILE', help='draw the first corpus of each size')
    options = parser.parse_args()
    sets = {count: list(corpora(count)) for count in options.episodes}
    timing.pin_to_one_core()
    drawn: dict[str, dict[str, float]] = {}
    for count, some in sets.items():
        for name, vectors, queries in some:
            print(f'{count:,} episodes, {name}', flush=True)
            with tempfile.TemporaryDirectory() as folder:
                seconds = measure(vectors, queries, Path(folder))
            drawn.setdefault(f'Top 10 of {count:,}', seconds)
    if options.plot:
        plot.times(drawn, options.plot)


if __name__ == '__main__':
    main()
