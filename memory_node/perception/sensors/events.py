"""The shape of an event."""

from typing import Any

from memory_node import validation
from memory_node.episode import INCIDENT_IMPORTANCE

Fields = dict[str, Any]

ROUTINE = 0.3
NOTABLE = 0.5
SEVERE = max(0.9, INCIDENT_IMPORTANCE)
_LONGEST_TEXT = 2000


def trouble(label: str, subject: str, text: str, importance: float, /, **figures: object) -> Fields:
    """Return the fields of an unwelcome event. The more it matters, the worse it is."""
    return _event(label, subject, text, figures) | {
        'importance': importance,
        'valence': -importance,
    }


def relief(label: str, subject: str, text: str, /, **figures: object) -> Fields:
    """Return the fields of a welcome event, such as the end of a trouble."""
    return _event(label, subject, text, figures) | {'importance': ROUTINE, 'valence': 0.2}


def news(label: str, subject: str, text: str, /, **figures: object) -> Fields:
    """Return the fields of an event that is neither good nor bad."""
    return _event(label, subject, text, figures) | {'importance': ROUTINE}


def clipped(text: str, size: int = validation.MAX_NAME_BYTES) -> str:
    """Cut text to `size` bytes, so that a long name does not cost the whole episode."""
    return text.encode(errors='replace')[:size].decode(errors='ignore')


def _event(label: str, subject: str, text: str, figures: dict[str, object]) -> Fields:
    return {
        'kind': 'event',
        'text': clipped(text, _LONGEST_TEXT),
        'subject': clipped(subject),
        'labels': (label,),
        'attributes': {
            clipped(name): f'{value:.6g}' if isinstance(value, float) else clipped(str(value))
            for name, value in figures.items()
            if value is not None and value != ''
        },
    }
