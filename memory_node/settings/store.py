"""Settings of the store."""

from dataclasses import dataclass
from functools import partial

from memory_node import checks
from memory_node.episode import DEFAULT_NAMESPACE
from memory_node.settings.setting import setting

NEW_STORE_BUDGET_MB = 2048


@dataclass(frozen=True, init=False)
class StoreSettings:
    """A part of `Config`."""

    disk_budget_mb: float | None = setting(
        None,
        partial(checks.number, low=1, high=2**20),
        'The most that the store folder may hold, in MiB. Unset, a store keeps the budget that '
        f'it has and a new one gets {NEW_STORE_BUDGET_MB}.',
    )
    commit_period: float = setting(
        5.0,
        partial(checks.number, low=0.01, high=3600),
        'The longest that an episode from a topic waits to be written to disk, in seconds.',
    )
    ns: str = setting(
        DEFAULT_NAMESPACE,
        checks.word,
        "The namespace of episodes that do not name one. Use 'sim' in a simulator.",
    )
    allow_forget: bool = setting(
        True, checks.flag, "Whether episodes may be deleted on request, a peer's included."
    )
    map_id: str = setting(
        '', checks.word, 'The name of the map in use. Poses of different maps are never compared.'
    )
    use_sim_time: bool = setting(
        False,
        checks.flag,
        'Time comes from a simulator or a bag, so its jumps are not faults of the clock.',
    )
