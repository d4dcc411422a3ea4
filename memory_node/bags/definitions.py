"""Message definitions, from a bag or from a ROS release, as `rosbags` type stores."""

import re
from collections.abc import Iterator
from functools import cache

from rosbags.interfaces import Nodetype
from rosbags.interfaces.typing import Typesdict
from rosbags.typesys import Stores, get_types_from_idl, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

from memory_node.bags.contents import BagTopic

# Between them these hold the layouts that the common types have had. Range, for one, grew in Iron.
_RELEASES = {
    'cdr': ('ros2_jazzy', 'ros2_humble', 'ros2_foxy', 'ros2_dashing', 'latest'),
    'ros1': ('ros1_noetic',),
}


@cache
def release_types(name: str) -> Typestore:
    """Return the standard types of a release such as `ros2_jazzy`, or else of the latest."""
    return get_typestore(next((store for store in Stores if store.value == name), Stores.LATEST))


def candidate_stores(topic: BagTopic) -> Iterator[Typestore]:
    """Yield the stores that may fit a topic's messages: its own definition, then ROS's."""
    releases = _RELEASES.get(topic.encoding, ())
    if releases and (own := _recorded_store(topic, releases[0])):
        yield own
    for release in releases:
        if topic.type_name in release_types(release).fielddefs:
            yield release_types(release)


def store_of(type_name: str, definitions: Typesdict) -> Typestore:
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
        return store_of(topic.type_name, release_types(release).fielddefs | _parse(topic))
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
