"""Set the level of a procedure, as its operator."""

import argparse

from memory_node.cli import access, answers
from memory_node.cli.printed import Report
from memory_node.config import Config
from memory_node.errors import InvalidInputError
from memory_node.results import LEVELS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add this command's arguments."""
    parser.add_argument('id', metavar='ID', help="the procedure's")
    parser.add_argument('level', choices=LEVELS)
    parser.add_argument(
        '--bound',
        dest='bounds',
        action='append',
        default=[],
        metavar='NAME=VALUE',
        help='a limit on its use; automatic needs one. May be repeated',
    )


def run(args: argparse.Namespace, config: Config) -> Report:
    """Set it, through the node if one has the store open."""
    for bound in args.bounds:
        if '=' not in bound:
            raise InvalidInputError(f'a bound is NAME=VALUE, not {bound!r}')
    bounds = dict(bound.split('=', 1) for bound in args.bounds)
    with access.open_to_change(args.store, config) as memory:
        procedure = memory.approve(args.id, args.level, bounds=bounds)
    return Report(answers.as_data(procedure), answers.procedures_shown([procedure]))
