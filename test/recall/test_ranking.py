import pytest

from memory_node.simulation.script import SIGHTINGS
from memory_node.simulation.sensors import SimulatedCamera


def test_latest_is_the_latest_match_and_count_counts_them_all(memory):
    memory.remember_many({'text': 'pallet', 'stamp': n} for n in range(40))
    latest = memory.remember('A long report that mentions a pallet only in passing', stamp=50)
    memory.remember('forklift', stamp=60)
    answer = memory.recall('pallet', order='latest', k=2)
    assert (answer.hits[0].episode.id, answer.count, len(answer.hits)) == (latest, 41, 2)


def test_the_parts_add_up_and_follow_the_weights(open_memory):
    memory = open_memory(vector_weight=1, words_weight=3, activation_weight=0)
    memory.remember('pallet', embedding=[1, 0])
    hit = memory.recall('pallet', embedding=[1, 0]).hits[0]
    words = 0.75 * 1.15  # Having every word earns a little more than BM25 alone.
    assert hit.parts == pytest.approx({'vector': 0.25, 'words': words, 'activation': 0}, abs=1e-3)
    assert hit.score == pytest.approx(sum(hit.parts.values()))


def test_use_and_recency_break_ties_and_use_outlasts_a_restart(open_memory, clock):
    def first(memory):
        return memory.recall('pallet', reinforce=False).hits[0].episode.id

    with open_memory(clock=clock) as memory:
        old = memory.remember('pallet', labels=['x'], stamp=clock.time - 7200)
        new = memory.remember('pallet', labels=['y'], stamp=clock.time - 3600)
        memory.recall(labels='x', reinforce=False)
        assert first(memory) == new
        memory.recall(labels='x')
        assert first(memory) == old
    assert first(open_memory(clock=clock)) == old


def test_uses_survive_a_checkpoint_of_their_log(open_memory, clock):
    def activations(memory):
        return [h.parts['activation'] for h in memory.recall('pallet', reinforce=False).hits]

    with open_memory(clock=clock, disk_budget_mb=1) as memory:
        memory.remember_many([{'text': 'pallet'}] * 10)
        for _ in range(100):
            clock.time += 100
            memory.recall('pallet')
            memory.flush()
        before = activations(memory)
    assert activations(open_memory(clock=clock)) == pytest.approx(before)


def test_the_best_are_returned_even_when_nothing_matches(memory):
    memory.remember('pallet', embedding=[1, 0])
    answer = memory.recall('giraffe')
    assert (answer.verdict, answer.count, [h.matches for h in answer.hits]) == ('none', 0, [False])
    assert memory.recall('giraffe', order='latest').hits == []


def test_meaning_finds_what_shares_no_word(open_memory, models):
    memory = open_memory(**models)
    ids = memory.remember_many(
        {'text': text} for text in ('Water is dripping from a pipe', 'Battery is low', 'Door shut')
    )
    assert memory.recall('plumbing leak').hits[0].episode.id == ids[0]


def test_notes_and_pictures_each_win_where_they_should(open_memory, models):
    memory = open_memory(**models)
    cone = next(seen for seen in SIGHTINGS if 'cone' in seen.words)
    picture = memory.remember(image=SimulatedCamera().render(cone.time))
    notes = ('Traffic was heavy in aisle 4', 'An orange was dropped', 'Docking failed: no contact')
    *_, docking = memory.remember_many({'text': text} for text in notes)
    memory.flush()
    assert memory.recall(cone.words).hits[0].episode.id == picture
    assert memory.ask(f'Have you seen a full view of {cone.words}?').hits[0].episode.id == picture
    assert memory.recall('failure to dock').hits[0].episode.id == docking


def test_an_own_embedding_loads_no_model(open_memory, models):
    memory = open_memory(**models)
    memory.remember('pallet', embedding=[1, 0])
    memory.flush()
    assert memory.recall('pallet').verdict == 'found'
    stats = memory.stats()
    assert stats['text_provider'] == stats['image_provider'] == 'not loaded'
