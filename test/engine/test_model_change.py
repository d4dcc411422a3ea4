"""A store that is opened with another model than the one that embedded it."""

import os
import signal
from contextlib import contextmanager

import numpy as np
import pytest
from encoders.conftest import Tiny
from rows import row_of
from waiting import until

from memory_node.memory import engine_of
from memory_node.storage import layout
from memory_node.storage.layout import Table

PATIENCE = 1000  # An emulated model takes minutes to start on a busy machine.
COLOURS = {'red': (0, 0, 255), 'green': (0, 255, 0), 'blue': (255, 0, 0)}


def picture(colour):
    return np.full((16, 16, 3), COLOURS[colour], np.uint8)


@pytest.fixture
def two_models(tmp_path):
    """The settings of two pairs of models that know red, green and blue, in different spaces."""
    pairs = []
    for name in ('old', 'new'):
        (tmp_path / name).mkdir()
        tiny = Tiny(tmp_path / name)
        models = {'text_model': tiny.text(name=f'{name}t'), 'image_model': tiny.image(name=name)}
        pairs.append({**models, 'model_dir': tmp_path, 'vocabulary': [], 'model_timeout': PATIENCE})
    return pairs


@contextmanager
def image_model_stopped(memory):
    model = engine_of(memory).encoders.image
    pid = until(lambda: model.pid)
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


def spaces(memory):
    return {name.split('-')[0]: count for name, count in memory.stats()['spaces'].items()}


def vectors_on_disk(memory):
    return [layout.part_of(key) for key, _ in engine_of(memory)._store.scan(Table.VECTORS)]


def fill(memory):
    notes = [{'text': colour} for colour in COLOURS]
    frames = [{'image': picture(colour)} for colour in COLOURS] * 20
    own = {'embedding': [1, 2, 3]}
    ids = memory.remember_many([*notes, *frames, own])
    memory.flush()
    return ids


def test_the_new_vectors_come_unasked_and_take_the_place_of_the_old(open_memory, two_models):
    old, new = two_models
    with open_memory(**old) as memory:
        fill(memory)
        assert spaces(memory) == {'oldt': 3, 'old': 60, 'custom': 1}
    with open_memory(**new) as memory:
        until(lambda: not memory.stats()['backlog'], PATIENCE)
        assert spaces(memory) == {'newt': 3, 'new': 60, 'custom': 1}
        assert memory.recall(image=picture('green')).count == 20
    memory = open_memory(**new)
    assert spaces(memory) == {'newt': 3, 'new': 60, 'custom': 1}
    assert len(vectors_on_disk(memory)) == 64


def test_recall_and_the_camera_go_on_meanwhile(open_memory, two_models):
    old, new = two_models
    with open_memory(**old) as memory:
        red_note, *_ = fill(memory)
    memory = open_memory(**new)
    with image_model_stopped(memory):
        assert memory.recall('red', deadline=0.2).hits[0].episode.id == red_note
        assert memory.recall('pallet', deadline=0.2).verdict == 'uncertain'
        assert memory.stats()['backlog'] > 50
        behind = engine_of(memory).writer.backlog_size  # What holds keyframes back
        assert behind('image') == 0
        memory.remember(image=picture('blue'))
        assert behind('image') == 1


def test_a_new_picture_goes_ahead_of_old_incidents(open_memory, two_models):
    old, new = two_models
    with open_memory(**old) as memory:
        memory.remember_many([{'image': picture('red'), 'importance': 1}] * 30)
    memory = open_memory(**new)
    order, writer = [], engine_of(memory).writer._changes
    with image_model_stopped(memory):
        fresh = row_of(memory, memory.remember(image=picture('blue'))).handle
        embed = writer.embed
        writer.embed = lambda slot, *rest: (order.append(slot), embed(slot, *rest))
    until(lambda: not memory.stats()['backlog'], PATIENCE)
    assert len(order) > 20 and order.index(fresh) <= 1  # One was already with the model.


def test_a_vector_that_cannot_be_made_again_is_kept(open_memory, two_models):
    old, new = two_models
    with open_memory(**old) as memory:
        shed, _ = memory.remember_many({'image': picture(one)} for one in ('red', 'green'))
        memory.flush()
        assert engine_of(memory).writer.shed(row_of(memory, shed))
    with open_memory(**new) as memory:
        memory.flush()
        assert spaces(memory) == {'old': 1, 'new': 1}
    assert open_memory(**old).recall(image=picture('red')).hits[0].episode.id == shed


def test_the_pi_preset_embeds_anew_what_the_default_model_stored(open_memory, models):
    disc = np.full((240, 320, 3), 255, np.uint8)
    disc[np.hypot(*(np.mgrid[:240, :320] - [[[120]], [[160]]])) < 80] = COLOURS['red']
    with open_memory(**models, vocabulary=[]) as memory:
        id, _ = memory.remember_many([{'image': disc}, {'image': picture('blue')}])
        memory.flush()
    memory = open_memory(image_model='siglip-fast', vocabulary=[])
    memory.flush()
    (space,) = memory.stats()['spaces']
    assert space.startswith('siglip-fast-')
    answer = memory.recall('a red circle', deadline=PATIENCE)
    assert (answer.verdict, answer.count, answer.hits[0].episode.id) == ('found', 1, id)
