"""Attaches the frames, sensor data and audio from around a failure or a severe event."""

from collections import deque
from dataclasses import dataclass, field
from typing import Any

from memory_node import images, signals
from memory_node.config import Config
from memory_node.draft import goal_key
from memory_node.images import IMAGE
from memory_node.perception.camera.decoding import as_jpeg
from memory_node.perception.clocks import RecentBuffer
from memory_node.perception.incidents.audio import Microphones
from memory_node.perception.incidents.merging import Merger
from memory_node.perception.incidents.window import IncidentWindow
from memory_node.perception.pending import PendingEpisode
from memory_node.perception.sense import PerceptionContext, Sense, TopicReader
from memory_node.perception.topics import TopicInfo
from memory_node.token_bucket import TokenBucket

_Attachments = dict[str, tuple[bytes, str]]
_MAX_EVENT_DELAY = 3.0  # An event may be made this long after its moment.
_LATENCY = 0.3
_MAX_GOALS = 256
_GATHERED = (signals.WINDOW, 'frame /')
_MAX_FRAME_BYTES = 4 * 2**20  # Each of before and after

_MIN_FRAME_PERIOD = 0.49
_MAX_FRAMES = 10  # Of one camera in one incident
_MAX_CAMERAS = 4
_MAX_RAW_FRAME_BYTES = 3 * 2**20
_MAX_BUFFER_BYTES = 48 * 2**20


class _Frame:
    """One frame of one camera, encoded only if it is needed."""

    def __init__(self, topic: str, time: float, message: Any, max_side: int) -> None:
        self.topic = topic
        self.time = time
        self._message = message
        self._max_side = max_side
        self._jpeg = b''

    def jpeg(self) -> bytes:
        """Return the frame as it is stored."""
        if not self._jpeg:
            self._jpeg = as_jpeg(self._message, self._max_side, fast=True)
            self._message = None
        return self._jpeg


@dataclass(eq=False)
class _Incident:
    episode: PendingEpisode
    moment: float
    severe: bool
    own: frozenset[str]  # The attachments that it came with
    has_image: bool
    frames: set[_Frame] = field(default_factory=set)
    sent: dict[str, int] = field(default_factory=dict)  # The size of each signal as last stored


class Incidents(Sense):
    """Attaches the seconds before at once, and the seconds after when they have passed."""

    def __init__(self, context: PerceptionContext) -> None:
        super().__init__(context)
        config = context.config
        kept = config.incident_before + max(config.incident_after + 1, _MAX_EVENT_DELAY)
        self._frames = _FrameBuffers(config, kept)
        self._window = IncidentWindow(context, kept)
        self._microphones = Microphones(context, kept)
        self._open: list[_Incident] = []
        self._goals: deque[str] = deque(maxlen=_MAX_GOALS)
        self._full_limit = TokenBucket(capacity=8, period=10.0)
        self._image_limit = TokenBucket(capacity=20, period=2.0)
        self._vibration_limit = TokenBucket(capacity=8, period=10.0)
        context.on_frame.append(self._frames.add)
        context.on_episode += [Merger(context).add, self._on_episode]

    def readers(self, info: TopicInfo) -> list[TopicReader] | str:
        """Read the low-bandwidth sensors and the microphones."""
        return self._window.readers(info) or self._microphones.readers(info)

    def tick(self) -> None:
        """Complete the incidents whose seconds after have passed."""
        over = self.context.now - self.context.config.incident_after - _LATENCY
        for incident in [one for one in self._open if one.moment <= over]:
            self._open.remove(incident)
            self._amend(incident)
        self._window.trim()

    def flush(self) -> None:
        """Attach what has come so far. The rest follows if the input goes on."""
        for incident in self._open:
            self._amend(incident)

    def _on_episode(self, episode: PendingEpisode) -> None:
        fields, now, severe = episode.fields, self.context.now, episode.is_incident
        if not severe and 'vibration' not in (fields.get('labels') or ()):
            return
        if 'goal_id' in fields:
            if (goal := goal_key(fields['goal_id'])) in self._goals:
                return
            self._goals.append(goal)
            known = self.context.pending.stored_goal(fields['goal_id'])
            if known and any(name.startswith(_GATHERED) for name in known.attachments):
                return  # By an earlier run, as when a bag is read again
        own = dict(fields.get('attachments') or {})
        has_image = IMAGE in own or fields.get('image') is not None
        moment = fields.get('last_seen') or episode.stamp
        incident = _Incident(episode, moment, severe, frozenset(own), has_image)
        if (self._full_limit if severe else self._vibration_limit).take(now):
            self._open.append(incident)
            added = self._gather(incident)
        elif severe and self._image_limit.take(now):
            added = self._main_image(incident, self._frames.between(*self._span(incident)))
        else:
            return
        if added:
            # The image goes in as an attachment, so that it does not decide the episode's key.
            fields['attachments'] = added | own

    def _amend(self, incident: _Incident) -> None:
        episode = incident.episode
        if (episode.waiting or episode.id) and (added := self._gather(incident)):
            self.context.pending.amend(episode, attachments=added)

    def _span(self, incident: _Incident) -> tuple[float, float]:
        config = self.context.config
        return incident.moment - config.incident_before, incident.moment + config.incident_after

    def _gather(self, incident: _Incident) -> _Attachments:
        """Return what the incident does not have yet."""
        start, end = self._span(incident)
        added = self._frame_attachments(incident) if incident.severe else {}
        window = self._window.between(start, end, incident.moment)
        audio = self._microphones.between(start, end) if incident.severe else None
        for name, data, media_type in (
            (signals.WINDOW, window, signals.WINDOW_TYPE),
            (signals.AUDIO, audio, signals.WAV),
        ):
            if data and name not in incident.own and len(data) > incident.sent.get(name, 0):
                incident.sent[name] = len(data)
                added[name] = (data, media_type)
        return added

    def _frame_attachments(self, incident: _Incident) -> _Attachments:
        frames = self._frames.between(*self._span(incident))
        added, size = self._main_image(incident, frames), 0
        for frame in sorted(frames, key=lambda frame: abs(frame.time - incident.moment)):
            if frame not in incident.frames and size < _MAX_FRAME_BYTES:
                incident.frames.add(frame)
                size += len(frame.jpeg())
                name = f'frame {frame.topic[-200:]} {frame.time - incident.moment:+.2f}s'
                added[name] = (frame.jpeg(), images.JPEG)
        return added

    def _main_image(self, incident: _Incident, frames: list[_Frame]) -> _Attachments:
        if incident.has_image or not frames:
            return {}
        nearest = min(frames, key=lambda frame: abs(frame.time - incident.moment))
        incident.has_image = True
        incident.frames.add(nearest)
        return {IMAGE: (nearest.jpeg(), images.JPEG)}


class _FrameBuffers:
    """A ring buffer for each camera, of about two frames a second."""

    def __init__(self, config: Config, seconds_kept: float) -> None:
        span = config.incident_before + config.incident_after
        self._period = max(_MIN_FRAME_PERIOD, span / _MAX_FRAMES - 0.01)
        self._count = int(seconds_kept / self._period) + 1
        self._max_side = config.keyframe_max_side
        self._rings: dict[str, RecentBuffer[_Frame]] = {}
        self._latest: dict[str, _Frame] = {}

    def add(self, topic: str, time: float, message: Any) -> None:
        """Buffer a frame that is known to decode."""
        frame = self._latest[topic] = _Frame(topic, time, message, self._max_side)
        if topic not in self._rings:
            self._rings[topic] = RecentBuffer(self._count, _MAX_BUFFER_BYTES)
        if not self._rings[topic].has_reached(time - self._period):
            size = len(message.data)
            kept = size if size <= _MAX_RAW_FRAME_BYTES else len(frame.jpeg())
            self._rings[topic].add(time, frame, kept)

    def between(self, start: float, end: float) -> list[_Frame]:
        """Return the rings' frames, and each camera's newest."""
        cameras = []
        for topic, ring in sorted(self._rings.items()):
            frames = [frame for _, frame in ring.between(start, end)]
            latest = self._latest[topic]
            if start <= latest.time <= end and latest not in frames:
                frames.append(latest)
            if frames:
                cameras.append(frames)
        return [frame for frames in cameras[:_MAX_CAMERAS] for frame in frames]
