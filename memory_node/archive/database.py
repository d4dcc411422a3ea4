"""Connecting to the archive's PostgreSQL. An error is one line, and never holds a password."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from memory_node.errors import InvalidInputError, StoreError

if TYPE_CHECKING:
    import psycopg

# A link that dies in silence, as when a robot drives out of range, is noticed within a minute.
_DEFAULTS = {
    'connect_timeout': '10',
    'keepalives_idle': '20',
    'keepalives_interval': '10',
    'keepalives_count': '3',
    'tcp_user_timeout': '60000',
    'fallback_application_name': 'memory_node',
    'client_encoding': 'UTF8',
}
_PREAMBLE = re.compile(
    r'^(connection (is bad|failed): |connection to server .*? failed: |FATAL: +)+'
)


class ArchiveError(StoreError):
    """The archive cannot be reached, read or written."""


def require_libraries() -> None:
    """Raise, and say what to install, if the archive's libraries are absent."""
    try:
        import psycopg  # noqa: F401
    except ImportError:
        raise ArchiveError(
            'the archive needs psycopg: pip install ".[archive]" in the source folder'
        ) from None


def connect(dsn: str) -> 'psycopg.Connection[Any]':
    """Connect, in autocommit mode: group writes with `connection.transaction()`.

    Raises:
        InvalidInputError: The DSN is malformed.
        ArchiveError: The server cannot be reached, or refuses.
    """
    given = _parse(dsn)
    import psycopg

    defaults = dict(_DEFAULTS)
    if 'PGCONNECT_TIMEOUT' in os.environ:
        del defaults['connect_timeout']
    try:
        return psycopg.connect(psycopg.conninfo.make_conninfo(**defaults | given), autocommit=True)
    except (psycopg.Error, UnicodeError) as error:
        said = f'cannot connect to the archive {_address(given)}: {_cause(error)}'
        for secret in filter(None, (given.get('password'), os.environ.get('PGPASSWORD'))):
            said = re.sub(rf'(?<!\w){re.escape(secret)}(?!\w)', '***', said)
        raise ArchiveError(said) from None


def address(dsn: str) -> str:
    """Return the host, port and database of a DSN, to show to people."""
    return _address(_parse(dsn))


@contextmanager
def one_line_errors() -> Iterator[None]:
    """Turn an error of the database into an `ArchiveError`."""
    require_libraries()
    import psycopg

    try:
        yield
    except psycopg.Error as error:
        raise ArchiveError(f'the archive failed: {_cause(error)}') from None


def _parse(dsn: str) -> dict[str, str]:
    """Split a DSN. A malformed one is never quoted, as any part of it may be the password."""
    require_libraries()
    import psycopg

    try:
        given = {k: str(v) for k, v in psycopg.conninfo.conninfo_to_dict(dsn).items()}
    except (psycopg.Error, UnicodeError):
        given = {}
    # A password with a bare @ or / spills into these.
    host, port, name = (given.get(key, '') for key in ('host', 'port', 'dbname'))
    if not given or '@' in host[1:] + name or not re.fullmatch(r'[\d,]*', port):
        raise InvalidInputError(
            "the archive's DSN is malformed: write postgresql://USER@HOST:PORT/DATABASE, and "
            'percent-encode any @, / or % in a password'
        )
    return given


def _address(given: dict[str, str]) -> str:
    host = given.get('host') or given.get('hostaddr') or os.environ.get('PGHOST') or 'localhost'
    port = f':{given["port"]}' if given.get('port') else ''
    return ' '.join(f'{host}{port}/{given.get("dbname", "")}'.split())


def _cause(error: Exception) -> str:
    """Return the first line. Later ones quote the statement and its values."""
    first = str(error).strip().partition('\n')[0]
    return _PREAMBLE.sub('', first) or type(error).__name__
