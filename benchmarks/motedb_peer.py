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
