"""Settings of incidents and sounds."""

from dataclasses import dataclass


@dataclass(frozen=True, init=False)
class IncidentSettings:
    """A part of `Config`."""
