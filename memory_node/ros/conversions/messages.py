"""Python values in the fields of ROS messages. The field's ROS type decides the conversion.

The interfaces follow these conventions, which `read` and `write` rely on:
- A field `x` that may be absent has a flag `has_x`.
- A pose or point `x` is in `x_frame` and `x_map_id`, or else in `frame` and `map_id`. In its place,
  a request may offer `x_geo` for a position on the Earth and `x_place` for a place's name.
- A message, or a response, has the field names of the class in `memory_node.results` that it holds.
"""

import json
import math
from array import array
from collections.abc import Callable, Mapping
from dataclasses import fields
from functools import cache
from typing import Any, NamedTuple

from builtin_interfaces.msg import Time
from geometry_msgs.msg import Point, PoseStamped, Quaternion
from geometry_msgs.msg import Pose as PoseMessage
from sensor_msgs.msg import CompressedImage

from memory_node import msg, results
from memory_node.episode import Episode, Link
from memory_node.errors import InvalidInputError
from memory_node.geometry import Geo, Pose

_MAX_SECONDS = 2**31 - 1
_SCALARS: dict[str, type] = {'string': str, 'boolean': bool, 'double': float}
_SCALARS |= dict.fromkeys(('int32', 'uint32', 'int64', 'uint64'), int)
_POSITIONS = ('geometry_msgs/Pose', 'geometry_msgs/Point')
_GOAL = 'goal'
_GOAL_KEYS = ('x', 'y', 'z', 'frame', 'map_id', 'orientation')
_PLAIN_EPISODE_FIELDS = (
    *('id', 'kind', 'text', 'reasoning', 'subject', 'state', 'outcome', 'ns', 'source'),
    *('importance', 'confidence', 'valence', 'pinned', 'seen_count'),
)
_OPTIONAL_EPISODE_FIELDS = ('geo', 'target', 'extent', 'valid_for')


def write(message: Any, name: str, value: Any) -> None:
    """Set a field and its `has_` flag. None leaves both as they are."""
    if value is None:
        return
    converter, flag, _ = _field(message.__class__, name)
    if converter:
        setattr(message, name, converter.to_ros(value))
    elif isinstance(value, Pose):
        is_point = isinstance(getattr(message, name), Point)
        setattr(message, name, _point_message(value) if is_point else pose_message(value))
        frame, map_id = frame_fields(message, name)
        setattr(message, frame, value.frame)
        setattr(message, map_id, value.map_id)
    else:
        write(message, f'{name}_geo' if isinstance(value, Geo) else f'{name}_place', value)
        return
    if flag:
        setattr(message, flag, True)


def read(message: Any, name: str) -> Any:
    """Return a field's value, or None if its `has_` flag is false."""
    converter, flag, alternatives = _field(message.__class__, name)
    present = not flag or getattr(message, flag)
    if converter:
        return converter.from_ros(getattr(message, name)) if present else None
    given = {}
    if present:
        frame, map_id = (getattr(message, field) for field in frame_fields(message, name))
        given[name] = pose_of(getattr(message, name), frame, map_id)
    for other in alternatives:
        if place := read(message, other):
            given[other] = place
    if len(given) > 1:
        raise InvalidInputError(f'give only one of {" and ".join(given)}')
    return next(iter(given.values()), None)


def frame_fields(message: Any, name: str) -> tuple[str, str]:
    """Return the names of the fields that hold the frame and the map id of a pose field."""
    prefix = f'{name}_' if hasattr(message, f'{name}_frame') else ''
    return f'{prefix}frame', f'{prefix}map_id'


def write_result(message: Any, result: Any) -> Any:
    """Copy each attribute of a result that a message has a field for, and return the message."""
    scalars, others = _result_fields(message.__class__, result.__class__)
    for name, scalar_type in scalars:
        setattr(message, name, scalar_type(getattr(result, name)))
    for name in others:
        write(message, name, getattr(result, name))
    if isinstance(result, results.Route):
        header, end = message.path.header, result.poses[-1]
        header.stamp = time_message(result.action.last_seen)
        header.frame_id, message.map_id = end.frame, end.map_id
        message.path.poses = [
            PoseStamped(header=header, pose=pose_message(p)) for p in result.poses
        ]
    elif isinstance(result, results.Answer) and result.goal:
        _write_goal(message, result.goal)
    return message


def read_result(message: Any, kind: Any, known: Mapping[str, Any] | None = None) -> Any:
    """Return the instance of a class of `memory_node.results` that a message holds.

    `known` has the values of any fields that came another way.
    """
    scalars, others = _result_fields(message.__class__, kind)
    values = {name: getattr(message, name) for name, _ in scalars}
    for name, annotation in others.items():
        if annotation:
            value = read(message, name)
            values[name] = tuple(value) if annotation == tuple[str, ...] else value
    values |= known or {}
    if kind is results.Route:
        frame = message.path.header.frame_id
        values['poses'] = [pose_of(p.pose, frame, message.map_id) for p in message.path.poses]
    elif kind is results.Answer:
        values.setdefault('count', len(values['hits']))  # Reminders carry no count.
        values[_GOAL] = _read_goal(message)
    return kind(**values)


def _write_goal(message: Any, goal: Pose) -> None:
    """Add what a PoseStamped lacks. A released type has no field for a goal, and uses `extra`."""
    if hasattr(message, _GOAL):
        message.goal_map_id = goal.map_id
    else:
        text = json.dumps({name: getattr(goal, name) for name in _GOAL_KEYS})
        message.extra.append(msg.KeyValue(key=_GOAL, value=text))


def _read_goal(message: Any) -> Pose | None:
    if hasattr(message, _GOAL):
        goal = message.goal
        return (
            pose_of(goal.pose, goal.header.frame_id, message.goal_map_id)
            if message.has_goal
            else None
        )
    text = _pairs_of(message.extra).get(_GOAL)
    return Pose(**json.loads(text)) if text else None


def time_message(seconds: float) -> Time:
    """Return a stamp, to the nearest nanosecond."""
    seconds = min(max(seconds, -_MAX_SECONDS), _MAX_SECONDS)
    whole = math.floor(seconds)
    return Time(sec=whole, nanosec=min(round((seconds - whole) * 1e9), 999_999_999))


def octets(data: bytes) -> 'array[int]':
    """Return bytes in the form that a uint8[] field takes without checking each one."""
    return array('B', data)


def pose_message(pose: Pose) -> PoseMessage:
    """Return a pose without its frame."""
    x, y, z, w = pose.orientation
    return PoseMessage(position=_point_message(pose), orientation=Quaternion(x=x, y=y, z=z, w=w))


def pose_of(message: Any, frame: str, map_id: str = '') -> Pose:
    """Return the Pose of a Pose message or of a Point. A quaternion of zeros is taken as unset."""
    point, turn = getattr(message, 'position', message), getattr(message, 'orientation', None)
    orientation = (turn.x, turn.y, turn.z, turn.w) if turn else None
    orientation = orientation if orientation and any(orientation) else None
    return Pose(point.x, point.y, point.z, frame=frame, map_id=map_id, orientation=orientation)


def episode_message(episode: Episode) -> Any:
    """Return an Episode message. Its attachments have names and media types, but no data."""
    message = msg.Episode(
        **{name: getattr(episode, name) for name in _PLAIN_EPISODE_FIELDS},
        rejected=list(episode.rejected),
        labels=list(episode.labels),
        attributes=_pair_messages(episode.attributes),
        links=list(map(_link_message, episode.links)),
        last_seen=time_message(episode.last_seen),
        attachments=[
            msg.Attachment(name=name, media_type=media_type)
            for name, media_type in episode.attachments.items()
        ],
    )
    message.header.stamp = time_message(episode.stamp)
    if pose := episode.pose:
        message.has_pose, message.pose = True, pose_message(pose)
        message.header.frame_id, message.map_id = pose.frame, pose.map_id
    for name in _OPTIONAL_EPISODE_FIELDS:
        if (value := getattr(episode, name)) is not None:
            write(message, name, value)
    return message


def episode_of(message: Any) -> Episode:
    """Return the episode that an Episode message holds."""
    frame = message.header.frame_id
    return Episode(
        **{name: getattr(message, name) for name in _PLAIN_EPISODE_FIELDS},
        **{name: read(message, name) for name in _OPTIONAL_EPISODE_FIELDS},
        stamp=_seconds_of(message.header.stamp),
        last_seen=_seconds_of(message.last_seen),
        pose=pose_of(message.pose, frame, message.map_id) if message.has_pose else None,
        rejected=tuple(message.rejected),
        labels=tuple(message.labels),
        attributes=_pairs_of(message.attributes),
        links=tuple(map(_link_of, message.links)),
        attachments={blob.name: blob.media_type for blob in message.attachments},
    )


def _seconds_of(time: Time) -> float:
    return float(time.sec + time.nanosec * 1e-9)


def _point_message(pose: Pose) -> Point:
    return Point(x=pose.x, y=pose.y, z=pose.z)


def _stamped_message(pose: Pose) -> PoseStamped:
    message = PoseStamped(pose=pose_message(pose))
    message.header.frame_id = pose.frame
    return message


def _geo_message(geo: Geo) -> Any:
    message = msg.Geo(latitude_deg=geo.latitude, longitude_deg=geo.longitude)
    write(message, 'altitude', geo.altitude)
    return message


def _link_message(link: Link) -> Any:
    return msg.Link(type=link.type, id=link.id)


def _link_of(message: Any) -> Link:
    return Link(message.type, message.id)


def _pairs_of(messages: list[Any]) -> dict[str, str]:
    return {pair.key: pair.value for pair in messages}


def _pair_messages(pairs: Mapping[str, str]) -> list[Any]:
    return [msg.KeyValue(key=key, value=value) for key, value in pairs.items()]


class _Converter(NamedTuple):
    to_ros: Callable[[Any], Any]
    from_ros: Callable[[Any], Any]


_CONVERTERS = {
    **{ros_type: _Converter(scalar, scalar) for ros_type, scalar in _SCALARS.items()},
    'sequence<uint8>': _Converter(octets, bytes),
    'sequence<float>': _Converter(lambda vector: vector.tolist(), lambda numbers: numbers),
    'builtin_interfaces/Time': _Converter(time_message, _seconds_of),
    'geometry_msgs/PoseStamped': _Converter(
        _stamped_message, lambda stamped: pose_of(stamped.pose, stamped.header.frame_id)
    ),
    'sensor_msgs/CompressedImage': _Converter(  # It is written from (data, media type).
        lambda file: CompressedImage(data=octets(file[0]), format=file[1].split('/')[1]),
        lambda image: bytes(image.data),
    ),
    'memory_node/Episode': _Converter(episode_message, episode_of),
    'memory_node/Geo': _Converter(
        _geo_message, lambda geo: Geo(geo.latitude_deg, geo.longitude_deg, read(geo, 'altitude'))
    ),
    'memory_node/Link': _Converter(_link_message, _link_of),
    'sequence<memory_node/KeyValue>': _Converter(_pair_messages, _pairs_of),
    'sequence<memory_node/Part>': _Converter(
        lambda shares: [msg.Part(signal=name, share=share) for name, share in shares.items()],
        lambda parts: {part.signal: part.share for part in parts},
    ),
    'sequence<memory_node/NamedCount>': _Converter(
        lambda counts: [msg.NamedCount(name=name, count=n) for name, n in counts.items()],
        lambda counts: {one.name: one.count for one in counts},
    ),
    'sequence<memory_node/NamedDuration>': _Converter(
        lambda times: [msg.NamedDuration(name=name, seconds=t) for name, t in times.items()],
        lambda times: {one.name: one.seconds for one in times},
    ),
    'sequence<memory_node/Tally>': _Converter(
        lambda groups: [write_result(msg.Tally(name=name), one) for name, one in groups.items()],
        lambda tallies: {tally.name: read_result(tally, results.Outcomes) for tally in tallies},
    ),
    'sequence<memory_node/Attachment>': _Converter(
        lambda files: [
            msg.Attachment(name=name, media_type=media_type, data=octets(data))
            for name, (data, media_type) in files.items()
        ],
        lambda blobs: {blob.name: (bytes(blob.data), blob.media_type) for blob in blobs},
    ),
}


def _converter(ros_type: str) -> _Converter:
    """Return the converter in the table, or else one for a list or for a class of results."""
    if ros_type in _CONVERTERS:
        return _CONVERTERS[ros_type]
    if ros_type.startswith('sequence<'):
        to_ros, from_ros = _converter(ros_type.removeprefix('sequence<').removesuffix('>'))
        return _Converter(lambda v: list(map(to_ros, v)), lambda v: list(map(from_ros, v)))
    name = ros_type.removeprefix('memory_node/')
    message_type, kind = getattr(msg, name), getattr(results, name)
    return _Converter(lambda v: write_result(message_type(), v), lambda v: read_result(v, kind))


@cache
def _field(message_type: Any, name: str) -> tuple[_Converter | None, str, list[str]]:
    """Return a field's converter, its `has_` flag or '', and the fields that may replace it.

    A pose or a point has no converter, since it takes several fields.
    """
    types = message_type.get_fields_and_field_types()
    return (
        None if types[name] in _POSITIONS else _converter(types[name]),
        f'has_{name}' if f'has_{name}' in types else '',
        [other for other in (f'{name}_geo', f'{name}_place') if other in types],
    )


@cache
def _result_fields(message_type: Any, kind: Any) -> tuple[list[tuple[str, type]], dict[str, Any]]:
    """Return the fields that a message shares with a class of results, in two groups.

    Scalars that are always present, with their types, are copied directly for speed. The others
    come with their annotations; a property has None, since it is written but not read back.
    """
    types = message_type.get_fields_and_field_types()
    annotations = {field.name: field.type for field in fields(kind)}
    scalars, others = [], {}
    for name, ros_type in types.items():
        if name in annotations and ros_type in _SCALARS and f'has_{name}' not in types:
            scalars.append((name, _SCALARS[ros_type]))
        elif name in annotations or hasattr(kind, name):
            others[name] = annotations.get(name)
    return scalars, others
