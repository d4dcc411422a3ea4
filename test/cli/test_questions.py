import wave

import numpy as np
import pytest

from memory_node import Pose
from memory_node.memory import engine_of

NASTY = '[/bold] \x1b[2J'


@pytest.fixture
def ids(open_memory):
    """A store of simulated time, whose writer stays open as a node's would."""
    gate = {'subject': 'gate', 'target': Pose(5, 0)}
    dock = {'kind': 'action', 'subject': f'dock {NASTY}', 'pose': Pose(20, 0)}
    episodes = [
        {'text': 'loading bay', 'kind': 'place', 'pose': Pose(20, 0), 'extent': 3},
        {'state': f'open {NASTY}', **gate},
        {'text': 'pallet', 'pose': Pose(0, 0)},
        {'text': 'drove', 'subject': 'go', 'outcome': 'succeeded', 'pose': Pose(20, 0)},
        {'text': f'too fast {NASTY}', 'outcome': 'failed', **dock},
        {'text': 'slowly', 'outcome': 'succeeded', **dock},
        {'state': 'closed', 'valid_for': 30, **gate},
    ]
    stamped = [episode | {'stamp': 100 * n + 100} for n, episode in enumerate(episodes)]
    return open_memory(use_sim_time=True).remember_many(stamped)


def test_each_call_answers_beside_a_writer_as_of_the_stores_last_moment(memctl, ids):
    def data(*words):
        return memctl(*words, '--json')[1]

    assert data('ask', 'Is', 'the gate still closed?')['state']['known']
    assert data('state', 'gate')['value'] == 'closed'
    assert data('state', 'gate', '--at', '2m')['value'].startswith('open')
    assert data('situation', '--at', '500')['place'] == 'loading bay'
    assert data('story', '--since', '450')['goals']['success_rate'] == 0.5
    assert data('lesson', 'dock')['fix']['text'] == 'slowly'
    assert data('lesson', 'go')['failure'] is data('route', 'attic')['action'] is None
    assert data('outcomes', 'dock', '--place', 'loading bay')['success_rate'] == 0.5
    assert data('attempts', 'dock', '--near', 'loading bay')['outcomes']['failed'] == 1
    assert data('route', 'loading', 'bay')['blocked_by'][0]['subject'] == 'gate'
    assert [e['id'] for e in data('context', ids[4], '-k', '1')['after']] == [ids[5]]
    assert data('recall', '--near', 'loading bay', '--outcome', 'failed')['count'] == 1


def test_here_is_the_last_known_position_unless_it_is_given(memctl, ids):
    question = 'What happened within 1 m of here?'
    assert 'last known position, (20.0, 0.0)' in memctl('ask', question)[1]
    assert 'last known' not in memctl('ask', 'Where is the pallet?')[1]
    given = memctl('ask', question, '--here', '-0.5,0', '--json')[1]
    assert (given['assumed_here'], given['hits'][0]['episode']['text']) == (None, 'pallet')


def test_locate_shows_the_nearest_thing_and_its_goal(memctl, open_memory):
    with open_memory(use_sim_time=True) as memory:
        for x in (0, 10):
            engine_of(memory).writer.add_pose(x + 1, Pose(x, 0), None)
            memory.remember('mug', pose=Pose(x, 0), target=Pose(x, 1), stamp=x + 1)
    assert 'goal: (10.0, 0.0) in map, heading 90' in memctl('locate', 'mug', '--here', '9,0')[1]
    found = memctl('locate', 'mug', '--here', '1,0', '--json')[1]
    assert (found['count'], found['goal']['x'], round(found['goal']['yaw'], 2)) == (2, 0, 1.57)
    assert memctl('locate', 'mug', '--near', '10,0', '--radius', '2', '--json')[1]['count'] == 1
    assert memctl('locate', 'giraffe', '--json')[1]['goal'] is None


def test_no_command_lets_text_be_markup_or_terminal_control(memctl, ids):
    for words in (
        *(['ask', f'Where is {NASTY}?'], ['state', 'gate'], ['lesson', 'dock'], ['outcomes']),
        *(['attempts', 'dock'], ['route', NASTY], ['context', ids[2]]),
        ['locate', NASTY],
        ['situation', '--at', '550'],
        ['story'],
    ):
        status, out, _ = memctl(*words)
        assert (status, '[/bold]' in out, '\x1b' in out) == (0, True, False), words


@pytest.mark.parametrize(
    ('words', 'cause'),
    [
        (['ask', ' '], 'empty'),
        (['ask', 'x', '--here', '1,2', '--geo', '3,4'], 'not both'),
        (['state', 'gate', '--at', 'noon'], 'not a time'),
        (['context', 'nope'], 'nope'),
        (['recall', '--near', 'attic'], 'attic'),
        (['recall', '--near', '1,2,3,4'], 'X,Y'),
        (['recall', '--audio', __file__], 'WAV'),
        (['lesson'], 'subject'),
    ],
)
def test_a_bad_question_fails_in_one_line(memctl, ids, words, cause):
    status, out, err = memctl(*words)
    assert (bool(status), out, err.count('\n'), cause in err) == (True, '', 1, True), err


def test_a_sound_is_found_by_its_file_and_by_example(memctl, tmp_path):
    stored = []
    for n, hertz in enumerate((200, 3000, 200)):
        with wave.open(str(tmp_path / f'{n}.wav'), 'wb') as out:
            out.setparams((1, 2, 16000, 0, 'NONE', ''))
            samples = 9000 * np.sin(np.arange(16000) * 2 * np.pi * hertz / 16000)
            out.writeframes(samples.astype('<i2').tobytes())
        stored.append(memctl('remember', '--audio', tmp_path / f'{n}.wav', '--json')[1]['id'])
    for query, wanted in ((['--audio', tmp_path / '1.wav'], 1), (['--like', stored[0]], 2)):
        assert memctl('recall', *query, '--json')[1]['hits'][0]['episode']['id'] == stored[wanted]


def test_reasoning_joins_the_episode_of_its_goal(memctl):
    goal = '00112233-4455-6677-8899-aabbccddeeff'
    memctl('remember', 'Docking', '--goal-id', goal)
    memctl('remember', '--reasoning', 'battery low', '--goal-id', goal)
    (hit,) = memctl('recall', 'battery', '--json')[1]['hits']
    assert (hit['episode']['text'], hit['episode']['reasoning']) == ('Docking', 'battery low')


def test_a_lesson_says_that_failures_were_evicted(memctl, open_memory):
    memory = open_memory(disk_budget_mb=1, eviction='oldest')
    memory.remember('dock failed', subject='dock', outcome='failed', stamp=1e9)
    for _ in range(20):
        memory.remember(kind='frame', attachments={'a': bytes(50_000)})
    memory.flush()
    assert 'evicted' in memctl('lesson', 'dock', '--json')[1]['summary']
