"""What kind of question some words are, and which of them say what is sought.

Both are learnt from `examples`, on the text model's vectors of the question and of each word, and
on the words themselves. `memctl models` fits them and keeps them beside the model. Without a text
model the words alone are used.
"""

import hashlib
import os
import threading
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from itertools import groupby, pairwise
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from memory_node.encoders.text import Phrase, TextEncoder
from memory_node.questions import examples
from memory_node.questions.examples import CONTENT, FRAME, PLACE, VALUE, Example, Heading
from memory_node.questions.regression import Floats, Regression, softmax
from memory_node.text.terms import Token

OTHER = 'other'  # The kind of question that is not for a memory
_EPOCHS = 5
_ROUGH = (0.0, 0.3, 0.5)  # For each filling of the templates, the share in broken English
_SCALE, _WORD_SCALE = 2.5, 2.0  # Of a unit vector, beside features of 1
_UNKNOWN, _NAME = '?', '@'
_NO_VECTOR = np.zeros(0, np.float32)
_FITTING = threading.Lock()
_LOADED: dict[str, 'Classifier'] = {}


class Frames:
    """In how many templates of each kind, and of all, each term and each pair frames a question.

    `spread` counts the kinds that each frames. `after_a_name` has those that follow a place, and
    `predicates` the words of each kind that come after what is sought.
    """

    def __init__(self, questions: list[Example]) -> None:
        self.counts: Counter[tuple[str, str]] = Counter()
        self.words: set[str] = set()
        self.after_a_name: set[str] = set()
        self.predicates: set[tuple[str, str]] = set()
        for one in questions:
            said = [
                token.term if role == FRAME else None
                for token, role in zip(one.tokens, one.roles, strict=True)
            ]
            pairs = (f'{a} {b}' for a, b in pairwise(said) if a is not None and b is not None)
            kinds = (OTHER,) if one.heading.kind == OTHER else (one.heading.kind, '')
            self.counts.update(
                (kind, key) for key in {*filter(None, said), *pairs} for kind in kinds
            )
            self.after_a_name.update(
                term
                for role, term in zip(one.roles, said[1:], strict=False)
                if role == PLACE and term
            )
            start = one.roles.index(CONTENT) if CONTENT in one.roles else len(said)
            self.predicates.update(
                (one.heading.kind, token.word)
                for token, term in zip(one.tokens[start:], said[start:], strict=True)
                if term
            )
            self.words.update(
                token.word for token, term in zip(one.tokens, said, strict=True) if term
            )
        self.spread = Counter(key for kind, key in self.counts if kind not in ('', OTHER))

    def has(self, kind: str, *terms: str) -> bool:
        """Tell whether a term, or a pair, frames any question of a kind; with '', of any kind."""
        return (kind, ' '.join(terms)) in self.counts


@cache
def frames() -> Frames:
    """Return those of all the examples."""
    return Frames(examples.filled(0))


@dataclass(frozen=True)
class Classifier:
    """`kinds` gives a logit for each of `headings`, and `words` two for each word."""

    kinds: Regression
    words: Regression

    @classmethod
    def of(cls, encoder: TextEncoder | None, folder: Path) -> 'Classifier':
        """Return the classifier for a text model, or for none. It is fitted if it is not stored.

        That for none is kept in `folder`.
        """
        key = encoder.space if encoder else ''
        with _FITTING:
            if key not in _LOADED:
                path = _path(key, encoder.folder if encoder else folder)
                _LOADED[key] = cls._read(path) or cls.fit(encoder).stored_at(path)
            return _LOADED[key]

    @classmethod
    def fit(
        cls, encoder: TextEncoder | None, among: Callable[[int], bool] = lambda at: True
    ) -> 'Classifier':
        """Learn from the templates, or from those whose numbers pass a test."""
        rows: list[list[str]] = []
        word_rows: list[list[str]] = []
        labels, word_labels, vectors, word_vectors = [], [], [], []
        known = Frames([one for at, one in enumerate(examples.filled(0)) if among(at)])
        fillings = zip(*(examples.filled(*one) for one in enumerate(_ROUGH)), strict=True)
        for number, alike in ((n, some) for n, some in enumerate(fillings) if among(n)):
            phrase = None
            for turn, one in enumerate(alike):
                # Embedding takes most of the time. With nothing sought, one vector does for all.
                if is_new := not turn or (turn == 1 and bool(encoder) and CONTENT in one.roles):
                    phrase = embed(encoder, one.tokens)
                # Every other time it goes as if its own template were not known, as a user's does.
                own = [(turn + number) % 2 * (role == FRAME) for role in one.roles]
                roles = [FRAME if role == CONTENT else role for role in one.roles]
                rows.append(_of_question(known, one.tokens, roles, one.names, own))
                labels.append(headings().index(one.heading))
                vectors.append(_vector(phrase))
                for at, role in enumerate(one.roles if one.heading.kind != OTHER else ()):
                    if is_new and role in (FRAME, CONTENT) and one.tokens[at].word:
                        word_rows.append(_of_word(known, one.heading.kind, one.tokens, at, own))
                        word_labels.append(int(role == CONTENT))
                        word_vectors.append(_vector(phrase, at))
        return cls(
            Regression.fit(rows, np.array(vectors), labels, _parts(), _EPOCHS),
            Regression.fit(
                word_rows, np.array(word_vectors), word_labels, np.eye(2, dtype='f4'), 2
            ),
        )

    def chances(
        self,
        tokens: list[Token],
        roles: list[str],
        names: Collection[str],
        phrase: Phrase | None,
        known: Frames | None = None,
    ) -> Floats:
        """Return the probability of each of `headings`. `roles` marks the names among the words."""
        features = _of_question(known or frames(), tokens, roles, names, [0] * len(tokens))
        return softmax(self.kinds.logits(features, _vector(phrase)))

    def contents(
        self, kind: str, tokens: list[Token], phrase: Phrase | None, known: Frames | None = None
    ) -> list[float]:
        """Return for each word of a question the probability that it says what is sought."""
        own, known = [0] * len(tokens), known or frames()
        logits = [
            self.words.logits(_of_word(known, kind, tokens, at, own), _vector(phrase, at))
            for at in range(len(tokens))
        ]
        return list(softmax(np.reshape(logits, (-1, 2)))[:, 1].tolist())

    @classmethod
    def _read(cls, path: Path) -> 'Classifier | None':
        with suppress(OSError, ValueError, KeyError, EOFError, BadZipFile), np.load(path) as saved:
            return cls(
                *(Regression(saved[f'{n}_names'].tolist(), saved[n]) for n in ('kinds', 'words'))
            )
        return None

    def stored_at(self, path: Path) -> 'Classifier':
        """Save it in the place of any other, if that can be done, and return it."""
        partial, arrays = path.with_name(f'.questions-{os.getpid()}.npz'), dict[str, Any]()
        for name, one in (('kinds', self.kinds), ('words', self.words)):
            arrays |= {name: one.weights, f'{name}_names': one.names}
        with suppress(OSError):  # The models' folder may be absent or read-only.
            np.savez_compressed(partial, **arrays)
            for outdated in path.parent.glob('questions-*.npz'):
                outdated.unlink()
            partial.replace(path)
        return self


@cache
def headings() -> list[Heading]:
    """Return the classes."""
    return sorted({heading for heading, _ in examples.templates()})


def embed(encoder: TextEncoder | None, tokens: Sequence[Token]) -> Phrase | None:
    """Return the vectors of a question and of its words."""
    return (
        encoder.embed_phrase([*(token.word or ',' for token in tokens), '?']) if encoder else None
    )


def _path(space: str, folder: Path) -> Path:
    """Name the file after all that it is made of."""
    code = map(Path(__file__).with_name, ('classifier.py', 'examples.py', 'regression.py'))
    made_of = [space.encode(), *(one.read_bytes() for one in (*examples.FILES, *code))]
    return folder / f'questions-{hashlib.sha256(b"".join(made_of)).hexdigest()[:16]}.npz'


def _vector(phrase: Phrase | None, at: int | None = None) -> Floats:
    if phrase is None:
        return _NO_VECTOR
    return np.asarray(_SCALE * phrase.whole if at is None else _WORD_SCALE * phrase.words[at])


def _parts() -> Floats:
    """Let the headings of one kind share weights, and those of one form."""
    shared = [
        (f'kind {one.kind}', f'form {one.form}', f'order {one.order}', str(one))
        for one in headings()
    ]
    names = sorted({name for some in shared for name in some})
    return np.array([[(name in some) / 2 for some in shared] for name in names], np.float32)


def _of_question(
    known: Frames, tokens: list[Token], roles: list[str], names: Collection[str], own: list[int]
) -> list[str]:
    said = []
    for token, role, count in zip(tokens, roles, own, strict=True):
        uses = known.counts['', token.term] + known.counts[OTHER, token.term]
        word = token.term if uses > count or not token.word else _UNKNOWN
        said.append(word or ',' if role == FRAME else '=' if role == VALUE else _NAME)
    said = ['^', *(word for word, _ in groupby(said)), '$']
    pairs = (f'{a} {b}' for a, b in pairwise(said))
    return [*said, *pairs, *(f'has {name}' for name in names)]


def _of_word(known: Frames, kind: str, tokens: list[Token], at: int, own: list[int]) -> list[str]:
    def uses(of_kind: str, *places: int) -> int:
        if not all(0 <= one < len(tokens) for one in places):
            return -1
        count = known.counts[of_kind, ' '.join(tokens[one].term for one in places)]
        return max(0, count - min(own[one] for one in places)).bit_length()

    def term(place: int) -> str:
        return (
            '|'
            if not 0 <= place < len(tokens)
            else tokens[place].term
            if uses('', place) > 0
            else _UNKNOWN
        )

    in_kind, in_any, part = min(uses(kind, at), 4), min(uses('', at), 5), tokens[at].kind.name
    before, after = (min(uses('', *pair), 2) for pair in ((at - 1, at), (at, at + 1)))
    return [
        *('bias', f'kind {in_kind}', f'any {in_any}', f'{part} {in_kind} {in_any > 0}', term(at)),
        *(
            f'pairs {before} {after} {in_any > 0}',
            f'after {term(at - 1)}',
            f'before {term(at + 1)}',
        ),
        *(
            f'{term(at - 1)} {term(at)}',
            f'{term(at)} {term(at + 1)} .',
            f'{term(at - 2)} {term(at - 1)} _',
        ),
        f'{term(at - 1)} {part} {term(at + 1) == _UNKNOWN}',
    ]
