"""Count how actions ended, by subject and by place."""

import argparse

from rich import box
from rich.table import Table

from memory_node.cli import access, answers, arguments
from memory_node.cli.printed import Report
from memory_node.config import Config


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add this command's arguments."""
    parser.add_argument('subject', nargs='*', help='by default, all')
    parser.add_argument('--place', default='', metavar='NAME', help='only in this named place')
    arguments.add_namespaces(parser)


def run(args: argparse.Namespace, config: Config) -> Report:
    """Read the tallies, read-only."""
    with access.open_to_read(args.store, config) as memory:
        subject = ' '.join(args.subject)
        outcomes = memory.outcomes(subject, place=args.place, namespaces=args.namespaces)
    table = Table(
        '', 'Succeeded', 'Failed', 'Canceled', 'Success', box=box.SIMPLE_HEAD, pad_edge=False
    )
    places = ((f'at {name}', counts) for name, counts in outcomes.by_place.items())
    for name, counts in (('all', outcomes), *outcomes.by_subject.items(), *places):
        rate = '' if counts.success_rate is None else f'{counts.success_rate:.0%}'
        ended = counts.succeeded, counts.failed, counts.canceled
        table.add_row(answers.plain(name), *map(str, ended), rate)
    return Report(answers.as_data(outcomes), table)
