import math
import random
import time

import pytest

from benchmarks import insights as benchmark
from memory_node import Pose
from memory_node.consolidation.insights.patterns import Split
from memory_node.geometry import Geo, distance
from memory_node.memory import engine_of

STATED = 'dock 2 failed 9 of 11 times between 15:00 and 16:00; otherwise 2 of 140'


def at(day, hour, minute=0):
    return time.mktime((2025, 6, 2 + day, hour, minute, 0, 0, 0, -1))


def action(stamp, failed, subject='dock 2', **fields):
    outcome = 'failed' if failed else 'succeeded'
    return {'subject': subject, 'stamp': stamp, 'outcome': outcome, **fields}


def usual():
    return [action(at(n % 10, n // 10, 7), n in (3, 77)) for n in range(140)]


def afternoons(hour=15, days=2):
    return [action(at(n % days, hour, 5 * n), n not in (4, 7)) for n in range(11)]


def learn(memory, episodes=()):
    memory.remember_many(episodes, durable=False)
    memory.consolidate()
    return [hit.episode for hit in memory.recall(kinds='insight', k=50).hits]


def evict(memory, ids):
    core = engine_of(memory)
    core.writer._catalog.evicted['until'] = max(memory.get(id).last_seen for id in ids)
    for id in ids:
        core.writer.discard(id)


@pytest.fixture
def memory(open_memory):
    return open_memory(clock=lambda: at(15, 0))


def test_the_exact_test_agrees_with_counting():
    ways = sum(math.comb(11, k) * math.comb(140, 11 - k) for k in (9, 10, 11))
    assert Split(9, 11, 2, 140).log_chance() == pytest.approx(math.log(ways / math.comb(151, 11)))


@pytest.mark.parametrize('days', [1, 2, 11])
def test_a_small_pattern_is_stated_with_its_numbers_and_evidence(memory, days):
    (insight,) = learn(memory, usual() + afternoons(days=days))
    assert (insight.text, insight.subject) == (STATED, 'dock 2')
    assert (insight.attributes['count'], insight.attributes['other_total']) == ('9', '140')
    assert [memory.get(link.id).outcome for link in insight.links] == ['failed'] * 9
    assert learn(memory) == [insight]


def test_a_burst_of_retries_is_one_failure(memory):
    assert learn(memory, usual() + [action(at(1, 15) + 60 * n, True) for n in range(30)]) == []


def test_one_bad_day_among_good_ones_is_no_pattern(memory):
    good = [action(at(day, 15), False) for day in range(2, 8)]
    assert learn(memory, usual() + afternoons(days=1) + good) == []


def test_an_insight_is_restated_and_then_withdrawn_as_the_numbers_change(memory):
    (first,) = learn(memory, usual() + afternoons())
    (second,) = learn(memory, [action(at(3, 15), True)])
    assert second.id == first.id and 'failed 10 of 12' in second.text
    assert learn(memory, [action(at(4 + n % 10, 15, n // 10), False) for n in range(300)]) == []


def test_an_undone_pattern_does_not_return_in_another_window_or_guise(memory):
    (insight,) = learn(memory, usual() + afternoons())
    memory.forget(insight.id)
    siblings = [action(at(n % 10, n // 100, n % 60), False, 'dock 1') for n in range(400)]
    assert learn(memory, siblings) == []
    assert learn(memory, afternoons(hour=16)) == []


def test_eviction_neither_changes_a_rate_nor_takes_an_insight(memory):
    ids = memory.remember_many(usual() + afternoons(), durable=False)
    evict(memory, [id for id in ids if memory.get(id).outcome == 'succeeded'])
    assert [one.text for one in learn(memory)] == [STATED]
    evict(memory, [hit.episode.id for hit in memory.recall(outcome='failed', k=50).hits])
    assert [one.text for one in learn(memory)] == [STATED]


def test_evicting_successes_makes_no_pattern(memory):
    loads = [{'load': 'drum' if n < 100 else 'box'} for n in range(200)]
    history = [action(at(0, n), n % 5 == 0, attributes=loads[n]) for n in range(200)]
    ids = memory.remember_many(history, durable=False)
    evict(memory, [id for n, id in enumerate(ids[:100]) if n % 5])
    assert learn(memory) == []


def test_an_insight_outlives_the_episodes_that_it_came_from(memory):
    heavy = [action(at(0, 7 * n), n % 10 > 0, labels=['heavy']) for n in range(20)]
    ids = memory.remember_many(usual() + heavy, durable=False)
    (insight,) = learn(memory)
    evict(memory, ids)
    assert insight in learn(memory)


def test_what_only_reports_a_failure_does_not_predict_it(memory):
    marks = {'labels': ['needs help'], 'attributes': {'error_code': '9', 'fault': 'motor'}}
    history = [action(at(0, n), n % 5 == 0, **(marks if n % 5 == 0 else {})) for n in range(200)]
    assert learn(memory, history) == []


def test_a_spot_is_found_on_the_earth_too(memory):
    luck, spot = random.Random(0), Geo(47.3, 8.5)
    away = [one | {'geo': Geo(47.301 + luck.random() / 1000, 8.5)} for one in usual()]
    (insight,) = learn(memory, away + [action(at(n, n), True, geo=spot) for n in range(8)])
    assert distance(insight.geo, spot) < 0.1


def test_merging_its_events_leaves_a_recurrence_standing(open_memory, crowd):
    crowd(memory := open_memory(disk_budget_mb=8))
    notes = [{'text': f'Shelf {n}', 'stamp': at(0, n), 'pose': Pose(n, 9)} for n in range(100)]
    slips = [
        {'kind': 'event', 'text': 'Wheel slip', 'stamp': at(day, 6, 30 * n), 'pose': Pose(5, 1)}
        for day in range(2)
        for n in range(20)
    ]
    (insight,) = learn(memory, notes + slips)
    assert insight.text.startswith('"Wheel slip" happened 40 of 40 times near (5.0, 1.0)')
    assert memory.recall(kinds='summary').count
    assert [one.text for one in learn(memory)] == [insight.text]


def test_daily_cycles_conclude_the_same_as_one(memory):
    history = usual() + afternoons(days=5) + afternoons(hour=16, days=10)
    for day in range(10):
        found = learn(
            memory, [one for one in history if at(day, 0) <= one['stamp'] < at(day + 1, 0)]
        )
    stated = 'dock 2 failed 18 of 22 times between 15:00 and 17:00; otherwise 2 of 140'
    assert [one.text for one in found] == [stated]


def test_planted_patterns_are_found_and_shuffled_ones_are_not():
    found, _, by_chance = benchmark.measure(seed=1)
    assert sum(found.values()) >= 0.9 * len(found)
    assert by_chance == []
