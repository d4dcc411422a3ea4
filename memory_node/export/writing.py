"""Writing an export, one episode at a time."""

import mimetypes
import secrets
from pathlib import Path
from typing import Any

import numpy as np

from memory_node.engine.archive import Archive
from memory_node.errors import InvalidInputError, StoreError
from memory_node.export import lines
from memory_node.export.contents import StoreContents
from memory_node.fleet.parcel import Parcel, Run
from memory_node.storage import record as records
from memory_node.storage.store import Store

_DECIMALS = 8  # Enough to tell any two float16 values apart
_OF_ONE_STORE = ('change', 'ordinal', 'blobs')


def export(store: Path, folder: Path) -> dict[str, int]:
    """Write a store, which a node may be writing too, into an absent or empty folder.

    Returns:
        The number of 'episodes', and of 'damaged' values that were left out.
    """
    if folder.is_relative_to(store):
        raise InvalidInputError(f'the export {folder} cannot be inside the store')
    opened = Store(store, None, read_only=True)
    try:
        if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
            raise InvalidInputError(f'{folder} must be an absent or empty folder')
        folder.mkdir(0o700, parents=True, exist_ok=True)
        return _write(Archive(opened, simulated=False), folder)
    except OSError as error:
        raise StoreError(f'cannot write the export {folder}: {error.strerror or error}') from None
    finally:
        opened.close()


def _write(archive: Archive, folder: Path) -> dict[str, int]:
    contents = StoreContents(archive)
    episodes = (_episode(parcel, folder) for parcel in contents.episodes())
    counts = {lines.EPISODES: lines.write(folder / lines.EPISODES, episodes)}
    rest = {
        lines.RUNS: (_run(*pair) for pair in sorted(contents.runs().items())),
        lines.FIGURES: ({'key': key, 'value': value} for key, value in contents.figures()),
        lines.USES: (use._asdict() | {'id': str(use.id)} for use in contents.uses()),
        lines.ASSOCIATIONS: (
            one._asdict() | {'source': str(one.source), 'target': str(one.target)}
            for one in contents.associations()
        ),
    }
    counts |= {name: lines.write(folder / name, rows) for name, rows in rest.items()}
    header = {
        'product': lines.PRODUCT,
        'format': lines.FORMAT,
        'id': secrets.token_hex(8),
        'simulated': contents.simulated,
        'evicted': archive.evicted,
        'lines': counts,
    }
    lines.write(folder / lines.HEADER, [header])  # Last, so that an export cut short has none
    return {'episodes': counts[lines.EPISODES], 'damaged': contents.damaged}


def _episode(parcel: Parcel, folder: Path) -> dict[str, Any]:
    listed, files = records.listed(parcel.record), {}
    for number, (name, data) in enumerate(parcel.attachments.items()):
        # An attachment's own name may be anything, so it is no part of the path.
        ending = mimetypes.guess_extension(listed[name][0], strict=False) or '.bin'
        origin, _, seq = parcel.record['id'].partition('-')
        files[name] = f'attachments/{origin}/{seq}-{number}{ending}'
        (folder / files[name]).parent.mkdir(parents=True, exist_ok=True)
        (folder / files[name]).write_bytes(data)
    vectors = {
        space: {'of': of, 'values': vector.astype(np.float64).round(_DECIMALS).tolist()}
        for space, (of, vector) in parcel.vectors.items()
    }
    return {'record': _portable(parcel.record), 'files': files, 'vectors': vectors}


def _run(origin: int, run: Run) -> dict[str, Any]:
    told = _portable(run)
    if 'forgotten' in told:
        told['forgotten'] = [span[:2] for span in told['forgotten']]
    return {'origin': f'{origin:016x}', 'run': told}


def _portable(record: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in record.items() if name not in _OF_ONE_STORE}
