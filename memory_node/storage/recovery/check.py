"""Reading the whole of a store, to find any damage."""

from dataclasses import dataclass
from pathlib import Path

from memory_node.errors import StoreError
from memory_node.storage import folder, inspection
from memory_node.storage.environment import Environment
from memory_node.storage.layout import Table
from memory_node.storage.recovery.salvage import SalvageReader


@dataclass(frozen=True)
class Health:
    """What is wrong with a store, if anything, and how many of its episodes can be read."""

    problems: list[str]
    episodes: int


def check(path: Path) -> Health:
    """Check the marker, every page and every value. With no writer running, no file is touched.

    Raises:
        StoreError: There is no store at `path`, it has a newer format, or it may not be read.
    """
    try:
        problems = []
        try:
            if folder.read_marker(path) is None:
                raise StoreError(f'there is no store at {path}')
        except folder.DamagedStoreError as error:
            problems.append(error.damage)
        if (path / folder.DATA).exists():
            problems += inspection.damaged_pages(path, thorough=True)
        if not problems and folder.has_writer(path):  # In short transactions, for its sake
            return _of_values(Environment.acquire(path, None), problems)
        with inspection.held_still(path):
            return _of_values(SalvageReader(path), problems)
    except OSError as error:
        raise folder.failure(path, 'read', error) from None


def _of_values(source: Environment | SalvageReader, problems: list[str]) -> Health:
    episodes = 0
    try:
        for table in Table:
            damaged = 0
            for _, value in source.scan(table):
                damaged += value is None
                episodes += value is not None and table is Table.EPISODES
            if damaged:
                fail = 'value fails its' if damaged == 1 else 'values fail their'
                problems.append(f'{table.value.decode()}: {damaged} {fail} CRC')
    finally:
        source.release()
    return Health(problems, episodes)
