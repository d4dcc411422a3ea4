"""Which of the subjects that a memory knows is named in a question."""

from collections.abc import Iterable

from memory_node.index import english, terms
from memory_node.index.english import Class
from memory_node.index.terms import Token


def named_in(tokens: list[Token], keys: Iterable[str]) -> tuple[str, set[int]]:
    """Return the longest subject whose words are all there, and where they stand."""
    said = [
        terms.token(token.word).term if token.term.startswith('<') else token.term
        for token in tokens
    ]
    best: tuple[str, list[str]] = ('', [])
    for key in keys:
        parts = [part for part in key.split() if part == 'a' or part not in english.STOP_WORDS]
        if len(parts) > len(best[1]) and _is_named(parts, said, tokens):
            best = key, parts
    return best[0], {at for at, term in enumerate(said) if term in best[1]}


def blanked(tokens: list[Token], positions: Iterable[int]) -> list[Token]:
    """Put a pause in place of some tokens."""
    gone = set(positions)
    return [terms.PAUSE if at in gone else token for at, token in enumerate(tokens)]


def _is_named(parts: list[str], said: list[str], tokens: list[Token]) -> bool:
    if not all(part in said for part in parts):
        return False
    for at, token in enumerate(tokens):  # 'Dock 2' is neither 'dock' nor 'dock 3'.
        named = said[at - 1] if at else ''
        if token.kind is Class.NAME and (named in parts) != (token.term in parts):
            return False
    return True
