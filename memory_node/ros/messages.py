"""Episodes, places and times as ROS messages, and back."""

import math
from array import array
from collections.abc import Mapping
from typing import Any

from builtin_interfaces.msg import Time
from geometry_msgs.msg import Point, Quaternion
from geometry_msgs.msg import Pose as PoseMessage

from memory_node import msg
from memory_node.episode import Episode, Link
from memory_node.geometry import Geo, Pose

_LAST_SECOND = 2**31 - 1
_PLAIN = (
    *('id', 'kind', 'text', 'reasoning', 'subject', 'state', 'outcome', 'ns', 'source'),
    *('importance', 'confidence', 'valence', 'pinned', 'seen_count'),
)
OPTIONAL_NUMBERS = ('extent', 'valid_for')


def time_message(seconds: float) -> Time:
    """Return a stamp, to the nearest nanosecond."""
    seconds = min(max(seconds, -_LAST_SECOND), _LAST_SECOND)
    whole = math.floor(seconds)
    return Time(sec=whole, nanosec=min(round((seconds - whole) * 1e9), 999_999_999))


def seconds_of(time: Time) -> float:
    """Undo `time_message`."""
    return float(time.sec + time.nanosec * 1e-9)


def octets(data: bytes) -> 'array[int]':
    """Return bytes in the form that a uint8[] field takes without checking each one."""
    return array('B', data)


def point_message(pose: Pose) -> Point:
    """Return a pose's position."""
    return Point(x=pose.x, y=pose.y, z=pose.z)


def pose_message(pose: Pose) -> PoseMessage:
    """Return a pose without its frame."""
    x, y, z, w = pose.orientation
    return PoseMessage(position=point_message(pose), orientation=Quaternion(x=x, y=y, z=z, w=w))


def pose_of(message: Any, frame: str, map_id: str) -> Pose:
    """Return the Pose of a Pose message or of a Point. A quaternion of zeros is taken as unset."""
    point, turn = getattr(message, 'position', message), getattr(message, 'orientation', None)
    orientation = (turn.x, turn.y, turn.z, turn.w) if turn else None
    orientation = orientation if orientation and any(orientation) else None
    return Pose(point.x, point.y, point.z, frame=frame, map_id=map_id, orientation=orientation)


def geo_message(geo: Geo) -> Any:
    """Return a Geo message."""
    return msg.Geo(
        latitude_deg=geo.latitude,
        longitude_deg=geo.longitude,
        has_altitude=geo.altitude is not None,
        altitude=geo.altitude or 0.0,
    )


def geo_of(message: Any) -> Geo:
    """Undo `geo_message`."""
    altitude = message.altitude if message.has_altitude else None
    return Geo(message.latitude_deg, message.longitude_deg, altitude)


def pair_messages(pairs: Mapping[str, str]) -> list[Any]:
    """Return KeyValue messages."""
    return [msg.KeyValue(key=key, value=value) for key, value in pairs.items()]


def pairs_of(messages: list[Any]) -> dict[str, str]:
    """Undo `pair_messages`."""
    return {pair.key: pair.value for pair in messages}


def episode_message(episode: Episode) -> Any:
    """Return an Episode message."""
    message = msg.Episode(
        **{name: getattr(episode, name) for name in _PLAIN},
        rejected=list(episode.rejected),
        labels=list(episode.labels),
        attributes=pair_messages(episode.attributes),
        links=[msg.Link(type=link.type, id=link.id) for link in episode.links],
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
    if target := episode.target:
        message.has_target, message.target = True, point_message(target)
        message.target_frame, message.target_map_id = target.frame, target.map_id
    if episode.geo:
        message.has_geo, message.geo = True, geo_message(episode.geo)
    for name in OPTIONAL_NUMBERS:
        set_optional(message, name, getattr(episode, name))
    return message


def episode_of(message: Any) -> Episode:
    """Undo `episode_message`."""
    pose = target = None
    if message.has_pose:
        pose = pose_of(message.pose, message.header.frame_id, message.map_id)
    if message.has_target:
        target = pose_of(message.target, message.target_frame, message.target_map_id)
    return Episode(
        **{name: getattr(message, name) for name in _PLAIN},
        **{name: optional(message, name) for name in OPTIONAL_NUMBERS},
        stamp=seconds_of(message.header.stamp),
        last_seen=seconds_of(message.last_seen),
        pose=pose,
        target=target,
        geo=geo_of(message.geo) if message.has_geo else None,
        rejected=tuple(message.rejected),
        labels=tuple(message.labels),
        attributes=pairs_of(message.attributes),
        links=tuple(Link(link.type, link.id) for link in message.links),
        attachments={blob.name: blob.media_type for blob in message.attachments},
    )


def optional(message: Any, name: str) -> Any:
    """Return a field that has a `has_` flag, or None if it is unset. A Time gives seconds."""
    if not getattr(message, f'has_{name}'):
        return None
    value = getattr(message, name)
    return seconds_of(value) if isinstance(value, Time) else value


def set_optional(message: Any, name: str, value: float | None) -> None:
    """Undo `optional`, for a number or a Time."""
    if value is not None:
        setattr(message, f'has_{name}', True)
        is_time = isinstance(getattr(message, name), Time)
        setattr(message, name, time_message(value) if is_time else float(value))
