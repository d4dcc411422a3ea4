"""Settings of watched actions."""

from dataclasses import dataclass


@dataclass(frozen=True, init=False)
class ActionSettings:
    """A part of `Config`."""
