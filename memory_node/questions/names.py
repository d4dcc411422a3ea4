"""Names that a question shortens or spells out, put back as the memory has them."""

import re

import numpy as np

from memory_node.index.views import Views
from memory_node.questions.amounts import WHOLE_NUMBERS
from memory_node.text import phrases, terms
from memory_node.text.lexicon import Class

_SPELT = re.compile(rf'\b(\w+) (?:number )?({"|".join(WHOLE_NUMBERS)})\b(?!-)', re.IGNORECASE)
_SOMEWHERE = re.compile(r'\b(?:in|at|to|near|by|on|inside|along|around|of|reach) the (\w+)', re.I)
_ANYONE = re.compile(
    r'\b(see|seen|saw|spot|notice|meet|met|there) (?:some|any)(?:one|body)\b', re.I
)


def restored(text: str, views: Views) -> str:
    """Write 'bay two' as 'bay 2', and 'the office' as 'the site office' if there is no other."""
    text = _SPELT.sub(lambda found: _numbered(found, views), text)
    text = _ANYONE.sub(r'\1 a person' if 'person' in views.words else r'\1 someone', text)
    return _SOMEWHERE.sub(lambda found: _whole_place(found, views), text)


def _numbered(found: re.Match[str], views: Views) -> str:
    noun, number = terms.token(found[1]), f'{WHOLE_NUMBERS[found[2].lower()]:.0f}'
    roles = views.words.find(number).roles
    is_name = phrases.bound_to(roles, [noun.term], or_free=False).any()
    return f'{found[1]} {number}' if is_name else found[0]


def _whole_place(found: re.Match[str], views: Views) -> str:
    word = terms.token(found[1])
    rest = terms.tokens(found.string[found.start(1) :], query=True)
    goes_on = len(rest) > 1 and rest[1].kind is not Class.FUNCTION
    places = [place for name, place in views.places.current().items() if word.word in name]
    if goes_on or word.kind is not Class.NOUN or len(places) != 1:
        return found[0]
    # If any episode has the word without the rest of the name, it is a thing of its own.
    holders = views.words.find(word.term).slots
    for term in terms.name_key(places[0].name).split():
        if not np.isin(holders, views.words.find(term).slots).all():
            return found[0]
    return found[0].removesuffix(found[1]) + places[0].name
