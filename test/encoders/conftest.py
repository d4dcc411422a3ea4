"""Small real ONNX models, whose vectors can be worked out by hand."""

import json
import time

import cv2
import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from tokenizers import Tokenizer, models, pre_tokenizers

from memory_node.config import Config
from memory_node.encoders.encoders import Encoders
from memory_node.encoders.spaces import CELLS, CELLS_DIMENSION

WORDS = ['red', 'green', 'blue', '?']


def save_graph(path, nodes, inputs, weights, outputs=('out',), **options):
    output = [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs]
    tensors = [numpy_helper.from_array(array, name) for name, array in weights.items()]
    graph = helper.make_graph(nodes, 'tiny', inputs, output, tensors)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid('', 17)], ir_version=8)
    onnx.save(model, str(path), **options)


class Tiny:
    """Writes models whose three dimensions are red, green and blue."""

    def __init__(self, folder):
        self.folder = folder
        tokenizer = Tokenizer(models.WordLevel({w: i for i, w in enumerate(WORDS)}, '?'))
        tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
        tokenizer.save(str(folder / 'tokenizer.json'))
        self.text_graph()
        self.image_graph()

    def text_graph(self, scale=1.0, inputs=('input_ids', 'attention_mask'), **options):
        table = np.vstack([np.eye(3), np.zeros(3)]).astype(np.float32) * scale
        values = [helper.make_tensor_value_info(n, TensorProto.INT32, [1, 'n']) for n in inputs]
        lookup = helper.make_node('Gather', ['table', inputs[0]], ['out'])
        save_graph(self.folder / 'text.onnx', [lookup], values, {'table': table}, **options)

    def image_graph(self, shape=(1, 3, 8, 8), axes=(2, 3)):
        mean = helper.make_node('ReduceMean', ['pixels'], ['out'], axes=axes, keepdims=0)
        pixels = helper.make_tensor_value_info('pixels', TensorProto.FLOAT, shape)
        save_graph(self.folder / 'image.onnx', [mean], [pixels], {})

    def image_graph_with_cells(self):
        """The same image model, whose cells are the colours of the image's quarters."""
        half = [4, 4]
        nodes = [
            helper.make_node('ReduceMean', ['pixels'], ['out'], axes=(2, 3), keepdims=0),
            helper.make_node('AveragePool', ['pixels'], ['grid'], kernel_shape=half, strides=half),
            helper.make_node('Flatten', ['grid'], ['flat']),
            helper.make_node('MatMul', ['flat', 'pad'], [CELLS]),
        ]
        pixels = helper.make_tensor_value_info('pixels', TensorProto.FLOAT, (1, 3, 8, 8))
        pad = {'pad': np.eye(12, CELLS_DIMENSION, dtype=np.float32)}
        save_graph(self.folder / 'image.onnx', nodes, [pixels], pad, ('out', CELLS))

    def wave(self, kind, shape, **keys):
        """A model whose vector is the largest sample on each axis, or that and 1 for sound."""
        nodes = [
            helper.make_node('ReduceMax', ['wave'], ['peak'], axes=[-1], keepdims=0),
            helper.make_node('Reshape', ['peak', 'flat'], ['peaks']),
            helper.make_node('Concat', ['peaks', 'rest'], ['out'], axis=0),
        ]
        rest = np.array([1, 0] if kind == 'audio' else [], np.float32)
        wave = helper.make_tensor_value_info('wave', TensorProto.FLOAT, shape)
        save_graph(self.folder / 'wave.onnx', nodes, [wave], {'flat': np.array([-1]), 'rest': rest})
        needed = {'kind': kind, 'dimension': 3, 'model': 'wave.onnx', 'sample_rate': 4000}
        return self._write('wave.json', needed | keys)

    def text(self, **keys):
        files = {'model': 'text.onnx', 'tokenizer': 'tokenizer.json'}
        return self._write('text.json', {'kind': 'text', 'dimension': 3, **files, **keys})

    def image(self, **keys):
        words = {'model': 'text.onnx', 'tokenizer': 'tokenizer.json'}
        needed = {'kind': 'image', 'dimension': 3, 'model': 'image.onnx', 'size': 8}
        if keys.get('words'):
            keys['words'] = words | keys['words']
        return self._write('image.json', {**needed, 'words': words, **keys})

    def regions(self, **keys):
        """A model whose regions are the whole image, with each patch's colour and a shift of -1."""
        nodes = [
            helper.make_node(
                'AveragePool', ['pixels'], ['grid'], kernel_shape=[4, 4], strides=[4, 4]
            ),
            helper.make_node('Reshape', ['grid', 'flat'], ['planes']),
            helper.make_node('Transpose', ['planes'], ['colours'], perm=[0, 2, 1]),
            helper.make_node('MatMul', ['colours', 'place'], ['placed']),
            helper.make_node('Add', ['placed', 'rest'], ['out']),
        ]
        weights = {
            'flat': np.array([1, 3, -1]),
            'place': np.eye(3, 8, 4, np.float32),
            'rest': np.array([-0.1, 0, 1, 1.1, 0, 0, 0, -1], np.float32),
        }
        pixels = helper.make_tensor_value_info('pixels', TensorProto.FLOAT, [1, 3, 'h', 'w'])
        save_graph(self.folder / 'regions.onnx', nodes, [pixels], weights)
        needed = {'kind': 'region', 'dimension': 3, 'model': 'regions.onnx'}
        words = {'model': 'text.onnx', 'tokenizer': 'tokenizer.json', 'prompt': 'blue {}'}
        grid = {'patch_size': 4, 'patches': 6, 'max_grid': 4}
        return self._write('regions.json', {**needed, **grid, 'words': words, **keys})

    def _write(self, name, keys):
        given = {key: value for key, value in keys.items() if value is not None}
        (self.folder / name).write_text(json.dumps(given))
        return self.folder / name


@pytest.fixture
def tiny(tmp_path):
    return Tiny(tmp_path)


@pytest.fixture
def open_encoders():
    opened = []

    def make(**settings):
        off = dict.fromkeys(['text_model', 'image_model', 'region_model'], 'none')
        opened.append(Encoders(Config(**off | settings)))
        return opened[-1]

    yield make
    for encoders in opened:
        encoders.close()


@pytest.fixture
def png():
    def make(red=0, green=0, blue=0):
        picture = np.full((20, 30, 3), (blue, green, red), np.uint8)
        return cv2.imencode('.png', picture)[1].tobytes()

    return make


@pytest.fixture
def eventually():
    def wait(condition):
        deadline = time.monotonic() + 60
        while not condition():
            assert time.monotonic() < deadline, 'the condition never came true'
            time.sleep(0.005)

    return wait
