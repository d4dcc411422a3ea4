"""A question, turned into the call that answers it."""

import re
from dataclasses import dataclass, field

from memory_node.index import english, terms
from memory_node.index.english import Class
from memory_node.index.terms import Token
from memory_node.knowledge import lessons, states
from memory_node.knowledge.ground import Ground
from memory_node.questions import intent, topic, when, where
from memory_node.questions.when import When
from memory_node.questions.where import Where


def _terms(words: str) -> frozenset[str]:
    return frozenset(terms.token(word).term for word in english.words(words))


_OUTCOMES = {
    'failed': _terms('fail abort wrong unsuccessful unsuccessfully'),
    'succeeded': _terms('succeed work complete manage finish'),
    'canceled': _terms('cancel'),
}
_OF_ACTIONS = _terms('attempt try goal action run task go end') | frozenset().union(
    *_OUTCOMES.values()
)
_OF_LESSONS = _OF_ACTIONS | _terms("""
    fix solve resolve cure remedy overcome recover sort solution workaround help trick learn lesson
    problem trouble deal handle make rate ratio track reliable reliability likely well fraction
    share percent percentage proportion odds chance step approach finally eventually done
""")
_OF_ROUTES = _terms("""
    go reach drive fly navigate travel move return walk head arrive way route path direction take
    lead guide bring use follow best good work succeed
""")
_OF_STATES = _terms('state status condition remain stay change')
_OF_SEQUENCE = _terms('come')


@dataclass
class Plan:
    """A call and its arguments.

    Attributes:
        call: One of `intent`'s kinds, or 'state' or 'place'; '' for a plain recall.
        text: The words to search for.
        looser: The same without the words that may only frame the question.
        value: The value of a state that the question expects.
        order: For 'before' and 'after': which match of `text` is meant.
    """

    call: str
    when: When
    where: Where
    text: str = ''
    looser: str = ''
    subject: str = ''
    outcome: str = ''
    value: str = ''
    order: str = 'latest'
    place: str = ''
    tokens: list[Token] = field(default_factory=list)


def of(question: str, ground: Ground) -> Plan:
    """Read a question, knowing the names that the memory holds."""
    text = ' '.join(question.replace('\u2019', "'").split())
    time, text = when.take(text, ground.now)
    nearest = intent.of(text) == 'nearest'
    place, text = where.take(text, ground.views.places, nearest=nearest)
    tokens = topic.words(text, ground.views)
    kind = intent.of(_masked(text, tokens))
    plan = Plan(kind, time, place, tokens=tokens)
    if kind == 'route':
        return _route(plan, text, ground)
    if kind in ('lesson', 'rate'):
        return _of_actions(plan, ground)
    if kind in ('before', 'after'):
        pattern = rf'\b(?:{intent.BEFORE if kind == "before" else intent.AFTER})\b'
        anchor = re.split(pattern, text, maxsplit=1, flags=re.IGNORECASE)
        anchor_words = (
            anchor[1] if topic.content(topic.words(anchor[1], ground.views)) else anchor[0]
        )
        plan.tokens = _without(topic.words(anchor_words, ground.views), _OF_SEQUENCE)
        plan.order = 'earliest' if intent.of(anchor_words) == 'earliest' else 'latest'
    if not kind and (time != When() or place != Where()):
        plan.call = 'latest'
    if not _take_state(plan, text, ground):
        _take_action(plan, ground)
    if not plan.call:
        plan.text = question
    elif not plan.subject:
        _take_text(plan, text, ground)
    return plan


def _masked(text: str, tokens: list[Token]) -> str:
    """Hide the words of order that turned out to be part of a name, as in 'first aid kit'."""
    for at, token in enumerate(tokens[:-1]):
        if token.word in ('first', 'last', 'final', 'original') and tokens[at + 1].word:
            text = re.sub(
                rf'\b{token.word}(?=\W+{re.escape(tokens[at + 1].word)})', 'x', text, flags=re.I
            )
    return text


def _route(plan: Plan, text: str, ground: Ground) -> Plan:
    text = re.sub(r'\bfrom\b.*?(?=\bto\b|$)', '', text, flags=re.IGNORECASE)
    tokens = topic.words(text, ground.views)
    mention = ground.views.places.mentioned(tokens)
    plan.place = mention[0].name if mention else topic.phrase(_without(tokens, _OF_ROUTES))
    return plan


def _of_actions(plan: Plan, ground: Ground) -> Plan:
    tokens = plan.tokens
    subject, left = topic.subject_in(tokens, lessons.subjects(ground))
    mention = ground.views.places.mentioned(tokens)
    if mention:
        # In 'docking at the loading dock', the place is where and the rest is what.
        rest = [*tokens[: mention[1]], terms.PAUSE, *tokens[mention[2] :]]
        other, _ = topic.subject_in(rest, lessons.subjects(ground))
        named = topic.content(tokens[mention[1] : mention[2]])
        if (other and len(subject.split()) <= len(named)) or not subject or set(named) & set(left):
            plan.place, subject, tokens = mention[0].name, other, rest
    plan.subject = subject or topic.phrase(_without(tokens, _OF_LESSONS))
    plan.tokens = _without(tokens, _OF_LESSONS)
    return plan


def _take_state(plan: Plan, text: str, ground: Ground) -> bool:
    """Read a question that names a subject with a state and nothing else, but perhaps a value."""
    keys = states.subjects(ground)
    subject, left = topic.subject_in(plan.tokens, keys)
    if not subject:
        return False
    left = [t for t in left if t.term not in _OF_STATES and t.kind is not Class.NEGATION]
    values = states.values(ground, subject)
    asked = [values[token.term] for token in left if token.term in values]
    things = [t for t in left if t.term not in values and t.kind in (Class.NOUN, Class.NAME)]
    yes_or_no = re.search(
        r'^\W*(?:is|are|was|were|can)\b(?! there)|\bstill\b|\bif\b|\bwhether\b', text, re.I
    )
    says_state = any(token.term in _OF_STATES for token in plan.tokens)
    if intent.may_be_of_state(text, plan.call):
        describes = (
            len(things) == 1 and bool(yes_or_no) and topic.content(plan.tokens)[-1:] == things
        )
        of_events = re.search(r'\b(?:happen|occur|see|seen|saw|going on|went on)', text, re.I)
        if says_state or not (of_events or (things and not describes)):
            plan.call, plan.subject = 'state', subject
            plan.value = asked[0] if len(set(asked)) == 1 else ''
            return True
    if plan.call and asked and not things:
        plan.subject, plan.value = subject, asked[0]
        return True
    return False


def _take_action(plan: Plan, ground: Ground) -> None:
    """Read 'docking failed' as a subject and an outcome, if the question says no more."""
    subject, left = topic.subject_in(plan.tokens, lessons.subjects(ground))
    said = {token.term for token in left}
    outcomes = [outcome for outcome, words in _OUTCOMES.items() if said & words]
    if plan.call and subject and said and said <= _OF_ACTIONS and len(outcomes) <= 1:
        plan.subject, plan.outcome = subject, ''.join(outcomes)


def _take_text(plan: Plan, text: str, ground: Ground) -> None:
    views = ground.views
    plan.text = topic.phrase(plan.tokens)
    plan.looser = topic.phrase(topic.loosened(plan.tokens, views))
    place = views.places.named(plan.text)
    if place and plan.call == 'latest' and re.search(r'\b(?:where|locat|position)', text, re.I):
        plan.call, plan.place = 'place', place.name


def _without(tokens: list[Token], unwanted: frozenset[str]) -> list[Token]:
    return [terms.PAUSE if token.term in unwanted else token for token in tokens]
