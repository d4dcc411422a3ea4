"""The settings of the store, the models, recall, learning, sync and display."""

from dataclasses import dataclass
from functools import partial
from typing import Any

from memory_node import validation
from memory_node.config.values import lines, not_negative, path, setting, share
from memory_node.episode import DEFAULT_NAMESPACE
from memory_node.errors import InvalidInputError

NEW_STORE_BUDGET_MB = 2048


@dataclass(frozen=True, init=False)
class StoreSettings:
    """A part of `Config`."""

    disk_budget_mb: float | None = setting(
        None,
        partial(validation.number, low=1, high=2**20),
        'The most that the store folder may hold, in MiB. Unset, a store keeps the budget that '
        f'it has and a new one gets {NEW_STORE_BUDGET_MB}.',
    )
    commit_period: float = setting(
        5.0,
        partial(validation.number, low=0.01, high=3600),
        'The longest that an episode from a topic waits to be written to disk, in seconds.',
    )
    ns: str = setting(
        DEFAULT_NAMESPACE,
        validation.word,
        "The namespace of episodes that do not name one. Use 'sim' in a simulator.",
    )
    allow_forget: bool = setting(
        True, validation.flag, "Whether episodes may be deleted on request, a peer's included."
    )
    map_id: str = setting(
        '',
        validation.word,
        'The name of the map in use. Poses of different maps are never compared.',
    )
    use_sim_time: bool = setting(
        False,
        validation.flag,
        'Time comes from a simulator or a bag, so its jumps are not faults of the clock.',
    )


PROVIDERS = ('auto', 'tensorrt', 'cuda', 'cpu')
_VOCABULARY = (
    *('person', 'pallet', 'forklift', 'cardboard box', 'shelf', 'cart', 'barrel', 'ladder'),
    *('door', 'stairs', 'traffic cone', 'fire extinguisher', 'charging station', 'puddle'),
    *('smoke', 'fire', 'car', 'truck', 'tree', 'building', 'fence', 'pipe', 'power line'),
    'solar panel',
)


@dataclass(frozen=True, init=False)
class ModelSettings:
    """A part of `Config`."""

    model_dir: str = setting(
        '',
        path,
        'Where memctl models keeps the models. Empty means $MEMORY_NODE_MODELS, or else '
        '~/.cache/memory_node/models.',
    )
    text_model: str = setting(
        'minilm', path, 'The text model: a name in model_dir, the path of a manifest, or none.'
    )
    image_model: str = setting(
        'siglip',
        path,
        'The image model: siglip, siglip-fast, a name in model_dir, a manifest, or none.',
    )
    vocabulary: tuple[str, ...] = setting(
        _VOCABULARY,
        validation.words,
        'Things that pictures are tagged with, and that are found without the text tower.',
    )
    provider: str = setting(
        'auto',
        partial(validation.choice, choices=PROVIDERS),
        'Where the image model runs: auto, tensorrt, cuda or cpu.',
    )
    model_threads: int = setting(
        1, partial(validation.integer, low=1, high=256), 'The CPU threads that each model may use.'
    )
    model_timeout: float = setting(
        10.0,
        partial(validation.number, low=0, high=86_400),
        'The seconds that a recall with no deadline waits for the image model.',
    )


@dataclass(frozen=True, init=False)
class RecallSettings:
    """A part of `Config`."""

    near_radius: float = setting(
        5.0, not_negative, 'The metres that near means when a recall gives no radius.'
    )
    blocking_states: tuple[str, ...] = setting(
        ('blocked', 'obstructed', 'impassable', 'closed', 'shut', 'locked'),
        validation.words,
        'The values of a state that bar the way, for routes and for the keepout mask.',
    )
    keepout_resolution: float | None = setting(
        None,
        partial(validation.number, low=0.01, high=10),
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


EVICTIONS = ('weakest', 'oldest', 'none')
_DEFAULT_DRIVE = 0.5


def drive(entry: str) -> tuple[str, float]:
    """Read 'leaks=0.9' as its words and its weight."""
    words, equals, weight = entry.rpartition('=')
    if not equals:
        return entry, _DEFAULT_DRIVE
    try:
        if words.strip():
            return words.strip(), share(f'the weight of the drive {entry!r}', float(weight))
    except ValueError as error:
        if isinstance(error, InvalidInputError):
            raise
    raise InvalidInputError(f"a drive is 'words' or 'words=weight', not {entry!r}")


def _drives(name: str, value: Any) -> tuple[str, ...]:
    entries = lines(name, value)
    for entry in entries:
        drive(entry)
    return entries


@dataclass(frozen=True, init=False)
class LearningSettings:
    """A part of `Config`."""

    eviction: str = setting(
        'weakest',
        partial(validation.choice, choices=EVICTIONS),
        'What goes when the budget is full: the weakest, the oldest, or none. With none, a full '
        'store refuses more, and sleep neither merges nor sheds.',
    )
    stability_days: float = setting(
        7.0,
        partial(validation.number, low=0.001, high=1e6),
        'The days in which an ordinary note fades to 37%. Other kinds are in proportion.',
    )
    association_weight: float = setting(
        0.5,
        share,
        'How far an episode is drawn up towards the score of a hit that it belongs with.',
    )
    context_weight: float = setting(
        0.12, not_negative, 'The most that belonging with what was just recalled adds to a score.'
    )
    drives: tuple[str, ...] = setting(
        (),
        _drives,
        "Mission priorities, such as 'leaks=0.9'. Each raises the importance of the text and the "
        'pictures that match it, by that share of the way to 1.',
    )
    sleep_after: float = setting(
        300.0,
        not_negative,
        'The node consolidates once the robot has been idle this many seconds, or is charging; '
        '0 turns that off.',
    )
    allow_approvals: bool = setting(
        False,
        validation.flag,
        "Whether the node's ~/approve service may raise a procedure's level.",
    )


@dataclass(frozen=True, init=False)
class FleetSettings:
    """A part of `Config`."""

    sync_topic: str = setting(
        '',
        validation.word,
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
        validation.flag,
        "Copy every attachment of other robots' episodes, and not only those that are asked for.",
    )
    sync_bandwidth_kb: float = setting(
        100.0,
        partial(validation.number, low=1, high=2**20),
        'The most that sync sends to all other robots together, in KiB a second.',
    )
    sync_mix_simulated: bool = setting(
        False,
        validation.flag,
        'Take episodes of simulated time into a real run, and real ones into a simulated run.',
    )


@dataclass(frozen=True, init=False)
class DisplaySettings:
    """A part of `Config`."""

    marker_period: float = setting(
        1.0, not_negative, 'The least seconds between two updates of a marker topic.'
    )
    marker_episodes: int = setting(
        10_000,
        partial(validation.integer, high=100_000),
        'The most episodes that are drawn as markers. The newest are chosen.',
    )
