"""An `Answer` as the response of Recall, Attempts or Ask, and back.

Each of those has fields for only the findings that its call can give.
"""

from collections.abc import Callable
from typing import Any

from memory_node import msg
from memory_node.results import Answer, Hit
from memory_node.ros import findings, messages

_FINDINGS: dict[str, tuple[Callable[[Any, Any], None], Callable[[Any], Any]]] = {
    'state': (findings.fill_state, findings.state_of),
    'lesson': (findings.fill_lesson, findings.lesson_of),
    'route': (findings.fill_route, findings.route_of),
    'outcomes': (findings.fill_outcomes, findings.outcomes_of),
}


def fill_answer(response: Any, answer: Answer) -> None:
    """Put an answer in a response."""
    response.verdict, response.summary = answer.verdict, answer.summary
    response.count, response.complete = answer.count, answer.complete
    response.skipped = list(answer.skipped)
    response.hits = [_hit_message(hit) for hit in answer.hits]
    response.has_visited, response.visited = answer.visited is not None, bool(answer.visited)
    if answer.understood:
        response.understood = answer.understood
    for name, (fill, _) in _FINDINGS.items():
        if finding := getattr(answer, name):
            setattr(response, f'has_{name}', True)
            fill(getattr(response, name), finding)


def answer_of(response: Any) -> Answer:
    """Undo `fill_answer`."""
    return Answer(
        response.verdict,
        [_hit_of(hit) for hit in response.hits],
        response.count,
        response.summary,
        response.complete,
        tuple(response.skipped),
        messages.optional(response, 'visited'),
        getattr(response, 'understood', ''),
        **{
            name: read(getattr(response, name))
            for name, (_, read) in _FINDINGS.items()
            if getattr(response, f'has_{name}', False)
        },
    )


def fill_reminders(message: Any, answer: Answer) -> None:
    """Put reminders in their message or their response."""
    message.summary, message.hits = answer.summary, [_hit_message(hit) for hit in answer.hits]


def reminders_of(message: Any) -> Answer:
    """Undo `fill_reminders`."""
    hits = [_hit_of(hit) for hit in message.hits]
    return Answer('found' if hits else 'none', hits, len(hits), message.summary)


def _hit_message(hit: Hit) -> Any:
    return msg.Hit(
        episode=messages.episode_message(hit.episode),
        score=float(hit.score),
        matches=hit.matches,
        parts=[msg.Part(signal=name, share=share) for name, share in hit.parts.items()],
        reliability=hit.reliability,
        superseded=bool(hit.superseded),
        salience=float(hit.salience),
        confidence=hit.confidence,
    )


def _hit_of(message: Any) -> Hit:
    return Hit(
        messages.episode_of(message.episode),
        message.score,
        message.matches,
        {part.signal: part.share for part in message.parts},
        message.reliability,
        message.superseded,
        message.salience,
        message.confidence,
    )
