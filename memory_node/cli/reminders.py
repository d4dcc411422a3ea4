"""Tell what is worth knowing at a position, or for a goal."""

import argparse

from memory_node.cli import access, answers, arguments
from memory_node.cli.printed import Report
from memory_node.config import Config


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add this command's arguments."""
    arguments.add_place(parser, '--here', 'the position')
    parser.add_argument('--doing', default='', metavar='SUBJECT', help="a goal's subject")
    arguments.add_namespaces(parser)


def run(args: argparse.Namespace, config: Config) -> Report:
    """Read the reminders, read-only."""
    with access.open_to_read(args.store, config) as memory:
        answer = memory.reminders(
            arguments.place(args), doing=args.doing, namespaces=args.namespaces
        )
    return Report(answers.as_data(answer), answers.answer_shown(answer))
