import json
import os
import signal

import cv2
import numpy as np
import pytest

from memory_node.encoders import names
from memory_node.errors import InvalidInputError, ModelError

HALVES = cv2.imencode(
    '.png', np.tile(np.uint8([[0, 0, 255]] * 30 + [[0, 255, 0]] * 30), (40, 1, 1))
)[1].tobytes()


@pytest.fixture
def few_names(monkeypatch):
    for module in ('names', 'regions'):
        monkeypatch.setattr(f'memory_node.encoders.{module}.common_names', lambda: ('red', 'green'))


@pytest.fixture
def encoders(tiny, open_encoders, few_names):
    return open_encoders(image_model=tiny.image(), region_model=tiny.regions())


def test_the_names_are_distinct_and_in_lower_case():
    listed = names.common_names()
    assert len(listed) > 700 and len({name.strip().lower() for name in listed} & {*listed}) == len(
        listed
    )


def test_each_patch_gives_a_clipped_box_and_a_vector_that_words_score(encoders):
    boxes, vectors = encoders.regions.propose(HALVES)
    assert boxes.tolist() == [[0, 0, 1, 1]] * 6
    logits = (vectors @ encoders.regions.embed_words('red')).reshape(2, 3)
    assert logits[:, 0] == pytest.approx(np.cos(np.pi / 8) - 1, abs=0.02)
    assert logits[:, 2] == pytest.approx(-1, abs=0.02)


def test_words_are_the_mean_of_the_prompt_and_the_bare_text_and_are_cached_apart(encoders):
    regions, mean = encoders.regions, [np.cos(np.pi / 8), 0, np.sin(np.pi / 8), 1]
    assert encoders.image.embed_words('red').tolist() == [1, 0, 0]
    assert regions.cached_words('red') is None
    assert regions.embed_words('red') == pytest.approx(mean)
    assert regions.cached_words('red') == pytest.approx(mean)


def test_name_vectors_are_made_once_and_then_need_no_model(encoders, tiny, open_encoders):
    vectors = encoders.regions.name_vectors()
    again = open_encoders(image_model=tiny.image(), region_model=tiny.regions())
    assert np.array_equal(again.regions.name_vectors(), vectors) and vectors.shape == (2, 4)
    assert np.array_equal(again.regions.cached_words('Green '), vectors[1])
    assert np.array_equal(again.regions.embed_words('red'), vectors[0])
    assert again.image.pid is None and again.image.name_vectors() is None


def test_name_vectors_that_are_cut_short_are_made_again(encoders, tiny, open_encoders):
    vectors = encoders.regions.name_vectors()
    (file,) = tiny.folder.glob('names-*.npy')
    file.write_bytes(file.read_bytes()[:-4])
    again = open_encoders(image_model=tiny.image(), region_model=tiny.regions())
    assert np.array_equal(again.regions.name_vectors(), vectors)


def test_regions_run_in_the_image_models_process_and_outlive_its_death(encoders, eventually):
    before = encoders.regions.propose(HALVES)
    os.kill(encoders.image.pid, signal.SIGKILL)
    eventually(lambda: encoders.image.pid is None)
    assert np.array_equal(encoders.regions.propose(HALVES).vectors, before.vectors)


def test_a_broken_region_model_is_reported_and_images_are_still_embedded(tiny, open_encoders):
    encoders = open_encoders(image_model=tiny.image(), region_model=tiny.regions(dimension=5))
    with pytest.raises(ModelError, match='a region needs 10 values'):
        encoders.regions.propose(HALVES)
    assert encoders.image.embed_image(HALVES).shape == (3,)
    (warning,) = encoders.warnings()
    assert warning.startswith('the region model fails')


def test_grids_of_any_size_share_a_space(encoders, tiny, open_encoders):
    other = open_encoders(image_model=tiny.image(), region_model=tiny.regions(patches=2))
    assert other.regions.space == encoders.regions.space


def test_each_crop_is_embedded_even_if_it_is_empty_or_outside(encoders):
    boxes = [[0, 0, 0.5, 1], [0.5, -1, 2, 0.5], [0.2, 0.2, 0.2, 0.2], [1, 1, 1, 1]]
    assert encoders.image.embed_crops(HALVES, boxes) == pytest.approx(np.eye(3)[[0, 1, 0, 1]])
    assert encoders.image.embed_crops(HALVES, []).shape == (0, 3)
    with pytest.raises(InvalidInputError, match='four finite numbers'):
        encoders.image.embed_crops(HALVES, [[0, 0, np.nan, 1]])


def test_a_missing_built_in_is_a_warning_only_beside_a_built_in_image_model(tiny, open_encoders):
    settings = {'model_dir': tiny.folder, 'region_model': 'owlvit'}
    own = open_encoders(image_model=tiny.image(), **settings)
    assert own.regions is None and own.warnings() == []
    files = {'model': str(tiny.folder / 'image.onnx'), 'words': None}
    (tiny.folder / 'siglip').mkdir()
    manifest = json.loads(tiny.image().read_text()) | files
    (tiny.folder / 'siglip' / 'manifest.json').write_text(json.dumps(manifest))
    built_in = open_encoders(image_model='siglip', **settings)
    (warning,) = built_in.warnings()
    assert 'owlvit is not in' in warning and built_in.status()['region_model'] == 'none'


def test_there_are_no_regions_without_an_image_model(tiny, open_encoders):
    assert open_encoders(region_model=tiny.regions()).regions is None
