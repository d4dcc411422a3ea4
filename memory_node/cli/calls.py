"""A command for each declared call. Four have more to do than the call itself."""

import argparse
import time
from functools import partial
from typing import Any

from rich.console import Group

from memory_node import draft, validation
from memory_node.archive.session import robot_name
from memory_node.calls import CALLS, Call, CallArgument
from memory_node.cli import access, arguments, output
from memory_node.cli.arguments import Command, command
from memory_node.cli.output import CommandResult, plain
from memory_node.config import Config
from memory_node.derived.track import Track
from memory_node.episode import OUTCOMES
from memory_node.errors import InvalidInputError, MemoryNodeError, StoreError
from memory_node.geometry import Geo, Pose
from memory_node.memory import Memory, engine_of
from memory_node.questions import asking
from memory_node.questions.parsing import read
from memory_node.results import Answer
from memory_node.text import wording

# No flag can hold a vector, and a store that is opened read-only reinforces nothing.
_NOT_FLAGS = ('embedding', 'space', 'reinforce')
_LOOK_BACK = 200


def commands() -> list[Command]:
    """Return the commands, in the order of the calls."""
    special = {one.name: one for one in (_remember, _ask, _feedback, _erase)}
    return [
        special.get(name) or Command(name, _summary(call), partial(_add, call), partial(_run, call))
        for name, call in CALLS.items()
        if call.command
    ]


def _summary(call: Call) -> str:
    return call.description.partition('\n')[0]


def _flags(call: Call) -> list[CallArgument]:
    return [argument for name, argument in call.arguments.items() if name not in _NOT_FLAGS]


def _add(call: Call, parser: argparse.ArgumentParser) -> None:
    arguments.add(parser, _flags(call))


def _run(call: Call, args: argparse.Namespace, config: Config) -> CommandResult:
    """Make a call: a question on the store itself, a change through the node if there is one."""
    open_store = access.open_to_change if call.writes else access.open_to_read
    with open_store(args.store, config) as memory:
        now = access.now(memory) if isinstance(memory, Memory) else time.time()
        asked = arguments.read(args, _flags(call), now)
        return output.result_of(call.result, getattr(memory, call.name)(**asked), asked, memory)


@command(partial(_add, CALLS['ask']))
def _ask(args: argparse.Namespace, config: Config) -> CommandResult:
    """Answer a question in plain English. By default "here" is the last known position."""
    with access.open_to_read(args.store, config) as memory:
        asked = arguments.read(args, _flags(CALLS['ask']), access.now(memory))
        assumed = None
        if asked['here'] is None:
            assumed = asked['here'] = assumed_here(memory, asked['question'], asked['robots'])
        result = output.result_of(Answer, memory.ask(**asked), asked, memory)
    shown = result.shown
    if assumed:
        note = f'Taking "here" to be the last known position, {wording.position(assumed)}.'
        shown = Group(plain(note, 'yellow'), shown)
    return CommandResult(result.data | {'assumed_here': output.as_data(assumed)}, shown)


def assumed_here(memory: Memory, question: str, robots: list[str] | None) -> Pose | Geo | None:
    """Return the last known position, if a question needs one."""
    return _last_position(memory, robots) if _needs_here(memory, question) else None


def _needs_here(memory: Memory, question: str) -> bool:
    engine = engine_of(memory)
    question = validation.text('question', question, validation.MAX_QUESTION_BYTES)
    reading = read(question, engine.reader, asking.local_model(engine.encoders))
    where = reading.where
    return where.here or (reading.order == 'nearest' and not (where.near or where.landmark))


def _last_position(memory: Memory, robots: list[str] | None) -> Pose | Geo | None:
    """Return the newest episode's position, or the end of the track if that goes on from there."""
    with engine_of(memory).reader.snapshot() as snapshot:
        robot, *others = robots or snapshot.robots or ['']
    if others:
        return None
    episodes = (
        hit.episode for hit in memory.recall(order='latest', k=_LOOK_BACK, robots=robots).hits
    )
    last = next((e for e in episodes if (e.pose or e.geo) and e.kind != 'place'), None)
    if last is None or last.pose is None:
        return last.geo if last else None
    with engine_of(memory).reader.snapshot() as snapshot:
        since = snapshot.of_robot(robot).view(Track).between(last.stamp, float('inf'), last.pose)
    return since[-1] if since else last.pose


def _remember_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument('text', nargs='*', help='what happened')
    parser.add_argument('--image', metavar='FILE', help='a JPEG or PNG')
    parser.add_argument('--audio', metavar='FILE', help='a WAV file')
    parser.add_argument('--reasoning', help='why')
    parser.add_argument('--goal-id', metavar='UUID', help="add to this action goal's episode")
    arguments.add_place(parser, 'pose', 'where the robot was')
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


@command(_remember_arguments)
def _remember(args: argparse.Namespace, config: Config) -> CommandResult:
    """Store one episode.

    It goes through the node if one has the store open.
    """
    named = ('kind', 'subject', 'state', 'valid_for', 'extent', 'outcome', 'labels', 'importance')
    fields = {
        name: getattr(args, name) for name in (*named, 'pinned', 'key', 'reasoning', 'goal_id')
    } | {
        'text': ' '.join(args.text),
        'image': arguments.file_bytes(args.image),
        'audio': arguments.file_bytes(args.audio),
        'pose': arguments.parse_pose(args.pose, args.frame),
        'geo': arguments.parse_geo(args.pose_geo),
        'stamp': arguments.parse_time(args.stamp, time.time()),
        'source': None if args.goal_id else 'memctl',  # A goal's source is its action.
    }
    draft.of_episode(fields)  # A refused episode must not leave a new store behind.
    with access.open_to_write(args.store, config) as memory:
        episode_id = memory.remember(**fields)
        if (args.image or args.audio) and isinstance(memory, Memory):
            memory.flush()
    return CommandResult({'id': episode_id}, episode_id)


@command(partial(_add, CALLS['erase']))
def _erase(args: argparse.Namespace, config: Config) -> CommandResult:
    """Delete all that passes some filters, and leave none of its bytes in the store's folder."""
    if args.text and not all(map(str.strip, args.text)):
        raise InvalidInputError('the filter text is empty')
    is_store = not isinstance(args.store, access.Archive)
    with access.open_to_read(args.store, config) as memory:
        asked = arguments.read(args, _flags(CALLS['erase']), access.now(memory))
        yes, asked['robots'] = asked.pop('yes'), asked['robots'] or None
        answer, config = memory.erase(**asked, yes=yes and not is_store), engine_of(memory).config
        robot = robot_name(engine_of(memory)) if is_store else ''
        has_evicted = is_store and memory.stats()['evicted']
    if yes and is_store:
        with access.open_to_write(args.store, config) as memory:
            answer = memory.erase(**asked, yes=True)
    summary = answer.summary
    data = {'erased': yes, 'count': answer.count, 'summary': summary}
    if is_store and config.archive:
        try:
            data['archive_count'] = count = _erase_in_archive(config, robot, asked, yes=yes)
        except MemoryNodeError as error:
            raise StoreError(f'{summary} But not in the archive: {error}') from None
        summary += f" In the archive, {count:,} of {robot}'s."
    elif has_evicted:
        summary += ' What the store has evicted stays in any archive: erase there with --archive.'
    episodes = [hit.episode for hit in answer.hits]
    summary += '' if yes else ' Nothing was deleted: add --yes.'
    shown = output.episodes_view(summary, (('', one) for one in episodes))
    return CommandResult(data | {'episodes': output.as_data(episodes)}, shown)


def _erase_in_archive(config: Config, robot: str, asked: dict[str, Any], *, yes: bool) -> int:
    """The archive also has what the robot has evicted."""
    with access.open_to_read(access.Archive(config.archive), config) as archive:
        if robot not in archive.stats()['robots']:
            return 0
        of_robot: dict[str, Any] = asked | {'robots': robot}
        return archive.erase(**of_robot, yes=yes).count


def _feedback_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument('id', metavar='ID', help="the episode's id")
    parser.add_argument('verdict', choices=('helped', 'misled'))


@command(_feedback_arguments)
def _feedback(args: argparse.Namespace, config: Config) -> CommandResult:
    """Say that a hit helped or misled."""
    helped = args.verdict == 'helped'
    with access.open_to_change(args.store, config) as memory:
        memory.feedback(args.id, helped=helped)
    return CommandResult({'id': args.id, 'helped': helped}, f'Noted that it {args.verdict}.')
