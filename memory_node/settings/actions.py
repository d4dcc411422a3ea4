"""Settings of watched actions."""

from dataclasses import dataclass
from typing import Any

from memory_node import checks
from memory_node.errors import InvalidInputError
from memory_node.settings.setting import lines, setting


def subjects_of(entries: tuple[str, ...]) -> dict[str, str]:
    """Return the subject that each `action=subject` entry gives, by the action's full name."""
    pairs = (entry.partition('=') for entry in entries)
    return {'/' + action.strip().strip('/'): subject.strip() for action, _, subject in pairs}


def _entries(name: str, value: Any) -> tuple[str, ...]:
    entries = lines(name, value)
    for action, subject in subjects_of(entries).items():
        if action == '/' or ' ' in action or not checks.word(f'a subject in {name}', subject):
            raise InvalidInputError(
                f"each of {name} must read like '/dock_robot=dock', not {checks.shown(action)}"
            )
    return entries


@dataclass(frozen=True, init=False)
class ActionSettings:
    """A part of `Config`."""

    actions: tuple[str, ...] = setting(
        (),
        _entries,
        "The subject of an action's goals, such as /dock_robot=dock or */dock_robot=dock.",
    )
