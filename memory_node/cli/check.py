"""Look for damage in a store, and save what is readable of a damaged one."""

import argparse
import sys
from dataclasses import asdict
from itertools import count
from pathlib import Path
from typing import Any

from rich.text import Text

from memory_node.cli.printed import Report
from memory_node.config import Config
from memory_node.storage.recovery.check import check
from memory_node.storage.recovery.repair import Repair, repair

_MOST_LISTED = 20


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add `--repair`."""
    parser.add_argument(
        '--repair',
        nargs='?',
        const='',
        metavar='DIR',
        help='if it is damaged, save what is readable as a new store (default: STORE.repaired)',
    )


def run(args: argparse.Namespace, config: Config) -> Report:
    """Check. The status is 1 if the store is damaged, unless a repair of it was saved."""
    store = Path(args.store).expanduser().resolve()
    health = check(store)
    problems = health.problems[:_MOST_LISTED]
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
        return Report(data, Text(f'{store} is healthy: {health.episodes} episodes'))
    lines = [f'{store} is damaged:', *(f'  {problem}' for problem in problems)]
    if args.repair is None:
        print(f'memctl check: the store {store} is damaged: {problems[0]}', file=sys.stderr)
        lines.append('memctl check --repair saves what is readable as a new store.')
        return Report(data, Text('\n'.join(lines)), status=1)
    target = Path(args.repair).expanduser().resolve() if args.repair else _beside(store)
    saved = repair(store, target)
    data['repair'] = {'store': str(target), **asdict(saved)}
    return Report(data, Text('\n'.join([*lines, *_told(saved, target)])))


def _beside(store: Path) -> Path:
    names = (f'{store.name}.repaired{f"-{n}" if n > 1 else ""}' for n in count(1))
    return next(path for path in map(store.with_name, names) if not path.exists())


def _told(saved: Repair, target: Path) -> list[str]:
    lines = [f'Saved {saved.episodes} episodes in {target}. The damaged store is unchanged.']
    if saved.lost_attachments:
        lines.append(f'{saved.lost_attachments} of their attachments are lost.')
    if saved.unsure:
        lines.append(
            f'{saved.unsure} of them come from pages that may be out of date: one may lack its '
            'last amendments, or have been deleted.'
        )
    return [*lines, 'To use it, stop the node and put that folder in the place of the store.']
