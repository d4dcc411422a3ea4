"""A question, turned into the call that answers it."""

import re
from itertools import pairwise

from memory_node.questions import framing, intent, names, when, where
from memory_node.questions.actions import read_action, read_tally
from memory_node.questions.reading import A_THING, Plan, Reading
from memory_node.questions.states import read_state
from memory_node.questions.when import When
from memory_node.questions.where import Where
from memory_node.reader import Snapshot
from memory_node.text import terms
from memory_node.text.lexicon import Class
from memory_node.text.terms import Token

_OF_ROUTES = framing.terms_of("""
    go reach reachable drive fly navigate travel move walk head arrive way route path direction take
    lead guide use follow best good usual work succeed block clear open passable obstruct obstacle
""")
_OF_CAUSES = framing.terms_of("""
    cause reason root chain trigger lead come blame responsible prompt origin result do doing
""")
_ORDERS = ('count', 'nearest', 'earliest')
_ALSO_IN_NAMES = ('first', 'last', 'final', 'original')
_SCENE = re.compile(r'\b(?:see|seen|saw|spot(?:ted)?|noticed?|find|(?:is|was) there) (.+)', re.I)


def of(question: str, snapshot: Snapshot) -> Plan:
    """Read a question, knowing the names that the memory holds."""
    text = ' '.join(question.replace('\u2019', "'").split())
    time, text = when.take(text, snapshot.now)
    text = names.restored(text, snapshot)
    position, text = where.take(text, snapshot.places, nearest='nearest' in intent.cues(text))
    tokens = framing.read(text, snapshot)
    mention = snapshot.places.mentioned(tokens)
    rest = names.blanked(tokens, range(*mention[1:])) if mention else tokens
    cues = intent.cues(_masked(text, tokens, mention[0].name if mention else '', snapshot))
    reading = Reading(snapshot, text, tokens, rest, mention[0].name if mention else '', cues)
    plan = Plan(next((cue for cue in _ORDERS if cue in cues), 'latest'), time, position)
    for attempt in (read_action, _route, read_state, _sequence, read_tally):
        if attempt(plan, reading):
            return plan
    found = reading.topic(tokens)
    plan.text, plan.core = found.text, found.core
    plan.described = _described(text, tokens, found.text)
    if plan.call == 'latest' and 'where' in cues and snapshot.places.named(plan.text):
        plan.call, plan.place = 'place', reading.place
    elif not (cues & {'latest', 'sighting', *_ORDERS} or time != When() or position != Where()):
        plan.call, plan.text = '', question
    plan.of_objects = intent.of_objects(question)
    return plan


def _described(text: str, tokens: list[Token], topic: str) -> str:
    """Return a scene's whole description. An image model reads it better than a part of it."""
    said = {token.term for token in terms.tokens(topic, query=True)}
    says_more = any(token.kind is Class.NOUN and token.term not in said for token in tokens)
    found = _SCENE.search(text) if says_more else None
    return found[1].strip(' ,.?!') if found else ''


def _masked(text: str, tokens: list[Token], place: str, snapshot: Snapshot) -> str:
    """Hide the cues that are part of a name, as in 'first aid kit' or 'returns area'."""
    for at, (token, following) in enumerate(pairwise(tokens)):
        is_ordinal = token.kind is not Class.FUNCTION and token.word in _ALSO_IN_NAMES
        if is_ordinal or (intent.cues(token.word) and framing.starts_name(tokens, at, snapshot)):
            pattern = rf'\b{token.word}(?=\W+{re.escape(following.word)})'
            text = re.sub(pattern, 'x', text, flags=re.I)
    return re.sub(rf'\b{re.escape(place)}\b', 'x', text, flags=re.I) if place else text


def _route(plan: Plan, reading: Reading) -> bool:
    if 'route' not in reading.cues or reading.cues & {'count', 'rate'}:
        return False
    if re.search(r'^\W*when\b|\b(?:see|seen|saw|spot\w*)\b', reading.text, re.IGNORECASE):
        return False
    snapshot = reading.snapshot
    text = re.sub(r'\bfrom\b.*?(?=\bto\b|$)', '', reading.text, flags=re.IGNORECASE)
    tokens = framing.read(text, snapshot)
    if mention := snapshot.places.mentioned(tokens):
        plan.call, plan.place = 'route', mention[0].name
    elif (
        re.search(r'\b(?:to|reach)\b', text, re.IGNORECASE)
        and not names.named_in(tokens, reading.states.subjects())[0]
    ):
        plan.call, plan.place = 'route', reading.topic(framing.without(tokens, _OF_ROUTES)).core
    return plan.call == 'route'


def _sequence(plan: Plan, reading: Reading) -> bool:
    """Read a question about what came before or after something, or what caused it."""
    snapshot = reading.snapshot
    side = next((cue for cue in ('before', 'after', 'cause') if cue in reading.cues), '')
    lead, anchor = '', reading.text
    if side in ('before', 'after'):
        pattern = rf'\b(?:{intent.BEFORE if side == "before" else intent.AFTER})\b'
        lead, *_, anchor = re.split(pattern, reading.text, flags=re.IGNORECASE)
        anchor, _, trailing = anchor.lstrip(' ,').partition(',')
        lead, anchor = (f'{lead} {trailing}', anchor) if anchor.strip(' ?.') else ('', lead)
    found = reading.topic(framing.without(framing.read(anchor, snapshot), _OF_CAUSES))
    if not (side and found.text):
        return False
    sought = reading.topic(framing.without(framing.read(lead, snapshot), _OF_CAUSES))
    plan.call, plan.text, plan.core = side, found.text, found.core
    plan.sought = sought.core if sought.merit >= A_THING else ''
    plan.order = 'earliest' if 'earliest' in intent.cues(anchor) else 'latest'
    plan.root = bool(re.search(r'\b(?:root|ultimate\w*|underlying)\b', reading.text, re.I))
    return True
