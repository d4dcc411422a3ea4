"""Questions that do not use the memory's own names and words. They are model-written."""

import pytest
from robot import START, Robot

from memory_node import Config, Memory, Pose
from memory_node.simulation.messages import odometry

NOW = 1_800_000_000.0
WORKSHOP = Pose(20, 0)
HISTORY = [
    {'kind': 'place', 'subject': 'old workshop', 'pose': WORKSHOP, 'extent': 3},
    {'kind': 'place', 'subject': 'north corridor', 'pose': Pose(40, 0)},
    {'text': 'A ladder in the corridor', 'pose': Pose(80, 0)},
    {'text': 'A rake', 'pose': WORKSHOP},
    {'text': 'A rake again', 'pose': Pose(60, 0)},
    {'text': 'The flag is torn'},
    {'text': 'Exit sign flickers'},
    {'text': 'Took the exit'},
    {'text': 'Repair kit on a shelf'},
    {'text': 'Person by the hedge'},
    {'text': 'Paper near a bin'},
    {'text': 'A hole in the fence'},
    {'text': 'A bale of hay'},
    {'text': 'Hay bale, wet'},
    {'text': 'Compass error'},
    {'text': 'Flew on by sight'},
    {'labels': ['fuel_truck']},
    {'subject': 'irrigation valve 3', 'state': 'open'},
    {'subject': 'irrigation valve 4', 'state': 'closed'},
    {'subject': 'main gate', 'state': 'open'},
    {'subject': 'main gate', 'state': 'closed for repairs', 'text': 'Gate chained'},
    {'subject': 'farm_track', 'state': 'blocked'},
    {'subject': 'service lift', 'state': 'out of order'},
    {'subject': 'vent_fan_2', 'state': 'off'},
    {'subject': 'room 204', 'state': 'vacant'},
    {'subject': 'deliver_towels', 'outcome': 'failed', 'text': 'Nobody in'},
    {'subject': 'deliver_towels', 'outcome': 'succeeded'},
    {'subject': 'NavigateToPose', 'outcome': 'failed'},
    {'subject': 'calibrate compass', 'outcome': 'failed'},
    {'subject': 'return to base', 'outcome': 'failed', 'text': 'Beacon glare'},
]


@pytest.fixture(scope='module')
def farm(tmp_path_factory):
    config = Config(text_model='none', image_model='none')
    with Memory.open(tmp_path_factory.mktemp('farm'), config, clock=lambda: NOW) as memory:
        memory.remember_many(
            {**fields, 'stamp': NOW - 60 * (len(HISTORY) - at)} for at, fields in enumerate(HISTORY)
        )
        yield memory


@pytest.mark.parametrize(
    ('question', 'starts'),
    [
        ('Is valve 3 open?', 'Yes: irrigation valve 3'),
        ('Is valve four open?', 'No: irrigation valve 4'),
        ('Did someone leave valve 3 open?', 'Yes: irrigation valve 3'),
        ('Is valve 3 not open?', 'irrigation valve 3 is open'),
        ('Is the gate shut?', 'Yes: main gate'),
        ('Is the track passable?', 'No: farm_track'),
        ("What's the track like?", 'farm_track is blocked'),
        ('Is the lift up and running?', 'No: service lift'),
        ('What is the status of the lift?', 'service lift is out of order'),
        ("What's wrong with the lift?", 'service lift is out of order'),
        ('Is fan 2 on?', 'No: vent_fan_2'),
        ('Any news on fan 2?', 'vent_fan_2 is off'),
        ('Is 204 free?', 'Yes: room 204'),
        ('Is the valve open?', 'That could mean irrigation valve 3 or irrigation valve 4.'),
    ],
)
def test_a_subject_may_be_named_in_part_and_its_state_in_other_words(farm, question, starts):
    assert farm.ask(question).summary.startswith(starts)


@pytest.mark.parametrize(
    ('question', 'understood'),
    [
        ('What worked when a towel delivery failed?', "lesson('deliver_towels')"),
        ("Why didn't the towel delivery work?", "lesson('deliver_towels')"),
        ('What did it take to deliver the towels?', "lesson('deliver_towels')"),
        ('How did I finally manage to deliver towels?', "lesson('deliver_towels')"),
        ('How do my deliveries go?', "outcomes('deliver_towels')"),
        ('Why did navigation fail?', "lesson('NavigateToPose')"),
        ('What fixed return to base?', "lesson('return to base')"),
        ('How did I deal with the glare?', "lesson('glare')"),
    ],
)
def test_an_action_may_be_named_in_part(farm, question, understood):
    answer = farm.ask(question)
    assert (answer.verdict, answer.understood) == ('found', understood)


@pytest.mark.parametrize(
    ('question', 'says'),
    [
        ('Was there a rake in the workshop?', '"A rake"'),
        ('Was there a ladder in the corridor?', 'A ladder'),
        ('Where is the flag?', 'The flag'),
        ('Where is the exit sign?', 'Exit sign'),
        ('Where is the repair kit?', 'Repair kit'),
        ('Did I see anyone?', 'Person'),
        ('Where is the bale of hay?', 'Hay bale'),
        ('Where is the fence hole?', 'A hole'),
        ('When was the last compass error?', 'Compass error'),
        ('How did I react to the compass error?', 'Flew on'),
        ('Where did the fuel truck go?', '(fuel_truck)'),
        ('When was the gate last shut?', 'Gate chained'),
    ],
)
def test_the_thing_is_told_from_the_words_around_it(farm, question, says):
    answer = farm.ask(question)
    assert (answer.verdict, says in answer.summary) == ('found', True), answer.summary


@pytest.mark.parametrize(
    'question',
    [
        'Is valve 7 open?',
        'Is the side gate open?',
        'Is the gate motor running?',
        'Is the valve open?',
        'Where is the clock?',
        'Where is the paper bin?',
        'What worked when ploughing failed?',
    ],
)
def test_a_look_alike_is_not_found(farm, question):
    assert farm.ask(question).verdict != 'found'


def test_typed_calls_take_a_name_in_part_unless_it_fits_several(farm):
    assert farm.state('valve 3').subject == 'irrigation valve 3'
    assert not farm.state('valve').known
    assert not farm.state('valve 3', namespaces=['other']).known
    assert farm.lesson('towels').subject == 'deliver_towels'


def test_a_quiet_place_is_not_summed_up_as_a_thing_unseen(memory):
    memory.remember(kind='place', subject='shed', pose=Pose(5, 0))
    robot = Robot(memory)
    for tick in range(100):
        robot.send('/odom', odometry(START + tick / 10, Pose(tick / 10, 0)), START + tick / 10)
    assert 'nothing happening' in memory.ask('What happened at the shed?').summary
    blind = memory.ask('Was there a rake at the shed?')
    assert blind.verdict == 'uncertain' and 'did not see it' in blind.summary
    memory.remember('A wheelbarrow', pose=Pose(1, 0))
    assert memory.ask('Was there a rake at the shed?').verdict == 'none'
