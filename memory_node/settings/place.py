"""Settings of how the robot's place is known."""

from dataclasses import dataclass

from memory_node.settings.setting import not_negative, setting


@dataclass(frozen=True, init=False)
class PlaceSettings:
    """A part of `Config`."""

    pose_max_age: float = setting(
        2.0, not_negative, 'An episode gets no pose if the nearest is more seconds away than this.'
    )
