"""SigLIP's two towers as ONNX graphs, built from its safetensors without PyTorch.

SigLIP's embedding says what an image shows, and so can hardly tell one corridor from the next.
An image's vector therefore has a second part of equal length, its look: the mean of the patches
halfway up the tower. Words have zeros there, so they rank images exactly as SigLIP does.
"""

import hashlib
import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np
from onnx import TensorProto
from safetensors import safe_open

from memory_node.encoders.convert.graph import Float16Layers, GraphBuilder, Places, Weights
from memory_node.encoders.convert.patches import Cell, Patches, resize_positions

LOOK_DIMENSIONS = 256
# The cosine of words with an image's whole vector, over their cosine with SigLIP's part of it.
WORDS_SHARE = math.sqrt(0.5)
_HEAD_WIDTH = 64
_EPSILON = 1e-6


class Checkpoint:
    """A safetensors file, opened anew for each tensor: mapped pages count as resident memory."""

    def __init__(self, path: Path, on_read: Callable[[int], None] = lambda size: None) -> None:
        self._path = path
        self._on_read = on_read
        with safe_open(path, 'np') as file:
            self.names = set(file.keys())

    def __getitem__(self, name: str) -> Weights:
        with safe_open(self._path, 'np') as file:
            tensor: Weights = file.get_tensor(name)
        self._on_read(tensor.nbytes)
        return tensor

    def pair(self, name: str) -> tuple[Weights, Weights]:
        return self[f'{name}.weight'], self[f'{name}.bias']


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
        x = graph.input('pixel_values', TensorProto.FLOAT, [1, 3, size, size])
        x = graph.node('Cast', x, to=layers.element)
        x = graph.node('Conv', x, layers.floats(kernel), layers.floats(bias), strides=[patch] * 2)
        x = graph.node('Transpose', layers.reshape(x, 1, width, -1), perm=[0, 2, 1])
        positions = checkpoint['vision_model.embeddings.position_embedding.weight']
        positions, spared = resize_positions(positions, size // patch, registers)
        patches = Patches(layers, size // patch, spared)
        x = patches.arranged(layers.add(x, positions)) if merges else layers.add(x, positions)
        blocks = _blocks(checkpoint, 'vision_model')
        for depth, block in enumerate(blocks):
            if depth == len(blocks) // 2:
                mean = patches.mean(_norm(layers, checkpoint, f'{block}.layer_norm1', x))
                look = _look(layers, mean, width)
            x = _with_attention(layers, checkpoint, block, x, width, patches.emphasis())
            if merges and depth in merges:
                likeness = _norm(layers, checkpoint, f'{block}.layer_norm2', x)
                x = patches.merge(x, likeness, merges[depth])
            x = _with_mlp(layers, checkpoint, block, 'layer_norm2', x)
        x = _norm(layers, checkpoint, 'vision_model.post_layernorm', x)
        x = _attention_pool(layers, checkpoint, 'vision_model.head', x, width, patches.emphasis())
        _save(layers, path, [_unit(layers, x), _unit(layers, look)], width)


def write_text_tower(checkpoint: Checkpoint, path: Path, precision: type[Float16Layers]) -> None:
    """Write the text tower. It reads its padding unmasked, and pools the last position."""
    with path.with_suffix('.weights').open('wb') as weights:
        layers = precision(graph := GraphBuilder(weights))
        positions = checkpoint['text_model.embeddings.position_embedding.weight']
        length, width = positions.shape
        x = graph.input('input_ids', TensorProto.INT64, [1, length])
        x = layers.lookup(checkpoint['text_model.embeddings.token_embedding.weight'], x)
        x = layers.add(x, positions)
        for block in _blocks(checkpoint, 'text_model'):
            x = _with_attention(layers, checkpoint, block, x, width)
            x = _with_mlp(layers, checkpoint, block, 'layer_norm2', x)
        x = graph.node('Gather', x, graph.integers(length - 1), axis=1)
        x = _norm(layers, checkpoint, 'text_model.final_layer_norm', x)
        x = layers.linear(x, *checkpoint.pair('text_model.head'))
        no_look = graph.constant(np.zeros((1, LOOK_DIMENSIONS), np.float32))
        _save(layers, path, [_unit(layers, x), no_look], width)


def _blocks(checkpoint: Checkpoint, tower: str) -> list[str]:
    names = (f'{tower}.encoder.layers.{depth}' for depth in itertools.count())
    return list(itertools.takewhile(lambda name: f'{name}.mlp.fc1.bias' in checkpoint.names, names))


def _look(layers: Float16Layers, mean: str, width: int) -> str:
    # A random projection keeps cosines, and spreads the few huge channels that would spoil an
    # int8 index. Its signs come from a hash, since they must be the same on every machine.
    noise = hashlib.shake_128(b'memory_node look').digest(width * LOOK_DIMENSIONS)
    signs = np.where(np.frombuffer(noise, np.uint8) & 1, 1.0, -1.0).reshape(width, -1)
    return layers.graph.node('MatMul', mean, layers.floats(signs / 16))


def _unit(layers: Float16Layers, x: str) -> str:
    """Scale to length one, in float32, since the sum of squares may not fit float16."""
    node = layers.graph.node
    row = node('Cast', layers.reshape(x, 1, -1), to=TensorProto.FLOAT)
    return node('Div', row, node('ReduceL2', row, axes=[1]))


def _save(layers: Float16Layers, path: Path, parts: list[str], width: int) -> None:
    layers.graph.save(path, layers.graph.node('Concat', *parts, axis=1), width + LOOK_DIMENSIONS)


def _with_attention(
    layers: Float16Layers,
    checkpoint: Checkpoint,
    block: str,
    x: str,
    width: int,
    emphasis: str = '',
) -> str:
    normed = _norm(layers, checkpoint, f'{block}.layer_norm1', x)
    query, key, value = (
        layers.linear(normed, *checkpoint.pair(f'{block}.self_attn.{part}_proj')) for part in 'qkv'
    )
    mixed = layers.attention(query, key, value, width // _HEAD_WIDTH, width, emphasis)
    mixed = layers.linear(mixed, *checkpoint.pair(f'{block}.self_attn.out_proj'))
    return layers.graph.node('Add', x, mixed)


def _attention_pool(
    layers: Float16Layers, checkpoint: Checkpoint, head: str, x: str, width: int, emphasis: str
) -> str:
    weights = np.split(checkpoint[f'{head}.attention.in_proj_weight'], 3)
    biases = np.split(checkpoint[f'{head}.attention.in_proj_bias'], 3)
    query = layers.floats(checkpoint[f'{head}.probe'] @ weights[0].T + biases[0])
    key, value = (layers.linear(x, weights[part], biases[part]) for part in (1, 2))
    x = layers.attention(query, key, value, width // _HEAD_WIDTH, width, emphasis)
    x = layers.linear(x, *checkpoint.pair(f'{head}.attention.out_proj'))
    return _with_mlp(layers, checkpoint, head, 'layernorm', x)


def _with_mlp(layers: Float16Layers, checkpoint: Checkpoint, layer: str, norm: str, x: str) -> str:
    hidden = _norm(layers, checkpoint, f'{layer}.{norm}', x)
    hidden = layers.gelu(layers.linear(hidden, *checkpoint.pair(f'{layer}.mlp.fc1')))
    hidden = layers.spiky_linear(hidden, *checkpoint.pair(f'{layer}.mlp.fc2'))
    return layers.graph.node('Add', x, hidden)


def _norm(layers: Float16Layers, checkpoint: Checkpoint, name: str, x: str) -> str:
    scale, shift = map(layers.floats, checkpoint.pair(name))
    return layers.graph.node('LayerNormalization', x, scale, shift, epsilon=_EPSILON)
