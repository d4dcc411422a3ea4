"""Where models are kept."""

import os
from pathlib import Path

from memory_node.config import Config

MANIFEST = 'manifest.json'
# What `memctl models` gets, with each manifest's place in the model dir. A folder comes as a whole.
BUILT_IN = {
    'minilm': Path('minilm', MANIFEST),
    'siglip': Path('siglip', MANIFEST),
    'siglip-fast': Path('siglip', 'fast.json'),
}


def model_dir(config: Config) -> Path:
    """Return the folder that holds one folder for each model."""
    if chosen := config.model_dir or os.environ.get('MEMORY_NODE_MODELS'):
        return _expanded(chosen)
    cache = os.environ.get('XDG_CACHE_HOME', '')
    # The XDG specification says to ignore a relative path.
    return _expanded(cache if cache.startswith('/') else '~/.cache') / 'memory_node' / 'models'


def manifest_path(config: Config, model: str) -> Path:
    """Return the manifest of `model`: a name in the model dir, or a manifest, or its folder."""
    if '/' not in model and not model.endswith(('.json', '.onnx')):
        return model_dir(config) / BUILT_IN.get(model, Path(model, MANIFEST))
    path = _expanded(model)
    return path / MANIFEST if path.is_dir() else path


def _expanded(path: str) -> Path:
    # Path.expanduser raises for a user with no home, as in some containers.
    return Path(os.path.expanduser(path)).absolute()  # noqa: PTH111
