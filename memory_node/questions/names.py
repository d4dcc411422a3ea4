"""The subjects and places that a question names, though it shortens or spells them out."""

import re
from collections.abc import Iterable
from itertools import groupby

from memory_node.derived.lessons import Lessons
from memory_node.derived.states import shortened_to
from memory_node.questions.amounts import WHOLE_NUMBERS
from memory_node.reader import Snapshot
from memory_node.text import lexicon, terms
from memory_node.text.lexicon import Class
from memory_node.text.terms import Token

_SPELT = re.compile(rf'\b(\w+) (?:number )?({"|".join(WHOLE_NUMBERS)})\b(?!-)', re.IGNORECASE)
_SOMEWHERE = re.compile(
    r'(?:^|\b(?:in|into|at|to|near|by|on|inside|along|around'
    r'|of|reach|is|was|check|visit) )(?:the )?(\w+)',
    re.I,
)
_ANYONE = re.compile(
    r'\b(see|seen|saw|spot|notice|meet|met|there) (?:some|any)(?:one|body)\b(?! \w+ing\b)', re.I
)
_PHRASAL = re.compile(r'\b([a-z]{3,}?)(?:ed|ing)? (up|off|down)\b', re.I)
_WHICH = re.compile(r'\b(?:which|what) (\w+)(?= (?:is|was|are|were|did|has|have)\b)', re.I)
_DOERS = lexicon.words('i we you they someone somebody anyone anybody who')


def restored(text: str, snapshot: Snapshot) -> str:
    """Write 'bay two' as 'bay 2', and 'the office' as 'the site office' if there is no other."""
    text = _SPELT.sub(lambda found: _numbered(found, snapshot), text)
    text = _PHRASAL.sub(lambda found: _joined(found, snapshot), text)
    text = _WHICH.sub(lambda found: _any_place(found, snapshot), text)
    text = _ANYONE.sub(r'\1 a person' if snapshot.has_word('person') else r'\1 someone', text)
    return _SOMEWHERE.sub(lambda found: _whole_place(found, snapshot), text)


def spaced(text: str, snapshot: Snapshot) -> str:
    """Write 'toolcage' as 'tool cage', if a place is named so."""
    joined = {''.join(name): place.name for name, place in snapshot.places.current().items()}
    return re.sub(r'\w{5,}', lambda word: joined.get(word[0].lower(), word[0]), text)


def named_in(tokens: list[Token], keys: Iterable[str]) -> tuple[str, set[int]]:
    """Return the longest subject whose words are all there, and where they stand."""
    said = [token.term for token in tokens]
    best: tuple[str, list[str]] = ('', [])
    for key in keys:
        parts = [part for part in key.split() if part == 'a' or part not in lexicon.STOP_WORDS]
        if len(parts) > len(best[1]) and _is_named(parts, said, tokens):
            best = key, parts
    return best[0], {at for at, term in enumerate(said) if term in best[1]}


def named_in_part(tokens: list[Token], keys: list[str]) -> tuple[list[str], set[int]]:
    """Return the subjects that a whole noun phrase is short for, and where it stands."""
    said = [token.term for token in tokens]
    parts = {part for key in keys for part in key.split()} - lexicon.STOP_WORDS | {'a'}
    for is_part, run in groupby(range(len(said)), key=lambda at: said[at] in parts):
        at = list(run)
        before = tokens[at[0] - 1] if at[0] else terms.PAUSE
        after = tokens[at[-1] + 1] if at[-1] + 1 < len(tokens) else terms.PAUSE
        # 'A gate' is any, 'the side gate' is another, and 'the gate motor' is no gate.
        follows_verb = at[0] > 1 and tokens[at[0] - 2].word in _DOERS
        opens = before.kind is Class.FUNCTION or (follows_verb and before.kind is Class.VERB)
        is_whole = opens and after.kind not in (Class.NOUN, Class.NAME)
        is_definite = before.word not in ('a', 'an', 'any', 'many', 'some', 'which')
        is_name = is_part and is_whole and is_definite
        if is_name and (found := shortened_to([said[n] for n in at], keys)):
            return found, set(at)
    return [], set()


def action_in(tokens: list[Token], rest: list[Token], lessons: Lessons) -> tuple[str, set[int]]:
    """Return the subject of actions that is named, and where. `rest` lacks the name of a place."""
    known = lessons.subjects()
    subject, at = named_in(rest, known)
    whole, whole_at = named_in(tokens, known)
    of_place = {n for n, token in enumerate(tokens) if token is not rest[n]}
    # 'Pick at the loading dock' may be one subject, but 'the loading dock' is not about docking.
    if (of_place < whole_at and len(whole_at) > len(at)) or (whole_at == of_place and not subject):
        return whole, whole_at
    return subject, at


def blanked(tokens: list[Token], positions: Iterable[int]) -> list[Token]:
    """Put a pause in place of some tokens."""
    gone = set(positions)
    return [terms.PAUSE if at in gone else token for at, token in enumerate(tokens)]


def _joined(found: re.Match[str], snapshot: Snapshot) -> str:
    """Write 'back up' or 'take off' as one word if the memory does."""
    word = found[1] + found[2]
    return word if snapshot.has_word(terms.token(word).term) else found[0]


def _any_place(found: re.Match[str], snapshot: Snapshot) -> str:
    """Write 'which aisle is it in' as 'which area', if places are named so."""
    is_placed = re.search(r'\b(?:in|at)\W*$', found.string)
    names = snapshot.places.current()
    is_of_places = any(found[1].lower() in name for name in names)
    return 'which area' if is_placed and is_of_places else found[0]


def _numbered(found: re.Match[str], snapshot: Snapshot) -> str:
    noun, number = terms.token(found[1]), f'{WHOLE_NUMBERS[found[2].lower()]:.0f}'
    is_name = snapshot.count_word(number, describing=noun.term)
    return f'{found[1]} {number}' if is_name else found[0]


def _whole_place(found: re.Match[str], snapshot: Snapshot) -> str:
    word = terms.token(found[1])
    rest = terms.tokens(found.string[found.start(1) :], query=True)
    goes_on = len(rest) > 1 and rest[1].kind not in (
        Class.FUNCTION,
        Class.PARTICIPLE,
        Class.ADJECTIVE,
    )
    places = [place for name, place in snapshot.places.current().items() if word.word in name]
    if goes_on or word.kind not in (Class.NOUN, Class.PARTICIPLE) or len(places) != 1:
        return found[0]
    # If any episode has the word without the rest of the name, it is a thing of its own.
    if any(
        snapshot.count_word(word.term, without=t) for t in terms.name_key(places[0].name).split()
    ):
        return found[0]
    return found[0].removesuffix(found[1]) + places[0].name


def _is_named(parts: list[str], said: list[str], tokens: list[Token]) -> bool:
    if not all(part in said for part in parts):
        return False
    for at, token in enumerate(tokens):  # 'Dock 2' is neither 'dock' nor 'dock 3'.
        named = said[at - 1] if at else ''
        if token.kind is Class.NAME and (named in parts) != (token.term in parts):
            return False
    return True
