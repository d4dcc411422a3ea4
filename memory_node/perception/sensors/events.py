"""What sensor readers are built from: events, debouncing, rate limits and repeats."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from memory_node import validation
from memory_node.episode import INCIDENT_IMPORTANCE
from memory_node.perception.pending import PendingEpisode
from memory_node.perception.sense import PerceptionContext

Fields = dict[str, Any]
Emit = Callable[..., PendingEpisode]  # Called as `PerceptionContext.emit` is

ROUTINE = 0.3
NOTABLE = 0.5
SEVERE = max(0.9, INCIDENT_IMPORTANCE)
_MAX_TEXT = 2000

_AMEND_PERIOD = 10.0

_BURST = 12
_REFILL_PERIOD = 30.0
_GRACE = 1.0  # How long a decision waits for a message that may still be on its way
_STAMP_STEP = 1e-5

NORMAL = 'normal'

_AMENDS_WHILE_VALID = 4


def bad_event(
    label: str, subject: str, text: str, importance: float, /, **attributes: object
) -> Fields:
    """Return the fields of an unwelcome event. Its valence is minus its importance."""
    rating = {'importance': importance, 'valence': -importance}
    return _event(label, subject, text, attributes) | rating


def good_event(label: str, subject: str, text: str, /, **attributes: object) -> Fields:
    """Return the fields of a welcome event, such as a recovery."""
    return _event(label, subject, text, attributes) | {'importance': ROUTINE, 'valence': 0.2}


def neutral_event(label: str, subject: str, text: str, /, **attributes: object) -> Fields:
    """Return the fields of an event that is neither good nor bad."""
    return _event(label, subject, text, attributes) | {'importance': ROUTINE}


def truncated(text: str, size: int = validation.MAX_NAME_BYTES) -> str:
    """Cut text to `size` bytes, so that the store does not refuse the episode for it."""
    return text.encode(errors='replace')[:size].decode(errors='ignore')


def _event(label: str, subject: str, text: str, attributes: dict[str, object]) -> Fields:
    return {
        'kind': 'event',
        'text': truncated(text, _MAX_TEXT),
        'subject': truncated(subject),
        'labels': (label,),
        'attributes': {
            truncated(name): f'{value:.6g}' if isinstance(value, float) else truncated(str(value))
            for name, value in attributes.items()
            if value is not None and value != ''
        },
    }


class Buffered:
    """Something that buffers episodes. By default it passes `tick` and `flush` on to its parts."""

    def tick(self) -> None:
        """Emit what is due."""
        for part in self._parts():
            part.tick()

    def flush(self) -> None:
        """Emit everything."""
        for part in self._parts():
            part.flush()

    def _parts(self) -> Iterable['Buffered']:
        raise NotImplementedError


def as_int(value: Any) -> int:
    """Return an integer field. rclpy gives a `byte` as bytes."""
    return value[0] if isinstance(value, bytes) else int(value)


class RepeatCounter(Buffered):
    """Counts the repeats of an episode, and amends it at most once a `period`."""

    def __init__(
        self,
        context: PerceptionContext,
        episode: PendingEpisode,
        period: float = _AMEND_PERIOD,
        count: int = 1,
    ) -> None:
        self.last = episode.stamp
        self._context = context
        self._episode = episode
        self._period = period
        self._count = self._saved_count = count
        self._saved_at = context.now
        self._was_stored = False

    @property
    def is_gone(self) -> bool:
        """Whether the episode turned out to be evicted or forgotten."""
        return self._was_stored and not self._episode.id

    @property
    def is_saved(self) -> bool:
        """Whether the episode has every repeat so far."""
        return self._count == self._saved_count

    def add(self, time: float, count: int = 1) -> None:
        """Count it as seen again."""
        self._count += count
        self.last = max(self.last, time)
        self.tick()

    def tick(self) -> None:
        """Save the repeats if that is due."""
        if self._context.now - self._saved_at >= self._period:
            self.flush()

    def flush(self) -> None:
        """Save the repeats so far."""
        if self._count != self._saved_count:
            self._was_stored |= bool(self._episode.id)
            self._context.pending.amend(self._episode, last_seen=self.last, seen_count=self._count)
            self._saved_count, self._saved_at = self._count, self._context.now


class UniqueStamps:
    """Keeps stamps apart. With equal ones, order is lost and a repeat looks like a duplicate."""

    def __init__(self) -> None:
        self._last = -math.inf

    def after_last(self, time: float) -> float:
        """Return `time`, or the first moment after the stamp before."""
        self._last = max(time, self._last + _STAMP_STEP)
        return self._last


@dataclass
class _Held:
    time: float
    fields: Fields
    count: int
    size: float = 0.0


class EventThrottle(Buffered):
    """Stores a burst of one source's events in full, but only counts most of a flood.

    After `_BURST` events, one is stored every `_REFILL_PERIOD` seconds. Call either `change` or
    `occur` on it, not both.
    """

    def __init__(self, context: PerceptionContext, topic: str, emit: Emit | None = None) -> None:
        self._context = context
        self._topic = topic
        self._emit = emit or context.emit
        self._credit = (_BURST - 1) * _REFILL_PERIOD
        self._paid_until = -math.inf
        self._stamps = UniqueStamps()
        self._held: dict[str, _Held] = {}
        self._stored: dict[str, RepeatCounter] = {}
        self._condition: str | None = None
        self._size = math.inf

    def change(self, time: float, condition: str, fields: Fields) -> None:
        """Report a new condition. One that was never stored before is not held back."""
        self._release_by(time)
        if condition not in self._stored or time >= self._due:
            self.flush()
            self._store(condition, _Held(time, fields, 1), time)
        else:
            before = self._held.pop(condition, None)
            self._held[condition] = _Held(time, fields, before.count + 1 if before else 1)

    def occur(self, time: float, fields: Fields, size: float = 0.0) -> PendingEpisode | None:
        """Report a momentary event. Of those held back, the largest is stored for them all."""
        self._release_by(time)
        if time >= self._due or size > 2 * self._size:
            self.flush()
            return self._store('', _Held(time, fields, 1, size), time)
        before = self._held.get('', _Held(time, fields, 0, size))
        self._held[''] = before if before.size > size else _Held(time, fields, before.count, size)
        self._held[''].count += 1
        return None

    def tick(self) -> None:
        """Store what is held back once the limit allows."""
        if self._held:
            self._release_by(self._context.now - _GRACE)

    def flush(self) -> None:
        """Store the final condition, and count the others in their latest episodes."""
        held, self._held = self._held, {}
        for at, (condition, one) in enumerate(held.items(), start=1):
            if at == len(held) and (not condition or condition != self._condition):
                self._store(condition, one, min(self._due, self._context.now))
            else:
                self._stored[condition].add(one.time, one.count)
                self._stored[condition].flush()

    @property
    def _due(self) -> float:
        return self._paid_until - self._credit

    def _release_by(self, time: float) -> None:
        if self._held and time >= self._due:
            self.flush()

    def _store(self, condition: str, one: _Held, paid_at: float) -> PendingEpisode:
        # An event stored ahead of its turn delays the next by one period at most.
        start = min(max(self._paid_until, paid_at), paid_at + self._credit)
        self._paid_until = start + _REFILL_PERIOD
        stamp = self._stamps.after_last(one.time)
        episode = self._emit(self._topic, stamp, **one.fields, seen_count=one.count)
        self._stored[condition] = RepeatCounter(self._context, episode, count=one.count)
        self._condition, self._size = condition, one.size
        return episode


class Debouncer(Buffered):
    """A condition that changes only once a new reading has lasted. It starts as `NORMAL`.

    Each change is an event, stamped when the new reading began.
    """

    def __init__(self, context: PerceptionContext, topic: str, emit: Emit | None = None) -> None:
        self.name = NORMAL
        self._context = context
        self._throttle = EventThrottle(context, topic, emit)
        self._candidate: tuple[str, float, Fields] | None = None
        self._timeout_at = 0.0

    def agrees(self, name: str) -> bool:
        """Tell whether a reading agrees with the condition. If so, cancel any pending change."""
        if name == self.name:
            self._candidate = None
        return name == self.name

    def propose(self, time: float, name: str, fields: Fields, hold: float = 0.0) -> None:
        """Take a reading that disagrees. The change is made when it has lasted `hold` seconds."""
        since = self._candidate[1] if self._candidate and self._candidate[0] == name else time
        self._candidate = name, since, fields
        self._timeout_at = self._context.now + hold + _GRACE
        if time - since >= hold:
            self._confirm()

    def tick(self) -> None:
        """Confirm a recovery after which the topic fell silent."""
        recovering = self._candidate and self._candidate[0] == NORMAL
        if recovering and self._context.now > self._timeout_at:
            self._confirm()
        self._throttle.tick()

    def flush(self) -> None:
        """Store the final condition. A fault that has not lasted may be noise, so it waits."""
        if self._candidate and self._candidate[0] == NORMAL:
            self._confirm()
        self._throttle.flush()

    def _confirm(self) -> None:
        if self._candidate:
            (self.name, since, fields), self._candidate = self._candidate, None
            self._throttle.change(since, self.name, fields)


class ChangeRecorder(Buffered):
    """Stores every change of a value, with no rate limit. A repeat extends its episode."""

    def __init__(self, context: PerceptionContext, topic: str) -> None:
        self._context = context
        self._topic = topic
        self._stamps = UniqueStamps()
        self._value: object = None
        self._repeats: RepeatCounter | None = None

    def record(self, time: float, value: object, fields: Fields, gap: float | None) -> bool:
        """Store `value` if it changed or came after more than `gap` seconds, and tell if so."""
        repeats, gap = self._repeats, gap or math.inf
        if repeats and value == self._value and time - repeats.last <= gap and not repeats.is_gone:
            repeats.add(time)
            return False
        self.flush()
        episode = self._context.emit(self._topic, self._stamps.after_last(time), **fields)
        self._value = value
        period = min(_AMEND_PERIOD, gap / _AMENDS_WHILE_VALID)
        self._repeats = RepeatCounter(self._context, episode, period)
        return True

    def _parts(self) -> Iterable[Buffered]:
        return [self._repeats] if self._repeats else []
