import time

import pytest
from waiting import until

from memory_node.engine import clock as system_clock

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


DAY = 86_400


@pytest.fixture
def set_clock(monkeypatch):
    """Sets the system's clock some seconds off the true time, which it returns."""
    real = time.time
    monkeypatch.setattr(system_clock, '_adjtimex', lambda _: 5)

    def set_to(offset):
        monkeypatch.setattr(time, 'time', lambda: real() + offset)
        return real()

    return set_to


def report(open_memory, value):
    with open_memory() as memory:
        return memory.get(memory.remember(value, subject='corridor', state=value))


@pytest.mark.parametrize('behind', [30, 2400, 3 * DAY, 400 * DAY])
def test_a_run_that_boots_behind_is_the_newer_and_right_once_set(open_memory, set_clock, behind):
    now = set_clock(0)
    first = report(open_memory, 'clear')
    set_clock(-behind)
    with open_memory() as memory:
        second = memory.remember('blocked', subject='corridor', state='blocked')
        assert memory.state('corridor').value == 'blocked'
        assert memory.recall(since=time.time() - 10).hits[0].episode.id == second
        set_clock(600)
        assert memory.get(second).stamp == pytest.approx(now + 600, abs=10)
    memory = open_memory()
    assert memory.get(first.id).stamp == first.stamp
    assert memory.get(second).stamp == pytest.approx(now + 600, abs=10)


def test_runs_that_stay_behind_keep_their_order_and_the_earlier_stamps(open_memory, set_clock):
    stored = []
    for offset, value in [(0, 'a'), (-2400, 'b'), (-2500, 'c'), (-100, 'd'), (0, 'e')]:
        now = set_clock(offset)
        stored.append(report(open_memory, value))
    memory = open_memory()
    assert order(memory) == list('abcde') and [memory.get(one.id) for one in stored] == stored
    assert stored[-1].stamp == pytest.approx(now, abs=2)


def test_a_question_counts_back_from_the_guessed_present(open_memory, set_clock):
    report(open_memory, 'clear')
    set_clock(-2400)
    memory = open_memory()
    memory.remember('a pallet')
    assert memory.ask('Did you see a pallet in the last 10 minutes?').verdict == 'found'


def test_runs_that_were_far_ahead_are_moved_back(open_memory, set_clock):
    stored = []
    for offset, value in [(-DAY, 'a'), (3000 * DAY, 'b'), (3000 * DAY, 'c'), (0, 'd'), (0, 'e')]:
        now = set_clock(offset)
        stored.append(report(open_memory, value))
    memory = open_memory(read_only=True)
    assert order(memory) == list('abcde') and memory.state('corridor').value == 'e'
    assert memory.get(stored[0].id) == stored[0]
    assert [memory.get(one.id).stamp for one in stored[1:]] == pytest.approx([now] * 4, abs=20)


@pytest.mark.parametrize('at_the_start', [True, False])
def test_a_synchronised_clock_is_believed(open_memory, set_clock, monkeypatch, at_the_start):
    set_clock(7200)
    report(open_memory, 'clear')
    now, state = set_clock(0), [0 if at_the_start else 5]
    monkeypatch.setattr(system_clock, '_adjtimex', lambda _: state[0])
    memory = open_memory()
    memory.remember('blocked', subject='corridor', state='blocked')
    state[0] = 0
    assert order(memory) == ['clear', 'blocked']
    assert [hit.episode.stamp for hit in memory.recall(since=0).hits] == pytest.approx(
        [now] * 2, abs=10
    )


def test_a_system_that_always_boots_at_one_time_stops_doubting_its_past(open_memory, set_clock):
    for day in range(3):
        set_clock(-400 * DAY)
        with open_memory() as memory:
            id = memory.remember('booted')
            before_it_is_set = memory.get(id).stamp
            now = set_clock(day * DAY)
            assert memory.get(id).stamp == pytest.approx(now + day * DAY, abs=10)
    assert before_it_is_set == pytest.approx(now + DAY, abs=10)


def test_a_callers_stamp_in_the_future_does_not_move_the_next_run(open_memory, set_clock):
    now = set_clock(0)
    with open_memory() as memory:
        planned = memory.remember('delivery', stamp=now + 100)
    assert report(open_memory, 'clear').stamp == pytest.approx(now, abs=10)
    assert open_memory().get(planned).stamp == now + 100
