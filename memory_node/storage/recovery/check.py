"""Checking a store for damage, without crashing on it and without stopping its writer."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from memory_node.errors import StoreError
from memory_node.storage import folder
from memory_node.storage.environment import Environment
from memory_node.storage.layout import Table
from memory_node.storage.recovery.integrity import IntegrityScan, broken_value_pages
from memory_node.storage.recovery.pages import FIRST, BadPageError, LmdbFile
from memory_node.storage.recovery.salvage import SalvageReader

_MAX_QUICK_CHECK_PAGES = 2**14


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
            problems += damaged_pages(path, thorough=True)
        if not problems and folder.has_writer(path):  # Short transactions do not stall it.
            return _check_values(Environment.acquire(path, None), problems)
        with pinned_pages(path):
            return _check_values(SalvageReader(path), problems)
    except OSError as error:
        raise folder.failure(path, 'read', error) from None


def _check_values(source: Environment | SalvageReader, problems: list[str]) -> Health:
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


@contextmanager
def pinned_pages(path: Path) -> Iterator[None]:
    """Keep a running writer from reusing pages. With no writer, no file is touched."""
    with ExitStack() as stack:
        if folder.has_writer(path) and _has_meta_pages(path):
            stack.enter_context(Environment.snapshot(path))
        yield


def damaged_pages(path: Path, *, thorough: bool) -> list[str]:
    """Return what is wrong with the structure of a store's file.

    Unless `thorough`, the pages that only hold attachments are read only if they are few.
    """
    with closing(LmdbFile(path / folder.DATA)) as pages:
        scan = _scan_structure(path, pages)
        if scan.problems or not (thorough or len(scan.value_pages) <= _MAX_QUICK_CHECK_PAGES):
            return scan.problems
        # This reads the whole file, so it pins no pages. Only suspects are read again, pinned.
        broken = broken_value_pages(pages, scan.value_pages)
        if broken:
            with pinned_pages(path):
                broken = broken_value_pages(
                    pages, broken.intersection(IntegrityScan(pages).value_pages)
                )
    return _described(broken)


def damaged_structure(path: Path, *, thorough: bool) -> list[str]:
    """Return what is wrong with the trees of a file that the caller keeps from being written."""
    with closing(LmdbFile(path / folder.DATA)) as pages:
        scan = IntegrityScan(pages)
        reads_values = thorough or len(scan.value_pages) <= _MAX_QUICK_CHECK_PAGES
        return scan.problems or _described(
            broken_value_pages(pages, scan.value_pages if reads_values else ())
        )


def _described(broken: set[int]) -> list[str]:
    return [f'page {number} has a broken header' for number in sorted(broken)]


def _scan_structure(path: Path, pages: LmdbFile) -> IntegrityScan:
    with pinned_pages(path):
        scan = IntegrityScan(pages)
    if scan.problems and folder.has_writer(path):  # A writer may have started mid-scan.
        with pinned_pages(path):
            return IntegrityScan(pages)
    return scan


def _has_meta_pages(path: Path) -> bool:
    try:
        with closing(LmdbFile(path / folder.DATA)) as pages:
            return all(pages.meta(number) for number in range(FIRST))
    except (BadPageError, OSError):
        return False
