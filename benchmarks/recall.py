"""A full `recall`, and queries by fields alone, beside motedb-python on one core."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import embeddings, motedb_peer, notes, timing
from memory_node import Config, Memory, Pose

_START = 1.75e9
_DAY = 86_400
_KINDS = ('note', 'event', 'observation', 'action', 'inspection')
_QUERIES = 200
_FIELDS = 'SELECT id, ts, x, y, kind, note FROM ep WHERE'


def history(texts: list[str]) -> list[dict[str, Any]]:
    """Spread texts over a day and a hall."""
    random = np.random.default_rng(0)
    places, kinds = random.uniform(0, 30, (len(texts), 2)), random.choice(_KINDS, len(texts))
    stamps = _START + np.linspace(0, _DAY, len(texts))
    return [
        {'text': text, 'pose': Pose(*place), 'stamp': float(stamp), 'kind': str(kind)}
        for text, place, stamp, kind in zip(texts, places, stamps, kinds, strict=True)
    ]


def _compare(name: str, ours: Any, peer: Any, inputs: list[Any]) -> None:
    seconds = timing.medians({'ours': ours, 'peer': peer}, inputs)
    times = f'{seconds["ours"] * 1e6:7.0f} us, motedb-python {seconds["peer"] * 1e6:6.0f} us'
    print(f'  {name:<28}{times}  {seconds["peer"] / seconds["ours"]:6.2f} x', flush=True)


def full_recall(folder: Path) -> None:
    """Words, vectors, associations and activation, with reinforcement. Each text is cached."""
    texts = notes.warehouse(10_000 + _QUERIES, seed=2)
    stored, sentences = texts[:10_000], texts[10_000:]
    phrases = [' '.join(text.split()[-3:]) for text in sentences]
    peer = motedb_peer.top_ten(folder, embeddings.of(stored))
    config = Config(image_model='none')
    with Memory.open(folder / 'full', config, clock=lambda: _START + _DAY) as memory:
        memory.remember_many(history(stored))
        print('recall of 10,000, beside a plain top 10')
        for name, asked in (('three words', phrases), ('a sentence', sentences)):
            inputs = list(zip(asked, embeddings.of(asked).tolist(), strict=True))
            for text in asked:
                memory.recall(text)
            _compare(name, lambda one: memory.recall(one[0]), lambda one: peer(one[1]), inputs)


def structured(folder: Path) -> None:
    """The latest ten that pass some filters, with their fields."""
    texts = notes.warehouse(5000, seed=2)
    episodes, vectors = history(texts), embeddings.of(texts)
    rows = [
        [at, e['stamp'], e['pose'].x, e['pose'].y, e['kind'], e['text'], vector.tolist()]
        for at, (e, vector) in enumerate(zip(episodes, vectors, strict=True))
    ]
    database = motedb_peer.with_columns(folder, rows, vectors.shape[1])
    random = np.random.default_rng(1)
    inputs = [
        (str(random.choice(_KINDS)), _START + start, _START + start + _DAY / 4, x, y)
        for start, x, y in random.uniform(0, (_DAY * 0.75, 30, 30), (_QUERIES, 3)).tolist()
    ]
    timed = 'ts >= ? AND ts <= ? ORDER BY ts DESC LIMIT 10'
    near = '(x - ?) * (x - ?) + (y - ?) * (y - ?) <= 9'
    with Memory.open(folder / 'structured') as memory:
        memory.remember_many(e | {'embedding': v} for e, v in zip(episodes, vectors, strict=True))
        print('the latest 10 of 5,000, by fields alone')

        def latest(one: Any, **more: Any) -> Any:
            return memory.recall(since=one[1], until=one[2], order='latest', **more)

        _compare(
            'a kind in 6 h',
            lambda one: latest(one, kinds=one[0]),
            lambda one: database.query(f'{_FIELDS} kind = ? AND {timed}', list(one[:3])),
            inputs,
        )
        _compare(
            'within 3 m in 6 h',
            lambda one: latest(one, near=Pose(*one[3:]), radius=3),
            lambda one: database.query(
                f'{_FIELDS} {near} AND {timed}', [one[3], one[3], one[4], one[4], *one[1:3]]
            ),
            inputs[:40],
        )


def main() -> None:
    """Print both. A ratio is the peer's time over ours."""
    timing.pin_to_one_core()
    with tempfile.TemporaryDirectory() as folder:
        structured(Path(folder))
        full_recall(Path(folder))


if __name__ == '__main__':
    main()
