"""Turning a bag's bytes into messages."""

from collections.abc import Iterator
from typing import Any

from rosbags.convert.converter import migrate_message
from rosbags.typesys.store import Typestore

from memory_node.bags.contents import ROS_ENCODINGS, BagTopic, RawMessage
from memory_node.bags.definitions import candidate_stores, release_types, store_of
from memory_node.errors import InvalidInputError

DAMAGED = 'damaged message'


class Decoder:
    """Deserialises by each topic's own definition, so two versions of a type can share a bag."""

    def __init__(self) -> None:
        self._stores: dict[BagTopic, tuple[list[Typestore], Iterator[Typestore]]] = {}
        self._targets: dict[tuple[Typestore, str, str], tuple[Typestore, dict[str, object]]] = {}

    def why_not(self, topic: BagTopic) -> str:
        """Return why no message of the topic can be deserialised, or '' if they can."""
        if topic.encoding not in ROS_ENCODINGS:
            return f'{topic.encoding or "unknown"} encoding, not ROS'
        if next(self._candidates(topic), None):
            return ''
        if topic.type_name.endswith('_Event'):
            return 'service event'
        return 'unreadable type definition' if topic.definition.strip() else 'no type definition'

    def decode(self, raw: RawMessage) -> Any:
        """Return the message, to be read by attribute.

        Raises:
            InvalidInputError: Its type is not defined, or its bytes do not fit the type.
        """
        return self._decode(raw)[0]

    def to_cdr(self, raw: RawMessage, release: str) -> bytes:
        """Serialise a message of ROS 1, or of another ROS 2, as `release` (`jazzy`) defines it.

        Raises:
            InvalidInputError: It cannot be decoded, or a value does not fit the new type.
        """
        message, source = self._decode(raw)
        name = raw.topic.type_name
        if (key := (source, name, release)) not in self._targets:
            definitions = source.fielddefs | release_types(f'ros2_{release}').fielddefs
            self._targets[key] = store_of(name, definitions), {}
        target, plans = self._targets[key]
        try:
            migrated = migrate_message(source, target, name, name, plans, message)
            return bytes(target.serialize_cdr(migrated, name))
        except Exception as error:
            raise InvalidInputError('cannot be converted to this ROS') from error

    def _decode(self, raw: RawMessage) -> tuple[Any, Typestore]:
        topic = raw.topic
        for store in self._candidates(topic):
            read = store.deserialize_cdr if topic.encoding == 'cdr' else store.deserialize_ros1
            try:
                return read(raw.data, topic.type_name), store
            except Exception:  # The generated code raises whatever the bad bytes lead it to.
                continue
        raise InvalidInputError(self.why_not(topic) or DAMAGED)

    def _candidates(self, topic: BagTopic) -> Iterator[Typestore]:
        """Yield the topic's stores, loading each only when those before it have failed."""
        if topic not in self._stores:
            self._stores[topic] = [], candidate_stores(topic)
        loaded, rest = self._stores[topic]
        yield from loaded
        for store in rest:
            loaded.append(store)
            yield store
