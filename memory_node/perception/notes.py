"""std_msgs/String topics into notes."""

import re
from typing import Any

from memory_node.geometry import Pose, distance
from memory_node.perception.pending import PendingEpisode
from memory_node.perception.sense import PerceptionContext, Sense, TopicReader
from memory_node.perception.topics import TopicInfo

_CONTINUOUS_GAP = 2.0  # Repeats this close together are one status, wherever the robot goes.
_SAME_PLACE_GAP = 60.0
_SAVE_REPEATS_EVERY = 5.0
_NOT_A_NOTE = re.compile(r'description|urdf|_selector$')


class Notes(Sense):
    """What other nodes say in words."""

    def readers(self, info: TopicInfo) -> list[TopicReader] | str:
        if info.type_name != 'std_msgs/msg/String':
            return []
        if not info.named and _NOT_A_NOTE.search(info.topic.lower()):
            return 'configuration, not a note'
        return [_NoteReader(info.topic, self.context)]


class _NoteReader(TopicReader):
    """Each message is a note. One that only repeats the last extends it."""

    is_fallback = True

    def __init__(self, topic: str, context: PerceptionContext) -> None:
        super().__init__(topic, context)
        self._text = ''
        self._note: PendingEpisode | None = None
        self._pose: Pose | None = None
        self._seen = self._saved_seen = 0
        self._last = self._saved_at = 0.0

    def read(self, message: Any) -> str | None:
        """Store a note, or count a repeat."""
        text, time = message.data.strip(), self.time_of(message)
        if not text:
            return 'empty text'
        pose = self.context.poses.pose(time)
        if text == self._text and self._continues(time, pose):
            self._seen += 1
            self._last = time
            if time - self._saved_at >= _SAVE_REPEATS_EVERY:
                self.flush()
            return 'repeats the last'
        self.flush()
        self._text, self._pose = text, pose
        # A note has no stamp, so a latched one would be new at every start of the node.
        identity = self.context.identity
        same = {'key': f'{self.topic} sent {identity}'} if identity else {}
        self._note = self.emit(time, kind='note', text=text, **same)
        self._seen = self._saved_seen = 1
        self._last = self._saved_at = time
        return None

    def flush(self) -> None:
        if self._note and self._seen != self._saved_seen:
            self.context.pending.amend(self._note, last_seen=self._last, seen_count=self._seen)
            self._saved_seen, self._saved_at = self._seen, self._last

    def _continues(self, time: float, pose: Pose | None) -> bool:
        moved = distance(pose, self._pose) if pose and self._pose else 0.0
        same_place = moved is not None and moved < self.context.config.keyframe_distance
        return time - self._last <= (_SAME_PLACE_GAP if same_place else _CONTINUOUS_GAP)
