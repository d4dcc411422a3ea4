"""Installing a built-in model in the model dir, atomically."""

import fcntl
import importlib.util
import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rich.progress import Progress

from memory_node.encoders.convert import recipes
from memory_node.encoders.manifest import (
    BUILT_IN,
    FORMAT,
    ImageManifest,
    VisionManifest,
    read_manifest,
)
from memory_node.encoders.names import NameVectors, default_tags
from memory_node.encoders.spaces import CELLS
from memory_node.errors import ModelError
from memory_node.storage.folder import sync

_RECIPES = {
    'minilm': recipes.build_minilm,
    'siglip': recipes.build_siglip,
    'owlvit': recipes.build_owlvit,
}
_MAX_THREADS = 4


def install(name: str, model_dir: Path, gpu: bool, progress: Progress) -> bool:
    """Install what a model lacks, with float16 files if `gpu`. Returns False if that is nothing.

    Raises:
        ModelError: It cannot be downloaded, converted or written.
    """
    family = BUILT_IN[name].parent.name
    manifests = [model_dir / path for path in BUILT_IN.values() if path.parent.name == family]

    def is_built() -> bool:
        return all(_is_installed(manifest, gpu) for manifest in manifests)

    if is_built() and not _lacking_names(manifests[0]):
        return False
    try:
        model_dir.mkdir(parents=True, exist_ok=True)
        with _locked(model_dir, progress):
            if building := not is_built():
                _build(family, model_dir, gpu, progress)
            unnamed = _lacking_names(manifests[0])  # A family has one text tower.
            for manifest, stored in unnamed:
                _embed_names(manifest, stored, progress)
    except OSError as error:
        raise ModelError(f'cannot write {name} to {model_dir}: {error.strerror or error}') from None
    except ImportError as error:
        raise ModelError(f'installing {name} needs a library that is missing: {error}') from None
    return building or bool(unnamed)


def _is_installed(path: Path, gpu: bool) -> bool:
    try:
        manifest = read_manifest(path)
    except ModelError:
        return False
    if not isinstance(manifest, VisionManifest):
        return True
    graphs = [manifest.gpu_model, manifest.words.gpu_model if manifest.words else None]
    if gpu and not all(graph.is_file() for graph in graphs if graph):
        return False
    towers = [manifest.model, manifest.gpu_model if gpu else None]
    return not isinstance(manifest, ImageManifest) or all(map(_has_cells, filter(None, towers)))


def _has_cells(graph: Path) -> bool:
    """Tell an image tower from one of the first release, which works but gives no cells."""
    return CELLS.encode() in graph.read_bytes()


def _lacking_names(path: Path) -> list[tuple[VisionManifest, NameVectors]]:
    """Return each file of names' vectors that is to be made for a model that reads words."""
    manifest = read_manifest(path)
    # Models may be prepared on a computer that will not run them.
    if not isinstance(manifest, VisionManifest) or not importlib.util.find_spec('onnxruntime'):
        return []
    files = [NameVectors(manifest)]
    if isinstance(manifest, ImageManifest):
        files.append(NameVectors(manifest, default_tags()))
    return [(manifest, stored) for stored in files if stored.read() is None]


def _embed_names(manifest: VisionManifest, stored: NameVectors, progress: Progress) -> None:
    from memory_node.encoders.session import OnnxSession, TextTower

    words, names = manifest.words, stored.names
    assert words is not None
    threads = min(os.cpu_count() or 1, _MAX_THREADS)
    session = OnnxSession(words.model, output=words.output, threads=threads)
    tower = TextTower(words, manifest.dimension, session)
    description = f'Embedding {len(names)} names with {manifest.name}'
    if not progress.console.is_terminal:  # A log shows no bars.
        progress.console.print(description, soft_wrap=True)
    shown = progress.track(names, description=description)
    stored.write([tower.embed_mean(manifest.prompts(name)) for name in shown])


@contextmanager
def _locked(model_dir: Path, progress: Progress) -> Iterator[None]:
    with (model_dir / '.lock').open('w') as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            progress.console.print('Waiting for another `memctl models` to finish')
            fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def _build(name: str, model_dir: Path, gpu: bool, progress: Progress) -> None:
    # A failure leaves finished downloads here for the next run.
    work = model_dir / f'.{name}.partial'
    built = work / 'built'
    shutil.rmtree(built, ignore_errors=True)
    built.mkdir(parents=True)
    manifests = _RECIPES[name](built, work / 'downloads', gpu, progress)
    # Left out, so that a copy for a robot with no GPU can do without them.
    files = sorted(file for file in built.iterdir() if 'float16' not in file.name)
    sizes = {file.name: file.stat().st_size for file in files}
    for model, manifest in manifests.items():
        text = json.dumps({'format': FORMAT, **manifest, 'sizes': sizes}, indent=2)
        (built / BUILT_IN[model].name).write_text(text + '\n', encoding='utf-8')
    _publish(built, model_dir / name, [BUILT_IN[model].name for model in manifests])
    shutil.rmtree(work)


def _publish(built: Path, folder: Path, manifests: list[str]) -> None:
    """Move files in, manifests last: a power cut cannot leave a model half installed.

    The folder is not replaced as a whole, since it may hold files of the user's.
    """
    files = [file for file in built.iterdir() if file.name not in manifests]
    for file in built.iterdir():
        sync(file)
    folder.mkdir(exist_ok=True)
    for name in manifests:
        (folder / name).unlink(missing_ok=True)
    sync(folder)
    for file in files:
        file.replace(folder / file.name)
    sync(folder)
    for name in manifests:
        (built / name).replace(folder / name)
    sync(folder)
