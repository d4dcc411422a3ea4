"""The converter, on a SigLIP of one narrow layer with random weights."""

import numpy as np
import onnx
import pytest
from safetensors.numpy import save_file

from memory_node.encoders.fetch import siglip_graphs
from memory_node.encoders.fetch.layers import Float16Layers, Int8Layers
from memory_node.encoders.session import Session

WIDTH = 128
DIMENSION = WIDTH + siglip_graphs.LOOK_DIMENSIONS


@pytest.fixture
def checkpoint(tmp_path):
    square, row = (WIDTH, WIDTH), (WIDTH,)
    mlp = {'mlp.fc1': (256, WIDTH), 'mlp.fc2': (WIDTH, 256)}
    attention = {f'self_attn.{part}_proj': square for part in ('q', 'k', 'v', 'out')}
    layer = {'layer_norm1': row, 'layer_norm2': row, **mlp, **attention}
    head = {'layernorm': row, 'attention.out_proj': square, **mlp}
    modules = {
        **{f'vision_model.encoder.layers.0.{name}': shape for name, shape in layer.items()},
        **{f'text_model.encoder.layers.0.{name}': shape for name, shape in layer.items()},
        **{f'vision_model.head.{name}': shape for name, shape in head.items()},
        'vision_model.embeddings.patch_embedding': (WIDTH, 3, 4, 4),
        'vision_model.embeddings.position_embedding': (16, WIDTH),
        'vision_model.post_layernorm': row,
        'text_model.embeddings.position_embedding': (6, WIDTH),
        'text_model.embeddings.token_embedding': (20, WIDTH),
        'text_model.final_layer_norm': row,
        'text_model.head': square,
    }
    shapes = {
        **{f'{name}.weight': shape for name, shape in modules.items()},
        **{f'{name}.bias': shape[:1] for name, shape in modules.items()},
        'vision_model.head.probe': (1, 1, WIDTH),
        'vision_model.head.attention.in_proj_weight': (3 * WIDTH, WIDTH),
        'vision_model.head.attention.in_proj_bias': (3 * WIDTH,),
    }
    random = np.random.default_rng(0)
    tensors = {
        name: random.normal('norm' in name and 'weight' in name, 0.1, shape).astype(np.float32)
        for name, shape in shapes.items()
    }
    save_file(tensors, str(tmp_path / 'model.safetensors'))
    return siglip_graphs.Checkpoint(tmp_path / 'model.safetensors')


def embed(path, inputs):
    onnx.checker.check_model(str(path))
    session = Session(path, output='', threads=1)
    feeds = (dict.fromkeys(session.inputs, item) for item in inputs)
    return np.array([session.embed(feed, 'none', DIMENSION) for feed in feeds])


def assert_one_space(folder, inputs):
    int8, float16 = (embed(folder / f'{name}.onnx', inputs) for name in ('int8', 'float16'))
    assert (int8 * float16).sum(axis=1).min() > 0.995
    assert int8[0] @ int8[1] < 0.95
    assert {node.domain for node in onnx.load(str(folder / 'float16.onnx')).graph.node} == {''}
    return int8


@pytest.mark.parametrize('size', [16, 12])
def test_both_picture_towers_share_a_space_at_any_size(checkpoint, tmp_path, size):
    siglip_graphs.write_picture_tower(checkpoint, tmp_path / 'int8.onnx', Int8Layers, size)
    siglip_graphs.write_picture_tower(checkpoint, tmp_path / 'float16.onnx', Float16Layers, size)
    pictures = np.random.default_rng(1).uniform(-1, 1, (2, 1, 3, size, size))
    vector = assert_one_space(tmp_path, pictures)[0]
    assert np.linalg.norm(vector[:WIDTH]) == pytest.approx(siglip_graphs.WORDS_SHARE)


def test_both_text_towers_share_a_space_and_have_no_look(checkpoint, tmp_path):
    siglip_graphs.write_text_tower(checkpoint, tmp_path / 'int8.onnx', Int8Layers)
    siglip_graphs.write_text_tower(checkpoint, tmp_path / 'float16.onnx', Float16Layers)
    assert not assert_one_space(tmp_path, np.arange(12).reshape(2, 1, 6))[:, WIDTH:].any()
