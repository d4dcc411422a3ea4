"""Finding the robots that a question names, however it spaces or spells their numbers."""

import re
from typing import NamedTuple

from memory_node.questions.amounts import METRES, SECONDS, WHOLE_NUMBERS
from memory_node.text import lexicon

_PIECE = re.compile(r'\d+|[^\W\d_]+')
_LONGEST_NAME = 8  # Pieces
_ANY_NUMBER = '#'
# After one of these, a name is a plain word ('did you spot it') or what was met ('saw r2').
_NOT_THE_DOER = lexicon.words(
    'i we you a an any this that your my see saw seen sees meet met hit into near beside behind '
    'pass passed notice noticed spotted'
)
_UNIT = re.compile(rf' ?(?:%|[.:]\d|(?:{"|".join((*SECONDS, *METRES))}|times?|[ap]m)\b)', re.I)
_PICKING = 'which|what|many|any|all|both|each|every|per|other|another|no|the|our'

_Key = tuple[str, ...]


class Mention(NamedTuple):
    """A name in a question. Its `robot` is '' if it is like the fleet's names, but is none."""

    robot: str
    start: int
    end: int


def mentions(question: str, robots: tuple[str, ...]) -> list[Mention]:
    """Find names: 'AMR 7', 'amr seven' and 'robot 7' are all fleet/amr_07."""
    names = _by_key(robots)
    patterns = {_pattern(key) for key in names}
    pieces = list(_PIECE.finditer(question))
    said = [_plain(one[0]) for one in pieces]

    def is_a_name(at: int, end: int) -> bool:
        start, stop = pieces[at].start(), pieces[end - 1].end()
        is_amount = question[pieces[end - 1].start() - 1 :].startswith(' ') and end > at + 1
        is_amount = is_amount and said[end - 1].isdecimal() and bool(_UNIT.match(question, stop))
        is_whole = not any(map(str.isalnum, question[stop : stop + 1] + question[:start][-1:]))
        return is_whole and not is_amount and _pattern(tuple(said[at:end])) in patterns

    found: list[Mention] = []
    at = 0
    while at < len(said):
        ends = range(min(len(said), at + _LONGEST_NAME), at, -1)
        end = next((end for end in ends if is_a_name(at, end)), at)
        if end > at and (said[at - 1] if at else '') not in _NOT_THE_DOER:
            start, stop = pieces[at].start(), pieces[end - 1].end()
            alike = names.get(tuple(said[at:end]), [])
            meant = [one for one in alike if one == question[start:stop]] or alike
            found.append(Mention(meant[0] if len(meant) == 1 else '', start, stop))
        at = max(end, at + 1)
    return found


def with_plain_kind(question: str, robots: tuple[str, ...]) -> str:
    """Say 'which robots' for 'which AMRs', where the fleet's names are such as amr_07."""
    keys = (_key(robot.rpartition('/')[2]) for robot in robots)
    kinds = {key[0] for key in keys if _pattern(key)[1:] == (_ANY_NUMBER,) and key[0].isalpha()}
    if not kinds:
        return question
    said = rf'\b({_PICKING}) (?:{"|".join(kinds)})(s?)\b(?![ _-]?(?:\d|{"|".join(WHOLE_NUMBERS)}))'
    return re.sub(said, r'\1 robot\2', question, flags=re.I)


def _by_key(robots: tuple[str, ...]) -> dict[_Key, list[str]]:
    """A robot's whole name outranks another's short one."""
    whole: dict[_Key, list[str]] = {}
    short: dict[_Key, list[str]] = {}
    for robot in robots:
        key = _key(robot)
        whole.setdefault(key, []).append(robot)
        numbered = ('robot', key[-1]) if key and key[-1].isdecimal() else ()
        for one in {_key(robot.rpartition('/')[2]), numbered}:
            short.setdefault(one, []).append(robot)
    # 'Dock 2' is not the robot 2.
    return {key: alike for key, alike in (short | whole).items() if key and not key[0].isdecimal()}


def _key(name: str) -> _Key:
    return tuple(map(_plain, _PIECE.findall(name)))


def _pattern(key: _Key) -> _Key:
    return tuple(_ANY_NUMBER if piece.isdecimal() else piece for piece in key)


def _plain(piece: str) -> str:
    if piece.isdecimal():
        return piece.lstrip('0') or '0'
    word = piece.casefold()
    return f'{WHOLE_NUMBERS[word]:g}' if word in WHOLE_NUMBERS else word
