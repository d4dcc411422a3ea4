"""The namespaces that one caller writes to and reads."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from memory_node import checks
from memory_node.errors import InvalidInputError

Names = str | Sequence[str] | None


@dataclass(frozen=True, slots=True)
class Scope:
    """It changes what is in `own`, and stores in the first. Where either is empty, any will do."""

    own: tuple[str, ...] = ()
    readable: tuple[str, ...] = ()

    def narrowed(self, ns: str, read: Names) -> 'Scope':
        """Return the scope of a caller within this one."""
        if not checks.word('ns', ns):
            raise InvalidInputError('a scope needs the name of a namespace')
        self.writing({'ns': ns})
        others = () if read is None else checks.words('read', read)
        return Scope((ns,), self.reading(tuple(dict.fromkeys((ns, *others)))))

    def reading(self, namespaces: Names) -> tuple[str, ...]:
        """Return the namespaces to read for a call that names these, or none."""
        named = () if namespaces is None else checks.words('namespaces', namespaces)
        for name in named if self.readable else ():
            if name not in self.readable:
                raise InvalidInputError(
                    f'this caller may read {", ".join(map(repr, self.readable))}, not {name!r}'
                )
        return named or self.readable

    def writing(self, fields: Mapping[str, Any], *, new: bool = True) -> Mapping[str, Any]:
        """Return an episode's fields, in this scope's namespace if it is `new`."""
        if not self.own or not isinstance(fields, Mapping):
            return fields
        if fields.get('ns') not in (None, '', *self.own):
            raise InvalidInputError(
                f'this caller writes to {self.own[0]!r}, not {checks.shown(fields["ns"])}'
            )
        return {**fields, 'ns': self.own[0]} if new else fields
