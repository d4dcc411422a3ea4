"""What to do about a topic that looks useful and is not read, in a bag or on a live robot."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from memory_node.perception.actions.goal import STATUS
from memory_node.perception.topics import field_names

NO_USE = 'no use for'  # How `Perception.choose` begins its reason for a type that no sense reads

_CONTACT = re.compile(r'\b(bump(er)?s?|cliffs?|wheel ?drops?)\b')
_ALARM = re.compile(
    r'\b((e|emergency|safety|protective) ?stop(ped|s)?|emergency|errors?|faults?|alarms?'
    r'|hazards?)\b'
)
_COMMAND = re.compile(r'\b(cmd|command|request|reset|clear|set)\b')
_GENERIC = re.compile(r'(state|status|event|code|active|data|front|rear|left|right)s?')
_BOOKKEEPING = re.compile(r'\b(header|layout|(time ?)?stamp|time|(nano)?sec|seq|count(er)?|id)\b')
# Their types are measurements and commands, whatever the topic is called.
_NEVER_ALARMS = ('geometry_msgs', 'nav_msgs', 'sensor_msgs', 'tf2_msgs', 'visualization_msgs')
_MAX_RULES = 6
_MAX_TOPICS_NAMED = 3

# What shows that an action server was running: packages of types, topics, and loggers.
_SERVER_PACKAGES = ('nav2_msgs', 'dwb_msgs', 'moveit_msgs', 'opennav_docking_msgs')
_SERVER_TYPES = ('control_msgs/msg/JointTrajectoryControllerState',)
_SERVER_TOPICS = re.compile(r'.*/(plan|(global|local)_costmap/.*)')
_SERVER_LOGGERS = re.compile(
    r'(.*\.)?(bt_navigator|(controller|planner|behavior|docking)_server|waypoint_follower'
    r'|move_group|\w*trajectory_controller)'
)


def advise(
    unread: Mapping[str, str],
    types: Mapping[str, str],
    sample: Callable[[str], Any],
    *,
    live: bool,
) -> dict[str, str]:
    """Return what to do, by the topic or the package that it is about.

    Args:
        unread: The topics that are not read, each with the reason from `Perception.choose`. That
            is '' for one that would be read if its type were known.
        types: The type of each.
        sample: Gives a message of a topic, or None if its type is not known.
        live: Whether they are a running robot's, and not a bag's.
    """
    advice, unknown = {}, defaultdict(list)
    for topic, reason in sorted(unread.items()):
        type_name = types[topic]
        if reason and not (reason.startswith(NO_USE) and looks_like_an_alarm(topic, type_name)):
            continue
        if (message := sample(topic)) is None:
            unknown[type_name.partition('/')[0]].append(topic)
        elif reason and (remedy := _how_to_read(topic, type_name, message)):
            advice[topic] = f'{topic} may report contact or faults, and is not read. {remedy}'
    for package, topics in unknown.items():
        advice[package] = _how_to_define(package, topics, live=live)
        if any(unread[topic] for topic in topics):
            advice[package] += '. You will then be given a rule for it'
    return advice


def advise_on_actions(types: Mapping[str, str], loggers: Collection[str]) -> list[str]:
    """Return what to do if a ROS 2 bag shows an action server, but has none of its topics."""
    if any(topic.endswith(STATUS) for topic in types):
        return []
    traces = [
        topic
        for topic, type_name in sorted(types.items())
        if type_name.partition('/')[0] in _SERVER_PACKAGES
        or type_name in _SERVER_TYPES
        or _SERVER_TOPICS.fullmatch(topic)
    ]
    traces += [f'the log of {name}' for name in sorted(loggers) if _SERVER_LOGGERS.fullmatch(name)]
    if not traces:
        return []
    return [
        f'an action server was running ({_listed(traces)}), but the bag has no _action/status '
        'topics, so goals are missing, or known only from the log and without their steps. '
        'Record with: ros2 bag record --all --include-hidden-topics'
    ]


def looks_like_an_alarm(topic: str, type_name: str) -> bool:
    """Tell whether a topic's name or type suggests that it reports contact or faults."""
    if type_name.partition('/')[0] in _NEVER_ALARMS or '/msg/' not in type_name:
        return False
    name = _name_of(topic, type_name)
    return bool(_CONTACT.search(name) or _ALARM.search(name)) and not _COMMAND.search(name)


def _name_of(topic: str, type_name: str) -> str:
    """Return the words of the type and of the topic's own name, without its namespace."""
    parts = topic.split('/')
    own = parts[-2:] if _GENERIC.fullmatch(parts[-1]) else parts[-1:]
    return _words(' '.join([*own, type_name.rpartition('/')[2]]))


def _words(name: str) -> str:
    return ' '.join(re.findall(r'[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+', name)).lower()


def _how_to_read(topic: str, type_name: str, message: Any) -> str:
    """Return rules for a message's fields, or '' if it holds only measurements."""
    leaves = dict(_leaves(message))
    flags = [path for path, value in leaves.items() if isinstance(value, int | str | bytes)]
    numbers = [path for path, value in leaves.items() if isinstance(value, float)]
    if flags:
        # What true or 2 means is the driver's to say, so no names are guessed for the values.
        flags.sort(key=lambda path: not _ALARM.search(_words(path)))
        return f'To record it, add this to the parameters: {_rules("states", topic, flags)}'
    if numbers and _CONTACT.search(_name_of(topic, type_name)):
        return (
            f'To record it, add this to the parameters: {_rules("watch", topic, numbers, z="5.0")}'
        )
    if numbers:  # Such as a controller's tracking error
        return ''
    return 'It has no single value for a rule: see docs/sensors.md#translators'


def _leaves(message: Any, prefix: str = '') -> Iterator[tuple[str, Any]]:
    for name in field_names(message):
        if _BOOKKEEPING.search(_words(name)) and not _ALARM.search(_words(name)):
            continue
        value = getattr(message, name)
        if field_names(value):
            yield from _leaves(value, f'{prefix}{name}.')
        else:
            yield prefix + name, value.item() if isinstance(value, np.generic) else value


def _rules(setting: str, topic: str, paths: Sequence[str], **more: str) -> str:
    """Write a rule for each field, as one line of YAML that both ROS and memctl read."""
    rules, name = [], topic.replace("'", "''")
    for path in paths[:_MAX_RULES]:
        subject = ' '.join(re.findall(r'[^\W_]+', topic if len(paths) == 1 else f'{topic} {path}'))
        keys = {'topic': f"'{name}'", 'field': f"'{path}'", 'subject': f"'{subject}'"} | more
        pairs = ', '.join(f'{key}: {value}' for key, value in keys.items())
        rules.append(f'{subject.replace(" ", "_")}: {{{pairs}}}')
    return f'{setting}: {{{", ".join(rules)}}}'


def _how_to_define(package: str, topics: Sequence[str], *, live: bool) -> str:
    if live:
        return (
            f'cannot read {_listed(topics)}: the type is not installed. Install {package}, or '
            'source the workspace that has it, and restart the node'
        )
    return (
        f'cannot read {_listed(topics)}: the bag does not define the type. Source a workspace '
        f'that has {package} (docs/bags.md#types-without-a-definition), and ingest again'
    )


def _listed(names: Sequence[str]) -> str:
    more = len(names) - _MAX_TOPICS_NAMED
    return ', '.join(names[:_MAX_TOPICS_NAMED]) + (f' and {more} more' if more > 0 else '')
