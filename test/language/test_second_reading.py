import json
from dataclasses import replace

import pytest
from language.shift import UNSURE, read_again, record_shift

from memory_node import Pose
from memory_node.memory import engine_of


def call(name, about, place='', order='relevance'):
    return {'call': name, 'about': about, 'place': place, 'order': order}


@pytest.fixture
def memory(open_with_model):
    return open_with_model()


@pytest.fixture
def ids(memory, clock):
    return record_shift(memory, clock())


@pytest.fixture
def read_as(memory, server, ids):
    def read(question, reply, *local, **options):
        server.replies[question] = reply
        return read_again(memory, question, *local, **options)

    return read


def stands(answer):
    (why,) = answer.skipped
    return why.startswith('language model: ') and replace(answer, skipped=()) == UNSURE


@pytest.mark.parametrize(
    ('question', 'reply', 'first'),
    [
        ('is the roller door still open', call('state', 'roller door'), 'closed'),
        ('what went wrong with docking?', call('lesson', 'dock'), 'failed'),
        ('Was there a spill in the loading bay?', call('recall', 'spill', 'loading bay'), 'spill'),
        ('when did you last see oil', call('recall', 'oil', order='latest'), 'spill'),
        ('did you see oil in the last hour', call('recall', 'oil'), 'spill'),
    ],
)
def test_a_call_that_accounts_for_the_question_gives_its_own_answer(
    read_as, ids, question, reply, first
):
    answer = read_as(question, reply)
    assert (answer.verdict, answer.hits[0].episode.id) == ('found', ids[first])
    assert answer.understood.startswith(f'language model: {reply["call"]}(')
    assert answer.summary.startswith('The language model read the question as')


def test_the_summary_and_the_results_are_those_of_the_call(read_as, memory):
    answer, own = (
        read_as('whereabouts is the ladder', call('locate', 'ladder')),
        memory.locate('ladder'),
    )
    assert answer.summary.endswith(own.summary)
    assert (answer.verdict, answer.goal, answer.count) == ('found', own.goal, 1)
    answer = read_as('how reliable is docking', call('outcomes', 'dock'))
    assert (answer.verdict, answer.outcomes) == ('found', memory.outcomes('dock'))


def test_the_robots_own_story_is_sure_only_of_the_parts_that_are_known(read_as, memory, clock):
    for second in range(10):
        clock.time += 1
        engine_of(memory).writer.add_pose(clock(), Pose(second, 0), None)
    answer = read_as('whereabouts are you', call('situation', 'robot'))
    assert answer.verdict == 'found'
    assert answer.summary.endswith(memory.situation().summary)
    answer = read_as('how far did you drive', call('story', ''))
    assert answer.verdict == 'found'
    assert answer.summary.endswith(memory.story().summary)
    for question in ('how is your battery', 'where is the forklift'):
        assert read_as(question, call('situation', '')).verdict == 'uncertain'
    assert read_as('what happened there', call('story', '')).verdict == 'uncertain'


@pytest.mark.parametrize(
    ('question', 'reply', 'doubt'),
    [
        ('Was it wet outside?', call('recall', 'wet'), '"outside"'),
        ('Was it wet outside?', call('recall', 'wet outside'), '"outside"'),
        ('Where is the red ladder?', call('locate', 'ladder'), 'leaves out "red"'),
        ('Where is the other ladder?', call('locate', 'ladder'), 'leaves out "other"'),
        ("When wasn't the floor wet?", call('recall', 'floor wet'), 'leaves out "not"'),
        ('Where is the forklift?', call('locate', 'ladder'), 'adds "ladder"'),
        ('Is roller door 2 open?', call('state', 'roller door'), 'leaves out "2"'),
        ('Was the roller door open?', call('state', 'roller door'), 'leaves out "was"'),
        ('Who closed the roller door?', call('state', 'roller door'), 'leaves out "who"'),
        ('Is the roller door open?', call('recall', 'roller door open'), 'matched only loosely'),
        ('Did the last docking work?', call('recall', 'docking work', order='latest'), '"last"'),
        ('When did you first see oil?', call('recall', 'oil', order='latest'), '"first"'),
        ('Was it wet in the loading bay?', call('recall', 'wet'), '"loading", "bay"'),
        ('Was the roller door open until 2 minutes ago?', call('state', 'roller door'), 'end of'),
        ('the dock', call('lesson', 'dock'), 'may not be the kind of question'),
    ],
)
def test_a_misreading_stays_uncertain_and_says_what_is_in_doubt(read_as, question, reply, doubt):
    answer = read_as(question, reply)
    assert answer.verdict == 'uncertain'
    assert answer.summary.startswith(UNSURE.summary)
    assert doubt in answer.summary
    assert 'language model, in doubt' in answer.understood


def test_a_doubtful_reading_adds_its_hits_behind_the_best_local_one(read_as, memory, ids):
    local = replace(memory.recall('wet', order='latest'), verdict='uncertain')
    answer = read_as('anything slippery?', call('recall', 'oil'), local)
    assert [hit.episode.id for hit in answer.hits] == [ids['wet'], ids['spill']]


@pytest.mark.parametrize(
    'reply',
    [
        'Yes, certainly!',
        [],
        call('forget', 'oil'),
        call('none', ''),
        call('recall', ''),
        call('recall', 'the'),
        call('lesson', '*'),
        call('recall', 'x' * 300),
        call('recall', ['oil']),
        call('recall', 'oil', 'the moon'),
        call('recall', 'oil', order='nearest'),
        call('recall', 'oil') | {'verdict': 'found'},
        call('recall', 'oil') | {'namespaces': ['secret']},
        call('state', 'oil'),
        call('route', 'oil'),
    ],
)
def test_nonsense_and_calls_that_find_nothing_leave_the_local_answer(read_as, reply):
    assert stands(read_as('did you see oil', reply))


def test_the_time_of_a_question_limits_the_call_whatever_the_model_says(read_as):
    assert stands(read_as('did you see oil yesterday', call('recall', 'oil')))
    assert stands(
        read_as('was the roller door open in the last hour', call('state', 'roller door'))
    )


@pytest.mark.parametrize('fault', [500, 401, 'hang up', b'<html>', b'{}', 'silent', 'trickle'])
def test_a_server_that_fails_leaves_the_local_answer(read_as, server, fault):
    server.fault = fault
    assert stands(read_as('did you see oil', call('recall', 'oil'), deadline=0.3))


def test_a_sure_answer_or_no_time_left_makes_no_request(memory, server):
    for verdict in ('found', 'none'):
        sure = replace(UNSURE, verdict=verdict)
        assert read_again(memory, 'oil?', sure) is sure
    assert stands(read_again(memory, 'oil?', deadline=0))
    assert server.requests == []


def test_it_is_off_by_default(open_memory):
    assert read_again(open_memory(), 'oil?') is UNSURE


def test_other_namespaces_are_neither_read_nor_shown_to_the_model(read_as, memory, server):
    memory.remember(subject='vault', state='open', ns='secret')
    assert stands(read_as('is the vault open', call('state', 'vault'), namespaces=('default',)))
    known = json.loads(server.chats()[-1][-1]['content'])['known']
    assert known == {'places': ['loading bay'], 'states': ['roller door'], 'actions': ['dock']}


def test_a_second_reading_reinforces_nothing(read_as, memory):
    before = memory.recall('oil', reinforce=False).hits[0]
    assert read_as('did you see oil', call('recall', 'oil')).verdict == 'found'
    assert memory.recall('oil', reinforce=False).hits[0] == before
