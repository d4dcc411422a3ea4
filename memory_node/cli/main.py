"""memctl: look into a robot's memory, fill it, and try it out."""

import argparse
import json
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

from rich.console import Console

from memory_node.calls import CALLS
from memory_node.cli import (
    access,
    archive,
    bags,
    calls,
    demo,
    mcp,
    models,
    places,
    serve,
    settings,
    store,
)
from memory_node.cli.arguments import Command
from memory_node.config import default_store
from memory_node.errors import MemoryNodeError

_COMMANDS = (
    *(demo.demo, models.models, bags.ingest, bags.replay, places.places),
    *calls.commands(),
    *(store.stats, store.report, serve.serve, mcp.mcp),
    *(store.check, store.backup, store.export, store.import_),
)
_ON_AN_ARCHIVE = {
    'stats',
    'mcp',
    'serve',
    'erase',
    *(name for name, call in CALLS.items() if not call.writes),
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f'{self.prog}: {message}\n')


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command. A failure is one line on standard error, and a non-zero status."""
    args = _parser().parse_args(argv)
    try:
        config, configured_store = settings.load(args.config, args.set)
        args.store_given = bool(args.store or configured_store)
        if not isinstance(args.store, access.Archive):  # An empty DSN must not open the store.
            args.store = args.store or configured_store or default_store()
        result = args.run(args, config)
        if result is None:
            return 0
        if args.json:
            print(json.dumps(result.data, allow_nan=False))
        else:
            Console(highlight=False).print(result.shown, crop=False)
        sys.stdout.flush()
    except MemoryNodeError as error:
        print(f'memctl {args.command}: {" ".join(str(error).splitlines())}', file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print(f'memctl {args.command}: interrupted', file=sys.stderr)
        return 130
    except BrokenPipeError:  # As under `| head`. Python would complain again when it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    return int(result.status)


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog='memctl', description=__doc__)
    commands = parser.add_subparsers(dest='command', required=True, metavar='COMMAND')
    _add(commands, _COMMANDS)
    summary = "Run, fill or draw on a fleet's archive."
    group = commands.add_parser('archive', help=summary, description=summary)
    _add(group.add_subparsers(required=True, metavar='COMMAND'), archive.COMMANDS)
    return parser


def _add(commands: 'argparse._SubParsersAction[_Parser]', listed: Sequence[Command]) -> None:
    for name, summary, add_arguments, run in listed:
        command = commands.add_parser(name, help=summary, description=summary)
        add_arguments(command)
        common = command.add_argument_group('for every command')
        source = common.add_mutually_exclusive_group()
        source.add_argument('--store', metavar='DIR', help='the store (default: ~/.ros/robot.mem)')
        if listed is _COMMANDS and name in _ON_AN_ARCHIVE:
            text = "a fleet's archive, in place of a store"
            source.add_argument(
                '--archive', dest='store', type=access.Archive, metavar='DSN', help=text
            )
        common.add_argument('--json', action='store_true', help='print one JSON document')
        common.add_argument('--config', metavar='FILE', help="the node's parameter file")
        common.add_argument(
            '--set', metavar='NAME=VALUE', action='append', default=[], help='change one setting'
        )
        command.set_defaults(run=run)
