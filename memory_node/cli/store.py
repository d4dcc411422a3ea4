"""The commands that work on a whole store: its figures, a report, checks, and copies."""

import argparse
import sys
from dataclasses import asdict
from itertools import count
from pathlib import Path
from typing import Any

from rich.table import Table
from rich.text import Text

from memory_node.calls import CALLS
from memory_node.cli import access, arguments
from memory_node.cli.arguments import command
from memory_node.cli.output import CommandResult, plain
from memory_node.config import Config
from memory_node.errors import InvalidInputError
from memory_node.memory import Memory, engine_of
from memory_node.query import Filters
from memory_node.report.contents import gather
from memory_node.report.document import render
from memory_node.storage.folder import DATA
from memory_node.storage.recovery.backup import back_up
from memory_node.storage.recovery.check import check as check_store
from memory_node.storage.recovery.repair import Repair, repair
from memory_node.text.wording import clock_time, listed

_REPORT_FILTERS = [CALLS['recall'].arguments[name] for name in ('since', 'until', 'namespaces')]
_MAX_LISTED = 20
_TAKEN = ('new', 'updated', 'known', 'forgotten')
_LEFT_OUT = {
    'gone': 'were forgotten or evicted here',
    'filtered': 'are summaries or do not pass the sync filters',
    'other_clock': 'would mix simulated and real time',
    'same_conclusion': 'say what was concluded here too',
    'unfit': 'are malformed or too large',
}


@command()
def stats(args: argparse.Namespace, config: Config) -> CommandResult:
    """Show what a store holds, and which models are in use."""
    with access.open_to_read(args.store, config) as memory:
        stats = memory.stats()
    table = Table.grid(padding=(0, 2))
    for name, value in stats.items():
        if value not in (None, [], {}):
            table.add_row(name, plain(_stat_text(name, value)))
    return CommandResult(stats, table)


def _stat_text(name: str, value: Any) -> str:
    if isinstance(value, dict):
        return ', '.join(f'{key} {count}' for key, count in value.items())
    if isinstance(value, list):
        return '; '.join(value)
    return clock_time(value) if name in ('earliest', 'latest') else str(value)


def _report_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument('out', metavar='OUT.html', help='the file to write')
    arguments.add(parser, _REPORT_FILTERS)


@command(_report_arguments)
def report(args: argparse.Namespace, config: Config) -> CommandResult:
    """Write what the robot remembers as one HTML file, to browse offline."""
    out = Path(args.out).expanduser()
    if out.suffix.lower() not in ('.html', '.htm'):  # A typo must not overwrite a bag or a store.
        raise InvalidInputError(f'the name of a report must end in .html, not {args.out!r}')
    with access.open_to_read(args.store, config) as memory:
        filters = Filters(**arguments.read(args, _REPORT_FILTERS, access.now(memory)))
        contents = gather(memory, filters)
        absent = _absent_namespaces(memory, contents['scope']['absent'])
    try:
        size = out.write_bytes(render(contents).encode())
    except OSError as error:
        raise InvalidInputError(f'cannot write {out}: {error.strerror}') from None
    episodes, left_out = len(contents['episodes']), contents['left_out']
    told = f'Wrote {out}: {episodes:,} episodes, {size / 2**20:.1f} MiB.'
    told += ''.join(f' Left out {n:,} {what}.' for what, n in left_out.items() if n) + absent
    data = {'path': str(out), 'episodes': episodes, 'bytes': size, 'left_out': left_out}
    return CommandResult(data, plain(told))


def _absent_namespaces(memory: Memory, absent: list[str]) -> str:
    """Name the store's namespaces here, since the file must not."""
    if not absent:
        return ''
    with engine_of(memory).reader.snapshot() as snapshot:
        known = sorted(snapshot.count_by('ns', Filters(tracked=True)))
    has = listed([*map(repr, known[:_MAX_LISTED])], len(known)) or 'none'
    return f' Nothing is in the namespace {" or ".join(map(repr, absent))}; the store has {has}.'


def _check_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        '--repair',
        nargs='?',
        const='',
        metavar='DIR',
        help='if it is damaged, save what is readable as a new store (default: STORE.repaired)',
    )


@command(_check_arguments)
def check(args: argparse.Namespace, config: Config) -> CommandResult:
    """Look for damage in a store, and save what is readable of a damaged one.

    The status is 1 if the store is damaged, unless a repair of it was saved.
    """
    store = _absolute(args.store)
    health = check_store(store)
    problems = health.problems[:_MAX_LISTED]
    if more := len(health.problems) - len(problems):
        problems.append(f'and {more} more')
    data: dict[str, Any] = {
        'store': str(store),
        'healthy': not problems,
        'episodes': health.episodes,
        'problems': problems,
        'repair': None,
    }
    if not problems:
        return CommandResult(data, Text(f'{store} is healthy: {health.episodes} episodes'))
    lines = [f'{store} is damaged:', *(f'  {problem}' for problem in problems)]
    if args.repair is None:
        print(f'memctl check: the store {store} is damaged: {problems[0]}', file=sys.stderr)
        lines.append('memctl check --repair saves what is readable as a new store.')
        return CommandResult(data, Text('\n'.join(lines)), status=1)
    target = _absolute(args.repair) if args.repair else _repaired_path(store)
    saved = repair(store, target)
    data['repair'] = {'store': str(target), **asdict(saved)}
    return CommandResult(data, Text('\n'.join([*lines, *_repair_lines(saved, target)])))


def _repaired_path(store: Path) -> Path:
    names = (f'{store.name}.repaired{f"-{n}" if n > 1 else ""}' for n in count(1))
    return next(path for path in map(store.with_name, names) if not path.exists())


def _repair_lines(saved: Repair, target: Path) -> list[str]:
    lines = [f'Saved {saved.episodes} episodes in {target}. The damaged store is unchanged.']
    if saved.lost_attachments:
        lines.append(f'{saved.lost_attachments} of their attachments are lost.')
    if saved.unsure:
        lines.append(
            f'{saved.unsure} of them come from pages that may be out of date: one may lack its '
            'last amendments, or have been deleted.'
        )
    return [*lines, 'To use it, stop the node and put that folder in the place of the store.']


def _backup_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument('folder', metavar='DIR', help='an absent or empty folder, for the copy')


@command(_backup_arguments)
def backup(args: argparse.Namespace, config: Config) -> CommandResult:
    """Copy a store, as of one moment, to a new folder. A node may be running."""
    store, target = _absolute(args.store), _absolute(args.folder)
    episodes = back_up(store, target)
    size = (target / DATA).stat().st_size
    data = {'store': str(store), 'backup': str(target), 'episodes': episodes, 'bytes': size}
    return CommandResult(
        data, Text(f'Copied {episodes} episodes ({size / 2**20:.1f} MiB) to {target}')
    )


def _export_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument('out', metavar='OUT', help='an absent or empty folder, for the export')


@command(_export_arguments)
def export(args: argparse.Namespace, config: Config) -> CommandResult:
    """Write all that a store holds as JSON Lines and plain files. A node may be running."""
    from memory_node.export.writing import export as export_store

    store, folder = _absolute(args.store), _absolute(args.out)
    counts = export_store(store, folder)
    damaged = f'; {counts["damaged"]} damaged values were left out' if counts['damaged'] else ''
    shown = Text(f'Exported {counts["episodes"]} episodes to {folder}{damaged}')
    return CommandResult({'store': str(store), 'export': str(folder), **counts}, shown)


def _import_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument('source', metavar='SOURCE', help="an export, or another robot's store")
    parser.add_argument(
        '--as-peer',
        action='store_true',
        help="merge even into an empty store, leaving the other robot's track and approvals out",
    )


@command(_import_arguments)
def import_(args: argparse.Namespace, config: Config) -> CommandResult:
    """Restore an export into an empty store, or merge an export or another robot's store.

    It is safe to interrupt and to repeat.
    """
    from memory_node.export.importing import import_into

    store, source = _absolute(args.store), _absolute(args.source)
    restored, counts = import_into(store, source, config, as_peer=args.as_peer)
    left_out = {reason: counts[reason] for reason in _LEFT_OUT if counts[reason]}
    taken = {name: counts[name] for name in _TAKEN}
    said = [
        f'{"Restored" if restored else "Merged"} {source} into {store}.',
        f'Episodes: {", ".join(f"{count} {name}" for name, count in taken.items())}.',
        *(f'Left out {count} that {_LEFT_OUT[reason]}.' for reason, count in left_out.items()),
    ]
    data = {'store': str(store), 'restored': restored, **taken, 'left_out': left_out}
    return CommandResult(data, Text('\n'.join(said)))


def _absolute(path: str) -> Path:
    return Path(path).expanduser().resolve()
