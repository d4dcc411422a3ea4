"""Which episodes a robot shares. One set of terms holds for what it sends and what it takes."""

from typing import Any, NamedTuple

from memory_node import validation
from memory_node.config import Config
from memory_node.episode import DEFAULT_NAMESPACE
from memory_node.fleet import vetting
from memory_node.storage import record as records
from memory_node.storage.record import Record


class Terms(NamedTuple):
    """The least importance, and the kinds and namespaces; none of either means all."""

    importance: float
    kinds: tuple[str, ...]
    namespaces: tuple[str, ...]

    @classmethod
    def of(cls, config: Config) -> 'Terms':
        """Return the terms that settings give."""
        return cls(config.sync_min_importance, config.sync_kinds, config.sync_namespaces)

    @classmethod
    def read(cls, value: Any) -> 'Terms':
        """Check the terms that a peer sent."""
        importance, kinds, namespaces = vetting.row('terms', value, 3)[:3]
        return cls(
            validation.number('importance', importance, 0, 1),
            validation.words('kinds', kinds),
            validation.words('namespaces', namespaces),
        )

    def admit(self, record: Record) -> bool:
        """Tell whether a record passes."""
        # A summary stands for episodes that the other robots have, or merge, for themselves.
        if record.get('kind') == 'summary' and 'merged' in record.get('attributes', ()):
            return False
        kind, ns, importance = 'note', DEFAULT_NAMESPACE, record.get('importance', 0.5)
        for part in records.parts(record):
            kind, ns = part.get('kind', kind), part.get('ns', ns)
            # Its highest counts, so that the amendment which lowers it is shared as well.
            importance = max(importance, part.get('importance', 0))
        importance += (1 - importance) * record.get('drive', 0)
        return bool(
            importance >= self.importance
            and (not self.kinds or kind in self.kinds)
            and (not self.namespaces or ns in self.namespaces)
        )
