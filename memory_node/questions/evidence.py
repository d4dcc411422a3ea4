"""Whether an episode shows what a question seeks: its words, their relations and negations."""

import math
import re
from itertools import pairwise, takewhile
from typing import NamedTuple

from memory_node.episode import Episode, passage
from memory_node.questions import amounts
from memory_node.questions.reading import Reading
from memory_node.text import lexicon, phrases, terms
from memory_node.text.lexicon import Class
from memory_node.text.terms import Token

# Each line has the ways to say one relation.
_RELATIONS = {
    word: line.split()[0]
    for line in (
        'near beside next by at around along against alongside close past adjacent',
        *('in inside within', 'on atop onto upon top', 'above over', 'outside', 'between'),
        *('under below beneath underneath', 'left', 'right', 'behind', 'front', 'opposite across'),
    )
    for word in line.split()
}
_BREAKS = lexicon.words('is are was were that which back')
_SIDES = lexicon.words('left right front top close next adjacent')  # Only before 'of' or 'to'
_LOOSE = ('', 'near', 'in', 'on')  # People say these of a thing that is merely there.
_OPPOSITES = ({'above', 'under'}, {'left', 'right'}, {'behind', 'front'}, {'on', 'under'})
_TURNS = lexicon.words('before after since until except during beyond off out up down')
_SAME_DEEDS = [
    {terms.token(word).term for word in line.split()}
    for line in ('leave left exit', 'turn switch', 'walk drive go goes move travel ride roll fly')
]
_ENDS = lexicon.words('cleared ended gone removed resolved recovered cleaned')
_NOT_SO = lexicon.words('inactive false none absent')
_ADVERBS = lexicon.words('first last ever just')
_BEFORE_A_VERB = lexicon.words('i you we it they robot to can someone anyone anybody anything')
_HOLDS = (
    r'\* (?:with|(?:full )?of|(?:filled|loaded) with|hold\w*'
    r'|contain\w*|carr\w+) \w|\w+ed to (?:\w+ ){1,3}\*'
)
_OF_ITS_SURFACE = 'pattern colour color design written shown number'
# People leave these off a name: an oak is an oak tree, and a remote a remote control.
_LEFT_UNSAID = lexicon.words(
    'tree plant bush bear control signal brick oven computer set building device system piece'
)
_THINGS = (Class.NOUN, Class.LIGHT_NOUN)
_SEEING = frozenset(terms.token(verb).term for verb in lexicon.SEEING_VERBS)
_BECOMING = frozenset(terms.token(verb).term for verb in ('get', 'got', 'become', 'became'))
# A logistic regression on `Support.features`, which `benchmarks.calibration` repeats
WEIGHTS = (7.25, 2.45, 3.15, 9.57, -1.44, -2.3, 1.44, -0.61, -0.28, -2.2, 0.05, -1.07, -5.47)


class Cosines(NamedTuple):
    """An episode's cosine to a whole question, to what that seeks and to the words that it lacks.

    `lead` is its merit over the next candidate's.
    """

    question: float
    sought: float
    missing: float
    lead: float


class Support(NamedTuple):
    """How an episode's words bear on a question.

    Attributes:
        missing: The words that are sought and that it lacks.
        coverage: The share of them that it has.
        has_head: It has the word that says what kind of thing is sought.
        in_role: It has the thing as a thing, or a landmark as a landmark.
        in_relation: If the question says where a thing is from another, it says the same.
        objection: Why it is not what is sought, or ''.
        may_be: The objection rests on a guess at how its words are bound.
    """

    missing: list[Token]
    coverage: float
    has_head: bool
    in_role: bool
    in_relation: bool
    objection: str
    may_be: bool

    @property
    def is_whole(self) -> bool:
        """Whether it supports all of the question by its very words."""
        return not (self.missing or self.objection) and self.in_relation

    def merit(self, cosine: float) -> float:
        """Return what candidates are ranked by, given the cosine to the whole question."""
        return cosine + 0.2 * self.coverage + 0.05 * self.in_role + 0.1 * self.in_relation

    def features(self, cosines: Cosines, form: str) -> list[float]:
        """Return what the verdict rests on, if some words are missing."""
        kinds = [token.kind for token in self.missing]
        nouns, is_partial = sum(kind in _THINGS for kind in kinds), self.coverage > 0
        return [
            *(cosines.question, cosines.sought, cosines.missing, min(cosines.lead, 0.3)),
            *(self.coverage, self.has_head, self.in_role and self.has_head),
            *(Class.ADJECTIVE in kinds, min(nouns, 3), nouns > 0 and is_partial),
            *(is_partial and form == 'whether', is_partial and form == 'what', 1.0),
        ]


def probability(features: list[float]) -> float:
    """Return the probability that an episode with some `Support.features` answers its question."""
    return 0.5 + math.tanh(sum(w * x for w, x in zip(WEIGHTS, features, strict=True)) / 2) / 2


def support(reading: Reading, episode: Episode) -> Support:
    """Compare an episode's words with those that a question seeks."""
    asked = [
        token if at in reading.sought or _only_binds(token) else terms.PAUSE
        for at, token in enumerate(reading.tokens)
    ]
    said = _words_of(episode)
    (wanted, marks), (placed, _) = _placings(asked), _placings(said)
    held = {token.term for token in said}
    sought = [at for at in reading.sought if at not in marks and _is_needed(asked, at)]
    sought = sought or list(reading.sought)  # Or else any episode would show it.
    held |= {term for same in _SAME_DEEDS if same & held for term in same}
    held |= _bounds_met(reading.tokens, said)
    held |= _other_choices(reading.tokens, held)
    missing = [asked[at] for at in sought if asked[at].term not in held]
    weights = {at: reading.sought[at] * (1 if asked[at].kind in _THINGS else 0.7) for at in sought}
    found = sum(weight for at, weight in weights.items() if asked[at] not in missing)
    head = _head(asked, sought)
    in_role = head not in placed or bool(wanted.get(head)) == bool(placed[head])
    # In 'came upon a mop' nothing is placed by the mop, so it is no landmark.
    earlier = takewhile(lambda token: token.term != head, said)
    in_role |= not wanted.get(head) and not any(token.kind is Class.NOUN for token in earlier)
    # In 'over the bathroom sink', it is the sink that something is over.
    describing = {
        a.term for a, b in pairwise(said) if a.kind is b.kind is Class.NOUN and b not in asked
    }
    relations = {t: 'near' if t in describing and how else how for t, how in placed.items()}
    in_relation, objection = _compare_relations(wanted, relations)
    is_of_contents = reading.form == 'what' and not reading.says(_OF_ITS_SURFACE)
    if is_of_contents and wanted.get(head, '') in ('in', 'on') and not in_role:
        # That a table is somewhere does not say what is on it, unless it is a table with a vase.
        in_relation &= _holds_something(said, head)
    # With the landmark missing, nothing shows that it is where the question says.
    in_relation &= all(
        term in held for term, how in wanted.items() if how not in _LOOSE or (how and term == head)
    )
    objection = objection or _contradiction(asked, said, head, missing)
    proper = {word.lower() for word in re.findall(r'(?<=\w )[A-Z]\w+', episode.text)}
    doubt = '' if objection else _other_thing(asked, said, head, proper, is_name(reading))
    if episode.state.casefold() in _NOT_SO and not {t.word for t in reading.tokens} & _NOT_SO:
        doubt = doubt or f'it says "{episode.state}"'  # 'Failsafe is inactive' is no failsafe.
    if not (doubt or objection or reading.kind == 'cause'):
        doubt = _of_another_place(reading, episode, head)
    coverage = found / (sum(weights.values()) or 1)
    shape = head in held, in_role, in_relation
    return Support(missing, coverage, *shape, objection or doubt, bool(doubt))


def is_name(reading: Reading) -> bool:
    """Tell whether what is sought is just the name of a thing, which memory has or has not."""
    positions = sorted(reading.sought)
    words = reading.tokens[positions[0] : positions[-1] + 1] if positions else []
    is_plain = all(
        t.kind not in (Class.FUNCTION, Class.NEGATION) or t.word in ('of', 'and') for t in words
    )
    earlier = [token.word for token in reading.tokens[: min(positions, default=0)]]
    before = next((word for word in reversed(earlier) if word not in _ADVERBS), '')
    return (
        bool(words)
        and is_plain
        and before not in _BEFORE_A_VERB
        and words[-1].kind is not Class.PARTICIPLE
    )


def shares_frame(reading: Reading, episode: Episode) -> bool:
    """Tell whether an episode has a verb or a noun that was taken only to frame the question."""
    frame = {
        t.term
        for at, t in enumerate(reading.tokens)
        if at not in reading.sought and t.kind is not Class.FUNCTION
    }
    named = {reading.tokens[at].term for some in reading.named.values() for at in some}
    return not (frame - named - _SEEING).isdisjoint(
        token.term for token in terms.tokens(episode.text)
    )


def says_more(reading: Reading, episode: Episode) -> bool:
    """Tell whether an episode has any word besides the question's, to mean one that it lacks."""
    asked = {token.term for token in reading.tokens} | _SEEING
    return any(t.kind is not Class.FUNCTION and t.term not in asked for t in _words_of(episode))


def mentions(episode: Episode, words: str) -> bool:
    """Tell whether an episode has all the telling words of a phrase."""
    said = {token.term for token in _words_of(episode)}
    asked = [t for t in terms.tokens(words, query=True) if t.kind is not Class.FUNCTION]
    asked = [token for token in asked if token.word not in ('one', 'ones')]  # 'The blue one'
    return bool(asked) and all(token.term in said for token in asked)


def _bounds_met(asked: list[Token], said: list[Token]) -> set[str]:
    """Return the numbers of 'over 5' and 'more than 5' that an episode has a greater one than."""
    most = max((amounts.number(token.word) for token in said), default=0)
    bounds = (token for before, token in pairwise(asked) if before.word in ('over', 'than'))
    is_upper = any(token.word in ('less', 'fewer') for token in asked)
    return {
        token.term for token in bounds if 0 < amounts.number(token.word) < most and not is_upper
    }


def _words_of(episode: Episode) -> list[Token]:
    return terms.tokens('\n'.join((passage(episode), episode.subject, *episode.labels)))


def _other_choices(asked: list[Token], held: set[str]) -> set[str]:
    """Return 'shut' for 'is it open or shut', if an episode has 'open': one of them answers."""
    if not asked or asked[0].word not in ('is', 'are', 'was', 'were', 'did'):
        return set()
    pairs = (
        {one.term, other.term}
        for one, link, other in zip(asked, asked[1:], asked[2:], strict=False)
        if link.word == 'or' and Class.NAME not in (one.kind, other.kind)
    )
    return {term for pair in pairs if pair & held for term in pair}


def _holds_something(said: list[Token], head: str) -> bool:
    """Tell 'a cart with towels', 'a jar of nails' and 'a sign taped to the door'."""
    words = ' '.join('*' if token.term == head else token.word for token in said)
    return bool(re.search(_HOLDS, words))


def _only_binds(token: Token) -> bool:
    """Tell a small word of the frame from one that would say where, as in 'came across'."""
    is_loose = _RELATIONS.get(token.word, '') in _LOOSE
    return (token.kind is Class.FUNCTION and is_loose) or token.word in _SIDES


def _is_needed(asked: list[Token], at: int) -> bool:
    """Tell a word that an episode must have from one that only binds two others."""
    token = asked[at]
    if token.kind is Class.FUNCTION:
        is_bound = at + 1 < len(asked) and amounts.number(asked[at + 1].word) > 0
        return token.word in _TURNS or (
            _RELATIONS.get(token.word, '') not in _LOOSE and not is_bound
        )
    return token.kind is not Class.NEGATION and token.term not in _SEEING | _BECOMING


def _placings(tokens: list[Token]) -> tuple[dict[str, str], set[int]]:
    """Return for each term the relation that leads to it, and where those relations stand."""
    placings, marks, relation, start = dict[str, str](), set[int](), '', -1
    for at, token in enumerate(tokens):
        after = tokens[at + 1].word if at + 1 < len(tokens) else ''
        if (token.word in _RELATIONS and (token.word in _SIDES) == (after in ('of', 'to'))) or (
            token.word,
            after,
        ) in (('inside', 'of'), ('outside', 'of')):
            relation, start = _RELATIONS[token.word], at
        elif (
            not token.word
            or token.word in _BREAKS
            or (amounts.number(token.word) and relation == 'above')
        ):
            relation = ''
        elif token.kind not in (Class.FUNCTION, Class.NEGATION):
            marks.update([start] if relation else [])
            placings[token.term] = relation if placings.get(token.term, relation) else ''
    return placings, marks


def _head(asked: list[Token], sought: list[int]) -> str:
    """Return the last noun of the first phrase."""
    words = [at for at in sought if asked[at].kind is not Class.FUNCTION]
    nouns = [at for at in words if asked[at].kind not in (Class.ADJECTIVE, Class.NAME)] or words
    if not nouns:
        return ''
    first = next((at for at in nouns if asked[at].kind in _THINGS), nouns[0])
    while first + 1 in nouns and asked[first + 1].kind is Class.NOUN:
        first += 1
    return asked[first].term


def _compare_relations(wanted: dict[str, str], placed: dict[str, str]) -> tuple[bool, str]:
    agree = True
    for term in sorted(wanted.keys() & placed.keys()):
        asked, said = wanted[term], placed[term]
        if asked in ('', 'near', said) or {asked, said} == {'on', 'above'}:
            continue
        if not said and any({asked, other} in _OPPOSITES for other in placed.values()):
            continue  # It says the same from the other thing's side.
        if said not in ('', 'near') and not (asked in _LOOSE and said in _LOOSE):
            return False, f'it says "{said}" and not "{asked}"'
        agree = agree and asked in _LOOSE
    return agree, ''


def _contradiction(asked: list[Token], said: list[Token], head: str, missing: list[Token]) -> str:
    """Find a negation, a colour or a number that the episode does not share, or an ending."""
    uses: dict[str, list[list[str] | None]] = {token.term: [] for token in said}
    for token, bound in zip(said, phrases.heads(said), strict=True):
        uses[token.term].append(bound)
    for token, bound in zip(asked, phrases.heads(asked), strict=True):
        held = uses.get(token.term, [])
        if token.kind in (Class.FUNCTION, Class.NEGATION):
            continue
        if held and (bound is None) != all(one is None for one in held):
            return f'it says the opposite of "{token.word}"'
        if token.word in lexicon.COLOURS | _ENDS or token.kind is Class.NAME or bound is None:
            if token in missing:
                return f'it does not show "{token.word}"'
            if bound and bound[-1] in uses and all(one and not {*one} & {*bound} for one in held):
                return f'"{token.word}" is said of another thing' if held else ''
    terms_asked = {token.term for token in asked}
    ended = (_ends(said[at + 1 :], terms_asked) for at, t in enumerate(said) if t.term == head)
    return 'it says that this has ended' if any(ended) else ''


def _ends(following: list[Token], asked: set[str]) -> bool:
    """Tell 'obstacle cleared' from 'a worker cleared the aisle', by what follows the noun."""
    rest = [one for one in following[:5] if one.word not in ('is', 'was', 'has', 'been', 'now')]
    verb, after = [*rest, terms.PAUSE, terms.PAUSE][:2]
    has_object = after.word in ('a', 'an', 'the') or after.kind in _THINGS
    return verb.word in _ENDS and verb.term not in asked and not has_object


def _other_thing(
    asked: list[Token], said: list[Token], head: str, proper: set[str], is_bare: bool
) -> str:
    """Tell 'a pallet jack' from a pallet, and 'paper by a bin' from a paper bin."""
    order, places = (
        [token.term for token in said],
        [n for n, t in enumerate(said) if t.term == head],
    )
    for first, second in pairwise(asked):
        pair = first.term, second.term
        if (
            first.kind is second.kind is Class.NOUN
            and {*pair} <= {*order}
            and pair not in pairwise(order)
        ):
            start, end = map(order.index, pair)
            if is_bare and any(token.word in _RELATIONS for token in said[start:end]):
                return 'its words stand apart'
    is_other = is_bare and places and all(_is_modifier(said, at, asked, proper) for at in places)
    return 'that may be another thing' if is_other else ''


def _of_another_place(reading: Reading, episode: Episode, head: str) -> str:
    """Tell 'A is blocked; going round by B' from a report that B is blocked."""
    name = set(terms.name_key(reading.place).split())
    clauses = [
        {t.term for t in terms.tokens(one)} for one in re.split(r';|\. | but ', episode.text)
    ]
    naming = [one for one in clauses if name and name <= one]
    is_apart = naming and not any(head in one for one in naming)
    has_its_own = any(head in one and name & one for one in clauses)  # 'The north corridor'
    return 'it says that of another place' if is_apart and has_its_own else ''


def _is_modifier(said: list[Token], at: int, asked: list[Token], proper: set[str]) -> bool:
    after = said[at + 1] if at + 1 < len(said) else terms.PAUSE
    has_article = at > 0 and said[at - 1].word in ('a', 'an', 'the')
    is_noun = said[at].kind is Class.NOUN or (has_article and said[at].word in lexicon.NOUN_VERBS)
    if not is_noun or after.kind is not Class.NOUN or after in asked:
        return False
    if said[at].word in proper or lexicon.singular(after.word) in _LEFT_UNSAID:
        return False  # A name stands for its thing.
    opener = next((token.word for token in said[at::-1] if token.kind is Class.FUNCTION), '')
    is_plural = [lexicon.singular(token.word) != token.word for token in (said[at], after)]
    # 'Workers unload', 'a fountain sprays' and 'exit sign flickers' end in a verb.
    is_named = opener in ('a', 'an', 'the') or (at > 0 and said[at - 1] in asked and not opener)
    return not (is_plural[0] or (is_plural[1] and is_named))
