"""The node's health, as /diagnostics statuses."""

from collections.abc import Mapping
from typing import Any

from diagnostic_msgs.msg import DiagnosticStatus, KeyValue

from memory_node.ros.listener import Listener

HARDWARE_ID = 'memory_node'
_MOST_LEFT_OUT_LISTED = 50
_NOT_RECORDING = 'not recording, since the store cannot be written'
_NO_PUBLISHER = 'no publisher'
_UNSURPRISING = (_NO_PUBLISHER, 'no use for', 'not in topics', 'of another robot')  # Listed last


def status(name: str, level: Any, message: str, values: Mapping[str, Any]) -> DiagnosticStatus:
    """Make one status."""
    pairs = [KeyValue(key=key, value=str(value)) for key, value in values.items()]
    return DiagnosticStatus(
        level=level, name=name, message=message, hardware_id=HARDWARE_ID, values=pairs
    )


def of_store(name: str, stats: Mapping[str, Any], requests: Mapping[str, int]) -> DiagnosticStatus:
    """Report the store, the models and the services."""
    values = {key: value for key, value in stats.items() if key != 'warnings'} | dict(requests)
    if stats['warnings']:
        level = DiagnosticStatus.ERROR if stats['degraded'] else DiagnosticStatus.WARN
        return status(f'{name}: store', level, '; '.join(stats['warnings']), values)
    return status(f'{name}: store', DiagnosticStatus.OK, f'{stats["episodes"]} episodes', values)


def of_topics(name: str, listener: Listener | None) -> DiagnosticStatus:
    """Report what is listened to, what was dropped, and what is left out."""
    if listener is None:
        return status(f'{name}: topics', DiagnosticStatus.ERROR, _NOT_RECORDING, {})
    values = {}
    for topic, inbox in sorted(listener.inboxes.items()):
        counts = listener.perception.counts[topic]
        skipped = ''.join(f', {reason}: {count}' for reason, count in counts.skipped.items())
        values[topic] = (
            f'received {counts.received}, stored {counts.stored}, dropped {inbox.lost}{skipped}'
        )
        if topic in listener.graph.unpublished:
            values[topic] += ', no publisher now'
    unheard = listener.graph.unpublished - listener.inboxes.keys()
    left_out = sorted((dict.fromkeys(unheard, _NO_PUBLISHER) | listener.left_out).items())
    left_out.sort(key=lambda pair: pair[1].startswith(_UNSURPRISING))
    for topic, reason in left_out[:_MOST_LEFT_OUT_LISTED]:
        values[f'left out: {topic}'] = reason
    if len(left_out) > _MOST_LEFT_OUT_LISTED:
        values['left out'] = f'{len(left_out) - _MOST_LEFT_OUT_LISTED} more'
    if problem := listener.arrivals.problem:
        return status(f'{name}: topics', DiagnosticStatus.WARN, problem, values)
    message = f'listening to {len(listener.inboxes)} topics'
    return status(f'{name}: topics', DiagnosticStatus.OK, message, values)
