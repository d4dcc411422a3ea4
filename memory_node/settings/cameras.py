"""Settings of keyframes and detections."""

from dataclasses import dataclass
from functools import partial

from memory_node import checks
from memory_node.settings.setting import not_negative, setting, share


@dataclass(frozen=True, init=False)
class CameraSettings:
    """A part of `Config`."""

    keyframe_change: float = setting(
        0.01, share, 'The share of the view that must change for a still camera to keep a frame.'
    )
    keyframe_distance: float = setting(
        1.0, not_negative, 'The metres that the robot moves between keyframes.'
    )
    keyframe_angle_deg: float = setting(
        30.0, not_negative, 'The degrees that the robot turns between keyframes.'
    )
    keyframe_interval: float = setting(
        0.5,
        not_negative,
        'The seconds between two keyframes of one camera, unless the view changes all at once.',
    )
    keyframe_max_side: int = setting(
        640,
        partial(checks.integer, low=32, high=8192),
        'Keyframes are scaled down to this many pixels on their longer side.',
    )
    detection_min_score: float = setting(0.5, share, 'Detections with a lower score are dropped.')
    max_backlog: int = setting(
        100,
        partial(checks.integer, low=1),
        'Keyframes are taken more rarely as the number that wait to be embedded nears this.',
    )
