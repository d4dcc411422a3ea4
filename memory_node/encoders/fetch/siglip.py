"""The default image model: SigLIP base, converted from its safetensors."""

import json
import math
import re
import string
from functools import partial
from pathlib import Path
from typing import Any

from rich.progress import Progress

from memory_node.encoders.fetch.hub import HubFile, download

_file = partial(
    HubFile, 'google/siglip-base-patch16-224', '7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed'
)
_WEIGHTS = _file(
    'model.safetensors', '2c63cb7d1f2e95ba501893cbb8faeb4ea9a3af295498d35097126228659c2af8'
)
_TOKENIZER = _file(
    'tokenizer.json', 'c6e405cb7c670d56636a9402c81023a55bc6c3c53d89cf02b92f5c5005bfe920'
)


def build(
    folder: Path, downloads: Path, gpu: bool, progress: Progress, size: int = 224
) -> dict[str, Any]:
    """Put the model's files in `folder`, and return its manifest."""
    from memory_node.encoders.fetch import siglip_graphs
    from memory_node.encoders.fetch.layers import Float16Layers, Int8Layers

    _write_tokenizer(download(_TOKENIZER, downloads, progress), folder / 'tokenizer.json')
    weights = download(_WEIGHTS, downloads, progress)
    precisions = {'int8': Int8Layers, 'float16': Float16Layers} if gpu else {'int8': Int8Layers}
    for name, precision in precisions.items():
        total = weights.stat().st_size
        task = progress.add_task(f'Converting SigLIP to {name}', total=total)
        checkpoint = siglip_graphs.Checkpoint(weights, partial(progress.advance, task))
        siglip_graphs.write_picture_tower(
            checkpoint, folder / f'pictures-{name}.onnx', precision, size
        )
        siglip_graphs.write_text_tower(checkpoint, folder / f'words-{name}.onnx', precision)
        progress.update(task, completed=total)
    scale = math.exp(checkpoint['logit_scale'].item())
    return {
        'kind': 'image',
        'name': 'siglip',
        # Raise the last number with any change to the graphs that moves a stored vector.
        'source': f'{_WEIGHTS.repository}@{_WEIGHTS.revision}/1',
        'model': 'pictures-int8.onnx',
        'gpu_model': 'pictures-float16.onnx',
        'dimension': 768 + siglip_graphs.LOOK_DIMENSIONS,
        'size': size,
        'mean': 0.5,
        'std': 0.5,
        'match_cosine': 0.85,
        'words': {
            'model': 'words-int8.onnx',
            'gpu_model': 'words-float16.onnx',
            'tokenizer': 'tokenizer.json',
            'max_tokens': 64,
            'pad_id': 1,
            'prompt': 'a photo of {}',
            'logit_scale': round(scale / siglip_graphs.WORDS_SHARE, 4),
            'logit_bias': round(checkpoint['logit_bias'].item(), 4),
            'match_logit': -5.0,
        },
    }


def _write_tokenizer(published: Path, path: Path) -> None:
    """SigLIP was trained with no ASCII punctuation, but its tokenizer.json leaves / < and > in."""
    tokenizer = json.loads(published.read_bytes())
    pattern = {'Regex': f'[{re.escape(string.punctuation)}]'}
    strip = {'type': 'Replace', 'pattern': pattern, 'content': ''}
    tokenizer['normalizer']['normalizers'].insert(0, strip)
    path.write_text(json.dumps(tokenizer), encoding='utf-8')
