"""A time that a question gives by something in the robot's own story: 'since you left the dock'."""

import re
from typing import NamedTuple

from memory_node.reader import Snapshot
from memory_node.text.terms import name_key

START, IMPACT, LOW, ARRIVAL, DEPARTURE = 'start', 'impact', 'battery_low', 'arrival', 'departure'
_SIDE = r'\b(?:(?:right|just) )?(when|since|before|after|until|at the time of) '
_IT = r'(?:you|it|we|the robot) (?:have |had |last |first )?'
_EVENTS = {
    START: rf'{_IT}(?:started|began)(?: out| up)?|the (?:shift|patrol|round) (?:started|began)',
    IMPACT: rf'{_IT}(?:crashed|collided|got (?:bumped|hit)|(?:hit|bumped into) something)'
    rf'|(?:{_IT}(?:had|got|took) )?(?:the|that|your) (?:bump|impact|crash|collision)(?: happened)?',
    LOW: r'(?:the|your) battery (?:went|got|ran|was) low',
    ARRIVAL: (
        rf'{_IT}(?:got|came|arrived|returned|reached|entered)(?: '
        r'back)?(?: to| at| in)? (?P<place>[^,.?!]+)'
    ),
    DEPARTURE: rf'(?:{_IT}left|leaving) (?P<place>[^,.?!]+)',
}
# These ask for what came next, which is no span of time.
_OF_A_NEIGHBOUR = re.compile(r'\W*(?:where|what|which|why)\b', re.I)


class Anchor(NamedTuple):
    """`side` is 'when', 'before' or 'after'."""

    side: str
    event: str
    place: str = ''


def take(text: str, snapshot: Snapshot) -> tuple[Anchor | None, str]:
    """Return the anchor that ends a question, and the question without it."""
    for event, pattern in _EVENTS.items():
        found = re.search(rf'(?<=\w )(?<!from ){_SIDE}(?:{pattern})(?=\W*$)', text, re.I)
        if not found or (event in (IMPACT, LOW) and not snapshot.has_label(name_key(event))):
            continue
        word = found[1].lower()
        if word in ('before', 'after') and _OF_A_NEIGHBOUR.match(text):
            continue
        name = found.groupdict().get('place')
        if (place := snapshot.places.named(name) if name else None) or not name:
            side = {'since': 'after', 'until': 'before', 'at the time of': 'when'}.get(word, word)
            return Anchor(side, event, place.name if place else ''), text[: found.start()]
    return None, text
