"""Settings of recall."""

from dataclasses import dataclass
from functools import partial

from memory_node import checks
from memory_node.settings.setting import not_negative, setting


@dataclass(frozen=True, init=False)
class RecallSettings:
    """A part of `Config`."""

    near_radius: float = setting(
        5.0, not_negative, 'The metres that near means when a recall gives no radius.'
    )
    blocking_states: tuple[str, ...] = setting(
        ('blocked', 'obstructed', 'impassable', 'closed', 'shut', 'locked'),
        checks.words,
        'The values of a state that bar the way, for routes and for the keepout mask.',
    )
    keepout_resolution: float | None = setting(
        None,
        partial(checks.number, low=0.01, high=10),
        'Set it, in metres a cell, to publish what is blocked now on ~/keepout_mask.',
    )
    vector_weight: float = setting(
        0.6, not_negative, 'How much the meaning of text counts in a score, beside words_weight.'
    )
    words_weight: float = setting(
        0.4, not_negative, 'How much shared words (BM25) count in a score, beside vector_weight.'
    )
    visual_weight: float = setting(
        1.0, not_negative, 'How much a picture counts in a score; 1 puts it level with text.'
    )
    activation_weight: float = setting(
        0.05, not_negative, 'The most that being recent and often recalled adds to a score.'
    )
