import contextlib
import math
import random
from datetime import datetime

import pytest

from memory_node import Config, InvalidInputError, Memory, Pose
from memory_node.memory import engine_of
from memory_node.questions import when

NOW = datetime(2026, 3, 11, 16, 0).timestamp()  # A Wednesday
HOUR = 3600
HERE = Pose(0, 0)
HISTORY = [
    {'kind': 'place', 'subject': 'charger', 'pose': Pose(50, 0), 'extent': 1, 'text': 'Charger'},
    {'text': 'first pallet', 'pose': Pose(20, 0), 'ago': 60 * HOUR},
    {'text': 'pallet from yesterday', 'pose': Pose(53, 0), 'ago': 20 * HOUR},
    {'text': 'pallet at hand', 'pose': Pose(1, 0), 'ago': 5 * HOUR},
    {'text': 'newest pallet', 'pose': Pose(30, 0), 'ago': 2 * HOUR},
    {'text': 'pallet jack', 'pose': Pose(30, 0), 'ago': 1.5 * HOUR},
    {'text': 'first aid kit, old', 'ago': 9 * HOUR},
    {'text': 'first aid kit, new', 'ago': 8 * HOUR},
    {'text': 'shut', 'subject': 'north corridor', 'state': 'blocked', 'ago': 22 * HOUR},
    {'text': 'reopened', 'subject': 'north corridor', 'state': 'clear', 'ago': 3 * HOUR},
    {'text': 'stale', 'subject': 'door 2', 'state': 'open', 'valid_for': 60, 'ago': 7 * HOUR},
    {'text': 'glare', 'subject': 'dock', 'outcome': 'failed', 'ago': 4 * HOUR},
    {'text': 'same again', 'subject': 'dock', 'outcome': 'failed', 'ago': 3.9 * HOUR},
    {'text': 'slower', 'subject': 'dock', 'outcome': 'succeeded', 'ago': 3.8 * HOUR},
    {'text': 'bump', 'pose': Pose(2, 0), 'ago': 0.5 * HOUR},
    {'text': 'drove', 'subject': 'go', 'outcome': 'succeeded', 'pose': Pose(50, 0), 'ago': 1700},
]


@pytest.fixture(scope='module')
def asked(tmp_path_factory):
    config = Config(text_model='none', image_model='none')
    with Memory.open(tmp_path_factory.mktemp('asked'), config, clock=lambda: NOW) as memory:
        for fields in HISTORY:
            fields = dict(fields)
            memory.remember(stamp=NOW - fields.pop('ago', 99 * HOUR), **fields)
        yield lambda question, here=HERE: memory.ask(question, here=here)


@pytest.mark.parametrize(
    ('question', 'call'),
    [
        ('Where did I last see a pallet?', 'recall'),
        ('When was the north corridor last blocked?', 'recall'),
        ('Is the north corridor still blocked?', 'state'),
        ('What did I try when docking last failed, and what worked?', 'lesson'),
        ('How often did docking work today?', 'outcomes'),
        ('How do I get to the charger?', 'route'),
        ('What happened right after the bump?', 'context'),
    ],
)
def test_a_question_is_answered_by_the_call_that_a_user_would_make(
    asked, monkeypatch, question, call
):
    real, results = getattr(Memory, call), []

    def spy(*args, **kwargs):
        results.append(real(*args, **kwargs))
        return results[-1]

    monkeypatch.setattr(Memory, call, spy)
    answer = asked(question)
    assert answer.verdict == 'found' and answer.understood.startswith(call)
    if call == 'recall':
        assert answer.hits[0].episode in [hit.episode for hit in results[-1].hits]
    elif call == 'context':
        assert [hit.episode for hit in answer.hits] == results[-1].after
    else:
        assert getattr(answer, call) is results[-1]


@pytest.mark.parametrize(
    ('question', 'first'),
    [
        ('Where did I last see a pallet?', 'newest pallet'),
        ('when was the most recent PALLET sighting', 'newest pallet'),
        ('Could you tell me when we first came across pallets?', 'first pallet'),
        ('Which pallet is closest to me?', 'pallet at hand'),
        ('nearest pallet to the charger', 'pallet from yesterday'),
        ('Did I see a pallet yesterday?', 'pallet from yesterday'),
        ('Was there a pallet near the charger?', 'pallet from yesterday'),
        ('Any pallets within ten feet of (19, 0)?', 'first pallet'),
        ('What is within 1 m of the pallet jack?', 'pallet jack'),
        ('Where did I last see the first aid kit?', 'first aid kit, new'),
        ('What happened within 3 m of here in the last hour?', 'bump'),
        ('Is the north corridor still blocked?', 'reopened'),
        ('Was the north corridor blocked 10 hours ago?', 'shut'),
        ('When was the north corridor last blocked?', 'shut'),
        ('When did docking last fail?', 'same again'),
        ('What did I try when docking last failed, and what worked?', 'glare'),
        ('How did we fix the glare problem?', 'glare'),
        ('What happened right after the bump?', 'drove'),
        ('How do I get to the charger?', 'drove'),
        ('Where is the charger?', 'Charger'),
        ('Any pallet in the vicinity of the charger?', 'pallet from yesterday'),
        ("What didn't work when docking?", 'same again'),
        ('What do you know about pallets?', 'newest pallet'),
    ],
)
def test_the_first_hit_answers(asked, question, first):
    answer = asked(question)
    assert (answer.verdict, answer.hits[0].episode.text) == ('found', first), answer.understood


@pytest.mark.parametrize(
    ('question', 'count'),
    [
        ('How many pallets have I seen?', 4),
        ('How many times did I see a pallet today?', 2),
        ('How often did docking fail?', 2),
        ('Count the giraffes.', 0),
    ],
)
def test_how_many_counts_all_matches(asked, question, count):
    assert asked(question).count == count


def test_the_answer_carries_the_typed_result_and_how_it_was_understood(asked):
    state = asked('Is the north corridor still blocked?')
    assert (state.understood, state.summary[:3]) == ("state('north corridor')", 'No:')
    lesson = asked('What worked when docking failed?')
    assert [hit.episode.text for hit in lesson.hits] == ['glare', 'same again', 'slower']
    assert asked('What is the success rate of docking?').outcomes.success_rate == 1 / 3


@pytest.mark.parametrize(
    ('question', 'verdict', 'says'),
    [
        ('Have I seen a giraffe?', 'none', 'Nothing'),
        ('Is there a giraffe near the pallet?', 'uncertain', 'nothing of "giraffe"'),
        ('Have I seen an old and rusty giraffe?', 'none', 'Nothing'),
        ('Did I see a pallet within 2 m of (90, 90)?', 'uncertain', 'never been there'),
        ('Is door 2 open?', 'uncertain', 'unknown'),
        ('Is door 3 open?', 'none', 'Nothing'),
        ('When did I last espy a pallet?', 'uncertain', 'nothing of "espy"'),
        ('pallet jack', 'found', '"pallet jack"'),
    ],
)
def test_it_says_what_it_does_not_know(asked, question, verdict, says):
    answer = asked(question)
    assert (answer.verdict, says in answer.summary) == (verdict, True), answer.summary


def test_here_is_never_taken_for_the_origin(asked):
    answer = asked('What happened here?', here=None)
    assert (answer.verdict, answer.hits) == ('uncertain', [])


@pytest.mark.parametrize(
    ('words', 'since', 'until'),
    [
        ('in the last hour', -1, None),
        ('over the past two and a half hours', -2.5, None),
        ('in the last half an hour', -0.5, None),
        ('during the last 90 min', -1.5, None),
        ('today', -16, 8),
        ('yesterday afternoon', -28, -22),
        ('the day before yesterday', -64, -40),
        ('since 2:30 pm', -1.5, None),
        ('before Monday', None, -64),
        ('between 9 am and noon yesterday', -31, -28),
        ('more than twenty-four hours ago', None, -24),
        ('on March 10th', -40, -16),
        ('on the 9th of March 2026', -64, -40),
        ('since 8 this morning', -8, None),
        ('yesterday between 11 and 2 pm', -29, -26),
        ('yesterday evening at 8', -20.25, -19.75),
        ('on February 31', None, None),
        ('at 25:70', None, None),
    ],
)
def test_times_are_read_on_the_local_clock(words, since, until):
    found, _ = when.take(f'any pallet {words}?', NOW)
    hours = [None if t is None else round((t - NOW) / HOUR, 3) for t in (found.since, found.until)]
    assert hours == [since, until]


def test_no_jumble_of_words_raises_anything_but_a_refusal(asked):
    pick = random.Random(0)
    words = (
        'what where when how many last first nearest before after within of to from near here the '
        'a pallet charger dock failed worked north corridor still is 3 m km hours ago since '
        'between and yesterday 9999-99-99 0001-01-01 12:00 999999999999 years (1, 2) lat 95 '
        "lon 7 way rate ? , - ' 托盘 \0 half get do I İ ſ"  # noqa: RUF001
    )
    parts = words.split(' ')
    answered = 0
    for _ in range(3000):
        with contextlib.suppress(InvalidInputError):
            answered += bool(asked(' '.join(pick.choices(parts, k=pick.randint(1, 9)))).summary)
    assert answered > 2900


@pytest.mark.parametrize('question', ['How do I get to the {}hall?', 'What fixed the {}robot?'])
def test_a_name_that_is_too_long_to_be_stored_is_answered_and_not_refused(memory, question):
    answer = memory.ask(question.format('big red ' * 45))
    assert answer.verdict != 'found' and answer.hits == []


@pytest.mark.parametrize('question', ['What happened before the spill?', 'What caused the spill?'])
def test_a_reader_that_lags_has_no_hits_for_what_its_writer_removed(open_memory, question):
    writer = open_memory()
    spill = writer.remember('a spill')
    reader = open_memory(read_only=True)
    engine_of(reader).reader._reload_after = math.inf  # As after a slow reload
    writer.forget(spill)
    assert reader.ask(question).hits == []


def test_a_battery_is_not_low_by_a_report_that_no_longer_holds(open_memory, models):
    memory = open_memory(text_model=models['text_model'])
    for state in ('low', 'full'):
        memory.remember(subject='battery', state=state)
    assert memory.ask('Did you have a low battery?').summary.startswith('Yes')
    assert not memory.ask('Do you have a low battery?').summary.startswith('Yes')
