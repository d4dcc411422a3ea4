"""A large store lists what is to go, and checks each episode again when its turn comes."""

import pytest

from memory_node.engine import eviction_order
from memory_node.memory import engine_of

COUNT = 300


@pytest.fixture
def surveys(monkeypatch):
    """Has a quarter of a small store listed at once, and counts how often."""
    made, survey = [], eviction_order._survey
    monkeypatch.setattr(eviction_order, '_LISTED_SHARE', 0.25)
    monkeypatch.setattr(eviction_order, '_survey', lambda *a: made.append(1) or survey(*a))
    return made


def evict(memory, times):
    core = engine_of(memory)
    for _ in range(times):
        assert core.writer._evictor.evict(10**9, 5)
    memory.flush()
    return {hit.episode.id for hit in memory.recall(order='latest', k=1000, reinforce=False).hits}


def fill(memory, clock, importance=lambda n: 0.5):
    return memory.remember_many(
        {'text': 'routine', 'stamp': clock.time - COUNT + n, 'importance': importance(n)}
        for n in range(COUNT)
    )


@pytest.mark.parametrize('policy', ['weakest', 'oldest'])
def test_one_survey_serves_many_evictions(open_memory, clock, surveys, policy):
    memory = open_memory(clock=clock, eviction=policy)
    ids = fill(memory, clock)
    assert evict(memory, 10) == set(ids[50:])
    assert len(surveys) == 1
    assert len(evict(memory, 20)) == COUNT - 150


@pytest.mark.parametrize('policy', ['weakest', 'oldest'])
def test_what_has_changed_since_it_was_listed_stays(open_memory, clock, surveys, policy):
    memory = open_memory(clock=clock, eviction=policy)
    ids = fill(memory, clock, lambda n: 0.4 if n < 80 else 0.6)
    for id in ids[20:30]:  # So that the report is not rare, which would keep it from the list
        memory.amend(id, subject='door', state='open')
    report, newer = ids[29], ids[-1]
    memory.amend(newer, subject='door', state='shut')
    assert report in evict(memory, 1)
    memory.amend(ids[10], pinned=True)
    memory.amend(ids[11], importance=0.9)
    memory.feedback(ids[12], helped=True)
    memory.forget(ids[13])
    reusing = memory.remember('in the slot that was freed')
    memory.forget(newer)
    left = evict(memory, 8)
    assert (ids[12] in left) == (policy == 'weakest')
    assert {*ids[10:12], reusing, report} <= left and not left & {*ids[1:10], *ids[14:20]}
    assert len(surveys) == 1


def test_the_much_weaker_go_first_though_they_lie_apart(open_memory, clock, surveys):
    memory = open_memory(clock=clock)
    ids = fill(memory, clock, lambda n: 0.05 if n % 25 == 7 and n < 250 else 0.6)
    assert set(ids) - evict(memory, 2) == set(ids[7:250:25])


def test_a_listed_fix_is_still_known_for_one(open_memory, clock, surveys):
    memory = open_memory(clock=clock, eviction='oldest')
    fill(memory, clock)
    for at, outcome in ((20.3, 'failed'), (20.6, 'succeeded')):
        memory.remember(subject='dock', outcome=outcome, stamp=clock.time - COUNT + at)
    order, fixes = eviction_order.EvictionOrder(), set()
    with engine_of(memory).reader._local() as snapshot:
        for _ in range(8):
            fixes |= order.take(snapshot.at(), [], 10**9, 5)[1]
    assert fixes == {COUNT + 1}
