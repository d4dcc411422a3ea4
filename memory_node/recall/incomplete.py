"""What is left of a result that was worked out while the indexes were being rebuilt."""

from typing import Any

from memory_node.results import Answer, State


def doubted(result: Any, unread: int) -> Any:
    """Keep an answer's hits, and take back all that it concludes from there being no others."""
    reason = f'the indexes are being rebuilt, and {unread} episodes were not searched'
    if isinstance(result, State):
        return State(result.subject, summary=f'The state of {result.subject} is unknown: {reason}.')
    if not isinstance(result, Answer):
        return result
    matches = sum(hit.matches for hit in result.hits)
    summary = f'No sure answer: {reason}.' + (' The hits are of the others.' if matches else '')
    return Answer(
        'uncertain', result.hits, matches, summary, False, result.skipped, None, result.understood
    )
