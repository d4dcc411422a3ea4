"""Shapes as a serialised MarkerArray."""

import struct
from collections import Counter
from collections.abc import Sequence

from geometry_msgs.msg import Point
from rclpy.serialization import serialize_message
from visualization_msgs.msg import Marker, MarkerArray

from memory_node.ros.shapes import Shape

# One point that no text and no position can spell: it is not UTF-8, and it is 1e300 m away.
_STAND_IN = b'\xff\xfe\xfd\xfc\xfb\xfa\x39\x7e' * 3
_COUNT = struct.Struct('=I')


def serialised(shapes: Sequence[Shape]) -> bytes:
    """Return a whole picture, which first deletes the last one.

    A Python object for each of 10,000 points would hold up the executor, so lists are serialised
    with one point and then given theirs. In CDR a list's count lies just before its points here,
    and each point is a multiple of 8 bytes, so what follows stays aligned.
    """
    ids: Counter[str] = Counter()
    markers = [Marker(action=Marker.DELETEALL)]  # Alone in having no `ns`: RViz refuses a twin.
    for shape in shapes:
        markers.append(_marker(shape, ids[shape.group]))
        ids[shape.group] += 1
    if shapes:
        markers[0].header.frame_id = shapes[0].frame
    pieces = serialize_message(MarkerArray(markers=markers)).split(_COUNT.pack(1) + _STAND_IN)
    lists = [shape.points for shape in shapes if shape.points]
    whole = [pieces[0]]
    for points, rest in zip(lists, pieces[1:], strict=True):
        whole += (_COUNT.pack(len(points) // len(_STAND_IN)), points, rest)
    return b''.join(whole)


def _marker(shape: Shape, number: int) -> Marker:
    """Lock it to its frame and leave the stamp 0, so that viewers use the latest transform."""
    form = getattr(Marker, shape.form)
    marker = Marker(ns=shape.group, id=number, type=form, text=shape.text, frame_locked=True)
    marker.header.frame_id = shape.frame
    position, scale, colour = marker.pose.position, marker.scale, marker.color
    position.x, position.y, position.z = shape.at
    scale.x, scale.y, scale.z = shape.size
    colour.r, colour.g, colour.b, colour.a = shape.colour
    if shape.points:
        x, y, z = struct.unpack('=3d', _STAND_IN)
        marker.points = [Point(x=x, y=y, z=z)]
    return marker
