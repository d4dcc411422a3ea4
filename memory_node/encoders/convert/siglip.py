"""The image models: SigLIP base, converted from its safetensors."""

import json
import math
import re
import string
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from rich.progress import Progress

from memory_node.encoders.convert.hub import HubFile, download

_file = partial(
    HubFile, 'google/siglip-base-patch16-224', '7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed'
)
_WEIGHTS = _file(
    'model.safetensors', '2c63cb7d1f2e95ba501893cbb8faeb4ea9a3af295498d35097126228659c2af8'
)
_TOKENIZER = _file(
    'tokenizer.json', 'c6e405cb7c670d56636a9402c81023a55bc6c3c53d89cf02b92f5c5005bfe920'
)
# The positions whose embeddings are far longer than their neighbours', in rows and columns.
_REGISTERS = ((9, 13), (4, 0), (10, 0), (3, 13), (10, 13), (2, 13), (11, 13))


@dataclass(frozen=True)
class _Variant:
    """A tower for pictures. The variants share their weights, and the tower for words."""

    name: str
    files: str
    size: int
    merges: Mapping[int, int]
    revision: int  # Raise it with any change to the graph that moves a stored vector.


_VARIANTS = (
    _Variant('siglip', 'pictures', 224, {}, revision=1),
    _Variant('siglip-fast', 'fast', 192, {2: 104, 4: 80, 6: 60, 8: 44}, revision=1),
)


def build(
    folder: Path, downloads: Path, gpu: bool, progress: Progress
) -> dict[str, dict[str, Any]]:
    """Put the files in `folder`, and return the manifest of each variant."""
    from memory_node.encoders.convert import siglip_graphs
    from memory_node.encoders.convert.graph import Places
    from memory_node.encoders.convert.layers import Float16Layers, Int8Layers

    _write_tokenizer(download(_TOKENIZER, downloads, progress), folder / 'tokenizer.json')
    weights = download(_WEIGHTS, downloads, progress)
    precisions = {'int8': Int8Layers, 'float16': Float16Layers} if gpu else {'int8': Int8Layers}
    for name, precision in precisions.items():
        total = weights.stat().st_size * 1.46  # The tower for pictures is read twice.
        task = progress.add_task(f'Converting SigLIP to {name}', total=total)
        checkpoint = siglip_graphs.Checkpoint(weights, partial(progress.advance, task))
        places: Places = {}
        for variant in _VARIANTS:
            path = folder / f'{variant.files}-{name}.onnx'
            siglip_graphs.write_picture_tower(
                checkpoint, path, precision, variant.size, variant.merges, _REGISTERS, places
            )
        siglip_graphs.write_text_tower(checkpoint, folder / f'words-{name}.onnx', precision)
        progress.update(task, completed=total)
    scale = math.exp(checkpoint['logit_scale'].item())
    words = {
        'model': 'words-int8.onnx',
        'gpu_model': 'words-float16.onnx',
        'tokenizer': 'tokenizer.json',
        'max_tokens': 64,
        'pad_id': 1,
        'prompt': 'a photo of {}',
        'logit_scale': round(scale / siglip_graphs.WORDS_SHARE, 4),
        'logit_bias': round(checkpoint['logit_bias'].item(), 4),
        'match_logit': -5.0,
    }
    return {
        variant.name: {
            'kind': 'image',
            'name': variant.name,
            'source': f'{_WEIGHTS.repository}@{_WEIGHTS.revision}/{variant.revision}',
            'model': f'{variant.files}-int8.onnx',
            'gpu_model': f'{variant.files}-float16.onnx',
            'dimension': 768 + siglip_graphs.LOOK_DIMENSIONS,
            'size': variant.size,
            'mean': 0.5,
            'std': 0.5,
            'match_cosine': 0.85,
            'words': words,
        }
        for variant in _VARIANTS
    }


def _write_tokenizer(published: Path, path: Path) -> None:
    """SigLIP was trained with no ASCII punctuation, but its tokenizer.json leaves / < and > in."""
    tokenizer = json.loads(published.read_bytes())
    pattern = {'Regex': f'[{re.escape(string.punctuation)}]'}
    strip = {'type': 'Replace', 'pattern': pattern, 'content': ''}
    tokenizer['normalizer']['normalizers'].insert(0, strip)
    path.write_text(json.dumps(tokenizer), encoding='utf-8')
