"""Restore an export into an empty store, or merge an export or another robot's store."""

import argparse
from pathlib import Path

from rich.text import Text

from memory_node.cli.printed import Report
from memory_node.config import Config

_TAKEN = ('new', 'updated', 'known', 'forgotten')
_LEFT_OUT = {
    'gone': 'were forgotten or evicted here',
    'filtered': 'are summaries or do not pass the sync filters',
    'other_clock': 'would mix simulated and real time',
    'same_conclusion': 'say what was concluded here too',
    'unfit': 'are malformed or too large',
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the source, and how to take it."""
    parser.add_argument('source', metavar='SOURCE', help="an export, or another robot's store")
    parser.add_argument(
        '--as-peer',
        action='store_true',
        help="merge even into an empty store, leaving the other robot's track and approvals out",
    )


def run(args: argparse.Namespace, config: Config) -> Report:
    """Import. It is safe to interrupt and to repeat."""
    from memory_node.export.importing import import_into

    store, source = (Path(path).expanduser().resolve() for path in (args.store, args.source))
    restored, counts = import_into(store, source, config, as_peer=args.as_peer)
    left_out = {reason: counts[reason] for reason in _LEFT_OUT if counts[reason]}
    taken = {name: counts[name] for name in _TAKEN}
    said = [
        f'{"Restored" if restored else "Merged"} {source} into {store}.',
        f'Episodes: {", ".join(f"{count} {name}" for name, count in taken.items())}.',
        *(f'Left out {count} that {_LEFT_OUT[reason]}.' for reason, count in left_out.items()),
    ]
    data = {'store': str(store), 'restored': restored, **taken, 'left_out': left_out}
    return Report(data, Text('\n'.join(said)))
