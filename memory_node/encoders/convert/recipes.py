"""The built-in models: where their files come from, and how they are converted.

Each recipe puts a model's files in a folder, and returns its manifests by model name.
"""

import json
import math
import re
import shutil
import string
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich.progress import Progress

from memory_node.encoders.convert.hub import HubFile, download

if TYPE_CHECKING:  # These load onnx, which only a conversion needs.
    from memory_node.encoders.convert.graph import Float16Layers
    from memory_node.encoders.convert.transformer import Checkpoint

_minilm_file = partial(
    HubFile, 'Xenova/all-MiniLM-L6-v2', '751bff37182d3f1213fa05d7196b954e230abad9'
)
_MINILM_FILES = {
    'model.onnx': _minilm_file(
        'onnx/model_quantized.onnx',
        'afdb6f1a0e45b715d0bb9b11772f032c399babd23bfc31fed1c170afc848bdb1',
    ),
    'tokenizer.json': _minilm_file(
        'tokenizer.json', 'da0e79933b9ed51798a3ae27893d3c5fa4a201126cef75586296df9b4d2c62a0'
    ),
}
_siglip_file = partial(
    HubFile, 'google/siglip-base-patch16-224', '7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed'
)
_SIGLIP_WEIGHTS = _siglip_file(
    'model.safetensors', '2c63cb7d1f2e95ba501893cbb8faeb4ea9a3af295498d35097126228659c2af8'
)
_SIGLIP_TOKENIZER = _siglip_file(
    'tokenizer.json', 'c6e405cb7c670d56636a9402c81023a55bc6c3c53d89cf02b92f5c5005bfe920'
)
_owlvit_file = partial(
    HubFile, 'google/owlvit-base-patch32', 'cbc355fb364588351c5d51c7f74465e8e7ec6f72'
)
_OWLVIT_WEIGHTS = _owlvit_file(
    'model.safetensors', '4dbe0399f0b7d7c8dddf1535a98769cc30743bebc877aea681998c8d984ce52b'
)
_OWLVIT_TOKENS = (
    _owlvit_file('vocab.json', 'e089ad92ba36837a0d31433e555c8f45fe601ab5c221d4f607ded32d9f7a4349'),
    _owlvit_file('merges.txt', '9fd691f7c8039210e0fced15865466c65820d09b63988b0174bfe25de299051a'),
)
_OWLVIT_PATCHES = {'owlvit': 300, 'owlvit-fast': 120}
# SigLIP's positions whose embeddings are far longer than their neighbours', in rows and columns.
_REGISTERS = ((9, 13), (4, 0), (10, 0), (3, 13), (10, 13), (2, 13), (11, 13))


@dataclass(frozen=True)
class _Variant:
    """An image tower. The variants share their weights, and the text tower."""

    name: str
    files: str
    size: int
    merges: Mapping[int, int]
    revision: int  # Raise it with any change to the graph that moves a stored vector.


_VARIANTS = (
    _Variant('siglip', 'pictures', 224, {}, revision=1),
    _Variant('siglip-fast', 'fast', 192, {2: 104, 4: 80, 6: 60, 8: 44}, revision=1),
)


def build_minilm(
    folder: Path, downloads: Path, gpu: bool, progress: Progress
) -> dict[str, dict[str, Any]]:
    """Download all-MiniLM-L6-v2, which is published as int8 ONNX. `gpu` changes nothing."""
    for name, file in _MINILM_FILES.items():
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


def build_siglip(
    folder: Path, downloads: Path, gpu: bool, progress: Progress
) -> dict[str, dict[str, Any]]:
    """Download SigLIP base and convert each variant: to int8, and if `gpu` also to float16."""
    from memory_node.encoders.convert import siglip
    from memory_node.encoders.convert.graph import Places

    _write_tokenizer(download(_SIGLIP_TOKENIZER, downloads, progress), folder / 'tokenizer.json')
    weights = download(_SIGLIP_WEIGHTS, downloads, progress)
    # The image tower is read twice.
    for name, precision, checkpoint in _conversions('SigLIP', weights, 1.46, gpu, progress):
        places: Places = {}
        for variant in _VARIANTS:
            path = folder / f'{variant.files}-{name}.onnx'
            siglip.write_image_tower(
                checkpoint, path, precision, variant.size, variant.merges, _REGISTERS, places
            )
        siglip.write_text_tower(checkpoint, folder / f'words-{name}.onnx', precision)
    scale = math.exp(checkpoint['logit_scale'].item())
    words = {
        'model': 'words-int8.onnx',
        'gpu_model': 'words-float16.onnx',
        'tokenizer': 'tokenizer.json',
        'max_tokens': 64,
        'pad_id': 1,
        'prompt': 'a photo of {}',
        'logit_scale': round(scale / siglip.WORDS_SHARE, 4),
        'logit_bias': round(checkpoint['logit_bias'].item(), 4),
        'match_logit': -5.0,
    }
    return {
        variant.name: {
            'kind': 'image',
            'name': variant.name,
            'source': f'{_SIGLIP_WEIGHTS.repository}@{_SIGLIP_WEIGHTS.revision}/{variant.revision}',
            'model': f'{variant.files}-int8.onnx',
            'gpu_model': f'{variant.files}-float16.onnx',
            'dimension': 768 + siglip.LOOK_DIMENSIONS,
            'size': variant.size,
            'mean': 0.5,
            'std': 0.5,
            'match_cosine': 0.85,
            'words': words,
        }
        for variant in _VARIANTS
    }


def build_owlvit(
    folder: Path, downloads: Path, gpu: bool, progress: Progress
) -> dict[str, dict[str, Any]]:
    """Download OWL-ViT B/32 and convert it. Its variants differ only in their number of patches."""
    from memory_node.encoders.convert import owlvit

    vocabulary, merges = (download(file, downloads, progress) for file in _OWLVIT_TOKENS)
    owlvit.write_tokenizer(vocabulary, merges, folder / 'tokenizer.json')
    weights = download(_OWLVIT_WEIGHTS, downloads, progress)
    for name, precision, checkpoint in _conversions('OWL-ViT', weights, 1, gpu, progress):
        owlvit.write_image_tower(checkpoint, folder / f'regions-{name}.onnx', precision)
        owlvit.write_text_tower(checkpoint, folder / f'words-{name}.onnx', precision)
    manifest = {
        'kind': 'region',
        'name': 'owlvit',
        'source': f'{_OWLVIT_WEIGHTS.repository}@{_OWLVIT_WEIGHTS.revision}/1',
        'model': 'regions-int8.onnx',
        'gpu_model': 'regions-float16.onnx',
        'dimension': 512,
        'patch_size': 32,
        'max_grid': 24,
        'mean': [0.48145466, 0.4578275, 0.40821073],
        'std': [0.26862954, 0.26130258, 0.27577711],
        'words': {
            'model': 'words-int8.onnx',
            'gpu_model': 'words-float16.onnx',
            'tokenizer': 'tokenizer.json',
            'max_tokens': 16,
            'pad_id': 0,
            'prompt': 'a photo of a {}',
        },
    }
    return {name: manifest | {'patches': patches} for name, patches in _OWLVIT_PATCHES.items()}


def _conversions(
    title: str, weights: Path, reads: float, gpu: bool, progress: Progress
) -> Iterator[tuple[str, type['Float16Layers'], 'Checkpoint']]:
    """Yield each precision, with a checkpoint that fills a bar when it is read `reads` times."""
    from memory_node.encoders.convert.graph import Float16Layers, Int8Layers
    from memory_node.encoders.convert.transformer import Checkpoint

    precisions = {'int8': Int8Layers, 'float16': Float16Layers} if gpu else {'int8': Int8Layers}
    for name, precision in precisions.items():
        total = weights.stat().st_size * reads
        task = progress.add_task(f'Converting {title} to {name}', total=total)
        yield name, precision, Checkpoint(weights, partial(progress.advance, task))
        progress.update(task, completed=total)


def _write_tokenizer(published: Path, path: Path) -> None:
    """SigLIP was trained with no ASCII punctuation, but its tokenizer.json leaves / < and > in."""
    tokenizer = json.loads(published.read_bytes())
    pattern = {'Regex': f'[{re.escape(string.punctuation)}]'}
    strip = {'type': 'Replace', 'pattern': pattern, 'content': ''}
    tokenizer['normalizer']['normalizers'].insert(0, strip)
    path.write_text(json.dumps(tokenizer), encoding='utf-8')
