"""List the steps that have been learnt to fix failures."""

import argparse

from memory_node.cli import access, answers, arguments
from memory_node.cli.printed import Report
from memory_node.config import Config


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add this command's arguments."""
    parser.add_argument('subject', nargs='*', help='such as: dock (default: all)')
    parser.add_argument('--failure', default='', metavar='WORDS', help='the failure at hand')
    arguments.add_namespaces(parser)


def run(args: argparse.Namespace, config: Config) -> Report:
    """Read the procedures, read-only."""
    with access.open_to_read(args.store, config) as memory:
        subject = ' '.join(args.subject)
        found = memory.procedures(subject, failure=args.failure, namespaces=args.namespaces)
    return Report({'procedures': answers.as_data(found)}, answers.procedures_shown(found))
