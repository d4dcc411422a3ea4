"""Composing SQL in which every value is quoted, and text that PostgreSQL can hold.

Values go into the statement, and not beside it, so that each is planned for its own partitions,
partial indexes and frequencies.
"""

import re
from collections.abc import Iterable, Set
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import psycopg

    Connection = psycopg.Connection[Any]
else:
    Connection = Any

_ESCAPE = '\u2400'  # The symbol for NUL
_ESCAPED = re.compile(f'{_ESCAPE}([01])')


class Sql(str):
    """A part of a statement. Any other string is a value."""


TRUE, FALSE = Sql('true'), Sql('false')


def sql(template: str, *values: Any, **named: Any) -> Sql:
    """Fill in a template, as `str.format` does. A user's text is never the template."""
    return Sql(template.format(*map(_quoted, values), **{n: _quoted(v) for n, v in named.items()}))


def all_of(conditions: Iterable[Sql]) -> Sql:
    """Join conditions with AND."""
    kept = [one for one in conditions if one != TRUE]
    return FALSE if FALSE in kept else Sql(f'({" AND ".join(kept)})') if kept else TRUE


def any_of(conditions: Iterable[Sql]) -> Sql:
    """Join conditions with OR."""
    kept = [one for one in conditions if one != FALSE]
    if len(kept) == 1:
        return kept[0]
    return TRUE if TRUE in kept else Sql(f'({" OR ".join(kept)})') if kept else FALSE


def among(column: str, values: Iterable[Any]) -> Sql:
    """Test a column for any of some values. With only one, an index can also give the order."""
    listed = list(values)
    if len(listed) == 1:
        return sql('{} = {}', Sql(column), listed[0])
    return sql('{} = ANY({})', Sql(column), listed) if listed else FALSE


def opaque(condition: Sql) -> Sql:
    """Hide a test that no index serves. The planner would guess that almost no row passes it."""
    if condition in (TRUE, FALSE):
        return condition
    return sql('CASE WHEN {} THEN true ELSE false END', condition)


def escaped(text: str) -> str:
    """Return text without NUL, which PostgreSQL refuses. Different texts stay different."""
    return text.replace(_ESCAPE, f'{_ESCAPE}1').replace('\0', f'{_ESCAPE}0')


def unescaped(text: str) -> str:
    """Undo `escaped`."""
    if _ESCAPE not in text:
        return text
    return _ESCAPED.sub(lambda found: _ESCAPE if found[1] == '1' else '\0', text)


def _quoted(value: Any) -> str:
    from psycopg.sql import quote

    if isinstance(value, Sql):
        return value
    if isinstance(value, str):
        return quote(escaped(value))
    if isinstance(value, list | tuple | Set):
        if any(isinstance(one, str) for one in value):
            return quote(list(map(escaped, value)))
        return f"'{{{','.join(str(int(one)) for one in value)}}}'"  # It takes its column's type.
    if isinstance(value, Real) and not isinstance(value, Integral):
        return f"'{float(value)!r}'::float8"
    return quote(value if value is None or isinstance(value, bool | bytes) else int(value))
