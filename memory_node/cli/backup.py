"""Copy a store, as of one moment, to a new folder. A node may be running."""

import argparse
from pathlib import Path

from rich.text import Text

from memory_node.cli.printed import Report
from memory_node.config import Config
from memory_node.storage import folder
from memory_node.storage.recovery.backup import back_up


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the folder."""
    parser.add_argument('folder', metavar='DIR', help='an absent or empty folder, for the copy')


def run(args: argparse.Namespace, config: Config) -> Report:
    """Copy what has been committed."""
    store, target = (Path(path).expanduser().resolve() for path in (args.store, args.folder))
    episodes = back_up(store, target)
    size = (target / folder.DATA).stat().st_size
    data = {'store': str(store), 'backup': str(target), 'episodes': episodes, 'bytes': size}
    return Report(data, Text(f'Copied {episodes} episodes ({size / 2**20:.1f} MiB) to {target}'))
