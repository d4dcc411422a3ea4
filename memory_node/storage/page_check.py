"""Checks an LMDB file's pages in a child process, since a damaged page can crash its reader.

The child runs this file by its path, so it imports nothing of the package.
"""

import importlib.util
import subprocess
import sys
from pathlib import Path


def damage_in(path: Path) -> str:
    """Return what is wrong with the pages of the store at `path`, or '' if nothing is."""
    child = subprocess.run(
        [sys.executable, __file__, str(path)], capture_output=True, text=True, check=False
    )
    if child.returncode == 0:
        return ''
    last_line = child.stderr.strip().rpartition('\n')[2]
    return last_line or f'reading it ended a process with status {child.returncode}'


def _check(path: str) -> None:
    import lmdb

    if importlib.util.find_spec('lmdb.verify'):
        problems = importlib.import_module('lmdb.verify').verify(path)
        sys.exit(problems[0] if problems else 0)
    # An older py-lmdb has no verifier, so walk every page and see whether we survive.
    with lmdb.open(path, readonly=True, max_dbs=64) as env, env.begin() as txn:
        for name in list(txn.cursor().iternext(values=False)):
            for _ in txn.cursor(env.open_db(name, txn=txn, create=False)):
                pass


if __name__ == '__main__':
    _check(sys.argv[1])
