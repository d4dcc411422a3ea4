"""Recall by image, with a model whose vector is the mean colour and whose cells say where it is."""

import numpy as np
import pytest
from encoders.conftest import Tiny

RED, GREEN, BLUE = (0, 0, 255), (0, 255, 0), (255, 0, 0)


def view(left, right, columns=8):
    image = np.full((16, 16, 3), right, np.uint8)
    image[:, :columns] = left
    return image


@pytest.fixture
def open_with(tmp_path, open_memory):
    """Opens the store with one model in one space, as installed before or since it had cells."""

    def make(*, cells):
        tiny = Tiny(tmp_path)
        if cells:
            tiny.image_graph_with_cells()
        sizes = {'image.onnx': (tmp_path / 'image.onnx').stat().st_size}
        model = tiny.image(source='tiny', sizes=sizes, words=None)
        return open_memory(image_model=model, region_model='none', model_timeout=600)

    return make


def store(memory, *images):
    ids = memory.remember_many({'image': image} for image in images)
    memory.flush()
    return ids


def ranked(memory, **query):
    answer = memory.recall(**query, reinforce=False)
    return [hit.episode.id for hit in answer.hits], answer


def test_the_view_with_things_in_the_same_places_comes_first_and_scores_hold(open_with):
    with open_with(cells=True) as memory:
        mirrored, same = store(memory, view(GREEN, RED), view(RED, GREEN, 10))
        order, answer = ranked(memory, image=view(RED, GREEN))
        assert order == [same, mirrored] and len(memory.stats()['spaces']) == 1
    order, plain = ranked(open_with(cells=False), image=view(RED, GREEN))
    assert order == [mirrored, same] and plain.count == answer.count == 2
    scores, plain_scores = ([h.parts['visual'] for h in one.hits] for one in (answer, plain))
    assert scores == pytest.approx(plain_scores, abs=0.001)


def test_an_image_with_no_cells_keeps_its_rank(open_with):
    with open_with(cells=False) as memory:
        (old,) = store(memory, view(GREEN, RED, 9))
    memory = open_with(cells=True)
    mirrored, same = store(memory, view(GREEN, RED), view(RED, GREEN, 11))
    assert ranked(memory, image=view(RED, GREEN))[0] == [same, old, mirrored]


def test_cells_do_not_lift_an_image_above_those_that_match(open_with):
    memory = open_with(cells=True)
    mirrored, other = store(memory, view(GREEN, RED), view(RED, BLUE))
    order, answer = ranked(memory, image=view(RED, GREEN))
    assert (order, answer.count) == ([mirrored, other], 1)


def test_like_uses_the_cells_of_a_stored_image(open_with):
    memory = open_with(cells=True)
    example, _, same = store(memory, view(RED, GREEN), view(GREEN, RED), view(RED, GREEN, 10))
    order, answer = ranked(memory, like=example)
    assert next(id for id in order if id != example) == same
    assert not any(hit.parts.get('vector') for hit in answer.hits)
