"""The name of an embedding space: a digest of everything that affects a stored vector."""

import hashlib
import json
import re
from pathlib import Path

from memory_node.encoders.manifest import (
    ImageManifest,
    Manifest,
    RegionManifest,
    TextManifest,
    WaveManifest,
)
from memory_node.errors import ModelError

# How protobuf writes the `location` entry of a tensor that is kept in another file.
_EXTERNAL_FILE = re.compile(rb'\n\x08location\x12([\x01-\x7f])(?=(.{1,127}))', re.DOTALL)
_CHUNK_BYTES = 2**20
_OVERLAP_BYTES = 256
# An image graph's optional second output: how each quarter of the image looks. It has a space of
# its own, so that an image without it, from an older store or robot, is still found by its vector.
CELLS = 'look_cells'
CELLS_DIMENSION = 384
_CELLS_SUFFIX = '/cells'


def text_space(manifest: TextManifest) -> str:
    """Name the space of a text model."""
    tokens = [_digest(manifest.tokenizer), manifest.max_tokens, manifest.pad_id]
    prefixes = [manifest.query_prefix, manifest.document_prefix]
    return _space(manifest, 'text', [manifest.pooling, *tokens, *prefixes])


def image_space(manifest: ImageManifest) -> str:
    """Name the space of an image model. Its text tower is left out: it stores no vector."""
    shape = [manifest.size, manifest.fit, manifest.channels, manifest.layout]
    return _space(manifest, 'image', [manifest.pooling, *shape, manifest.mean, manifest.std])


def cells_space(space: str) -> str:
    """Name the space of the cells that go with the vectors of an image space."""
    return space + _CELLS_SUFFIX


def holds_cells(space: str) -> bool:
    """Tell whether a space only refines an image space, and is not to be searched by itself."""
    return bool(re.search(f'-[0-9a-f]{{12}}{_CELLS_SUFFIX}$', space))  # Not a name of a caller's


def region_space(manifest: RegionManifest) -> str:
    """Name the space of a region model. Its grid is left out: the same words score any grid."""
    pixels: list[object] = [manifest.channels, manifest.layout, manifest.mean, manifest.std]
    return _space(manifest, 'region', pixels)


def wave_space(manifest: WaveManifest, kind: str) -> str:
    """Name the space of a model of sound or of vibration."""
    return _space(manifest, kind, [manifest.pooling, kind, manifest.sample_rate, manifest.seconds])


def _space(manifest: Manifest, kind: str, settings: list[object]) -> str:
    # Converted weights differ by rounding between machines, so their source is hashed instead.
    converted = manifest.source and manifest.model.name in (manifest.sizes or {})
    weights = manifest.source if converted else _digest(manifest.model)
    parts = [weights, manifest.dimension, manifest.output, *settings]
    digest = hashlib.sha256(json.dumps(parts).encode()).hexdigest()
    return f'{(manifest.name or kind)[:48]}-{digest[:12]}'


def _digest(path: Path) -> str:
    """Digest a file and, if it is an ONNX graph, the files that hold its weights."""
    digest = hashlib.sha256()
    external = set()
    try:
        with path.open('rb') as file:
            tail = b''
            while chunk := file.read(_CHUNK_BYTES):
                digest.update(chunk)
                for length, name in _EXTERNAL_FILE.findall(tail + chunk):
                    external.add(name[: ord(length)].decode(errors='replace'))
                tail = chunk[-_OVERLAP_BYTES:]
        for name in sorted(external):
            if (path.parent / name).is_file():
                with (path.parent / name).open('rb') as file:
                    while chunk := file.read(_CHUNK_BYTES):
                        digest.update(chunk)
    except OSError as error:
        raise ModelError(f'{path} cannot be read: {error.strerror}') from None
    return digest.hexdigest()
