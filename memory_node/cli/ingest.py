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
    from memory_node.bags import progress_bar
    from memory_node.bags.ingest import ingest

    with progress_bar() as show:
        tally = ingest(args.bag, args.store, config, topics=args.topics, on_progress=show)
    closing = f'Messages read: {tally.read:,}. New episodes in {args.store}: {tally.used:,}.'
    return Report(tally.as_data('episodes'), tally.as_table('Stored', closing))
