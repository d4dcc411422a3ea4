"""The settings of what is recorded: topics, poses, cameras, sensors, actions and incidents."""

from dataclasses import dataclass
from functools import partial
from typing import Any

from memory_node import validation
from memory_node.config.rules import positive, rule_list, state_rule, translator_rule, watch_rule
from memory_node.config.values import lines, not_negative, path, setting, share
from memory_node.errors import InvalidInputError


@dataclass(frozen=True, init=False)
class TopicSettings:
    """A part of `Config`."""

    topics: tuple[str, ...] = setting(
        ('auto',),
        validation.words,
        'The topics to remember: names, or patterns such as /front/*. auto picks from the graph, '
        'and !pattern leaves topics out.',
    )


def _frame(name: str, value: Any) -> str:
    return validation.word(name, value).strip().lstrip('/')


def _named_frame(name: str, value: Any) -> str:
    if frame := _frame(name, value):
        return frame
    raise InvalidInputError(f'{name} must name a frame')


@dataclass(frozen=True, init=False)
class PlaceSettings:
    """A part of `Config`."""

    map_frame: str = setting('map', _named_frame, 'The tf frame that poses are stored in.')
    base_frame: str = setting(
        '',
        _frame,
        "The robot's tf frame. Empty means base_link, base_footprint or odometry's child frame.",
    )
    pose_max_age: float = setting(
        2.0, not_negative, 'An episode gets no pose if the nearest is more seconds away than this.'
    )


@dataclass(frozen=True, init=False)
class CameraSettings:
    """A part of `Config`."""

    keyframe_change: float = setting(
        0.01, share, 'The share of the view that must change for a still camera to keep a frame.'
    )
    keyframe_distance: float = setting(
        1.0, not_negative, 'The metres that the robot moves between keyframes.'
    )
    keyframe_angle_deg: float = setting(
        30.0, not_negative, 'The degrees that the robot turns between keyframes.'
    )
    keyframe_interval: float = setting(
        0.5,
        not_negative,
        'The seconds between two keyframes of one camera, unless the view changes all at once.',
    )
    keyframe_max_side: int = setting(
        640,
        partial(validation.integer, low=32, high=8192),
        'Keyframes are scaled down to this many pixels on their longer side.',
    )
    detection_min_score: float = setting(0.5, share, 'Detections with a lower score are dropped.')
    max_backlog: int = setting(
        100,
        partial(validation.integer, low=1),
        'Keyframes are taken more rarely as the number that wait to be embedded nears this.',
    )


def subjects_of(entries: tuple[str, ...]) -> dict[str, str]:
    """Return the subject that each `action=subject` entry gives, by the action's full name."""
    pairs = (entry.partition('=') for entry in entries)
    return {'/' + action.strip().strip('/'): subject.strip() for action, _, subject in pairs}


def _actions(name: str, value: Any) -> tuple[str, ...]:
    entries = lines(name, value)
    for action, subject in subjects_of(entries).items():
        if action == '/' or ' ' in action or not validation.word(f'a subject in {name}', subject):
            raise InvalidInputError(
                f"each of {name} must read like '/dock_robot=dock', not {validation.shown(action)}"
            )
    return entries


@dataclass(frozen=True, init=False)
class ActionSettings:
    """A part of `Config`."""

    actions: tuple[str, ...] = setting(
        (),
        _actions,
        "The subject of an action's goals, such as /dock_robot=dock or */dock_robot=dock.",
    )


SPECTRUM = 'spectrum'
_span = partial(validation.number, low=0, high=30)


@dataclass(frozen=True, init=False)
class IncidentSettings:
    """A part of `Config`."""

    incident_before: float = setting(
        3.0, _span, 'The seconds of frames, sensors and sound kept from before an incident.'
    )
    incident_after: float = setting(
        2.0, _span, 'The seconds of frames, sensors and sound kept from after an incident.'
    )
    audio_model: str = setting(
        SPECTRUM, path, 'What embeds sound: spectrum, a name in model_dir, or a manifest.'
    )
    vibration_model: str = setting(
        SPECTRUM, path, 'What embeds vibration: spectrum, a name in model_dir, or a manifest.'
    )


@dataclass(frozen=True, init=False)
class SensorSettings:
    """A part of `Config`."""

    impact_threshold: float = setting(
        15.0, positive, 'The jolt that is an impact, in m/s^2 with gravity taken out.'
    )
    vibration_threshold: float = setting(
        2.0, positive, 'The lasting shake that is strong vibration, in m/s^2 RMS.'
    )
    tilt_threshold_deg: float = setting(
        30.0,
        partial(validation.number, low=1, high=180),
        'The degrees from its attitude at the start at which the robot is tilted.',
    )
    obstacle_distance: float = setting(
        0.5, positive, 'The metres from a scanner or range sensor at which an obstacle is near.'
    )
    battery_low: float = setting(
        0.2, share, 'The share of charge at which a battery is low. At half of it, it is critical.'
    )
    stuck_after: float = setting(
        3.0, positive, 'The seconds of being told to move, and not moving, that mean stuck.'
    )
    watch: tuple[str, ...] = setting(
        (),
        partial(rule_list, watch_rule),
        'Numbers to watch, each like {topic: /motor, field: temperature, above: 80}.',
    )
    states: tuple[str, ...] = setting(
        (),
        partial(rule_list, state_rule),
        'Fields that give the state of a subject, each like '
        '{topic: /door, field: data, subject: door, values: {true: open, false: shut}}.',
    )
    translators: tuple[str, ...] = setting(
        (),
        partial(rule_list, translator_rule),
        'Your own functions from messages to episodes, each like my_pkg/msg/Leak=my_module:name.',
    )
