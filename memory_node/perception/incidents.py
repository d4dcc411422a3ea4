"""A failure or a severe event gets the frames, the sensors and the sound from around it."""

from collections import deque
from dataclasses import dataclass, field

from memory_node import images, signals
from memory_node.draft import goal_key
from memory_node.images import IMAGE
from memory_node.perception.audio import Microphones
from memory_node.perception.incident_frames import IncidentFrames, Shot
from memory_node.perception.incident_window import IncidentWindow
from memory_node.perception.outbox import Sighting
from memory_node.perception.ration import Ration
from memory_node.perception.scene import Offer, Reader, Scene, Sense

_Attachments = dict[str, tuple[bytes, str]]
_NOTICED_WITHIN = 3.0  # An event may be made this long after its moment.
_LATENCY = 0.3
_GOALS_KEPT = 256
_GATHERED = (signals.WINDOW, 'frame /')
_MOST_FRAME_BYTES = 4 * 2**20  # Each of before and after


@dataclass(eq=False)
class _Incident:
    sighting: Sighting
    moment: float
    severe: bool
    own: frozenset[str]  # The attachments that it came with
    has_image: bool
    shots: set[Shot] = field(default_factory=set)
    sent: dict[str, int] = field(default_factory=dict)  # The size of each signal as last stored


class Incidents(Sense):
    """Attaches what came before at once, and what came after when it has passed."""

    def __init__(self, scene: Scene) -> None:
        super().__init__(scene)
        config = scene.config
        kept = config.incident_before + max(config.incident_after + 1, _NOTICED_WITHIN)
        self._frames = IncidentFrames(config, kept)
        self._window = IncidentWindow(scene, kept)
        self._microphones = Microphones(scene, kept)
        self._open: list[_Incident] = []
        self._goals: deque[str] = deque(maxlen=_GOALS_KEPT)
        self._in_full = Ration(burst=8, period=10.0)
        self._image_only = Ration(burst=20, period=2.0)
        self._vibrations = Ration(burst=8, period=10.0)
        scene.on_frame.append(self._frames.add)
        scene.on_sighting.append(self._notice)

    def readers(self, offer: Offer) -> list[Reader] | str:
        """Take the small sensors and the microphones."""
        return self._window.readers(offer) or self._microphones.readers(offer)

    def tick(self) -> None:
        """Complete the incidents whose seconds after have passed."""
        over = self.scene.now - self.scene.config.incident_after - _LATENCY
        for incident in [one for one in self._open if one.moment <= over]:
            self._open.remove(incident)
            self._amend(incident)
        self._window.trim()

    def settle(self) -> None:
        """Attach what has come so far. The rest follows if the input goes on."""
        for incident in self._open:
            self._amend(incident)

    def _notice(self, sighting: Sighting) -> None:
        fields, now, severe = sighting.fields, self.scene.now, sighting.is_incident
        if not severe and 'vibration' not in (fields.get('labels') or ()):
            return
        if 'goal_id' in fields:
            if (goal := goal_key(fields['goal_id'])) in self._goals:
                return
            self._goals.append(goal)
            known = self.scene.outbox.stored_goal(fields['goal_id'])
            if known and any(name.startswith(_GATHERED) for name in known.attachments):
                return  # By an earlier run, as when a bag is read again
        own = dict(fields.get('attachments') or {})
        has_image = IMAGE in own or fields.get('image') is not None
        moment = fields.get('last_seen') or sighting.stamp
        incident = _Incident(sighting, moment, severe, frozenset(own), has_image)
        if (self._in_full if severe else self._vibrations).take(now):
            self._open.append(incident)
            added = self._gather(incident)
        elif severe and self._image_only.take(now):
            added = self._image(incident, self._frames.between(*self._span(incident)))
        else:
            return
        if added:
            # The image goes in as an attachment, so that it does not decide the episode's key.
            fields['attachments'] = added | own

    def _amend(self, incident: _Incident) -> None:
        sighting = incident.sighting
        if (sighting.waiting or sighting.id) and (added := self._gather(incident)):
            self.scene.outbox.amend(sighting, attachments=added)

    def _span(self, incident: _Incident) -> tuple[float, float]:
        config = self.scene.config
        return incident.moment - config.incident_before, incident.moment + config.incident_after

    def _gather(self, incident: _Incident) -> _Attachments:
        """Return what the incident does not have yet."""
        start, end = self._span(incident)
        added = self._pictures(incident) if incident.severe else {}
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

    def _pictures(self, incident: _Incident) -> _Attachments:
        shots = self._frames.between(*self._span(incident))
        added, size = self._image(incident, shots), 0
        for shot in sorted(shots, key=lambda shot: abs(shot.time - incident.moment)):
            if shot not in incident.shots and size < _MOST_FRAME_BYTES:
                incident.shots.add(shot)
                size += len(shot.jpeg())
                name = f'frame {shot.topic[-200:]} {shot.time - incident.moment:+.2f}s'
                added[name] = (shot.jpeg(), images.JPEG)
        return added

    def _image(self, incident: _Incident, shots: list[Shot]) -> _Attachments:
        if incident.has_image or not shots:
            return {}
        nearest = min(shots, key=lambda shot: abs(shot.time - incident.moment))
        incident.has_image = True
        incident.shots.add(nearest)
        return {IMAGE: (nearest.jpeg(), images.JPEG)}
