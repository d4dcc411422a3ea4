"""Questions about what an autopilot's topics leave in memory."""

import pytest
from robot import START


@pytest.fixture
def memory(open_memory, clock):
    clock.time = START + 1000
    memory = open_memory(clock=clock)
    for at, outcome in ((0, 'succeeded'), (500, 'failed')):
        times = {'stamp': START + at, 'last_seen': START + at + 60}
        memory.remember(f'flight {outcome}', subject='flight', outcome=outcome, **times)
    for subject, state in (('motors', 'disarmed'), ('drone', 'landed'), ('failsafe', 'inactive')):
        memory.remember(f'{subject} is {state}', subject=subject, state=state)
    return memory


@pytest.mark.parametrize('question', ['When was the last flight?', 'How long was the last flight?'])
def test_the_last_flight_may_be_one_that_failed(memory, question):
    assert memory.ask(question).hits[0].episode.outcome == 'failed'


@pytest.mark.parametrize('question', ['Is the drone armed?', 'Are you flying?'])
def test_a_state_of_the_robot_itself_is_found_by_its_value(memory, question):
    answer = memory.ask(question)
    assert answer.verdict == 'found' and answer.summary.startswith('No: ')


def test_a_report_that_something_is_inactive_is_no_occurrence_of_it(memory):
    assert not memory.ask('Was there a failsafe?').summary.startswith('Yes')
