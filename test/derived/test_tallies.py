"""Tallies and trends stay within their share of the budget, and their totals hold."""

import random
from collections import Counter

import pytest

from memory_node import Config, Pose
from memory_node.derived import tallies
from memory_node.export.importing import import_into
from memory_node.export.writing import export
from memory_node.memory import engine_of


def stored(memory, view):
    memory.flush()
    return [key for key, _ in engine_of(memory).reader.records.view_values() if key[0] == view]


def deliver(memory, clock, count):
    ids = []
    for first in range(0, count, 100):
        clock.time += 3600
        orders = [f'deliver order {n}' for n in range(first, first + 100)]
        ids += memory.remember_many(
            {'subject': subject, 'outcome': 'failed' if subject.endswith('7') else 'succeeded'}
            for subject in (*orders, 'dock', 'dock')
        )
    return ids


def test_subjects_used_once_leave_room_for_episodes_and_are_still_counted(
    open_memory, clock, store, tmp_path
):
    with open_memory(clock=clock, disk_budget_mb=1) as memory:
        deliver(memory, clock, 3000)
        assert len(memory) == 3060
        for _ in range(12):
            clock.time += 3600
            memory.remember(attachments={'a': bytes(50_000)}, importance=1)
        assert len(stored(memory, 'tally')) < 300 and len(stored(memory, 'trend')) < 40
    export(store, tmp_path / 'out')
    import_into(tmp_path / 'copy', tmp_path / 'out', Config(disk_budget_mb=1))
    for memory in (open_memory(clock=clock), open_memory(clock=clock, path=tmp_path / 'copy')):
        assert (memory.outcomes().succeeded, memory.outcomes().failed) == (2760, 300)
        assert memory.outcomes('deliver order').succeeded == 2700
        assert memory.outcomes('deliver').failed == 300
        assert (memory.outcomes('dock').succeeded, memory.outcomes('dock').trend) == (60, 1)
        assert memory.attempts('deliver order 5').verdict == 'uncertain'


def test_a_folded_subject_is_still_answered_and_forgotten(open_memory, clock):
    memory = open_memory(clock=clock, disk_budget_mb=1)
    ids = deliver(memory, clock, 500)
    assert 'deliver order 7' not in memory.outcomes().by_subject
    assert memory.outcomes('deliver order 7').failed == 1
    assert memory.lesson('deliver order 7').failure.id == ids[7]
    assert memory.attempts('deliver order').count == 500
    assert memory.story().outcomes.by_subject['deliver order 7'].failed == 1
    memory.amend(ids[0], outcome='canceled')
    memory.forget(ids[7])
    total = memory.outcomes()
    assert (total.succeeded, total.failed, total.canceled) == (459, 49, 1)
    for id in set(ids) - {ids[7]}:
        engine_of(memory).writer.records.forget(row_of(memory, id))
    assert stored(memory, 'tally') == stored(memory, 'trend') == []


def row_of(memory, id):
    with engine_of(memory).reader.snapshot() as snapshot:
        return snapshot.find(id)


def test_hours_are_folded_before_the_names_of_regular_subjects(open_memory, clock):
    memory, luck, truth = open_memory(clock=clock, disk_budget_mb=1), random.Random(0), Counter()
    for n in range(3):
        memory.remember(kind='place', subject=f'bay {n}', pose=Pose(20 * n, 0))
    for _ in range(48):
        clock.time += 3600
        batch = [(luck.randrange(15), luck.randrange(3), luck.random() < 0.2) for _ in range(40)]
        truth.update((f'task {task}', f'bay {bay}') for task, bay, failed in batch if failed)
        memory.remember_many(
            {'subject': f'task {t}', 'pose': Pose(20 * n, 0), 'outcome': ('succeeded', 'failed')[f]}
            for t, n, f in batch
        )
    assert len(stored(memory, 'tally')) < 330
    assert {(s, p): memory.outcomes(s, place=p).failed for s, p in truth} == truth
    assert memory.consolidate().insights == 0


@pytest.mark.parametrize('subject', ['{0}', 'visit {0}', '{0} {0} 12 {0}'])
def test_any_names_are_folded_in_a_store_that_had_no_bound(
    open_memory, clock, monkeypatch, subject
):
    luck = random.Random(0)
    with monkeypatch.context() as patch, open_memory(clock=clock, disk_budget_mb=1) as memory:
        patch.setattr(tallies, '_SHARE_OF_BUDGET', 1)
        names = (''.join(luck.choices('bcdfghk', k=9)) for _ in range(1200))
        memory.remember_many({'subject': subject.format(n), 'outcome': 'failed'} for n in names)
    with open_memory(clock=clock) as memory:
        memory.remember('a note')
        assert len(stored(memory, 'tally')) < 200
    assert open_memory().outcomes().failed == 1200
