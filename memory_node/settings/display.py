"""Settings."""

from dataclasses import dataclass


@dataclass(frozen=True, init=False)
class DisplaySettings:
    """A part of `Config`."""
