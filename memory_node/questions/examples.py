"""The example questions that the classifier learns from, with their slots filled.

`examples.txt` and `fillers.txt` are model-written. A word outside a slot only frames its question.
"""

import random
import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

from memory_node.text import terms
from memory_node.text.terms import Token

# What a word is to its question. The last four are names that the memory knows.
FRAME, CONTENT, PLACE, SUBJECT, ACTION, VALUE = (
    'frame',
    'content',
    'place',
    'subject',
    'action',
    'value',
)
FILES = tuple(Path(__file__).with_name(name) for name in ('examples.txt', 'fillers.txt'))
# By slot: the list that fills it, the column of that, and the role of its words
_SLOTS = {
    'thing': ('thing', 0, CONTENT),
    'a thing': ('thing', 0, CONTENT),
    'things': ('thing', 1, CONTENT),
    'deed': ('deed', 0, CONTENT),
    'deeded': ('deed', 1, CONTENT),
    'deeding': ('deed', 2, CONTENT),
    'relation': ('relation', 0, CONTENT),
    'quality': ('quality', 0, CONTENT),
    'event': ('event', 0, CONTENT),
    'plight': ('plight', 0, CONTENT),
    'goal': ('goal', 0, FRAME),
    'goals': ('goal', 1, FRAME),
    'shift': ('shift', 0, FRAME),
    'places': ('area', 0, FRAME),
    'place': ('place', 0, PLACE),
    'subject': ('subject', 0, SUBJECT),
    'value': ('value', 0, VALUE),
    'action': ('action', 0, ACTION),
    'act': ('action', 1, ACTION),
}
_KNOWN_THING = 0.12  # How often a thing has the name of a subject or of an action
_THIRD_PERSON = 0.3
_AGREEING = {'are': 'is', 'were': 'was', 'have': 'has', 'did': 'did', 'had': 'had'}
CHOICES = re.compile(r'\((.*?)\)')
_ASKS_OF_ITSELF = re.compile(r'\b(are|is|were|was|did|have|has|can|do) (you|it|the robot)\b', re.I)
_ARTICLE = re.compile(r'\b(?:the|an?|your|its)\b(?! thing})', re.I)
_TWO_NAMES = 0.2  # How often a name is also one of another kind, as a dock's is


class Heading(NamedTuple):
    """What is asked for, the form of the answer, and the order of its hits if it implies one."""

    kind: str
    form: str
    order: str = ''


class Example(NamedTuple):
    """A question. `names` has the roles in which the memory would know any of its words."""

    heading: Heading
    tokens: list[Token]
    roles: list[str]
    names: frozenset[str]


@cache
def templates() -> list[tuple[Heading, str]]:
    """Return each template with its heading."""
    return [
        (Heading(*heading.split()), one)
        for heading, line in lines_of(FILES[0])
        for one in spelt_out(line)
    ]


def spelt_out(line: str) -> list[str]:
    """Return the fewest lines that use each choice in '(this|or that)' once."""
    parts = [part.split('|') for part in CHOICES.split(line)]
    chance = random.Random(line)
    for choices in parts:
        chance.shuffle(choices)
    lines = range(max(map(len, parts)))
    return [' '.join(''.join(one[n % len(one)] for one in parts).split()) for n in lines]


def filled(seed: int, roughness: float = 0.0) -> list[Example]:
    """Return one question for each template, with a share of them in broken English."""
    fillers, found = dict[str, list[list[str]]](), []
    for heading, line in lines_of(FILES[1]):
        fillers.setdefault(heading, []).append([part.strip() for part in line.split('|')])
    for kind, line in templates():
        chance = random.Random(f'{seed} {line}')  # So that a new template changes no other
        said = _rough(line, chance) if chance.random() < roughness else line
        found.append(_fill(kind, said, fillers, chance))
    return found


def words_of(text: str) -> list[Token]:
    """Split a question. A run of punctuation is one pause, and there is none at either end."""
    tokens: list[Token] = []
    for token in terms.tokens(text, query=True):
        if token.word or (tokens and tokens[-1].word):
            tokens.append(token)
    return tokens if not tokens or tokens[-1].word else tokens[:-1]


def _fill(
    heading: Heading, line: str, fillers: dict[str, list[list[str]]], chance: random.Random
) -> Example:
    pieces, names = list[tuple[str, str]](), set[str]()
    if chance.random() < _THIRD_PERSON:
        line = _in_third_person(line, chance.choice(('it', 'it', 'the robot')))
    for at, part in enumerate(re.split('{(.*?)}', line)):
        if not at % 2:
            pieces.append((part, FRAME))
            continue
        source, column, role = _SLOTS[part]
        words = chance.choice(fillers[source])[column]
        if part == 'a thing':
            pieces.append(('an' if words[0] in 'aeiou' else 'a', FRAME))
        elif words.startswith('the ') and role != CONTENT:
            pieces.append(('the', FRAME))
            words = words.removeprefix('the ')
        if source == 'thing' and '{quality}' not in line and chance.random() < _KNOWN_THING:
            role = chance.choice((SUBJECT, ACTION))
        if role in (PLACE, SUBJECT, ACTION) and chance.random() < _TWO_NAMES:
            names.add(chance.choice((PLACE, SUBJECT, ACTION)))
        names.add(role)
        pieces.append((words, role))
    tokens, roles = words_of(' '.join(words for words, _ in pieces)), list[str]()
    of_words = iter([role for words, role in pieces for token in words_of(words) if token.word])
    for token in tokens:
        roles.append(next(of_words, FRAME) if token.word else FRAME)
    return Example(heading, tokens, roles, frozenset(names - {CONTENT}))


def _rough(line: str, chance: random.Random) -> str:
    """Write a question as someone in a hurry would, or someone whose English is not their own."""
    said = _ASKS_OF_ITSELF.sub(chance.choice((r'\2 \1', r'\2', '', r'\1 \2')), line, count=1)
    said = _ARTICLE.sub('', said) if said == line or chance.random() < 0.5 else said
    return said if re.search(r'\w', said) else line


def _in_third_person(line: str, robot: str) -> str:
    """Ask about the robot, and not of it."""
    return re.sub(
        rf'\b({"|".join(_AGREEING)}) you\b',
        lambda found: f'{_AGREEING[found[1].lower()]} {robot}',
        line,
        flags=re.I,
    )


def lines_of(path: Path) -> Iterator[tuple[str, str]]:
    """Yield each line of a file with the [heading] that it is under."""
    heading = ''
    for line in path.read_text(encoding='utf-8').splitlines():
        if line.startswith('['):
            heading = line.strip('[]')
        elif line and not line.startswith('#'):
            yield heading, line
