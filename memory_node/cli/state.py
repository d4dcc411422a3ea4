"""Tell what holds for a subject, since when, and what held before."""

import argparse

from memory_node.cli import access, answers, arguments
from memory_node.cli.printed import Report
from memory_node.config import Config


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add this command's arguments."""
    parser.add_argument('subject', nargs='+', help='such as: north corridor')
    parser.add_argument('--at', metavar='TIME', help='seconds, an ISO time, or 15m for that ago')
    arguments.add_namespaces(parser)


def run(args: argparse.Namespace, config: Config) -> Report:
    """Read the state, read-only."""
    with access.open_to_read(args.store, config) as memory:
        at = arguments.moment(args.at, access.now(memory))
        state = memory.state(' '.join(args.subject), at=at, namespaces=args.namespaces)
    history = ((report.state, report) for report in reversed(state.history))
    return Report(answers.as_data(state), answers.episodes_shown(state.summary, history))
