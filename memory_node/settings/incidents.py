"""Settings of incidents and sounds."""

from dataclasses import dataclass
from functools import partial

from memory_node import checks
from memory_node.settings.setting import path, setting

SPECTRUM = 'spectrum'
_span = partial(checks.number, low=0, high=30)


@dataclass(frozen=True, init=False)
class IncidentSettings:
    """A part of `Config`."""

    incident_before: float = setting(
        3.0, _span, 'The seconds of frames, sensors and sound kept from before an incident.'
    )
    incident_after: float = setting(
        2.0, _span, 'The seconds of frames, sensors and sound kept from after an incident.'
    )
    audio_model: str = setting(
        SPECTRUM, path, 'What embeds sound: spectrum, a name in model_dir, or a manifest.'
    )
    vibration_model: str = setting(
        SPECTRUM, path, 'What embeds vibration: spectrum, a name in model_dir, or a manifest.'
    )
