"""A large store weighs only the candidates that can matter, and answers as if it weighed all."""

import math

import numpy as np
import pytest

from memory_node import Config, Memory, Pose, kernels
from memory_node.index import pool
from memory_node.index.pool import Pool
from memory_node.memory import engine_of
from memory_node.prepared_query import ParsedQuery, PreparedQuery, QueryEmbedding, QueryEmbeddings
from memory_node.query import Filters, Query

pytestmark = pytest.mark.skipif(not kernels.enabled, reason='only the kernels prune')
LOOKS = ('red', 'blue', 'green', 'wet', 'tall', 'broken', 'empty', 'heavy')
THINGS = ('pallet', 'ladder', 'barrel', 'crate', 'cone', 'hose', 'drum', 'cart', 'bin', 'sign')
TEXTS = (
    *('', 'red pallet', 'hose', 'giraffe', 'wet giraffe', 'kayak', 'blue cone at the dock'),
    *('red ladder fell', 'tall wet broken drum cart', 'tall barrel', 'the'),
)
NOW = 1.76e9
TOPICS = np.random.default_rng(0).normal(size=(60, 128))


def near(random, topic=None):
    vector = TOPICS[random.integers(60) if topic is None else topic] + 0.5 * random.normal(size=128)
    return (vector / np.linalg.norm(vector)).astype(np.float32)


@pytest.fixture(scope='module')
def site(tmp_path_factory):
    random, config = np.random.default_rng(1), Config(text_model='none', image_model='none')
    episodes = []
    for number in range(5000):
        look, thing = random.choice(LOOKS), random.choice(THINGS)
        one = {'text': f'a {look} {"kayak" if number % 900 == 0 else thing} in bay {number % 7}'}
        one |= {'stamp': NOW - 20 * random.integers(5000), 'pose': Pose(*random.uniform(0, 20, 2))}
        one |= {'kind': 'event' if number % 3 else 'note', 'embedding': near(random)}
        if number % 11 == 0:
            one |= {'subject': f'door {number % 5}', 'state': random.choice(('open', 'shut'))}
        if number % 13 == 0:
            del one['embedding']
        if number % 37 == 0:
            one |= {'embedding': near(random), 'space': 'pictures'}
        episodes.append(one)
    path = tmp_path_factory.mktemp('pruning')
    with Memory.open(path, config, clock=lambda: NOW) as memory:
        ids = memory.remember_many(episodes[:4500])
    with Memory.open(path, config, clock=lambda: NOW) as memory:
        ids += memory.remember_many(episodes[4500:])
        memory.remember(kind='place', subject='dock', pose=Pose(5, 5), extent=6)
        for at in range(0, 4000, 100):
            memory.amend(ids[at], links={'evidence': ids[at + 7]}, durable=False)
            memory.feedback(ids[at + 1], helped=bool(at % 200))
        memory.forget(ids[5])
        yield memory


@pytest.fixture
def compared(monkeypatch):
    """Gives a search's result with and without pruning, and notes whether it did prune."""
    fill = Pool.fill

    def noted(self, headroom):
        fill(self, headroom)
        both.pruned += not self.is_whole

    def both(search):
        monkeypatch.setattr(pool, 'PRUNED_FROM', math.inf)
        whole = search()
        monkeypatch.setattr(pool, 'PRUNED_FROM', 0)
        return search(), whole

    both.pruned = 0
    monkeypatch.setattr(Pool, 'fill', noted)
    return both


def assert_same_hits(pruned, whole):
    for ours, theirs in zip(pruned, whole, strict=True):
        assert (ours.episode, ours.matches) == (theirs.episode, theirs.matches)
        assert ours.score == pytest.approx(theirs.score, abs=1e-6)
        assert ours.superseded == theirs.superseded


@pytest.mark.parametrize(
    'more',
    [{}, {'k': 40}, {'k': 1}, {'kinds': 'event'}, {'until': NOW - 9000}, {'order': 'latest'}],
)
def test_the_verdict_the_count_and_the_hits_are_those_of_a_full_scan(site, compared, more):
    random = np.random.default_rng(2)
    for text in TEXTS * 2:
        for embedding in (near(random), random.normal(size=128), *[None] * bool(text)):
            asked = {'text': text, 'embedding': embedding, **more}
            pruned, whole = compared(lambda a=asked: site.recall(**a, reinforce=False))
            assert (pruned.verdict, pruned.count) == (whole.verdict, whole.count), text
            assert pruned.summary == whole.summary
            assert_same_hits(pruned.hits, whole.hits)
        site.recall(**asked)  # What is in mind then adds to the next scores.
    assert compared.pruned >= 20


@pytest.mark.parametrize('text', TEXTS[1:])
def test_so_they_are_with_the_embeddings_of_models(site, compared, text):
    random = np.random.default_rng(3)
    with engine_of(site).reader.snapshot() as snapshot:
        parsed = ParsedQuery.of(text, snapshot.places)
        for turn in range(6):
            meaning = QueryEmbedding('custom', near(random, turn), (0.5, 0.8, 0.95)[turn % 3])
            unknown = (meaning.vector, near(random, turn))[turn % 2]
            embeddings = QueryEmbeddings(
                meaning, unknown if parsed.unknown(snapshot.has_word) else None
            )
            if turn > 2:
                embeddings.alike['visual'] = [
                    QueryEmbedding.of_likeness('pictures', near(random), 0.8)
                ]
            prepared = PreparedQuery(Query(Filters(), text), parsed, embeddings)
            pruned, whole = compared(lambda p=prepared: snapshot.search(p))
            assert (pruned.total, pruned.has_near_miss) == (whole.total, whole.has_near_miss)
            assert len(pruned.missed) == len(whole.missed)
            assert_same_hits(pruned.hits, whole.hits)
    assert compared.pruned or text == 'the'
