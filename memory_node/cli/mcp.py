"""Serve the memory to an LLM planner, as MCP tools on standard input and output."""

import argparse
from contextlib import closing

from memory_node import validation
from memory_node.cli.mcp_server.budget import LEAST_TOKENS, Budget
from memory_node.cli.mcp_server.session import Session
from memory_node.config import Config
from memory_node.errors import InvalidInputError, UnavailableError
from memory_node.query import Scope


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add this command's arguments."""
    parser.add_argument('--namespace', metavar='NS', action='append', help='read and write only it')
    parser.add_argument(
        '--also-read', metavar='NS', action='append', default=[], help='may be repeated'
    )
    parser.add_argument('--read-only', action='store_true', help='offer no remember tool')
    parser.add_argument(
        '--max-tokens', type=int, default=2000, metavar='N', help='in a reply (default: 2000)'
    )
    parser.add_argument(
        '--max-images', type=int, default=2, metavar='N', help='in a reply (default: 2)'
    )


def run(args: argparse.Namespace, config: Config) -> None:
    """Serve until the client closes standard input."""
    budget = Budget(
        validation.integer('--max-tokens', args.max_tokens, LEAST_TOKENS, 1_000_000),
        validation.integer('--max-images', args.max_images, 0, 100),
    )
    ns, *others = args.namespace or [None]
    if others:
        raise InvalidInputError('give one --namespace, and the others with --also-read')
    if ns is not None:
        Scope().narrowed(ns, args.also_read)  # A bad name is refused now, not at each call.
    elif args.also_read:
        raise InvalidInputError('--also-read needs --namespace; without it, all are read')
    try:
        from memory_node.cli.mcp_server import tools
    except ImportError as error:
        raise UnavailableError(
            f'the MCP SDK is missing or too old ({error}); install the extra "mcp", '
            'or run: pip install "mcp>=2.3,<3"'
        ) from None
    with closing(Session(args.store, config, ns, args.also_read)) as session:
        tools.server(session, budget, read_only=args.read_only).run('stdio')
