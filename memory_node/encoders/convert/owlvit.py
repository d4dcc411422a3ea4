"""OWL-ViT's two towers as ONNX graphs, built from its safetensors without PyTorch.

OWL-ViT gives a box and an embedding for each patch of a square grid. The image tower here takes
any smaller grid, as the top-left corner of that square, and scales the boxes to the image.
"""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np
from onnx import TensorProto
from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers, processors

from memory_node.encoders.convert.graph import Float16Layers, Float32Layers, GraphBuilder, Weights
from memory_node.encoders.convert.transformer import Checkpoint, Transformer

_IMAGES = 'owlvit.vision_model'
_WORDS = 'owlvit.text_model'
_EPSILON = 1e-5
_MASKED = -1e4  # Within float16
_START, _END = '<|startoftext|>', '<|endoftext|>'
_PIECES = r"'(s|t|re|ve|m|ll|d)|\p{L}+|\p{N}|[^\s\p{L}\p{N}]+"


def write_image_tower(checkpoint: Checkpoint, path: Path, precision: type[Float16Layers]) -> None:
    """Write the image tower. It gives a row for each patch: its box's corners, then its vector."""
    with path.with_suffix('.weights').open('wb') as weights:
        layers = precision(graph := GraphBuilder(weights))
        node = graph.node
        kernel = checkpoint[f'{_IMAGES}.embeddings.patch_embedding.weight']
        positions = checkpoint[f'{_IMAGES}.embeddings.position_embedding.weight']
        width, patch, side = len(kernel), kernel.shape[-1], math.isqrt(len(positions) - 1)
        tower = Transformer(layers, checkpoint, width, _EPSILON, layers.quick_gelu)

        x = graph.input('pixel_values', TensorProto.FLOAT, [1, 3, 'height', 'width'])
        x = node('Cast', x, to=layers.element)
        x = node('Conv', x, layers.floats(kernel), strides=[patch] * 2)
        grid = node('Shape', x, start=2)
        x = node('Transpose', layers.reshape(x, 1, width, -1), perm=[0, 2, 1])
        x = node('Add', x, _corner(layers, positions[1:].reshape(side, side, width), grid))
        summary = checkpoint[f'{_IMAGES}.embeddings.class_embedding'] + positions[0]
        x = node('Concat', layers.floats(summary[None, None]), x, axis=1)
        x = tower.norm(f'{_IMAGES}.pre_layernorm', x)
        for block in checkpoint.blocks(_IMAGES):
            x = tower.block(block, x)

        heads = replace(tower, layers=Float32Layers(graph))
        x = heads.norm(f'{_IMAGES}.post_layernorm', node('Cast', x, to=TensorProto.FLOAT))
        patches = node('Slice', x, *map(graph.integers, (1, len(positions), 1)))
        x = node('Mul', patches, node('Gather', x, graph.integers(0), axis=1))
        x = heads.norm('layer_norm', x)
        vectors, dimension = _vectors(heads, x)
        rows = node('Concat', _boxes(heads, x, grid, side), vectors, axis=2)
        graph.save(path, rows, 'patches', 4 + dimension)


def write_text_tower(checkpoint: Checkpoint, path: Path, precision: type[Float16Layers]) -> None:
    """Write the text tower. Its attention is causal, and it pools the token that ends the text."""
    with path.with_suffix('.weights').open('wb') as weights:
        layers = precision(graph := GraphBuilder(weights))
        positions = checkpoint[f'{_WORDS}.embeddings.position_embedding.weight']
        length, width = positions.shape
        tower = Transformer(layers, checkpoint, width, _EPSILON, layers.quick_gelu)
        ids = graph.input('input_ids', TensorProto.INT64, [1, length])
        x = layers.lookup(checkpoint[f'{_WORDS}.embeddings.token_embedding.weight'], ids)
        x = layers.add(x, positions)
        causal = layers.floats(np.triu(np.full((length, length), _MASKED), 1)[None, None])
        for block in checkpoint.blocks(_WORDS):
            x = tower.block(block, x, causal)
        # The end token has the highest id.
        end = graph.node(
            'ArgMax', graph.node('Cast', ids, to=TensorProto.FLOAT), axis=1, keepdims=0
        )
        x = tower.norm(f'{_WORDS}.final_layer_norm', graph.node('Gather', x, end, axis=1))
        projection = checkpoint['owlvit.text_projection.weight']
        x = graph.node('MatMul', x, layers.floats(projection.T))
        graph.save(path, layers.reshape(x, 1, -1), len(projection))


def write_tokenizer(vocabulary: Path, merges: Path, path: Path) -> None:
    """Write CLIP's byte-pair tokenizer, which OWL-ViT publishes only as these two lists."""
    pairs = models.BPE.from_file(str(vocabulary), str(merges), end_of_word_suffix='</w>')
    tokenizer = Tokenizer(pairs)
    tokenizer.normalizer = normalizers.Sequence([normalizers.NFC(), normalizers.Lowercase()])
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [
            pre_tokenizers.Split(Regex(_PIECES), 'removed', invert=True),
            pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False),
        ]
    )
    marks = [(mark, tokenizer.token_to_id(mark)) for mark in (_START, _END)]
    tokenizer.post_processor = processors.TemplateProcessing(
        single=f'{_START} $A {_END}', special_tokens=marks
    )
    path.write_text(tokenizer.to_str(), encoding='utf-8')


def _corner(layers: Float16Layers, table: Weights, grid: str) -> str:
    """Return a row for each patch of `grid`, from the top left of a table of all the patches."""
    graph = layers.graph
    corner = graph.node('Slice', layers.floats(table), graph.integers(0, 0), grid)
    return layers.reshape(corner, 1, -1, table.shape[-1])


def _vectors(heads: Transformer, x: str) -> tuple[str, int]:
    """Fold each patch's own scale and shift into its vector, so that a logit is one product."""
    layers, node = heads.layers, heads.layers.graph.node
    weight, bias = heads.checkpoint.pair('class_head.dense0')
    embedding = layers.linear(x, weight, bias)
    unit = node('Div', embedding, layers.add(node('ReduceL2', embedding, axes=[2]), 1e-6))
    shift = heads.linear('class_head.logit_shift', x)
    scale = layers.add(node('Elu', heads.linear('class_head.logit_scale', x)), 1.0)
    return node('Mul', node('Concat', unit, shift, axis=2), scale), len(weight) + 1


def _boxes(heads: Transformer, x: str, grid: str, side: int) -> str:
    """Return the corners of each patch's box, as fractions of the image."""
    layers, graph, node = heads.layers, heads.layers.graph, heads.layers.graph.node
    for name in ('dense0', 'dense1'):
        x = layers.gelu(heads.linear(f'box_head.{name}', x))
    # The head gives a centre and a size, as logits that are relative to the patch's own.
    row, column = (np.indices((side, side)) + 1) / side
    own = np.dstack([column, row, np.full((side, side, 2), 1 / side)])
    biases = _corner(layers, np.log(own + 1e-4) - np.log1p(1e-4 - own), grid)
    x = node('Sigmoid', node('Add', heads.linear('box_head.dense2', x), biases))
    to_corners = np.kron([[1, 1], [-0.5, 0.5]], np.eye(2))
    extent = node('Cast', node('Gather', grid, graph.integers(1, 0, 1, 0)), to=TensorProto.FLOAT)
    return node('Div', node('MatMul', x, layers.floats(side * to_corners)), extent)
