"""The converter, on an OWL-ViT of one narrow layer with random weights."""

import json

import numpy as np
import onnx
import pytest
from safetensors.numpy import save_file
from tokenizers import Tokenizer

from memory_node.encoders.convert import owlvit
from memory_node.encoders.convert.graph import Float16Layers, Int8Layers
from memory_node.encoders.convert.transformer import Checkpoint
from memory_node.encoders.session import OnnxSession

WIDTH, DIMENSION = 64, 16


@pytest.fixture
def checkpoint(tmp_path):
    """Its box head adds nothing, so each box is the size of a patch, centred on its far corner."""
    square, row = (WIDTH, WIDTH), (WIDTH,)
    layer = dict.fromkeys(['layer_norm1', 'layer_norm2'], row)
    layer |= dict.fromkeys(['mlp.fc1', 'mlp.fc2'], square)
    layer |= {f'self_attn.{part}_proj': square for part in ('q', 'k', 'v', 'out')}
    images, words = 'owlvit.vision_model', 'owlvit.text_model'
    modules = {
        **{f'{t}.encoder.layers.0.{n}': s for t in (images, words) for n, s in layer.items()},
        f'{images}.embeddings.patch_embedding': (WIDTH, 3, 4, 4),
        f'{images}.embeddings.position_embedding': (1 + 6 * 6, WIDTH),
        f'{images}.pre_layernorm': row,
        f'{images}.post_layernorm': row,
        f'{words}.embeddings.position_embedding': (5, WIDTH),
        f'{words}.embeddings.token_embedding': (20, WIDTH),
        f'{words}.final_layer_norm': row,
        'owlvit.text_projection': (DIMENSION, WIDTH),
        'layer_norm': row,
        'class_head.dense0': (DIMENSION, WIDTH),
        'class_head.logit_shift': (1, WIDTH),
        'class_head.logit_scale': (1, WIDTH),
        'box_head.dense0': square,
        'box_head.dense1': square,
        'box_head.dense2': (4, WIDTH),
    }
    shapes = {f'{name}.weight': shape for name, shape in modules.items()}
    shapes |= {f'{name}.bias': shape[:1] for name, shape in modules.items()}
    shapes[f'{images}.embeddings.class_embedding'] = row
    random = np.random.default_rng(0)
    tensors = {
        name: random.normal(
            'norm' in name and 'weight' in name, 0.1 * ('dense2' not in name), shape
        )
        for name, shape in shapes.items()
    }
    save_file({n: t.astype(np.float32) for n, t in tensors.items()}, str(tmp_path / 'owl'))
    return Checkpoint(tmp_path / 'owl')


def run_both(write, checkpoint, folder, values):
    results = []
    for precision in (Int8Layers, Float16Layers):
        write(checkpoint, path := folder / f'{precision.__name__}.onnx', precision)
        onnx.checker.check_model(str(path))
        session = OnnxSession(path, output='', threads=1)
        results.append(
            np.array([session.run(dict.fromkeys(session.inputs, v))[0][0] for v in values])
        )
    assert np.linalg.norm(results[0] - results[1]) < 0.1 * np.linalg.norm(results[1])
    return results[1]


@pytest.mark.parametrize(('rows', 'columns'), [(2, 4), (5, 3)])
def test_boxes_are_fractions_of_the_image_on_any_grid(checkpoint, tmp_path, rows, columns):
    image = np.random.default_rng(1).normal(size=(1, 3, 4 * rows, 4 * columns))
    (found,) = run_both(owlvit.write_image_tower, checkpoint, tmp_path, [image])
    y, x = np.indices((rows, columns)).reshape(2, -1)
    boxes = np.array([x + 0.5, y + 0.5, x + 1.5, y + 1.5]).T / [columns, rows, columns, rows]
    assert found.shape == (rows * columns, 4 + DIMENSION + 1)
    assert found[:, :4] == pytest.approx(boxes, abs=0.002)


def test_the_text_tower_reads_up_to_the_end_token_and_no_further(checkpoint, tmp_path):
    ids = [[[18, 3, 19, 0, 0]], [[18, 3, 19, 7, 8]], [[18, 4, 19, 0, 0]]]
    first, padded, other = run_both(owlvit.write_text_tower, checkpoint, tmp_path, ids)
    assert padded == pytest.approx(first) and other != pytest.approx(first, abs=0.01)


def test_the_tokenizer_folds_case_merges_pairs_and_marks_the_ends(tmp_path):
    pieces = ['m', 'u', 'g</w>', 'mu', 'mug</w>', '2</w>', '<|startoftext|>', '<|endoftext|>']
    vocabulary, merges, path = (tmp_path / name for name in ('vocabulary', 'merges', 'tokenizer'))
    vocabulary.write_text(json.dumps({piece: at for at, piece in enumerate(pieces)}))
    merges.write_text('#version: 0.2\nm u\nmu g</w>\n')
    owlvit.write_tokenizer(vocabulary, merges, path)
    assert Tokenizer.from_file(str(path)).encode(' 22  MUG').ids == [6, 5, 5, 4, 7]
