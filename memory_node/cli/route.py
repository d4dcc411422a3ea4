"""Give the latest way to a place that succeeded, and what blocks it now."""

import argparse

from memory_node.cli import access, answers, arguments
from memory_node.cli.printed import Report
from memory_node.config import Config


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add this command's arguments."""
    parser.add_argument('place', nargs='+', help='such as: loading dock')
    arguments.add_namespaces(parser)


def run(args: argparse.Namespace, config: Config) -> Report:
    """Read the route, read-only. Its poses are in the JSON alone."""
    with access.open_to_read(args.store, config) as memory:
        place = ' '.join(args.place)
        route = memory.route(place, namespaces=args.namespaces)
    if route is None:
        summary = f'No way to {place} is remembered.'
        unset: dict[str, object] = {'action': None, 'poses': [], 'blocked_by': []}
        return Report({'place': place, **unset, 'summary': summary}, answers.plain(summary))
    reports = (
        ('blocked by', report) for state in route.blocked_by for report in state.evidence[:1]
    )
    shown = answers.episodes_shown(route.summary, [('action', route.action), *reports])
    return Report(answers.as_data(route), shown)
