"""Writing a ROS 2 bag."""

import os
from pathlib import Path
from typing import Any

from rosbags.interfaces import (
    Connection,
    Qos,
    QosDurability,
    QosHistory,
    QosLiveliness,
    QosReliability,
    QosTime,
)
from rosbags.rosbag2 import StoragePlugin, Writer, WriterError

from memory_node.errors import InvalidInputError
from memory_node.simulation.messages import TYPES, nanoseconds


class BagWriter:
    """Writes a new folder with an MCAP file and its metadata.yaml. Use it in a `with` block.

    Raises:
        InvalidInputError: The path exists, or cannot be created.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._connections: dict[str, Connection] = {}
        try:
            self._writer = Writer(Path(path), version=8, storage_plugin=StoragePlugin.MCAP)
            self._writer.open()
        except (WriterError, OSError) as error:
            raise InvalidInputError(f'cannot write the bag {path}: {error}') from error

    def __enter__(self) -> 'BagWriter':
        return self

    def __exit__(self, *_: object) -> None:
        self._writer.close()

    def add(
        self, topic: str, type_name: str, stamp: float, message: Any, *, latched: bool = False
    ) -> None:
        """Log a message of a standard type (`pkg/msg/Name`), or its CDR bytes, at `stamp`."""
        if topic not in self._connections:
            self._connections[topic] = self._writer.add_connection(
                topic, type_name, typestore=TYPES, offered_qos_profiles=[_profile(latched)]
            )
        data = message if isinstance(message, bytes) else TYPES.serialize_cdr(message, type_name)
        self._writer.write(self._connections[topic], nanoseconds(stamp), data)


def _profile(latched: bool) -> Qos:
    unset = QosTime(0, 0)
    return Qos(
        history=QosHistory.KEEP_LAST,
        depth=10,
        reliability=QosReliability.RELIABLE,
        durability=QosDurability.TRANSIENT_LOCAL if latched else QosDurability.VOLATILE,
        deadline=unset,
        lifespan=unset,
        liveliness=QosLiveliness.AUTOMATIC,
        liveliness_lease_duration=unset,
        avoid_ros_namespace_conventions=False,
    )
