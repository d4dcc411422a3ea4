"""A question as it was understood, and which of its words are sought."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from itertools import pairwise

from memory_node.encoders.text import Phrase
from memory_node.questions import classifier
from memory_node.questions.amounts import Threshold
from memory_node.questions.anchors import Anchor
from memory_node.questions.classifier import OTHER, Classifier
from memory_node.questions.examples import ACTION, PLACE, SUBJECT, VALUE
from memory_node.questions.when import When
from memory_node.questions.where import Where
from memory_node.text import lexicon, terms
from memory_node.text.lexicon import Class
from memory_node.text.terms import PAUSE, Token

THING, SIGHTING = 'thing', 'sighting'
OF_ACTIONS = ('attempt', 'failure', 'success', 'lesson', 'rate')
# Kinds that are answered much alike, so that doubt between them is no doubt of the question
FAMILIES = (
    (THING, SIGHTING, 'contents', 'place', OTHER),
    OF_ACTIONS,
    ('position', 'visit', 'unvisited'),
    ('speed', 'motion'),
    ('digest', 'incidents', 'doing', 'contents', SIGHTING),
)
# Kinds that look in memory for the words that are sought
LOOKING = (THING, SIGHTING, 'contents', 'changes', 'before', 'after', 'cause', 'apart', 'moved')
ORDINALS = {'second': 1, 'third': 2, 'fourth': 3, 'fifth': 4}
NTH = '#nth'
_ORDERS = {
    'earliest': lexicon.words('first earliest oldest initial initially original originally'),
    'nearest': lexicon.words('nearest closest'),
    'latest': lexicon.words('last latest newest recent recently'),
}
_OPENERS = lexicon.words('is are was were did do does has have had any anything')
_ASKING = lexicon.words('what which where when how who why')
_NOUNS = (Class.NOUN, Class.LIGHT_NOUN)
_UNSEEN_FRAME = 0.1  # A word that frames few examples of its kind is dropped only if this unlikely.
_SURELY = 0.8
COMMON = 5  # Examples
WIDE = 4  # Kinds. A word that frames so many is only a way of talking.
_DIRECTIONS = lexicon.words('above below beneath under underneath behind between outside opposite')
SIDES = {
    'before': 'before',
    'prior': 'before',
    'preceding': 'before',
    'after': 'after',
    'following': 'after',
}
IDLE = lexicon.words('anywhere somewhere earlier overall exactly actually really current alright')
_POSTURES = lexicon.words('parked standing stood sitting sat lying staying located stopped')
# Verbs that carry a question without changing it, unless a thing's doings are what is sought
LIGHT = _POSTURES | lexicon.words(
    'get gets got getting go goes went gone throw threw read give gave given tell show say said '
    'manage managed able seem seems seemed like happen happened occur '
    'occurred yourself itself logged recorded registered reported'
)
_JUST = lexicon.words('right just straight directly immediately shortly')
_TO_A_PLACE = lexicon.words('near around inside next within past through over beside down along up')


@dataclass
class Reading:
    """A question, understood.

    Attributes:
        order: 'latest', 'earliest' or 'nearest' if it says so, or ''.
        sureness: The probability of its kind.
        place: The known place that it names, and `is_outside`, whether it means anywhere else.
        excluded: What it says to leave out.
        subjects: The subjects with a state that it may name, and `value`, the state asked about.
        action: The subject of actions that it names.
        named: By role, where each of those stands among `tokens`.
        sought: By position, the words that say what is sought, each with its probability.
        compounds: The words that the memory has as parts of one name, as in 'first aid kit'.
        stored: The words that some episode has.
        origin: The words of a place that a way is to start from.
        other_place: A second known place, and `other_at`, where it stands.
        respelt: The misspelt words and the synonyms that were taken for the names of things.
        anchor: An event that stands for its time, until `sequence.anchored` has found it.
        ordinal: How many occasions to pass over, for 'the second time'. Read it with `nth`.
        heeded: The terms that an answer has looked for with `says`. Copies share it.
    """

    question: str
    when: When
    where: Where
    tokens: list[Token]
    kind: str = SIGHTING
    form: str = 'list'
    order: str = ''
    sureness: float = 0.0
    place: str = ''
    is_outside: bool = False
    excluded: str = ''
    subjects: list[str] = field(default_factory=list)
    value: str = ''
    action: str = ''
    named: dict[str, set[int]] = field(default_factory=dict)
    sought: dict[int, float] = field(default_factory=dict)
    respelt: dict[str, str] = field(default_factory=dict)
    phrase: Phrase | None = None
    classifier: Classifier | None = None
    compounds: set[int] = field(default_factory=set)
    stored: set[int] = field(default_factory=set)
    origin: set[int] = field(default_factory=set)
    other_place: str = ''
    other_at: set[int] = field(default_factory=set)
    threshold: Threshold | None = None
    anchor: Anchor | None = None
    ordinal: int = 0
    skipped: tuple[str, ...] = ()
    heeded: set[str] = field(default_factory=set)

    def says(self, words: str) -> bool:
        """Tell whether any of some words frames it, in any tense or plural."""
        wanted = {terms.token(word).term for word in words.split()}
        self.heeded.update(wanted)
        return any(t.term in wanted for at, t in enumerate(self.tokens) if at not in self.sought)

    def nth(self) -> int:
        """Return `ordinal`, and note that the answer has heeded it."""
        self.heeded.add(NTH)
        return self.ordinal

    @property
    def interrogative(self) -> str:
        """Its first word such as 'who' or 'why', or ''. In 'the man who', none is asking."""
        for before, token in pairwise([PAUSE, *self.tokens]):
            is_relative = token.word in ('who', 'which') and before.kind in _NOUNS and before.word
            if token.word in _ASKING and not is_relative:
                return token.word
        return ''

    @property
    def counts_things(self) -> bool:
        """Whether it asks how many things, and not how many times."""
        is_of_times = self.says('time often frequently sighting occasion report observation entry')
        return self.form == 'count' and not is_of_times

    @property
    def is_yes_or_no(self) -> bool:
        """Whether it asks for a yes or a no."""
        if self.form in ('whether', 'still'):
            return self.opener not in _ASKING
        return self.opener in _OPENERS and not (
            self.interrogative or self.says('list show tell give')
        )

    @property
    def opener(self) -> str:
        """Its first word."""
        return next((token.word for token in self.tokens if token.word), '')

    @property
    def exclusions(self) -> list[str]:
        """Each thing that it says to leave out."""
        return re.split(r'\b(?:and|or)\b', self.excluded)

    @property
    def nouns(self) -> str:
        """What is sought, without its small words."""
        tokens = (self.tokens[at] for at in sorted(self.sought))
        return ' '.join(token.word for token in tokens if token.kind is not Class.FUNCTION)

    @property
    def text(self) -> str:
        """What is sought, with the small words that bind it."""
        said: list[str] = []
        positions = sorted(self.sought)
        for before, at in pairwise([-1, *positions]):
            between = self.tokens[before + 1 : at] if said else []
            is_bound = all(token.kind is Class.FUNCTION and token.word for token in between)
            said += [token.word for token in between] if is_bound else [',']
            said.append('A' if self.tokens[at].word == 'a' else self.tokens[at].word)
        return ' '.join(said).replace(' ,', ',')

    def as_kind(self, kind: str) -> 'Reading':
        """Return it as a question of a kind, for which other words may be what is sought."""
        assert self.classifier is not None
        like, tokens = SIGHTING if kind == OTHER else kind, self.tokens
        chances = self.classifier.contents(like, tokens, self.phrase)
        used = {at for role in _uses(kind) for at in self.named.get(role, ())}
        used |= self.origin if kind in ('route', *OF_ACTIONS) else set()
        if kind == 'apart' or (kind == 'visit' and self.says('longer more') and self.says('or')):
            used |= self.origin | self.other_at
        sought: dict[int, float] = {}
        for at in reversed(range(len(tokens))):
            if (
                at not in used
                and tokens[at].term
                and self._is_sought(like, at, chances[at], sought)
            ):
                sought[at] = 1.0 if at in self.compounds else max(chances[at], 0.5)
        if like in (THING, SIGHTING) and self.form in ('whether', 'when', 'still'):
            sought |= {at + 1: 0.5 for at in sought if self._is_predicate(at + 1, {*sought, *used})}
        if not (sought or used) and kind in (THING, SIGHTING, 'before', 'after', 'cause'):
            counts = classifier.frames().counts  # Something must be sought.
            words = (at for at, token in enumerate(tokens) if token.kind is not Class.FUNCTION)
            words = (at for at in words if tokens[at].word not in _JUST)
            sought = {at: 0.5 for at in words if counts[kind, tokens[at].term] < COMMON}
        said = {t.word for at, t in enumerate(tokens) if at not in sought and at not in used}
        order = next((order for order, words in _ORDERS.items() if said & words), self.order)
        return replace(self, kind=kind, sought=sought, order=order)

    def _is_predicate(self, at: int, taken: Collection[int]) -> bool:
        """Tell a verb that says what a thing does, where it follows no thing in any example."""
        token = [*self.tokens, PAUSE][at]
        is_a_verb = token.kind in (Class.VERB, Class.PARTICIPLE) and not token.word.endswith('ly')
        known = classifier.frames().predicates
        is_usual = (THING, token.word) in known or (SIGHTING, token.word) in known
        return is_a_verb and at not in taken and not (is_usual or token.word in LIGHT)

    def _is_sought(self, kind: str, at: int, chance: float, later: Collection[int]) -> bool:
        """Decide on one word, given the classifier's `chance` and the sought words after it."""
        known = classifier.frames()
        before, token, after = [PAUSE, *self.tokens, PAUSE][at : at + 3]
        in_kind = known.counts[kind, token.term]
        if token.word in IDLE or (token.word in LIGHT and kind not in LOOKING):
            return False
        if token.word in _POSTURES and (
            kind == 'contents' or (kind == THING and at + 1 not in later)
        ):
            return False
        if kind in SIDES and (token.word in SIDES or (after.word in SIDES and token.word in _JUST)):
            return False
        if token.kind is Class.NEGATION:
            is_of_kind = in_kind and kind not in (THING, SIGHTING)
            return not (is_of_kind or known.has(kind, token.term, after.term))
        if token.kind is Class.FUNCTION:
            if token.word not in lexicon.PREPOSITIONS:
                return False
            rest = (
                n for n, one in enumerate(self.tokens) if n > at and one.kind is not Class.FUNCTION
            )
            following = next(rest, None) if after.word else None
            if following in self.named.get(PLACE, ()):
                return token.word not in _TO_A_PLACE and not in_kind
            if following not in later:  # 'Have you seen it before', but 'is it wet outside'
                return not in_kind and (chance > 0.5 or known.counts['', token.term] < COMMON)
            is_usual = in_kind or known.has('', before.term, token.term)
            return chance > 0.5 or not is_usual or (token.word in _DIRECTIONS and kind != 'cause')
        is_name = any(at in self.named.get(role, ()) for role in (SUBJECT, ACTION, VALUE))
        if at in self.compounds or (is_name and not in_kind):
            return True
        if is_order(token):
            return chance > 0.9
        if before.word in ('a', 'an', 'the') and not in_kind and known.spread[token.term] < WIDE:
            return True  # 'Collision' frames one kind of question, and is sought in any other.
        if at in self.stored and in_kind < 2 and known.spread[token.term] < WIDE:
            return True
        if in_kind and kind not in LOOKING:
            return chance > _SURELY
        is_common = in_kind >= COMMON or known.spread[token.term] >= WIDE
        return chance > (0.5 if is_common else _UNSEEN_FRAME)


def is_order(token: Token) -> bool:
    """Tell a word such as 'first' or 'nearest'."""
    return any(token.word in words for words in _ORDERS.values())


def _uses(kind: str) -> tuple[str, ...]:
    """Return the known names that a kind of question has a use for."""
    if kind == 'state':
        return SUBJECT, VALUE
    return (PLACE, ACTION) if kind in (*OF_ACTIONS, 'speed') else (PLACE,)
