"""The manifest: a JSON file that says how to run a model. Each key is a field here."""

# `_key` returns a dataclass field, not a default that instances would share.
# ruff: noqa: RUF009

import json
import os
from collections.abc import Callable
from dataclasses import MISSING, dataclass, field, fields
from functools import partial
from pathlib import Path
from typing import Any, cast

from memory_node import validation
from memory_node.config import Config
from memory_node.errors import InvalidInputError, ModelError

FORMAT = 1


def _key(check: Callable[[str, Any], Any], default: Any = MISSING) -> Any:
    return field(default=default, metadata={'check': check})


def _one_of(*choices: str) -> Callable[[str, Any], str]:
    return partial(validation.choice, choices=choices)


def _file(name: str, value: Any) -> Path:
    return Path(validation.text(name, value))


def _per_channel(name: str, value: Any, low: float = -1e6) -> tuple[float, ...]:
    values = value if isinstance(value, list) else [value] * 3
    if len(values) != 3:
        raise InvalidInputError(f'{name} must be one number or three, not {len(values)}')
    return tuple(validation.number(name, item, low) for item in values)


def _prompt(name: str, value: Any) -> str:
    prompt = validation.text(name, value)
    if '{}' not in prompt:
        raise InvalidInputError(f'{name} must hold {{}} where the words go')
    return prompt


def _object(name: str, value: Any) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise InvalidInputError(f'{name} must be a JSON object, not {validation.shown(value)}')
    return value


def _sizes(name: str, value: Any) -> dict[str, int]:
    return {
        file: validation.integer(f'{name}.{file}', size, high=2**53)
        for file, size in _object(name, value).items()
    }


_cosine = partial(validation.number, low=-1, high=1)


@dataclass(frozen=True, kw_only=True)
class Tokens:
    """A graph that reads tokens."""

    model: Path = _key(_file)
    tokenizer: Path = _key(_file)
    output: str = _key(validation.word, '')
    pooling: str = _key(_one_of('mean', 'cls', 'last', 'none'), 'mean')
    max_tokens: int = _key(partial(validation.integer, low=3, high=65_536), 256)
    pad_id: int | None = _key(validation.integer, None)


@dataclass(frozen=True, kw_only=True)
class Words(Tokens):
    """The text tower of an image model."""

    gpu_model: Path | None = _key(_file, None)
    prompt: str = _key(_prompt, '{}')
    logit_scale: float = _key(partial(validation.number, low=1e-6), 100.0)
    logit_bias: float = _key(validation.number, -30.0)
    match_logit: float = _key(validation.number, -5.0)


@dataclass(frozen=True, kw_only=True)
class _Model:
    name: str = _key(validation.word, '')
    dimension: int = _key(partial(validation.integer, low=1, high=validation.MAX_DIMENSIONS))
    source: str = _key(validation.word, '')
    sizes: dict[str, int] | None = _key(_sizes, None)


@dataclass(frozen=True, kw_only=True)
class TextManifest(_Model, Tokens):
    """A model of text."""

    query_prefix: str = _key(validation.text, '')
    document_prefix: str = _key(validation.text, '')
    match_cosine: float = _key(_cosine, 0.6)


@dataclass(frozen=True, kw_only=True)
class VisionManifest(_Model):
    """What the models that read pixels have in common."""

    model: Path = _key(_file)
    gpu_model: Path | None = _key(_file, None)
    output: str = _key(validation.word, '')
    mean: tuple[float, ...] = _key(_per_channel, (0.0, 0.0, 0.0))
    std: tuple[float, ...] = _key(partial(_per_channel, low=1e-6), (1.0, 1.0, 1.0))
    channels: str = _key(_one_of('rgb', 'bgr'), 'rgb')
    layout: str = _key(_one_of('nchw', 'nhwc'), 'nchw')
    words: Words | None = _key(_object, None)

    def prompts(self, text: str) -> tuple[str, ...]:
        """Return what the text tower reads for some words. Their vector is the mean of these."""
        if self.words is None:
            raise ModelError('the image model has no text tower, so it cannot read words')
        return (self.words.prompt.replace('{}', text),)


@dataclass(frozen=True, kw_only=True)
class ImageManifest(VisionManifest):
    """An image model, with or without a text tower."""

    pooling: str = _key(_one_of('mean', 'cls', 'none'), 'cls')
    size: int = _key(partial(validation.integer, low=1, high=4096))
    fit: str = _key(_one_of('stretch', 'crop'), 'stretch')
    match_cosine: float = _key(_cosine, 0.85)


@dataclass(frozen=True, kw_only=True)
class RegionManifest(VisionManifest):
    """An open-vocabulary detector that takes a grid of any shape, up to `max_grid` patches a side.

    Its graph gives a row for each region: x0, y0, x1 and y1 as fractions of the image, `dimension`
    values whose product with a unit vector of words is a logit, and a shift to add to that.
    """

    patch_size: int = _key(partial(validation.integer, low=1, high=256))
    patches: int = _key(partial(validation.integer, low=1, high=65_536))
    max_grid: int = _key(partial(validation.integer, low=1, high=256))
    words: Words = _key(_object)

    def prompts(self, text: str) -> tuple[str, ...]:
        # Together they recall 0.60 of COCO's objects, and alone 0.55 and 0.45.
        return (*super().prompts(text), text)


@dataclass(frozen=True, kw_only=True)
class WaveManifest(_Model):
    """A model of waveforms."""

    model: Path = _key(_file)
    output: str = _key(validation.word, '')
    pooling: str = _key(_one_of('mean', 'cls', 'last', 'none'), 'mean')
    sample_rate: int = _key(partial(validation.integer, low=1, high=192_000))
    seconds: float | None = _key(partial(validation.number, low=0.01, high=60), None)
    match_cosine: float = _key(_cosine, 0.8)


class AudioManifest(WaveManifest):
    """A model of one channel of sound."""


class VibrationManifest(WaveManifest):
    """A model of three axes of acceleration."""


Manifest = TextManifest | ImageManifest | RegionManifest | WaveManifest
KINDS: dict[str, type[Manifest]] = {
    'text': TextManifest,
    'image': ImageManifest,
    'region': RegionManifest,
    'audio': AudioManifest,
    'vibration': VibrationManifest,
}


def read_manifest(path: Path) -> Manifest:
    """Read a manifest, and check that the files it names exist.

    Raises:
        ModelError: It cannot be read or used. The message names the file and the key.
    """
    try:
        given = dict(_object('the manifest', json.loads(path.read_bytes())))
        version = validation.integer('format', given.pop('format', FORMAT))
        if version > FORMAT:
            raise InvalidInputError(f'format is {version}, and this release reads up to {FORMAT}')
        if 'kind' not in given:
            _refuse_unknown(given, {key.name for kind in KINDS.values() for key in fields(kind)})
            raise InvalidInputError(f'kind is missing; use one of {", ".join(KINDS)}')
        kind = KINDS[validation.choice('kind', given.pop('kind'), KINDS)]
        manifest = cast(Manifest, _section(kind, given, path.absolute().parent))
        _check_sizes(path.parent, manifest.sizes or {})
    except OSError as error:
        raise ModelError(f'{path}: {error.strerror}') from None
    except InvalidInputError as error:
        raise ModelError(f'{path}: {error}') from None
    except (ValueError, RecursionError) as error:
        raise ModelError(f'{path} is not valid JSON: {error}') from None
    return manifest


def _section(kind: type[Any], given: dict[str, Any], folder: Path, prefix: str = '') -> object:
    keys = {key.name: key for key in fields(kind)}
    _refuse_unknown(given, set(keys), prefix)
    values = {}
    for name, key in keys.items():
        if given.get(name) is None:
            if key.default is MISSING:
                raise InvalidInputError(f'{prefix}{name} is missing')
            continue
        value = key.metadata['check'](prefix + name, given[name])
        if name == 'words':
            value = _section(Words, value, folder, 'words.')
        elif isinstance(value, Path):
            value = folder / value
            # A robot with no GPU need not carry the float16 files.
            if name != 'gpu_model' and not value.is_file():
                raise InvalidInputError(f'{prefix}{name} names {value}, which is not a file')
        values[name] = value
    return kind(**values)


def _refuse_unknown(given: dict[str, Any], known: set[str], prefix: str = '') -> None:
    choices = sorted(prefix + name for name in (known if prefix else known | {'kind', 'format'}))
    for name in given:
        if name not in known:
            raise validation.unknown('key', prefix + name, choices)


def _check_sizes(folder: Path, sizes: dict[str, int]) -> None:
    """Catch a truncated copy: onnxruntime maps weights, and would die of SIGBUS."""
    for name, size in sizes.items():
        if not (folder / name).is_file():
            raise InvalidInputError(f'sizes lists {name}, which is missing')
        if (found := (folder / name).stat().st_size) != size:
            raise InvalidInputError(f'{name} is {found} bytes, but sizes says {size}')


MANIFEST = 'manifest.json'
# The models that `memctl models` installs, a whole folder at a time, and their manifests' paths
BUILT_IN = {
    'minilm': Path('minilm', MANIFEST),
    'siglip': Path('siglip', MANIFEST),
    'siglip-fast': Path('siglip', 'fast.json'),
    'owlvit': Path('owlvit', MANIFEST),
    'owlvit-fast': Path('owlvit', 'fast.json'),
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
