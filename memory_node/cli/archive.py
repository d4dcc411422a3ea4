"""`memctl archive`: the commands that run, fill and draw on a fleet's archive."""

import argparse
import json
import shlex
import signal
import time
from contextlib import suppress
from pathlib import Path

from memory_node import validation
from memory_node.archive.database import ArchiveError
from memory_node.cli.arguments import command
from memory_node.config import Config


def _trial_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        'folder', nargs='?', metavar='DIR', help='for its data (default: see docs/archive.md)'
    )
    parser.add_argument('--port', type=int, help="PostgreSQL's port (default: a free one)")


@command(_trial_arguments)
def trial(args: argparse.Namespace, config: Config) -> None:
    """Run PostgreSQL with pgvector, and an S3 server, on loopback until Ctrl-C."""
    from memory_node.archive.trial import Trial, default_folder

    if args.port is not None:
        validation.integer('--port', args.port, low=1, high=65_535)
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    try:
        servers = Trial(Path(args.folder or default_folder()), args.port)
        with suppress(KeyboardInterrupt), servers.running() as variables:
            data = {'archive': servers.postgres.dsn(), 'environment': str(variables)}
            told = (
                f'The archive runs until Ctrl-C, with its data in {servers.folder}. '
                f'In another terminal:\n\n  source {shlex.quote(str(variables))}\n'
                '  psql "$ARCHIVE"\n'
            )
            print(json.dumps(data) if args.json else told, flush=True)
            while True:
                for server in filter(None, (servers.postgres, servers.s3)):
                    if not server.is_running():
                        raise ArchiveError(f'a server has stopped; see {server.log}')
                time.sleep(0.5)
    except OSError as error:
        raise ArchiveError(f'cannot use {error.filename}: {error.strerror}') from None


COMMANDS = (trial,)
