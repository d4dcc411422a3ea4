"""Building an ONNX transformer, in float16 for a GPU or in int8 for a CPU.

Weights go straight to a file beside the graph, so that conversion needs little memory.
"""

import hashlib
import math
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

# The oldest that has LayerNormalization, so that a Jetson's older onnxruntime loads the files.
_OPSET = 17
_IR_VERSION = 8
_INLINE_BYTES = 1024
_ALIGNMENT = 64
CONTRIB = 'com.microsoft'
# Where weights have been written, by their digest: a file's name, an offset and a length.
Places = dict[bytes, dict[str, object]]
Weights = NDArray[Any]
# Without VNNI, x86 sums pairs of 8-bit products in 16 bits, which full-range weights overflow.
_MATMUL_LEVELS = 63
_QUICK_GELU = 1.702


class GraphBuilder:
    """Nodes and weights under construction. A value is passed around by its name.

    Graphs of one folder that are given the same `places` share their common weights.
    """

    def __init__(self, weights: BinaryIO, places: Places | None = None) -> None:
        self._weights = weights
        self._places = {} if places is None else places
        self._nodes: list[onnx.NodeProto] = []
        self._tensors: list[TensorProto] = []
        self._inputs: list[onnx.ValueInfoProto] = []
        self._outputs: list[onnx.ValueInfoProto] = []

    def input(self, name: str, element: int, shape: list[int | str]) -> str:
        self._inputs.append(helper.make_tensor_value_info(name, element, shape))
        return name

    def constant(self, array: NDArray[Any]) -> str:
        name = f'weight{len(self._tensors)}'
        if array.nbytes <= _INLINE_BYTES:
            self._tensors.append(numpy_helper.from_array(array, name))
            return name
        tensor = TensorProto(
            name=name,
            dims=array.shape,
            data_type=helper.np_dtype_to_tensor_dtype(array.dtype),
            data_location=TensorProto.EXTERNAL,
        )
        for key, value in self._place(np.ascontiguousarray(array)).items():
            tensor.external_data.add(key=key, value=str(value))
        self._tensors.append(tensor)
        return name

    def integers(self, *values: int) -> str:
        return self.constant(np.array(values, np.int64))

    def node(self, operator: str, *inputs: str, **attributes: Any) -> str:
        name = f'{operator}{len(self._nodes)}'
        self._nodes.append(helper.make_node(operator, inputs, [name], name, **attributes))
        return name

    def ranking(self, values: str, length: int) -> str:
        """Return the indexes of a list of values, the smallest's first."""
        name = f'TopK{len(self._nodes)}'
        inputs, outputs = [values, self.integers(length)], [f'{name}_values', name]
        self._nodes.append(helper.make_node('TopK', inputs, outputs, name, largest=0))
        return name

    def output(self, name: str, result: str, *shape: int | str) -> None:
        """Make `result` a float32 output, a batch of one."""
        self._nodes.append(helper.make_node('Cast', [result], [name], to=TensorProto.FLOAT))
        self._outputs.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, *shape]))

    def save(self, path: Path, result: str, *shape: int | str) -> None:
        """Write the graph, with `result` as its first output, `embedding`."""
        self.output('embedding', result, *shape)
        outputs = self._outputs[::-1]
        graph = helper.make_graph(self._nodes, path.stem, self._inputs, outputs, self._tensors)
        opsets = [helper.make_opsetid('', _OPSET)]
        if any(node.domain == CONTRIB for node in self._nodes):
            opsets.append(helper.make_opsetid(CONTRIB, 1))
        model = helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION)
        path.write_bytes(model.SerializeToString())

    def _place(self, array: NDArray[Any]) -> dict[str, object]:
        digest = hashlib.sha256(array.data).digest()
        if digest not in self._places:
            self._weights.write(bytes(-self._weights.tell() % _ALIGNMENT))
            file, offset = Path(self._weights.name).name, self._weights.tell()
            self._places[digest] = {'location': file, 'offset': offset, 'length': array.nbytes}
            self._weights.write(array.data)
        return self._places[digest]


class Float16Layers:
    """Standard operators alone, which TensorRT and CUDA both take. Values are [1, rows, width]."""

    dtype: type = np.float16
    element: int = TensorProto.FLOAT16

    def __init__(self, graph: GraphBuilder) -> None:
        self.graph = graph

    def floats(self, values: Weights | float) -> str:
        return self.graph.constant(np.asarray(values, self.dtype))

    def add(self, x: str, values: Weights | float) -> str:
        return self.graph.node('Add', x, self.floats(values))

    def times(self, x: str, factor: float) -> str:
        return self.graph.node('Mul', x, self.floats(factor))

    def reshape(self, x: str, *shape: int) -> str:
        return self.graph.node('Reshape', x, self.graph.integers(*shape))

    def lookup(self, table: Weights, ids: str) -> str:
        return self.graph.node('Gather', self.floats(table), ids)

    def linear(self, x: str, weight: Weights, bias: Weights) -> str:
        return self.add(self.graph.node('MatMul', x, self.floats(weight.T)), bias)

    def spiky_linear(self, x: str, weight: Weights, bias: Weights) -> str:
        """A linear layer for input in which a few rows are far larger than the rest."""
        return self.linear(x, weight, bias)

    def gelu(self, x: str) -> str:
        """The tanh form, written with a sigmoid; clipped, since float16 ends at 65,504."""
        node = self.graph.node
        near = node('Clip', x, self.floats(-10.0), self.floats(10.0))
        inner = node('Mul', near, self.add(self.times(node('Mul', near, near), 0.044715), 1.0))
        return node('Mul', x, node('Sigmoid', self.times(inner, 2 * math.sqrt(2 / math.pi))))

    def quick_gelu(self, x: str) -> str:
        return self.graph.node('Mul', x, self.graph.node('Sigmoid', self.times(x, _QUICK_GELU)))

    def attention(
        self, query: str, key: str, value: str, heads: int, width: int, emphasis: str = ''
    ) -> str:
        """`emphasis`, shaped [1, 1, 1 or rows, rows], is added to the scores of the keys."""
        node = self.graph.node

        def split(x: str, order: list[int]) -> str:
            return node('Transpose', self.reshape(x, 1, -1, heads, width // heads), perm=order)

        query = split(self.times(query, (width // heads) ** -0.5), [0, 2, 1, 3])
        scores = node('MatMul', query, split(key, [0, 2, 3, 1]))
        shares = node('Softmax', node('Add', scores, emphasis) if emphasis else scores, axis=-1)
        mixed = node('MatMul', shares, split(value, [0, 2, 1, 3]))
        return self.reshape(node('Transpose', mixed, perm=[0, 2, 1, 3]), 1, -1, width)


class Float32Layers(Float16Layers):
    """For the few layers whose rounding would show in the result."""

    dtype = np.float32
    element = TensorProto.FLOAT

    def gelu(self, x: str) -> str:
        """The exact form."""
        share = self.add(self.graph.node('Erf', self.times(x, math.sqrt(0.5))), 1.0)
        return self.graph.node('Mul', self.times(x, 0.5), share)


class Int8Layers(Float16Layers):
    """int8 weights with a scale per channel, float32 between them, and onnxruntime's fusions."""

    dtype = np.float32
    element = TensorProto.FLOAT

    def lookup(self, table: Weights, ids: str) -> str:
        node = self.graph.node
        codes, scales = _quantised(table, 127)
        rows = node('Cast', node('Gather', self.graph.constant(codes), ids), to=self.element)
        return node('Mul', rows, node('Gather', self.floats(scales[:, None]), ids))

    def linear(self, x: str, weight: Weights, bias: Weights) -> str:
        return self._product(x, weight, '', self.floats(bias))

    def spiky_linear(self, x: str, weight: Weights, bias: Weights) -> str:
        # onnxruntime gives the whole input one scale, so each row is brought to the same size.
        node = self.graph.node
        sizes = self.add(node('ReduceMax', x, axes=[-1]), 0.5)  # GELU is never below -0.17.
        product = self._product(node('Mul', x, node('Reciprocal', sizes)), weight)
        return self.add(node('Mul', product, sizes), bias)

    def gelu(self, x: str) -> str:
        return self.graph.node('FastGelu', x, domain=CONTRIB)

    def quick_gelu(self, x: str) -> str:
        return self.graph.node('QuickGelu', x, alpha=_QUICK_GELU, domain=CONTRIB)

    def attention(
        self, query: str, key: str, value: str, heads: int, width: int, emphasis: str = ''
    ) -> str:
        if emphasis:  # The fused operator's way of taking one differs between releases.
            return super().attention(query, key, value, heads, width, emphasis)
        return self.graph.node(
            'MultiHeadAttention', query, key, value, num_heads=heads, domain=CONTRIB
        )

    def _product(self, x: str, weight: Weights, *zero_point_and_bias: str) -> str:
        codes, scales = _quantised(weight, _MATMUL_LEVELS)
        inputs = (x, self.graph.constant(codes.T), self.floats(scales), *zero_point_and_bias)
        return self.graph.node('DynamicQuantizeMatMul', *inputs, domain=CONTRIB)


def _quantised(matrix: Weights, levels: int) -> tuple[Weights, Weights]:
    """Return int8 codes, and a scale for each row."""
    scales = np.maximum(np.maximum(matrix.max(axis=1), -matrix.min(axis=1)), 1e-12) / levels
    scaled = matrix / scales[:, None]
    return np.rint(scaled, out=scaled).astype(np.int8), scales
