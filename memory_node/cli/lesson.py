"""Tell how something last failed, what was tried, and what worked."""

import argparse

from memory_node.cli import access, answers, arguments
from memory_node.cli.printed import Report
from memory_node.config import Config


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add this command's arguments."""
    parser.add_argument('subject', nargs='+', help='such as: dock')
    arguments.add_namespaces(parser)


def run(args: argparse.Namespace, config: Config) -> Report:
    """Read the lesson, read-only."""
    with access.open_to_read(args.store, config) as memory:
        subject = ' '.join(args.subject)
        lesson = memory.lesson(subject, namespaces=args.namespaces)
    if lesson is None:
        summary = f'No failure of {subject} is remembered.'
        unset: dict[str, object] = {'failure': None, 'tried': [], 'fix': None}
        return Report({'subject': subject, **unset, 'summary': summary}, answers.plain(summary))
    rows = [('failure', lesson.failure), *(('tried', attempt) for attempt in lesson.tried)]
    rows += [('fix', lesson.fix)] if lesson.fix else []
    return Report(answers.as_data(lesson), answers.episodes_shown(lesson.summary, rows))
