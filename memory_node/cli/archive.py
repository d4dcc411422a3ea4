"""`memctl archive`: the commands that run, fill and draw on a fleet's archive."""

import argparse
import json
import shlex
import signal
import time
from contextlib import suppress
from pathlib import Path

from memory_node import validation
from memory_node.archive import database
from memory_node.archive.database import ArchiveError
from memory_node.archive.session import NAMESAKE, Session, robot_name
from memory_node.cli import access
from memory_node.cli.arguments import command
from memory_node.cli.output import CommandResult, plain
from memory_node.config import Config
from memory_node.errors import InvalidInputError, StoreError
from memory_node.memory import Memory, engine_of
from memory_node.storage.folder import SecondWriterError
from memory_node.text.wording import capitalised, clock_time

_PUSHED = ('episodes', 'attachments', 'attachments_dropped', 'forgotten')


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
                '  memctl archive push --archive "$ARCHIVE" --store DIR\n'
            )
            print(json.dumps(data) if args.json else told, flush=True)
            while True:
                for server in filter(None, (servers.postgres, servers.s3)):
                    if not server.is_running():
                        raise ArchiveError(f'a server has stopped; see {server.log}')
                time.sleep(0.5)
    except OSError as error:
        raise ArchiveError(f'cannot use {error.filename}: {error.strerror}') from None


def _archive_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        '--archive',
        metavar='DSN',
        help='such as postgresql://USER@HOST/DATABASE (default: archive)',
    )


def _push_arguments(parser: argparse.ArgumentParser) -> None:
    _archive_argument(parser)
    parser.add_argument('--again', action='store_true', help='send everything, not only the news')


@command(_push_arguments)
def push(args: argparse.Namespace, config: Config) -> CommandResult:
    """Send a store's news to the archive. It is safe to repeat, to kill, and beside a node."""
    database.require_libraries()
    from memory_node.archive import schema
    from memory_node.archive.pushing import Pusher

    with database.connect(_dsn(args, config)) as connection:
        with access.open_to_read(args.store, config) as memory:
            engine = engine_of(memory)
            session = Session(engine, config.archive_bandwidth_kb)
            pusher = Pusher(session, robot_name(engine))
            pusher.push(connection, again=args.again)
        schema.tend(connection)
    counts, lost_until = pusher.counts, pusher.cursor.lost_until if pusher.cursor else None
    data = {name: counts[name] for name in _PUSHED}
    told = (
        f'Pushed {counts["episodes"]:,} episodes and {counts["attachments"]:,} attachments of '
        f'{pusher.robot} to {database.address(_dsn(args, config))}.'
    )
    if counts['forgotten']:
        told += ' What was forgotten is deleted there too.'
    if counts['attachments_dropped']:
        told += f' {counts["attachments_dropped"]:,} attachments had been dropped from the store.'
    if lost_until is not None:
        told += f' Episodes up to {clock_time(lost_until)} were evicted unsent.'
    if pusher.namesake_at is not None:
        told += f' {capitalised(NAMESAKE)}.'
    more = {'robot': pusher.robot, 'bytes': session.spent, 'evicted_unsent_until': lost_until}
    return CommandResult(data | more, plain(told))


@command(_archive_argument)
def pull(args: argparse.Namespace, config: Config) -> CommandResult:
    """Teach a store the site's places, current states, objects and procedures."""
    database.require_libraries()
    from memory_node.archive import schema
    from memory_node.archive.pulling import Puller

    with database.connect(_dsn(args, config)) as connection:
        schema.check(connection)  # A wrong DSN must not leave a new store behind.
        try:
            memory = Memory.open(args.store, config)
        except SecondWriterError as error:
            if not error.address:
                raise
            raise StoreError(
                f'a node is writing the store {args.store}; set its parameter archive, and it pulls'
            ) from None
        with memory:
            engine = engine_of(memory)
            engine.reader.rebuilder.finish()
            simulated = config.use_sim_time or engine.reader.is_simulated()
            puller = Puller(Session(engine, config.archive_bandwidth_kb), simulated=simulated)
            puller.pull(connection)
    data = {name: puller.counts[name] for name in ('new', 'updated', 'forgotten')}
    counted = ', '.join(f'{count:,} {name}' for name, count in data.items())
    return CommandResult(
        data, plain(f'Pulled from {database.address(_dsn(args, config))}: {counted}.')
    )


def _dsn(args: argparse.Namespace, config: Config) -> str:
    if not (dsn := args.archive or config.archive):
        raise InvalidInputError('name the archive with --archive DSN, or with the setting archive')
    return str(dsn)


COMMANDS = (push, pull, trial)
