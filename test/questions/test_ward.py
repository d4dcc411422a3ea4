"""A hospital robot's round whose truth is known: its motion, goals, notes and other wordings."""

import numpy as np
import pytest
from detector_scenes import Scene, pallet
from robot import START

from memory_node import Config, Memory, Pose
from memory_node.memory import engine_of

NOW = START + 200
PLACES = {'pharmacy': (0, 0), 'ward 3': (30, 0), 'laundry': (90, 0), 'morgue': (90, 30)}
# It waits, drives at 0.5 m/s, stands for 40 s, drives at 1 m/s, and stands to the end.
TIMES, XS = (0, 10, 70, 110, 170, 200), (0, 0, 30, 30, 90, 90)
GOALS = (
    ('ward 3', 10, 70, 'succeeded'),
    ('morgue', 80, 100, 'failed'),
    ('laundry', 110, 170, 'succeeded'),
    ('morgue', 180, 185, 'canceled'),
)
EPISODES = {
    20: {'text': 'A stretcher'},
    40: {'text': 'A puddle by the sluice', 'kind': 'note'},
    50: {'text': 'A fire blanket, and no smoke', 'kind': 'note'},
    60: {'text': 'The lift is out; going round by the ramp', 'kind': 'note'},
    130: {'text': 'Impact', 'kind': 'event', 'labels': ['impact'], 'importance': 0.9},
}


def at(t):
    return Pose(float(np.interp(t, TIMES, XS)), 0)


@pytest.fixture(scope='module')
def ask(tmp_path_factory, has_models):
    if not has_models:
        pytest.skip('the models are absent; run memctl models')
    config = Config(text_model='minilm', image_model='none')
    with Memory.open(tmp_path_factory.mktemp('ward'), config, clock=lambda: NOW) as memory:
        for name, (x, y) in PLACES.items():
            memory.remember(kind='place', subject=name, pose=Pose(x, y), extent=3, stamp=START)
        for t in np.arange(0, 200.1, 0.2).tolist():
            engine_of(memory).writer.add_pose(START + t, at(t), None)
        for name, since, until, outcome in GOALS:
            memory.remember(
                f'navigation to {name} {outcome}',
                kind='action',
                subject=name,
                outcome=outcome,
                labels=['navigation'],
                stamp=START + since,
                last_seen=START + until,
                pose=at(until),
            )
        for t, fields in EPISODES.items():
            memory.remember(stamp=START + t, pose=at(t), **fields)
        memory.flush()
        yield lambda question: memory.ask(question, here=at(200), reinforce=False)


@pytest.mark.parametrize(
    ('question', 'starts'),
    [
        ('What was your highest velocity?', '1.00 m/s at its fastest'),
        ('How fast do you drive on average?', '0.75 m/s on average while moving, and 0.45 m/s'),
        ('How fast were you going 160 seconds ago?', '0.50 m/s'),
        ('How fast were you going when you crashed?', '1.00 m/s'),
        ('Did you go faster than 2 m/s?', 'No: 1.00 m/s'),
        ('How long were you stationary?', 'Standing still for 80 s (40%)'),
        ('How much time did you spend driving?', 'Moving for 2.0 min (60%)'),
        ('What was your longest stop?', 'For 40 s in ward 3'),
        ('How many times did you stop?', '2 stops'),
        ('Are you moving?', 'No: standing still'),
        ('Is it stationary?', 'Yes: standing still'),
        ('How far did you drive on the first trip?', '30 m'),
        ('How far did you go in the first 40 seconds?', '15.0 m'),
        ('How far have you driven since you left ward 3?', '57 m'),
        ('What is the distance between the laundry and the morgue?', '30.0 m'),
        ('Which is nearer, ward 3 or the morgue?', 'Morgue, at 30.0 m'),
        ('Did you stay longer in the pharmacy or in ward 3?', 'ward 3, for 49 s; pharmacy'),
        ('List your errands', '4 attempts: 2 succeeded'),
        ('What was the third job?', '"navigation to laundry'),
        ('Which job came after the laundry?', '"navigation to morgue canceled'),
        ('Where are you sent most often?', 'Morgue: 2 of 4'),
        ('How many trips were scrapped?', '1 time'),
        ('Total time on all jobs?', 'For 2.4 min in all'),
        ('ward 3 visited?', 'Yes: the robot was in ward 3'),
        ('Did everything go smoothly?', 'No: 2 in all'),
        ('Any hazards?', 'Yes: Noted: "A puddle by the sluice"'),
        ('Why did you take a detour?', 'By its own account: "The lift is out'),
        ('umm where is the gurney, I have a patient waiting', 'At (5.0, 0.0)'),
    ],
)
def test_the_answer_has_the_right_value(ask, question, starts):
    answer = ask(question)
    assert answer.verdict == 'found' and answer.summary.startswith(starts), answer.summary


def test_a_handover_has_the_notes_of_trouble_and_no_others(ask):
    summary = ask('Give me a rundown of the round').summary
    assert 'puddle' in summary and 'blanket' not in summary


def test_a_synonym_is_owned_up_to(ask):
    assert ask('Where is the gurney?').summary.endswith('("gurney" was read as "stretcher".)')


@pytest.mark.parametrize(
    'question',
    [
        'Where should the stretcher be?',
        'How many jobs will you do?',
        'Where is the other robot?',
        'Is the laundry working?',
        'Where is the stretcher bearer?',
        'How fast was the stretcher going?',
        'Is the pharmacy safe?',
    ],
)
def test_a_question_close_to_one_that_memory_can_answer_is_not_taken_for_it(ask, question):
    assert ask(question).verdict == 'uncertain', ask(question).summary


def test_a_move_is_told_with_its_length(memory):
    Scene(memory).stand(4, pallet(3, -1)).stand(12, pallet(3, 1.6)).changes()
    assert 'it moved 2.6 m' in memory.ask('How far did the pallet move?').summary
