"""Questions about the state of a subject."""

import re

from memory_node.knowledge import states
from memory_node.questions import framing, subjects, values
from memory_node.questions.reading import A_THING, Plan, Reading
from memory_node.questions.where import Where
from memory_node.text import terms
from memory_node.text.lexicon import Class
from memory_node.text.terms import Token

_MOST_LISTED = 4
_YES_OR_NO = re.compile(
    r'^\W*(?:is|are|was|were|has|have|can|could|how (?:is|was|long))\b(?! there| been)'
    r'|\b(?:whether|if|since when|(?:wrong|up|the matter) with|like(?=\W*$))\b',
    re.I,
)


def read_state(plan: Plan, reading: Reading) -> bool:
    """Read a question that names a subject with a state, and no other thing."""
    cues, tokens = reading.cues, reading.tokens
    known = states.subjects(reading.ground)
    subject, at = subjects.named_in(tokens, known)
    meant, at = ([subject], at) if subject else subjects.named_in_part(reading.rest, known)
    if not meant:
        return False
    # The subject's place is kept by an article, so that a preposition before it stays one.
    others = [terms.token('the') if n in at else token for n, token in enumerate(tokens)]
    own = sorted({value for one in meant for value in states.values(reading.ground, one)})
    value, asked = values.asked_in(others, own)
    if not (subject or asked or _asks_for_state(plan, reading, others)):
        return False
    lead = [token.word for token in tokens[max(0, min(at) - 2) : min(at)] if token.word != 'the']
    is_where = bool(lead) and lead[-1] in ('in', 'at', 'near', 'by', 'inside', 'along', 'around')
    other = reading.topic(subjects.blanked(tokens, at | asked))
    if (is_where and (other.merit > 0 or 'events' in cues)) or (
        other.merit > A_THING and not asked and 'state' not in cues
    ):
        return False
    if len(meant) > 1 and not _YES_OR_NO.search(reading.text) and 'state' not in cues:
        return False
    written = [states.own_name(reading.ground, one) for one in meant[:_MOST_LISTED]]
    plan.subject, plan.value = written[0], value
    if len(meant) > 1:
        more = ' or another' * (len(meant) > _MOST_LISTED)
        plan.call, plan.doubt = 'state', f'That could mean {" or ".join(written)}{more}.'
        return True
    if not cues & {'history', 'count', 'earliest', 'events'} or (
        'state' in cues and not cues & {'history', 'count'}
    ):
        plan.call = 'state'
        if any(token.kind is Class.NEGATION for token in subjects.blanked(tokens, at | asked)):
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
