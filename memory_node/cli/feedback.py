"""Say that a hit helped or misled."""

import argparse

from memory_node.cli import access
from memory_node.cli.printed import Report
from memory_node.config import Config


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add this command's arguments."""
    parser.add_argument('id', metavar='ID', help="the episode's")
    parser.add_argument('verdict', choices=('helped', 'misled'))


def run(args: argparse.Namespace, config: Config) -> Report:
    """Store the feedback, through the node if one has the store open."""
    helped = args.verdict == 'helped'
    with access.open_to_change(args.store, config) as memory:
        memory.feedback(args.id, helped=helped)
    return Report({'id': args.id, 'helped': helped}, f'Noted that it {args.verdict}.')
