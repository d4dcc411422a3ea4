"""Topics of text."""

import re
from typing import Any

from memory_node.geometry import Pose, distance
from memory_node.perception.outbox import Sighting
from memory_node.perception.scene import Offer, Reader, Scene, Sense

_UNBROKEN = 2.0  # Repeats this close together are one status, wherever the robot goes.
_SAME_VISIT = 60.0
_SAVE_REPEATS_EVERY = 5.0
_NOT_A_NOTE = re.compile(r'description|urdf|_selector$')


class Notes(Sense):
    """What other nodes say in words."""

    def readers(self, offer: Offer) -> list[Reader] | str:
        """Take std_msgs/String."""
        if offer.type_name != 'std_msgs/msg/String':
            return []
        if not offer.named and _NOT_A_NOTE.search(offer.topic.lower()):
            return 'configuration, not a note'
        return [NoteReader(offer.topic, self.scene)]


class NoteReader(Reader):
    """Each message is a note. One that only repeats the last extends it."""

    is_last_resort = True

    def __init__(self, topic: str, scene: Scene) -> None:
        super().__init__(topic, scene)
        self._text = ''
        self._note: Sighting | None = None
        self._pose: Pose | None = None
        self._seen = self._saved_seen = 0
        self._last = self._saved_at = 0.0

    def read(self, message: Any) -> str | None:
        """Store a note, or count a repeat."""
        text, time = message.data.strip(), self.time_of(message)
        if not text:
            return 'empty text'
        pose = self.scene.whereabouts.pose(time)
        if text == self._text and self._continues(time, pose):
            self._seen += 1
            self._last = time
            if time - self._saved_at >= _SAVE_REPEATS_EVERY:
                self.settle()
            return 'repeats the last'
        self.settle()
        self._text, self._pose = text, pose
        # A note has no stamp, so a latched one would be new at every start of the node.
        same = {'key': f'{self.topic} sent {self.scene.identity}'} if self.scene.identity else {}
        self._note = self.emit(time, kind='note', text=text, **same)
        self._seen = self._saved_seen = 1
        self._last = self._saved_at = time
        return None

    def settle(self) -> None:
        """Save the repeats so far."""
        if self._note and self._seen != self._saved_seen:
            self.scene.outbox.amend(self._note, last_seen=self._last, seen_count=self._seen)
            self._saved_seen, self._saved_at = self._seen, self._last

    def _continues(self, time: float, pose: Pose | None) -> bool:
        moved = distance(pose, self._pose) if pose and self._pose else 0.0
        same_place = moved is not None and moved < self.scene.config.keyframe_distance
        return time - self._last <= (_SAME_VISIT if same_place else _UNBROKEN)
