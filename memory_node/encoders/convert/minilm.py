"""The default text model: all-MiniLM-L6-v2, which is published as int8 ONNX."""

import shutil
from functools import partial
from pathlib import Path
from typing import Any

from rich.progress import Progress

from memory_node.encoders.convert.hub import HubFile, download

_file = partial(HubFile, 'Xenova/all-MiniLM-L6-v2', '751bff37182d3f1213fa05d7196b954e230abad9')
_FILES = {
    'model.onnx': _file(
        'onnx/model_quantized.onnx',
        'afdb6f1a0e45b715d0bb9b11772f032c399babd23bfc31fed1c170afc848bdb1',
    ),
    'tokenizer.json': _file(
        'tokenizer.json', 'da0e79933b9ed51798a3ae27893d3c5fa4a201126cef75586296df9b4d2c62a0'
    ),
}


def build(
    folder: Path, downloads: Path, gpu: bool, progress: Progress
) -> dict[str, dict[str, Any]]:
    """Put the model's files in `folder`, and return its manifest by name. It never needs a GPU."""
    for name, file in _FILES.items():
        shutil.copyfile(download(file, downloads, progress), folder / name)
    manifest = {
        'kind': 'text',
        'name': 'minilm',
        'model': 'model.onnx',
        'tokenizer': 'tokenizer.json',
        'dimension': 384,
        'pooling': 'mean',
        'max_tokens': 256,
        'match_cosine': 0.6,
    }
    return {'minilm': manifest}
