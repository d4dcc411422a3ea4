"""A question, turned into the call that answers it."""

import re
from dataclasses import dataclass
from itertools import pairwise

from memory_node.index import terms
from memory_node.index.english import Class
from memory_node.index.terms import Token
from memory_node.index.views import Views
from memory_node.knowledge import lessons, states
from memory_node.knowledge.ground import Ground
from memory_node.questions import framing, intent, names, subjects, topic, values, when, where
from memory_node.questions.when import When
from memory_node.questions.where import Where

_OF_ACTIONS = framing.terms_of("""
    fail abort wrong unsuccessful succeed work complete manage finish cancel attempt try goal action
    run task job operation go end error issue problem trouble fix solve resolve cure remedy overcome
    recover sort solution workaround trick learn lesson deal handle make done step approach advice
    rate ratio reliable reliability likely well fraction percent percentage proportion odds chance
    statistic outcome result similar usual
""")
_OF_ROUTES = framing.terms_of("""
    go reach reachable drive fly navigate travel move walk head arrive way route path direction take
    lead guide use follow best good usual work succeed block clear open passable obstruct obstacle
""")
_OF_CAUSES = framing.terms_of("""
    cause reason root chain trigger lead come blame responsible prompt origin result do doing
""")
_MOST_LISTED = 4
_ORDERS = ('count', 'nearest', 'earliest')
_OUTCOMES = {'failure': 'failed', 'canceled': 'canceled', 'success': 'succeeded'}
_ALSO_IN_NAMES = ('first', 'last', 'final', 'original')
_HOW_OFTEN = re.compile(r'\bhow (?:often|frequently)\b', re.I)
_WHEN_OR_WHERE = re.compile(
    r'^\W*(?:when|where)\b|\b(?:when|where) (?:did|was)\b|\bhow long ago\b', re.I
)
_YES_OR_NO = re.compile(
    r'^\W*(?:is|are|was|were|has|have|can|could|how (?:is|was|long))\b(?! there| been)'
    r'|\b(?:whether|if|since when|(?:wrong|up|the matter) with|like(?=\W*$))\b',
    re.I,
)
_A_THING = 3  # The merit from which a phrase is surely what a question is about


@dataclass
class Plan:
    """A call and its arguments.

    Attributes:
        call: 'state', 'place', 'lesson', 'rate', 'route', 'cause', 'before' or 'after'; for a
            recall 'latest', 'earliest', 'nearest' or 'count', or '' if it is a plain one.
        text: The words to search for.
        core: The same with only what is surely the thing.
        value: The value of a state that the question expects.
        doubt: Why the question cannot be answered as it stands.
        order: For 'cause', 'before' and 'after': which match of `text` is meant.
        sought: For 'before' and 'after': the thing that is asked about, if not just anything.
        root: For 'cause': the first cause is wanted, and not the nearest.
    """

    call: str
    when: When
    where: Where
    text: str = ''
    core: str = ''
    subject: str = ''
    outcome: str = ''
    value: str = ''
    order: str = 'latest'
    place: str = ''
    sought: str = ''
    root: bool = False
    doubt: str = ''


@dataclass(frozen=True)
class _Reading:
    """A question without its time and position. `rest` is its tokens without a place's name."""

    ground: Ground
    text: str
    tokens: list[Token]
    rest: list[Token]
    place: str
    cues: set[str]

    def topic(self, tokens: list[Token]) -> topic.Topic:
        return topic.of(tokens, self.ground.views)


def of(question: str, ground: Ground) -> Plan:
    """Read a question, knowing the names that the memory holds."""
    views = ground.views
    text = ' '.join(question.replace('\u2019', "'").split())
    time, text = when.take(text, ground.now)
    text = names.restored(text, views)
    position, text = where.take(text, views.places, nearest='nearest' in intent.cues(text))
    tokens = framing.read(text, views)
    mention = views.places.mentioned(tokens)
    rest = subjects.blanked(tokens, range(*mention[1:])) if mention else tokens
    cues = intent.cues(_masked(text, tokens, mention[0].name if mention else '', views))
    reading = _Reading(ground, text, tokens, rest, mention[0].name if mention else '', cues)
    plan = Plan(next((cue for cue in _ORDERS if cue in cues), 'latest'), time, position)
    for attempt in (_action, _route, _state, _sequence, _tally):
        if attempt(plan, reading):
            return plan
    found = reading.topic(tokens)
    plan.text, plan.core = found.text, found.core
    if plan.call == 'latest' and 'where' in cues and views.places.named(plan.text):
        plan.call, plan.place = 'place', reading.place
    elif not (cues & {'latest', 'sighting', *_ORDERS} or time != When() or position != Where()):
        plan.call, plan.text = '', question
    return plan


def _masked(text: str, tokens: list[Token], place: str, views: Views) -> str:
    """Hide the cues that are part of a name, as in 'first aid kit' or 'returns area'."""
    for at, (token, following) in enumerate(pairwise(tokens)):
        is_ordinal = token.kind is not Class.FUNCTION and token.word in _ALSO_IN_NAMES
        if is_ordinal or (intent.cues(token.word) and framing.starts_name(tokens, at, views)):
            pattern = rf'\b{token.word}(?=\W+{re.escape(following.word)})'
            text = re.sub(pattern, 'x', text, flags=re.I)
    return re.sub(rf'\b{re.escape(place)}\b', 'x', text, flags=re.I) if place else text


def _action(plan: Plan, reading: _Reading) -> bool:
    """Read a question that names the subject of some actions, and no other thing."""
    cues = reading.cues
    of_route = 'route' in cues and (reading.place or not cues & {'failure', 'remedy'})
    of_outcome = cues & {'failure', 'remedy', 'rate', 'success'} and not of_route
    subject, at, place = _subject_and_place(reading)
    if of_outcome and not subject:
        subject, at = _subject_in_part(reading)
    if not subject:
        return False
    others = framing.without(subjects.blanked(reading.rest, at), _OF_ACTIONS)
    as_thing = min(at) > 0 and reading.tokens[min(at) - 1].word in ('a', 'an', 'any')
    goes_on = max(at) + 1 < len(others) and others[max(at) + 1].kind is Class.NOUN
    of_sequence = cues & {'before', 'after', 'route'} and not plan.where.here
    if not of_outcome and (
        as_thing or goes_on or of_sequence or reading.topic(others).merit >= _A_THING
    ):
        return False
    plan.subject, plan.place = lessons.own_name(reading.ground, subject), place
    if call := _call_on_actions(plan, reading):
        plan.call = call
    else:
        plan.outcome = next((outcome for cue, outcome in _OUTCOMES.items() if cue in cues), '')
        plan.text = place
    return True


def _subject_in_part(reading: _Reading) -> tuple[str, set[int]]:
    """Return the one subject of actions that has all the question's own words."""
    words, at = _words_of_action(reading)
    meant = lessons.meant_by(reading.ground, words) if words else set()
    if len(meant) != 1 or _is_of_state(reading):
        return '', set()
    (subject,) = meant
    # 'A pump failure' may be the pump's own, and not one of 'inspect pump'.
    has_verb = any(term[:4] == subject[:4].strip() for term in terms.name_key(words).split())
    return (subject, at) if has_verb or reading.cues & {'remedy', 'rate'} else ('', set())


def _words_of_action(reading: _Reading) -> tuple[str, set[int]]:
    """Return the words that could name an action, and where they stand."""
    tokens = framing.without(reading.rest, _OF_ACTIONS)
    at = [n for n, token in enumerate(tokens) if token.kind not in (Class.FUNCTION, Class.NEGATION)]
    return ' '.join(tokens[n].word for n in at), set(at)


def _is_of_state(reading: _Reading) -> bool:
    """Tell 'does the lift work' from 'does calling the lift work', if the lift has a state."""
    known = states.subjects(reading.ground)
    at = subjects.named_in(reading.tokens, known)[1]
    at = at or subjects.named_in_part(reading.tokens, known)[1]
    return _words_of_action(reading)[1] <= at and not reading.cues & {'remedy', 'rate'}


def _subject_and_place(reading: _Reading) -> tuple[str, set[int], str]:
    """Return the subject of actions that is named, where it stands, and the place beside it."""
    known = lessons.subjects(reading.ground)
    subject, at = subjects.named_in(reading.rest, known)
    whole, whole_at = subjects.named_in(reading.tokens, known)
    of_place = {n for n, token in enumerate(reading.tokens) if token is not reading.rest[n]}
    # 'Pick at the loading dock' may be one subject, but 'the loading dock' is not about docking.
    holds_place = of_place < whole_at and len(whole_at) > len(at)
    is_place = whole_at == of_place and not subject and 'route' not in reading.cues
    if holds_place or (is_place and 'remedy' in reading.cues):
        return whole, whole_at, ''
    return subject, at, reading.place


def _call_on_actions(plan: Plan, reading: _Reading) -> str:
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


def _tally(plan: Plan, reading: _Reading) -> bool:
    """Read a question about how actions go, or were put right, that names no known subject."""
    cues = reading.cues
    found = reading.topic(framing.without(reading.rest, _OF_ACTIONS))
    of_outcome = cues & {'failure', 'success'}
    often = _HOW_OFTEN.search(reading.text)
    if 'remedy' in cues and (of_outcome or 'enquiry' in cues):
        plan.call = 'lesson'
    elif ('rate' in cues or (often and of_outcome)) and (of_outcome or found.merit < _A_THING):
        plan.call = 'rate'
    else:
        return False
    plan.place = reading.place
    plan.text = found.core if found.merit >= _A_THING or not reading.place else ''
    words = _words_of_action(reading)[0]
    if words and lessons.meant_by(reading.ground, words):
        plan.text = words
    plan.subject = plan.text = plan.text or ' '.join(re.findall(r'\w{3,}ing\b', words))
    return True


def _route(plan: Plan, reading: _Reading) -> bool:
    if 'route' not in reading.cues or reading.cues & {'count', 'rate'}:
        return False
    if re.search(r'^\W*when\b|\b(?:see|seen|saw|spot\w*)\b', reading.text, re.IGNORECASE):
        return False
    views = reading.ground.views
    text = re.sub(r'\bfrom\b.*?(?=\bto\b|$)', '', reading.text, flags=re.IGNORECASE)
    tokens = framing.read(text, views)
    if mention := views.places.mentioned(tokens):
        plan.call, plan.place = 'route', mention[0].name
    elif (
        re.search(r'\b(?:to|reach)\b', text, re.IGNORECASE)
        and not subjects.named_in(tokens, states.subjects(reading.ground))[0]
    ):
        plan.call, plan.place = 'route', reading.topic(framing.without(tokens, _OF_ROUTES)).core
    return plan.call == 'route'


def _state(plan: Plan, reading: _Reading) -> bool:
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
        other.merit > _A_THING and not asked and 'state' not in cues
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


def _asks_for_state(plan: Plan, reading: _Reading, others: list[Token]) -> bool:
    """Tell 'is the cart OK' from 'is the cart here' and 'have I seen the cart'."""
    placed = reading.place or plan.where != Where() or 'there' in reading.text.lower().split()
    perceived = any(token.term == framing.PERCEIVING for token in others)
    if placed or perceived or reading.cues & {'history', 'count', 'nearest'}:
        return False
    return 'state' in reading.cues or bool(_YES_OR_NO.search(reading.text))


def _sequence(plan: Plan, reading: _Reading) -> bool:
    """Read a question about what came before or after something, or what caused it."""
    views = reading.ground.views
    side = next((cue for cue in ('before', 'after', 'cause') if cue in reading.cues), '')
    lead, anchor = '', reading.text
    if side in ('before', 'after'):
        pattern = rf'\b(?:{intent.BEFORE if side == "before" else intent.AFTER})\b'
        lead, *_, anchor = re.split(pattern, reading.text, flags=re.IGNORECASE)
        anchor, _, trailing = anchor.lstrip(' ,').partition(',')
        lead, anchor = (f'{lead} {trailing}', anchor) if anchor.strip(' ?.') else ('', lead)
    found = reading.topic(framing.without(framing.read(anchor, views), _OF_CAUSES))
    if not (side and found.text):
        return False
    sought = reading.topic(framing.without(framing.read(lead, views), _OF_CAUSES))
    plan.call, plan.text, plan.core = side, found.text, found.core
    plan.sought = sought.core if sought.merit >= _A_THING else ''
    plan.order = 'earliest' if 'earliest' in intent.cues(anchor) else 'latest'
    plan.root = bool(re.search(r'\b(?:root|ultimate\w*|underlying)\b', reading.text, re.I))
    return True
