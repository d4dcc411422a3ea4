"""Each camera's frames of the last seconds, a couple a second, encoded only if one is needed."""

from typing import Any

from memory_node.config import Config
from memory_node.perception.frame_files import as_jpeg
from memory_node.perception.recent import Recent

_LEAST_PERIOD = 0.49
_MOST_FRAMES = 10  # Of one camera in one incident
_MOST_CAMERAS = 4
_LARGEST_KEPT_WHOLE = 3 * 2**20
_MOST_BYTES = 48 * 2**20


class Shot:
    """One frame of one camera."""

    def __init__(self, topic: str, time: float, message: Any, longest_side: int) -> None:
        self.topic = topic
        self.time = time
        self._message = message
        self._longest_side = longest_side
        self._jpeg = b''

    def jpeg(self) -> bytes:
        """Return it as it is stored."""
        if not self._jpeg:
            self._jpeg = as_jpeg(self._message, self._longest_side, hasty=True)
            self._message = None
        return self._jpeg


class IncidentFrames:
    """A ring for each camera."""

    def __init__(self, config: Config, seconds_kept: float) -> None:
        span = config.incident_before + config.incident_after
        self._period = max(_LEAST_PERIOD, span / _MOST_FRAMES - 0.01)
        self._count = int(seconds_kept / self._period) + 1
        self._longest_side = config.keyframe_max_side
        self._rings: dict[str, Recent[Shot]] = {}
        self._latest: dict[str, Shot] = {}

    def add(self, topic: str, time: float, message: Any) -> None:
        """Take in a frame that could be decoded."""
        shot = self._latest[topic] = Shot(topic, time, message, self._longest_side)
        if topic not in self._rings:
            self._rings[topic] = Recent(self._count, _MOST_BYTES)
        if not self._rings[topic].has_reached(time - self._period):
            size = len(message.data)
            kept = size if size <= _LARGEST_KEPT_WHOLE else len(shot.jpeg())
            self._rings[topic].add(time, shot, kept)

    def between(self, start: float, end: float) -> list[Shot]:
        """Return the rings' frames, and each camera's newest."""
        cameras = []
        for topic, ring in sorted(self._rings.items()):
            shots = [shot for _, shot in ring.between(start, end)]
            latest = self._latest[topic]
            if start <= latest.time <= end and latest not in shots:
                shots.append(latest)
            if shots:
                cameras.append(shots)
        return [shot for shots in cameras[:_MOST_CAMERAS] for shot in shots]
