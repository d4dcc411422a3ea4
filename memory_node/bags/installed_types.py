"""Definitions from the sourced workspaces, for the types that a bag does not define.

rosbag2 on Humble writes none into its SQLite files.
"""

import os
import re
from dataclasses import replace
from pathlib import Path

from memory_node.bags.contents import BagTopic

_TYPE = re.compile(r'(\w+)/(?:msg/(\w+)|action/(\w+)_FeedbackMessage)')
# The type of a field, if it is a message: only those begin with a capital.
_NESTED = re.compile(r'^[ \t]*(?:(\w+)/(?:msg/)?)?([A-Z]\w*)', re.MULTILINE)
_SEPARATOR = '\n' + '=' * 80 + '\nMSG: '


def with_installed_definition(topic: BagTopic) -> BagTopic:
    """Return a topic with its type's installed definition, or as it is if there is none."""
    if topic.encoding != 'cdr' or not (match := _TYPE.fullmatch(topic.type_name)):
        return topic
    package, message, action = match.groups()
    nested: dict[str, str] = {}
    if message:
        text = _read(f'{package}/msg/{message}.msg')
    else:
        parts = re.split(r'(?m)^---.*$', _read(f'{package}/action/{action}.action') or '')
        if len(parts) != 3:
            return topic
        nested[f'{package}/{action}_Feedback'] = parts[2]
        _add_nested(parts[2], package, nested)
        text = f'unique_identifier_msgs/UUID goal_id\n{package}/{action}_Feedback feedback'
    if text is None:
        return topic
    _add_nested(text, package, nested)
    sections = (f'{name}\n{body}' for name, body in nested.items())
    return replace(topic, definition=_SEPARATOR.join([text, *sections]))


def _add_nested(text: str, package: str, nested: dict[str, str]) -> None:
    """Add the types that a definition uses. The decoder knows the standard ones that are absent."""
    for other, name in _NESTED.findall(text):
        owner = other or package
        if f'{owner}/{name}' not in nested and (body := _read(f'{owner}/msg/{name}.msg')):
            nested[f'{owner}/{name}'] = body
            _add_nested(body, owner, nested)


def _read(file: str) -> str | None:
    for prefix in filter(None, os.environ.get('AMENT_PREFIX_PATH', '').split(os.pathsep)):
        try:
            return Path(prefix, 'share', file).read_text(errors='replace')
        except OSError:
            continue
    return None
