"""Settings of sensor events and states."""

from dataclasses import dataclass


@dataclass(frozen=True, init=False)
class SensorSettings:
    """A part of `Config`."""
