"""Write what the robot remembers as one HTML file, to browse offline."""

import argparse
from pathlib import Path

from memory_node import report
from memory_node.cli import access, answers, arguments
from memory_node.cli.printed import Report
from memory_node.config import Config
from memory_node.errors import InvalidInputError
from memory_node.query import Filters


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add this command's arguments."""
    parser.add_argument('out', metavar='OUT.html', help='the file to write')
    for flag in ('--since', '--until'):
        parser.add_argument(flag, metavar='TIME', help='seconds, an ISO time, or 15m for that ago')
    arguments.add_namespaces(parser)


def run(args: argparse.Namespace, config: Config) -> Report:
    """Read the store, read-only, and write the file."""
    out = Path(args.out).expanduser()
    if out.suffix.lower() not in ('.html', '.htm'):  # A slip must not overwrite a bag or a store.
        raise InvalidInputError(f'the name of a report must end in .html, not {args.out!r}')
    with access.open_to_read(args.store, config) as memory:
        now = access.now(memory)
        since, until = (arguments.moment(text, now) for text in (args.since, args.until))
        filters = Filters(since=since, until=until, namespaces=args.namespaces)
        contents = report.gather(memory, filters)
    try:
        size = out.write_bytes(report.render(contents).encode())
    except OSError as error:
        raise InvalidInputError(f'cannot write {out}: {error.strerror}') from None
    episodes, left_out = len(contents['episodes']), contents['left_out']
    told = f'Wrote {out}: {episodes:,} episodes, {size / 2**20:.1f} MiB.'
    told += ''.join(f' Left out {n:,} {what}.' for what, n in left_out.items() if n)
    data = {'path': str(out), 'episodes': episodes, 'bytes': size, 'left_out': left_out}
    return Report(data, answers.plain(told))
