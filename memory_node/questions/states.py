"""Questions about the state of a subject, and the value that they ask about in whatever words."""

import re
from collections.abc import Iterable
from functools import lru_cache

from memory_node.questions import framing, names
from memory_node.questions.reading import A_THING, Plan, Reading
from memory_node.questions.where import Where
from memory_node.text import terms
from memory_node.text.lexicon import Class
from memory_node.text.terms import Token

_MAX_LISTED = 4
_YES_OR_NO = re.compile(
    r'^\W*(?:is|are|was|were|has|have|can|could|how (?:is|was|long))\b(?! there| been)'
    r'|\b(?:whether|if|since when|(?:wrong|up|the matter) with|like(?=\W*$))\b',
    re.I,
)
# Each line has ways to say one thing, and then ways to say its opposite.
_OPPOSITES = """
    clear, open, reopened, passable, free, unblocked, unobstructed, accessible, traversable,
    drivable, usable, get through, go through, drive through, pass through
    / blocked, obstructed, impassable, inaccessible, closed, shut, barred;
    unlocked / locked;
    on, running, active, moving, operating, working / off, stopped, idle, halted, inactive;
    working, ok, okay, fine, normal, nominal, healthy, operational, functional, functioning, online,
    up, running, usable, available, in service
    / broken, faulty, fault, failed, error, defective, offline, down, unavailable, out of order,
    out of service;
    free, vacant, available, unoccupied, idle, empty / occupied, busy, taken, in use, unavailable;
    connected, online / disconnected, offline;
    full / empty; dry / wet; clean / dirty; safe / unsafe, dangerous
"""
_SCALES = [
    {
        ' '.join(value.split()): side
        for side, some in enumerate(line.split('/'))
        for value in some.split(',')
    }
    for line in _OPPOSITES.split(';')
]


def read_state(plan: Plan, reading: Reading) -> bool:
    """Read a question that names a subject with a state, and no other thing."""
    cues, tokens = reading.cues, reading.tokens
    known = reading.states.subjects()
    subject, at = names.named_in(tokens, known)
    meant, at = ([subject], at) if subject else names.named_in_part(reading.rest, known)
    if not meant:
        return False
    # The subject's place is kept by an article, so that a preposition before it stays one.
    others = [terms.token('the') if n in at else token for n, token in enumerate(tokens)]
    own = sorted({value for one in meant for value in reading.states.values(one)})
    value, asked = _value_asked(others, own)
    if not (subject or asked or _asks_for_state(plan, reading, others)):
        return False
    lead = [token.word for token in tokens[max(0, min(at) - 2) : min(at)] if token.word != 'the']
    is_where = bool(lead) and lead[-1] in ('in', 'at', 'near', 'by', 'inside', 'along', 'around')
    other = reading.topic(names.blanked(tokens, at | asked))
    if (is_where and (other.merit > 0 or 'events' in cues)) or (
        other.merit > A_THING and not asked and 'state' not in cues
    ):
        return False
    if len(meant) > 1 and not _YES_OR_NO.search(reading.text) and 'state' not in cues:
        return False
    written = [reading.states.own_name(one) for one in meant[:_MAX_LISTED]]
    plan.subject, plan.value = written[0], value
    if len(meant) > 1:
        more = ' or another' * (len(meant) > _MAX_LISTED)
        plan.call, plan.doubt = 'state', f'That could mean {" or ".join(written)}{more}.'
        return True
    if not cues & {'history', 'count', 'earliest', 'events'} or (
        'state' in cues and not cues & {'history', 'count'}
    ):
        plan.call = 'state'
        if any(token.kind is Class.NEGATION for token in names.blanked(tokens, at | asked)):
            plan.value = ''  # A yes to 'is it not open' could mean either.
    elif cues & {'before', 'after', 'cause'}:
        plan.subject = plan.value = ''
        return False
    return True


def _asks_for_state(plan: Plan, reading: Reading, others: list[Token]) -> bool:
    """Tell 'is the cart OK' from 'is the cart here' and 'have I seen the cart'."""
    placed = reading.place or plan.where != Where() or 'there' in reading.text.lower().split()
    perceived = any(token.term == framing.PERCEIVING for token in others)
    if placed or perceived or reading.cues & {'history', 'count', 'nearest'}:
        return False
    return 'state' in reading.cues or bool(_YES_OR_NO.search(reading.text))


def agree(asked: str, value: str) -> bool | None:
    """Tell whether two values say the same or the opposite; None if they do neither."""
    asked, value = _plain(asked), _plain(value)
    if asked == value:
        return True
    return next((s[asked] == s[value] for s in _SCALES if asked in s and value in s), None)


def _value_asked(tokens: list[Token], own: list[str]) -> tuple[str, set[int]]:
    """Return the one value that is asked about, or '', and where any are named.

    `own` are the values that the subject has had. One of those is returned if it means the same.
    """
    related = {word for scale in _SCALES if any(_plain(v) in scale for v in own) for word in scale}
    named = _named(tokens, own) or _named(tokens, sorted(related)) or _named_in_part(tokens, own)
    positions = {at for some in named.values() for at in some}
    value = next(iter(named), '')
    if not value or not all(agree(value, other) for other in named):
        return '', positions
    same = [one for one in own if agree(value, one)]
    return (same[0] if value not in own and len(same) == 1 else value), positions


def _named(tokens: list[Token], values: Iterable[str]) -> dict[str, set[int]]:
    said = tuple(terms.token(token.word).term if token.word else '' for token in tokens)
    found: dict[str, set[int]] = {}
    for value in values:
        wanted = _terms(value)
        for start in range(len(said) if wanted and wanted[0] in said else 0):
            end = start + len(wanted)
            if said[start:end] == wanted and not _is_preposition(tokens, start, end):
                found[value] = set(range(start, end))
    return {v: at for v, at in found.items() if not any(at < other for other in found.values())}


def _named_in_part(tokens: list[Token], own: list[str]) -> dict[str, set[int]]:
    telling = [(at, t.term) for at, t in enumerate(tokens) if t.kind is not Class.FUNCTION]
    found = {value: {at for at, term in telling if term in _terms(value)} for value in own}
    return {value: positions for value, positions in found.items() if positions}


def _is_preposition(tokens: list[Token], start: int, end: int) -> bool:
    """Tell 'the news on the fan' and 'what is up with it' from 'is the fan on'."""
    if end - start > 1 or terms.token(tokens[start].word).kind is not Class.FUNCTION:
        return False
    after = tokens[end] if end < len(tokens) else terms.PAUSE
    return after.kind is not Class.FUNCTION or after.word in ('the', 'a', 'an', 'with', 'to')


@lru_cache(maxsize=512)
def _terms(value: str) -> tuple[str, ...]:
    return tuple(token.term for token in terms.tokens(value, query=True) if token.term)


def _plain(value: str) -> str:
    """Return a value in lower case and without its reason: 'closed' for 'Closed for repairs'."""
    spaced = ' '.join(value.casefold().replace('_', ' ').replace('-', ' ').split())
    return re.split(' (?:for|by|due|until|with|since) |[:,]| [(]', spaced)[0]
