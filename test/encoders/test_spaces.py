import shutil

import pytest

from memory_node.encoders.manifest import read_manifest
from memory_node.encoders.spaces import image_space, text_space


@pytest.mark.parametrize('keys', [{'pooling': 'cls'}, {'max_tokens': 9}, {'document_prefix': 'a'}])
def test_text_preprocessing_changes_the_space(tiny, keys):
    assert text_space(read_manifest(tiny.text())) != text_space(read_manifest(tiny.text(**keys)))


@pytest.mark.parametrize('keys', [{'size': 9}, {'mean': 0.5}, {'fit': 'crop'}, {'channels': 'bgr'}])
def test_image_preprocessing_changes_the_space(tiny, keys):
    before = image_space(read_manifest(tiny.image()))
    assert image_space(read_manifest(tiny.image(**keys))) != before


@pytest.mark.parametrize('external', [False, True])
def test_other_weights_change_the_space(tiny, external):
    spaces = set()
    for scale in (1.0, 2.0):
        (tiny.folder / 'weights').unlink(missing_ok=True)
        tiny.text_graph(scale, save_as_external_data=external, location='weights', size_threshold=0)
        spaces.add(text_space(read_manifest(tiny.text())))
    assert len(spaces) == 2


def test_the_folder_thresholds_and_gpu_files_leave_the_space_alone(tiny, tmp_path_factory):
    before = image_space(read_manifest(tiny.image()))
    tiny.image(match_cosine=0.1, gpu_model='half.onnx', words={'prompt': 'a {}'})
    moved = shutil.copytree(tiny.folder, tmp_path_factory.mktemp('other') / 'model')
    assert image_space(read_manifest(moved / 'image.json')) == before
