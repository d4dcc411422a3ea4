import argparse
import hashlib
import json
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import huggingface_hub
import numpy as np
import pytest
from rich.console import Console

from memory_node.cli.models import models
from memory_node.config import Config
from memory_node.encoders import names
from memory_node.encoders.convert import install, recipes
from memory_node.encoders.convert.hub import HubFile
from memory_node.encoders.manifest import BUILT_IN
from memory_node.encoders.tagger import ZeroShotTagger
from memory_node.errors import InvalidInputError, ModelError


@pytest.fixture
def memctl(tmp_path):
    def run(*arguments, **settings):
        parser = argparse.ArgumentParser()
        models.add_arguments(parser)
        config = Config(**{'model_dir': tmp_path / 'models', **settings})
        return models.run(parser.parse_args(arguments), config)

    return run


@pytest.fixture
def downloads(tiny, monkeypatch):
    """The names that were downloaded from a hub that holds the tiny text model as MiniLM."""
    names = []

    def download(repository, name, *, local_dir, tqdm_class, **_):
        names.append(name)
        with tqdm_class(total=1, unit='B') as bar:
            bar.update(1)
        local_dir.mkdir(exist_ok=True)
        (local_dir / name).write_bytes((tiny.folder / name).read_bytes())

    def file(name):
        digest = hashlib.sha256((tiny.folder / name).read_bytes()).hexdigest()
        return HubFile('test/tiny', 'main', name, digest)

    files = {'model.onnx': file('text.onnx'), 'tokenizer.json': file('tokenizer.json')}
    monkeypatch.setattr(recipes, '_MINILM_FILES', files)
    monkeypatch.setattr(huggingface_hub, 'hf_hub_download', download)
    monkeypatch.setattr(huggingface_hub, 'get_hf_file_metadata', lambda url, timeout: None)
    return names


def states(report):
    return {model['name']: model['state'] for model in report.data['models']}


def test_a_model_is_fetched_once_and_no_download_is_kept(memctl, downloads, tmp_path):
    report = memctl('minilm')
    assert (report.data['fetched'], states(report)['minilm']) == (['minilm'], 'ready')
    assert memctl('minilm').data['fetched'] == []
    assert downloads == ['text.onnx', 'tokenizer.json']
    kept = {path.name for path in (tmp_path / 'models').iterdir() if path.suffix != '.npz'}
    assert kept == {'.lock', 'minilm'}


def test_a_model_that_the_settings_turn_off_is_not_fetched(memctl, downloads):
    assert memctl(image_model='none').data['fetched'] == ['minilm']


def test_list_fetches_nothing_and_shows_the_users_models(memctl, downloads, tiny, tmp_path):
    report = memctl('--list', text_model=(mine := str(tiny.text())))
    assert states(report) == {**dict.fromkeys(BUILT_IN, 'missing'), mine: 'ready'}
    assert not downloads and not (tmp_path / 'models').exists()
    with (console := Console(width=300)).capture() as shown:
        console.print(report.shown)
    assert mine in shown.get()


def test_a_file_cut_short_is_listed_as_broken_and_fetched_again(memctl, downloads, tmp_path):
    memctl('minilm')
    (tmp_path / 'models/minilm/model.onnx').write_bytes(b'short')
    assert states(memctl('--list', 'minilm')) == {'minilm': 'broken'}
    assert states(memctl('minilm'))['minilm'] == 'ready'


@pytest.mark.parametrize('moves', [0, 1, 2])
def test_an_interrupted_run_leaves_no_model_and_keeps_its_downloads(
    memctl, downloads, monkeypatch, moves
):
    replace, allowed = Path.replace, [True] * moves

    def interrupted(path, target):
        if not allowed:
            raise KeyboardInterrupt
        allowed.pop()
        return replace(path, target)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, 'replace', interrupted)
        memctl('minilm')
    assert states(memctl('--list'))['minilm'] == 'missing'
    assert states(memctl('minilm'))['minilm'] == 'ready'
    assert len(downloads) == 2


@pytest.fixture
def builds(tiny, monkeypatch):
    """Has an item for each time that SigLIP was built, as the tiny image model."""
    built = []

    def build(folder, downloads, gpu, progress):
        built.append(folder)
        tiny.image_graph_with_cells()
        for name in ('image.onnx', 'text.onnx', 'tokenizer.json'):
            shutil.copy(tiny.folder / name, folder)
        return dict.fromkeys(['siglip', 'siglip-fast'], json.loads(tiny.image().read_text()))

    monkeypatch.setitem(install._RECIPES, 'siglip', build)
    monkeypatch.setattr(names, 'common_names', lambda: ('blue', 'red'))
    for module in ('convert.install', 'image'):
        monkeypatch.setattr(f'memory_node.encoders.{module}.default_tags', lambda: ('green', 'red'))
    return built


def test_names_that_are_lacking_are_added_without_a_new_build(
    memctl, builds, open_encoders, tmp_path
):
    memctl('siglip')
    for file in (tmp_path / 'models/siglip').glob('names-*'):
        file.unlink()
    image = open_encoders(model_dir=tmp_path / 'models', image_model='siglip-fast').image
    assert image.name_vectors() is None
    assert [memctl('siglip').data['fetched'] for _ in range(2)] == [['siglip'], []]
    assert len(builds) == 1 and image.name_vectors().tolist() == [[0, 0, 1], [1, 0, 0]]
    assert image.embed_words('Red').tolist() == [1, 0, 0] and image.pid is None


@pytest.mark.parametrize(('own', 'computed'), [((), []), (('blue', 'red blue'), ['red blue'])])
def test_tagging_runs_the_text_tower_only_for_words_that_are_not_stored(
    memctl, builds, open_encoders, tmp_path, monkeypatch, own, computed
):
    memctl('siglip')
    config = Config(model_dir=tmp_path / 'models', vocabulary=(*own, 'green', 'red'))
    image = open_encoders(model_dir=config.model_dir, image_model='siglip').image
    asked, embed_list = [], image.embed_list
    monkeypatch.setattr(image, 'embed_list', lambda texts: asked.extend(texts) or embed_list(texts))
    tagger = ZeroShotTagger(image, config)
    assert tagger.tags(np.array([0, 1, 0]), 1)[0] == 'green'
    assert tagger.tags(np.array([0.7, 0, 0.7]), 1)[0] == (computed or ['red'])[0]
    assert (asked, image.pid is not None) == (computed, bool(computed))


def test_an_image_tower_with_no_cells_is_ready_and_is_built_again(memctl, builds, tiny, tmp_path):
    tiny.image()
    folder = tmp_path / 'models/siglip'
    folder.mkdir(parents=True)
    for name in ('image.onnx', 'text.onnx', 'tokenizer.json'):
        shutil.copy(tiny.folder / name, folder)
    for name in ('manifest.json', 'fast.json'):
        shutil.copy(tiny.image(), folder / name)
    assert states(memctl('--list', 'siglip')) == {'siglip': 'ready'}
    assert memctl('siglip').data['fetched'] == ['siglip'] and len(builds) == 1


def test_the_region_model_is_not_fetched_unasked_beside_a_users_image_model(memctl, tiny):
    assert memctl(text_model='none', image_model=tiny.image()).data['fetched'] == []


def test_a_download_with_the_wrong_digest_is_refused(memctl, downloads, tiny):
    tiny.text_graph(scale=2.0)
    with pytest.raises(ModelError, match='wrong SHA-256'):
        memctl('minilm')


def test_an_unknown_name_gets_the_nearest(memctl):
    with pytest.raises(InvalidInputError, match="did you mean 'siglip'"):
        memctl('siglp')


def test_a_model_dir_that_cannot_be_made_is_named(memctl, tmp_path):
    (tmp_path / 'file').touch()
    with pytest.raises(ModelError, match=r'cannot write minilm to .*file'):
        memctl('minilm', model_dir=tmp_path / 'file')


def test_with_no_hub_to_reach_the_error_is_one_line_that_says_what_to_do(tmp_path):
    program = (
        'import argparse, sys; from memory_node.cli.models import Config, ModelError, models\n'
        'try: models.run(argparse.Namespace(names=[], list=False, gpu=True), Config())\n'
        'except ModelError as error: sys.exit(str(error))'
    )
    with socket.socket() as refusing:
        refusing.bind(('127.0.0.1', 0))
        environment = os.environ | {
            'HF_ENDPOINT': f'http://127.0.0.1:{refusing.getsockname()[1]}',
            'HF_HUB_CACHE': str(tmp_path / 'hub'),
            'MEMORY_NODE_MODELS': str(tmp_path),
            'no_proxy': '127.0.0.1',
        }
        command = [sys.executable, '-c', program]
        result = subprocess.run(command, env=environment, capture_output=True, text=True)
    (line,) = result.stderr.splitlines()
    assert line.startswith('cannot download Xenova/all-MiniLM-L6-v2') and 'offline' in line
