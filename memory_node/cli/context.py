"""Show what came just before and after an episode, and what it is linked to."""

import argparse

from memory_node.cli import access, answers
from memory_node.cli.printed import Report
from memory_node.config import Config


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add this command's arguments."""
    parser.add_argument('id', metavar='ID', help="the episode's")
    parser.add_argument('-k', '--k', type=int, default=3, help='the most on each side (default: 3)')
    parser.add_argument('--kind', dest='kinds', action='append', help='may be repeated')


def run(args: argparse.Namespace, config: Config) -> Report:
    """Read the context, read-only."""
    with access.open_to_read(args.store, config) as memory:
        context = memory.context(args.id, k=args.k, kinds=args.kinds)
        episode = memory.get(args.id)
    rows = [
        *(('before', other) for other in reversed(context.before)),
        ('this', episode),
        *(('after', other) for other in context.after),
        *(('linked', other) for other in context.chain),
    ]
    return Report(answers.as_data(context), answers.episodes_shown(f'Around {args.id}:', rows))
