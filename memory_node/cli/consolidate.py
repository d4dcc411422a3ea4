"""Run one sleep cycle: find insights and procedures, and merge routine."""

import argparse

from memory_node.cli import access, answers
from memory_node.cli.printed import Report
from memory_node.config import Config


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add this command's arguments."""


def run(args: argparse.Namespace, config: Config) -> Report:
    """Consolidate, through the node if one has the store open."""
    with access.open_to_change(args.store, config) as memory:
        done = memory.consolidate()
        concluded = [memory.get(episode_id) for episode_id in done.concluded]
    summary = (
        f'New insights: {done.insights}. New procedures: {done.procedures}. '
        f'Merged: {done.merged}, into {done.summaries} new summaries. '
        f'Attachments shed: {done.shed}.'
    )
    rows = [(episode.kind, episode) for episode in concluded]
    return Report(answers.as_data(done), answers.episodes_shown(summary, rows))
