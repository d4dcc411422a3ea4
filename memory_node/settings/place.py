"""Settings of how the robot's place is known."""

from dataclasses import dataclass
from typing import Any

from memory_node import checks
from memory_node.errors import InvalidInputError
from memory_node.settings.setting import not_negative, setting


def _frame(name: str, value: Any) -> str:
    return checks.word(name, value).strip().lstrip('/')


def _named_frame(name: str, value: Any) -> str:
    if frame := _frame(name, value):
        return frame
    raise InvalidInputError(f'{name} must name a frame')


@dataclass(frozen=True, init=False)
class PlaceSettings:
    """A part of `Config`."""

    map_frame: str = setting('map', _named_frame, 'The tf frame that poses are stored in.')
    base_frame: str = setting(
        '',
        _frame,
        "The robot's tf frame. Empty means base_link, base_footprint or odometry's child frame.",
    )
    pose_max_age: float = setting(
        2.0, not_negative, 'An episode gets no pose if the nearest is more seconds away than this.'
    )
