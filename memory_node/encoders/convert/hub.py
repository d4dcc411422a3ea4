"""Downloads from Hugging Face, at a pinned revision."""

import hashlib
import inspect
import io
import logging
import textwrap
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rich.progress import Progress

from memory_node.errors import ModelError

_CONNECT_TIMEOUT = 60


@dataclass(frozen=True)
class HubFile:
    """A file of a model repository, with the digest that it must have."""

    repository: str
    revision: str
    name: str
    sha256: str


def download(file: HubFile, folder: Path, progress: Progress) -> Path:
    """Return the file from the user's Hugging Face cache, or else download it into `folder`.

    It is not added to that cache, where it would stay after the conversion.

    Raises:
        ModelError: The hub cannot be reached, or sent something else.
    """
    import huggingface_hub

    cached = huggingface_hub.try_to_load_from_cache(
        file.repository, file.name, revision=file.revision
    )
    for path in (cached, folder / file.name):
        if isinstance(path, str | Path) and _matches(Path(path), file):
            return Path(path)
    (folder / file.name).unlink(missing_ok=True)
    description = f'Downloading {Path(file.name).name}'
    bar: dict[str, Any] = {}
    # Older releases take no bar, and draw their own.
    if 'tqdm_class' in inspect.signature(huggingface_hub.hf_hub_download).parameters:
        bar['tqdm_class'] = _bar_class(progress, description)
    logging.getLogger('huggingface_hub').setLevel(logging.ERROR)  # It logs every retry.
    try:
        # This fails at once when offline; the download would first retry for half a minute.
        url = huggingface_hub.hf_hub_url(file.repository, file.name, revision=file.revision)
        huggingface_hub.get_hf_file_metadata(url, timeout=_CONNECT_TIMEOUT)
        if not progress.console.is_terminal:  # A log shows no bars.
            progress.console.print(description, soft_wrap=True)
        huggingface_hub.hf_hub_download(
            file.repository,
            file.name,
            revision=file.revision,
            local_dir=folder,
            force_download=isinstance(cached, str),  # Or it would copy the damaged one.
            **bar,
        )
    except Exception as error:  # Its errors, and its HTTP client's, share no base class.
        if isinstance(error, OSError) and error.errno and error.filename:
            raise
        cause = textwrap.shorten(str(error.__cause__ or error), 300, placeholder=' ...')
        raise ModelError(
            f'cannot download {file.repository} from Hugging Face ({cause}); if this computer is '
            'offline, run `memctl models` on another and copy its model folder here'
        ) from None
    if not _matches(folder / file.name, file):
        (folder / file.name).unlink()
        raise ModelError(f'{file.name} of {file.repository} arrived with the wrong SHA-256')
    return folder / file.name


def _matches(path: Path, file: HubFile) -> bool:
    if not path.is_file():
        return False
    digest = hashlib.sha256()
    with path.open('rb') as stream:
        while chunk := stream.read(2**20):
            digest.update(chunk)
    return digest.hexdigest() == file.sha256


def _bar_class(progress: Progress, description: str) -> Any:
    """Make the kind of bar that huggingface_hub takes, drawn by rich."""
    from tqdm import tqdm

    task = progress.add_task(description, total=None)

    class Bar(tqdm):  # type: ignore[type-arg]  # Generic only in its stubs.
        def __init__(self, total: int | None = None, initial: int = 0, **_: Any) -> None:
            super().__init__(total=total, initial=initial, file=io.StringIO(), disable=False)

        def update(self, n: float | None = 1) -> None:
            self.n += n or 0
            progress.update(task, completed=self.n, total=self.total)

    return Bar
