"""memctl: look into a robot's memory, fill it, and try it out."""

import argparse
import importlib
import json
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

from rich.console import Console

from memory_node.cli import settings
from memory_node.config import default_store
from memory_node.errors import MemoryNodeError

_COMMANDS = (
    *('demo', 'models', 'ingest', 'replay', 'remember', 'recall', 'ask'),
    *('state', 'lesson', 'outcomes', 'attempts', 'route', 'context', 'reminders', 'feedback'),
    *('consolidate', 'procedures', 'approve', 'stats', 'report', 'mcp'),
    *('check', 'backup', 'export', 'import_'),
)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f'{self.prog}: {message}\n')


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command. A failure is one line on standard error, and a non-zero status."""
    args = _parser().parse_args(argv)
    try:
        config, store = settings.load(args.config, args.set)
        args.store_given = bool(args.store or store)
        args.store = args.store or store or default_store()
        report = args.run(args, config)
        if report is None:  # It has used standard output itself.
            return 0
        if args.json:
            print(json.dumps(report.data, allow_nan=False))
        else:
            Console(highlight=False).print(report.shown)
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
    return int(report.status)


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog='memctl', description=__doc__)
    commands = parser.add_subparsers(dest='command', required=True, metavar='COMMAND')
    for name in _COMMANDS:
        module = importlib.import_module(f'memory_node.cli.{name}')
        summary = (module.__doc__ or '').partition('\n')[0]
        command = commands.add_parser(name.rstrip('_'), help=summary, description=summary)
        module.add_arguments(command)
        common = command.add_argument_group('for every command')
        common.add_argument('--store', metavar='DIR', help='the store (default: ~/.ros/robot.mem)')
        common.add_argument('--json', action='store_true', help='print one JSON document')
        common.add_argument('--config', metavar='FILE', help="the node's parameter file")
        common.add_argument(
            '--set', metavar='NAME=VALUE', action='append', default=[], help='change one setting'
        )
        command.set_defaults(run=module.run)
    return parser
