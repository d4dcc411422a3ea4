import re
from pathlib import Path

import pytest

from memory_node import Config, StoreFullError, derived
from memory_node.derived.view import DerivedView
from memory_node.export.importing import import_into
from memory_node.export.writing import export
from memory_node.memory import engine_of

GUIDE = Path(__file__).resolve().parents[2] / 'docs' / 'architecture.md'


@pytest.fixture
def count(monkeypatch):
    """Registers the example of the docs, and reads it."""
    names = {'DerivedView': DerivedView}
    exec(re.search(r'```python\n(.*?)```', GUIDE.read_text(), re.DOTALL)[1], names)
    monkeypatch.setattr(derived, 'VIEWS', (*derived.VIEWS, names['Sources']))

    def read(memory, topic):
        with engine_of(memory).reader.snapshot() as snapshot:
            return snapshot.view(names['Sources']).count(topic)

    return read


def test_a_new_view_follows_amending_and_forgetting_and_outlives_eviction(count, open_memory):
    with open_memory() as memory:
        moved, forgotten, evicted, _ = memory.remember_many([{'text': 'a', 'source': '/a'}] * 4)
        memory.amend(moved, source='/b')
        memory.forget(forgotten)
        engine_of(memory).writer.discard(evicted)
        assert (count(memory, '/a'), count(memory, '/b')) == (2, 1)
    memory = open_memory(read_only=True)
    assert (len(memory), count(memory, '/a'), count(memory, '/b')) == (2, 2, 1)


def test_a_new_view_goes_through_an_export_and_counts_nothing_twice(count, open_memory, store):
    with open_memory() as memory:
        evicted, _ = memory.remember_many([{'text': 'a', 'source': '/a'}] * 2)
        engine_of(memory).writer.discard(evicted)
    export(store, store.with_name('export'))
    import_into(store.with_name('new'), store.with_name('export'), Config())
    assert count(open_memory(path=store.with_name('new')), '/a') == 2


def test_a_new_view_does_not_count_what_the_store_refused(count, open_memory):
    memory = open_memory(disk_budget_mb=4, eviction='none')
    with pytest.raises(StoreFullError):
        for _ in range(100):
            memory.remember('filler', source='/a', attachments={'a': bytes(200_000)})
    assert count(memory, '/a') == len(memory) > 0


def test_a_trend_follows_what_is_forgotten_or_put_right(open_memory):
    with open_memory() as memory:
        failures = [memory.remember(subject='dock', outcome='failed') for _ in range(3)]
        assert memory.outcomes('dock').trend == -1 and memory.stats()['warnings']
        memory.amend(failures[0], outcome='succeeded')
        memory.forget(failures[1])
        memory.forget(failures[2])
        assert memory.outcomes('dock').trend == 1 and not memory.stats()['warnings']
        memory.forget(failures[0])
    assert open_memory().outcomes('dock').trend is None


def test_an_amendment_that_leaves_the_outcome_alone_counts_once(open_memory):
    memory = open_memory()
    failure = memory.remember(subject='dock', outcome='failed')
    memory.remember(subject='dock', outcome='succeeded')
    before = memory.outcomes('dock')
    memory.amend(failure, labels=['wet floor'])
    assert memory.outcomes('dock') == before


def test_setting_the_clock_moves_only_this_runs_outcomes_in_a_trend(open_memory, clock):
    with open_memory(clock=clock) as memory:
        ids = [memory.remember(subject='dock', outcome='failed') for _ in range(3)]
    a_month_later, clock.time = clock.time + 30 * 86_400, 12.0
    memory = open_memory(clock=clock)
    ids += [memory.remember(subject='lift', outcome='failed') for _ in range(3)]
    clock.time = a_month_later
    assert memory.stats()['warnings'] == ['lift failed 3 of the last 3 times']
    for id in ids:
        memory.forget(id)
    assert (memory.outcomes('dock').trend, memory.outcomes('lift').trend) == (None, None)


def test_an_outcome_that_a_release_timed_before_an_amendment_counts_once(open_memory, clock):
    memory, began = open_memory(clock=clock), clock.time - 100
    failure = memory.remember(subject='dock', outcome='failed', stamp=began, last_seen=began + 50)
    # The first release kept the time that the action had when its outcome was stored.
    key = ['trend', 'default', 'subject', 'dock']
    engine_of(memory).writer.records.restore_view_value(key, ['dock', [[began, False]]])
    memory.amend(failure, outcome='succeeded')
    assert memory.outcomes('dock').trend == 1
