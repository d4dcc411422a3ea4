"""Every setting, with its default and its meaning. ROS parameters are made from this list."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from functools import partial
from pathlib import Path
from typing import Any

from memory_node import checks
from memory_node.episode import DEFAULT_NAMESPACE
from memory_node.errors import InvalidInputError

NEW_STORE_BUDGET_MB = 2048

PRESETS: dict[str, dict[str, Any]] = {
    'default': {},
    'pi': {'provider': 'cpu', 'keyframe_max_side': 480, 'max_backlog': 30},
    'jetson': {'model_threads': 2, 'keyframe_max_side': 960, 'max_backlog': 200},
}
PROVIDERS = ('auto', 'tensorrt', 'cuda', 'cpu')
NODE_SETTINGS = {
    'store': 'The folder of the store. Empty means robot.mem in $ROS_HOME, or in ~/.ros.',
    'autostart': 'Whether the node configures and activates itself.',
}


def default_store() -> str:
    """Return the folder that the node and memctl use when none is named."""
    return str(Path(os.environ.get('ROS_HOME') or '~/.ros', 'robot.mem').expanduser())


def _setting(default: Any, check: Callable[[str, Any], Any], description: str) -> Any:
    return field(default=default, metadata={'check': check, 'description': description})


def _path(name: str, value: Any) -> str:
    return checks.text(name, value.__fspath__() if hasattr(value, '__fspath__') else value)


_not_negative = partial(checks.number, low=0)
_share = partial(checks.number, low=0, high=1)


@dataclass(frozen=True, init=False)
class Config:
    """Settings, by keyword. What is not given comes from `preset`, or else from the default.

    Raises:
        InvalidInputError: A name is not a setting, or a value does not fit.
    """

    preset: str = _setting(
        'default',
        partial(checks.choice, choices=PRESETS),
        'A set of defaults for a kind of computer: default, pi or jetson.',
    )

    disk_budget_mb: float | None = _setting(
        None,
        partial(checks.number, low=1, high=2**20),
        'The most that the store folder may hold, in MiB. Unset, a store keeps the budget that '
        f'it has and a new one gets {NEW_STORE_BUDGET_MB}.',
    )
    commit_period: float = _setting(
        5.0,
        partial(checks.number, low=0.01, high=3600),
        'The longest that an episode from a topic waits to be written to disk, in seconds.',
    )
    ns: str = _setting(
        DEFAULT_NAMESPACE, checks.word, 'The namespace of episodes that do not name one.'
    )
    map_id: str = _setting(
        '', checks.word, 'The name of the map in use. Poses of different maps are never compared.'
    )
    use_sim_time: bool = _setting(
        False,
        checks.flag,
        'Time comes from a simulator or a bag, so its jumps are not faults of the clock.',
    )

    model_dir: str = _setting(
        '',
        _path,
        'Where memctl models keeps the models. Empty means $MEMORY_NODE_MODELS, or else '
        '~/.cache/memory_node/models.',
    )
    text_model: str = _setting(
        'minilm', _path, 'The text model: a name in model_dir, the path of a manifest, or none.'
    )
    image_model: str = _setting(
        'siglip', _path, 'The image model: a name in model_dir, the path of a manifest, or none.'
    )
    provider: str = _setting(
        'auto',
        partial(checks.choice, choices=PROVIDERS),
        'Where the image model runs: auto, tensorrt, cuda or cpu.',
    )
    model_threads: int = _setting(
        1, partial(checks.integer, low=1, high=256), 'The CPU threads that each model may use.'
    )
    model_timeout: float = _setting(
        10.0,
        partial(checks.number, low=0, high=86_400),
        'The seconds that a recall with no deadline waits for the image model.',
    )

    near_radius: float = _setting(
        5.0, _not_negative, 'The metres that near means when a recall gives no radius.'
    )
    vector_weight: float = _setting(
        0.6, _not_negative, 'How much the meaning of text counts in a score, beside words_weight.'
    )
    words_weight: float = _setting(
        0.4, _not_negative, 'How much shared words (BM25) count in a score, beside vector_weight.'
    )
    visual_weight: float = _setting(
        1.0, _not_negative, 'How much a picture counts in a score; 1 puts it level with text.'
    )
    activation_weight: float = _setting(
        0.05, _not_negative, 'The most that being recent and often recalled adds to a score.'
    )

    topics: tuple[str, ...] = _setting(
        ('auto',),
        checks.words,
        'The topics to remember: names, or patterns such as /front/*. auto picks from the graph, '
        'and !pattern leaves topics out.',
    )
    pose_max_age: float = _setting(
        2.0, _not_negative, 'An episode gets no pose if the nearest is more seconds away than this.'
    )
    keyframe_change: float = _setting(
        0.01, _share, 'The share of the view that must change for a still camera to keep a frame.'
    )
    keyframe_distance: float = _setting(
        1.0, _not_negative, 'The metres that the robot moves between keyframes.'
    )
    keyframe_angle_deg: float = _setting(
        30.0, _not_negative, 'The degrees that the robot turns between keyframes.'
    )
    keyframe_interval: float = _setting(
        0.5,
        _not_negative,
        'The seconds between two keyframes of one camera, unless the view changes all at once.',
    )
    keyframe_max_side: int = _setting(
        640,
        partial(checks.integer, low=32, high=8192),
        'Keyframes are scaled down to this many pixels on their longer side.',
    )
    max_backlog: int = _setting(
        100,
        partial(checks.integer, low=1),
        'Keyframes are taken more rarely as the number that wait to be embedded nears this.',
    )

    def __init__(self, **settings: Any) -> None:
        known = {setting.name: setting for setting in fields(self)}
        given = {}
        for name, value in settings.items():
            if name not in known:
                raise checks.unknown('setting', name, known)
            if value is not None:
                given[name] = known[name].metadata['check'](name, value)
        chosen = PRESETS[given.get('preset', 'default')] | given
        for name, setting in known.items():
            object.__setattr__(self, name, chosen.get(name, setting.default))
        if not self.vector_weight + self.words_weight:
            raise InvalidInputError('vector_weight and words_weight cannot both be 0')
