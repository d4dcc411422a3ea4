"""Store one episode."""

import argparse
import time

from memory_node import draft
from memory_node.cli import access, arguments
from memory_node.cli.printed import Report
from memory_node.config import Config
from memory_node.episode import OUTCOMES
from memory_node.memory import Memory


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add this command's arguments."""
    parser.add_argument('text', nargs='*', help='what happened')
    parser.add_argument('--image', metavar='FILE', help='a JPEG or PNG')
    parser.add_argument('--audio', metavar='FILE', help='a WAV file')
    parser.add_argument('--reasoning', help='why')
    parser.add_argument('--goal-id', metavar='UUID', help="add to this action goal's episode")
    arguments.add_place(parser, '--pose', 'where the robot was')
    parser.add_argument('--stamp', metavar='TIME', help='when (default: now)')
    parser.add_argument('--kind', help='note, event, place and so on')
    parser.add_argument('--subject', help='what it is about')
    parser.add_argument('--state', help="the subject's value")
    parser.add_argument('--valid-for', type=float, metavar='S', help='how long the state holds')
    parser.add_argument('--extent', type=float, metavar='M', help="the thing's radius")
    parser.add_argument('--outcome', choices=OUTCOMES, help='how an action ended')
    parser.add_argument('--label', dest='labels', action='append', help='a tag; may be repeated')
    parser.add_argument('--importance', type=float, help='from 0 to 1')
    parser.add_argument('--pinned', action='store_true', default=None, help='never evict it')
    parser.add_argument('--key', help='makes the command safe to repeat')


def run(args: argparse.Namespace, config: Config) -> Report:
    """Store it, through the node if one has the store open."""
    named = ('kind', 'subject', 'state', 'valid_for', 'extent', 'outcome', 'labels', 'importance')
    fields = {
        name: getattr(args, name) for name in (*named, 'pinned', 'key', 'reasoning', 'goal_id')
    } | {
        'text': ' '.join(args.text),
        'image': arguments.file_bytes(args.image),
        'audio': arguments.file_bytes(args.audio),
        'pose': arguments.pose(args),
        'geo': arguments.geo(args),
        'stamp': arguments.moment(args.stamp, time.time()),
        'source': None if args.goal_id else 'memctl',  # A goal's source is its action.
    }
    draft.of_episode(fields)  # A refused episode must not leave a new store behind.
    with access.open_to_write(args.store, config) as memory:
        episode_id = memory.remember(**fields)
        if (args.image or args.audio) and isinstance(memory, Memory):
            memory.flush()
    return Report({'id': episode_id}, episode_id)
