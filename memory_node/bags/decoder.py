"""Deserialises a bag's messages, by the bag's own type definitions or by a ROS release's."""

import re
from collections.abc import Iterator
from functools import cache
from typing import Any

from rosbags.convert.converter import migrate_message
from rosbags.interfaces import Nodetype
from rosbags.interfaces.typing import Typesdict
from rosbags.typesys import Stores, get_types_from_idl, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

from memory_node.bags import ulog_file
from memory_node.bags.contents import ROS_ENCODINGS, BagTopic, RawMessage
from memory_node.errors import InvalidInputError

DAMAGED = 'damaged message'

# Between them these hold the layouts that the common types have had. Range, for one, grew in Iron.
_RELEASES = {
    'cdr': ('ros2_jazzy', 'ros2_humble', 'ros2_foxy', 'ros2_dashing', 'latest'),
    'ros1': ('ros1_noetic',),
}


class Decoder:
    """Deserialises by each topic's own definition, so two versions of a type can share a bag."""

    def __init__(self) -> None:
        self._stores: dict[BagTopic, tuple[list[Typestore], Iterator[Typestore]]] = {}
        self._targets: dict[tuple[Typestore, str, str], tuple[Typestore, dict[str, object]]] = {}

    def why_not(self, topic: BagTopic) -> str:
        """Return why no message of the topic can be deserialised, or '' if they can."""
        if topic.encoding == ulog_file.ENCODING:
            return ''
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
        if raw.topic.encoding == ulog_file.ENCODING:
            return ulog_file.decode(raw)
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
            self._targets[key] = _store_of(name, definitions), {}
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
            self._stores[topic] = [], _candidate_stores(topic)
        loaded, rest = self._stores[topic]
        yield from loaded
        for store in rest:
            loaded.append(store)
            yield store


@cache
def release_types(name: str) -> Typestore:
    """Return the standard types of a release such as `ros2_jazzy`, or else of the latest."""
    return get_typestore(next((store for store in Stores if store.value == name), Stores.LATEST))


def _candidate_stores(topic: BagTopic) -> Iterator[Typestore]:
    """Yield the stores that may fit a topic's messages: its own definition, then ROS's."""
    releases = _RELEASES.get(topic.encoding, ())
    if releases and (own := _recorded_store(topic, releases[0])):
        yield own
    for release in releases:
        if topic.type_name in release_types(release).fielddefs:
            yield release_types(release)


def _store_of(type_name: str, definitions: Typesdict) -> Typestore:
    """Make a store of one type and those that it is built from.

    Raises:
        KeyError: One of them is not defined.
    """
    needed: Typesdict = {}
    waiting = [type_name]
    while waiting:
        name = waiting.pop()
        if name in needed:
            continue
        needed[name] = definitions[name]
        for _, (kind, detail) in needed[name][1]:
            if kind in (Nodetype.ARRAY, Nodetype.SEQUENCE) and isinstance(detail[0], tuple):
                kind, detail = detail[0]
            if kind == Nodetype.NAME:
                waiting.append(str(detail))
    store = Typestore()
    store.register(needed)
    return store


def _recorded_store(topic: BagTopic, release: str) -> Typestore | None:
    if not topic.definition.strip():
        return None
    try:
        # Some recorders leave out the standard types that a definition refers to.
        return _store_of(topic.type_name, release_types(release).fielddefs | _parse(topic))
    except Exception:  # The parser and its code generator raise many kinds for a bad definition.
        return None


def _parse(topic: BagTopic) -> Typesdict:
    text = topic.definition.replace('\r\n', '\n')
    if not re.search(r'^\s*module\s+\w+\s*\{', text, re.MULTILINE):
        return get_types_from_msg(text, topic.type_name)
    types: Typesdict = {}
    for part in re.split(r'^=+\nIDL: .*\n', text, flags=re.MULTILINE):
        if part.strip():
            types |= get_types_from_idl(re.sub(r'^\s*#include.*', '', part, flags=re.MULTILINE))
    return types
