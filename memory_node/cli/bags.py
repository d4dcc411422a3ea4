"""The commands that read a bag: into a store, or onto ROS topics."""

import argparse
import signal
import threading

from memory_node.cli.arguments import command
from memory_node.cli.output import CommandResult
from memory_node.config import Config
from memory_node.errors import InvalidInputError, UnavailableError


def _bag_arguments(parser: argparse.ArgumentParser, files: str, default_topics: str) -> None:
    parser.add_argument('bag', metavar='BAG', help=f'a bag folder, or an {files} file')
    parser.add_argument(
        '--topics',
        nargs='+',
        default=(),
        metavar='TOPIC',
        help=f'names or patterns such as "/front/*" (default: {default_topics})',
    )


@command(
    lambda parser: _bag_arguments(parser, '.mcap, .db3, .bag or .ulg', 'the topics setting, auto')
)
def ingest(args: argparse.Namespace, config: Config) -> CommandResult:
    """Turn a ROS 1 or ROS 2 bag, or a PX4 log, into episodes in a store, without ROS."""
    from memory_node.bags.ingest import ingest as ingest_bag
    from memory_node.bags.report import progress_bar

    with progress_bar() as show:
        tally = ingest_bag(args.bag, args.store, config, topics=args.topics, on_progress=show)
    closing = f'Messages read: {tally.read:,}. New episodes in {args.store}: {tally.used:,}.'
    return CommandResult(tally.as_data('episodes'), tally.as_table('Stored', closing))


def _replay_arguments(parser: argparse.ArgumentParser) -> None:
    _bag_arguments(parser, '.mcap, .db3 or .bag', 'all')
    parser.add_argument(
        '--rate', type=float, default=1.0, metavar='R', help='times real speed (default: 1)'
    )
    parser.add_argument('--loop', action='store_true', help='start again at the end, until Ctrl-C')
    parser.add_argument(
        '--wait',
        type=float,
        default=5.0,
        metavar='SECONDS',
        help='the longest to wait for subscribers before playing (default: 5)',
    )


@command(_replay_arguments)
def replay(args: argparse.Namespace, config: Config) -> CommandResult:
    """Publish a ROS 1 or ROS 2 bag on ROS topics, with /clock."""
    from memory_node.bags.report import progress_bar

    if str(args.bag).lower().endswith('.ulg'):
        raise InvalidInputError('a PX4 log cannot be replayed; memctl ingest reads it')
    try:
        from memory_node.ros.replay import replay as replay_bag
    except ImportError as error:
        raise UnavailableError(f'replay needs ROS 2 ({error}); ingest works without') from error

    stop = threading.Event()

    def on_interrupt(*_: object) -> None:
        stop.set()
        signal.signal(signal.SIGINT, usual)  # A second Ctrl-C does not wait.

    usual = signal.signal(signal.SIGINT, on_interrupt)
    try:
        with progress_bar() as show:
            tally = replay_bag(
                args.bag,
                rate=args.rate,
                loop=args.loop,
                topics=args.topics,
                wait_for_subscribers=args.wait,
                on_progress=show,
                stop=stop,
            )
    finally:
        signal.signal(signal.SIGINT, usual)
    closing = f'Messages read: {tally.read:,}. Published: {tally.used:,}.'
    return CommandResult(
        tally.as_data('published') | {'interrupted': stop.is_set()},
        tally.as_table('Published', closing + ' Stopped by Ctrl-C.' * stop.is_set()),
    )
