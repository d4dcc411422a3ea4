import subprocess
import sys
from pathlib import Path

import pytest

from memory_node.config import Config
from memory_node.encoders.encoders import Encoders
from memory_node.encoders.manifest import model_dir
from memory_node.errors import ModelError


def test_opening_encoders_imports_no_model_library(tiny):
    program = (
        'import sys; from memory_node.config import Config;'
        'from memory_node.encoders.encoders import Encoders;'
        'encoders = Encoders(Config(text_model=sys.argv[1], image_model=sys.argv[2]));'
        'encoders.text.space, encoders.image.space, encoders.status(), encoders.warnings();'
        'print({"onnxruntime", "onnx", "tokenizers", "cv2", "huggingface_hub"} & set(sys.modules))'
    )
    command = [sys.executable, '-c', program, tiny.text(), tiny.image()]
    assert subprocess.check_output(command, text=True).strip() == 'set()'


def test_default_models_that_were_not_fetched_are_a_warning(tmp_path):
    encoders = Encoders(Config(model_dir=tmp_path))
    assert encoders.text is None and encoders.image is None
    assert ['memctl models' in warning for warning in encoders.warnings()] == [True, True]
    assert set(encoders.status().values()) == {'none'}


def test_a_damaged_default_model_is_a_warning_that_names_the_damage(tmp_path, open_encoders):
    (tmp_path / 'minilm').mkdir()
    (tmp_path / 'minilm' / 'manifest.json').write_text('{')
    encoders = open_encoders(model_dir=tmp_path, text_model='minilm')
    assert encoders.text is None
    assert 'not valid JSON' in encoders.warnings()[0]


def test_models_turned_off_are_no_warning(open_encoders):
    encoders = open_encoders()
    assert (encoders.text, encoders.image, encoders.warnings()) == (None, None, [])


@pytest.mark.parametrize(
    ('model', 'cause'), [('e5', r'e5/manifest\.json: No such file'), ('a.onnx', 'name a manifest')]
)
def test_a_named_model_that_cannot_be_used_is_an_error(tmp_path, open_encoders, model, cause):
    with pytest.raises(ModelError, match=cause):
        open_encoders(model_dir=tmp_path, text_model=model)


def test_an_image_model_is_refused_as_the_text_model(tiny, open_encoders):
    with pytest.raises(ModelError, match="kind must be 'text'"):
        open_encoders(text_model=tiny.image())


def test_a_model_is_found_by_name_and_by_folder(tiny, open_encoders):
    tiny.text().rename(tiny.folder / 'manifest.json')
    by_name = open_encoders(model_dir=tiny.folder.parent, text_model=tiny.folder.name)
    assert by_name.text.space == open_encoders(text_model=tiny.folder).text.space


def test_the_model_dir_comes_from_the_setting_then_the_environment(monkeypatch):
    monkeypatch.delenv('MEMORY_NODE_MODELS', raising=False)
    monkeypatch.setenv('HOME', '/home/robot')
    monkeypatch.setenv('XDG_CACHE_HOME', '')
    assert model_dir(Config()) == Path('/home/robot/.cache/memory_node/models')
    monkeypatch.setenv('XDG_CACHE_HOME', '/cache')
    assert model_dir(Config()) == Path('/cache/memory_node/models')
    monkeypatch.setenv('MEMORY_NODE_MODELS', '/models')
    assert model_dir(Config()) == Path('/models')
    assert model_dir(Config(model_dir='~/mine')) == Path('/home/robot/mine')


def test_the_pi_preset_without_its_model_warns_as_the_default_does(tmp_path):
    encoders = Encoders(Config(preset='pi', text_model='none', model_dir=tmp_path))
    (warning,) = encoders.warnings()
    assert encoders.image is None and 'siglip-fast is not in' in warning
