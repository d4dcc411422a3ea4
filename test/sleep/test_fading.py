import pytest

from memory_node import NotFoundError, Pose, StoreFullError

DAY = 86_400
BLOB = {'attachments': {'a': bytes(40_000)}}


def live_a_day(memory, clock):
    start = clock.time
    memory.remember_many(
        {'text': f'Battery at {90 - n}%', 'pose': Pose(0.5, 0.5), 'stamp': start + n}
        for n in range(60)
    )
    memory.remember_many({'text': f'Pallet in aisle {n}', 'pose': Pose(0.5, 0.5)} for n in range(6))
    clock.time += DAY


def contents(memory):
    hits = memory.recall(order='earliest', k=10_000, reinforce=False).hits
    return sorted(
        (e.kind, e.text, e.stamp, e.last_seen, e.seen_count) for e in (h.episode for h in hits)
    )


def test_routine_becomes_summaries_that_keep_the_count(open_memory, clock):
    memory = open_memory(clock=clock)
    spared = [
        memory.remember('Battery at 1%', pose=Pose(0.5, 0.5), **more)
        for more in ({'pinned': True}, {'importance': 0.9}, {})
    ]
    memory.remember('stopped', links={'caused_by': spared[-1]})
    for _ in range(3):
        live_a_day(memory, clock)
    report = memory.consolidate()
    assert (report.merged, report.summaries, report.finished) == (120, 2, True)
    assert memory.consolidate().merged == 0
    memory.close()
    memory = open_memory(clock=clock)
    assert [h.episode.seen_count for h in memory.recall(kinds='summary').hits] == [60, 60]
    assert (memory.recall('battery').count, memory.recall('pallet').count) == (183, 18)
    assert all(memory.get(id).kind == 'note' for id in spared)


def test_the_result_does_not_depend_on_how_often_a_cycle_runs(open_memory, clock, tmp_path):
    start, results = clock.time, []
    for daily in (True, False):
        clock.time = start
        memory = open_memory(path=tmp_path / str(daily), clock=clock)
        for _ in range(5):
            live_a_day(memory, clock)
            if daily:
                memory.consolidate()
        memory.consolidate()
        strengths = [
            h.salience for h in memory.recall('aisle 3', reinforce=False, order='latest').hits
        ]
        results.append((contents(memory), strengths))
    assert results[0] == results[1]


def test_weak_episodes_shed_attachments_only_as_the_store_fills(open_memory, clock):
    memory = open_memory(clock=clock, disk_budget_mb=4)
    kept = [memory.remember('crash', importance=1, **BLOB), memory.remember(pinned=True, **BLOB)]
    weak = memory.remember('frame', kind='observation', **BLOB)
    clock.time += 20 * DAY
    assert memory.consolidate().shed == 0
    fresh = memory.remember_many({'text': f'frame {n}', **BLOB} for n in range(60))
    assert memory.consolidate().shed == 1
    assert (memory.get(weak).text, memory.get(weak).attachments) == ('frame', {})
    assert all(memory.attachment(id, 'a') for id in (*kept, *fresh))


@pytest.mark.parametrize('eviction', ['weakest', 'oldest'])
def test_eviction_spares_what_matters_and_always_a_current_state(open_memory, clock, eviction):
    memory = open_memory(clock=clock, disk_budget_mb=2, eviction=eviction)
    failure, fix, _ = (
        memory.remember(subject='dock', outcome=outcome, stamp=clock.time + at)
        for at, outcome in enumerate(('failed', 'succeeded', 'succeeded'))
    )
    memory.remember(subject='gate', state='shut')
    memory.remember('Impact', importance=0.9, **BLOB)
    routine = memory.remember('frame', kind='observation', **BLOB)
    for _ in range(300):
        clock.time += DAY / 10
        newest = memory.remember('frame', kind='observation', **BLOB)
    assert memory.state('gate').value == 'shut' and memory.get(newest)
    lesson = memory.lesson('dock')
    spared = (lesson and (lesson.failure.id, lesson.fix.id), memory.recall('impact').count)
    assert spared == (((failure, fix), 1) if eviction == 'weakest' else (None, 0))
    with pytest.raises(NotFoundError):
        memory.get(routine)


def test_keep_everything_refuses_rather_than_forgets(open_memory, clock):
    memory = open_memory(clock=clock, preset='keep_everything', disk_budget_mb=1)
    for _ in range(3):
        live_a_day(memory, clock)
    with pytest.raises(StoreFullError, match='eviction'):
        memory.remember_many([BLOB] * 50)
    assert memory.consolidate().merged == 0
    assert memory.recall(kinds='note', order='latest').count >= 198


def test_a_large_store_evicts_neighbours_but_only_weak_ones(open_memory, clock):
    memory = open_memory(clock=clock, disk_budget_mb=4)
    for batch in range(40):
        clock.time += DAY / 10
        memory.remember_many(
            {'text': f'note {batch} {n} {"x" * 300}', 'importance': 0.9 if n % 25 == 0 else 0.3}
            for n in range(250)
        )
    kept = memory.recall(order='latest', k=10_000).hits
    assert 2000 < len(kept) < 8000
    assert sum(hit.episode.importance == 0.9 for hit in kept) == 400
