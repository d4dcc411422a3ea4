"""The converter, on a SigLIP of one narrow layer with random weights."""

import numpy as np
import onnx
import pytest
from safetensors.numpy import save_file

from memory_node.encoders.convert import siglip
from memory_node.encoders.convert.graph import Float16Layers, GraphBuilder, Int8Layers
from memory_node.encoders.convert.patches import Patches, resize_positions
from memory_node.encoders.convert.transformer import Checkpoint
from memory_node.encoders.session import OnnxSession

WIDTH = 128
DIMENSION = WIDTH + siglip.LOOK_DIMENSIONS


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
    return Checkpoint(tmp_path / 'model.safetensors')


def embed(path, inputs, dimension=DIMENSION):
    onnx.checker.check_model(str(path))
    session = OnnxSession(path, output='', threads=1)
    feeds = (dict.fromkeys(session.inputs, item) for item in inputs)
    return np.array([session.embed(feed, 'none', dimension) for feed in feeds])


def assert_one_space(folder, inputs):
    int8, float16 = (embed(folder / f'{name}.onnx', inputs) for name in ('int8', 'float16'))
    assert (int8 * float16).sum(axis=1).min() > 0.995
    assert int8[0] @ int8[1] < 0.95
    assert {node.domain for node in onnx.load(str(folder / 'float16.onnx')).graph.node} == {''}
    return int8


@pytest.mark.parametrize('size', [16, 12])
def test_both_image_towers_share_a_space_at_any_size(checkpoint, tmp_path, size):
    siglip.write_image_tower(checkpoint, tmp_path / 'int8.onnx', Int8Layers, size)
    siglip.write_image_tower(checkpoint, tmp_path / 'float16.onnx', Float16Layers, size)
    images = np.random.default_rng(1).uniform(-1, 1, (2, 1, 3, size, size))
    vector = assert_one_space(tmp_path, images)[0]
    assert np.linalg.norm(vector[:WIDTH]) == pytest.approx(siglip.WORDS_SHARE)


def test_both_text_towers_share_a_space_and_have_no_look(checkpoint, tmp_path):
    siglip.write_text_tower(checkpoint, tmp_path / 'int8.onnx', Int8Layers)
    siglip.write_text_tower(checkpoint, tmp_path / 'float16.onnx', Float16Layers)
    assert not assert_one_space(tmp_path, np.arange(12).reshape(2, 1, 6))[:, WIDTH:].any()


def test_towers_that_merge_share_a_space_and_the_weights_of_one_that_does_not(checkpoint, tmp_path):
    places, write = {}, siglip.write_image_tower
    write(checkpoint, tmp_path / 'whole.onnx', Int8Layers, 16, places=places)
    write(checkpoint, tmp_path / 'int8.onnx', Int8Layers, 16, {0: 12}, [(0, 3)], places)
    write(checkpoint, tmp_path / 'float16.onnx', Float16Layers, 16, {0: 12}, [(0, 3)])
    assert (tmp_path / 'int8.weights').stat().st_size == 0
    assert_one_space(tmp_path, np.random.default_rng(1).uniform(-1, 1, (2, 1, 3, 16, 16)))


@pytest.mark.parametrize('precision', [Int8Layers, Float16Layers])
def test_alike_rows_merge_and_attention_and_the_mean_still_count_each(tmp_path, precision):
    with (tmp_path / 'merge.weights').open('wb') as weights:
        layers = precision(graph := GraphBuilder(weights))
        patches = Patches(layers, 3, registers=[4])
        x = graph.input('rows', onnx.TensorProto.FLOAT, [1, 9, 4])
        x = patches.arranged(graph.node('Cast', x, to=layers.element))
        for keep in (6, 5):
            x = patches.merge(x, x, keep)
        query = layers.floats(np.zeros((1, 1, 4)))
        attended = layers.attention(query, x, x, 1, 4, patches.emphasis())
        result = graph.node('Concat', x, patches.mean(x), attended, axis=1)
        graph.save(tmp_path / 'merge.onnx', layers.reshape(result, 1, 28), 28)
    rows = np.eye(4)[[0, 0, 1, 0, 0, 1, 2, 2, 3]]
    found = embed(tmp_path / 'merge.onnx', [rows[None]], 28).reshape(7, 4)
    found /= found[0, 0]
    assert found[0].tolist() == [1, 0, 0, 0]  # The register, though others are just like it
    assert sorted(found[1:5].argmax(axis=1)) == [0, 1, 2, 3]
    assert found[5:] == pytest.approx(np.array([rows.mean(axis=0)] * 2), abs=0.002)


@pytest.mark.parametrize('side', [4, 3])
def test_quarters_follow_the_image_though_its_rows_are_rearranged(tmp_path, side):
    with (tmp_path / 'cells.weights').open('wb') as weights:
        patches = Patches(Int8Layers(graph := GraphBuilder(weights)), side, registers=[side])
        x = patches.arranged(graph.input('rows', onnx.TensorProto.FLOAT, [1, side**2, 2]))
        graph.save(tmp_path / 'cells.onnx', patches.quarters(x), 4, 2)
    places = np.indices((side, side)).reshape(2, -1).T[None]
    (found,) = OnnxSession(tmp_path / 'cells.onnx', output='', threads=1).run({'rows': places})
    low = {4: 1 / 2, 3: 1 / 3}[side]
    high = side - 1 - low
    assert found.ravel() == pytest.approx([low, low, low, high, high, low, high, high])


def test_a_register_moves_whole_and_leaves_no_trace_on_its_neighbours():
    grid = np.ones((14, 14, 2))
    grid[2, 13], grid[3, 13], grid[10, 0] = (50, 0), (0, 60), (7, 7)
    positions, cells = resize_positions(grid.reshape(196, 2), 5, [(2, 13), (3, 13), (10, 0)])
    assert cells == [4, 9, 15]
    assert positions[cells].tolist() == [[50, 0], [0, 60], [7, 7]]
    assert np.delete(positions, cells, axis=0) == pytest.approx(1)
