import pytest


@pytest.fixture
def crowd():
    """Fills a store of 8 MB until sleep needs the room, with what it may not touch."""

    def fill(memory):
        while (stats := memory.stats())['used_mb'] < 0.6 * stats['disk_budget_mb']:
            memory.remember(pinned=True, attachments={'a': bytes(40_000)}, ns='ballast')

    return fill


@pytest.fixture
def crowded(open_memory, clock, crowd):
    memory = open_memory(clock=clock, disk_budget_mb=8)
    crowd(memory)
    return memory
