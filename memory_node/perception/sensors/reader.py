"""What the readers of measuring sensors share: duplicates, and notes of the sensor's own faults."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from memory_node.geometry import Pose, distance
from memory_node.perception.pending import PendingEpisode
from memory_node.perception.sense import PerceptionContext, TopicReader
from memory_node.perception.sensors.events import NOTABLE, Buffered, RepeatCounter, bad_event
from memory_node.perception.sensors.witnesses import Witnesses
from memory_node.transform import angle_between

DUPLICATE = 'another topic has the same sensor'
SILENT, FROZEN = 'silent', 'frozen'
FAULT_AFTER = 4.9  # The seconds for which readings must be wrong to make a fault
_DUPLICATE_TIMEOUT = 2.0
_LOG_PERIOD = 0.5
_SAME_FAULT_WITHIN = 3600.0
_SAME_SILENCE_WITHIN = 300.0  # Where a signal was lost matters, so a later loss is a new note.


class SensorReader(Buffered, TopicReader):
    """Reads a sensor that measures all the time. Its episodes wait in its `parts`.

    Attributes:
        subject: The subject of the notes about the sensor itself.
        noun: What their text calls it.
        min_silence: The fewest seconds without a message that count as silence.
        received: The count of its messages, which `read` must keep.
    """

    subject = noun = ''
    min_silence = 5.0

    def __init__(self, topic: str, context: PerceptionContext, witnesses: Witnesses) -> None:
        super().__init__(topic, context)
        self.received = 0
        self.faults = FaultNotes(self, witnesses)
        self.parts: list[Buffered] = [self.faults]
        self.duplicates: list[SensorReader] = []
        self._frame = ''
        self._heard = self._logged = -math.inf

    def find_duplicates(self, others: Iterable['SensorReader']) -> None:
        """Find the readers that may have the same sensor, as /scan and /scan_filtered do."""
        mine = _words(self.topic)
        for other in others:
            theirs = _words(other.topic)
            if type(other) is type(self) and (mine < theirs or theirs < mine):
                self.duplicates.append(other)
                other.duplicates.append(self)

    def is_duplicate(self, message: Any) -> bool:
        """Tell whether another of those readers is getting this message's frame id already."""
        frame, now = getattr(getattr(message, 'header', None), 'frame_id', ''), self.context.now
        for duplicate in self.duplicates:
            if frame and duplicate._frame == frame and now - duplicate._heard < _DUPLICATE_TIMEOUT:  # noqa: SLF001
                return True
        self._frame, self._heard = frame, now
        return False

    def log_heard(self, sense: str) -> None:
        """Log that a sense works, so that 'no event' can be told from 'no sensor'."""
        if (now := self.context.now) - self._logged >= _LOG_PERIOD:
            self._logged = now
            self.context.writer().hear(sense, now)

    def fall_silent(self, since: float) -> None:
        """Note that no message has come since then, though other topics went on."""
        self.faults.begin(SILENT, since, 'fell silent')

    def _parts(self) -> Iterable[Buffered]:
        return self.parts


def _words(topic: str) -> set[str]:
    return set(re.findall(r'[a-z0-9]+', topic.lower()))


@dataclass
class _Note:
    episode: PendingEpisode
    repeats: RepeatCounter
    since: float | None  # When the fault began, while it lasts
    duration: float = 0.0


class FaultNotes(Buffered):
    """One episode for each kind of fault in a sensor, which counts its returns. None is severe."""

    def __init__(self, sensor: SensorReader, witnesses: Witnesses) -> None:
        self._sensor = sensor
        self._witnesses = witnesses
        self._notes: dict[str, _Note] = {}

    def __contains__(self, fault: str) -> bool:
        """Tell whether a fault has begun and not ended."""
        return fault in self._notes and self._notes[fault].since is not None

    def begin(self, fault: str, time: float, words: str, *labels: str) -> None:
        """Note a fault that lasts until `end`."""
        if fault not in self:
            self.count(fault, time, words, *labels)
            self._notes[fault].since = time

    def end(self, fault: str, time: float) -> None:
        """Add to the note how long the fault has lasted in all."""
        note = self._notes.get(fault)
        if note and note.since is not None:
            note.duration, note.since = note.duration + time - note.since, None
            note.repeats.add(time, 0)
            attributes = {'duration': f'{note.duration:.1f}'}
            self._sensor.context.pending.amend(note.episode, last_seen=time, attributes=attributes)

    def count(self, fault: str, time: float, words: str, *labels: str) -> None:
        """Note a momentary fault."""
        sensor, note = self._sensor, self._notes.get(fault)
        within = _SAME_SILENCE_WITHIN if fault == SILENT else _SAME_FAULT_WITHIN
        if note and time - note.repeats.last <= within and not note.repeats.is_gone:
            note.repeats.add(time)
            return
        self.flush()
        text = f'{sensor.noun} on {sensor.topic} {words}'
        fields = bad_event('sensor_fault', sensor.subject, text, NOTABLE, fault=fault)
        fields['labels'] += labels
        episode = self._witnesses.emit(sensor.topic, time, **fields)
        self._notes[fault] = _Note(episode, RepeatCounter(sensor.context, episode), None)

    def _parts(self) -> Iterable[Buffered]:
        return [note.repeats for note in self._notes.values()]


def motion_between(start: Pose | None, end: Pose | None) -> tuple[float, float] | None:
    """Return the metres and the radians from one pose to another, if they can be compared."""
    if start is None or end is None or (metres := distance(start, end)) is None:
        return None
    return metres, angle_between(start.orientation, end.orientation)
