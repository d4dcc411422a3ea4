"""`forget` takes an episode's words out of all that was derived from it."""

import itertools

import pytest

from memory_node import NotFoundError, Pose, consolidation
from memory_node.export.writing import export
from memory_node.memory import engine_of

HOUR = 3600


@pytest.fixture
def memory(open_memory, clock):
    return open_memory(clock=clock)


@pytest.fixture
def traces(store, tmp_path, memory):
    """Returns the files of an export that hold the secret."""
    folders = (tmp_path / f'out{n}' for n in itertools.count())

    def find():
        memory.flush()
        export(store, out := next(folders))
        return {file.stem for file in out.glob('*.jsonl') if b'zqx' in file.read_bytes().lower()}

    return find


@pytest.fixture
def retry(memory, clock):
    """Stores a failure and the attempts after it, of which the last succeeds."""

    def store(*reasonings, failure='door failed: locked', text='opened', subject='open door'):
        clock.time += 2 * HOUR
        ids = [memory.remember(failure, subject=subject, outcome='failed')]
        for left, reasoning in reversed(list(enumerate(reversed(reasonings)))):
            clock.time += 20
            said, outcome = (failure, 'failed') if left else (text, 'succeeded')
            ids.append(memory.remember(said, reasoning=reasoning, subject=subject, outcome=outcome))
        return ids

    return store


def test_a_procedure_is_restated_until_its_last_use_is_forgotten(memory, retry, traces):
    fixes = [retry('type zqxpin, then push')[1] for _ in range(4)]
    memory.consolidate()
    (before,) = memory.procedures()
    memory.approve(before.id, 'approved')
    memory.forget(fixes[0])
    (after,) = memory.procedures()
    assert (after.id, after.successes, after.level) == (before.id, 3, 'approved')
    assert fixes[0] not in after.evidence and '3 of 3' in memory.get(after.id).text
    memory.consolidate()
    assert memory.procedures()[0].successes == 3
    for id in fixes[1:]:
        memory.forget(id)
    assert not memory.procedures() and not traces()
    retry('type zqxpin, then push')
    assert memory.consolidate().procedures == 1  # Nobody has forgotten the procedure itself.


@pytest.mark.parametrize(
    ('first', 'at', 'stays'),
    [
        ({'text': 'opened for Zqx'}, 1, True),
        ({'tried': ['call zqx']}, 1, True),
        ({'failure': 'door failed: latch bolt locked zqx'}, 0, False),
        ({'failure': 'door failed: error 7, zqx', 'code': True}, 0, True),
        ({'fix': 'push green handle zqx'}, 1, False),
    ],
    ids=['check', 'correction', 'trigger', 'trigger with a code', 'step'],
)
def test_words_go_though_their_episode_is_no_longer_listed(memory, retry, traces, first, at, stays):
    usual = {'failure': 'door failed: latch bolt locked', 'fix': 'push green handle', 'tried': []}
    first = dict(first)
    usual |= {'failure': 'door failed: error 7'} if first.pop('code', False) else {}
    runs = [usual | first, *(dict(usual) for _ in range(14))]
    secret, *_ = (retry(*given.pop('tried'), given.pop('fix'), **given)[at] for given in runs)
    memory.consolidate()
    (before,) = memory.procedures()
    assert 'zqx' in repr(before).lower() and secret not in before.evidence
    memory.forget(secret)
    assert not traces()
    assert [one.id for one in memory.procedures()] == [before.id] * stays


def test_words_that_were_amended_away_go_with_their_episode(memory, retry, traces):
    retry('push', text='opened zqx'), retry('push')
    memory.consolidate()
    first = memory.recall('zqx', outcome='succeeded').hits[0].episode.id
    memory.amend(first, text='opened')
    memory.forget(first)
    assert not traces()


def test_another_episode_takes_nothing_from_a_procedure(memory, retry, clock):
    ids = retry('push')
    memory.consolidate()
    before = memory.procedures()
    for id in ids:
        engine_of(memory).writer.discard(id)
    clock.time += HOUR
    memory.forget(memory.remember('push the trolley to open door 4'))
    assert memory.procedures() == before


def test_forgetting_a_failure_does_not_bring_an_approval_back(memory, retry):
    for _ in range(3):
        retry('push')
    memory.approve(memory.consolidate().concluded[0], 'approved')
    failed = retry('push', 'pull')[1]
    memory.consolidate()
    memory.forget(failed)
    assert {one.level for one in memory.procedures()} <= {'observed', 'suggested'}


def work(memory, clock, subject='dock', **of_failures):
    """Store six days of actions, and return the ids of those that failed, all at one hour."""
    failed = []
    for hour in range(6 * 24):
        clock.time += HOUR
        if hour % 24 == 5:
            fields = {'subject': subject, 'outcome': 'failed', **of_failures}
            failed += memory.remember_many(
                {'stamp': clock.time + n * 700 - 1400, **fields} for n in range(2)
            )
        else:
            memory.remember(subject=subject, outcome='succeeded', pose=Pose(0, 0), durable=False)
    return failed


def insights(memory):
    return [hit.episode for hit in memory.recall(kinds='insight').hits]


def test_an_insight_is_withdrawn_and_drawn_again_without_what_it_counted(memory, clock):
    work(memory, clock)
    memory.consolidate()
    (before,) = insights(memory)
    memory.forget(memory.remember('a note'))
    assert insights(memory) == [before]
    memory.forget(memory.recall(outcome='succeeded', order='latest').hits[0].episode.id)
    assert not insights(memory)
    memory.consolidate()
    (after,) = insights(memory)
    totals = (
        int(o.attributes['total']) + int(o.attributes['other_total']) for o in (before, after)
    )
    assert list(totals) == [150, 149]


def test_an_event_leaves_no_insight(memory, clock, traces):
    start, ids = clock.time, []
    work(memory, clock)
    for day in range(6):
        for minutes in (0, 15, 30):
            stamp = start + (24 * day + 12) * HOUR + 60 * minutes
            ids.append(memory.remember('Zqx waves', kind='event', stamp=stamp, pose=Pose(40, 0)))
    memory.consolidate()
    assert any('Zqx' in one.text for one in insights(memory))
    for id in ids:
        memory.forget(id)
    assert not traces() and insights(memory)


def test_a_place_leaves_the_tallies_the_trends_and_the_insights(memory, clock, traces):
    place = memory.remember(kind='place', subject='zqx room', pose=Pose(30, 0))
    failed = work(memory, clock, pose=Pose(30, 0))
    engine_of(memory).writer.discard(failed[0])
    memory.consolidate()
    assert traces() == {'episodes', 'figures'}
    memory.forget(place)
    assert not traces()
    memory.forget(failed[1])
    assert memory.outcomes('dock').failed == 11


def test_an_action_leaves_no_tally_and_no_trend(memory, clock, traces):
    ids = [memory.remember(subject='visit zqx', outcome='failed') for _ in range(12)]
    assert 'figures' in traces()
    for id in ids:
        memory.forget(id)
    assert not traces()


def test_an_object_and_its_changes_lose_the_name(memory, clock, traces):
    ids = []
    for text, x in (('zqx 7', 0), ('zqx 7', 9), ('zqx 7 is gone', 9)):
        clock.time += HOUR
        ids.append(memory.remember(text, target=Pose(x, 0)))
    assert memory.recall(kinds='change').count
    for id in ids:
        memory.forget(id)
    assert not traces()


@pytest.mark.parametrize('after', range(1, 6))
def test_a_cycle_concludes_nothing_from_what_is_forgotten_meanwhile(memory, retry, traces, after):
    secret, slices = retry('type zqxpin')[1], itertools.count(1)

    def forget_once():
        if next(slices) == after:
            memory.forget(secret)

    assert not consolidation.run(engine_of(memory), forget_once).finished
    with pytest.raises(NotFoundError):
        memory.get(secret)
    assert not traces()
