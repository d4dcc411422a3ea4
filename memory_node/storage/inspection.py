"""Looking for damage, in a way that damage cannot crash and that a running writer can bear."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from memory_node.storage import folder
from memory_node.storage.environment import Environment
from memory_node.storage.recovery.integrity import IntegrityScan, broken_value_pages
from memory_node.storage.recovery.pages import FIRST, BadPageError, Pages

_QUICK_TO_READ = 2**14  # Pages


@contextmanager
def held_still(path: Path) -> Iterator[None]:
    """Keep a running writer from reusing pages. With no writer, no file is touched."""
    with ExitStack() as stack:
        if folder.has_writer(path) and _has_heads(path):
            stack.enter_context(Environment.snapshot(path))
        yield


def damaged_pages(path: Path, *, thorough: bool) -> list[str]:
    """Return what is wrong with the structure of a store's file.

    Unless `thorough`, the pages that only hold attachments are read only if they are few.
    """
    with closing(Pages(path / folder.DATA)) as pages:
        survey = _surveyed(path, pages)
        if survey.problems or not (thorough or len(survey.value_pages) <= _QUICK_TO_READ):
            return survey.problems
        # This reads the whole file, so the writer is left free, and only suspects are read again.
        broken = broken_value_pages(pages, survey.value_pages)
        if broken:
            with held_still(path):
                broken = broken_value_pages(
                    pages, broken.intersection(IntegrityScan(pages).value_pages)
                )
    return [f'page {number} has a broken header' for number in sorted(broken)]


def _surveyed(path: Path, pages: Pages) -> IntegrityScan:
    with held_still(path):
        survey = IntegrityScan(pages)
    if survey.problems and folder.has_writer(path):  # It may have started meanwhile.
        with held_still(path):
            return IntegrityScan(pages)
    return survey


def _has_heads(path: Path) -> bool:
    try:
        with closing(Pages(path / folder.DATA)) as pages:
            return all(pages.head(number) for number in range(FIRST))
    except (BadPageError, OSError):
        return False
