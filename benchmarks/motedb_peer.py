"""motedb-python, set up as its documentation advises for robots."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import motedb


def top_ten(folder: Path, vectors: Any) -> Callable[[list[float]], Any]:
    """Fill a table with vectors, and return its plain top-10 search."""
    database = motedb.Database(str(folder / 'motedb'), preset='robotics')
    database.execute(f'CREATE TABLE ep (id INT PRIMARY KEY, emb VECTOR({vectors.shape[1]}))')
    rows = [[at, vector.tolist()] for at, vector in enumerate(vectors)]
    database.executemany('INSERT INTO ep VALUES (?, ?)', rows)
    database.checkpoint()
    return lambda query: database.query('SELECT id FROM ep ORDER BY emb <-> ? LIMIT 10', [query])


def with_columns(folder: Path, rows: list[list[Any]], dimension: int) -> Any:
    """Return a database whose table `ep` has an id, ts, x, y, kind, note and emb in each row.

    It has no index, as it answers every query of the benchmarks faster without one.
    """
    database = motedb.Database(str(folder / 'motedb-columns'), preset='robotics')
    database.execute(
        'CREATE TABLE ep (id INT PRIMARY KEY, ts DOUBLE, x FLOAT, y FLOAT, kind TEXT, note TEXT, '
        f'emb VECTOR({dimension}))'
    )
    database.executemany('INSERT INTO ep VALUES (?, ?, ?, ?, ?, ?, ?)', rows)
    database.checkpoint()
    return database
