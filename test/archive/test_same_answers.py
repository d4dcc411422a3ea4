"""One robot's archive answers as its store does."""

import math
import random
from dataclasses import replace

import numpy as np
import pytest

from benchmarks import archived
from memory_node import Config, Geo, Memory, Pose, signals
from memory_node.memory import engine_of
from memory_node.query import EVERYTHING, Filters
from memory_node.reader import resolve

START = 1.751e9  # Three days before a new partition
NOW = START + 1e6
ODD = '100% "sure" it\'s {0} \\ \0 \u24000\'); DROP TABLE memory.episodes; --'
TEXTS = (
    *('a red pallet', 'a blue pallet jack', 'no pallet here', 'red door 3 is dented', 'a spill'),
    *('a bale of hay by the ramp', 'a forklift on the way to the dock', 'a cone at the dock', ODD),
)


def vector(seed):
    return np.random.default_rng(seed).normal(size=16)


def history():
    pick = random.Random(1)
    yield {'kind': 'place', 'subject': 'dock', 'pose': Pose(2, 2), 'extent': 3, 'stamp': START}
    corners = {'polygon': '[[10, 0], [20, 0], [20, 4], [14, 4], [14, 9], [10, 9]]'}
    yield {'kind': 'place', 'subject': 'yard', 'attributes': corners, 'stamp': START}
    corners = {'geo_polygon': '[[48, 179.9995], [48, -179.9995], [48.0006, -179.9995]]'}
    yield {'kind': 'place', 'subject': 'field', 'attributes': corners, 'stamp': START}
    yield {'text': 'odd', 'subject': ODD, 'state': ODD, 'ns': ODD, 'labels': [ODD], 'stamp': START}
    yield {'text': 'odd', 'kind': ODD, 'attributes': {ODD: ODD}, 'pose': Pose(0, 0, frame='a\'"%')}
    for n in range(240):
        at = pick.randrange(len(TEXTS))
        one = {'stamp': START + 4000 * n, 'pose': Pose(pick.uniform(0, 20), pick.uniform(0, 10))}
        if n % 6 == 0:
            one |= {'subject': pick.choice(('gate', 'battery')), 'state': pick.choice('ab')}
        elif n % 6 == 1:
            outcome = pick.choice(('failed', 'succeeded', 'failed', 'canceled'))
            one |= {'subject': pick.choice(('lift', 'scan')), 'outcome': outcome, 'text': 'jammed'}
            one |= {'last_seen': one['stamp'] + pick.choice((5, 9000)), 'labels': ['job']}
        else:
            one |= {'text': TEXTS[at], 'embedding': vector(at) + 0.2 * vector(100 + n)}
            east = math.remainder(179.999 + pick.uniform(0, 0.002), 360)
            one |= {'geo': Geo(48 + pick.uniform(0, 0.001), east), 'importance': pick.random()}
        yield one


@pytest.fixture(scope='module')
def both(postgres, tmp_path_factory):
    config = Config(text_model='none', image_model='none')
    with Memory.open(tmp_path_factory.mktemp('store'), config, clock=lambda: NOW) as memory:
        ids = memory.remember_many(history())
        memory.amend(ids[20], links=[('caused_by', ids[12])])
        memory.remember('a mug', subject='mug', target=Pose(3, 3), pose=Pose(1, 3))
        with archived.copy_of(memory, postgres.create('same_answers')) as archive:
            yield memory, archive


def plain(answer):
    """Leave out what only orders the hits, and those that do not match."""
    hits = [
        (one.episode, one.superseded, round(one.reliability, 4), round(one.salience, 2))
        for one in answer.hits
        if one.matches
    ]
    return replace(answer, hits=[], understood=''), hits


@pytest.mark.parametrize(
    'conditions',
    [
        *({'has': (trait,)} for trait in ('state', 'current', 'action', 'links', 'other_vector')),
        *({'lacks': (trait,)} for trait in ('outcome', 'current', 'position', 'labels')),
        *({'near': place} for place in ('dock', 'yard', 'field')),
        {'near': 'yard', 'radius': 1.5},
        {'near': Geo(48.0005, 180), 'radius': 40},
        {'near': Pose(0, 0, frame='a\'"%')},
        {'since': START + 20_000, 'until': START + 300_000},
        {'since': START + 36_000, 'until': START + 36_500},
        {'min_importance': 0.8, 'not_kinds': ('place',)},
        {'subjects': ()},
        {'frames': ('map\0',), 'outcomes': ('failed', 'canceled')},
        {'words': 'pallets'},
        {'labels': (ODD,), 'namespaces': (ODD,), 'subject': ODD, 'states': (ODD.casefold(),)},
        {'kinds': (ODD, 'object')},
    ],
    ids=repr,
)
def test_filters_select_and_count_the_same_rows(both, conditions):
    found = []
    for memory in both:
        with engine_of(memory).reader.snapshot() as snapshot:
            filters = resolve(snapshot, EVERYTHING.where(**conditions))
            rows = snapshot.select(filters, 'newest')
            counts = [snapshot.count_by(name, filters) for name in ('subject', 'ns', 'frame')]
            names = [(row.id, row.subject, row.state, row.frame, row.ns) for row in rows]
            found.append((snapshot.read(rows), names, snapshot.count(filters), counts))
    assert found[0] == found[1]
    assert found[0][0] or conditions == {'subjects': ()}


@pytest.mark.parametrize(
    'text',
    [
        *('pallet', 'red pallet', 'pallet jack', 'blue pallet', 'red door', 'door 3', 'door 4'),
        *('hay bale', 'jack', 'giraffe', 'forklift at the dock', 'cone at the dock', 'the yard'),
        *('spill in the yard', 'pallet fell', 'gate', ODD, '%', "'"),
    ],
)
@pytest.mark.parametrize(
    'options',
    [
        {'order': 'latest'},
        {'order': 'earliest', 'since': START + 5e5},
        {'order': 'nearest', 'near': Pose(5, 5)},
        {'order': 'latest', 'near': Pose(500, 5)},
    ],
    ids=repr,
)
def test_words_find_the_same_with_the_same_verdict(both, text, options):
    ours, theirs = (plain(one.recall(text, **options, reinforce=False)) for one in both)
    assert ours == theirs


@pytest.mark.parametrize('seed', [0, 4, 77])
@pytest.mark.parametrize('text', ['', 'pallet', 'giraffe'])
def test_words_and_a_vector_rank_the_same_first(both, text, seed):
    ours, theirs = (one.recall(text, embedding=vector(seed), k=3, reinforce=False) for one in both)
    assert (ours.verdict, ours.count) == (theirs.verdict, theirs.count)
    scores = ([hit.score for hit in one.hits] for one in (ours, theirs))
    assert next(scores) == pytest.approx(next(scores), abs=0.003)


@pytest.mark.parametrize(
    'call',
    [
        lambda m: m.state('gate'),
        lambda m: m.state('battery', at=START + 3e5),
        lambda m: m.state(ODD),
        lambda m: m.lesson('lift'),
        lambda m: m.outcomes(),
        lambda m: m.outcomes('scan'),
        lambda m: m.outcomes(place='dock'),
        lambda m: m.outcomes('lift', near='yard'),
        lambda m: m.story(since=START + 1e5),
        lambda m: m.situation(START + 8000),
        lambda m: m.route('dock'),
        lambda m: m.context(
            m.recall(labels='job', order='earliest', reinforce=False).hits[3].episode.id
        ),
        lambda m: plain(m.recall(kinds='state', until=START + 4e5, reinforce=False)),
        lambda m: plain(m.recall(outcome='failed', reinforce=False)),
        lambda m: plain(m.attempts('lift', near=Pose(5, 5), radius=8)),
        lambda m: plain(m.attempts('jammed')),
        lambda m: plain(m.locate('mug')),
        lambda m: plain(m.reminders(Pose(5, 5))),
        lambda m: [id for id, _ in m.nearest(vector(2), 1, near='dock')],
        len,
    ],
)
def test_the_other_calls_give_the_same(both, call):
    assert call(both[1]) == call(both[0])


@pytest.mark.parametrize(
    'question',
    [
        *('Where did I last see a pallet?', 'How many times did the lift fail?', ODD),
        *('Is the gate a?', 'What happened at the dock?', 'Have you seen a girafe?'),
        *('Where is the mug?', 'Why did the scan fail?', 'What came before the spill?'),
    ],
)
def test_questions_get_the_same_answers(both, question):
    ours, theirs = (one.ask(question, reinforce=False) for one in both)
    assert (ours.verdict, ours.count, ours.understood) == (
        theirs.verdict,
        theirs.count,
        theirs.understood,
    )
    assert ours.summary == theirs.summary or ours.verdict == 'uncertain'


def test_a_summary_counts_as_what_it_stands_for(open_memory, dsn):
    memory = open_memory(clock=lambda: NOW)
    merged = {'kind': 'summary', 'text': 'a cone', 'stamp': START, 'last_seen': START + 900}
    memory.remember(**merged, attributes={'merged': '3', 'kind': 'note', 'times': '0 400 900'})
    memory.remember(**merged | {'text': 'a hose'}, attributes={'merged': '5', 'kind': 'note'})
    with archived.copy_of(memory, dsn) as archive:
        for text in ('', 'cone', 'hose'):
            for since, until in ((0, 1000), (300, 1000), (300, 500), (100, 200)):
                asked = {'since': START + since, 'until': START + until, 'kinds': 'note'}
                answers = (one.recall(text, **asked, order='latest') for one in (memory, archive))
                assert len({(one.verdict, one.count) for one in answers}) == 1, (text, since)
        with engine_of(archive).reader.snapshot() as snapshot:
            assert snapshot.count(Filters(kinds='note')) == 2


def test_the_track_answers_the_same(open_memory, dsn):
    memory = open_memory(clock=lambda: START + 100)
    memory.remember(kind='place', subject='dock', pose=Pose(20, 0), stamp=START)
    for step in range(81):
        engine_of(memory).writer.add_pose(START + step / 2, Pose(step / 4, 0), None)
    arrival = {'stamp': START, 'last_seen': START + 40, 'pose': Pose(20, 0)}
    memory.remember(subject='dock', outcome='succeeded', **arrival)
    with archived.copy_of(memory, dsn) as archive:
        assert archive.story().distance == pytest.approx(20)
        assert archive.story() == memory.story()
        assert archive.situation(START + 9) == memory.situation(START + 9)
        assert archive.route('dock') == memory.route('dock') is not None
        visits = [archive.recall('cone', near=Pose(5, y), radius=1).visited for y in (0, 30)]
        assert visits == [True, False]


def test_a_sound_is_found_by_its_like_and_its_data_is_read(open_memory, dsn):
    def tone(hertz):
        samples = 0.3 * np.sin(np.arange(16000) * math.tau * hertz / 16000)
        return signals.write_wav(signals.Wave(samples[:, None], 16000))

    memory = open_memory(clock=lambda: NOW)
    ids = memory.remember_many(
        {'audio': tone(hertz), 'stamp': START + n} for n, hertz in enumerate((440, 3000, 441))
    )
    with archived.copy_of(memory, dsn) as archive:
        for asked in ({'audio': tone(440)}, {'like': ids[0]}, {'audio': tone(7000)}):
            ours, theirs = (
                plain(one.recall(**asked, order='latest', reinforce=False))
                for one in (memory, archive)
            )
            assert ours == theirs
        assert archive.recall(like=ids[0]).hits[0].episode.id == ids[2]
        assert archive.attachment(ids[1], signals.AUDIO) == tone(3000)


def test_the_models_find_the_same_texts_and_images(open_memory, models, shared_data, dsn):
    memory = open_memory(clock=lambda: NOW, **models, region_model='none')
    texts = ('a sofa in the hall', 'a puddle of water', 'a stepladder')
    memory.remember_many({'text': text, 'stamp': START + n} for n, text in enumerate(texts))
    photo = min(shared_data.rglob('*.jpg')).read_bytes()
    memory.remember(image=photo, stamp=START)
    with archived.copy_of(memory, dsn) as archive:
        for asked in ({'text': 'couch'}, {'text': 'giraffe'}, {'image': photo}):
            ours, theirs = (one.recall(**asked, reinforce=False) for one in (memory, archive))
            assert (ours.verdict, ours.count) == (theirs.verdict, theirs.count)
            assert ours.hits[0].episode == theirs.hits[0].episode
        assert theirs.verdict == 'found'
