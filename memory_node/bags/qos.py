"""The quality of service that a topic was published with."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

import yaml


@dataclass(frozen=True)
class Qos:
    """The two policies that decide whether a subscriber matches. `latched` is transient local."""

    reliable: bool = True
    latched: bool = False


def strongest(offers: Iterable[Qos]) -> Qos:
    """Return the one offer that suits every subscriber that any of `offers` suited."""
    offers = list(offers) or [Qos()]
    return Qos(any(qos.reliable for qos in offers), any(qos.latched for qos in offers))


@lru_cache(maxsize=256)
def parse_qos(text: str) -> Qos:
    """Read rosbag2's `offered_qos_profiles`. What cannot be read gets ROS's defaults."""
    try:
        profiles = yaml.safe_load(text)
    except (yaml.YAMLError, ValueError):
        return Qos()
    # Policies are rmw's numbers up to Iron, and names from Jazzy on.
    return strongest(
        Qos(
            reliable=profile.get('reliability') not in (2, 'best_effort'),
            latched=profile.get('durability') in (1, 'transient_local'),
        )
        for profile in (profiles if isinstance(profiles, list) else [])
        if isinstance(profile, dict)
    )
