"""Settings."""

from dataclasses import dataclass


@dataclass(frozen=True, init=False)
class FleetSettings:
    """A part of `Config`."""
