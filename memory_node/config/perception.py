"""The settings of what is recorded: topics, poses, cameras, sensors, actions and incidents."""

from dataclasses import dataclass
from functools import partial
from typing import Any

from memory_node import validation
from memory_node.config.rules import rule_list, state_rule, translator_rule, watch_rule
from memory_node.config.values import fraction, lines, not_negative, path, positive, setting
from memory_node.errors import InvalidInputError


@dataclass(frozen=True, init=False)
class TopicSettings:
    """Which topics are recorded."""

    topics: tuple[str, ...] = setting(
        ('auto',),
        validation.words,
        'The topics to record: names, or patterns such as /front/*. auto picks from the ROS graph,'
        ' and !pattern excludes topics.',
    )


def _frame(name: str, value: Any) -> str:
    return validation.word(name, value).strip().lstrip('/')


def _named_frame(name: str, value: Any) -> str:
    if frame := _frame(name, value):
        return frame
    raise InvalidInputError(f'{name} must name a frame')


@dataclass(frozen=True, init=False)
class PlaceSettings:
    """The tf frames of stored poses, their corrections, and named places."""

    map_frame: str = setting('map', _named_frame, 'The tf frame that poses are stored in.')
    base_frame: str = setting(
        '',
        _frame,
        "The robot's tf frame. Empty means base_link, base_footprint or odometry's child frame.",
    )
    pose_max_age: float = setting(
        2.0,
        not_negative,
        'The maximum time between an episode and the nearest pose, in seconds. Beyond it, the '
        'episode gets no pose.',
    )
    trajectory_topic: str = setting(
        '',
        validation.word,
        'A nav_msgs/Path of stamped, optimised poses from SLAM. Stored poses are corrected by it.',
    )
    places_file: str = setting('', path, 'A YAML file of named places, read at each start.')


@dataclass(frozen=True, init=False)
class CameraSettings:
    """Keyframe selection and detections."""

    keyframe_change: float = setting(
        0.01,
        fraction,
        'The fraction of the image that must change for a stationary camera to take a keyframe.',
    )
    region_crops: float = setting(
        4.0,
        partial(validation.number, low=0, high=32),
        "How many of a keyframe's regions the image model looks at closely: 0.25 is one in four "
        'keyframes. Each costs one pass.',
    )
    keyframe_distance: float = setting(
        1.0, not_negative, 'The distance that the robot moves between keyframes, in metres.'
    )
    keyframe_angle_deg: float = setting(
        30.0, not_negative, 'The angle that the robot turns between keyframes, in degrees.'
    )
    keyframe_interval: float = setting(
        0.5,
        not_negative,
        'The minimum time between two keyframes of one camera, in seconds, unless the image '
        'changes abruptly.',
    )
    keyframe_max_side: int = setting(
        640,
        partial(validation.integer, low=32, high=8192),
        'Keyframes are scaled down to this many pixels on their longer side.',
    )
    detection_min_score: float = setting(
        0.5, fraction, 'Detections with a lower score are dropped.'
    )
    max_backlog: int = setting(
        100,
        partial(validation.integer, low=1),
        'The keyframe rate drops as the number of keyframes waiting to be embedded nears this.',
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
    """How action goals are named."""

    actions: tuple[str, ...] = setting(
        (),
        _actions,
        "The subject of an action's goals, such as /dock_robot=dock or */dock_robot=dock.",
    )


SPECTRUM = 'spectrum'
_span = partial(validation.number, low=0, high=30)


@dataclass(frozen=True, init=False)
class IncidentSettings:
    """What is kept around an incident."""

    incident_before: float = setting(
        3.0, _span, 'The frames, sensor data and audio kept from before an incident, in seconds.'
    )
    incident_after: float = setting(
        2.0, _span, 'The frames, sensor data and audio kept from after an incident, in seconds.'
    )
    audio_model: str = setting(
        SPECTRUM, path, 'The audio encoder: spectrum, a name in model_dir, or a manifest.'
    )
    vibration_model: str = setting(
        SPECTRUM, path, 'The vibration encoder: spectrum, a name in model_dir, or a manifest.'
    )


def _translators(name: str, value: Any) -> tuple[str, ...]:
    entries = tuple(dict.fromkeys(lines(name, value)))
    for entry in entries:
        translator_rule(entry)
    return entries


@dataclass(frozen=True, init=False)
class SensorSettings:
    """The thresholds of sensor events, and rules for other topics."""

    impact_threshold: float = setting(
        15.0, positive, 'The acceleration that counts as an impact, in m/s^2 with gravity removed.'
    )
    vibration_threshold: float = setting(
        2.0, positive, 'The sustained acceleration that counts as strong vibration, in m/s^2 RMS.'
    )
    tilt_threshold_deg: float = setting(
        30.0,
        partial(validation.number, low=1, high=180),
        'The tilt from the starting attitude that counts as tilted, in degrees.',
    )
    obstacle_distance: float = setting(
        0.5,
        positive,
        'The range from a laser scanner or range sensor at which an obstacle is near, in metres.',
    )
    battery_low: float = setting(
        0.2,
        fraction,
        'The state of charge, from 0 to 1, at which a battery is low. At half of it, it is '
        'critical.',
    )
    stuck_after: float = setting(
        3.0,
        positive,
        'How long the robot is commanded to move without moving before it is stuck, in seconds.',
    )
    watch: tuple[str, ...] = setting(
        (),
        partial(rule_list, watch_rule),
        'Named rules that turn a numeric field into events, such as motor: {topic: /motor, field: '
        'temperature, above: 80}.',
    )
    states: tuple[str, ...] = setting(
        (),
        partial(rule_list, state_rule),
        'Named rules that record a field as the state of a subject, such as door: {topic: /door, '
        'subject: door, values: {true: open, false: shut}}.',
    )
    translators: tuple[str, ...] = setting(
        (),
        _translators,
        'Your own functions from messages to episodes, such as my_pkg/msg/Leak=my_module:name.',
    )
