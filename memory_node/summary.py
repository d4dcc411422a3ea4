"""The episode that stands for merged repeats. It keeps the kind, words and times of each."""

from collections.abc import Sequence
from typing import Any

from memory_node.episode import Episode

SUMMARY = 'summary'
# Episodes are merged only if they agree in these, so the summary holds for each of them.
SHARED_FIELDS = (
    *('subject', 'labels', 'reasoning', 'rejected', 'ns', 'source'),
    *('extent', 'valid_for', 'confidence', 'valence'),
)
ATTRIBUTES = frozenset(('merged', 'kind', 'times'))


def fields_of(members: Sequence[Episode]) -> dict[str, Any]:
    """Return the fields of the summary of some episodes, given oldest first."""
    first = members[0]
    # Counted from the summary's stamp, so that they follow a correction of the clock
    spans = ({one.stamp - first.stamp, one.last_seen - first.stamp} for one in members)
    times = ' '.join(':'.join(map(repr, sorted(span))) for span in spans)
    return {
        **{name: getattr(first, name) for name in (*SHARED_FIELDS, 'pose', 'geo', 'target')},
        'kind': SUMMARY,
        'text': '; '.join(dict.fromkeys(one.text for one in reversed(members))),
        'stamp': first.stamp,
        'last_seen': max(one.last_seen for one in members),
        'seen_count': min(2**32 - 1, sum(one.seen_count for one in members)),
        'importance': max(one.importance for one in members),
        'attributes': {
            **first.attributes,
            'merged': str(len(members)),
            'kind': first.kind,
            'times': times,
        },
    }


def count_of(episode: Episode) -> int:
    """Return how many episodes one stands for: 1, unless it is a summary."""
    merged = episode.attributes.get('merged', '') if episode.kind == SUMMARY else ''
    return int(merged) if merged.isdecimal() and len(merged) < 10 else 1


def kind_of(episode: Episode) -> str:
    """Return the kind of the episodes that a summary stands for; '' for any other episode."""
    return episode.attributes.get('kind', '') if episode.kind == SUMMARY else ''


def spans_of(episode: Episode) -> list[tuple[float, float]]:
    """Return the `stamp` and `last_seen` of each episode that a summary stands for.

    A summary without `times`, which release 0.1 wrote, knows only its first and its last.
    """
    try:
        offsets = [list(map(float, one.split(':'))) for one in episode.attributes['times'].split()]
    except (KeyError, ValueError):
        offsets = [[0.0], [episode.last_seen - episode.stamp]]
    return [(episode.stamp + span[0], episode.stamp + span[-1]) for span in offsets]
