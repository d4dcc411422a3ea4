"""`memctl models`: the model files that the node needs."""

import argparse
from contextlib import suppress
from pathlib import Path
from typing import Any

from rich.console import Console, Group
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn
from rich.table import Table
from rich.text import Text

from memory_node import validation
from memory_node.cli.arguments import command
from memory_node.cli.output import CommandResult
from memory_node.config import Config
from memory_node.config.memory import ON_SERVER
from memory_node.encoders.convert.install import install
from memory_node.encoders.manifest import (
    BUILT_IN,
    MANIFEST,
    RegionManifest,
    TextManifest,
    VisionManifest,
    manifest_path,
    model_dir,
    read_manifest,
)
from memory_node.encoders.text import TextEncoder
from memory_node.errors import ModelError
from memory_node.questions.classifier import Classifier


def _arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        'names',
        nargs='*',
        metavar='NAME',
        help=f'the models to get: {", ".join(BUILT_IN)} (default: those that the settings use)',
    )
    parser.add_argument('--list', action='store_true', help='only list the models; get nothing')
    parser.add_argument(
        '--gpu', action='store_true', help='also build the float16 files, even with no GPU here'
    )


@command(_arguments)
def models(args: argparse.Namespace, config: Config) -> CommandResult:
    """Get, convert and list the models."""
    folder = model_dir(config)
    in_use = _in_use(config)
    present = sorted(path.parent.name for path in folder.glob(f'*/{MANIFEST}'))
    known = list(dict.fromkeys([*BUILT_IN, *present, *in_use]))
    names = [
        validation.choice('model', name, known if args.list else BUILT_IN) for name in args.names
    ]
    wanted = [] if args.list else names or [name for name in in_use if name in BUILT_IN]
    fetched = _get(wanted, folder, args.gpu or _runs_on_gpu(config)) if wanted else []
    if 'minilm' in wanted:
        _fit_classifier(config)
    listed = names if args.list and names else known
    models = [_describe(name, manifest_path(config, name)) for name in listed]
    data = {'model_dir': str(folder), 'fetched': fetched, 'models': models}
    return CommandResult(data, _table(folder, models))


def _in_use(config: Config) -> list[str]:
    names = [config.text_model, config.image_model]
    # Beside an image model of the user's own, a built-in region model is got only by name.
    if config.image_model in BUILT_IN or config.region_model not in BUILT_IN:
        names.append(config.region_model)
    return [n for n in names if n.lower() not in ('none', '') and not n.startswith(ON_SERVER)]


def _fit_classifier(config: Config) -> None:
    """Have `ask` learn its examples now, and not at the robot's first question."""
    Classifier.of(None, model_dir(config))  # For when the text model is off or fails
    manifest = read_manifest(manifest_path(config, 'minilm'))
    if isinstance(manifest, TextManifest):
        with suppress(ModelError):  # Models may be prepared on a computer that will not run them.
            Classifier.of(TextEncoder(manifest, config.model_threads), model_dir(config))


def _runs_on_gpu(config: Config) -> bool:
    if config.provider == 'cpu':
        return False
    try:
        from memory_node.encoders.session import gpu_providers
    except ImportError:  # Models may be prepared on a computer that will not run them.
        return False
    return bool(gpu_providers())


def _get(names: list[str], folder: Path, gpu: bool) -> list[str]:
    console = Console(stderr=True)
    columns = (
        TextColumn('{task.description}'),
        BarColumn(),
        TaskProgressColumn(),
        TimeElapsedColumn(),
    )
    with Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal
    ) as bar:
        return [name for name in names if install(name, folder, gpu, bar)]


def _describe(name: str, path: Path) -> dict[str, Any]:
    model: dict[str, Any] = {'name': name, 'manifest': str(path)}
    if not path.is_file():
        return model | {'state': 'missing'}
    try:
        manifest = read_manifest(path)
    except ModelError as error:
        return model | {'state': 'broken', 'problem': str(error)}
    image = manifest if isinstance(manifest, VisionManifest) else None
    return model | {
        'state': 'ready',
        'kind': 'region' if isinstance(image, RegionManifest) else 'image' if image else 'text',
        'dimension': manifest.dimension,
        'gpu': bool(image and (image.gpu_model or image.model).is_file()),
        'bytes': sum(file.stat().st_size for file in path.parent.iterdir() if file.is_file()),
    }


def _table(folder: Path, models: list[dict[str, Any]]) -> Group:
    table = Table('Model', 'State', 'Kind', 'Dimension', 'Runs on', 'Size', box=None)
    for model in models:
        details = []
        if model['state'] == 'ready':
            runs_on = 'CPU, GPU' if model['gpu'] else 'CPU'
            size = f'{model["bytes"] / 1e6:.0f} MB'
            details = [model['kind'], str(model['dimension']), runs_on, size]
        table.add_row(Text(model['name']), model['state'], *details)
    problems = [Text(model['problem']) for model in models if 'problem' in model]
    return Group(Text(f'Models in {folder}'), table, *problems)
