"""Settings of the models."""

from dataclasses import dataclass
from functools import partial

from memory_node import checks
from memory_node.settings.setting import path, setting

PROVIDERS = ('auto', 'tensorrt', 'cuda', 'cpu')
_VOCABULARY = (
    *('person', 'pallet', 'forklift', 'cardboard box', 'shelf', 'cart', 'barrel', 'ladder'),
    *('door', 'stairs', 'traffic cone', 'fire extinguisher', 'charging station', 'puddle'),
    *('smoke', 'fire', 'car', 'truck', 'tree', 'building', 'fence', 'pipe', 'power line'),
    'solar panel',
)


@dataclass(frozen=True, init=False)
class ModelSettings:
    """A part of `Config`."""

    model_dir: str = setting(
        '',
        path,
        'Where memctl models keeps the models. Empty means $MEMORY_NODE_MODELS, or else '
        '~/.cache/memory_node/models.',
    )
    text_model: str = setting(
        'minilm', path, 'The text model: a name in model_dir, the path of a manifest, or none.'
    )
    image_model: str = setting(
        'siglip',
        path,
        'The image model: siglip, siglip-fast, a name in model_dir, a manifest, or none.',
    )
    vocabulary: tuple[str, ...] = setting(
        _VOCABULARY,
        checks.words,
        'Things that pictures are tagged with, and that are found without the text tower.',
    )
    provider: str = setting(
        'auto',
        partial(checks.choice, choices=PROVIDERS),
        'Where the image model runs: auto, tensorrt, cuda or cpu.',
    )
    model_threads: int = setting(
        1, partial(checks.integer, low=1, high=256), 'The CPU threads that each model may use.'
    )
    model_timeout: float = setting(
        10.0,
        partial(checks.number, low=0, high=86_400),
        'The seconds that a recall with no deadline waits for the image model.',
    )
