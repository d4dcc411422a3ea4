"""Settings from --config and --set."""

from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

import yaml

from memory_node import validation
from memory_node.config import NODE_SETTINGS, Config, values
from memory_node.errors import InvalidInputError

_SECTION = 'ros__parameters'


def load(file: str | None, assignments: Sequence[str]) -> tuple[Config, str]:
    """Return the settings, and the store if they name one."""
    given = _from_file(Path(file)) if file else {}
    for assignment in assignments:
        name, equals, value = assignment.partition('=')
        if not equals:
            raise InvalidInputError(f'--set takes NAME=VALUE, not {assignment!r}')
        given[name.strip()] = _from_command_line(name.strip(), value)
    given = values.as_meant(given, fields(Config))
    store = validation.text('store', given.get('store') or '')
    return Config(**{k: v for k, v in given.items() if k not in NODE_SETTINGS}), store


def _from_command_line(name: str, value: str) -> Any:
    defaults = {setting.name: setting.default for setting in fields(Config)}
    if isinstance(defaults.get(name, ''), str):
        return value
    if isinstance(defaults[name], tuple) and not value.startswith('['):
        return [value] if value.startswith('{') else [item.strip() for item in value.split(',')]
    return _parse(value, f'--set {name}')


def _from_file(file: Path) -> dict[str, Any]:
    """Read a ROS parameter file, or a plain map of settings."""
    try:
        content = _parse(file.read_bytes(), str(file)) or {}
    except OSError as error:
        raise InvalidInputError(f'cannot read {file}: {error.strerror}') from None
    if not isinstance(content, dict):
        raise InvalidInputError(f'{file} must map names to values')
    sections = _sections(content, '')
    if sections:
        ours = [p for name, p in sections.items() if name.endswith(('*', 'memory_node'))]
        if not ours and len(sections) > 1:
            raise InvalidInputError(f'{file} has no parameters for memory_node or /**')
        content = {k: v for part in ours or sections.values() for k, v in part.items()}
    return {str(n): value for n, value in content.items() if not str(n).startswith(values.ROS_OWN)}


def _sections(content: dict[Any, Any], path: str) -> dict[str, dict[Any, Any]]:
    found = {}
    for name, value in content.items():
        if name == _SECTION and isinstance(value or {}, dict):
            found[path] = value or {}
        elif name != _SECTION and str(name).replace('_', '') == _SECTION.replace('_', ''):
            raise validation.unknown('section', name, [_SECTION])
        elif isinstance(value, dict):
            found |= _sections(value, f'{path}/{name}')
    return found


def _parse(text: str | bytes, source: str) -> Any:
    try:
        return yaml.safe_load(text)
    except yaml.YAMLError as error:
        raise InvalidInputError(f'{source} is not YAML: {" ".join(str(error).split())}') from None
