"""`Config` and its presets. The node declares one ROS parameter for each of its settings."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from memory_node import validation
from memory_node.config.memory import (
    ON_SERVER,
    ArchiveSettings,
    DisplaySettings,
    FleetSettings,
    LanguageSettings,
    LearningSettings,
    ModelSettings,
    RecallSettings,
    StoreSettings,
)
from memory_node.config.perception import (
    ActionSettings,
    CameraSettings,
    IncidentSettings,
    PlaceSettings,
    SensorSettings,
    TopicSettings,
)
from memory_node.config.values import nest, setting
from memory_node.errors import InvalidInputError

PRESETS: dict[str, dict[str, Any]] = {
    'default': {},
    'pi': {
        'provider': 'cpu',
        'image_model': 'siglip-fast',
        'region_model': 'owlvit-fast',
        'region_crops': 0.33,
        'keyframe_max_side': 480,
        'max_backlog': 30,
        'commit_period': 10.0,
    },
    'jetson': {'model_threads': 2, 'keyframe_max_side': 960, 'max_backlog': 200},
    'warehouse': {'stability_days': 3.0, 'drives': ('spills=0.7', 'people near forklifts=0.7')},
    'drone': {
        'stability_days': 30.0,
        'commit_period': 1.0,
        'keyframe_distance': 5.0,
        'near_radius': 20.0,
        'sleep_after': 60.0,
    },
    'inspection': {
        'stability_days': 180.0,
        'drives': ('leaks=0.7', 'rust=0.5', 'cracks=0.5', 'smoke=0.7'),
    },
    'keep_everything': {'eviction': 'none'},
}
NODE_SETTINGS = {
    'store': 'The folder of the store. Empty means robot.mem in $ROS_HOME, or in ~/.ros.',
    'autostart': 'Whether the node configures and activates itself.',
}


def _presets(name: str, value: Any) -> str:
    named = ','.join(validation.words(name, value)).replace('+', ',').lower().split(',')
    spelt = ('_'.join(one.replace('-', ' ').split()) or 'default' for one in named)
    return ','.join(validation.choice(name, one, PRESETS) for one in spelt)


def default_store() -> str:
    """Return the folder that the node and memctl use when none is named."""
    return str(Path(os.environ.get('ROS_HOME') or '~/.ros', 'robot.mem').expanduser())


@dataclass(frozen=True, init=False)
class Config(
    DisplaySettings,
    ArchiveSettings,
    FleetSettings,
    LearningSettings,
    IncidentSettings,
    ActionSettings,
    SensorSettings,
    CameraSettings,
    PlaceSettings,
    TopicSettings,
    RecallSettings,
    LanguageSettings,
    ModelSettings,
    StoreSettings,
):
    """Settings, by keyword. What is not given comes from `preset`, or else from the default.

    Raises:
        InvalidInputError: A name is not a setting, or a value does not fit.
    """

    preset: str = setting(
        'default',
        _presets,
        'Comma-separated sets of defaults: warehouse, drone, inspection or keep_everything for the '
        'job, and pi or jetson for the computer. A later one overrides an earlier one.',
    )

    def __init__(self, **settings: Any) -> None:
        known = {one.name: one for one in fields(self)}
        given = {}
        for name, value in settings.items():
            if name not in known:
                raise validation.unknown('setting', name, known)
            if value is not None:
                given[name] = known[name].metadata['check'](name, value)
        presets = given.get('preset', 'default').split(',')
        chosen = {k: v for preset in presets for k, v in PRESETS[preset].items()} | given
        for name, one in known.items():
            object.__setattr__(self, name, chosen.get(name, one.default))
        if not self.vector_weight + self.words_weight:
            raise InvalidInputError('vector_weight and words_weight cannot both be 0')
        if self.text_model.strip() == ON_SERVER:
            raise InvalidInputError(f'text_model needs the name of a model after {ON_SERVER!r}')
        if not self.language_url and (self.language_model or self.text_model.startswith(ON_SERVER)):
            raise InvalidInputError('a model on a server needs language_url, its address')


def from_parameters(parameters: Mapping[str, Any]) -> Config:
    """Return the `Config` that the node's parameters give. Nested keys have dotted names."""
    return Config(**nest({k: v for k, v in parameters.items() if k not in NODE_SETTINGS}))
