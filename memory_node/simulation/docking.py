"""The status of the patrol's docking action: one goal that fails, and one that succeeds."""

import uuid
from collections.abc import Iterator
from typing import Any

import numpy as np

from memory_node.simulation import messages, script

ACTION = '/dock'
TOPIC = f'{ACTION}/_action/status'
_ACCEPTED, _EXECUTING, _SUCCEEDED, _ABORTED = 1, 2, 4, 6
_GOALS = (
    (script.FIRST_APPROACH, script.DOCKING_FAILED, _ABORTED),
    (script.SECOND_APPROACH, script.DOCKED, _SUCCEEDED),
)
_REASONS = ('came straight in at 0.9 m/s', 'backed off, then approached at 0.4 m/s')


def docking_reasons() -> dict[uuid.UUID, str]:
    """Return what the robot's planner would say of each goal, which is on no topic."""
    return {_id(goal[0]): reason for goal, reason in zip(_GOALS, _REASONS, strict=True)}


def stream() -> Iterator[script.Entry]:
    """Yield each change. As from a real server, a message also lists the goals that are over."""
    over: list[Any] = []
    for start, end, outcome in _GOALS:
        name = _id(start)
        goal = messages.make(
            'action_msgs/GoalInfo',
            messages.make('unique_identifier_msgs/UUID', np.frombuffer(name.bytes, np.uint8)),
            messages.header(script.START + start).stamp,
        )
        for time, code in ((start, _ACCEPTED), (start + 0.01, _EXECUTING), (end, outcome)):
            status = messages.make('action_msgs/GoalStatus', goal, code)
            message = messages.make('action_msgs/GoalStatusArray', [*over, status])
            yield script.Entry(time, TOPIC, message, latched=True)
        over.append(status)


def _id(start: float) -> uuid.UUID:
    return uuid.uuid5(uuid.NAMESPACE_OID, f'{ACTION} {start:.2f}')
