"""Find episodes by words, picture, sound, example, place and time."""

import argparse

from memory_node.cli import access, answers, arguments
from memory_node.cli.printed import Report
from memory_node.config import Config
from memory_node.episode import OUTCOMES
from memory_node.query import ORDERS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add this command's arguments."""
    parser.add_argument('text', nargs='*', help='words to look for')
    parser.add_argument('--image', metavar='FILE', help='a JPEG or PNG to look for')
    parser.add_argument('--audio', metavar='FILE', help='a WAV file to look for')
    parser.add_argument('--like', metavar='ID', help='an episode to find others like')
    arguments.add_place(parser, '--near', 'only episodes around this place', named=True)
    parser.add_argument('--radius', type=float, metavar='M', help='how far around')
    for flag in ('--since', '--until'):
        parser.add_argument(flag, metavar='TIME', help='seconds, an ISO time, or 15m for that ago')
    parser.add_argument('--kind', dest='kinds', action='append', help='may be repeated')
    parser.add_argument('--label', dest='labels', action='append', help='may be repeated')
    parser.add_argument('--subject', help='only episodes about this')
    parser.add_argument('--outcome', choices=OUTCOMES, help='only actions that ended so')
    parser.add_argument('--order', choices=ORDERS, default='relevance')
    arguments.add_search_bounds(parser)


def run(args: argparse.Namespace, config: Config) -> Report:
    """Recall from the store, read-only."""
    named = ('k', 'radius', 'kinds', 'labels', 'namespaces', 'subject', 'outcome', 'order')
    with access.open_to_read(args.store, config) as memory:
        now = access.now(memory)
        answer = memory.recall(
            ' '.join(args.text),
            image=arguments.file_bytes(args.image),
            audio=arguments.file_bytes(args.audio),
            like=args.like,
            near=arguments.place_or_name(args),
            since=arguments.moment(args.since, now),
            until=arguments.moment(args.until, now),
            deadline=args.deadline,
            **{name: getattr(args, name) for name in named},
        )
    return Report(answers.as_data(answer), answers.answer_shown(answer))
