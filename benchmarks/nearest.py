"""`Memory.nearest` beside motedb-python, USearch, FAISS and numpy: one core, real embeddings."""

import argparse
import shutil
import tempfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from statistics import mean
from typing import Any

import numpy as np

from benchmarks import embeddings, motedb_peer, notes, plot, public_data, timing, vector_peers
from memory_node import Memory, Pose

_QUERIES = 200
_FEW = 20
_APPROXIMATE = ('memory_node', 'USearch HNSW', 'USearch, narrowest')
_HOURS = 24
_LEAST_RECALL = 0.98
_NEAR = (
    'SELECT id FROM ep WHERE ts >= ? AND (x - 15) * (x - 15) + (y - 15) * (y - 15) <= 9 '
    'ORDER BY emb <-> ? LIMIT 10'
)


def corpora(count: int) -> Iterator[tuple[Any, dict[str, Any]]]:
    """Yield vectors to store, and by name those to ask: alike, unrelated, and varied."""
    generated = notes.warehouse(count + _QUERIES, seed=2)
    stored = embeddings.of(generated[:count])
    talks = public_data.read('locomo.json')
    turns = [turn for talk in talks for turn in talk['turns']][:count]
    questions = [question['question'] for talk in talks for question in talk['questions']]
    alike, asked = embeddings.of(generated[count:]), embeddings.of(questions[::3][:_QUERIES])
    yield stored, {'warehouse notes': alike, 'notes, asked about other things': asked}
    varied = np.vstack([embeddings.of(turns), stored[len(turns) :]])
    yield varied, {'conversation among notes': asked}


def _exact(vectors: Any, queries: Any, passes: Any) -> list[Any]:
    scores = np.where(passes, -(queries @ vectors.T), np.inf)
    return [top[passes[top]] for top in np.argpartition(scores, 10)[:, :10]]


def _recall(search: Callable[[Any], Any], queries: Any, exact: list[Any]) -> float:
    pairs = zip(queries, exact, strict=True)
    return float(mean(np.isin(top, search(query)).mean() for query, top in pairs))


def _stored(path: Path, episodes: Iterable[dict[str, Any]]) -> list[str]:
    """Build a store unless it is there, and return its ids in the order of writing."""
    ids = path.with_suffix('.ids')
    if not ids.exists():
        shutil.rmtree(path, ignore_errors=True)
        with Memory.open(path) as memory:
            ids.write_text('\n'.join(memory.remember_many(episodes)))
    return ids.read_text().split()


def measure(vectors: Any, asked: dict[str, Any], kept: Path, folder: Path) -> dict[str, float]:
    """Print each search's time and recall. Returns the seconds of the first plain ones."""
    places = np.random.default_rng(0).uniform(0, 30, (len(vectors), 2))
    stamps = 1.75e9 + np.linspace(0, _HOURS * 3600, len(vectors))
    since = float(stamps[-1] - 6 * 3600)
    close = (np.hypot(*(places - 15).T) <= 3) & (stamps >= since)
    path = kept / f'{len(vectors)}-{zlib.crc32(vectors):08x}.mem'
    episodes = (
        {'embedding': vector, 'pose': Pose(*place), 'stamp': stamp}
        for vector, place, stamp in zip(vectors, places, stamps, strict=True)
    )
    rows = {id: at for at, id in enumerate(_stored(path, episodes))}
    as_rows = {
        'memory_node': lambda found: [rows[id] for id, _ in found],
        'motedb-python': lambda found: [row[0] for row in found[1]],
    }
    as_list = {one.tobytes(): one.tolist() for queries in asked.values() for one in queries}

    def table(rivals: dict[str, Any], inputs: Any, exact: list[Any]) -> dict[str, float]:
        """The slow ones are timed on fewer queries, as their time depends little on the query."""
        quick = {name: call for name, call in rivals.items() if name in _APPROXIMATE}
        seconds = timing.medians(rivals, inputs[:_FEW], rounds=3)
        ratios = {name: took / seconds['memory_node'] for name, took in seconds.items()}
        seconds |= timing.medians(quick, inputs, rounds=3)
        ratios |= {name: seconds[name] / seconds['memory_node'] for name in quick}
        for name, search in rivals.items():
            found, count = as_rows.get(name, list), len(inputs) if name in quick else _FEW
            recall = _recall(lambda q, s=search, f=found: f(s(q)), inputs[:count], exact[:count])
            took = f'{seconds[name] * 1e6:8.0f} us {ratios[name]:7.2f} x'
            print(f'    {name:<20}{took}  recall {recall:.3f}', flush=True)
        return seconds

    motedb, flat = motedb_peer.top_ten(folder, vectors), vector_peers.by_faiss(vectors)
    results = []
    with Memory.open(path) as memory:
        for name, queries in asked.items():
            exact = _exact(vectors, queries, np.ones(len(vectors), bool))
            usearch, note = vector_peers.by_usearch(
                vectors,
                path.with_suffix('.usearch'),
                lambda search, q=queries, e=exact: _recall(search, q, e) >= _LEAST_RECALL,
            )
            print(f'{len(vectors):,} episodes, {name}\n  top 10 (USearch: {note})')
            plain = {
                'memory_node': memory.nearest,
                'motedb-python': lambda query: motedb(as_list[query.tobytes()]),
                **usearch,
                'FAISS flat': flat,
                'numpy': vector_peers.by_numpy(vectors),
            }
            results.append(table(plain, queries, exact))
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
        table(filtered, queries[:4], _exact(vectors, queries[:4], close))
    return results[0]


def main() -> None:
    """Measure on each corpus. A ratio is a search's time over memory_node's."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--episodes', type=int, nargs='+', default=[10_000])
    parser.add_argument('--plot', metavar='FILE', help='draw the first corpus of each size')
    parser.add_argument('--folder', type=Path, help='keep the stores and the graphs here')
    options = parser.parse_args()
    sets = {count: list(corpora(count)) for count in options.episodes}
    timing.pin_to_one_core()
    drawn: dict[str, dict[str, float]] = {}
    for count, some in sets.items():
        for vectors, asked in some:
            with tempfile.TemporaryDirectory() as folder:
                kept = options.folder or Path(folder)
                kept.mkdir(parents=True, exist_ok=True)
                seconds = measure(vectors, asked, kept, Path(folder))
            drawn.setdefault(f'Top 10 of {count:,}', seconds)
    if options.plot:
        plot.times(drawn, options.plot)


if __name__ == '__main__':
    main()
