"""Answer a question in plain English."""

import argparse

from rich.console import Group

from memory_node import validation
from memory_node.cli import access, answers, arguments
from memory_node.cli.printed import Report
from memory_node.config import Config
from memory_node.geometry import Geo, Pose
from memory_node.memory import Memory, engine_of
from memory_node.questions import plan as plans
from memory_node.text import wording

_LOOK_BACK = 200


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add this command's arguments."""
    parser.add_argument('question', nargs='+', help='such as: where did I last see a pallet')
    arguments.add_place(parser, '--here', 'what "here" means (default: the last known position)')
    arguments.add_search_bounds(parser)


def run(args: argparse.Namespace, config: Config) -> Report:
    """Ask the store, read-only."""
    with access.open_to_read(args.store, config) as memory:
        question, here = ' '.join(args.question), arguments.place(args)
        assumed = _last_position(memory) if here is None and _needs_here(memory, question) else None
        answer = memory.ask(
            question,
            here=here or assumed,
            namespaces=args.namespaces,
            k=args.k,
            deadline=args.deadline,
        )
    data = answers.as_data(answer) | {'assumed_here': answers.as_data(assumed)}
    shown = answers.answer_shown(answer)
    if assumed:
        note = f'Taking "here" to be the last known position, {wording.position(assumed)}.'
        shown = Group(answers.plain(note, 'yellow'), shown)
    return Report(data, shown)


def _needs_here(memory: Memory, question: str) -> bool:
    with engine_of(memory).ground() as ground:
        plan = plans.of(
            validation.text('question', question, validation.MAX_QUESTION_BYTES), ground
        )
    where = plan.where
    return where.here or (plan.call == 'nearest' and not (where.near or where.landmark))


def _last_position(memory: Memory) -> Pose | Geo | None:
    """Return the newest episode's position, or the end of the track if that goes on from there."""
    episodes = (hit.episode for hit in memory.recall(order='latest', k=_LOOK_BACK).hits)
    last = next((e for e in episodes if (e.pose or e.geo) and e.kind != 'place'), None)
    if last is None or last.pose is None:
        return last.geo if last else None
    with engine_of(memory).ground() as ground:
        since = ground.figures.track.between(last.stamp, float('inf'), last.pose)
    return since[-1] if since else last.pose
