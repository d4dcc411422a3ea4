import numpy as np
import pytest

from memory_node import TimedOutError
from memory_node.simulation import SIGHTINGS
from memory_node.simulation.camera import Camera


def test_what_was_stored_without_a_model_is_embedded_once_there_is_one(open_memory, models):
    seen = SIGHTINGS[0]
    with open_memory() as memory:
        picture = memory.remember(image=Camera().render(seen.time))
        note = memory.remember('Water is dripping from a pipe')
    reader = open_memory(read_only=True, **models)
    assert reader.stats()['backlog'] == 2
    assert reader.recall(seen.words).verdict == 'uncertain'
    memory = open_memory(**models)
    memory.flush()
    assert memory.stats()['backlog'] == 0
    assert memory.recall(seen.words).hits[0].episode.id == picture
    assert memory.recall('plumbing leak').hits[0].episode.id == note


def test_flush_times_out_by_name_and_the_work_goes_on(open_memory, models):
    memory = open_memory(**models)
    memory.remember(image=np.zeros((32, 32, 3), np.uint8))
    with pytest.raises(TimedOutError, match='wait for the image model'):
        memory.flush(timeout=0)
    memory.flush()
    assert memory.stats()['backlog'] == 0


def test_amended_text_is_embedded_again(open_memory, models):
    memory = open_memory(**models)
    id, _ = memory.remember_many([{'text': 'Goal ended'}, {'text': 'The floor was swept'}])
    before = memory.recall('plumbing leak', subject=None).hits
    memory.amend(id, reasoning='Water was dripping from a pipe')
    memory.flush()
    after = memory.recall('plumbing leak').hits[0]
    assert after.episode.id == id
    assert after.parts['vector'] > max(hit.parts['vector'] for hit in before) + 0.1
