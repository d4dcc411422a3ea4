"""Settings of the markers for RViz and Foxglove."""

from dataclasses import dataclass
from functools import partial

from memory_node import checks
from memory_node.settings.setting import not_negative, setting


@dataclass(frozen=True, init=False)
class DisplaySettings:
    """A part of `Config`."""

    marker_period: float = setting(
        1.0, not_negative, 'The least seconds between two updates of a marker topic.'
    )
    marker_episodes: int = setting(
        10_000,
        partial(checks.integer, high=100_000),
        'The most episodes that are drawn as markers. The newest are chosen.',
    )
