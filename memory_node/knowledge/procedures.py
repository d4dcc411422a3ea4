"""Stored procedures: which to offer, and at what level."""

from collections.abc import Mapping
from typing import Any

from memory_node import checks
from memory_node.advice import LEVELS, Procedure
from memory_node.episode import Episode
from memory_node.knowledge.ground import Ground


def offered(
    ground: Ground, subject: str, failure: str, namespaces: tuple[str, ...]
) -> list[Procedure]:
    """Return the procedures for a subject, for the words of a failure, or both; best first."""
    return []


def of_episode(ground: Ground, episode: Episode) -> Procedure:
    """Return the procedure that an episode holds."""
    return Procedure(episode.id, episode.subject, '', [], [], [], 0, 0, LEVELS[0], {}, [], '')


def approval(
    ground: Ground, episode: Episode, level: str, bounds: Mapping[str, str]
) -> dict[str, Any]:
    """Return the amendment that records an operator's grant."""
    return {'attributes': {'approval': checks.choice('level', level, LEVELS)}}
