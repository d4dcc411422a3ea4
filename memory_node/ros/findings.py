"""States, lessons, routes, outcomes and contexts as ROS messages, and back.

A service's response has the fields of the message of its name, so each `fill_` takes either.
"""

from collections.abc import Iterable, Mapping
from dataclasses import fields
from typing import Any

from geometry_msgs.msg import PoseStamped

from memory_node import msg
from memory_node.episode import Episode
from memory_node.results import Consolidation, Context, Lesson, Outcomes, Procedure, Route, State
from memory_node.ros import messages

_ENDINGS = ('succeeded', 'failed', 'canceled')


def fill_state(message: Any, state: State) -> None:
    """Put a state in a message."""
    message.subject, message.known, message.value = state.subject, state.known, state.value
    message.previous, message.summary = state.previous, state.summary
    messages.set_optional(message, 'since', state.since)
    message.evidence, message.history = _messages(state.evidence), _messages(state.history)


def state_of(message: Any) -> State:
    """Undo `fill_state`."""
    return State(
        message.subject,
        message.known,
        message.value,
        messages.optional(message, 'since'),
        message.previous,
        _episodes(message.evidence),
        _episodes(message.history),
        message.summary,
    )


def fill_lesson(message: Any, lesson: Lesson) -> None:
    """Put a lesson in a message."""
    message.subject, message.summary = lesson.subject, lesson.summary
    message.failure = messages.episode_message(lesson.failure)
    message.tried = _messages(lesson.tried)
    if lesson.fix:
        message.has_fix, message.fix = True, messages.episode_message(lesson.fix)
    if lesson.procedure:
        message.has_procedure, message.procedure = True, procedure_message(lesson.procedure)


def lesson_of(message: Any) -> Lesson:
    """Undo `fill_lesson`."""
    failure = messages.episode_of(message.failure)
    fix = messages.episode_of(message.fix) if message.has_fix else None
    procedure = procedure_of(message.procedure) if message.has_procedure else None
    return Lesson(
        message.subject, failure, _episodes(message.tried), fix, message.summary, procedure
    )


def procedure_message(procedure: Procedure) -> Any:
    """Return a Procedure message."""
    given = {field.name: getattr(procedure, field.name) for field in fields(Procedure)}
    return msg.Procedure(**given | {'bounds': messages.pair_messages(procedure.bounds)})


def procedure_of(message: Any) -> Procedure:
    """Undo `procedure_message`."""
    given: dict[str, Any] = {
        field.name: getattr(message, field.name) for field in fields(Procedure)
    }
    given['bounds'] = messages.pairs_of(message.bounds)
    return Procedure(**given)


def consolidation_of(response: Any) -> Consolidation:
    """Return what a Consolidate response tells."""
    return Consolidation(*(getattr(response, field.name) for field in fields(Consolidation)))


def fill_route(message: Any, route: Route) -> None:
    """Put a route in a message."""
    message.place, message.summary = route.place, route.summary
    message.action = messages.episode_message(route.action)
    header, end = message.path.header, route.poses[-1]
    header.stamp = messages.time_message(route.action.last_seen)
    header.frame_id, message.map_id = end.frame, end.map_id
    message.path.poses = [
        PoseStamped(header=header, pose=messages.pose_message(pose)) for pose in route.poses
    ]
    message.blocked_by = [msg.State() for _ in route.blocked_by]
    for blocking, state in zip(message.blocked_by, route.blocked_by, strict=True):
        fill_state(blocking, state)


def route_of(message: Any) -> Route:
    """Undo `fill_route`."""
    frame = message.path.header.frame_id
    return Route(
        message.place,
        messages.episode_of(message.action),
        [messages.pose_of(step.pose, frame, message.map_id) for step in message.path.poses],
        [state_of(state) for state in message.blocked_by],
        message.summary,
    )


def fill_outcomes(message: Any, outcomes: Outcomes) -> None:
    """Put counts of outcomes in a message."""
    _fill_counts(message, outcomes)
    messages.set_optional(message, 'trend', outcomes.trend)
    message.by_subject, message.by_place = (
        _tallies(outcomes.by_subject),
        _tallies(outcomes.by_place),
    )


def outcomes_of(message: Any) -> Outcomes:
    """Undo `fill_outcomes`."""
    by_subject, by_place = (
        {tally.name: Outcomes(tally.succeeded, tally.failed, tally.canceled) for tally in tallies}
        for tallies in (message.by_subject, message.by_place)
    )
    counts = message.succeeded, message.failed, message.canceled
    return Outcomes(*counts, by_subject, by_place, messages.optional(message, 'trend'))


def fill_context(response: Any, context: Context) -> None:
    """Put an episode's context in a response."""
    response.before, response.after = _messages(context.before), _messages(context.after)
    response.chain = _messages(context.chain)


def context_of(response: Any) -> Context:
    """Undo `fill_context`."""
    return Context(_episodes(response.before), _episodes(response.after), _episodes(response.chain))


def _fill_counts(message: Any, outcomes: Outcomes) -> None:
    for ending in _ENDINGS:
        setattr(message, ending, getattr(outcomes, ending))
    messages.set_optional(message, 'success_rate', outcomes.success_rate)


def _tallies(groups: Mapping[str, Outcomes]) -> list[Any]:
    tallies = [msg.Tally(name=name) for name in groups]
    for tally in tallies:
        _fill_counts(tally, groups[tally.name])
    return tallies


def _messages(episodes: Iterable[Episode]) -> list[Any]:
    return [messages.episode_message(episode) for episode in episodes]


def _episodes(episode_messages: Iterable[Any]) -> list[Episode]:
    return [messages.episode_of(message) for message in episode_messages]
