"""Finding a bag's files. metadata.yaml is a hint: it is often absent, stale or wrong."""

import re
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

import yaml

from memory_node.bags.contents import Warn
from memory_node.errors import InvalidInputError

_METADATA = 'metadata.yaml'
_BAG_FILE = re.compile(r'[^.].*\.(mcap|db3|bag)(\.active)?(\.zstd?)?', re.IGNORECASE | re.DOTALL)


@dataclass(frozen=True)
class Listing:
    """A bag's files in natural order, and the number of messages that its metadata declares."""

    files: list[Path]
    declared: int | None = None


def list_files(path: Path, warn: Warn) -> Listing:
    """List the bag that `path` names: a folder, its metadata.yaml, or one file.

    Raises:
        InvalidInputError: There is no bag file there.
    """
    if path.name == _METADATA and path.is_file():
        path = path.parent
    if path.is_file():
        return Listing([path])
    if not path.is_dir():
        raise InvalidInputError('it is not a file' if path.exists() else 'no such file or folder')
    metadata = _read_metadata(path / _METADATA, warn)
    names = metadata.get('relative_file_paths')
    names = [str(name) for name in names] if isinstance(names, list) else []
    files = _choose(path, names, warn)
    if not files:
        raise InvalidInputError(_why_empty(path, names))
    declared = metadata.get('message_count')
    return Listing(sorted(files, key=_natural), declared if isinstance(declared, int) else None)


def _read_metadata(path: Path, warn: Warn) -> dict[str, Any]:
    if not path.is_file():
        return {}
    try:
        return dict(yaml.safe_load(path.read_bytes())['rosbag2_bagfile_information'])
    except (OSError, yaml.YAMLError, LookupError, TypeError, ValueError):
        warn(f'{_METADATA} cannot be read; going by the files in the folder')
        return {}


def _choose(folder: Path, names: list[str], warn: Warn) -> set[Path]:
    # Of a file and its packed twin, which `ros2 bag play` leaves side by side, one is enough.
    present = {_plain_name(file.name): file for file in sorted(_bag_files(folder))}
    listed, missing = set(), []
    for name in names:
        # Foxy and earlier put the folder's own name in front of each file.
        base = PurePosixPath(name.replace('\\', '/')).name
        places = (present.get(_plain_name(base)), folder / base, folder / name)
        if found := next((place for place in places if place and place.is_file()), None):
            listed.add(found)
        else:
            missing.append(base)
    others = set(present.values()) - listed
    if missing:
        instead = f'; reading {_some([file.name for file in others])} instead' if others else ''
        warn(f'{_METADATA} lists files that are missing: {_some(missing)}{instead}')
    elif listed:
        # A later split belongs to the bag. Anything else may be a converted copy of it.
        series = {_series(file) for file in listed}
        if strangers := {file for file in others if _series(file) not in series}:
            warn(f'left out, as {_METADATA} omits them: {_some([f.name for f in strangers])}')
            others -= strangers
    return listed | others


def _bag_files(folder: Path) -> list[Path]:
    files = [file for file in folder.iterdir() if _BAG_FILE.fullmatch(file.name) and file.is_file()]
    # `rosbag reindex` keeps the damaged original beside the mended bag.
    originals = {f'{file.stem}.orig{file.suffix}' for file in files}
    return [file for file in files if file.name not in originals]


def _why_empty(folder: Path, names: list[str]) -> str:
    if names:
        return f'the files that its {_METADATA} lists are missing: {_some(names)}'
    inner = {file.parent.name for file in folder.glob('*/*') if _BAG_FILE.fullmatch(file.name)}
    hint = f'; name one of the bags inside it: {_some(list(inner))}' if inner else ''
    return f'the folder holds no .mcap, .db3 or .bag file{hint}'


def _plain_name(name: str) -> str:
    return re.sub(r'\.zstd?$', '', name)


def _series(file: Path) -> str:
    return re.sub(r'_\d+\.', '.', _plain_name(file.name))


def _natural(file: Path) -> list[str | int]:
    parts = re.split(r'([0-9]+)', file.name)
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]


def _some(names: list[str]) -> str:
    more = f' and {len(names) - 3} more' if len(names) > 3 else ''
    return ', '.join(sorted(names)[:3]) + more
