"""All the settings together. The ROS parameters are made from them."""

import os
from dataclasses import dataclass, fields
from functools import partial
from pathlib import Path
from typing import Any

from memory_node import checks
from memory_node.errors import InvalidInputError
from memory_node.settings.actions import ActionSettings
from memory_node.settings.cameras import CameraSettings
from memory_node.settings.incidents import IncidentSettings
from memory_node.settings.models import ModelSettings
from memory_node.settings.place import PlaceSettings
from memory_node.settings.recall import RecallSettings
from memory_node.settings.sensors import SensorSettings
from memory_node.settings.setting import setting
from memory_node.settings.store import StoreSettings
from memory_node.settings.topics import TopicSettings

PRESETS: dict[str, dict[str, Any]] = {
    'default': {},
    'pi': {'provider': 'cpu', 'keyframe_max_side': 480, 'max_backlog': 30},
    'jetson': {'model_threads': 2, 'keyframe_max_side': 960, 'max_backlog': 200},
}
NODE_SETTINGS = {
    'store': 'The folder of the store. Empty means robot.mem in $ROS_HOME, or in ~/.ros.',
    'autostart': 'Whether the node configures and activates itself.',
}


def default_store() -> str:
    """Return the folder that the node and memctl use when none is named."""
    return str(Path(os.environ.get('ROS_HOME') or '~/.ros', 'robot.mem').expanduser())


@dataclass(frozen=True, init=False)
class Config(
    IncidentSettings,
    ActionSettings,
    SensorSettings,
    CameraSettings,
    PlaceSettings,
    TopicSettings,
    RecallSettings,
    ModelSettings,
    StoreSettings,
):
    """Settings, by keyword. What is not given comes from `preset`, or else from the default.

    Raises:
        InvalidInputError: A name is not a setting, or a value does not fit.
    """

    preset: str = setting(
        'default',
        partial(checks.choice, choices=PRESETS),
        'A set of defaults for a kind of computer: default, pi or jetson.',
    )

    def __init__(self, **settings: Any) -> None:
        known = {one.name: one for one in fields(self)}
        given = {}
        for name, value in settings.items():
            if name not in known:
                raise checks.unknown('setting', name, known)
            if value is not None:
                given[name] = known[name].metadata['check'](name, value)
        chosen = PRESETS[given.get('preset', 'default')] | given
        for name, one in known.items():
            object.__setattr__(self, name, chosen.get(name, one.default))
        if not self.vector_weight + self.words_weight:
            raise InvalidInputError('vector_weight and words_weight cannot both be 0')
