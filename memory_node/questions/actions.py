"""Questions about actions: how they ended, how often, and what put them right."""

import re

from memory_node.questions import framing, names
from memory_node.questions.reading import A_THING, Plan, Reading
from memory_node.questions.when import When
from memory_node.text import terms
from memory_node.text.lexicon import Class

_OF_ACTIONS = framing.terms_of("""
    fail abort wrong unsuccessful succeed work complete manage finish cancel attempt try goal action
    run task job operation go end error issue problem trouble fix solve resolve cure remedy overcome
    recover sort solution workaround trick learn lesson deal handle make done step approach advice
    rate ratio reliable reliability likely well fraction percent percentage proportion odds chance
    statistic outcome result similar usual
""")
_OUTCOMES = {'failure': 'failed', 'canceled': 'canceled', 'success': 'succeeded'}
_HOW_OFTEN = re.compile(r'\bhow (?:often|frequently)\b', re.I)
_WHEN_OR_WHERE = re.compile(
    r'^\W*(?:when|where)\b|\b(?:when|where) (?:did|was)\b|\bhow long ago\b', re.I
)


def read_action(plan: Plan, reading: Reading) -> bool:
    """Read a question that names the subject of some actions, and no other thing."""
    cues = reading.cues
    of_route = 'route' in cues and (reading.place or not cues & {'failure', 'remedy'})
    of_outcome = cues & {'failure', 'remedy', 'rate', 'success'} and not of_route
    subject, at, place = _subject_and_place(reading)
    if of_outcome and not subject:
        subject, at = _subject_in_part(reading)
    if not subject:
        return False
    others = framing.without(names.blanked(reading.rest, at), _OF_ACTIONS)
    as_thing = min(at) > 0 and reading.tokens[min(at) - 1].word in ('a', 'an', 'any')
    goes_on = max(at) + 1 < len(others) and others[max(at) + 1].kind is Class.NOUN
    of_sequence = cues & {'before', 'after', 'route'} and not plan.where.here
    if not of_outcome and (
        as_thing or goes_on or of_sequence or reading.topic(others).merit >= A_THING
    ):
        return False
    plan.subject, plan.place = reading.lessons.own_name(subject), place
    if call := _call_on_actions(plan, reading):
        plan.call = call
    else:
        plan.outcome = next((outcome for cue, outcome in _OUTCOMES.items() if cue in cues), '')
        plan.text = place
    return True


def _subject_in_part(reading: Reading) -> tuple[str, set[int]]:
    """Return the one subject of actions that has all the question's own words."""
    words, at = _words_of_action(reading)
    meant = reading.lessons.meant_by(words) if words else set()
    if len(meant) != 1 or _is_of_state(reading):
        return '', set()
    (subject,) = meant
    # 'A pump failure' may be the pump's own, and not one of 'inspect pump'.
    has_verb = any(term[:4] == subject[:4].strip() for term in terms.name_key(words).split())
    return (subject, at) if has_verb or reading.cues & {'remedy', 'rate'} else ('', set())


def _words_of_action(reading: Reading) -> tuple[str, set[int]]:
    """Return the words that could name an action, and where they stand."""
    tokens = framing.without(reading.rest, _OF_ACTIONS)
    at = [n for n, token in enumerate(tokens) if token.kind not in (Class.FUNCTION, Class.NEGATION)]
    return ' '.join(tokens[n].word for n in at), set(at)


def _is_of_state(reading: Reading) -> bool:
    """Tell 'does the lift work' from 'does calling the lift work', if the lift has a state."""
    known = reading.states.subjects()
    at = names.named_in(reading.tokens, known)[1]
    at = at or names.named_in_part(reading.tokens, known)[1]
    return _words_of_action(reading)[1] <= at and not reading.cues & {'remedy', 'rate'}


def _subject_and_place(reading: Reading) -> tuple[str, set[int], str]:
    """Return the subject of actions that is named, where it stands, and the place beside it."""
    known = reading.lessons.subjects()
    subject, at = names.named_in(reading.rest, known)
    whole, whole_at = names.named_in(reading.tokens, known)
    of_place = {n for n, token in enumerate(reading.tokens) if token is not reading.rest[n]}
    # 'Pick at the loading dock' may be one subject, but 'the loading dock' is not about docking.
    holds_place = of_place < whole_at and len(whole_at) > len(at)
    is_place = whole_at == of_place and not subject and 'route' not in reading.cues
    if holds_place or (is_place and 'remedy' in reading.cues):
        return whole, whole_at, ''
    return subject, at, reading.place


def _call_on_actions(plan: Plan, reading: Reading) -> str:
    """Return 'lesson' or 'rate'; '' if the actions themselves are asked for."""
    cues, here = reading.cues, plan.where.here
    asks_when = 'count' in cues or _WHEN_OR_WHERE.search(reading.text)
    asks_why = {'failure', 'enquiry'} <= cues and not (asks_when or here or 'rate' in cues)
    if 'remedy' in cues or asks_why:
        return 'lesson'
    if 'rate' in cues or ({'count', 'success'} <= cues and _HOW_OFTEN.search(reading.text)):
        return 'rate'
    if asks_when or cues & {'latest', 'earliest', 'nearest'} or plan.when != When():
        return ''
    return 'rate' if here or 'failure' not in cues or 'success' in cues else 'lesson'


def read_tally(plan: Plan, reading: Reading) -> bool:
    """Read a question about how actions go, or were put right, that names no known subject."""
    cues = reading.cues
    found = reading.topic(framing.without(reading.rest, _OF_ACTIONS))
    of_outcome = cues & {'failure', 'success'}
    often = _HOW_OFTEN.search(reading.text)
    if 'remedy' in cues and (of_outcome or 'enquiry' in cues):
        plan.call = 'lesson'
    elif ('rate' in cues or (often and of_outcome)) and (of_outcome or found.merit < A_THING):
        plan.call = 'rate'
    else:
        return False
    plan.place = reading.place
    plan.text = found.core if found.merit >= A_THING or not reading.place else ''
    words = _words_of_action(reading)[0]
    if words and reading.lessons.meant_by(words):
        plan.text = words
    plan.subject = plan.text = plan.text or ' '.join(re.findall(r'\w{3,}ing\b', words))
    return True
