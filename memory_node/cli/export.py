"""Write all that a store holds as JSON Lines and plain files. A node may be running."""

import argparse
from pathlib import Path

from rich.text import Text

from memory_node.cli.printed import Report
from memory_node.config import Config


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the folder."""
    parser.add_argument('out', metavar='OUT', help='an absent or empty folder, for the export')


def run(args: argparse.Namespace, config: Config) -> Report:
    """Export what has been committed."""
    from memory_node.export.writing import export

    store, folder = (Path(path).expanduser().resolve() for path in (args.store, args.out))
    counts = export(store, folder)
    damaged = f'; {counts["damaged"]} damaged values were left out' if counts['damaged'] else ''
    shown = Text(f'Exported {counts["episodes"]} episodes to {folder}{damaged}')
    return Report({'store': str(store), 'export': str(folder), **counts}, shown)
