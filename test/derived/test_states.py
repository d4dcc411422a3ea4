import itertools

import pytest

from memory_node import InvalidInputError


def report(memory, value, stamp, **more):
    return memory.remember(subject='North Corridor', state=value, stamp=stamp, **more)


@pytest.mark.parametrize('arrival', list(itertools.permutations(range(3))))
def test_reports_count_by_when_they_happened(memory, clock, arrival):
    reports = [
        ('blocked', clock.time - 300),
        ('clear', clock.time - 200),
        ('clear', clock.time - 9),
    ]
    for at in arrival:
        report(memory, *reports[at])
    state = memory.state('north corridors')
    assert (state.known, state.value, state.previous) == (True, 'clear', 'blocked')
    assert state.since == clock.time - 200
    assert [(e.state, e.stamp) for e in state.history] == reports
    assert [e.stamp for e in state.evidence] == [clock.time - 9, clock.time - 200]
    assert memory.state('north corridor', at=clock.time - 250).value == 'blocked'
    assert not memory.state('north corridor', at=clock.time - 301).known


def test_past_valid_for_it_is_unknown_until_seen_again(memory, clock):
    report(memory, 'clear', clock.time - 500)
    id = report(memory, 'blocked', clock.time - 100, valid_for=60)
    state = memory.state('north corridor')
    assert (state.known, state.value, state.previous) == (False, 'unknown', 'blocked')
    assert memory.state('north corridor', at=clock.time - 50).value == 'blocked'
    memory.amend(id, last_seen=clock.time - 10)
    assert memory.state('north corridor').since == clock.time - 100


def test_a_value_dates_from_the_end_of_a_lapse(memory, clock):
    report(memory, 'blocked', clock.time - 500, valid_for=60)
    report(memory, 'blocked', clock.time - 10, valid_for=60)
    assert memory.state('north corridor').since == clock.time - 10


def test_after_a_gap_of_unknown_length_a_limited_state_is_unknown(open_memory, clock):
    with open_memory(clock=clock) as memory:
        report(memory, 'blocked', clock.time, valid_for=3600)
        memory.remember(subject='wall', state='standing')
    clock.time = 12.0
    memory = open_memory(clock=clock)
    assert (memory.state('north corridor').known, memory.state('wall').known) == (False, True)


def test_recall_marks_a_superseded_hit_and_ranks_it_below_the_current_one(memory, clock):
    old = report(memory, 'blocked', clock.time - 100, text='A pallet blocks the way')
    new = report(memory, 'clear', clock.time - 50)
    memory.remember_many([{'text': 'A pallet was delivered'}] * 20)
    hits = memory.recall('pallet blocking', k=2).hits
    assert [(h.episode.id, h.superseded) for h in hits] == [(new, False), (old, True)]
    assert hits[0].score == pytest.approx(sum(hits[0].parts.values()))
    assert not memory.recall('pallet blocking', until=clock.time - 60).hits[0].superseded


def test_namespaces_keep_their_own_states(memory, clock):
    report(memory, 'blocked', clock.time - 9, ns='real')
    report(memory, 'clear', clock.time - 5, ns='sim')
    assert memory.state('north corridor', namespaces='real').value == 'blocked'
    assert not any(hit.superseded for hit in memory.recall('corridor').hits)


def test_an_unheard_of_subject_is_unknown_and_an_empty_one_an_error(memory):
    assert (memory.state('moat').known, memory.state('moat').history) == (False, [])
    with pytest.raises(InvalidInputError, match='subject is empty'):
        memory.state(' ')
