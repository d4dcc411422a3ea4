"""The place that a question is about."""

import re
from dataclasses import dataclass

from memory_node.errors import InvalidInputError
from memory_node.geometry import Geo, Pose
from memory_node.places import Places
from memory_node.questions.amounts import DISTANCE, METRES, value
from memory_node.text import terms
from memory_node.text.lexicon import Class

_NUMBER = r'[-+]?\d{1,9}(?:\.\d+)?'
_HERE = (
    r'(?:right )?here|me|us|you|where (?:i am|we are|you are)(?: standing)?(?: now)?|the robot'
    r"|(?:this|my|our|your|the current|the robot's)(?: current| present)?"
    r' (?:spot|place|position|location|pose|point|area|vicinity)'
)
_GEO = rf'lat(?:itude)?[ =:]+({_NUMBER}),? (?:and )?lon(?:g|gitude)?[ =:]+({_NUMBER})'
_POINT = (
    rf'(?:(?:the )?(?:position|point|location|coordinates?) )?[(\[]? ?(?:x ?= ?)?({_NUMBER}) ?,'
    rf' ?(?:y ?= ?)?({_NUMBER})(?: ?, ?(?:z ?= ?)?({_NUMBER}))? ?[)\]]?'
)
_BOUND = r'within|inside|in|up to|at most|under|(?:less|closer|no (?:more|further|farther)) than'
_RADIUS = (
    rf'(?:(?:{_BOUND}) )?(?:a (?:radius|distance|range) of )?(?:an? (?=\w+[ -]?\w+ radius))?'
    rf'({DISTANCE})(?: radius| range)?(?: away)?'
)
_NEAR = r'near(?: to)?|nearby|around|close (?:to|by)|next to|beside|alongside|adjacent to|by'


@dataclass
class Where:
    """What a question says of place.

    Attributes:
        near: A position, or the name of a place.
        here: It means the robot's own position.
        landmark: It means wherever this thing was last seen.
        around: It says 'near' a place whose name stays in the question.
    """

    near: Pose | Geo | str | None = None
    radius: float | None = None
    here: bool = False
    landmark: str = ''
    around: bool = False


def take(text: str, places: Places, *, nearest: bool) -> tuple[Where, str]:
    """Return the place in a question, and the question without it."""
    where = Where()
    text = re.sub(r'\bin the (?:vicinity|neighbou?rhood|area) of\b', 'near', text, flags=re.I)
    if found := _search(rf'{_RADIUS} (?:of|from|around|to) ', text):
        where.radius = value(found[1], METRES)
        return where, _take_anchor(where, text, found, places) or _take_landmark(where, text, found)
    if found := _search(rf'(?={_BOUND}|{DISTANCE} (?:radius|away)){_RADIUS}', text):
        where.radius, where.here = value(found[1], METRES), True
        return where, _without(text, found.start(), found.end())
    for found in re.finditer(rf'\b(?:{_NEAR}|at|in|to|from) ', text, re.IGNORECASE):
        is_near = re.fullmatch(rf'(?:{_NEAR}) ', found[0], re.IGNORECASE)
        to_nearest = nearest and (is_near or found[0].lower() in ('to ', 'from '))
        if not (is_near or to_nearest or found[0].lower() in ('at ', 'in ')):
            continue
        if rest := _take_anchor(where, text, found, places if to_nearest else None):
            return where, rest
        where.around |= bool(is_near) and bool(_place_at(text[found.end() :], places))
    found = _search(r'(?:(?:right |over )?here|nearby|close by|in the (?:vicinity|area))\b', text)
    if found and not where.around:
        where.here = True
        return where, _without(text, found.start(), found.end())
    return where, text


def _take_anchor(where: Where, text: str, lead: re.Match[str], places: Places | None) -> str:
    """Read the place after a preposition. Returns the question without both; '' for no place."""
    rest = text[lead.end() :]
    try:
        if found := re.match(rf'(?:{_HERE})\b', rest, re.IGNORECASE):
            where.here, length = True, found.end()
        elif found := re.match(_GEO, rest, re.IGNORECASE):
            where.near, length = Geo(float(found[1]), float(found[2])), found.end()
        elif found := re.match(_POINT, rest, re.IGNORECASE):
            x, y, z = (float(number or 0) for number in found.groups())
            where.near, length = Pose(x, y, z), found.end()
        elif places and (named := _place_at(rest, places)):
            where.near, length = named
        else:
            return ''
    except InvalidInputError:
        return ''
    return _without(text, lead.start(), lead.end() + length)


def _take_landmark(where: Where, text: str, lead: re.Match[str]) -> str:
    end = lead.end()
    for word in re.finditer(r"\s*([\w'-]+|\S)", text[end:]):
        kinds = {token.kind for token in terms.tokens(word[1] + ' x')[:-1]}
        is_article = word[1].lower() in ('the', 'a', 'an') and not word.start()
        if Class.FUNCTION in kinds and not is_article:
            break
        end = lead.end() + word.end()
    where.landmark = text[lead.end() : end].strip()
    where.here = not where.landmark
    return _without(text, lead.start(), end)


def _place_at(text: str, places: Places) -> tuple[str, int] | None:
    """Return the longest name of a place that a text starts with, and its length there."""
    ends = [word.end() for word in re.finditer(r'\w+', text[:120])][:9]
    return next(((p.name, end) for end in reversed(ends) if (p := places.named(text[:end]))), None)


def _search(pattern: str, text: str) -> re.Match[str] | None:
    return re.search(rf'(?<![\w.]){pattern}', text, re.IGNORECASE)


def _without(text: str, start: int, end: int) -> str:
    return f'{text[:start]} , {text[end:]}'
