"""std_msgs/String topics into notes. Of telemetry, only samples and changes are kept."""

import math
import re
from typing import Any

from memory_node.geometry import Pose, distance
from memory_node.perception.sense import PerceptionContext, Sense, TopicReader
from memory_node.perception.sensors.events import RepeatCounter
from memory_node.perception.sensors.floods import NUMBER, FloodLimit
from memory_node.perception.topics import TopicInfo
from memory_node.token_bucket import TokenBucket

_CONTINUOUS_GAP = 2.0  # Repeats this close together are one status, wherever the robot goes.
_SAME_PLACE_GAP = 60.0
_SAVE_REPEATS_EVERY = 5.0
_NOT_A_NOTE = re.compile(r'description|urdf|_selector$')

# JSON, XML or NMEA; two of key=value or key: number; a row of numbers
_DATA = re.compile(
    r'^\s*([{<$!]|\[\s*[#"\'{\[])|(\w=|\w: ?#).*(\w=|\w: ?#)|#\s*[,;\s]\s*#[,;\s]|^#$'
)
_DATA_STREAM = (10, 10.5)  # So many messages, at most so many seconds apart, are telemetry.
_PROSE_STREAM = (30, 2.5)
_BATCH_SIZE, _BATCH_TIME = 300, 3.0  # Sentences that are sent all at once are not.
_SAMPLE_PERIOD = 30.0
_CHANGES = 6
_MAX_FLAG_VALUES = 16
_FLAG_HOLDS_FOR = 5
_MAX_FORMS = 256
_MAX_SNIFFED = 200


class Notes(Sense):
    """What other nodes say in words."""

    def __init__(self, context: PerceptionContext) -> None:
        super().__init__(context)
        self._readers: list[_NoteReader] = []

    def readers(self, info: TopicInfo) -> list[TopicReader] | str:
        if info.type_name != 'std_msgs/msg/String':
            return []
        if not info.named and _NOT_A_NOTE.search(info.topic.lower()):
            return 'configuration, not a note'
        self._readers.append(_NoteReader(info.topic, self.context))
        return [self._readers[-1]]

    def tick(self) -> None:
        for reader in self._readers:
            reader.tick()


class _Field:
    """One number of a form. While it has had few values, it is a flag or a code."""

    def __init__(self, value: str) -> None:
        self._values = {value}
        self._last = value
        self._held = 1
        self._steady: str | None = None  # The last value that held

    def update(self, value: str) -> tuple[bool, bool]:
        """Tell whether a flag has a new value, and whether it left or regained a steady one."""
        if value == self._last or len(self._values) > _MAX_FLAG_VALUES:
            self._held += 1
            return False, False
        if self._held >= _FLAG_HOLDS_FOR:
            self._steady = self._last
        is_new, is_change = value not in self._values, self._steady in (self._last, value)
        self._values.add(value)
        self._last, self._held = value, 1
        return is_new, is_change


class _Form:
    """The messages of a topic that differ only in their numbers."""

    def __init__(self, numbers: list[str], *, is_data: bool) -> None:
        self.note: RepeatCounter | None = None
        self._is_data = is_data
        self._fields = [_Field(value) for value in numbers]
        self._changes = TokenBucket(_CHANGES, _SAMPLE_PERIOD)
        self._count = 0
        self._start = self._last = self._sampled = -math.inf

    def keeps(self, time: float, numbers: list[str], *, is_back: bool) -> bool:
        """Tell whether a message is worth a note. `is_back`: another form came in between."""
        count, gap = _DATA_STREAM if self._is_data else _PROSE_STREAM
        if time - self._last > gap:
            self._count, self._start = 0, time
        self._count, self._last = self._count + 1, time
        news = [field.update(value) for field, value in zip(self._fields, numbers, strict=False)]
        in_batch = self._count <= _BATCH_SIZE and time - self._start < _BATCH_TIME
        keep = (
            self._count <= count
            or (in_batch and not self._is_data)
            or time - self._sampled >= _SAMPLE_PERIOD
            or any(is_new for is_new, _ in news)
            or ((is_back or any(changed for _, changed in news)) and self._changes.take(time))
        )
        if keep:
            self._sampled = time
        return keep


class _NoteReader(TopicReader):
    """Each message is a note. One that repeats the last, or is telemetry, only extends a note."""

    is_fallback = True

    def __init__(self, topic: str, context: PerceptionContext) -> None:
        super().__init__(topic, context)
        self._text = ''
        self._last = self._held_at = 0.0
        self._pose: Pose | None = None
        self._note: RepeatCounter | None = None
        self._forms: dict[str, _Form] = {}
        self._form: _Form | None = None
        self._limits = {True: FloodLimit(20, _SAMPLE_PERIOD), False: FloodLimit(200, 2.0)}
        self._held: _Form | None = None  # That of the last message, if it is in no note yet
        self._unsaved: dict[RepeatCounter, None] = {}

    def read(self, message: Any) -> str | None:
        """Store a note, or count a repeat."""
        text, time = message.data.strip(), self.time_of(message)
        if not text:
            return 'empty text'
        pose = self.context.poses.pose(time)
        if text == self._text and self._continues(time, pose):
            self._count(self._held.note if self._held else self._note, time)
            self._last = time
            return 'repeats the last'
        if self._held:
            self._count(self._held.note, self._last)
        self._text, self._pose, self._last = text, pose, time
        form, keep = self._judge(text.lower(), time)
        if keep:
            self._store(form, time, self.context.identity)
            return None
        self._held, self._held_at = form, time
        self.context.warn(
            f'{self.topic} carries telemetry, so only its changes and a sample every '
            f'{_SAMPLE_PERIOD:.0f} s are kept. Give it a translator, or add !{self.topic} to topics'
        )
        return 'telemetry'

    def tick(self) -> None:
        """Store the last message of a stream that has stopped, and save the counts."""
        if self._held and self.context.now - self._held_at > _DATA_STREAM[1]:
            self._store(self._held, self._held_at)
        for note in list(self._unsaved):
            note.tick()
            if note.is_saved:
                del self._unsaved[note]

    def flush(self) -> None:
        if self._held:
            self._store(self._held, self._held_at)
        while self._unsaved:
            self._unsaved.popitem()[0].flush()

    def _judge(self, text: str, time: float) -> tuple[_Form, bool]:
        """Return a message's form, and whether the message is worth a note."""
        words, numbers = NUMBER.sub('#', text), NUMBER.findall(text)
        known, is_data = self._forms.pop(words, None), bool(_DATA.search(words[:_MAX_SNIFFED]))
        form = known or _Form(numbers, is_data=is_data)
        if not (known or self._limits[is_data].admits(words, time)):
            return form, False
        self._forms[words] = form
        if len(self._forms) > _MAX_FORMS:
            del self._forms[next(iter(self._forms))]
        is_back, self._form = form is not self._form, form
        return form, form.keeps(time, numbers, is_back=is_back)

    def _store(self, form: _Form, time: float, identity: str = '') -> None:
        # A note has no stamp, so a latched one would be new at every start of the node.
        same = {'key': f'{self.topic} sent {identity}'} if identity else {}
        episode = self.emit(time, kind='note', text=self._text, **same)
        self._note = form.note = RepeatCounter(self.context, episode, _SAVE_REPEATS_EVERY)
        self._held = None

    def _count(self, note: RepeatCounter | None, time: float) -> None:
        if note := note or self._note:
            note.add(time)
            self._unsaved[note] = None

    def _continues(self, time: float, pose: Pose | None) -> bool:
        moved = distance(pose, self._pose) if pose and self._pose else 0.0
        same_place = moved is not None and moved < self.context.config.keyframe_distance
        return time - self._last <= (_SAME_PLACE_GAP if same_place else _CONTINUOUS_GAP)
