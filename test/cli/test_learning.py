import pytest

from memory_node import Pose


@pytest.fixture
def failure(open_memory, clock):
    """The id of the last of three failures that were each fixed the same way."""
    with open_memory(clock=clock, use_sim_time=True) as memory:
        for _ in range(3):
            clock.time += 5000
            dock = {'subject': 'dock', 'pose': Pose(1, 2)}
            failure = memory.remember('Docking failed: lost marker', outcome='failed', **dock)
            clock.time += 20
            memory.remember('Docked after backing up', outcome='succeeded', **dock)
    return failure


def test_a_procedure_is_learnt_listed_and_approved(memctl, failure):
    assert 'No procedure' in memctl('procedures')[1]
    (id,) = memctl('consolidate', '--json')[1]['concluded']
    assert memctl('procedures', 'dock', '--json')[1]['procedures'][0]['steps'] == ['backing up']
    assert 'NAME=VALUE' in memctl('approve', id, 'automatic', '--bound', 'slow')[2]
    assert 'not a procedure' in memctl('approve', failure, 'approved')[2]
    assert memctl('approve', id, 'automatic', '--bound', 'speed=0.2')[0] == 0
    shown = memctl('procedures')[1]
    assert 'automatic' in shown and 'speed=0.2' in shown


def test_reminders_and_feedback(memctl, failure):
    answer = memctl('reminders', '--here', '1,2', '--json')[1]
    assert answer['summary'] == 'dock failed here 3 times this week.'
    assert memctl('feedback', failure, 'misled')[0] == 0
    after = memctl('reminders', '--doing', 'dock', '--json')[1]
    assert after['hits'][0]['reliability'] < answer['hits'][0]['reliability']


def test_consolidating_makes_no_store(memctl, store):
    assert memctl('consolidate')[0] == 1
    assert not store.exists()
