"""Show what a store holds, and which models are in use."""

import argparse
from typing import Any

from rich.table import Table

from memory_node.cli.answers import plain
from memory_node.cli.printed import Report
from memory_node.config import Config
from memory_node.memory import Memory
from memory_node.text.wording import clock_time


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """This command has no arguments of its own."""


def run(args: argparse.Namespace, config: Config) -> Report:
    """Read the figures, read-only."""
    with Memory.open(args.store, config, read_only=True) as memory:
        stats = memory.stats()
    table = Table.grid(padding=(0, 2))
    for name, value in stats.items():
        if value not in (None, [], {}):
            table.add_row(name, plain(_said(name, value)))
    return Report(stats, table)


def _said(name: str, value: Any) -> str:
    if isinstance(value, dict):
        return ', '.join(f'{key} {count}' for key, count in value.items())
    if isinstance(value, list):
        return '; '.join(value)
    return clock_time(value) if name in ('earliest', 'latest') else str(value)
