"""What a store says once it has evicted."""

import json
import random

import pytest

from memory_node import Config, InvalidInputError, Pose
from memory_node.derived.evictions import Evictions
from memory_node.export.importing import import_into
from memory_node.export.writing import export
from memory_node.memory import engine_of

DAY = 86_400.0
SPOT = Pose(1, 1)


@pytest.fixture
def memory(open_memory, clock):
    return open_memory(clock=clock, disk_budget_mb=1, eviction='oldest')


def crowd_out(memory, clock):
    """Store frames, a day later, until all before them that may go has gone."""
    clock.time += DAY
    for _ in range(20):
        clock.time += 1
        memory.remember(kind='frame', attachments={'a': bytes(50_000)})


def test_what_was_evicted_is_uncertain_and_an_untouched_time_is_not(memory, clock, open_memory):
    then = clock.time
    memory.remember('a fire extinguisher', kind='observation', pose=SPOT)
    crowd_out(memory, clock)
    memory.close()
    memory = open_memory(clock=clock)

    def verdict(**filters):
        answer = memory.recall('fire extinguisher', **filters)
        assert answer.complete == (answer.verdict == 'none')
        return answer.verdict

    assert verdict() == verdict(near=SPOT) == verdict(since=then, until=then) == 'uncertain'
    assert verdict(kinds='observation') == 'uncertain'
    assert verdict(until=then - 1) == verdict(since=clock.time) == 'none'
    assert verdict(since=then + 1, until=then + DAY - 1) == 'none'
    assert verdict(kinds='event') == verdict(outcome='failed') == verdict(namespaces='b') == 'none'
    assert memory.locate('fire extinguisher').verdict == 'uncertain'
    assert memory.locate('fire extinguisher', near=Pose(90, 90)).verdict == 'uncertain'
    assert memory.locate('fire extinguisher', at=then - 1).verdict == 'none'
    assert not memory.story(until=then).complete
    assert memory.story(since=then + 1, until=then + DAY - 1).complete
    assert memory.attempts('dock').verdict == memory.reminders(SPOT).verdict == 'none'


def test_evicted_failures_are_not_denied(memory, clock):
    memory.remember('lost the marker', subject='dock', outcome='failed', pose=SPOT)
    crowd_out(memory, clock)
    assert memory.attempts('dock').verdict == memory.reminders(SPOT).verdict == 'uncertain'
    assert memory.reminders(doing='lift').verdict == 'none'
    clock.time += 8 * DAY
    assert memory.reminders(SPOT).verdict == 'none'


def test_a_later_success_does_not_pass_for_an_evicted_fix(memory, clock):
    memory.remember('lost the marker', subject='dock', outcome='failed', pinned=True)
    clock.time += 10
    memory.remember('wiped the lens', subject='dock', outcome='succeeded')
    assert memory.lesson('dock').fix.text == 'wiped the lens'
    crowd_out(memory, clock)
    assert 'nothing has worked' not in memory.lesson('dock').summary
    assert memory.situation().last_action is None
    memory.remember('docked', subject='dock', outcome='succeeded')
    assert memory.lesson('dock').fix is None
    assert memory.situation().last_action.text == 'docked'


def test_a_gone_object_does_not_speak_for_an_evicted_one(memory, clock):
    memory.remember('a cone', target=Pose(9, 9))
    memory.remember('a cone', target=Pose(0, 0))
    clock.time += 10
    memory.remember('the cone is gone', target=Pose(0, 0))
    present, gone = (hit.episode for hit in memory.locate('cone').hits)
    memory.amend(gone.id, pinned=True)
    crowd_out(memory, clock)
    assert memory.locate('cone').verdict == 'uncertain'
    assert memory.locate('cone', at=present.stamp + 5).verdict == 'uncertain'  # Its change went.


@pytest.mark.parametrize('doors', [3, 150])
def test_a_state_is_right_or_unknown_at_any_time(open_memory, tmp_path, clock, doors):
    full = open_memory(clock=clock, disk_budget_mb=1)
    whole = open_memory(clock=clock, path=tmp_path / 'whole')
    luck, start = random.Random(0), clock.time
    for _ in range(40):
        clock.time += DAY
        reports = [
            {
                'subject': f'door {luck.randrange(doors)}',
                'state': luck.choice(('open', 'shut', 'ajar')),
                'stamp': clock.time - luck.random() * DAY,
                'importance': luck.random(),
                'text': 'x' * 600,
            }
            for _ in range(40)
        ]
        for memory in (full, whole):
            memory.remember_many(reports)
    known = []
    for at in [*(luck.uniform(start, clock.time) for _ in range(300)), *[None] * 20]:
        subject = f'door {luck.randrange(doors)}'
        got, truth = (memory.state(subject, at=at) for memory in (full, whole))
        known.append(got.known)
        if got.known or at is None:
            assert got.value == truth.value
            assert got.since in (None, truth.since) and got.previous in ('', truth.previous)
            stamps = [one.stamp for one in got.history]
            assert stamps == [one.stamp for one in truth.history[-len(stamps) :]]
        elif truth.known:
            assert 'evicted' in got.summary
    assert 20 < sum(known) < 300


def test_a_subject_that_lost_no_report_keeps_its_history(memory, clock):
    then = clock.time
    for subject, state in (('gate', 'open'), ('door', 'open'), ('gate', 'shut'), ('door', 'shut')):
        memory.remember(subject=subject, state=state, pinned=subject == 'gate')
        clock.time += 10
    crowd_out(memory, clock)
    gate, door = memory.state('gate'), memory.state('door')
    assert (gate.since, gate.previous, len(gate.history)) == (then + 20, 'open', 2)
    assert (door.value, door.since, door.previous) == ('shut', None, '')
    assert memory.state('gate', at=then + 15).value == 'open'
    assert memory.state('door', at=then + 15).value == 'unknown'
    assert memory.state('door', at=then + 35).value == 'shut'


def test_forgetting_the_newest_report_revives_none_that_an_evicted_one_ended(memory, clock):
    for state in ('open', 'shut', 'ajar'):
        newest = memory.remember(subject='door', state=state, pinned=state == 'open')
        clock.time += 10
    crowd_out(memory, clock)
    memory.forget(newest)
    assert memory.state('door').value == 'unknown'


def test_a_dropped_tile_is_not_a_place_never_visited(memory, clock):
    writer = engine_of(memory).writer
    for step in range(600):
        clock.time += 1
        writer.add_pose(clock.time, Pose(16 * step, 0), None)
    memory.flush()
    assert memory.recall('cone', near=Pose(0, 0)).visited is None
    assert memory.recall('cone', near=Pose(0, 0), since=clock.time).visited is False


@pytest.mark.parametrize('listed', [True, False], ids=['listed', 'by an earlier release'])
def test_an_import_knows_what_its_export_had_lost(
    memory, clock, store, tmp_path, open_memory, listed
):
    then, out = clock.time, tmp_path / 'out'
    memory.remember('a cone')
    crowd_out(memory, clock)
    export(store, out)
    if not listed:
        lines = (out / 'figures.jsonl').read_text().splitlines(keepends=True)
        (out / 'figures.jsonl').write_text(''.join(lines).replace('evictions', 'other'))
    import_into(tmp_path / 'copy', out, Config(disk_budget_mb=1))
    copy = open_memory(path=tmp_path / 'copy', clock=clock)
    crowd_out(copy, clock)
    assert copy.recall('cone', until=then).verdict == 'uncertain'
    assert copy.recall('cone', until=then - 1).verdict == ('none' if listed else 'uncertain')


def test_the_list_stays_small_and_covers_all_that_went(open_memory, clock):
    memory, stamps = open_memory(clock=clock, disk_budget_mb=1), []
    for batch in range(20):
        stamps += [clock.time - DAY + (100 * batch + n) ** 1.4 for n in range(100)]
        memory.remember_many(
            {'kind': f'k{at}', 'ns': f'n{at % 1:.1f}', 'stamp': at, 'text': 'x' * 900}
            for at in stamps[-100:]
        )
    for at in stamps[::7]:
        assert memory.recall(kinds=f'k{at}', since=at, until=at).verdict != 'none'
    stored = {key[0]: value for key, value in engine_of(memory).reader.records.view_values()}
    assert len(json.dumps(stored['evictions'])) < 3000


@pytest.mark.parametrize('value', [None, ['a', None, []], [1, 1, [['kind', 1, 1, []]]]])
def test_a_spoilt_list_is_refused(value):
    with pytest.raises(InvalidInputError):
        Evictions.check([], value)


@pytest.mark.parametrize('flood', [{}, {'outcome': 'failed'}], ids=['of notes', 'of failures'])
def test_old_incidents_and_present_objects_outlast_what_is_newer(open_memory, clock, flood):
    memory = open_memory(clock=clock, disk_budget_mb=1)
    memory.remember('a ladder', target=SPOT)
    memory.remember('a collision', kind='event', importance=0.8)
    clock.time += 700 * DAY
    for batch in range(15):
        clock.time += 60
        memory.remember_many(
            {'text': f'aisle {batch} {n} {"x" * 900}', 'importance': 0.7, **flood}
            for n in range(50)
        )
    assert memory.stats()['evicted'] > 100 and memory.locate('ladder').verdict == 'found'
    assert memory.recall('collision').verdict == ('uncertain' if flood else 'found')


@pytest.mark.parametrize(
    'question',
    [
        'has docking ever failed?',
        'how many times did docking fail?',
        'why did docking fail?',
        'how often was the gate open?',
        'did anything happen in the kitchen?',
        'when did you first see a crate?',
        'how many times did docking succeed?',
    ],
)
def test_a_question_that_evicted_episodes_bear_on_is_uncertain(memory, clock, question):
    memory.remember(kind='place', subject='kitchen', pose=SPOT, extent=3)
    memory.remember('a crate', kind='observation', pose=SPOT)
    for outcome, state in (('failed', 'open'), ('succeeded', 'shut')):
        clock.time += 60
        memory.remember(f'dock {outcome}', subject='dock', outcome=outcome, pose=SPOT)
        memory.remember(subject='gate', state=state)
    assert memory.ask(question).verdict == 'found'
    crowd_out(memory, clock)
    memory.remember('a crate', kind='observation', pose=Pose(30, 30))
    memory.remember('docked', subject='dock', outcome='succeeded', pose=Pose(30, 30))
    answer = memory.ask(question)
    assert (answer.verdict, answer.complete) == ('uncertain', False)
    assert 'evicted' in answer.summary and not answer.summary.startswith('No.')


def test_questions_that_eviction_does_not_touch_stay_sure(memory, clock):
    memory.remember('dock failed', subject='dock', outcome='failed')
    memory.remember(subject='gate', state='shut')
    crowd_out(memory, clock)
    clock.time += DAY
    memory.remember('docked', subject='dock', outcome='succeeded')
    assert memory.ask('did the last docking work?').summary.startswith('Yes')
    assert memory.ask('is the gate shut?').summary.startswith('Yes')
    assert memory.ask('did docking fail in the last hour?').verdict == 'none'
    assert memory.ask('what is the success rate of docking?').outcomes.failed == 1


def test_a_failure_that_outlasts_a_later_success_is_not_the_last_attempt(memory, clock):
    memory.remember('dock failed', subject='dock', outcome='failed', pinned=True)
    clock.time += 60
    memory.remember('docked', subject='dock', outcome='succeeded')
    crowd_out(memory, clock)
    assert memory.ask('did the last docking work?').verdict == 'uncertain'
    assert memory.ask('has docking ever failed?').summary.startswith('Yes')
