"""Reading memctl's settings from --config and --set."""

import io
from collections.abc import Iterator, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

import yaml

from memory_node import validation
from memory_node.config import Config, from_parameters, values
from memory_node.config.memory import without_password
from memory_node.errors import InvalidInputError

_SECTION = 'ros__parameters'

_Keys = tuple[str, ...]


def load(file: str | None, assignments: Sequence[str]) -> tuple[Config, str]:
    """Return the settings, and the store if they name one."""
    given = _from_file(Path(file)) if file else {}
    for assignment in assignments:
        name, equals, value = assignment.partition('=')
        if not equals:
            raise InvalidInputError(f'--set takes NAME=VALUE, not {without_password(assignment)!r}')
        given |= _from_command_line(name.strip(), value)
    given = values.coerce(given, fields(Config))
    return from_parameters(given), validation.text('store', given.get('store') or '')


def _from_command_line(name: str, value: str) -> dict[str, Any]:
    default = {setting.name: setting.default for setting in fields(Config)}.get(name, '')
    if isinstance(default, tuple) and not value.startswith('['):
        return {name: value}
    if isinstance(default, str) and not ('.' in name and value.startswith(('[', '{'))):
        return {name: value}
    return {'.'.join((name, *keys)): leaf for keys, leaf in _parse(value, f'--set {name}')}


def _from_file(file: Path) -> dict[str, Any]:
    """Read a ROS parameter file, or a plain map of settings."""
    try:
        leaves = _parse(file.read_bytes(), str(file))
    except OSError as error:
        raise InvalidInputError(f'cannot read {file}: {error.strerror}') from None
    sections = _sections(leaves, file)
    ours = [node for node in sections if node.endswith(('*', 'memory_node'))]
    if not ours and len(sections) > 1:
        raise InvalidInputError(f'{file} has no parameters for memory_node or /**')
    named = [node for node in ours if '/' in node and '*' not in node]
    if any(sections[node] != sections[named[0]] for node in named):
        raise InvalidInputError(
            f'{file} has different parameters for {" and ".join(named)}; give a file with only one'
        )
    given = {name: value for node in ours or sections for name, value in sections[node].items()}
    return {name: value for name, value in given.items() if not name.startswith(values.ROS_OWN)}


def _sections(leaves: list[tuple[_Keys, Any]], file: Path) -> dict[str, dict[str, Any]]:
    """Return each node's parameters by their dotted names. A plain map is the node ''."""
    all_keys = {key for keys, _ in leaves for key in keys}
    for key in all_keys - {_SECTION}:
        if key.replace('_', '') == _SECTION.replace('_', ''):
            raise validation.unknown('section', key, [_SECTION])
    sections: dict[str, dict[str, Any]] = {}
    for keys, value in leaves:
        node = ''
        if _SECTION in keys:
            depth = keys.index(_SECTION)
            node, keys = '/'.join(keys[:depth]).lstrip('/'), keys[depth + 1 :]
        elif _SECTION in all_keys:
            if keys[-1] in Config.__dataclass_fields__ or keys[-1] == 'store':
                raise InvalidInputError(f'{file}: indent {keys[-1]} so that it is under {_SECTION}')
            continue
        section, name = sections.setdefault(node, {}), '.'.join(keys)
        if name in section and name.startswith(values.RULE_PREFIXES):
            raise InvalidInputError(f'{file} gives {name} twice; each rule needs a name of its own')
        if name:
            section[name] = value
        elif value:
            raise InvalidInputError(f'{file} must map names to values')
    return sections


def _parse(text: str | bytes, source: str) -> list[tuple[_Keys, Any]]:
    """Return each value in a YAML document with the keys that lead to it.

    As in ROS, keys stay as they are written (`on`, `1` and `true` differ), and maps that share a
    key are merged.
    """

    def walk(node: yaml.Node, keys: _Keys) -> Iterator[tuple[_Keys, Any]]:
        if not isinstance(node, yaml.MappingNode):
            is_date = node.tag.endswith(':timestamp')  # ROS leaves it a string.
            yield keys, node.value if is_date else loader.construct_object(node, deep=True)
            return
        own = [pair for pair in node.value if pair[0].value != '<<']
        loader.flatten_mapping(node)
        for key, value in node.value:
            if (key, value) in own or all(key.value != other.value for other, _ in own):
                yield from walk(value, (*keys, str(loader.construct_scalar(key))))

    try:
        # Of a stream, an error quotes no line, which may have a password.
        loader = yaml.SafeLoader(io.BytesIO(text) if isinstance(text, bytes) else io.StringIO(text))
        root = loader.get_single_node()
        return list(walk(root, ())) if root else []
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        raise InvalidInputError(f'{source} is not YAML: {" ".join(str(error).split())}') from None
