"""Writes an ONNX graph whose weights go straight to a file beside it, so that memory stays low."""

import hashlib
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


class Graph:
    """Nodes and weights under construction. A value is passed around by its name.

    Graphs of one folder that are given the same `places` share their common weights.
    """

    def __init__(self, weights: BinaryIO, places: Places | None = None) -> None:
        self._weights = weights
        self._places = {} if places is None else places
        self._nodes: list[onnx.NodeProto] = []
        self._tensors: list[TensorProto] = []
        self._inputs: list[onnx.ValueInfoProto] = []

    def input(self, name: str, element: int, shape: list[int]) -> str:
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

    def save(self, path: Path, result: str, dimension: int) -> None:
        """Write the graph, with `result` as its float32 output `embedding`."""
        cast = helper.make_node('Cast', [result], ['embedding'], to=TensorProto.FLOAT)
        output = helper.make_tensor_value_info('embedding', TensorProto.FLOAT, [1, dimension])
        graph = helper.make_graph(
            [*self._nodes, cast], path.stem, self._inputs, [output], self._tensors
        )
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
