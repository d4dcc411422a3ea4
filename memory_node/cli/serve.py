"""`memctl serve`: the live page. Only `report.server` and `report.guard` need its libraries."""

import argparse
import os
import socket
import sys
import threading
import webbrowser
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING, Any

from memory_node import validation
from memory_node.cli import access
from memory_node.cli.arguments import command, file_bytes
from memory_node.cli.calls import assumed_here
from memory_node.config import Config
from memory_node.errors import InvalidInputError, UnavailableError

if TYPE_CHECKING:
    from memory_node.report.server import Source

_TOKEN_VARIABLE = 'MEMORY_NODE_TOKEN'
_MIN_TOKEN = 16
_PORT = 8420
_SHUTDOWN_SECONDS = 3


def _arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        '--host', default='127.0.0.1', help='the address to listen on (default: %(default)s)'
    )
    parser.add_argument(
        '--port', type=int, default=_PORT, help='0 takes any that is free (default: %(default)s)'
    )
    parser.add_argument(
        '--token-file',
        metavar='FILE',
        help=f'holds the token that visitors need (default: ${_TOKEN_VARIABLE}); any host but '
        'loopback needs one',
    )
    parser.add_argument('--read-only', action='store_true', help='let nobody change the memory')
    parser.add_argument('--open', action='store_true', help='open the page in a browser')


@command(_arguments)
def serve(args: argparse.Namespace, config: Config) -> None:
    """Show the memory on a live web page, where people ask it questions. A node may be running."""
    try:
        import uvicorn

        from memory_node.report import guard, server
    except ImportError as error:
        raise UnavailableError(
            f'the web server is missing or too old ({error}); install the extra "page", '
            'or run: pip install starlette uvicorn'
        ) from None
    port, token = validation.integer('--port', args.port, 0, 65_535), _token(args.token_file)
    if not (token or guard.is_loopback(args.host)):
        raise InvalidInputError(
            f'other computers could reach {args.host!r}, so it needs a token: give --token-file '
            f'or set {_TOKEN_VARIABLE}. To make one: openssl rand -hex 16'
        )
    with source_of(args.store, config, read_only=args.read_only) as source:
        settings = uvicorn.Config(
            server.application(source, token),
            log_level='warning',
            lifespan='off',
            ws='none',
            proxy_headers=False,
            server_header=False,
            timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
        )
        with _listen(args.host, port) as listener, suppress(KeyboardInterrupt):
            _announce(_url(args.host, listener.getsockname()[1]), args)
            uvicorn.Server(settings).run([listener])


@contextmanager
def source_of(store: str, config: Config, *, read_only: bool) -> Iterator['Source']:
    """Open a store for the server. One that cannot be opened is refused now."""
    from memory_node.report.server import Source

    with closing(access.StoreSession(store, config, None, ())) as session:
        with session.reading():
            pass
        reading: Callable[[], AbstractContextManager[Any]] = session.reading
        changing = partial(_changing, store, config, threading.Lock())
        if session.is_archive:
            reading = changing = partial(_shared, session)
        yield Source(reading, None if read_only else changing, config.allow_forget, assumed_here)


@contextmanager
def _shared(session: access.StoreSession) -> Iterator[Any]:
    """Threads may share an archive, so that one visitor's slow filter holds up no other."""
    with session.reading() as memory:
        pass
    yield memory


def _token(file: str | None) -> str:
    data = file_bytes(file)
    given = os.environ.get(_TOKEN_VARIABLE, '') if data is None else data.decode(errors='replace')
    token = given.strip()
    is_sound = len(token) >= _MIN_TOKEN and token.isascii() and token.isprintable()
    if (token or data is not None) and not is_sound:
        raise InvalidInputError(f'a token is one line of {_MIN_TOKEN} or more ASCII characters')
    return token


@contextmanager
def _changing(store: str, config: Config, lock: threading.Lock) -> Iterator[Any]:
    """Hold the store for one change only, so that a node can start at any other time."""
    with lock, access.open_to_change(store, config) as memory:
        yield memory


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ':' in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family)
    except (OSError, TypeError, ValueError) as error:
        why = getattr(error, 'strerror', None) or str(error)
        raise UnavailableError(
            f'cannot listen on {host}, port {port}: {why.partition(" (while")[0]}; '
            'try another --port or --host'
        ) from None


def _url(host: str, port: int) -> str:
    name = socket.gethostname() if host in ('', '0.0.0.0', '::') else host
    return f'http://[{name}]:{port}/' if ':' in name else f'http://{name}:{port}/'


def _announce(url: str, args: argparse.Namespace) -> None:
    """Print the address. Requests that come before the server runs wait in the socket."""
    print(f'{{"url": "{url}"}}' if args.json else f'The page is at {url}', flush=True)
    print('Press Ctrl-C to stop.', file=sys.stderr)
    if args.open:  # A browser in the terminal would not return.
        threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()
