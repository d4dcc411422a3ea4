import time

import pytest
from waiting import until

NOW = 1_750_000_000.0


def order(memory):
    return [hit.episode.text for hit in memory.recall(order='earliest').hits]


@pytest.mark.parametrize('boot', [12.0, 1_455_000_000.0])
def test_a_jump_from_the_past_corrects_the_runs_stamps(open_memory, clock, boot):
    clock.time = boot
    with open_memory(clock=clock) as memory:
        early = memory.remember('early')
        imported = memory.remember('imported', stamp=NOW - 5000)
        clock.time = boot + 30
        memory.remember('later')
        clock.time = NOW
        memory.remember('after')
        assert memory.recall(since=NOW - 60).count == 3
    memory = open_memory(clock=clock)
    assert memory.get(early).stamp == pytest.approx(NOW - 30, abs=5)
    assert memory.get(imported).stamp == NOW - 5000
    assert order(memory) == ['imported', 'early', 'later', 'after']


def test_a_run_whose_clock_is_never_set_still_comes_after_the_last(open_memory, clock):
    with open_memory(clock=clock) as memory:
        memory.remember('yesterday')
    clock.time = 12.0
    with open_memory(clock=clock) as memory:
        memory.remember('today')
        assert [hit.episode.text for hit in memory.recall(since=11.5).hits] == ['today']
    assert order(open_memory()) == ['yesterday', 'today']


def test_a_step_of_the_system_clock_keeps_the_order(memory, monkeypatch):
    memory.remember('before')
    real = time.time
    monkeypatch.setattr(time, 'time', lambda: real() - 3600)
    memory.remember('after')
    assert order(memory) == ['before', 'after']


def test_an_amendment_just_after_a_step_of_the_clock_is_not_corrected(memory, monkeypatch):
    id = memory.remember('patrol')
    real = time.time
    monkeypatch.setattr(time, 'time', lambda: real() + 30)
    ended = time.time() + 1
    memory.amend(id, last_seen=ended)
    assert memory.get(id).last_seen == ended


def test_simulated_time_may_leap(open_memory, clock):
    clock.time = 5.0
    memory = open_memory(clock=clock, use_sim_time=True)
    id = memory.remember('start')
    clock.time = NOW
    memory.remember('end')
    assert memory.get(id).stamp == 5.0


def test_what_is_not_durable_is_found_at_once_and_on_disk_within_the_period(open_memory):
    memory = open_memory(commit_period=0.05)
    id = memory.remember('from a topic', durable=False)
    assert memory.recall('topic').hits[0].episode.id == id
    reader = open_memory(read_only=True)
    assert until(lambda: len(reader)) == 1
