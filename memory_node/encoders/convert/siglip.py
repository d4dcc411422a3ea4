"""SigLIP's two towers as ONNX graphs, built from its safetensors without PyTorch.

SigLIP's embedding says what an image shows, and so can hardly tell one corridor from the next.
An image's vector therefore has a second part of equal length, its look: the mean of the patches
halfway up the tower. Words have zeros there, so they rank images exactly as SigLIP does.

That mean says nothing of where things are in the view. A second output, the cells, has the look of
each quarter of the image, from lower down the tower, where a patch still describes its own place.
"""

import hashlib
import math
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from onnx import TensorProto

from memory_node.encoders.convert.graph import Float16Layers, GraphBuilder, Places
from memory_node.encoders.convert.patches import Cell, Patches, resize_positions
from memory_node.encoders.convert.transformer import Checkpoint, Transformer
from memory_node.encoders.spaces import CELLS, CELLS_DIMENSION

LOOK_DIMENSIONS = 256
# The cosine of words with an image's whole vector, over their cosine with SigLIP's part of it.
WORDS_SHARE = math.sqrt(0.5)
_EPSILON = 1e-6


def write_image_tower(
    checkpoint: Checkpoint,
    path: Path,
    precision: type[Float16Layers],
    size: int,
    merges: Mapping[int, int] | None = None,
    registers: Sequence[Cell] = (),
    places: Places | None = None,
) -> None:
    """Write the image tower for `size` pixels a side, a multiple of the patch size.

    `merges` gives the rows that are left after a block, by the block's depth.
    """
    with path.with_suffix('.weights').open('wb') as weights:
        layers = precision(graph := GraphBuilder(weights, places))
        kernel, bias = checkpoint.pair('vision_model.embeddings.patch_embedding')
        width, patch = len(kernel), kernel.shape[-1]
        tower = Transformer(layers, checkpoint, width, _EPSILON, layers.gelu)
        x = graph.input('pixel_values', TensorProto.FLOAT, [1, 3, size, size])
        x = graph.node('Cast', x, to=layers.element)
        x = graph.node('Conv', x, layers.floats(kernel), layers.floats(bias), strides=[patch] * 2)
        x = graph.node('Transpose', layers.reshape(x, 1, width, -1), perm=[0, 2, 1])
        positions = checkpoint['vision_model.embeddings.position_embedding.weight']
        positions, spared = resize_positions(positions, size // patch, registers)
        patches = Patches(layers, size // patch, spared)
        x = patches.arranged(layers.add(x, positions)) if merges else layers.add(x, positions)
        blocks = checkpoint.blocks('vision_model')
        for depth, block in enumerate(blocks):
            if depth == min([len(blocks) // 3, *(merges or ())]):
                quarters = patches.quarters(tower.norm(f'{block}.layer_norm1', x))
                cells = _look(layers, quarters, width, CELLS_DIMENSION // 4)
                graph.output(CELLS, layers.reshape(_unit(layers, cells, 4), 1, -1), CELLS_DIMENSION)
            if depth == len(blocks) // 2:
                mean = patches.mean(tower.norm(f'{block}.layer_norm1', x))
                look = _look(layers, mean, width, LOOK_DIMENSIONS)
            x = tower.with_attention(block, x, patches.emphasis())
            if merges and depth in merges:
                likeness = tower.norm(f'{block}.layer_norm2', x)
                x = patches.merge(x, likeness, merges[depth])
            x = tower.with_mlp(block, x)
        x = tower.norm('vision_model.post_layernorm', x)
        x = _attention_pool(tower, 'vision_model.head', x, patches.emphasis())
        _save(layers, path, [_unit(layers, x), _unit(layers, look)], width)


def write_text_tower(checkpoint: Checkpoint, path: Path, precision: type[Float16Layers]) -> None:
    """Write the text tower. It reads its padding unmasked, and pools the last position."""
    with path.with_suffix('.weights').open('wb') as weights:
        layers = precision(graph := GraphBuilder(weights))
        positions = checkpoint['text_model.embeddings.position_embedding.weight']
        length, width = positions.shape
        tower = Transformer(layers, checkpoint, width, _EPSILON, layers.gelu)
        x = graph.input('input_ids', TensorProto.INT64, [1, length])
        x = layers.lookup(checkpoint['text_model.embeddings.token_embedding.weight'], x)
        x = layers.add(x, positions)
        for block in checkpoint.blocks('text_model'):
            x = tower.block(block, x)
        x = graph.node('Gather', x, graph.integers(length - 1), axis=1)
        x = tower.norm('text_model.final_layer_norm', x)
        x = tower.linear('text_model.head', x)
        no_look = graph.constant(np.zeros((1, LOOK_DIMENSIONS), np.float32))
        _save(layers, path, [_unit(layers, x), no_look], width)


def _look(layers: Float16Layers, mean: str, width: int, dimensions: int) -> str:
    # A random projection keeps cosines, and spreads the few huge channels that would spoil an
    # int8 index. Its signs come from a hash, since they must be the same on every machine.
    noise = hashlib.shake_128(b'memory_node look').digest(width * dimensions)
    signs = np.where(np.frombuffer(noise, np.uint8) & 1, 1.0, -1.0).reshape(width, -1)
    return layers.graph.node('MatMul', mean, layers.floats(signs / 16))


def _unit(layers: Float16Layers, x: str, rows: int = 1) -> str:
    """Scale rows to length one, in float32, since the sum of squares may not fit float16."""
    node = layers.graph.node
    row = node('Cast', layers.reshape(x, rows, -1), to=TensorProto.FLOAT)
    return node('Div', row, node('ReduceL2', row, axes=[1]))


def _save(layers: Float16Layers, path: Path, parts: list[str], width: int) -> None:
    layers.graph.save(path, layers.graph.node('Concat', *parts, axis=1), width + LOOK_DIMENSIONS)


def _attention_pool(tower: Transformer, head: str, x: str, emphasis: str) -> str:
    layers, checkpoint = tower.layers, tower.checkpoint
    weights = np.split(checkpoint[f'{head}.attention.in_proj_weight'], 3)
    biases = np.split(checkpoint[f'{head}.attention.in_proj_bias'], 3)
    query = layers.floats(checkpoint[f'{head}.probe'] @ weights[0].T + biases[0])
    key, value = (layers.linear(x, weights[part], biases[part]) for part in (1, 2))
    x = tower.linear(f'{head}.attention.out_proj', tower.attention(query, key, value, emphasis))
    return tower.with_mlp(head, x, 'layernorm')
