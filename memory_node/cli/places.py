"""`memctl places`: load a file of named places into a store, or into the node that has it open."""

import argparse
from dataclasses import asdict
from pathlib import Path

from memory_node.cli import access
from memory_node.cli.arguments import command
from memory_node.cli.output import CommandResult, plain
from memory_node.config import Config
from memory_node.errors import InvalidInputError
from memory_node.memory import Memory, engine_of
from memory_node.places_file import PlacesFile
from memory_node.storage.folder import DATA


def _arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        'file', nargs='?', metavar='FILE', help='a YAML file (default: the places_file setting)'
    )


@command(_arguments)
def places(args: argparse.Namespace, config: Config) -> CommandResult:
    """Load named places from a YAML file, through the node if one has the store open."""
    if not (path := args.file or config.places_file):
        raise InvalidInputError('give a FILE, or the setting places_file')
    file = PlacesFile.read(path, config)
    exists = Path(args.store, DATA).expanduser().exists()
    with (access.open_to_change if exists else access.open_to_write)(args.store, config) as memory:
        if isinstance(memory, Memory):
            changes = file.load(engine_of(memory).reader, memory)
        else:
            with access.open_to_read(args.store, config) as stored:
                changes = file.load(engine_of(stored).reader, memory)
    return CommandResult(asdict(changes), plain(f'Places: {changes}.'))
