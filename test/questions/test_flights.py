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


def cut_short(memory, at):
    text = 'flight started, and its end was not seen'
    return memory.remember(text, kind='action', subject='flight', stamp=START + at, source='/fmu')


@pytest.mark.parametrize(
    'question', ['How long was the last flight?', 'Did the last flight succeed?']
)
def test_the_last_flight_may_be_one_whose_log_ends_in_the_air(memory, question):
    id = cut_short(memory, 800)
    answer = memory.ask(question)
    assert answer.hits[0].episode.id == id and 'no outcome' in answer.summary


def test_a_flight_with_no_outcome_is_counted_but_an_older_one_is_not_the_last(memory):
    cut_short(memory, 200)
    assert memory.ask('How many flights were there?').count == 3
    assert memory.ask('How many flights failed?').count == 1
    assert memory.ask('When was the last flight?').hits[0].episode.outcome == 'failed'


def test_a_landing_and_the_state_that_follows_count_once(memory):
    memory.remember('Landed', kind='event', subject='landing', stamp=START + 60)
    assert memory.ask('How many times did you land?').count == 1
