"""MiniLM, SigLIP and OWL-ViT themselves, as `memctl models` leaves them."""

import json

import cv2
import numpy as np
import pytest

from memory_node.config import Config
from memory_node.encoders.encoders import Encoders
from memory_node.encoders.names import common_names


@pytest.fixture(scope='module')
def encoders():
    encoders = Encoders(Config())
    if not (encoders.text and encoders.image):
        pytest.skip('the default models are not fetched; run `memctl models`')
    yield encoders
    encoders.close()


def disc(bgr):
    y, x = np.mgrid[:240, :320]
    picture = np.full((240, 320, 3), 255, np.uint8)
    picture[np.hypot(x - 160, y - 120) < 80] = bgr
    return cv2.imencode('.png', picture)[1].tobytes()


def test_the_spaces_keep_the_names_that_stores_hold(encoders):
    assert (encoders.text.space, encoders.image.space) == (
        'minilm-11391d7b810c',
        'siglip-5bf30e83e7ed',
    )


def test_minilm_matches_a_paraphrase_and_not_another_subject(encoders):
    text = encoders.text
    query = text.embed_query('the hallway is obstructed')
    assert query @ text.embed('The corridor is blocked') > text.match_cosine
    assert query @ text.embed('Battery fully charged') < 0.3


@pytest.mark.parametrize('text', ['', '托盘 🤖', 'pallet ' * 9000], ids=['empty', 'cjk', 'long'])
def test_any_text_gives_a_unit_vector(encoders, text):
    for vector in (encoders.text.embed(text), encoders.image.embed_words(text)):
        assert np.linalg.norm(vector) == pytest.approx(1, abs=1e-5)


def test_siglip_gives_the_logits_of_the_reference_implementation(encoders):
    image = encoders.image
    pictures = np.array([image.embed_image(disc(bgr)) for bgr in [(0, 0, 220), (220, 0, 0)]])
    words = np.array([*map(image.embed_words, ['a red circle', 'a blue circle', 'a forklift'])])
    # From SiglipModel of transformers 5.27, in float32. int8 moves a logit by up to 1.6 here.
    reference = np.array([[-0.91, -10.79, -19.72], [-5.37, 1.09, -19.00]])
    logits = image.logit_scale * pictures @ words.T + image.logit_bias
    assert logits == pytest.approx(reference, abs=2)


def test_siglip_ignores_case_and_punctuation(encoders):
    plain = encoders.image.embed_words('pallet ab s')
    assert np.array_equal(encoders.image.embed_words('Pallet, <A/B> </s>!'), plain)


def test_a_caption_finds_its_photo(encoders, shared_data):
    folder = shared_data / 'photos' / 'coco'
    photos = json.loads((folder / 'labels.json').read_text())['photos'][:4]
    pictures = [encoders.image.embed_image((folder / p['file']).read_bytes()) for p in photos]
    words = [encoders.image.embed_words(photo['captions'][0]) for photo in photos]
    assert (np.array(words) @ np.array(pictures).T).argmax(axis=1).tolist() == [0, 1, 2, 3]


def test_the_fast_model_has_a_space_of_its_own_and_sees_much_the_same(encoders, open_encoders):
    fast = open_encoders(image_model='siglip-fast').image
    assert fast.space == 'siglip-fast-429da88f1916'
    discs = [disc((0, 0, 220)), disc((220, 0, 0))]
    assert fast.embed_image(discs[0]) @ encoders.image.embed_image(discs[0]) > 0.9
    cosines = np.array([*map(fast.embed_image, discs)]) @ fast.embed_words('a blue circle')
    logits = fast.logit_scale * cosines + fast.logit_bias
    assert logits[0] < fast.match_logit < logits[1]


@pytest.mark.parametrize('model', ['owlvit', 'owlvit-fast'])
def test_owlvit_boxes_a_thing_off_the_centre(encoders, open_encoders, model):
    regions = open_encoders(image_model='siglip', region_model=model).regions
    if regions is None:
        pytest.skip('the region model is not fetched; run `memctl models`')
    image = np.full((360, 640, 3), 255, np.uint8)
    cv2.circle(image, (480, 120), 70, (0, 0, 220), -1)
    cv2.rectangle(image, (60, 180), (220, 330), (220, 0, 0), -1)
    boxes, vectors = regions.propose(cv2.imencode('.png', image)[1].tobytes())
    for words, box in {
        'red circle': [410, 50, 550, 190],
        'blue square': [60, 180, 220, 330],
    }.items():
        best = boxes[np.argmax(vectors @ regions.embed_words(words))]
        assert best * [640, 360, 640, 360] == pytest.approx(box, abs=20)
    assert regions.space == encoders.regions.space
    assert regions.embed_words('pallet ' * 9000).shape == (513,)


def test_the_stored_vector_of_a_name_is_that_of_the_text_tower(encoders):
    if (stored := encoders.image.name_vectors()) is None:
        pytest.skip('the names are not embedded; run `memctl models`')
    (computed,) = encoders.image.embed_list(['forklift'])
    assert stored[common_names().index('forklift')] @ computed > 0.99
