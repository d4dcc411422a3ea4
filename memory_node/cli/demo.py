"""`memctl demo`: the real node, a replayed bag, and questions through its services."""

import argparse
import os
import shlex
import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from rich.console import Console, Group, RenderableType
from rich.padding import Padding
from rich.segment import Segment, Segments
from rich.style import Style
from rich.table import Table

from memory_node import validation
from memory_node.calls import BlockingCalls
from memory_node.cli import output
from memory_node.cli.arguments import command
from memory_node.cli.output import CommandResult, plain
from memory_node.config import Config
from memory_node.episode import CHANGE
from memory_node.errors import InvalidInputError, ModelError
from memory_node.images import IMAGE
from memory_node.places_file import PlacesFile
from memory_node.results import Answer
from memory_node.ros import require_ros
from memory_node.text import wording

_DOMAINS = range(215, 232)  # Above the ephemeral ports, and apart from robots and tests
_ON_PATROL = (
    'Where did I last see a pallet?',
    'Is the north corridor still blocked?',
    'What happened within 3 m of here in the last hour?',
    'What did I try when docking last failed, and what worked?',
    'Have I seen a giraffe?',
    'Where is the pallet?',
    'Are the barrels still there?',
)
_ON_ANY_BAG = (
    'What happened in the last 10 seconds?',
    'What happened within 3 m of here in the last hour?',
    'Have I seen a giraffe?',
)
_BY_IMAGE = 'When did I first see what the camera shows now?'
_CHANGES = 'What has appeared, moved or gone?'
_HITS = 3
_LOOK_BACK = 100


def _arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument('bag', nargs='?', metavar='BAG', help='by default, a simulated patrol')
    parser.add_argument('--rate', type=float, metavar='R', help='times real speed (default: 4)')
    parser.add_argument(
        '--ask', action='append', default=[], metavar='QUESTION', help='also ask this'
    )


@command(_arguments)
def demo(args: argparse.Namespace, config: Config) -> CommandResult:
    """Start the real node, replay a bag into it and ask it questions.

    It runs on this computer alone. The store is thrown away unless --store names it.
    """
    require_ros()
    from memory_node.bags.reader import Bag
    from memory_node.bags.report import progress_bar
    from memory_node.ros.client import MemoryClient
    from memory_node.ros.process import NodeProcess, keep_traffic_local
    from memory_node.ros.replay import replay
    from memory_node.simulation import (
        DETECTOR_TOPICS,
        PATROL_SETTINGS,
        docking_reasons,
        write_patrol,
    )

    for question in args.ask:  # Refused now, not after the replay
        if not validation.text('question', question, validation.MAX_QUESTION_BYTES).strip():
            raise InvalidInputError('--ask needs a question')
    if config.places_file:
        PlacesFile.read(config.places_file, config)
    questions = [*(_ON_ANY_BAG if args.bag else _ON_PATROL), *args.ask]
    keep_traffic_local(_DOMAINS[os.getpid() % len(_DOMAINS)])
    say = Console(stderr=True).print
    with tempfile.TemporaryDirectory(prefix='memory_node-demo-') as scratch:
        bag = args.bag or Path(scratch, 'patrol')
        store = args.store if args.store_given else str(Path(scratch, 'demo.mem'))
        parameters, topics = _parameters(config, store), []
        if any(Path(store).expanduser().glob('*')):
            say(plain(f'{store} exists, so this run is added to what it holds.', 'yellow'))
        if args.bag:
            Bag(bag)  # Refuse it before a node is started.
        else:
            say('Generating a simulated warehouse patrol. No real robot recorded it.')
            write_patrol(bag, detector=True)
            say("Reading its detector's boxes and its depth images from the bag.")
            _ingest_detections(bag, store, config)
            # The detector has found the objects, so no keyframe need wait for the region model.
            parameters = PATROL_SETTINGS | {'region_model': 'none'} | parameters
            topics = [f'!{topic}' for topic in DETECTOR_TOPICS]
        say('Starting memory_node.')
        with NodeProcess(parameters) as node:
            node.wait_until_active()
            say('Replaying the bag into it over DDS.')
            with progress_bar() as show:
                tally = replay(bag, rate=args.rate or 4.0, topics=topics, on_progress=show)
            with MemoryClient() as client:
                say('Waiting until the keyframes are embedded.')
                client.flush()
                if not args.bag:  # The demo stands in for the patrol's planner.
                    for goal_id, reasoning in docking_reasons().items():
                        client.remember(goal_id=goal_id, reasoning=reasoning)
                asked = list(_ask(client, questions))
                episodes = client.recall(order='latest', k=1, reinforce=False).count
    data = {'simulated': not args.bag, 'messages': tally.used, 'episodes': episodes}
    return _report(data, asked, _how_to_see_it(args))


def _ingest_detections(bag: Path, store: str, config: Config) -> None:
    """Build the patrol's object map from the bag: DDS could carry it only with vision_msgs."""
    from memory_node.bags.ingest import ingest

    # The node records the camera itself, so this keeps just enough frames to show the objects.
    quick = replace(config, text_model='none', image_model='none', keyframe_interval=3.0)
    ingest(bag, store, quick, topics=('/camera/*', '/tf', '/tf_static', '/odom'))


def _parameters(config: Config, store: str) -> dict[str, Any]:
    changed = {
        setting.name: list(value) or [''] if isinstance(value, tuple) else value
        for setting in fields(config)
        if (value := getattr(config, setting.name)) != setting.default
    }
    return changed | {'store': store, 'use_sim_time': True}


def _how_to_see_it(args: argparse.Namespace) -> list[str]:
    """Return a sentence and commands. As `make demo` runs it, memctl is not on the user's PATH."""
    memctl = sys.argv[0] if Path(sys.argv[0]).name == 'memctl' else 'memctl'
    store = ['--store', args.store if args.store_given else 'demo.mem']
    settings = [*([] if args.bag else ['region_model=none']), *args.set]  # As the node had them
    flags = [word for one in settings for word in ('--set', one)]
    flags += ['--config', args.config] if args.config else []
    serve = shlex.join([memctl, 'serve', *store, *flags, '--open'])
    if args.store_given:
        return ['To see this run in a browser, and ask it your own questions:', serve]
    again = shlex.join([memctl, 'demo', *filter(None, [args.bag]), *store])
    return ['To see such a run in a browser, keep its store and serve it:', again, serve]


def _report(
    data: dict[str, Any], asked: list[tuple[str, Answer]], ending: list[str]
) -> CommandResult:
    source = 'a simulated patrol' if data['simulated'] else 'the bag'
    shown: list[RenderableType] = [
        f'\n{data["messages"]:,} messages of {source} became {data["episodes"]} episodes.'
    ]
    for question, answer in asked:
        understood = plain(f'understood as {answer.understood}', 'dim')
        reply = Group(
            understood, output.verdict_line(answer), *output.goal_lines(answer), _hits(answer)
        )
        shown += ['', plain(question, 'bold'), Padding(reply, (0, 0, 0, 2), expand=False)]
    if skipped := sorted({reason for _, answer in asked for reason in answer.skipped}):
        shown += ['', *(plain(f'Skipped {reason}', 'yellow') for reason in skipped)]
    shown += ['', plain(ending[0]), *map(_unbroken, ending[1:])]
    replies = [{'question': question, **output.as_data(answer)} for question, answer in asked]
    return CommandResult(data | {'answers': replies}, Group(*shown))


def _unbroken(line: str) -> Segments:
    """Show a command so that it can be copied: rich would break it to fit the terminal."""
    return Segments([Segment(f'  {plain(line)}', Style(bold=True)), Segment.line()])


def _hits(answer: Answer) -> Table:
    table = Table.grid(padding=(0, 2))
    for episode in (hit.episode for hit in answer.hits if hit.matches):
        told = f'{wording.what(episode, reasoned=True)}{wording.where(episode)}'
        table.add_row(plain(output.time_of(episode), 'dim'), plain(told))
    return table


def _ask(client: BlockingCalls, questions: Sequence[str]) -> Iterator[tuple[str, Answer]]:
    """Yield each question with its answer, then the changes, and one that is asked by image."""
    for question in questions:
        yield question, client.ask(question, k=_HITS, reinforce=False)
    changes = client.recall(kinds=CHANGE, order='latest', k=_HITS, reinforce=False)
    if changes.hits:
        yield _CHANGES, replace(changes, understood="recall(kinds='change', order='latest')")
    latest = client.recall(order='latest', k=_LOOK_BACK, reinforce=False)
    frames = (hit.episode for hit in latest.hits if IMAGE in hit.episode.attachments)
    if frame := next(frames, None):
        image = client.attachment(frame.id, IMAGE)
        try:
            answer = client.recall(image=image, order='earliest', k=_HITS, reinforce=False)
        except ModelError as error:
            answer = Answer('uncertain', [], 0, f'Not asked: {error}.')
        yield _BY_IMAGE, replace(answer, understood="recall(image=..., order='earliest')")
