"""Simulation and reality. A question that names no namespace is about the asker's own world."""

from memory_node.episode import DEFAULT_NAMESPACE
from memory_node.index.columns import Columns

_SIMULATED = ('sim', 'simulation')


def is_simulated(ns: str) -> bool:
    """Tell whether a namespace is 'sim' or 'simulation', or is under either, as 'sim/run4' is."""
    return ns.partition('/')[0] in _SIMULATED


def of(columns: Columns, ns: str) -> tuple[str, ...]:
    """Return the namespaces of the world that `ns` is in; none if the store has no other."""
    if len(columns.namespaces) == 1 and ns in columns.namespaces:
        return ()
    simulated = is_simulated(ns)
    same = [other for other in columns.namespaces if is_simulated(other) == simulated]
    return () if len(same) == len(columns.namespaces) else tuple(same or [ns or DEFAULT_NAMESPACE])
