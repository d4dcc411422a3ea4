"""Follows one action's goals through its status topic."""

import uuid
from collections.abc import Callable
from typing import Any

from memory_node.perception.actions.goal import STATUS, Goal
from memory_node.perception.clocks import MOST_EARLY, seconds
from memory_node.perception.scene import Reader, Scene

_ACCEPTED = 1
_ACTIVE = (1, 2, 3)
_OUTCOMES = {4: 'succeeded', 5: 'canceled', 6: 'failed'}
_MOST_RUNNING = 256
_LONGEST_GOAL = 86_400.0
_OLDEST_GOAL = 30 * 86_400.0


def goal_id(message: Any) -> str:
    """Return a UUID message as text."""
    return str(uuid.UUID(bytes=bytes(message.uuid)))


class StatusReader(Reader):
    """GoalStatusArray. Each message lists every goal that the server still knows of.

    The topic is latched, so the first message may be old: its goals began, and perhaps ended, at
    some time before it came.
    """

    def __init__(
        self,
        topic: str,
        scene: Scene,
        on_start: Callable[[Goal], None],
        on_end: Callable[[Goal], None],
    ) -> None:
        super().__init__(topic, scene)
        self.running: dict[str, Goal] = {}
        self._action = topic.removesuffix(STATUS)
        self._on_start = on_start
        self._on_end = on_end
        self._over: set[bytes] = set()
        self._heard: float | None = None

    def read(self, message: Any) -> None:
        """Begin the goals that are new, then end those that are over or gone."""
        listed = {bytes(one.goal_info.goal_id.uuid): one for one in message.status_list}
        self._over &= listed.keys()
        current = {
            goal_id(one.goal_info.goal_id): (raw, one)
            for raw, one in listed.items()
            if raw not in self._over
        }
        for gone in self.running.keys() - current.keys():  # The server has started again.
            goal = self.running.pop(gone)
            goal.abandoned = True
            self._on_end(goal)
        for name, (_, one) in current.items():
            is_new = one.status in _ACTIVE and name not in self.running
            if is_new and len(self.running) < _MOST_RUNNING:
                self._begin(name, one)
        for name, (raw, one) in current.items():
            if one.status in _OUTCOMES:
                self._over.add(raw)
                self._end(name, one)
        self._heard = self.scene.now

    def _begin(self, name: str, status: Any) -> None:
        now, clocks, stamp = self.scene.now, self.scene.clocks, seconds(status.goal_info.stamp)
        if self._heard is not None or status.status == _ACCEPTED or stamp <= 0:
            start: float | None = clocks.placed(stamp, now, MOST_EARLY) or now
        else:
            start = clocks.placed(stamp, now, _LONGEST_GOAL)
        goal = self.running[name] = Goal(self._action, name, now, start and min(start, now))
        self._on_start(goal)

    def _end(self, name: str, status: Any) -> None:
        now = self.scene.now
        if goal := self.running.pop(name, None):
            goal.end = now
        else:
            start = self.scene.clocks.placed(seconds(status.goal_info.stamp), now, _OLDEST_GOAL)
            goal = Goal(self._action, name, now, start and min(start, now))
            if start and self._heard is not None and start >= self._heard - MOST_EARLY:
                goal.end = now  # It came and went between two messages.
                self._on_start(goal)
        goal.outcome = _OUTCOMES[status.status]
        self._on_end(goal)
