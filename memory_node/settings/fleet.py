"""Settings of what robots share."""

from dataclasses import dataclass
from functools import partial

from memory_node import checks
from memory_node.settings.setting import lines, setting, share


@dataclass(frozen=True, init=False)
class FleetSettings:
    """A part of `Config`."""

    sync_topic: str = setting(
        '',
        checks.word,
        'The topic on which robots share their episodes, such as /fleet. Empty turns sync off.',
    )
    sync_min_importance: float = setting(
        0.0, share, 'Episodes of less importance are neither sent to other robots nor taken.'
    )
    sync_kinds: tuple[str, ...] = setting(
        (), lines, 'The kinds of episode that are sent and taken. Empty means all.'
    )
    sync_namespaces: tuple[str, ...] = setting(
        (), lines, 'The namespaces whose episodes are sent and taken. Empty means all.'
    )
    sync_attachments: bool = setting(
        False,
        checks.flag,
        "Copy every attachment of other robots' episodes, and not only those that are asked for.",
    )
    sync_bandwidth_kb: float = setting(
        100.0,
        partial(checks.number, low=1, high=2**20),
        'The most that sync sends to all other robots together, in KiB a second.',
    )
    sync_mix_simulated: bool = setting(
        False,
        checks.flag,
        'Take episodes of simulated time into a real run, and real ones into a simulated run.',
    )
