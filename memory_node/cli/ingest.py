"""Turn a ROS 1 or ROS 2 bag into episodes in a store, without ROS."""

import argparse

from memory_node.cli.printed import Report
from memory_node.config import Config


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument('bag', metavar='BAG', help='a bag folder, or an .mcap, .db3 or .bag file')
    parser.add_argument(
        '--topics',
        nargs='+',
        default=(),
        metavar='TOPIC',
        help='names or patterns such as "/front/*" (default: the topics setting, auto)',
    )


def run(args: argparse.Namespace, config: Config) -> Report:
    from memory_node.bags import display
    from memory_node.bags.ingest import ingest

    with display.progress_bar() as show:
        tally = ingest(args.bag, args.store, config, topics=args.topics, on_progress=show)
    closing = f'Messages read: {tally.read:,}. New episodes in {args.store}: {tally.used:,}.'
    return Report(display.as_data(tally, 'episodes'), display.as_table(tally, 'Stored', closing))
