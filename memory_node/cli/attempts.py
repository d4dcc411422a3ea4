"""Tell how attempts like one ended: the same goal, place and scene."""

import argparse

from memory_node.cli import access, answers, arguments
from memory_node.cli.printed import Report
from memory_node.config import Config


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add this command's arguments."""
    parser.add_argument('goal', nargs='*', help='their subject, or words of theirs')
    parser.add_argument('--image', metavar='FILE', help='what the robot sees, as a JPEG or PNG')
    arguments.add_place(parser, '--near', 'only attempts around this place', named=True)
    parser.add_argument('--radius', type=float, metavar='M', help='how far around')
    arguments.add_search_bounds(parser)


def run(args: argparse.Namespace, config: Config) -> Report:
    """Search the store, read-only."""
    with access.open_to_read(args.store, config) as memory:
        answer = memory.attempts(
            ' '.join(args.goal),
            image=arguments.file_bytes(args.image),
            near=arguments.place_or_name(args),
            **{name: getattr(args, name) for name in ('radius', 'namespaces', 'k', 'deadline')},
        )
    return Report(answers.as_data(answer), answers.answer_shown(answer))
