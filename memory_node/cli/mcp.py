"""`memctl mcp`: the MCP server. Only `mcp_tools` needs the MCP SDK."""

import argparse
from contextlib import closing

from memory_node import validation
from memory_node.cli import access
from memory_node.cli.arguments import command
from memory_node.cli.mcp_replies import MIN_TOKENS, ReplyBudget
from memory_node.config import Config
from memory_node.errors import InvalidInputError, UnavailableError
from memory_node.query import Scope


def _arguments(parser: argparse.ArgumentParser) -> None:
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


@command(_arguments)
def mcp(args: argparse.Namespace, config: Config) -> None:
    """Serve the memory to an LLM planner, as MCP tools on standard input and output.

    It serves until the client closes standard input.
    """
    budget = ReplyBudget(
        validation.integer('--max-tokens', args.max_tokens, MIN_TOKENS, 1_000_000),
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
        from memory_node.cli import mcp_tools
    except ImportError as error:
        raise UnavailableError(
            f'the MCP SDK is missing or too old ({error}); install the extra "mcp", '
            'or run: pip install "mcp>=2.3,<3"'
        ) from None
    with closing(access.StoreSession(args.store, config, ns, args.also_read)) as session:
        mcp_tools.server(session, budget, read_only=args.read_only or session.is_archive).run(
            'stdio'
        )
