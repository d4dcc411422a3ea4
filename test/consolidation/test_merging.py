import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from memory_node import NotFoundError, Pose, StoreFullError, consolidation
from memory_node.memory import engine_of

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


def test_routine_becomes_summaries_that_keep_the_count(open_memory, clock, crowd):
    memory = open_memory(clock=clock, disk_budget_mb=8)
    spared = [
        memory.remember('Battery at 1%', pose=Pose(0.5, 0.5), **more)
        for more in ({'pinned': True}, {'importance': 0.9}, {})
    ]
    memory.remember('stopped', links={'caused_by': spared[-1]})
    for _ in range(3):
        live_a_day(memory, clock)
    assert memory.consolidate().merged == 0
    crowd(memory)
    report = memory.consolidate()
    assert (report.merged, report.summaries, report.finished) == (120, 2, True)
    assert memory.consolidate().merged == 0
    memory.close()
    memory = open_memory(clock=clock)
    assert [h.episode.seen_count for h in memory.recall(kinds='summary').hits] == [60, 60]
    assert (memory.recall('battery').count, memory.recall('pallet').count) == (183, 18)
    assert all(memory.get(id).kind == 'note' for id in spared)


def test_the_result_does_not_depend_on_how_often_a_cycle_runs(open_memory, clock, crowd, tmp_path):
    start, results = clock.time, []
    for daily in (True, False):
        clock.time = start
        memory = open_memory(path=tmp_path / str(daily), clock=clock, disk_budget_mb=8)
        crowd(memory)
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
    assert 'summary' in {kind for kind, *_ in results[0][0]}


def on_an_earlier_day(clock, hour):
    return (clock.time // DAY - 3) * DAY + hour * 3600


@pytest.mark.parametrize('odd', ['85', '-2', '0.001'])
def test_an_outlier_stays_apart_and_each_usual_reading_is_still_found(crowded, clock, odd):
    levels = ['2.1', '2.2', odd, '2.1', '2.3', '2.0', '2.2']
    ids = [
        crowded.remember(f'gas level {level}%', stamp=on_an_earlier_day(clock, 8 + n))
        for n, level in enumerate(levels)
    ]
    assert crowded.consolidate().merged == 6
    assert crowded.get(ids[2]).text == f'gas level {odd}%'
    assert {crowded.recall(f'gas level {level}%').verdict for level in levels} == {'found'}


def test_a_summary_answers_for_the_kind_and_the_times_of_what_it_merged(crowded, clock):
    stamps = [on_an_earlier_day(clock, hour) + 0.123456 for hour in (8, 8.1, 8.2, 8.3, 8.4, 17)]
    for stamp in stamps:
        crowded.remember('a forklift', kind='observation', pose=Pose(1, 1), stamp=stamp)
    assert crowded.consolidate().merged == 6

    def count(**filters):
        return crowded.recall('forklift', **filters).count

    noon = crowded.recall('forklift', since=stamps[4] + 1, until=stamps[5] - 1)
    assert (noon.verdict, noon.count, noon.hits) == ('none', 0, [])
    assert [count(since=stamp) for stamp in stamps] == [6, 5, 4, 3, 2, 1]
    assert [count(since=stamp, until=stamp) for stamp in stamps] == [1] * 6
    assert (count(kinds='observation'), count(kinds='summary'), count(kinds='note')) == (6, 6, 0)


def test_a_summary_that_kept_no_times_is_uncertain_between_its_ends(memory):
    attributes = {'merged': '6', 'kind': 'observation'}
    memory.remember('a forklift', kind='summary', stamp=100, last_seen=900, attributes=attributes)
    assert memory.recall('forklift', since=400, until=500).verdict == 'uncertain'
    assert memory.recall('forklift', since=500).count == 1
    assert memory.recall('forklift', kinds='observation').count == 6


@pytest.mark.parametrize(
    'own',
    [
        lambda n: {'embedding': np.eye(6)[n]},
        lambda n: {'key': f'k{n}'},
        lambda n: {'attributes': {'serial': str(n)}},
        lambda n: {'attachments': {'scan': bytes([n])}},
        lambda n: {'pose': Pose(0.3 * n, 0)},
        lambda n: {'pose': Pose(n, 0), 'target': Pose(9, 9)},
        lambda n: {'geo': (48 + n * 3e-5, 11)},
        lambda n: {'reasoning': f'{n}.5 m away'},
        lambda n: {'confidence': n / 10},
    ],
)
def test_what_a_caller_could_ask_by_is_not_merged_away(crowded, clock, own):
    for n in range(6):
        crowded.remember('a tag', stamp=on_an_earlier_day(clock, n), **own(n))
    assert crowded.consolidate().merged == 0


def test_a_summary_keeps_the_attributes_that_all_had(crowded, clock):
    for n in range(6):
        crowded.remember('a tag', stamp=on_an_earlier_day(clock, n), attributes={'lot': 'A'})
    assert crowded.consolidate().merged == 6
    assert crowded.recall('tag').hits[0].episode.attributes['lot'] == 'A'


def test_what_is_stored_during_a_cycle_in_place_of_routine_is_not_merged(crowded, clock):
    later = [crowded.remember('a tag', stamp=on_an_earlier_day(clock, 24 + n)) for n in range(6)]
    for hour in (*range(-6, 0), *range(6)):
        crowded.remember('a tag', stamp=on_an_earlier_day(clock, hour))
    incidents = []

    def between_slices():
        if not incidents and crowded.recall(kinds='summary').count:
            for id in later:
                engine_of(crowded).writer.discard(id)  # As eviction does
                incidents.append(crowded.remember('Impact', importance=0.9))
        return False

    assert consolidation.run(engine_of(crowded), between_slices).merged == 12
    assert [crowded.get(id).text for id in incidents] == ['Impact'] * 6


def test_no_wording_ends_a_cycle(memory):
    pieces = ['\r\n', '\n', '\t', '\xa0', '\u2028', ' ', ', ', '. ', '(', ' and ', 'after ', '9']
    texts = st.lists(st.sampled_from([*pieces, 'Docked', 'failed:', '\0']), max_size=8).map(''.join)

    @given(texts, texts, texts)
    @settings(deadline=None, max_examples=60, derandomize=True)
    def check(failure, fix, reasoning):
        ids = [
            memory.remember(f'dock {failure}', subject='dock', outcome='failed'),
            memory.remember(fix, reasoning=reasoning, subject='dock', outcome='succeeded'),
        ]
        assert memory.consolidate().finished
        for id in ids:
            memory.forget(id)

    check()
    memory.remember('dock failed: lost marker', subject='dock', outcome='failed')
    memory.remember('Docked\r\n\r\nbattery 40%', subject='dock', outcome='succeeded')
    assert memory.consolidate().finished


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
