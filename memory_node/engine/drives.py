"""Mission priorities: how much a new text or picture matters to them."""

from memory_node.config import Config
from memory_node.config.memory import drive
from memory_node.recall.probes import Prober
from memory_node.recall.sought import words_of
from memory_node.text import phrases, terms
from memory_node.validation import Vector

_RELATED = 0.75  # Of the model's match cosine: a drive is a theme, so it is looser than a query.


class Drives:
    """Each method returns the greatest weight among the drives that fit, or 0."""

    def __init__(self, prober: Prober, config: Config) -> None:
        self._prober = prober
        self._weights = dict(map(drive, config.drives))
        self._terms = {
            words: [w.token.term for w in words_of(terms.tokens(words, query=True)) if w.is_needed]
            for words in self._weights
        }
        self._seen: dict[str, Vector] = {}

    def __bool__(self) -> bool:
        return bool(self._weights)

    def of_text(self, text: str, vector: Vector | None = None) -> float:
        """Weigh a text by its words, and its meaning if it has a vector. 'No leak' is no leak."""
        held, model = phrases.roles(terms.tokens(text)), self._prober.encoders.text
        fitting = [0.0]
        for words, weight in self._weights.items():
            roles = [held[term][1] for term in self._terms[words] if term in held]
            fits = bool(roles) and len(roles) == len(self._terms[words])
            # With some of its words and not others, a text is about one of its things alone.
            if not roles and model and vector is not None:
                fits = float(model.embed_query(words) @ vector) >= _RELATED * model.match_cosine
            if fits and max(roles, default=0) < phrases.NEGATED:
                fitting.append(weight)
        return max(fitting)

    def of_picture(self, vector: Vector, frames: int) -> float:
        """Weigh a picture, in a store of so many."""
        sight = self._prober.sight
        if sight is None or not sight.model.reads_words:
            return 0.0
        for words in self._weights.keys() - self._seen.keys():
            known = sight.known(words)
            self._seen[words] = sight.model.embed_words(words) if known is None else known
        bar = sight.threshold(frames)
        return max(
            (w for words, w in self._weights.items() if self._seen[words] @ vector >= bar),
            default=0.0,
        )
