"""What one kind of signal says of each candidate, and how several kinds are put together."""

from dataclasses import dataclass

import numpy as np

from memory_node.index.arrays import Mask, Scores, Slots
from memory_node.index.views import Views

_UNRELATED = np.float32(0.3)  # The relevance that unrelated episodes reach by chance
_CORROBORATION = np.float32(0.25)


@dataclass
class Evidence:
    """For each candidate: the signals' shares of its relevance, and the tests that it passed.

    Relevance is about 0.5 at the edge of a match, for text and pictures alike.
    """

    parts: dict[str, Scores]
    judged: Mask  # Some signal applies to it
    matches: Mask
    close: Mask  # Near to matching: a reason for doubt

    @classmethod
    def uniform(cls, count: int, *, passes: bool) -> 'Evidence':
        """Make the evidence of a query that tells no candidate from another."""
        fill = np.ones if passes else np.zeros
        return cls({}, fill(count, np.bool_), fill(count, np.bool_), np.zeros(count, np.bool_))

    @property
    def relevance(self) -> Scores:
        """The sum of the parts."""
        parts = list(self.parts.values()) or [np.zeros(len(self.judged), np.float32)]
        return sum(parts[1:], parts[0])

    def joined(self, other: 'Evidence') -> 'Evidence':
        """Add another kind of signal.

        The better of the two counts in full and the other only as support, so that an episode is
        not marked down for having no picture, or no text.
        """
        ours, theirs = self.relevance, other.relevance
        leads = (ours >= theirs) & self.judged
        our_share, their_share = (
            np.where(leads, 1, _support(ours)),
            np.where(leads, _support(theirs), 1),
        )
        parts = {name: part * our_share for name, part in self.parts.items()}
        parts |= {name: part * their_share for name, part in other.parts.items()}
        return Evidence(
            parts,
            self.judged | other.judged,
            self.matches | other.matches,
            self.close | other.close,
        )


def cosines(views: Views, slots: Slots, space: str, vector: Scores) -> Scores:
    """Return each slot's cosine to a vector; NaN where it has none in that space."""
    vectors = views.vectors.get(space)
    if vectors is None:
        return np.full(len(slots), np.nan, np.float32)
    return vectors.cosines(vector, slots)


def _support(relevance: Scores) -> Scores:
    share = _CORROBORATION * (1 - _UNRELATED / np.maximum(relevance, _UNRELATED))
    return np.asarray(share, np.float32)
