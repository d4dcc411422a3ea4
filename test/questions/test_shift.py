"""Questions about a shift whose truth is known, with the text model and without it."""

import numpy as np
import pytest
from detector_scenes import Scene, pallet
from robot import START

from memory_node import Config, Memory, Pose
from memory_node.encoders.text import TextEncoder
from memory_node.memory import engine_of

NOW = START + 620
PLACES = {'kitchen': (0, 0), 'hall': (30, 0), 'garage': (60, 0), 'attic': (0, 40)}
DRIVE = {'kind': 'event', 'subject': 'drive'}
OBSTACLE = {'kind': 'event', 'subject': 'obstacle'}
HISTORY = {
    10: {'text': 'A red mug on the counter'},
    20: {'text': 'A forklift'},
    100: {**DRIVE, 'text': 'Stuck: not moving', 'valence': -0.9},
    130: {**DRIVE, 'text': 'Moving again', 'valence': 0.2},
    200: {**OBSTACLE, 'text': 'Obstacle near', 'labels': ['obstacle'], 'valence': -0.5},
    240: {**OBSTACLE, 'text': 'Obstacle cleared', 'labels': ['obstacle_cleared'], 'valence': 0.2},
    300: {'text': 'Oil spill on the floor; maintenance has been told'},
    310: {'text': 'A blue mug'},
    560: {'text': 'docked', 'subject': 'dock', 'outcome': 'succeeded'},
    590: {'text': 'lost the marker', 'subject': 'dock', 'outcome': 'failed'},
}


@pytest.fixture(scope='module', params=['minilm', 'none'])
def shift(request, tmp_path_factory, has_models):
    if request.param != 'none' and not has_models:
        pytest.skip('the models are absent; run memctl models')
    config = Config(text_model=request.param, image_model='none')
    with Memory.open(tmp_path_factory.mktemp('shift'), config, clock=lambda: NOW) as memory:
        for name, (x, y) in PLACES.items():
            memory.remember(kind='place', subject=name, pose=Pose(x, y), extent=3, stamp=START)
        for t in np.arange(0, 620.1, 0.5).tolist():
            engine_of(memory).writer.add_pose(START + t, Pose(min(t, 600) / 10, 0), None)
        for t, fields in HISTORY.items():
            memory.remember(stamp=START + t, pose=Pose(t / 10, 0), **fields)
        memory.flush()
        yield memory


@pytest.mark.parametrize(
    ('question', 'starts'),
    [
        ('Where are you?', 'In garage, at (60.0, 0.0)'),
        ('Where were you 5 minutes ago?', 'In hall, at (32.0, 0.0)'),
        ('Where were you when you got stuck?', 'At (10.0, 0.0)'),
        ('How far did you drive?', '60 m'),
        ('Did you drive more than 100 m?', 'No: 60 m'),
        ('Have you been in the hall?', 'Yes: the robot was in hall'),
        ('Are you in the hall?', 'No: in garage'),
        ('Which places have you not been to?', 'Not yet visited: attic'),
        ('Where did you go after the hall?', 'garage'),
        ('Did the last docking attempt work?', 'No: the last attempt failed'),
        ('Did every docking attempt work?', 'No: of 2 attempts'),
        ('How long were you stuck?', 'For 30 s'),
        ('Are you still stuck?', 'No: "Moving again"'),
        ('Where was the last obstacle?', 'At (20.0, 0.0) in map: "Obstacle near"'),
        ('Which room is the red mug in?', 'In kitchen'),
        ('wheres the forklfit', 'In kitchen'),
        ('Have you seen a mug outside the kitchen?', 'Yes: "A blue mug"'),
        ('Have you seen a mug other than the blue one?', 'Yes: "A red mug'),
    ],
)
def test_the_answer_comes_first_in_the_form_that_was_asked(shift, question, starts):
    answer = shift.ask(question)
    assert answer.verdict == 'found' and answer.summary.startswith(starts), answer.summary


@pytest.mark.parametrize(
    ('question', 'says'),
    [
        ('Is it wet outside?', 'wet'),
        ('Is the forklift electric?', 'electric'),
        ('Has the spill been cleaned up?', 'cleaned'),
        ('Who saw the forklift?', 'does not say'),
        ('Why did the spill happen?', 'No cause'),
        ('Did you bump into anything?', 'no IMU'),
        ('What is your battery level?', 'no reading'),
        ('How far did you drive in reverse?', 'reverse'),
        ('What was the average distance that you drove?', 'average'),
    ],
)
def test_what_memory_cannot_show_is_uncertain_and_says_why(shift, question, says):
    answer = shift.ask(question)
    assert (answer.verdict, says in answer.summary) == ('uncertain', True), answer.summary
    assert not answer.summary.startswith(('Yes', 'No:', 'No.'))


@pytest.mark.parametrize(
    'question',
    ['Have you been in the attic?', 'Have you seen a red mug outside the kitchen?'],
)
def test_a_no_is_given_where_memory_could_know(shift, question):
    answer = shift.ask(question)
    assert answer.verdict != 'found' and not any(hit.matches for hit in answer.hits)
    assert 'attic' not in question or answer.summary.startswith('No.')


def test_going_to_a_place_fills_the_goal(shift):
    assert shift.ask('Take me to the attic').goal == Pose(0, 40)


@pytest.mark.parametrize(
    'question', ['Where did I last see a mug?', 'Is there a lift truck?', 'How far did you drive?']
)
def test_ask_embeds_at_most_two_texts_more_than_its_typed_call(shift, monkeypatch, question):
    texts = []
    for name in ('embed_query', 'embed_phrase'):
        real = getattr(TextEncoder, name)

        def spy(encoder, text, real=real):
            texts.append(str(text))
            return real(encoder, text)

        monkeypatch.setattr(TextEncoder, name, spy)
    assert shift.ask(question).summary
    typed = 0 if 'drive' in question else 1  # A text that comes again is cached.
    assert len(set(texts)) <= typed + 2


def test_things_are_asked_about_through_their_objects(memory):
    for name, x, y in (('bay', 3, -1), ('lane', 3, 1.6)):
        memory.remember(kind='place', subject=name, pose=Pose(x, y), extent=1)
    Scene(memory).stand(4, pallet(3, -1)).stand(12, pallet(3, 1.6)).changes()
    for question, starts in {
        'Which area is the pallet in?': 'The pallet is in lane',
        'Is the pallet in the bay?': 'No',
        'Did anything move?': 'Yes: pallet moved',
        'Where was the pallet before it moved?': 'The pallet was in bay',
        'What is in the lane?': '1 pallet',
        'How many pallets are there?': '1 is known',
    }.items():
        assert memory.ask(question).summary.startswith(starts), question
    assert memory.ask('Who moved the pallet?').verdict == 'uncertain'
    assert memory.ask('Take me to the pallet').goal is not None


def test_what_a_note_says_of_one_place_is_not_said_of_another(memory):
    for name, y in (('north lane', 10), ('south lane', 0)):
        memory.remember(kind='place', subject=name, pose=Pose(0, y), extent=2)
    memory.remember('The north lane is flooded; going round by the south lane', pose=Pose(0, 10))
    assert memory.ask('Is the north lane flooded?').summary.startswith('Yes')
    assert memory.ask('Is the south lane flooded?').verdict == 'uncertain'


def test_a_time_that_memory_does_not_cover_is_not_denied(shift):
    assert shift.ask('Did you see a mug the day before yesterday?').verdict == 'uncertain'


def test_the_latest_sighting_is_found_however_it_is_worded_and_whoever_asks(memory):
    memory.remember('Noticed a mop', pose=Pose(1, 0), stamp=START)
    memory.remember('Came upon a mop', pose=Pose(2, 0), stamp=START + 10)
    memory.remember('A bucket beside a mop', pose=Pose(3, 0), stamp=START - 10)
    for question in ('Where did you last see a mop?', 'Sam asks where you last saw a mop'):
        assert memory.ask(question).hits[0].episode.text == 'Came upon a mop'
